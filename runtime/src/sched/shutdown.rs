//! A scheduler's end. It stops taking work from outside, kills what is left when told to, and takes itself apart
//! once its last goroutine has ended, however late that is. So no stack is ever freed under a goroutine.

use super::record::{Record, Shared};
use super::{Scheduler, Work, records};
use crate::sys::barrier;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

const CLOSING: u8 = 1;
const KILLING: u8 = 2;

#[derive(Default)]
pub struct Phase(AtomicU8);

impl Phase {
    #[inline]
    pub fn is_closing(&self) -> bool {
        self.0.load(SeqCst) >= CLOSING
    }

    /// For a goroutine that is about to start. Either it sees this, or `kill_all` sees its record.
    #[inline(always)]
    pub fn is_killing(&self) -> bool {
        barrier::light();
        self.0.load(SeqCst) == KILLING
    }
}

impl Scheduler {
    /// From now on only the scheduler's own goroutines can spawn.
    pub fn close(&self) {
        self.phase.0.fetch_max(CLOSING, SeqCst);
        self.wake_monitor();
    }

    /// Whether a shutdown has begun to kill, though it may not have reached every goroutine.
    pub fn is_killing(&self) -> bool {
        self.phase.is_killing()
    }

    /// The goroutines that have not ended.
    pub fn live(&self) -> Vec<Shared> {
        records::live(self)
    }

    /// From now on no goroutine starts. Shows those that there are to `witness`, then kills them.
    pub fn kill_all(&self, witness: impl FnOnce(&[Shared])) {
        self.phase.0.store(KILLING, SeqCst);
        barrier::heavy();
        let live = self.live();
        witness(&live);
        Record::kill_each(&live);
    }

    pub fn is_finished(&self) -> bool {
        self.phase.is_closing() && self.goroutines() == 0
    }

    /// How many fibers are still to be freed.
    pub fn fibers_left(&self) -> usize {
        self.fibers.count()
    }

    /// Whether all its threads have ended and its stacks are gone.
    pub fn is_dismantled(&self) -> bool {
        self.wake_monitor();
        let mut monitor = self.monitor_end.lock();
        if let Some(ended) = monitor.take_if(|monitor| monitor.is_finished()) {
            ended.join().expect("the monitor does not panic");
        }
        monitor.is_none()
    }
}
