//! A processor (P): the right to run goroutines, and all that running them needs without touching a shared line.

use super::claim::Flood;
use super::fibers::FiberCache;
use super::machine::Machine;
use super::priority::Shares;
use super::record::{Record, Runnable, Wakeup};
use super::records::RecordCache;
use super::recursion::Recursion;
use super::run_queue::RunQueue;
use super::tally::{Counter, Tally};
use super::thief::Thief;
use super::timers::Timers;
use super::waiter::Outcome;
use crate::sys::sync::CachePadded;
use crate::sys::time::Time;
use std::cell::UnsafeCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicPtr;

/// What others read is on other cache lines than what only the holder uses.
#[repr(C, align(128))]
pub struct Processor {
    /// Counts the choices of a next goroutine. If it stands still, one goroutine is keeping the P.
    pub switches: Counter,
    /// Counts time slices. A goroutine from `runnext` goes on with its waker's.
    pub slices: Counter,
    pub queue: RunQueue<Runnable>,
    pub timers: CachePadded<Timers<Alarm>>,
    pub index: usize,
    /// The M that took the P last. It may have lost it since, which its lease tells.
    pub holder: AtomicPtr<Machine>,
    pub tally: Tally,
    pub steals: Counter,
    pub local: UnsafeCell<Local>,
    pub parks: Counter,
}

// SAFETY: `local` is reached only through a `Claim`, or by the monitor when it has retaken the P. The lease and the
// idle list order one holder after another.
unsafe impl Sync for Processor {}
// SAFETY: nothing in it is tied to a thread.
unsafe impl Send for Processor {}

#[derive(Default)]
pub struct Local {
    /// Switches left until the next look at timers and the global queue.
    pub until_fair_turn: u32,
    pub ids: Range<u64>,
    pub records: RecordCache,
    pub fibers: FiberCache,
    pub thief: Thief,
    pub flood: Flood,
    pub recursion: Recursion,
    /// The end of what the ring last took from the global queue.
    pub refill_mark: Option<u64>,
    /// The ring's front, if the last fair turn went to someone else.
    pub passed_over: Option<u64>,
    /// Which level of priority is due, and the count of switches when that was last asked.
    pub shares: (Shares, u64),
}

impl Processor {
    pub fn new(index: usize) -> Self {
        Self {
            switches: Counter::default(),
            slices: Counter::default(),
            queue: RunQueue::new(),
            timers: CachePadded::new(Timers::new()),
            index,
            holder: AtomicPtr::default(),
            tally: Tally::default(),
            steals: Counter::default(),
            local: UnsafeCell::default(),
            parks: Counter::default(),
        }
    }
}

impl Timers<Alarm> {
    /// Ends the waits whose time has come, earliest first.
    pub fn time_out(&self, now: Time) -> impl Iterator<Item = Wakeup> {
        // SAFETY: a waiter removes its timer before it goes on, and the heap's lock keeps it from that.
        let time_out = |alarm: &Alarm| unsafe { alarm.0.as_ref() }.claim(Outcome::TIMED_OUT);
        std::iter::from_fn(move || self.expire(now, time_out)).flatten()
    }
}

/// The waiter whom a timer is for.
pub struct Alarm(pub NonNull<Record>);

// SAFETY: a record is `Sync`.
unsafe impl Sync for Alarm {}
