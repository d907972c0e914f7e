//! What a running goroutine does to the scheduler: it blocks, yields and ends.
//!
//! A goroutine that leaves its fiber switches straight to the next one. It goes by way of its M's home only when
//! there is no next one, or that one needs something slow: a new fiber, or a wait until its own has been left. Only
//! home ever waits for a fiber, so two Ms that have taken each other's goroutines cannot wait for each other.
//!
//! The M stays inside its lease across a switch, and the fiber that arrives leaves it.

use super::claim::Claim;
use super::current;
use super::fibers::Spare;
use super::machine::Machine;
use super::processor::Alarm;
use super::record::{Class, Record, Refusal, Runnable, Sequel};
use super::simulation::{self, Act};
use super::timers::{Timer, Timers};
use super::waiter::Outcome;
use crate::fiber::{self, Carrier, Fiber};
use crate::sys::{fork, time::Time};
use std::mem::forget;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Blocks the caller, whose cell is armed, until the wait's winner wakes it.
///
/// # Safety
/// `me` is the caller's record, and no user code has run since it was armed.
#[inline(always)]
pub unsafe fn block(me: &Record, deadline: Time) {
    let Some(machine) = current::machine() else {
        // SAFETY: a caller without a machine is a plain thread.
        return unsafe { block_thread(me, deadline) };
    };
    // The switch is in no function of its own, since the return from one would be mispredicted.
    let timer = Timer::new(Alarm(me.into()));
    // SAFETY: the caller's promises. The timer stays in this frame, which nothing unwinds, until it is out of the heap.
    // If it has won the wait, it was taken out first.
    unsafe {
        let timers = (deadline != Time::NEVER).then(|| set_timer(machine, me, deadline, &timer));
        suspend(machine, me);
        if let Some(timers) = timers
            && me.waiter.outcome() != Outcome::TIMED_OUT
        {
            timers.remove(&timer);
        }
    }
}

/// # Safety
/// As for [`block`], and the caller is a plain thread.
#[inline(never)]
unsafe fn block_thread(me: &Record, deadline: Time) {
    simulation::refuse_to_block_thread(deadline);
    if deadline == Time::NEVER {
        fork::expect_other_thread();
    }
    // SAFETY: it is a plain thread's record.
    unsafe { me.bell() }.wait(deadline, || me.waiter.claim(Outcome::TIMED_OUT));
}

/// # Safety
/// As for [`Timers::insert`].
#[inline(never)]
unsafe fn set_timer(
    machine: &'static Machine,
    me: &Record,
    deadline: Time,
    timer: &Timer<Alarm>,
) -> &'static Timers<Alarm> {
    let timers = if me.class.is(Class::BOUND) { &machine.berth_timers } else { &machine.last_processor().timers };
    // SAFETY: the caller's promise.
    unsafe { timers.insert(deadline, timer) };
    timers
}

/// # Safety
/// As for [`block`], and `machine` carries the caller.
#[inline(always)]
unsafe fn suspend(machine: &'static Machine, me: &Record) {
    current::with_notes(|notes| notes.note_block(machine.scheduler().coarse_now()));
    let mut next = None;
    let mut claim = machine.claim();
    if let Some(claim) = &mut claim {
        next = claim.next();
    }
    // SAFETY: the caller is the goroutine, and someone will queue it, or has.
    unsafe { give_way(machine, claim, me, next) }
}

/// # Safety
/// `me` is the calling goroutine, which will be queued once for this call.
#[inline(always)]
unsafe fn give_way(machine: &'static Machine, claim: Option<Claim>, me: &Record, next: Option<Runnable>) {
    // A goroutine that was woken before it had left can be its own successor.
    if next.as_ref().is_none_or(|next| !std::ptr::eq(&**next, me)) {
        // SAFETY: a running goroutine has a fiber. Only a spare one is ever resumed without a carrier.
        unsafe {
            let machine = leave(machine, claim, me.fiber().unwrap_unchecked(), next).unwrap_unchecked();
            current::set_machine(machine);
            machine.lease.leave();
        }
    }
}

/// Switches to `next`, or home. Returns the M that resumes `from`, inside its lease.
///
/// # Safety
/// `from` is the caller, and `machine` carries it.
#[inline(always)]
unsafe fn leave(
    machine: &'static Machine,
    claim: Option<Claim>,
    from: NonNull<Fiber>,
    next: Option<Runnable>,
) -> Option<&'static Machine> {
    machine.is_blocking.store(false, Relaxed);
    // SAFETY: the caller's promise.
    let mut to = unsafe { machine.home() };
    if let Some(mut claim) = claim {
        if let Some(next) = next {
            to = fiber_at_hand(&mut claim, next).unwrap_or(to);
        }
        forget(claim);
    }
    // SAFETY: holding the `Runnable`, or the `Spare`, is the right to resume the fiber, which was seen suspended.
    unsafe { switch(machine, from.as_ref(), to) }
}

