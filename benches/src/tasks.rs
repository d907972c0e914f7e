//! The parts of the workloads that are the same on every runtime: what tasks do besides scheduling, and the checks of
//! their results. `go/tasks.go` is the same in Go.

use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::workload::*;

/// For a workload that is written once for several ways to spawn.
pub type Task = Box<dyn FnOnce() + Send>;

/// The arithmetic of `fanout` and `pipeline`: a xorshift chain. Each step needs the one before, so that no compiler
/// does it faster than another.
pub fn crunch(x: u64) -> u64 {
    xorshift(x, CRUNCH_ROUNDS)
}

#[inline(never)]
pub fn xorshift(mut x: u64, rounds: u64) -> u64 {
    for _ in 0..rounds {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
    }
    x
}

/// Checks that `xor` is the XOR of the seeds `1..=size`, each crunched `stages` times.
pub fn check_crunched(xor: u64, size: u64, stages: u64) {
    check_xorshifted(xor, size, stages * CRUNCH_ROUNDS);
}

/// Checks that `xor` is the XOR of the seeds `1..=size`, each after that many rounds of [`xorshift`].
pub fn check_xorshifted(xor: u64, size: u64, rounds: u64) {
    // Xorshift is linear, so crunching the XOR of the seeds gives the answer without doing the work again.
    assert_eq!(xor, xorshift(xor_of(1..=size), rounds), "wrong arithmetic");
}

pub fn xor_of(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, |xor, x| xor ^ x)
}

/// The task of `uneven` with this seed.
pub fn uneven(seed: u64) -> u64 {
    xorshift(seed, UNEVEN_ROUNDS << doublings(seed))
}

fn doublings(seed: u64) -> u32 {
    seed.trailing_zeros().min(UNEVEN_DOUBLINGS)
}

/// Checks that `xor` is the XOR of [`uneven`] over the seeds `1..=size`.
pub fn check_uneven(xor: u64, size: u64) {
    let mut seeds = [0; UNEVEN_DOUBLINGS as usize + 1];
    (1..=size).for_each(|seed| seeds[doublings(seed) as usize] ^= seed);
    let by_length = seeds.iter().zip(0..).map(|(&seeds, doublings)| xorshift(seeds, UNEVEN_ROUNDS << doublings));
    assert_eq!(xor, by_length.fold(0, |xor, x| xor ^ x), "wrong arithmetic");
}

/// How many calls of Fibonacci's recursion from `depth` go no deeper, which is also its value.
pub fn fib_leaves(depth: u32) -> u64 {
    (0..depth).fold((1, 1), |(this, next), _| (next, this + next)).0
}

/// The least depth with that many leaves.
pub fn fib_depth(leaves: u64) -> u32 {
    (0..).find(|&depth| fib_leaves(depth) >= leaves).unwrap()
}

/// The `scope` workload: `scope` must add one to each slot, each in a task.
pub fn scopes(size: u64, scope: impl Fn(&mut [u64])) {
    let mut slots = [0; BRANCHES as usize];
    (0..size / BRANCHES).for_each(|_| scope(&mut slots));
    assert_eq!(slots, [size / BRANCHES; BRANCHES as usize]);
}

/// Go's `WaitGroup`, for one wait by the plain thread that made it.
pub struct ThreadCountdown {
    left: AtomicU64,
    waiter: Thread,
}

impl ThreadCountdown {
    /// Leaked, so that tasks share it without counting references.
    pub fn new(count: u64) -> &'static Self {
        Box::leak(Box::new(ThreadCountdown { left: AtomicU64::new(count), waiter: thread::current() }))
    }

    pub fn done(&self) {
        if self.left.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.waiter.unpark();
        }
    }

    pub fn wait(&self) {
        while self.left.load(Ordering::Acquire) != 0 {
            thread::park();
        }
    }
}

/// The deadline of a timer among `size`, from the earliest. They are evenly spaced, and set out of order.
pub fn timer_offset(index: u64, size: u64) -> Duration {
    TIMER_GAP * (index * 7919 % size) as u32
}

/// The same for the timers that fire, the first of which waits as long as the rest take, so that all are live at once.
pub fn timer_delay(index: u64, size: u64) -> Duration {
    TIMER_GAP * size as u32 + timer_offset(index, size)
}

/// The call that a `blocking` workload makes, which tells whether it went well.
pub fn blocking_call(workload: Workload) -> fn() -> bool {
    fn sleep(duration: Duration) -> bool {
        let start = Instant::now();
        thread::sleep(duration);
        start.elapsed() >= duration
    }
    match workload {
        Workload::Blocking100us => || sleep(Duration::from_micros(100)),
        Workload::Blocking10ms => || sleep(Duration::from_millis(10)),
        _ => || getppid() != std::hint::black_box(u32::MAX),
    }
}

/// Calls `send` with `0..size`, one each [`TRICKLE_PERIOD`].
pub fn trickle(size: u64, sleep: fn(Duration), send: impl Fn(u64)) {
    let start = Instant::now();
    for n in 0..size {
        sleep((TRICKLE_PERIOD * (n as u32 + 1)).saturating_sub(start.elapsed()));
        send(n);
    }
}

/// Checks that `sum` is what `senders` tasks send when they share `size` messages and each counts up from zero.
pub fn check_sum(sum: u64, size: u64, senders: u64) {
    let each = size / senders;
    assert_eq!(sum, senders * (each * (each - 1) / 2), "messages were lost or repeated");
}

/// The system call of the `syscall` workloads.
pub fn getppid() -> u32 {
    parent_id()
}

/// The `syscall` workloads: `call` must return [`getppid`], announced in the runtime's way.
pub fn syscalls(size: u64, call: impl Fn() -> u32) {
    let parent = getppid();
    for _ in 0..size {
        assert_eq!(call(), parent);
    }
}

/// Spins without calling the runtime, until [`stop_hogs`].
pub fn hog() {
    while !HOGS_STOPPED.load(Ordering::Relaxed) {
        std::hint::spin_loop();
    }
}

/// Ends every [`hog`], so that the runtime can shut down.
pub fn stop_hogs() {
    HOGS_STOPPED.store(true, Ordering::Relaxed);
}

static HOGS_STOPPED: AtomicBool = AtomicBool::new(false);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcut_agrees_with_crunching_every_seed() {
        check_crunched((1..=6).fold(0, |xor, seed| xor ^ crunch(crunch(seed))), 6, 2);
    }

    #[test]
    #[should_panic(expected = "lost or repeated")]
    fn a_lost_message_is_caught() {
        check_sum((1 + 2) + 1, 6, 2);
    }
}
