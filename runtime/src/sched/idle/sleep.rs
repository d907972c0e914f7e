//! An M's way to bed, and what gets it up.

use super::lists::{Lists, Sleeper};
use super::{Idle, SPINNER, Work};
use crate::sys::sync::{Arc, MutexGuard, Ordering::SeqCst, fence};
use crate::sys::time::Time;
use crate::sys::{barrier, clock};
use std::time::Duration;

/// How long a spare M sleeps before it ends.
const LINGER: Duration = Duration::from_secs(2);

/// What an M is to do next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    /// It has this P, and counts as a spinner.
    Spin(usize),
    /// It counts as berthed and busy, until `Idle::leave_berth`.
    Berth,
    /// It no longer counts.
    End,
}

impl Idle {
    /// For an M that has found nothing, or must let its P go: gives that up and sleeps. `is_wanted` is asked under the
    /// lock, and says that its berth needs it.
    pub fn rest(
        &self,
        work: &impl Work,
        me: &Arc<Sleeper>,
        (processor, was_spinning): (usize, bool),
        is_wanted: impl FnOnce() -> bool,
    ) -> Call {
        let mut lists = self.lists.lock();
        let state = self.put_processor(&mut lists, processor, if was_spinning { SPINNER } else { 0 });
        if lists.is_closed || is_wanted() {
            return self.turn_away(lists, work);
        }
        // Pairs with `notify_global` and `notify_timer`.
        fence(SeqCst);
        // Under the lock, this sees every timer of every idle P, and of every M without one.
        let alarm = work.earliest_timer();
        let has_post = lists.post.is_none() && work.has_descriptors();
        if has_post {
            lists.post = Some(me.clone());
        }
        let deadline = if alarm < lists.alarm() {
            // The former sentry's alarm will ring for nothing, which is cheaper than waking it now.
            let former = lists.sentry.replace((me.clone(), alarm));
            former.into_iter().for_each(|(sleeper, _)| lists.list(sleeper));
            alarm
        } else {
            lists.list(me.clone());
            linger(&lists, me)
        };
        drop(lists);

        if state.spinners() == 0 {
            if state.held_processors() > 0 {
                barrier::heavy();
            }
            if work.is_queued() {
                self.wake_one(work);
            }
        }
        self.sleep(work, me, deadline, has_post)
    }

    /// For an M with neither a P nor a goroutine. If no P is idle, each will see this M's timers when it rests.
    pub fn report(&self, work: &impl Work, me: &Arc<Sleeper>, is_wanted: impl FnOnce() -> bool) -> Call {
        let mut lists = self.lists.lock();
        if lists.is_closed || is_wanted() {
            return self.turn_away(lists, work);
        }
        if let Some(processor) = self.take_processor(&mut lists, SPINNER) {
            self.rouse_monitor(lists, work);
            return Call::Spin(processor);
        }
        lists.list(me.clone());
        let deadline = linger(&lists, me);
        drop(lists);
        self.sleep(work, me, deadline, false)
    }

    fn turn_away(&self, mut lists: MutexGuard<Lists>, work: &impl Work) -> Call {
        if lists.is_closed {
            lists.threads -= 1;
            return Call::End;
        }
        lists.enter_berth();
        drop(lists);
        self.find_successor(work);
        Call::Berth
    }

    fn sleep(&self, work: &impl Work, me: &Arc<Sleeper>, mut deadline: Time, has_post: bool) -> Call {
        let mut has_lingered = false;
        while !me.has_gift() {
            let has_queued = has_post && work.poll(deadline, || !me.has_gift());
            if !has_queued && if has_post { clock::now() < deadline } else { clock::park_until(deadline) } {
                continue;
            }
            let mut lists = self.lists.lock();
            if me.has_gift() {
                break;
            }
            let is_sentry = lists.is_sentry(me.machine);
            // If no P is idle, each will see the queue and the timers when it rests.
            if (is_sentry || has_queued)
                && let Some(processor) = self.take_processor(&mut lists, SPINNER)
            {
                lists.strike(me.machine);
                lists.post.take_if(|_| has_post);
                self.rouse_monitor(lists, work);
                return Call::Spin(processor);
            }
            if has_queued {
                continue;
            }
            if is_sentry {
                lists.sentry = None;
                lists.list(me.clone());
            } else if has_lingered && may_retire(&lists, me) {
                lists.strike(me.machine);
                lists.threads -= 1;
                lists.post.take_if(|_| has_post);
                drop(lists);
                self.notify_timer(work);
                return Call::End;
            }
            (deadline, has_lingered) = (linger(&lists, me), true);
        }
        if has_post {
            self.lists.lock().post = None;
        }
        let call = me.take_gift();
        if call == Call::Berth {
            self.find_successor(work);
        }
        call
    }
}

/// One that has the post while it stands in for a worker would only be replaced.
fn may_retire(lists: &Lists, me: &Arc<Sleeper>) -> bool {
    lists.is_spare(me) && (!lists.has_post(me) || lists.threads > lists.serving())
}

/// When a sleeper is to wake and see whether it may retire.
fn linger(lists: &Lists, me: &Arc<Sleeper>) -> Time {
    if may_retire(lists, me) { clock::now() + LINGER } else { Time::NEVER }
}
