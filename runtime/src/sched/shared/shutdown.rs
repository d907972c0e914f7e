//! How far a scheduler's end has come. It first stops taking work from outside, and may then kill what is left.
//!
//! Both steps race with spawns, and in both each side writes and then reads what the other writes:
//!
//! | A spawn from outside | Closing | A goroutine that starts | Killing |
//! |---|---|---|---|
//! | counts itself | sets the phase | has been listed | sets the phase |
//! | fence | fence | light barrier | heavy barrier |
//! | reads the phase | reads the counts | reads the phase | lists the goroutines |

use super::Scheduler;
use crate::sched::idle::Work;
use crate::sys::barrier;
use crate::sys::sync::{AtomicU8, Ordering::*, fence};

const CLOSING: u8 = 1;
const KILLING: u8 = 2;

#[derive(Default)]
pub struct Phase(AtomicU8);

impl Phase {
    #[inline]
    pub fn is_closing(&self) -> bool {
        self.0.load(Acquire) & CLOSING != 0
    }

    /// For a caller without a P that has just counted a goroutine's start or end. Either it sees that the scheduler is
    /// closing, or `is_finished` sees the count.
    pub fn is_closing_after_count(&self) -> bool {
        fence(SeqCst);
        self.is_closing()
    }

    /// For a goroutine that is about to start or to rest. Either it sees this, or `kill_all` sees its task.
    #[inline(always)]
    pub fn is_killing(&self) -> bool {
        barrier::light();
        self.0.load(Acquire) & KILLING != 0
    }

    pub fn start_killing(&self) {
        self.0.fetch_or(CLOSING | KILLING, AcqRel);
        barrier::heavy();
    }
}

impl Scheduler {
    /// From now on only the scheduler's own goroutines can spawn.
    pub fn close(&self) {
        self.phase.0.fetch_or(CLOSING, AcqRel);
        self.wake_monitor();
    }

    /// Whether no goroutine is left, and none can start.
    pub fn is_finished(&self) -> bool {
        self.phase.is_closing() && {
            fence(SeqCst);
            self.goroutines() == 0
        }
    }
}
