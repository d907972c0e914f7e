//! The report of a deadlock.

use super::goroutine::Goroutine;
use crate::sched::snapshot::TaskSnapshot;
use crate::sched::{DEADLOCK_HEADING, Reason, Verdict};
use std::fmt;
use std::panic::Location;

/// Every goroutine of a runtime waits, and nothing can wake any. See [`Handle::try_run`](crate::Handle::try_run).
#[derive(Clone)]
pub struct Deadlock {
    listing: String,
    waiting: Vec<Waiting>,
}

/// A goroutine in a [`Deadlock`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiting {
    /// Who waits.
    pub goroutine: Goroutine,
    /// For what.
    pub reason: Reason,
    /// The call in which it waits. For a wait in std or in another library, this is where it was spawned.
    pub site: &'static Location<'static>,
}

impl Deadlock {
    pub(super) fn new(Verdict { stuck, listing }: Verdict) -> Self {
        let waiting = |stuck: &TaskSnapshot| {
            let wait = stuck.wait?;
            let site = wait.known_site().or(stuck.task.site()).unwrap_or(wait.site);
            Some(Waiting { goroutine: Goroutine(stuck.task.clone()), reason: wait.reason, site })
        };
        Self { waiting: stuck.iter().filter_map(waiting).collect(), listing }
    }

    /// Those that had started.
    pub fn goroutines(&self) -> &[Waiting] {
        &self.waiting
    }
}

/// Goroutines are grouped as in a [`Dump`](crate::Dump), and twenty groups are shown.
impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{DEADLOCK_HEADING}{}", self.listing)
    }
}

impl fmt::Debug for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Deadlock {}
