//! Features that are built on the scheduler. The folders before this one know them only through `shared::seams`.

pub mod caller;
pub mod deadlock;
pub mod deferred;
pub mod simulation;
pub mod snapshot;

use crate::sched::monitor;
use crate::sched::shared::seams::Chore;
use crate::sched::shared::{Scheduler, Settings};
use crate::sched::worker::threads;
use crate::sys::barrier;
use crate::sys::parker::Parker;
use std::io;
use std::sync::Arc;

/// Which of these features a runtime has.
pub struct Modes {
    pub uses_caller: bool,
    pub is_sealed: bool,
    /// Writes the lines of a deadlock's report.
    pub list_stuck: fn(&[snapshot::TaskSnapshot]) -> String,
    /// What the monitor does for modules above the scheduler.
    pub chores: Vec<Box<dyn Chore>>,
}

impl Scheduler {
    /// Makes a scheduler and starts its first threads. They and all later ones inherit the caller's state.
    pub fn start(settings: Settings, modes: Modes) -> io::Result<Arc<Self>> {
        simulation::refuse_in_simulation("another runtime")?;
        barrier::prepare();
        let mut chores = modes.chores;
        if modes.uses_caller {
            chores.push(Box::new(caller::CallerSlot::default()));
        }
        chores.push(Box::new(deadlock::DeadlockCheck::new(modes.is_sealed, modes.list_stuck)));
        let parker = Parker::default();
        let scheduler = Self::new(settings, parker.waker(), None, chores)?;
        scheduler.fibers.try_size(scheduler.stack_size)?;
        if modes.uses_caller {
            scheduler.require_fibers("use_caller")?;
            scheduler.reserve_for_caller();
        } else {
            // With one M, a runtime can always make progress.
            scheduler.idle.wake_one(&*scheduler);
            threads::answer_requests(&scheduler)?;
        }
        monitor::start(&scheduler, parker).inspect_err(|_| threads::end_all(&scheduler))?;
        Ok(scheduler)
    }
}
