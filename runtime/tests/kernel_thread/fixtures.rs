use crate::support::*;
use gmp::{Runtime, go};
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub fn tid() -> i32 {
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

pub fn await_end_of(thread: i32) {
    eventually(|| !std::fs::exists(format!("/proc/self/task/{thread}")).unwrap());
}

/// Calls `leave` while a goroutine is queued that will then keep the caller's thread, if it is given that. Returns whether
/// the caller has moved.
fn moves_in(leave: impl FnOnce(&Latch)) -> bool {
    let (first, started, release) = (tid(), Latch::new(1), Latch::new(1));
    let latches = (started.clone(), release.clone());
    let hog = go!(move || {
        latches.0.signal();
        latches.1.spin();
    });
    leave(&started);
    let has_moved = tid() != first;
    release.signal();
    drop(hog);
    has_moved
}

/// Gives the calling goroutine every reason to change threads: in a wait and in a yield.
pub fn moves() -> bool {
    let by_yield = |started: &Latch| {
        while !started.is_open() {
            gmp::yield_now();
        }
    };
    (0..3).any(|_| moves_in(Latch::wait) || moves_in(by_yield))
}

/// Returns on another thread, unless a goroutine is a thread.
pub fn migrate() {
    while has_fibers() && !moves_in(Latch::wait) {}
}

/// Runs `test` as a goroutine.
pub fn run(test: impl FnOnce() + Send + 'static) {
    has_fibers();
    with_procs(1, |runtime| runtime.run(test));
}

thread_local!(static TURNS: RefCell<Arc<AtomicUsize>> = RefCell::default());

/// Runs `test` as a goroutine that may call [`sleep_parks`]. It does nothing if interception is off.
pub fn run_beside_counter(test: impl FnOnce() + Send + 'static) {
    if std::env::var("GMP_INTERCEPT").is_ok_and(|it| it == "off") || !has_fibers() {
        return;
    }
    watchdog(|| {
        Runtime::builder().procs(1).max_threads(1).build().unwrap().run(|| {
            let turns = TURNS.with_borrow(Arc::clone);
            go!(move || loop {
                turns.fetch_add(1, SeqCst);
                gmp::sleep(std::time::Duration::from_micros(50));
            });
            assert!(sleep_parks());
            test();
            assert!(sleep_parks());
        })
    });
}

/// Whether the runtime's only worker runs another goroutine during a sleep of std's.
pub fn sleep_parks() -> bool {
    let turns = || TURNS.with_borrow(|turns| turns.load(SeqCst));
    let before = turns();
    for _ in 0..2 {
        std::thread::sleep(ms(1));
    }
    turns() != before
}
