//! The report of a deadlock.

use super::goroutine::Goroutine;
use crate::sched::{Reason, Stuck};
use std::fmt;
use std::panic::Location;

/// Every goroutine of a runtime waits, and nothing can wake any. See [`Handle::try_run`](crate::Handle::try_run).
#[derive(Clone)]
pub struct Deadlock {
    stuck: Vec<Stuck>,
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
    /// The call in which it waits.
    pub site: &'static Location<'static>,
}

impl Deadlock {
    pub(super) fn new(stuck: Vec<Stuck>) -> Self {
        let waiting = |stuck: &Stuck| {
            stuck.wait.map(|(reason, site)| Waiting { goroutine: Goroutine(stuck.record.clone()), reason, site })
        };
        Self { waiting: stuck.iter().filter_map(waiting).collect(), stuck }
    }

    /// Those that had started.
    pub fn goroutines(&self) -> &[Waiting] {
        &self.waiting
    }
}

/// Goroutines that are alike but for their ids share a line, and twenty lines are shown.
impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 20;
        let likeness = |stuck: &Stuck| (stuck.wait, stuck.record.site());
        let (mut lines, mut unshown) = (Vec::<(&Stuck, usize)>::new(), 0);
        for stuck in &self.stuck {
            match lines.iter().position(|(first, _)| likeness(first) == likeness(stuck)) {
                Some(line) if lines.len() == SHOWN || lines[line].0.record.name() == stuck.record.name() => {
                    lines[line].1 += 1
                }
                _ if lines.len() < SHOWN => lines.push((stuck, 0)),
                _ => unshown += 1,
            }
        }
        f.write_str("deadlock: all goroutines are waiting, and nothing can wake them:")?;
        for (first, more) in lines {
            write!(f, "\n  {first}")?;
            if more > 0 {
                write!(f, " (and {more} more like it)")?;
            }
        }
        if unshown > 0 {
            write!(f, "\n  and {unshown} more")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Deadlock {}