/// The fiber to switch to for `next`, if it can be had at once. Otherwise `next` is left for home.
#[inline(always)]
fn fiber_at_hand(claim: &mut Claim, next: Runnable) -> Option<&'static Fiber> {
    let fiber = match next.fiber() {
        // SAFETY: a goroutine keeps its fiber until it ends.
        Some(own) if unsafe { own.as_ref() }.is_suspended() => return Some(unsafe { own.as_ref() }),
        None if next.stack_size() == claim.scheduler().stack_size => claim.local().fibers.take(),
        _ => None,
    };
    claim.machine.handed.set(Some(next));
    // SAFETY: the fiber is the goroutine's from here on.
    fiber.map(|spare| unsafe { spare.0.as_ref() })
}

/// # Safety
/// As for [`fiber::switch`].
#[inline(always)]
pub(super) unsafe fn switch(machine: &'static Machine, from: &Fiber, to: &Fiber) -> Option<&'static Machine> {
    // SAFETY: the caller's promises. Only machines resume a fiber with a carrier, which is their first field.
    unsafe { fiber::switch(NonNull::from(machine).cast(), from, to).map(|carrier| carrier.cast().as_ref()) }
}

/// Every fiber's life: it runs the goroutine that it was handed, then any that it can start with no switch at all.
///
/// # Safety
/// `carrier` is a machine, inside its lease, that has been handed an unstarted goroutine. So is each later one.
pub(super) unsafe fn fiber_main(fiber: NonNull<Fiber>, carrier: NonNull<Carrier>) {
    // SAFETY: the caller's promises. The fiber holds the `Runnable` when it starts the body and when that returns.
    unsafe {
        let mut machine = carrier.cast::<Machine>().as_ref();
        current::with_notes(|notes| fiber.as_ref().attach(std::ptr::from_ref(notes).cast()));
        machine.scheduler().simulation.iter().for_each(|simulation| simulation.lend_clock());
        let mut goroutine = machine.handed.take().unwrap_unchecked();
        loop {
            let scheduler = machine.scheduler();
            goroutine.bind(fiber);
            current::begin_goroutine(machine, goroutine.0);
            machine.lease.leave();
            fiber.as_ref().begin_use();
            let is_killed = goroutine.waiter.is_killed() || scheduler.phase.is_killing();
            let sequel =
                if is_killed { scheduler.run_refused(&goroutine, Refusal::Killed) } else { goroutine.run(None) };
            machine = current::end_goroutine().unwrap_or_else(|| fork::end_of_goroutine());
            let (mut claim, mut next) = succeed(machine, goroutine, sequel);
            let size = fiber.as_ref().stack_size();
            if let Some(unstarted) = next.take_if(|next| next.fiber().is_none() && next.stack_size() == size) {
                forget(claim);
                goroutine = unstarted;
                continue;
            }
            match &mut claim {
                Some(claim) if size == scheduler.stack_size => {
                    claim.local().fibers.put(Spare(fiber), &scheduler.fibers)
                }
                _ => scheduler.fibers.give([Spare(fiber)]),
            }
            let Some(resumer) = leave(machine, claim, fiber, next) else { return };
            machine = resumer;
            goroutine = machine.handed.take().unwrap_unchecked();
        }
    }
}

/// Sees to a goroutine whose body has returned, and chooses the next. Unoptimised, its frame is large, and so it is
/// not part of the one that lies under every goroutine.
#[cfg_attr(not(debug_assertions), inline(always))]
fn succeed(machine: &'static Machine, goroutine: Runnable, sequel: Sequel) -> (Option<Claim>, Option<Runnable>) {
    if goroutine.class.is(Class::BOUND) {
        machine.evict(&goroutine);
    }
    let (scheduler, mut claim, mut joiner) = (machine.scheduler(), machine.claim(), None);
    if sequel == Sequel::End {
        // The next goroutine on this fiber must not find locals that a waker has made.
        joiner = scheduler.end(goroutine, &mut claim, current::perform_last_act);
    } else {
        goroutine.unbind();
        match sequel {
            Sequel::Requeue => scheduler.requeue(goroutine, claim.as_mut()),
            _ => scheduler.lay_to_rest(goroutine, claim.as_mut()),
        }
    }
    let mut next = None;
    match (&mut claim, joiner) {
        (Some(claim), Some(joiner)) => next = claim.next_preferring(joiner),
        (Some(claim), None) => next = claim.next(),
        (None, Some(joiner)) => {
            machine.trace_wake(&joiner);
            scheduler.inject(joiner)
        }
        (None, None) => {}
    }
    (claim, next)
}

/// Lets other goroutines run. A plain thread yields to other threads.
#[inline]
pub fn yield_now() {
    let (Some(machine), Some(me)) = (current::machine(), current::goroutine()) else { return std::thread::yield_now() };
    let Some(mut claim) = machine.claim() else { return regain(machine, &me) };
    if !me.class.is_ordinary() || !claim.scheduler().lanes.is_quiet() {
        return yield_by_priority(claim, &me);
    }
    let Some(next) = claim.next().or_else(|| claim.fire_own_timers()) else { return };
    claim.push_last(Runnable(NonNull::from(&*me)));
    // SAFETY: the goroutine has queued itself, once.
    unsafe { give_way(machine, Some(claim), &me, Some(next)) }
}

/// It queues first, and so gives way only to those who come before it.
#[inline(never)]
fn yield_by_priority(mut claim: Claim, me: &Record) {
    claim.push_last(Runnable(me.into()));
    let next = claim.next();
    // SAFETY: the goroutine has queued itself, once.
    unsafe { give_way(claim.machine, Some(claim), me, next) }
}

/// For a goroutine without a P: it finds one, or queues. One that is bound to its M needs none.
#[cold]
fn regain(machine: &'static Machine, me: &Record) {
    let scheduler = machine.scheduler();
    if let Some(simulation) = &scheduler.simulation {
        return simulation.pause(machine, Some((Act::Does("yields"), None)));
    }
    let is_bound = me.class.is(Class::BOUND);
    let is_wanted = machine.berth.is_wanted() || machine.is_berthed.get();
    if if is_bound { !machine.is_needed_in_berth() } else { machine.is_extra.get() && !is_wanted } {
        return;
    }
    // While threads have run out, others are waiting for this one.
    let may_stay = !is_wanted && !scheduler.idle.state().is_starved();
    // SAFETY: the P comes off the idle list; or the goroutine queues itself, once.
    unsafe {
        match may_stay.then(|| scheduler.idle.acquire(scheduler)).flatten() {
            Some(processor) => drop(machine.adopt(processor)),
            None => go_home(machine, me),
        }
    }
}

/// Queues the calling goroutine, whose M has no P, and leaves the M to find something else to do.
///
/// # Safety
/// `me` is the caller, and is not in a wait.
pub(super) unsafe fn go_home(machine: &'static Machine, me: &Record) {
    machine.scheduler().inject(Runnable(me.into()));
    // SAFETY: the goroutine has queued itself, once.
    unsafe { give_way(machine, None, me, None) }
}

/// A chance to do what the monitor has asked: yield if the slice is spent, or find a P if it has been taken.
#[inline(always)]
pub fn heed_monitor() {
    if let Some(machine) = current::machine()
        && !machine.lease.is_quiet()
    {
        heed(machine);
    }
}

#[cold]
fn heed(machine: &'static Machine) {
    if let Some(simulation) = &machine.scheduler().simulation {
        let call = current::with_notes(|notes| notes.take_news());
        return simulation.pause(machine, call.map(|call| (Act::Tries(call.reason), Some(call.site))));
    }
    let is_due = match current::goroutine().is_some_and(|me| me.class.is(Class::BOUND)) {
        true => machine.is_berth_slice_spent(),
        false => machine.claim().is_none() || machine.lease.is_preempted(),
    };
    if is_due {
        yield_now();
    }
}

/// The caller has lost this long to another processor that uses the same channel.
pub fn note_contention(lost: Duration) {
    if let Some(machine) = current::machine() {
        machine.contention.set(machine.contention.get() + lost);
    }
}

/// Whether a lock's holder may be running at this moment.
pub fn others_may_run() -> bool {
    current::machine().is_none_or(|machine| {
        let state = machine.scheduler().idle.state();
        state.spinners() + 1 < state.held_processors()
    })
}

/// Whether to spin before waiting: what is awaited may come from a running thread, and there is nothing better to do.
pub fn is_spinning_worthwhile() -> bool {
    others_may_run() && current::machine().is_none_or(|machine| machine.last_processor().queue.is_empty())
}
