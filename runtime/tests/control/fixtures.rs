//! Telling threads apart, and the things that a goroutine can wait for.

use crate::support::*;
use gmp::net::TcpStream;
use gmp::{Builder, Handle, JoinHandle, Runtime, RuntimeBuilder, chan, go};
use std::fmt::Debug;
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

/// The kernel's id, which no thread-local can disguise.
pub fn os_thread() -> i64 {
    #[cfg(target_os = "linux")]
    // SAFETY: the call has no arguments.
    return unsafe { libc::syscall(libc::SYS_gettid) };
    #[cfg(windows)]
    {
        unsafe extern "system" {
            safe fn GetCurrentThreadId() -> u32;
        }
        GetCurrentThreadId().into()
    }
}

pub fn os_thread_name() -> String {
    std::fs::read_to_string("/proc/thread-self/comm").unwrap().trim_end().into()
}

#[track_caller]
pub fn assert_error<T: Debug>(result: io::Result<T>, kind: ErrorKind, part: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_contains(error, part);
}

/// [`with_procs`] for each of `procs`, with more settings.
pub fn with_settings(procs: &[usize], settings: fn(RuntimeBuilder) -> RuntimeBuilder, test: fn(&Runtime)) {
    for &procs in procs {
        watchdog(move || {
            println!("with {procs} Ps");
            let runtime = settings(Runtime::builder().procs(procs)).build().unwrap();
            test(&runtime);
            runtime.shutdown(HANG / 2).unwrap();
        });
    }
}

/// Where it cannot, this checks the error.
pub fn can_pin() -> bool {
    if !has_fibers() {
        assert_error(Builder::new().pin_to(0).spawn_on(&runtime(1), || ()), ErrorKind::Unsupported, "pin_to");
    }
    has_fibers()
}

pub fn pin<T: Send + 'static>(
    runtime: &Handle,
    worker: usize,
    f: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    Builder::new().pin_to(worker).spawn_on(runtime, f).unwrap()
}

pub fn socket_pair() -> (TcpStream, TcpStream) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let near = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (near.into(), listener.accept().unwrap().0.into())
}

/// Each gives the scheduler a chance to move the caller.
pub const WAITS: [(&str, fn()); 10] = [
    ("a yield", gmp::yield_now),
    ("a sleep", || gmp::sleep(Duration::from_micros(200))),
    ("a join", || go!(gmp::yield_now()).join().unwrap()),
    ("a timer", || _ = chan::after(Duration::from_micros(200)).recv()),
    ("a scope", || gmp::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(gmp::yield_now)))),
    ("announced blocking", || gmp::blocking(|| std::thread::sleep(ms(1)))),
    ("a plain thread", || {
        let (tx, rx) = chan::bounded(0);
        std::thread::spawn(move || tx.send(()));
        rx.recv().unwrap();
    }),
    ("a socket", || {
        let (mut near, mut far) = socket_pair();
        go!(far.write_all(b"x").unwrap());
        near.read_exact(&mut [0]).unwrap();
    }),
    ("a socket's timeout", || {
        let (mut near, _far) = socket_pair();
        near.set_read_timeout(Some(ms(1))).unwrap();
        near.read(&mut [0]).unwrap_err();
    }),
    ("a blocked thread", || {
        let done = Latch::new(1);
        let signal = done.clone();
        go!(signal.signal());
        done.block_thread();
    }),
];

/// Goes through [`WAITS`], and returns the one thread that the caller was on.
pub fn stay_through_waits() -> i64 {
    let thread = os_thread();
    for (name, wait) in WAITS {
        wait();
        assert_eq!(os_thread(), thread, "moved by {name}");
    }
    thread
}

/// Goroutines that keep yielding, and note the threads that they do it on.
pub struct Crowd(Latch, Vec<JoinHandle<Vec<i64>>>);

impl Crowd {
    pub fn new(runtime: &Handle, size: usize) -> Self {
        let end = Latch::new(1);
        let member = |end: Latch| {
            let mut threads = vec![os_thread()];
            while !end.is_open() {
                gmp::yield_now();
                threads.extend(Some(os_thread()).filter(|thread| !threads.contains(thread)));
            }
            threads
        };
        let members = vec![end.clone(); size].into_iter().map(|end| runtime.spawn(move || member(end))).collect();
        Self(end, members)
    }

    pub fn disperse(self) -> Vec<i64> {
        self.0.signal();
        join_all(self.1).concat()
    }
}

#[track_caller]
pub fn kill_and_join<T>(handle: JoinHandle<T>) {
    handle.goroutine().kill();
    assert!(handle.join().is_err_and(|error| error.is_killed()));
}
