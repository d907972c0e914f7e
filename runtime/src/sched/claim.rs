//! What an M may do with its P while it is inside the runtime: queue goroutines, and choose the next.
//!
//! The order is `runnext`, the ring, the global queue. Alone that would let two goroutines that wake each other keep
//! the P for ever, and a busy ring starve the global queue. So every 61st choice, and whenever the monitor asks, is a
//! *fair turn*: `runnext` goes to the back of the ring, due timers fire, descriptors that have been neglected are
//! polled, and the global queue comes first unless the ring still has older work from there.
//!
//! That is the order within normal priority. While others wait, `lanes` first chooses the level. Goroutines that fork
//! and join bend it: see `recursion`.

use super::global_queue::Batch;
use super::lease::PREEMPT;
use super::machine::Machine;
use super::processor::{Local, Processor};
use super::record::{Runnable, Wakeup};
use super::records;
use super::run_queue::{Overflow, Owner};
use super::{Priority, Scheduler};
use crate::sys::clock;
use crate::sys::sync::RING_SLOTS;
use crate::sys::time::Time;

/// Prime, so that it does not keep step with a program's own period.
const FAIR_TURN: u32 = 61;

/// A slice ends early once it has queued this many goroutines that nobody takes, and as many as were waiting before.
/// They then run while their records are in the cache, and take a megabyte and not dozens.
const FLOOD: usize = 4096;

/// How many more the current slice may shed.
#[derive(Default)]
pub struct Flood {
    slice: u64,
    room: usize,
}

/// The proof that an M holds its P and cannot lose it. No user code runs while one exists.
pub struct Claim {
    pub machine: &'static Machine,
    pub processor: &'static Processor,
    /// It stays with the fiber that made it.
    _not_send: std::marker::PhantomData<*const ()>,
}

impl Drop for Claim {
    #[inline(always)]
    fn drop(&mut self) {
        self.machine.lease.leave();
    }
}

impl Claim {
    /// # Safety
    /// The machine is inside its lease and holds a P, and there is no other claim on it.
    #[inline(always)]
    pub unsafe fn new(machine: &'static Machine) -> Self {
        Self { machine, processor: machine.last_processor(), _not_send: std::marker::PhantomData }
    }

