//! Telling that nothing will ever run again.

use super::{Idle, Work};
use crate::sys::time::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stillness {
    /// Something runs, or will.
    Moving,
    /// It stands still, but another thread could wake a goroutine, or just has.
    UnlessOutsiders,
    Certain,
}

impl Idle {
    /// `is_alone` is given the number of Ms, and says that no other thread can wake a goroutine.
    ///
    /// The scheduler must stand still both before and after that is asked, and not have moved in between. Before, or
    /// a goroutine could start a thread that is not counted; after, since a thread may have woken one and then ended.
    pub fn stillness(&self, work: &impl Work, is_alone: impl FnOnce(usize) -> bool) -> Stillness {
        let standstill = || {
            let lists = self.lists.lock();
            let is_idle = self.state().held_processors() == 0 && lists.asleep() == lists.threads;
            let is_still = is_idle && lists.busy_berths == 0 && !work.is_queued() && !work.awaits_event();
            (is_still && work.earliest_timer() == Time::NEVER)
                .then_some((lists.stirrings, lists.threads + lists.berthed))
        };
        let Some(before) = standstill() else { return Stillness::Moving };
        if is_alone(before.1) && standstill() == Some(before) { Stillness::Certain } else { Stillness::UnlessOutsiders }
    }
}
