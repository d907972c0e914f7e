//! What tells futures that a channel's schedule is due, since they have no deadline of their own to wait with.
//!
//! It is one deferred goroutine for the channel, however many futures wait. Only a `poll` sets it. Whenever it is not
//! set for the schedule's time, because it has rung, its runtime has shut down or the schedule has changed, the oldest
//! future is notified, and either takes the message or sets it anew.

use super::Receiver;
use super::channel::publish;
use super::state::State;
use crate::sched::{Deferred, Wakeup};
use crate::sys::time::Time;
use crate::task::spawn_notifier;
use crate::wait::queue::Lock;

#[derive(Default)]
pub struct Alarm {
    due: Option<Time>,
    /// Tells the goroutine of this setting from those of earlier ones.
    setting: u64,
    goroutine: Option<Deferred>,
}

impl Alarm {
    pub fn is_set_for(&self, due: Time) -> bool {
        self.due.unwrap_or(Time::NEVER) == due
    }

    /// Returns the earlier goroutine, to be cancelled once the lock is released.
    pub fn reset(&mut self, due: Option<Time>) -> Option<Deferred> {
        (self.due, self.setting) = (due, self.setting + 1);
        self.goroutine.take()
    }

    /// Has it ring now. If its goroutine is still being made, [`Setting::finish`] starts that.
    pub fn ring(&mut self) -> Option<Wakeup> {
        self.due = None;
        self.goroutine.as_ref()?.try_wake()
    }
}

/// Makes the goroutine for a setting. A schedule keeps this, since only its maker knows that `T` can go to one.
pub type Spawn<T> = fn(&Receiver<T>, u64) -> Deferred;

pub fn spawn<T: Send + 'static>(receiver: &Receiver<T>, setting: u64) -> Deferred {
    let ring = Ring(receiver.clone(), setting);
    spawn_notifier(ring)
}

/// Rings when it is dropped, so also if its goroutine is killed before it starts.
struct Ring<T>(Receiver<T>, u64);

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        let channel = self.0.channel().expect("a schedule has a channel");
        let mut state = channel.lock();
        if let Some(alarm) = alarm_at(&mut state, self.1) {
            let own = alarm.reset(None);
            publish(state, own);
        }
    }
}

fn alarm_at<T>(state: &mut State<T>, setting: u64) -> Option<&mut Alarm> {
    state.pending.as_mut().map(|pending| &mut pending.alarm).filter(|alarm| alarm.setting == setting)
}

/// A new setting, whose goroutine must be made outside the lock.
#[must_use]
pub struct Setting<T> {
    number: u64,
    due: Time,
    spawn: Spawn<T>,
    earlier: Option<Deferred>,
}

impl<T> Setting<T> {
    /// A future calls this before it waits. It returns `None` if the alarm is right as it is.
    pub fn begin(state: &mut State<T>) -> Option<Self> {
        let (spawn, due) = (state.schedule.as_ref()?.spawn_alarm, state.due());
        let alarm = Some(&mut state.pending.as_mut()?.alarm).filter(|alarm| !alarm.is_set_for(due))?;
        let earlier = alarm.reset(Some(due));
        Some(Self { number: alarm.setting, due, spawn, earlier })
    }

    pub fn finish(self, receiver: &Receiver<T>) {
        cancel(self.earlier);
        if let Some(channel) = receiver.channel().filter(|_| self.due != Time::NEVER) {
            let goroutine = (self.spawn)(receiver, self.number);
            goroutine.start_at(self.due);
            let (mut goroutine, mut has_rung) = (Some(goroutine), None);
            if let Some(alarm) = alarm_at(&mut channel.lock(), self.number) {
                alarm.goroutine = goroutine.take();
                if alarm.due.is_none() {
                    has_rung = alarm.ring();
                }
            }
            if let Some(wakeup) = has_rung {
                wakeup.ready();
            }
            cancel(goroutine);
        }
    }
}

pub fn cancel(goroutine: Option<Deferred>) {
    if let Some(goroutine) = goroutine {
        goroutine.cancel();
    }
}
