//! An M's hold on its P, which the monitor can end whenever the M is in user code.
//!
//! Rust code cannot be preempted by a signal, so a goroutine that blocks or spins keeps its thread and loses its P.
//! The M uses its P only between [`Lease::enter`] and [`Lease::leave`], and runs no user code there.
//!
//! Entering happens at every switch and retaking at most a few thousand times a second, so the monitor pays for
//! both. A compare-and-swap on entry would be a tenth of a switch's cost. Instead:
//!
//! ```text
//! M, entering                 monitor, retaking
//! inside = true               word |= ASKED
//! light barrier               heavy barrier
//! read word                   read inside; if false, swap ASKED for NONE
//! ```
//!
//! At least one sees the other. If the monitor sees `inside`, it withdraws. If the M sees `ASKED`, it swaps the flag
//! away, and whichever swap comes first decides. There is one monitor, so `ASKED` cannot be cleared and set again
//! behind its back.
//!
//! The word also carries milder requests, most of them the monitor's, so that one load tells a goroutine that all is
//! well. One that is raised during a retake makes the monitor's swap fail, and the M keeps its P for that round.

use crate::sys::barrier;
use crate::sys::sync::{AtomicBool, AtomicU32, Ordering::*};

/// The M has no P.
const NONE: u32 = 1;
const ASKED: u32 = 2;
/// Timers or the global queue have waited: look at them at the next switch.
pub const LOOK_AROUND: u32 = 4;
/// The preempt flag: the slice is spent, so yield at the next chance.
pub const PREEMPT: u32 = 8;
/// Return the deep parts of cached stacks to the OS.
pub const TRIM: u32 = 16;
/// Let the P go, if it is retired or the M is wanted in its berth. Anyone may ask this.
pub const LET_GO: u32 = 32;
/// Asks nothing, but sends the next entry by the slow path, where a trace sees it.
pub const TRACE: u32 = 64;
const FLAGS: u32 = 0xff;
/// The P's index is in the bits above the flags.
const SHIFT: u32 = 8;

pub struct Lease {
    word: AtomicU32,
    /// Written by the M alone.
    inside: AtomicBool,
}

impl Lease {
    pub fn new() -> Self {
        Self { word: AtomicU32::new(NONE), inside: AtomicBool::new(false) }
    }

    /// Whether the M has its P and nothing is asked of it. It may change at any moment.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.word.load(Relaxed) & FLAGS == 0
    }

    /// If this returns `true`, the P is the caller's until it leaves. If not, it must call `answer`.
    #[inline(always)]
    pub fn enter(&self) -> bool {
        self.inside.store(true, Relaxed);
        barrier::light();
        self.is_quiet()
    }

    /// Inside: takes the requests and keeps the P, or learns that there is none. `PREEMPT` stays up, since
    /// not every entry is a chance to yield.
    pub fn answer(&self) -> Option<u32> {
        let keep = |word| (word & NONE == 0).then_some(word & !FLAGS | word & PREEMPT);
        self.word.fetch_update(Acquire, Relaxed, keep).ok().map(|word| word & FLAGS & !ASKED)
    }

    #[inline]
    pub fn is_preempted(&self) -> bool {
        self.word.load(Relaxed) & PREEMPT != 0
    }

    /// Inside: a new slice begins.
    #[inline]
    pub fn lower_preempt(&self) {
        if self.is_preempted() {
            self.word.fetch_and(!PREEMPT, Relaxed);
        }
    }

    /// Releases the P's state to a retake.
    #[inline(always)]
    pub fn leave(&self) {
        self.inside.store(false, Release);
    }

    /// The M has got this P, and enters. A retake that sees the new word also sees that the M is inside.
    /// It wipes out an `ask_to_let_go`, and so the M must then look for that one's cause.
    pub fn begin(&self, processor: usize) {
        self.inside.store(true, Relaxed);
        self.word.swap((processor as u32) << SHIFT, AcqRel);
    }

    /// Inside: the M gives its P up.
    pub fn end(&self) {
        self.word.swap(NONE, Relaxed);
    }

    /// Releases the cause to `answer` and `begin`.
    pub fn ask_to_let_go(&self) {
        self.word.fetch_or(LET_GO, Release);
    }

    pub fn holds(&self, processor: usize) -> bool {
        holds(self.word.load(Relaxed), processor)
    }

    pub fn is_inside(&self) -> bool {
        self.inside.load(Relaxed)
    }

    /// For anyone: raises a flag, if the M holds this P. Returns whether the flag was up already.
    pub fn request(&self, processor: usize, flag: u32) -> bool {
        self.raise(processor, flag).is_some_and(|word| word & flag != 0)
    }

    /// For the monitor: takes this P, if the M holds it and is in user code.
    pub fn retake(&self, processor: usize) -> bool {
        let Some(word) = self.raise(processor, ASKED) else { return false };
        barrier::heavy();
        let is_outside = !self.inside.load(Acquire);
        let verdict = if is_outside { NONE } else { word };
        self.word.compare_exchange(word | ASKED, verdict, Relaxed, Relaxed).is_ok() && is_outside
    }

    fn raise(&self, processor: usize, flag: u32) -> Option<u32> {
        self.word.fetch_update(Acquire, Relaxed, |word| holds(word, processor).then_some(word | flag)).ok()
    }
}

fn holds(word: u32, processor: usize) -> bool {
    word & NONE == 0 && (word >> SHIFT) as usize == processor
}
