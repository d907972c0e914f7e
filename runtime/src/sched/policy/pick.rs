//! The one rule by which a P picks its next goroutine.
//!
//! **Goroutines of normal priority come from three sources, and the source that has had least of the P's time goes
//! next.** A source gains nothing by being empty. Within a source the oldest goes first.
//!
//! | Source | Holds goroutines that |
//! |---|---|
//! | woken | a timer, a socket or a plain thread has woken |
//! | preempted | have lost their P or their time slice in mid-run |
//! | local | other goroutines have spawned or woken, or that have yielded: `runnext`, the ring, the global queue |
//!
//! The local source has an order of its own, which keeps data in the cache: `runnext`, then the ring, then the global
//! queue. Two limits keep that fair. Goroutines that wake each other through `runnext` share one turn, as long as the
//! longest that the ring has had lately, and a [`SLICE`] at most. And the global queue is passed over for a [`SHORT_SLICE`]
//! at most, after which its oldest join the ring, however long that is.
//!
//! What a goroutine from the queue of woken ones puts in `runnext` shares its turn, for about [`WOKEN_TURN`]. So a server
//! finishes one request before it reads the next, and does not begin them faster than it ends them. A goroutine that comes
//! straight from the P's timers brings no new work, and shares nothing. Several of those often have messages for the same
//! goroutine, which then runs once for them all.
//!
//! A goroutine that yields goes behind the local ones, and lets a woken one go next whatever time that source has had.
//! One that joins the newest in the ring runs that next, and such recursion has a whole slice for its turn ([`run_next`]).
//!
//! While goroutines of high or low priority wait, `Aging` first chooses the level.
//!
//! A goroutine that does not switch by itself is asked to by the monitor, once it has had a slice. That is a short one
//! while the work that waits is [urgent](Demand). If the goroutine ignores that request, the monitor takes the P as a
//! *loan*: the P runs only the urgent work, and is then given back. Otherwise each timer would start another long job
//! on another thread.
//!
//! Reading the clock would double the cost of a switch. So the rule is applied only at a *review*: after
//! [`PICKS_PER_REVIEW`] local picks or [`WOKEN_PER_REVIEW`] woken ones, when the source runs dry, or at the next pick after
//! the monitor has asked for one, which it does each millisecond while anything waits.

use crate::fiber::prefetch;
use crate::sched::goroutine::{Runnable, Task, Whereabouts};
use crate::sched::idle::Work;
use crate::sched::queue::global_queue::Batch;
use crate::sched::queue::priority::{Aging, Priority};
use crate::sched::queue::shared_queues::Queue;
use crate::sched::shared::lease::PREEMPT;
use crate::sched::shared::seams::Event;
use crate::sched::shared::{Flood, OwnedProcessor, Processor, ProcessorGuard, Scheduler, current};
use crate::sys::clock;
use crate::sys::sync::RING_SLOTS;
use crate::sys::time::Time;
use std::time::Duration;

pub const SLICE: Duration = Duration::from_millis(10);
pub const SHORT_SLICE: Duration = Duration::from_millis(1);
const WOKEN_TURN: Duration = Duration::from_micros(100);
/// How long the Ps have to fire a timer by themselves.
pub const TIMER_GRACE: Duration = Duration::from_micros(200);
/// Prime, so that it does not keep step with a program's own period.
const PICKS_PER_REVIEW: u32 = 61;
const WOKEN_PER_REVIEW: u32 = 31;
/// A slice ends early, and counts as a short one, once it has spawned this many goroutines that nobody takes, and as many
/// as were waiting before. They then run while their tasks are in the cache, and take a megabyte and not dozens.
const FLOOD: usize = 4096;

// The sources, as indices into `PickState::leads`.
const LOCAL: usize = 0;
const PREEMPTED: usize = 1;
const WOKEN: usize = 2;

