//! How an M goes to sleep, and what wakes it.

use super::lists::{Lists, Sleeper, WakeReason};
use super::{Idle, Numbered, SPINNER, Work};
use crate::sys::sync::{Arc, MutexGuard, Ordering::SeqCst, fence};
use crate::sys::time::Time;
use crate::sys::{barrier, clock, os_thread};
use std::time::Duration;

/// How long a spare M sleeps before its thread ends.
const SPARE_TIMEOUT: Duration = Duration::from_secs(2);

impl<P: Numbered> Idle<P> {
    /// For an M that has found nothing, or must let its P go: gives the P up, and sleeps.
    ///
    /// `has_pinned` is asked under the lock, and says that the M must serve its pinned queue instead. `poll` sleeps in
    /// the poller until a deadline, and returns whether it has queued goroutines. Once no interrupt can go astray, it
    /// asks the function that it is given whether it may still sleep.
    pub fn release_and_park(
        &self,
        work: &impl Work<P>,
        me: &Arc<Sleeper<P>>,
        (processor, was_spinning): (P, bool),
        has_pinned: impl FnOnce() -> bool,
        poll: impl Fn(Time, &dyn Fn() -> bool) -> bool,
    ) -> WakeReason<P> {
        let mut lists = self.lists.lock();
        let state = self.put_processor(&mut lists, processor, if was_spinning { SPINNER } else { 0 });
        if lists.is_closed || has_pinned() {
            return self.turn_away(lists, work);
        }
        // Pairs with `notify_shared` and `notify_timer`.
        fence(SeqCst);
        // Under the lock, this sees every timer of every idle P, and of every M without one.
        let alarm = work.earliest_timer();
        let is_poll_waiter = lists.poll_waiter.is_none() && work.has_descriptors();
        if is_poll_waiter {
            lists.poll_waiter = Some(me.machine);
        }
        let deadline = if alarm < lists.alarm() {
            // The former timer waiter will wake for nothing, which is cheaper than waking it now.
            if let Some((former, _)) = lists.timer_waiter.replace((me.clone(), alarm)) {
                lists.add(former);
            }
            alarm
        } else {
            lists.add(me.clone());
            spare_deadline(&lists, me)
        };
        drop(lists);

        if state.spinners() == 0 {
            if state.held_processors() > 0 {
                barrier::heavy();
            }
            if work.has_queued_work() {
                self.wake_one(work);
            }
        }
        self.sleep(work, me, deadline, is_poll_waiter.then_some(&poll))
    }

    /// For an M with neither a P nor a goroutine. If no P is idle, each holder will see this M's timers before it sleeps.
    pub fn acquire_or_park(
        &self,
        work: &impl Work<P>,
        me: &Arc<Sleeper<P>>,
        has_pinned: impl FnOnce() -> bool,
    ) -> WakeReason<P> {
        let mut lists = self.lists.lock();
        if lists.is_closed || has_pinned() {
            return self.turn_away(lists, work);
        }
        if let Some(processor) = self.take_processor(&mut lists, SPINNER) {
            self.wake_monitor(lists, work);
            return WakeReason::Search(processor);
        }
        lists.add(me.clone());
        let deadline = spare_deadline(&lists, me);
        drop(lists);
        self.sleep(work, me, deadline, None)
    }

    fn turn_away(&self, mut lists: MutexGuard<Lists<P>>, work: &impl Work<P>) -> WakeReason<P> {
        if lists.is_closed {
            lists.threads -= 1;
            return WakeReason::Exit;
        }
        lists.count_as_pinned();
        drop(lists);
        self.find_successor(work);
        WakeReason::ServePinned
    }

    fn sleep(
        &self,
        work: &impl Work<P>,
        me: &Arc<Sleeper<P>>,
        mut deadline: Time,
        poll: Option<Poll>,
    ) -> WakeReason<P> {
        let mut has_timed_out_before = false;
        let reason = loop {
            if let Some(reason) = me.take_reason() {
                break reason;
            }
            let has_queued = poll.is_some_and(|poll| poll(deadline, &|| !me.is_woken()));
            let is_early =
                || if poll.is_some() { clock::now() < deadline } else { me.parker.park_precisely_until(deadline) };
            if !has_queued && is_early() {
                continue;
            }
            let may_end = has_timed_out_before && !has_queued && !os_thread::has_children();
            let mut lists = self.lists.lock();
            if me.is_woken() {
                continue;
            }
            let is_timer_waiter = lists.is_timer_waiter(me.machine);
            // If no P is idle, each holder will see the queue and the timers before it sleeps.
            if (is_timer_waiter || has_queued)
                && let Some(processor) = self.take_processor(&mut lists, SPINNER)
            {
                lists.remove(me.machine);
                lists.poll_waiter.take_if(|_| poll.is_some());
                self.wake_monitor(lists, work);
                return WakeReason::Search(processor);
            }
            if has_queued {
                continue;
            }
            if is_timer_waiter {
                lists.timer_waiter = None;
                lists.add(me.clone());
            } else if may_end && is_surplus(&lists, me) {
                lists.remove(me.machine);
                lists.threads -= 1;
                lists.poll_waiter.take_if(|_| poll.is_some());
                drop(lists);
                self.notify_timer(work);
                return WakeReason::Exit;
            }
            (deadline, has_timed_out_before) = (spare_deadline(&lists, me), true);
        };
        if poll.is_some() {
            self.lists.lock().poll_waiter = None;
        }
        if matches!(reason, WakeReason::ServePinned) {
            self.find_successor(work);
        }
        reason
    }
}

type Poll<'a> = &'a dyn Fn(Time, &dyn Fn() -> bool) -> bool;

/// A spare thread keeps running while it is the only one that could wait in the poller, because another thread would
/// have to start in its place.
fn is_surplus<P: Numbered>(lists: &Lists<P>, me: &Sleeper<P>) -> bool {
    lists.is_spare(me) && (!lists.is_poll_waiter(me) || lists.threads > lists.serving())
}

/// When a sleeper is to wake and see whether its thread may end.
fn spare_deadline<P: Numbered>(lists: &Lists<P>, me: &Sleeper<P>) -> Time {
    if is_surplus(lists, me) { clock::now() + SPARE_TIMEOUT } else { Time::NEVER }
}