    #[inline(always)]
    pub fn scheduler(&self) -> &'static Scheduler {
        self.machine.scheduler()
    }

    #[inline(always)]
    pub fn local(&mut self) -> &mut Local {
        // SAFETY: the claim is unique, and borrowed exclusively.
        unsafe { &mut *self.processor.local.get() }
    }

    #[inline(always)]
    pub fn queue(&mut self) -> Owner<'_, Runnable> {
        // SAFETY: as above.
        unsafe { self.processor.queue.owner() }
    }

    /// Ends the lease. The P is then the caller's to put on the idle list.
    pub fn let_go(mut self) -> usize {
        let pool = &self.scheduler().fibers;
        self.local().fibers.flush(pool);
        self.machine.lease.end();
        self.processor.index
    }

    /// Leaves the P to another M, for a goroutine that goes on without.
    pub fn hand_off(self) {
        let (machine, processor) = (self.machine, self.let_go());
        machine.trace_hand_off(processor);
        machine.scheduler().idle.hand_off(machine.scheduler(), processor);
    }

    #[inline(always)]
    pub fn new_id(&mut self) -> u64 {
        const BLOCK: u64 = 1024;
        let ids = &mut self.local().ids;
        ids.next().unwrap_or_else(|| {
            let first = records::new_ids(BLOCK);
            *ids = first + 1..first + BLOCK;
            first
        })
    }

    /// Queues a goroutine that has been spawned or woken.
    #[inline(always)]
    pub fn make_ready(&mut self, runnable: Runnable) {
        if runnable.class.is_ordinary() { self.push_next(runnable) } else { self.scheduler().inject(runnable) }
    }

    /// Makes a goroutine the next to run here.
    #[inline(always)]
    pub fn push_next(&mut self, runnable: Runnable) {
        match self.queue().push_next(runnable) {
            Some(displaced) => self.push_back(displaced),
            None => self.scheduler().idle.notify_local(self.scheduler()),
        }
    }

    #[inline(always)]
    pub fn push_back(&mut self, runnable: Runnable) {
        match self.queue().push(runnable) {
            Some(overflow) => self.shed(overflow),
            None => self.scheduler().idle.notify_local(self.scheduler()),
        }
    }

    #[cold]
    fn shed(&mut self, overflow: Overflow<Runnable>) {
        let (scheduler, slice) = (self.scheduler(), self.processor.slices.get());
        let flood = &mut self.local().flood;
        if flood.slice != slice {
            *flood = Flood { slice, room: FLOOD.max(scheduler.global.len()) };
        }
        flood.room = flood.room.saturating_sub(overflow.len());
        if flood.room == 0 && scheduler.global.len() >= FLOOD {
            self.machine.lease.request(self.processor.index, PREEMPT);
        }
        scheduler.inject_all(Batch::many(overflow));
    }

    /// Queues a goroutine that yields behind all that are waiting. Go always uses the global queue for that; the
    /// ring does as well while the global queue is empty, and no other P has to see it.
    #[inline(always)]
    pub fn push_last(&mut self, runnable: Runnable) {
        if self.scheduler().global.is_empty() && runnable.class.is_ordinary() {
            self.push_back(runnable)
        } else {
            self.scheduler().inject(runnable)
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<Runnable> {
        self.processor.switches.add_one();
        if self.scheduler().lanes.is_quiet() { self.next_normal() } else { self.next_slowly() }
    }

    #[inline(always)]
    pub fn next_normal(&mut self) -> Option<Runnable> {
        if self.is_fair_turn() {
            return self.next_fairly();
        }
        self.processor.queue.take_next().or_else(|| self.next_in_line())
    }

    /// The same as `push_next` and then `next`, without waking anyone for a goroutine that runs at once.
    #[inline(always)]
    pub fn next_preferring(&mut self, runnable: Runnable) -> Option<Runnable> {
        if self.local().until_fair_turn > 0 && self.scheduler().lanes.is_quiet() {
            self.processor.switches.add_one();
            self.local().until_fair_turn -= 1;
            return Some(runnable);
        }
        self.machine.trace_wake(&runnable);
        if let Some(displaced) = self.queue().push_next(runnable) {
            self.push_back(displaced);
        }
        let next = self.next();
        if self.processor.queue.has_next() {
            self.scheduler().idle.notify_local(self.scheduler());
        }
        next
    }

    #[inline(always)]
    fn is_fair_turn(&mut self) -> bool {
        let left = &mut self.local().until_fair_turn;
        let is_due = *left == 0;
        *left = if is_due { FAIR_TURN - 1 } else { *left - 1 };
        is_due
    }

    #[inline(always)]
    pub fn next_in_line(&mut self) -> Option<Runnable> {
        self.processor.slices.add_one();
        self.queue().pop().or_else(|| self.refill())
    }

    pub fn begin_slice(&self) {
        self.machine.lease.lower_preempt();
        self.processor.slices.add_one();
    }

    #[inline(never)]
    fn next_fairly(&mut self) -> Option<Runnable> {
        self.begin_slice();
        let lanes = &self.scheduler().lanes;
        let (had_high, mark) = (lanes.has(Priority::High), self.processor.queue.mark());
        self.poll_if_neglected();
        let favourite = self.processor.queue.take_next();
        let mut chosen = self.fire_own_timers();
        if !had_high && lanes.has(Priority::High) {
            // This very turn has woken it.
            chosen.into_iter().for_each(|timed_out| self.push_back(timed_out));
            chosen = lanes.pop(Priority::High);
        }
        if self.is_amid_recursion() {
            return self.next_amid_recursion(mark, chosen, favourite);
        }
        match (self.share_turn(chosen), favourite) {
            (Some(chosen), Some(favourite)) => {
                self.push_back(favourite);
                Some(chosen)
            }
            (chosen, favourite) => chosen.or(favourite),
        }
    }

    /// Whom a timer has woken goes first, and then the global queue. But either may have someone at every turn, and
    /// the monitor may make every switch a turn. So the loser joins the ring, which is not passed over twice.
    fn share_turn(&mut self, mut woken: Option<Runnable>) -> Option<Runnable> {
        let front = self.processor.queue.front();
        if self.local().passed_over.take() == Some(front)
            && woken.as_ref().is_none_or(|woken| woken.class.is_ordinary())
        {
            woken.into_iter().for_each(|woken| self.push_back(woken));
            return self.queue().pop().or_else(|| self.one_global());
        }
        match self.one_global() {
            Some(global) if woken.is_some() => self.push_back(global),
            global => woken = woken.or(global),
        }
        if woken.is_some() && !self.processor.queue.is_ring_empty() {
            self.local().passed_over = Some(front);
        }
        woken.or_else(|| self.queue().pop())
    }

    /// While the ring still has some that came from there, those are its oldest.
    pub fn one_global(&mut self) -> Option<Runnable> {
        let mark = self.local().refill_mark;
        if mark.is_some_and(|mark| self.processor.queue.has_older_than(mark)) {
            return None;
        }
        let mut batch = self.scheduler().global.pop()?;
        let first = batch.next();
        if batch.len() > 0 {
            self.scheduler().inject_all(batch);
        }
        first
    }

    /// For a P that has run dry: what others have queued for anyone.
    #[inline]
    pub fn take_shared(&mut self) -> Option<Runnable> {
        if self.scheduler().lanes.len() > 0 { self.next() } else { self.refill() }
    }

    /// Takes up to half a ring from the global queue. Whoever is short of work can steal from there.
    #[inline]
    fn refill(&mut self) -> Option<Runnable> {
        if self.scheduler().global.is_empty() { None } else { self.refill_now() }
    }

    #[inline(never)]
    fn refill_now(&mut self) -> Option<Runnable> {
        let scheduler = self.scheduler();
        let mut batch = scheduler.global.pop()?;
        let first = batch.next();
        let before = self.processor.queue.mark();
        loop {
            self.queue().fill(&mut batch);
            if batch.len() > 0 {
                scheduler.inject_all(batch);
                break;
            }
            match (self.processor.queue.len() < RING_SLOTS / 2).then(|| scheduler.global.pop()).flatten() {
                Some(another) => batch = another,
                None => break,
            }
        }
        // While they were in neither queue, another M may have looked at both and gone to sleep.
        let mark = self.processor.queue.mark();
        if mark != before {
            self.local().refill_mark = Some(mark);
            scheduler.idle.notify_local(scheduler);
        }
        first
    }

    /// For a P that has run dry: what its timers and the poller have.
    pub fn gather(&mut self) -> Option<Runnable> {
        self.fire_own_timers().or_else(|| self.poll())
    }

    /// Reads the clock only if there is a timer.
    pub fn fire_own_timers(&mut self) -> Option<Runnable> {
        let processor = self.processor;
        if processor.timers.earliest() == Time::NEVER { None } else { self.fire_timers(processor, clock::now()) }
    }

    /// Returns the goroutine whose timer was due first, and queues the others here.
    pub fn fire_timers(&mut self, of: &Processor, now: Time) -> Option<Runnable> {
        self.accept(of.timers.time_out(now))
    }

    /// Returns the first goroutine of this scheduler, queues the others here, and wakes whoever else is among them.
    pub fn accept(&mut self, woken: impl Iterator<Item = Wakeup>) -> Option<Runnable> {
        let scheduler = self.scheduler();
        let mut woken = woken.filter_map(|wakeup| wakeup.keep_for(scheduler));
        let first = woken.next()?;
        woken.for_each(|runnable| self.push_back(runnable));
        Some(first)
    }
}