impl ProcessorGuard<'_> {
    /// Returns `None` if nothing is queued for this P, or if it is on loan and is to be given back.
    #[inline(always)]
    pub fn pick(&mut self) -> Option<Runnable> {
        self.processor().switches.add_one();
        if self.may_skip_review()
            && let Some(task) = self.take_local()
        {
            return Some(task);
        }
        self.review()
    }

    /// The same as `push_next` and then `pick`, without waking another M for a goroutine that runs here at once.
    #[inline(always)]
    pub fn pick_preferring(&mut self, task: Runnable) -> Option<Runnable> {
        if self.may_skip_review() {
            self.processor().switches.add_one();
            return Some(task);
        }
        self.worker().emit(Event::Woke(&task));
        if let Some(displaced) = self.queue().push_next(task) {
            self.push_back(displaced);
        }
        let next = self.pick();
        if self.processor().queue.has_next() {
            self.scheduler().idle.notify_local(self.scheduler());
        }
        next
    }

    #[inline(always)]
    fn may_skip_review(&mut self) -> bool {
        let may = self.local().pick.until_review > 0 && self.scheduler().queues.allow_fast_path();
        self.local().pick.until_review -= u32::from(may);
        may
    }

    #[inline(always)]
    fn take_local(&mut self) -> Option<Runnable> {
        self.queue().take_next().or_else(|| self.take_from_ring())
    }

    #[inline(always)]
    fn take_from_ring(&mut self) -> Option<Runnable> {
        self.local().pick.has_ring_moved = true;
        if prefetch::is_worthwhile() {
            self.prefetch_ring();
        }
        self.queue().pop().or_else(|| self.refill())
    }

    #[inline(never)]
    fn review(&mut self) -> Option<Runnable> {
        if let Some(task) = self.go_on_with_woken() {
            return Some(task);
        }
        let (processor, queues) = (self.processor(), &self.scheduler().queues);
        self.worker().lease.lower_preempt();
        let task = if processor.lender().is_some() {
            self.pick_on_loan(clock::now())
        } else if processor.queue.is_empty() && queues.is_empty() {
            self.forget_turns();
            None
        } else {
            let now = clock::now();
            let state = &mut self.local().pick;
            let used = SLICE.min(now - std::mem::replace(&mut state.last_review, now));
            state.leads[state.source] += used;
            if state.source == LOCAL {
                let left = state.runnext_time;
                state.runnext_time = if state.has_ring_moved { left.max(used) } else { left.saturating_sub(used) };
            }
            self.queue_due_events(now);
            if queues.has(Queue::High) || queues.has(Queue::Low) {
                self.pick_by_level(now)
            } else {
                self.local().pick.aging = Aging::default();
                self.pick_normal(now)
            }
        };
        self.worker().emit(Event::Picked(task.as_deref()));
        task
    }

    /// Picks without the clock while it is still the turn of the woken source, as of the last review.
    #[inline(always)]
    fn go_on_with_woken(&mut self) -> Option<Runnable> {
        let left = std::mem::take(&mut self.local().pick.woken_until_review).checked_sub(1)?;
        if !self.scheduler().queues.allow_fast_path() {
            return None;
        }
        let then = self.local().pick.last_review;
        let task = self.take_successor(then).or_else(|| self.take_woken(then))?;
        self.local().pick.woken_until_review = left;
        Some(task)
    }

    /// For a local goroutine that yields. It asks for others to run, so a woken one need not wait for its source's turn.
    #[inline(always)]
    pub(super) fn let_woken_go_next(&mut self) {
        if self.scheduler().queues.has(Queue::Woken) && self.local().pick.source == LOCAL {
            let state = &mut self.local().pick;
            (state.leads[WOKEN], state.until_review) = (Duration::ZERO, 0);
        }
    }

    /// For a P that has run dry. Nobody is owed a turn, and the time until its next review counts against nobody.
    fn forget_turns(&mut self) {
        let state = &mut self.local().pick;
        (state.leads, state.source, state.last_review) = (Default::default(), LOCAL, Time::NEVER);
        (state.until_review, state.has_ring_moved, state.aging) = (PICKS_PER_REVIEW, true, Aging::default());
    }

    /// The rule itself. Of two sources that have had the same time, the more urgent goes first.
    fn pick_normal(&mut self, now: Time) -> Option<Runnable> {
        let turn_end = &mut self.local().pick.woken_turn_end;
        *turn_end = (now + WOKEN_TURN).min(*turn_end);
        if let Some(task) = self.take_successor(now) {
            return Some(task);
        }
        let (queues, leads) = (&self.scheduler().queues, self.local().pick.leads);
        let mut sources = [WOKEN, PREEMPTED, LOCAL];
        for left in [0, 1, 0] {
            if leads[sources[left]] > leads[sources[left + 1]] {
                sources.swap(left, left + 1);
            }
        }
        sources.into_iter().find_map(|source| {
            let task = match source {
                WOKEN => self.take_woken(now),
                PREEMPTED => queues.pop(Queue::Preempted),
                _ => self.take_local_fairly(now),
            }?;
            let state = &mut self.local().pick;
            state.leads = leads.map(|lead| lead.saturating_sub(leads[source]));
            (state.source, state.until_review) = (source, if source == LOCAL { PICKS_PER_REVIEW } else { 0 });
            state.woken_until_review = if source == WOKEN { WOKEN_PER_REVIEW } else { 0 };
            Some(task)
        })
    }

    fn take_woken(&mut self, now: Time) -> Option<Runnable> {
        let queues = &self.scheduler().queues;
        let Some(task) = queues.has(Queue::Woken).then(|| queues.pop(Queue::Woken)).flatten() else {
            self.local().pick.woken_turn_end = Time(0);
            return self.take_due_timer(now);
        };
        if prefetch::is_worthwhile() {
            Whereabouts::of(&task).prefetch();
        }
        // The next review sets the end.
        let (next, state) = (self.processor().queue.next_address(), &mut self.local().pick);
        (state.woken_turn_end, state.earlier_next) = (Time::NEVER, next);
        Some(task)
    }

    /// Takes `runnext` if that shares a woken goroutine's turn.
    fn take_successor(&mut self, now: Time) -> Option<Runnable> {
        let (next, state) = (self.processor().queue.next_address(), &mut self.local().pick);
        if state.source != WOKEN || now >= state.woken_turn_end || next == state.earlier_next {
            return None;
        }
        state.earlier_next = 0;
        self.queue().take_next()
    }

    /// The same as `take_local`, but for its two limits.
    fn take_local_fairly(&mut self, now: Time) -> Option<Runnable> {
        let is_global_empty = self.scheduler().queues.global.is_empty();
        let state = &mut self.local().pick;
        let has_ring_moved = std::mem::take(&mut state.has_ring_moved);
        state.global_waits_since = if is_global_empty { now } else { state.global_waits_since.min(now) };
        if !has_ring_moved && state.runnext_time.is_zero() {
            state.has_recursed = false;
            let favourite = self.queue().take_next();
            let Some(oldest) = self.take_from_ring() else { return favourite };
            if let Some(favourite) = favourite {
                self.push_back(favourite);
            }
            return Some(oldest);
        }
        if now - state.global_waits_since >= SHORT_SLICE {
            // However long this turn takes, it counts neither as `runnext`'s nor as a wait of the global queue's.
            (state.has_ring_moved, state.global_waits_since) = (true, Time::NEVER);
            return self.admit_from_global().or_else(|| self.take_local());
        }
        self.take_local()
    }

    fn pick_by_level(&mut self, now: Time) -> Option<Runnable> {
        let (queues, mut aging) = (&self.scheduler().queues, std::mem::take(&mut self.local().pick.aging));
        let task = aging.choose(|level| match level {
            Priority::High => queues.pop(Queue::High),
            // Normal work on any P comes before low.
            Priority::Normal => {
                self.pick_normal(now).or_else(|| queues.has(Queue::Low).then(|| self.steal_any(now))?)
            }
            Priority::Low => queues.pop(Queue::Low),
        });
        // The next pick is a review too, which forgets who was passed over if only normal goroutines wait by then.
        self.local().pick.aging = aging;
        self.local().pick.ask_for_review();
        task
    }

    /// Takes only urgent work, and whatever that wakes. If there is more than a short slice of it, the loan is final.
    fn pick_on_loan(&mut self, now: Time) -> Option<Runnable> {
        let (processor, queues) = (self.processor(), &self.scheduler().queues);
        self.queue_due_events(now);
        let loan_end = self.local().pick.loan_end.min(now + SHORT_SLICE);
        (self.local().pick.until_review, self.local().pick.loan_end) = (0, loan_end);
        let urgent = queues.pop(Queue::High).or_else(|| self.take_woken(now));
        let task = urgent.or_else(|| self.queue().take_next())?;
        if now >= loan_end {
            processor.set_lender(None);
        }
        Some(task)
    }

    /// Moves what has overflowed from the ring to the global queue, and ends a slice that has made a flood.
    #[cold]
    pub(super) fn spill(&mut self, overflow: Vec<Runnable>) {
        // Those that are woken have their memory already. Their waker may have more for them, which saves them a wait.
        if overflow.last().is_some_and(|newest| !newest.has_started()) {
            self.limit_flood(overflow.len());
        }
        self.scheduler().push_global(Batch::many(overflow));
    }

    fn limit_flood(&mut self, spilled: usize) {
        let (worker, processor) = (self.worker(), self.processor());
        let (backlog, state) = (worker.scheduler().queues.global.len(), &mut self.local().pick);
        if state.flood.switches != processor.switches.get() {
            state.flood = Flood { switches: processor.switches.get(), allowance: FLOOD.max(backlog) };
        }
        state.flood.allowance = state.flood.allowance.saturating_sub(spilled);
        if state.flood.allowance == 0 && backlog >= FLOOD && !worker.lease.request(processor.index, PREEMPT) {
            state.leads[PREEMPTED] += SHORT_SLICE;
        }
    }

    /// The same as `refill`, but a long ring overflows to make room. Goroutines that keep the ring long would otherwise
    /// leave all those that have overflowed earlier to come back one at a time.
    fn admit_from_global(&mut self) -> Option<Runnable> {
        let ring = &self.processor().queue;
        // It is the oldest that overflow, so the last to be admitted must have run.
        if ring.len() < RING_SLOTS / 4 || ring.has_older_than(self.local().pick.admitted_mark) {
            return self.refill();
        }
        let global = &self.scheduler().queues.global;
        let mut batch = global.pop()?;
        let (first, mut count) = (batch.next(), 0);
        loop {
            count += batch.map(|task| self.push_back(task)).count();
            match (count < RING_SLOTS / 2).then(|| global.pop()).flatten() {
                Some(another) => batch = another,
                None => break,
            }
        }
        self.local().pick.admitted_mark = ring.mark();
        first
    }

    /// Returns the global queue's oldest, and fills up to half the ring with the next. Other Ps can steal from there.
    #[inline]
    fn refill(&mut self) -> Option<Runnable> {
        if self.scheduler().queues.global.is_empty() { None } else { self.refill_now() }
    }

    #[inline(never)]
    fn refill_now(&mut self) -> Option<Runnable> {
        let (scheduler, ring) = (self.scheduler(), &self.processor().queue);
        let mut batch: Batch<_> = scheduler.queues.global.pop()?;
        let (first, before) = (batch.next(), ring.mark());
        loop {
            let room = (RING_SLOTS / 2).saturating_sub(ring.len());
            self.queue().fill(&mut batch.by_ref().take(room));
            if batch.len() > 0 {
                scheduler.push_global(batch);
                break;
            }
            match (ring.len() < RING_SLOTS / 2).then(|| scheduler.queues.global.pop()).flatten() {
                Some(another) => batch = another,
                None => break,
            }
        }
        // While they were in neither queue, another M may have looked at both and gone to sleep.
        if ring.mark() != before {
            scheduler.idle.notify_local(scheduler);
        }
        first
    }
}

