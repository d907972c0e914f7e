//! The waiters of a lock, and the rule that a free lock goes to one that can run.
//!
//! **Offers.** The lock *offers* something to its first waiter and wakes it: permits, the mutex, or just a turn to try
//! for the mutex. The waiter collects the offer when it runs. But it may not get to run: its priority may be low, its
//! runtime busy, or its thread blocked, even by another waiter of this very lock.
//!
//! **Groups.** Waiters are grouped by what they need in order to run: a runtime or one of its workers, and a priority.
//! Within a group they are served in order of arrival, since if the first cannot run the others cannot either. Between
//! groups the higher priority comes first, then the earlier arrival. A waiter that higher priorities have passed
//! `MOST_PASSES` times comes before them all.
//!
//! **Watching.** While a group has offers to collect, the first waiter of each group that might run without it sets a
//! timer. If nothing has been collected when that ends, it *reclaims* the offers, and the stalled group is passed over
//! until one of its members runs again. That member then waits again, at the front and with twice as long to collect,
//! so a waiter that is merely slow does not starve. Plain threads can always run, and are not watched.
//!
//! A lock whose waiters are all alike has one group, and sets no timer. No timer runs while a lock is merely held, so
//! a deadlock is still found.
//!
//! Everything here is under one spin lock, which a waiter takes again whenever it wakes. So what it was offered, and
//! not how its wait ended, decides what it does next.

use crate::chan::watch::Watch as Cancellation;
use crate::sched::{Outcome, Priority, Wakeup, current};
use crate::sys::clock;
use crate::sys::spin_lock::{SpinGuard, SpinLock};
use crate::sys::time::Time;
use crate::wait::queue::{End, Node, Queue, WakeList};
use crate::wait::{Timeout, Wait};
use std::cell::Cell;
use std::time::Duration;

/// How long a waiter has to collect its first offer. Against a higher priority it never has longer.
const GRACE: Duration = Duration::from_millis(1);
/// How often the grace doubles at most.
const MOST_DOUBLINGS: u32 = 10;
const MOST_PASSES: u32 = 16;

/// What a waiter needs in order to run.
#[derive(Clone, Copy, PartialEq)]
struct Class {
    /// See `current::runner`.
    runner: Option<usize>,
    priority: Priority,
}

impl Class {
    /// Whether `other` may be able to run while this cannot.
    fn may_hold_up(self, other: Self) -> bool {
        self.runner.is_some() && (self.runner != other.runner || self.priority < other.priority)
    }
}

/// One call's place among the waiters, for all of its waits. `D` is what the lock wants to know of it.
pub struct Request<D> {
    data: D,
    class: Class,
    /// The tick at which it first waited.
    arrival: Cell<Option<u64>>,
    /// How often a higher priority has been served while it was the first of its group.
    passes: Cell<u32>,
    /// How many of its offers were reclaimed.
    losses: Cell<u32>,
    /// It has a timer for watching, or has been woken to set one.
    is_watching: Cell<bool>,
    offer: Cell<Option<Offer>>,
}

#[derive(Clone, Copy)]
struct Offer {
    amount: usize,
    tick: u64,
}

struct Group<D> {
    class: Class,
    queue: Queue<Request<D>>,
    /// How many have left the queue with an offer, reclaimed or not, and have not run since.
    woken: usize,
    uncollected: Option<Uncollected>,
    /// Offers from before this tick have been reclaimed.
    reclaimed_at: u64,
    is_stalled: bool,
}

/// The offers that a group has yet to collect.
#[derive(Clone, Copy)]
struct Uncollected {
    count: usize,
    amount: usize,
    /// The tick of the first offer, or of the last collection.
    since: u64,
    grace: Duration,
}

impl<D> Group<D> {
    /// How long a waiter of another class gives this group to collect, if it has to watch it.
    fn grace_from(&self, watcher: Class) -> Option<Duration> {
        let uncollected = self.uncollected.filter(|_| self.class.may_hold_up(watcher))?;
        Some(if watcher.priority > self.class.priority { GRACE } else { uncollected.grace })
    }
}

/// It allocates when a lock is first waited for, which keeps the others small.
pub struct Waiters<D>(Option<Box<Groups<D>>>);

struct Groups<D> {
    groups: Vec<Group<D>>,
    /// A count that orders arrivals, offers and watches. The clock would not do: a simulation has its own.
    tick: u64,
}

/// Why a wait has ended. In each case the caller has left the queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// The caller has collected this amount.
    Collected(usize),
    /// The caller has taken this amount back from stalled waiters, and answers for it in their place.
    Reclaimed(usize),
    /// The caller did not block after all, or its offer was reclaimed.
    TryAgain,
    TimedOut,
    /// The caller must unwind.
    Killed,
}

