//! Goroutines that stay on one thread: how they come to a berth and leave it, and the M's life there.

use super::berth::{Harbour, Next};
use super::machine::Machine;
use super::record::{Class, Record, Runnable};
use super::{Scheduler, current, machines, running, search};
use crate::fiber::Backend;
use crate::sys::clock::{self, Parker};
use crate::sys::{invalid, time::Time};
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// How long a resident that calls into the runtime may keep the others waiting.
const SLICE: Duration = Duration::from_millis(1);

impl Harbour for Scheduler {
    fn settle(&self) {
        self.idle.settle_berth(self);
    }

    fn stir(&self) {
        self.idle.stir_berth();
    }
}

/// A place in a worker's berth, for a goroutine that is about to be spawned.
pub struct Reservation<'a>(&'a Scheduler, Arc<Machine>);

impl Reservation<'_> {
    pub(super) fn fill(&self, unstarted: Runnable) {
        unstarted.class.set(Class::PINNED, true);
        _ = self.1.berth.move_in(self.0);
        self.1.deliver(unstarted);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.1.berth.move_out(self.0);
    }
}

impl Scheduler {
    pub fn reserve(&self, worker: usize) -> io::Result<Reservation<'_>> {
        const WHAT: &str = "a pinned goroutine";
        super::refuse_in_simulation(WHAT)?;
        // An outside thread may have its handle.
        self.simulation.as_ref().map_or(Ok(()), |simulation| Err(simulation.refuse(WHAT)))?;
        self.require_fibers("pin_to")?;
        let procs = self.procs();
        if worker >= procs {
            return Err(invalid(format!("cannot pin to worker {worker}: the workers are 0 to {}", procs - 1)));
        }
        let machine = self.machines.lock().get(self, worker);
        // Wanted first, so that a new thread takes no other goroutine, and one that is ending stays.
        if machine.berth.move_in(self) {
            machine.summon();
        }
        let reservation = Reservation(self, machine);
        machines::ensure_thread(self, worker).map(|()| reservation)
    }

    /// At a standstill: whether a resident is runnable. Its thread is then on its way, and does not count as an M yet.
    /// The caller's may never come.
    pub(super) fn awaits_worker(&self) -> bool {
        let is_awaited = |machine: &Machine| machine.berth.is_wanted() && machine.berth.has_news();
        self.machines.lock().iter().skip(self.uses_caller().into()).any(is_awaited)
    }

    pub(super) fn require_fibers(&self, feature: &str) -> io::Result<()> {
        let message = || format!("{feature} needs the fiber backend: here each goroutine has an OS thread of its own");
        if self.backend == Backend::Fibers {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::Unsupported, message()))
        }
    }
}

impl Machine {
    /// Brings the M to its berth, wherever it is, as soon as no goroutine is in the way.
    pub(super) fn summon(&self) {
        self.lease.ask_to_let_go();
        self.scheduler().idle.summon(self.scheduler(), self.index);
    }

    pub(super) fn deliver(&self, resident: Runnable) {
        let priority = (!resident.class.is(Class::LOCKED)).then(|| resident.class.priority());
        self.berth.deliver(self.scheduler(), resident, priority);
    }

    /// For the running resident: whether the M would find something else to do.
    pub(super) fn is_needed_in_berth(&self) -> bool {
        let timer = self.berth_timers.earliest();
        self.berth.has_news() || timer != Time::NEVER && timer <= clock::now()
    }

    pub(super) fn is_berth_slice_spent(&self) -> bool {
        self.is_needed_in_berth() && clock::now() - self.berth_slice_start.get() >= SLICE
    }

    /// For a resident that has run for the last time.
    #[cold]
    pub(super) fn evict(&self, resident: &Record) {
        self.unlock(resident);
        if resident.class.is(Class::PINNED) {
            resident.class.set(Class::PINNED, false);
            self.berth.move_out(self.scheduler());
        }
    }

    fn unlock(&self, resident: &Record) {
        if self.lock_depth.take() > 0 {
            resident.class.set(Class::LOCKED, false);
            self.berth.unlock(self.scheduler());
        }
    }

    /// Runs residents until there are none, or the thread is recalled. Returns whether it was.
    pub(super) fn serve_berth(&'static self) -> bool {
        let (scheduler, parker) = (self.scheduler(), Parker::for_this_thread());
        self.is_berthed.set(true);
        let is_recalled = loop {
            let now = clock::now();
            self.berth_timers.time_out(now).for_each(|wakeup| self.deliver(wakeup.into_runnable()));
            match self.berth.next(scheduler, &parker, self.berth_timers.earliest()) {
                Next::Run(resident) => {
                    self.berth_slice_start.set(scheduler.wind_clock());
                    search::execute(self, None, resident);
                }
                Next::Nothing => {}
                Next::Vacant => break false,
                Next::Recalled => break true,
            }
        };
        self.is_berthed.set(false);
        scheduler.idle.leave_berth(scheduler);
        is_recalled
    }
}

/// Gives the calling goroutine its thread alone. Returns its id, if [`unlock_thread`] is due.
pub fn lock_thread() -> Option<u64> {
    let (machine, me) = current::machine().zip(current::goroutine())?;
    // There it has a thread to itself anyway, or all share the only one.
    if machine.scheduler().backend == Backend::Threads || machine.scheduler().simulation.is_some() {
        return None;
    }
    if machine.lock_depth.replace(machine.lock_depth.get() + 1) == 0 {
        me.class.set(Class::LOCKED, true);
        machine.berth.lock(machine.scheduler());
        // If it unlocks before its next call into the runtime, it keeps the P and no thread is woken.
        machine.lease.ask_to_let_go();
    }
    Some(me.id())
}

/// Does nothing for another goroutine, which may have found the guard in a thread-local.
pub fn unlock_thread(holder: u64) {
    let Some((machine, me)) = current::machine().zip(current::goroutine()).filter(|(_, me)| me.id() == holder) else {
        return;
    };
    match machine.lock_depth.get() {
        0 | 1 => machine.unlock(&me),
        depth => machine.lock_depth.set(depth - 1),
    }
    // An ordinary goroutine must not stay on a berthed M.
    running::heed_monitor();
}
