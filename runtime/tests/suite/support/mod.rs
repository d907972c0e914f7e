//! What the tests share: a watchdog, the matrix of P counts, events to wait on, and drop counting.

pub mod panics;
pub mod process;
pub mod programs;

pub use panics::{panic_message, panic_quietly};
pub use process::{child, in_own_process};

use gmp::{Backend, Goroutine, JoinHandle, Runtime, State};
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

pub const PROCS: [usize; 4] = [1, 2, 8, 64];
/// Whatever takes longer than this has hung.
pub const HANG: Duration = Duration::from_secs(120);
/// A wait that no test sits out.
pub const HOUR: Duration = Duration::from_secs(3600);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Runs `test`, and fails if it hangs.
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let name = thread::current().name().unwrap_or("test").to_owned();
    let watched = move || {
        let _alive = alive;
        test();
    };
    let watched = thread::Builder::new().name(name).spawn(watched).unwrap();
    assert_eq!(ended.recv_timeout(HANG), Err(RecvTimeoutError::Disconnected), "the test hangs");
    watched.join().unwrap_or_else(|panic| resume_unwind(panic));
}

pub fn runtime(procs: usize) -> Runtime {
    Runtime::builder().procs(procs).build().unwrap()
}

/// Runs `test` on a plain thread under the watchdog, with a new runtime whose goroutines must all end.
pub fn with_procs(procs: usize, test: impl FnOnce(&Runtime) + Send + 'static) {
    watchdog(move || {
        println!("with {procs} Ps");
        let runtime = runtime(procs);
        test(&runtime);
        runtime.shutdown(HANG / 2).unwrap();
    });
}

/// [`with_procs`] for each of [`PROCS`].
pub fn with_each_procs(test: fn(&Runtime)) {
    PROCS.into_iter().for_each(|procs| with_procs(procs, test));
}

/// Runs `test` as the main goroutine, for each of [`PROCS`].
pub fn run_on_each_procs(test: fn()) {
    PROCS.into_iter().for_each(|procs| with_procs(procs, move |runtime| runtime.run(test)));
}

pub fn has_fibers() -> bool {
    static BACKEND: LazyLock<Backend> = LazyLock::new(|| runtime(1).backend());
    *BACKEND == Backend::Fibers
}

/// A size for each backend, since on the second a goroutine costs a thread.
pub fn scaled(on_fibers: usize, on_threads: usize) -> usize {
    if has_fibers() { on_fibers } else { on_threads }
}

/// Polls for what no event announces. In a goroutine it waits as [`gmp::sleep`] does.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let (start, mut pause) = (Instant::now(), Duration::from_micros(20));
    while !holds() {
        assert!(start.elapsed() < HANG / 2, "the condition never came true");
        gmp::sleep(pause);
        pause = ms(10).min(2 * pause);
    }
}

#[track_caller]
pub fn await_state<T>(handle: &JoinHandle<T>, state: State) {
    eventually(|| handle.goroutine().state() == state);
}

/// Keeps the thread busy, with no call into the runtime.
pub fn compute_for(duration: Duration) {
    let start = std::time::Instant::now();
    while start.elapsed() < duration {}
}

/// Keeps the thread asleep in the kernel, and tells the runtime nothing. `thread::sleep` would park a goroutine.
pub fn block_for(duration: Duration) {
    gmp::on_os_thread(|| thread::sleep(duration));
}

/// A barrier at which each waiter keeps its thread asleep in the kernel. std's would park a goroutine.
pub struct ThreadBarrier(std::sync::Barrier);

impl ThreadBarrier {
    pub fn new(count: usize) -> Self {
        Self(std::sync::Barrier::new(count))
    }

    pub fn wait(&self) {
        gmp::on_os_thread(|| self.0.wait());
    }
}

/// Uses at least `bytes` of stack.
pub fn descend(bytes: usize) {
    let frame = std::hint::black_box([1u8; 1024]);
    let floor = (&raw const frame).addr().saturating_sub(bytes);
    descend_to(floor);
}

#[inline(never)]
fn descend_to(floor: usize) {
    let mut frame = [1u8; 1024];
    if std::hint::black_box(&raw mut frame).addr() > floor {
        descend_to(floor);
    }
    std::hint::black_box(&frame);
}

/// Takes all the handles before it joins any, so that a lazy iterator's goroutines run together.
pub fn join_all<T>(handles: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    Vec::from_iter(handles).into_iter().map(|handle| handle.join().unwrap()).collect()
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// An event that has happened once it has been signalled a given number of times. Clones share it.
#[derive(Clone)]
pub struct Latch(Arc<(AtomicUsize, Mutex<Vec<Goroutine>>)>);

impl Latch {
    pub fn new(signals: usize) -> Self {
        Self(Arc::new((AtomicUsize::new(signals), Mutex::default())))
    }

    pub fn signal(&self) {
        if self.0.0.fetch_sub(1, SeqCst) == 1 {
            let waiters = std::mem::take(&mut *self.0.1.lock().unwrap());
            waiters.iter().for_each(Goroutine::unpark);
        }
    }

    pub fn is_open(&self) -> bool {
        self.0.0.load(SeqCst) == 0
    }

    /// Parks the goroutine or plain thread. It may leave an `unpark` over.
    pub fn wait(&self) {
        self.0.1.lock().unwrap().push(gmp::current());
        while !self.is_open() {
            gmp::park();
        }
    }

    /// Keeps the thread asleep in the kernel, and tells the runtime nothing.
    pub fn block_thread(&self) {
        while !self.is_open() {
            block_for(ms(20));
        }
    }

    /// Keeps the thread busy, and tells the runtime nothing.
    pub fn spin(&self) {
        while !self.is_open() {
            std::hint::spin_loop();
        }
    }
}

/// Calls its function when dropped.
pub struct OnDrop(Option<Box<dyn FnOnce() + Send>>);

pub fn on_drop(action: impl FnOnce() + Send + 'static) -> OnDrop {
    OnDrop(Some(Box::new(action)))
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.take().expect("dropped twice")();
    }
}

/// Counts the drops of its tokens. Clones share the count.
#[derive(Clone, Default)]
pub struct Drops(Arc<AtomicUsize>);

impl Drops {
    pub fn token(&self) -> OnDrop {
        self.token_after(|| ())
    }

    /// A token that is counted only once `action` has returned.
    pub fn token_after(&self, action: impl FnOnce() + Send + 'static) -> OnDrop {
        let count = self.0.clone();
        on_drop(move || {
            action();
            count.fetch_add(1, SeqCst);
        })
    }

    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}
