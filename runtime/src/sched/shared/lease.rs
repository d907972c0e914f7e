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
//! away, and whichever swap comes first decides. Retakes come one at a time, so `ASKED` cannot be cleared and set again
//! behind the monitor's back.
//!
//! Until the M next enters, it does not know of a retake, and the P can be [given back](Lease::give_back) to it. That
//! swap races with the M's, and again the first decides.
//!
//! The word also carries milder requests, most of them the monitor's, so that one load tells a goroutine that all is
//! well. One that is raised during a retake makes the monitor's swap fail, and the M keeps its P for that round.

use crate::sys::barrier;
use crate::sys::sync::{AtomicBool, AtomicU32, Ordering::*};

/// The M has no P.
const NONE: u32 = 1;
const ASKED: u32 = 2;
/// Other work waits, so the next choice of a goroutine must look at the clock.
pub const REVIEW: u32 = 4;
/// The goroutine has had its time slice, and must yield at the next chance.
pub const PREEMPT: u32 = 8;
/// Return the deep parts of cached stacks to the OS.
pub const TRIM: u32 = 16;
/// Let the P go, if it is retired or the M is needed by its pinned queue. Anyone may ask this.
pub const RELEASE: u32 = 32;
/// The P has been retaken, and perhaps given back, since the M last entered.
const RETAKEN: u32 = 64;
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

    /// After `enter`: takes the requests and keeps the P, or learns that there is none. `PREEMPT` stays up, since
    /// not every entry is a chance to yield. Acquires the P's state from `give_back`.
    pub fn answer(&self) -> Option<u32> {
        let lowered = |word| if word & NONE == 0 { word & !FLAGS | word & PREEMPT } else { NONE };
        let before = self.word.fetch_update(Acquire, Relaxed, |word| (word != NONE).then(|| lowered(word))).ok()?;
        (before & NONE == 0).then_some(before & FLAGS & !ASKED)
    }

    #[inline]
    pub fn is_preempted(&self) -> bool {
        self.word.load(Relaxed) & PREEMPT != 0
    }

    /// For the M, as a new time slice begins.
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
    /// It wipes out an `ask_to_release`, and so the M must then look for that request's cause.
    pub fn begin(&self, processor: usize) {
        self.inside.store(true, Relaxed);
        self.word.swap((processor as u32) << SHIFT, AcqRel);
    }

    /// For the M, which is inside and gives its P up.
    pub fn end(&self) {
        self.word.swap(NONE, Relaxed);
    }

    /// Releases the cause to `answer` and `begin`.
    pub fn ask_to_release(&self) {
        self.word.fetch_or(RELEASE, Release);
    }

    /// The P that the M holds at about this moment.
    pub fn processor(&self) -> Option<usize> {
        held(self.word.load(Relaxed))
    }

    pub fn is_inside(&self) -> bool {
        self.inside.load(Relaxed)
    }

    /// Whether the M is still in the user code that it was in when its P was retaken.
    pub fn is_unaware_of_retake(&self) -> bool {
        self.word.load(Relaxed) & RETAKEN != 0
    }

    /// For anyone: raises a flag, if the M holds this P. Returns whether the flag was up already.
    pub fn request(&self, processor: usize, flag: u32) -> bool {
        self.raise(processor, flag).is_some_and(|word| word & flag != 0)
    }

    /// Takes this P, if the M holds it and is in user code. Only one thread at a time may call this.
    pub fn retake(&self, processor: usize) -> bool {
        let Some(word) = self.raise(processor, ASKED) else { return false };
        barrier::heavy();
        let is_outside = !self.inside.load(Acquire);
        let verdict = if is_outside { retaken(processor) } else { word };
        self.word.compare_exchange(word | ASKED, verdict, Relaxed, Relaxed).is_ok() && is_outside
    }

    /// For the P's owner: undoes a retake of that P, unless the M has learnt of it. The retake has dropped whatever was
    /// asked of the M, so that is asked again, which also sends its next entry through `answer`.
    pub fn give_back(&self, processor: usize) -> bool {
        let restored = (processor as u32) << SHIFT | RETAKEN | RELEASE | PREEMPT;
        self.word.compare_exchange(retaken(processor), restored, Release, Relaxed).is_ok()
    }

    fn raise(&self, processor: usize, flag: u32) -> Option<u32> {
        self.word.fetch_update(Acquire, Relaxed, |word| (held(word) == Some(processor)).then_some(word | flag)).ok()
    }
}

fn held(word: u32) -> Option<usize> {
    (word & NONE == 0).then_some((word >> SHIFT) as usize)
}

fn retaken(processor: usize) -> u32 {
    (processor as u32) << SHIFT | RETAKEN | NONE
}