/// The waiters that a change has woken. Drop it after releasing the lock.
pub struct Woken<D> {
    offered: WakeList<Request<D>>,
    watchers: Vec<Wakeup>,
}

impl<D> Woken<D> {
    pub fn new() -> Self {
        Self { offered: WakeList::new(), watchers: Vec::new() }
    }
}

impl<D> Drop for Woken<D> {
    fn drop(&mut self) {
        while let Some(watcher) = self.watchers.pop() {
            watcher.ready();
        }
    }
}

pub type Guard<'a, D> = SpinGuard<'a, Waiters<D>>;

impl<D> Waiters<D> {
    pub const fn new() -> Self {
        Self(None)
    }

    /// Whether no waiter is queued. Those that have an offer do not count.
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|all| all.groups.iter().all(|group| group.queue.is_empty()))
    }

    /// Offers the first waiter the amount that `decide` gives for it, and returns that amount. Returns `None` if
    /// `decide` does, or if no waiter can be served.
    pub fn offer(&mut self, woken: &mut Woken<D>, decide: impl FnMut(&D) -> Option<usize>) -> Option<usize> {
        let all = self.0.as_mut().filter(|all| !all.groups.is_empty())?;
        let amount = all.offer(woken, decide);
        all.tidy(woken);
        amount
    }
}

impl<D> Groups<D> {
    fn next_tick(&mut self) -> u64 {
        self.tick += 1;
        self.tick
    }

    fn group(&mut self, class: Class) -> &mut Group<D> {
        let index = self.groups.iter().position(|group| group.class == class).unwrap_or_else(|| {
            let queue = Queue::new();
            self.groups.reserve_exact(1);
            self.groups.push(Group { class, queue, woken: 0, uncollected: None, reclaimed_at: 0, is_stalled: false });
            self.groups.len() - 1
        });
        &mut self.groups[index]
    }

    /// The first waiter of each group that is not stalled.
    fn candidates(&self) -> impl Iterator<Item = &Request<D>> {
        self.groups.iter().filter(|group| !group.is_stalled).filter_map(|group| group.queue.peek(End::Front))
    }

    fn offer(&mut self, woken: &mut Woken<D>, mut decide: impl FnMut(&D) -> Option<usize>) -> Option<usize> {
        let tick = self.next_tick();
        loop {
            let first = self.candidates().max_by_key(|request| {
                let is_overdue = request.passes.get() >= MOST_PASSES;
                (is_overdue, request.class.priority, std::cmp::Reverse(request.arrival.get()))
            })?;
            let (class, amount) = (first.class, decide(&first.data)?);
            let group = self.group(class);
            let mut grace = None;
            woken.offered.add(group.queue.take_first(|request, outcome| {
                if outcome != Outcome::KILLED {
                    request.offer.set(Some(Offer { amount, tick }));
                    grace = Some(GRACE * (1 << request.losses.get().min(MOST_DOUBLINGS)));
                }
            }));
            // A waiter that has been killed takes nothing.
            let Some(grace) = grace else { continue };
            group.woken += 1;
            let uncollected = group.uncollected.get_or_insert(Uncollected { count: 0, amount: 0, since: tick, grace });
            uncollected.count += 1;
            uncollected.amount += amount;
            uncollected.grace = uncollected.grace.max(grace);
            for passed in self.candidates().filter(|request| request.class.priority < class.priority) {
                passed.passes.update(|passes| passes.saturating_add(1));
            }
            return Some(amount);
        }
    }

    /// After a change: forgets empty groups, and wakes the waiters that have to start watching.
    fn tidy(&mut self, woken: &mut Woken<D>) {
        self.groups.retain(|group| group.woken > 0 || !group.queue.is_empty());
        if self.groups.len() < 2 {
            return;
        }
        for group in &self.groups {
            if let Some(first) = group.queue.peek(End::Front)
                && !first.is_watching.get()
                && self.time_to_watch(group.class).is_some()
            {
                first.is_watching.set(true);
                woken.watchers.extend(group.queue.interrupt_first());
            }
        }
    }

    fn time_to_watch(&self, watcher: Class) -> Option<Duration> {
        self.groups.iter().filter_map(|group| group.grace_from(watcher)).min()
    }

    /// Returns whether the offer still stood.
    fn collect(&mut self, class: Class, offer: Offer) -> bool {
        let tick = self.next_tick();
        let group = self.group(class);
        group.woken -= 1;
        group.is_stalled = false;
        if offer.tick < group.reclaimed_at {
            return false;
        }
        group.uncollected = group.uncollected.filter(|all| all.count > 1).map(|all| Uncollected {
            count: all.count - 1,
            amount: all.amount - offer.amount,
            since: tick,
            grace: all.grace,
        });
        true
    }

