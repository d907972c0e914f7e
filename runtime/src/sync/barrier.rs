//! A meeting point for a fixed number.

use crate::sched::{Outcome, Reason};
use crate::sys::spin_lock::SpinLock;
use crate::wait::queue::{Queue, WaitEntry, WakeList};
use crate::wait::{self, Timeout};
use std::fmt;

/// Makes goroutines and threads wait until a given number of them have arrived. It can then be used again.
///
/// ```
/// let barrier = gmp::sync::Barrier::new(3);
/// let leaders = gmp::scope(|scope| {
///     let all = [(); 3].map(|()| scope.spawn(|| barrier.wait().is_leader()));
///     all.into_iter().filter_map(|one| one.join().unwrap().then_some(())).count()
/// });
/// assert_eq!(leaders, 1);
/// ```
pub struct Barrier {
    parties: usize,
    round: SpinLock<Round>,
}

impl std::panic::UnwindSafe for Barrier {}
impl std::panic::RefUnwindSafe for Barrier {}

struct Round {
    number: u64,
    arrived: usize,
    waiters: Queue<()>,
}

/// From [`Barrier::wait`].
#[derive(Clone, Copy, Debug)]
pub struct BarrierWaitResult(bool);

impl BarrierWaitResult {
    /// True for one in each round.
    pub fn is_leader(&self) -> bool {
        self.0
    }
}

impl Barrier {
    /// A barrier that opens each time that `parties` callers are waiting. Zero is the same as one.
    pub const fn new(parties: usize) -> Self {
        Self { parties, round: SpinLock::new(Round { number: 0, arrived: 0, waiters: Queue::new() }) }
    }

    /// Waits until enough callers have arrived. A goroutine that is killed while it waits no longer counts as having
    /// arrived.
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        Timeout::NEVER.enter(Reason::Barrier);
        let mut round = self.round.lock();
        round.arrived += 1;
        if round.arrived >= self.parties {
            let mut others = WakeList::new();
            round.waiters.pop_all(&mut others, |()| true);
            (round.number, round.arrived) = (round.number + 1, 0);
            drop((round, others));
            return BarrierWaitResult(true);
        }
        let (number, entry) = (round.number, WaitEntry { lock: &self.round, queue: |round| &mut round.waiters });
        if entry.wait(round, (), Timeout::NEVER) == Outcome::KILLED {
            let mut round = self.round.lock();
            round.arrived -= usize::from(round.number == number);
            drop(round);
            wait::unwind();
        }
        BarrierWaitResult(false)
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Barrier").field("parties", &self.parties).finish_non_exhaustive()
    }
}
