//! Telling that nothing will ever run again.

use super::{Idle, Numbered, Work};
use crate::sys::time::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quiescence {
    /// Something runs, or will.
    Active,
    /// Nothing runs, but another thread could wake a goroutine, or just has.
    UnlessOtherThreads,
    Certain,
}

impl<P: Numbered> Idle<P> {
    /// `is_alone` is given the number of Ms, and says that no other thread can wake a goroutine.
    ///
    /// The scheduler must be quiet both before and after that is asked, and must not have run anything in between.
    /// Before, or a goroutine could start a thread that is not counted; after, since a thread may have woken a
    /// goroutine and then ended.
    pub fn quiescence(&self, work: &impl Work<P>, is_alone: impl FnOnce(usize) -> bool) -> Quiescence {
        let epoch_if_quiet = || {
            let lists = self.lists.lock();
            let is_idle = self.state().held_processors() == 0 && lists.asleep() == lists.threads;
            let has_work = lists.busy_pinned_threads > 0 || work.has_queued_work() || work.awaits_descriptor();
            (is_idle && !has_work && work.earliest_timer() == Time::NEVER)
                .then_some((lists.activity_epoch, lists.threads + lists.pinned_threads))
        };
        let Some(before) = epoch_if_quiet() else { return Quiescence::Active };
        let is_certain = is_alone(before.1) && epoch_if_quiet() == Some(before);
        if is_certain { Quiescence::Certain } else { Quiescence::UnlessOtherThreads }
    }
}
