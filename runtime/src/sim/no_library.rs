//! Stands in for `library` where gmp does not define the C library's functions.

use crate::sched::modes::simulation::Simulation;

pub fn install() {}

pub fn is_simulated() -> bool {
    false
}

#[derive(Default)]
pub struct Library;

impl Library {
    pub fn reset(&self, _: &Simulation, _seed: u64) {}

    pub fn outside_thread(&self) -> Option<Vec<usize>> {
        None
    }

    pub fn notice_outside_wakes(&self, _has_timers: super::run::Timers) -> bool {
        false
    }

    pub fn pauses(&self) -> u64 {
        0
    }
}
