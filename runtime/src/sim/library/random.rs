//! `getrandom`, from which std seeds each thread's hash maps, and `rand` its generators.

use super::with_run;
use fastrand::Rng;
use libc::{c_void, size_t, ssize_t};
use std::collections::BTreeMap;

/// Each goroutine has a stream of bytes for each length of request. So a library that seeds a static, which it does only
/// in a process's first run, seldom changes what anything else gets in that run.
#[derive(Default)]
pub struct Draws {
    seed: u64,
    streams: BTreeMap<(u64, usize), Rng>,
}

impl Draws {
    pub fn new(seed: u64) -> Self {
        Self { seed, streams: BTreeMap::new() }
    }

    fn next_seed(&mut self, goroutine: u64, length: usize) -> u64 {
        let mix = |seed: u64, more: u64| Rng::with_seed(seed.wrapping_add(more)).u64(..);
        let first = || Rng::with_seed(mix(mix(self.seed, goroutine), length as u64));
        self.streams.entry((goroutine, length)).or_insert_with(first).u64(..)
    }
}

pub unsafe fn getrandom(buffer: *mut c_void, length: size_t) -> Option<ssize_t> {
    let seed = with_run(|run| {
        let (goroutine, _) = run.simulation.running();
        Some(run.library().draws.lock().next_seed(goroutine, length))
    })?;
    let mut random = Rng::with_seed(seed);
    for offset in 0..length {
        // SAFETY: the caller's promise.
        unsafe { buffer.cast::<u8>().add(offset).write(random.u8(..)) };
    }
    Some(length as ssize_t)
}