/// The caller is about to wait for the goroutine at this address, or to end. If that one is the newest in a ring of at
/// least `least`, it runs next. It may also have ended.
///
/// In the ring's order, recursion that forks and joins would go breadth first, and hold a stack for a good part of its
/// whole tree. This makes it go depth first, on few stacks, while other Ps steal its oldest and largest parts.
#[inline(always)]
pub fn run_next(goroutine: *const Task, least: usize) {
    if current::ring_length() >= least
        && let Some(mut guard) = current::enter()
        && let Some(task) = guard.queue().pop_back_if(goroutine.cast())
    {
        guard.push_next(task);
        // Each end of its turn opens another branch, so recursion gets a whole slice.
        let state = &mut guard.local().pick;
        if !std::mem::replace(&mut state.has_recursed, true) {
            state.runnext_time = SLICE;
        }
    }
}

/// What waits for a P that one goroutine is keeping.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Demand {
    /// Nothing, or only what another P is free for.
    None,
    Ordinary,
    /// One of the P's timers is overdue, or a goroutine is woken or has high priority.
    Urgent,
}

impl Scheduler {
    pub fn demand_on(&self, processor: &Processor, has_queued_work: bool, now: Time) -> Demand {
        let state = self.idle.state();
        if state.spinners() > 0 || state.idle_processors() > 0 && !state.is_starved() {
            return Demand::None;
        }
        let is_overdue = |timer: Time| timer + TIMER_GRACE <= now;
        if is_overdue(processor.timers.earliest()) || self.queues.has(Queue::High) || self.queues.has(Queue::Woken) {
            Demand::Urgent
        } else if has_queued_work || state.is_starved() && is_overdue(self.earliest_timer()) {
            Demand::Ordinary
        } else {
            Demand::None
        }
    }
}

/// Why the monitor has taken a P from its M.
#[derive(Clone, Copy, PartialEq)]
pub enum Retake {
    /// The goroutine is blocked, or the P is retired.
    Blocked,
    /// It is blocked outside `blocking`, on what may be a lock.
    Locked,
    /// The goroutine has ignored the end of its slice.
    Overrun,
    /// It has ignored the end of a short slice, and is to have the rest of a whole one afterwards.
    Loan,
}

impl OwnedProcessor {
    pub fn note_retake(&mut self, machine: usize, why: Retake) {
        self.processor().set_lender((why == Retake::Loan).then_some(machine));
        let state = &mut self.local().pick;
        state.loan_end = Time::NEVER;
        // The goroutine may be waiting for a lock that a preempted one holds. If more were started first, each of them
        // could block a thread on that lock too.
        if why == Retake::Locked && state.source != PREEMPTED {
            state.leads[PREEMPTED] = Duration::ZERO;
        }
    }
}
