//! The parts of the workloads that are the same on every runtime: what tasks do besides scheduling, and the checks of
//! their results. `go/tasks.go` is the same in Go.

use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::workload::CRUNCH_ROUNDS;

/// The arithmetic of `fanout` and `pipeline`: a xorshift chain. Each step needs the one before, so that no compiler
/// does it faster than another.
#[inline(never)]
pub fn crunch(mut x: u64) -> u64 {
    for _ in 0..CRUNCH_ROUNDS {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
    }
    x
}

/// Checks that `xor` is the XOR of the seeds `1..=size`, each crunched `stages` times.
pub fn check_crunched(xor: u64, size: u64, stages: u32) {
    // Xorshift is linear, so crunching the XOR of the seeds gives the answer without doing the work again.
    let seeds = (1..=size).fold(0, |xor, seed| xor ^ seed);
    assert_eq!(xor, (0..stages).fold(seeds, |x, _| crunch(x)), "wrong arithmetic");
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