    /// Takes back the offers of each group that has collected nothing during a watch, if that was long enough.
    fn reclaim(&mut self, watcher: Class, watch: Watch) -> Option<usize> {
        let (tick, mut total) = (self.next_tick(), None);
        for group in &mut self.groups {
            if group.grace_from(watcher).is_some_and(|grace| grace <= watch.length)
                && let Some(uncollected) = group.uncollected.take_if(|all| all.since < watch.began)
            {
                (group.reclaimed_at, group.is_stalled) = (tick, true);
                *total.get_or_insert(0) += uncollected.amount;
            }
        }
        total
    }
}

#[derive(Clone, Copy)]
struct Watch {
    began: u64,
    length: Duration,
}

/// The caller's side of the waits of one call.
pub struct Waiter<'a, D> {
    lock: &'a SpinLock<Waiters<D>>,
    node: Node<Request<D>>,
    limit: Timeout,
    /// Once this is ready, the caller gives up as it does at the limit.
    pub cancellation: Option<&'a Cancellation<'a>>,
}

impl<'a, D> Waiter<'a, D> {
    pub fn new(lock: &'a SpinLock<Waiters<D>>, data: D, limit: Timeout) -> Self {
        let class = Class { runner: super::runner(), priority: current::priority() };
        let (arrival, passes, losses, is_watching, offer) = Default::default();
        let node = Node::new(Request { data, class, arrival, passes, losses, is_watching, offer });
        Self { lock, node, limit, cancellation: None }
    }

    pub fn data(&self) -> &D {
        &self.node.data.data
    }

    /// Joins the queue and waits for an answer. A caller that has waited before joins at the front. The lock is held
    /// again at the return, and the caller drops the `Woken` after releasing it.
    ///
    /// `must_block` is called once the caller is in the queue, and tells whether it still has to wait.
    ///
    /// # Safety
    /// `waiters` is a guard of this waiter's lock. `must_block` releases it, runs no user code and does not unwind.
    pub unsafe fn wait(
        &mut self,
        mut waiters: Guard<'a, D>,
        must_block: impl FnOnce(Guard<'a, D>) -> bool,
    ) -> (Answer, Guard<'a, D>, Woken<D>) {
        let (me, request) = (current::me(), &self.node.data);
        let all = waiters.0.get_or_insert_with(|| Box::new(Groups { groups: Vec::new(), tick: 0 }));
        let end = if request.arrival.get().is_some() { End::Front } else { End::Back };
        request.arrival.set(request.arrival.get().or(Some(all.next_tick())));
        // SAFETY: every call of this leaves the node unlinked, and nothing unwinds before it has.
        unsafe { all.group(request.class).queue.push(end, &me, &self.node) };

        let mut must_block = Some(must_block);
        let answer = loop {
            let all = waiters.groups();
            let is_first =
                all.group(request.class).queue.peek(End::Front).is_some_and(|first| std::ptr::eq(first, request));
            let length = all.time_to_watch(request.class).filter(|_| is_first);
            let watch = length.map(|length| Watch { began: all.next_tick(), length });
            request.is_watching.set(watch.is_some());
            let limit = self.limit.deadline();
            let deadline = limit.min(length.map_or(Time::NEVER, |length| clock::now() + length));

            let wait = Wait::begin(&me);
            let blocks = match must_block.take() {
                Some(must_block) => must_block(waiters),
                None => {
                    drop(waiters);
                    true
                }
            };
            let outcome = match self.cancellation {
                _ if !blocks => wait.withdraw(),
                Some(cancellation) => cancellation.block(wait, deadline),
                None => wait.block(deadline),
            };
            let is_cancelled = self.cancellation.is_some_and(Cancellation::is_ready);
            waiters = self.lock.lock();

            if let Some(offer) = request.offer.take() {
                if waiters.groups().collect(request.class, offer) {
                    break Answer::Collected(offer.amount);
                }
                request.losses.update(|losses| losses.saturating_add(1));
                break Answer::TryAgain;
            }
            match (outcome, watch) {
                (Outcome::KILLED, _) => break Answer::Killed,
                _ if is_cancelled => break Answer::TimedOut,
                _ if !blocks => break Answer::TryAgain,
                (Outcome::TIMED_OUT, _) if deadline == limit => break Answer::TimedOut,
                (Outcome::TIMED_OUT, Some(watch)) => {
                    if let Some(amount) = waiters.groups().reclaim(request.class, watch) {
                        break Answer::Reclaimed(amount);
                    }
                }
                // It was woken to start watching.
                _ => {}
            }
        };

        let (all, mut woken) = (waiters.groups(), Woken::new());
        // SAFETY: the node has been in no queue but that of its class.
        unsafe { all.group(request.class).queue.remove(&self.node) };
        all.tidy(&mut woken);
        (answer, waiters, woken)
    }
}

impl<D> Waiters<D> {
    fn groups(&mut self) -> &mut Groups<D> {
        self.0.as_mut().expect("the first waiter has made them")
    }
}
