//! The Ms that a scheduler has had, and their threads.
//!
//! A machine outlives its thread and serves a later one, so that the monitor's pointers never dangle.

use super::machine::Machine;
use super::{Scheduler, search};
use crate::sys::{no_thread, os_thread};
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

#[derive(Default)]
pub struct Machines {
    all: Vec<(Arc<Machine>, Option<JoinHandle<()>>)>,
    /// Those without a thread, but for the caller's. The lowest is used first, so that workers come before spares.
    unused: BTreeSet<usize>,
}

impl Machines {
    pub fn iter(&self) -> impl Iterator<Item = &Machine> {
        self.all.iter().map(|(machine, _)| &**machine)
    }

    pub fn get(&mut self, scheduler: &Scheduler, index: usize) -> Arc<Machine> {
        for new in self.all.len()..=index {
            self.all.push((Arc::new(Machine::new(scheduler, new)), None));
            self.unused.extend((new > 0 || !scheduler.uses_caller()).then_some(new));
        }
        self.all[index].0.clone()
    }

    /// Runs `work` on a new thread, as the home of an unused M.
    fn launch(&mut self, scheduler: &Scheduler, index: usize, work: impl Task) -> io::Result<()> {
        let (owner, machine) = (scheduler.share(), self.get(scheduler, index));
        let thread = thread::Builder::new().name(format!("{}-{index}", scheduler.name)).spawn(move || {
            os_thread::sharpen_timers();
            // SAFETY: the machine was unused, and is not again before `leave`. This thread owns it.
            unsafe {
                machine.on_this_thread(work);
                while !owner.machines.lock().leave(&owner, index) {
                    machine.on_this_thread(join_in);
                }
            }
        });
        self.all[index].1 = Some(thread.map_err(no_thread)?);
        self.unused.remove(&index);
        Ok(())
    }

    /// Either this sees that the M is wanted, or `ensure_thread` sees that it is unused.
    fn leave(&mut self, scheduler: &Scheduler, index: usize) -> bool {
        let (machine, thread) = &mut self.all[index];
        if machine.berth.is_wanted() && !scheduler.is_finished() {
            return false;
        }
        // Unless someone is about to join this thread, its stack should not wait for that.
        thread.take_if(|_| !scheduler.phase.is_closing());
        self.unused.insert(index)
    }
}

pub trait Task: FnOnce(&'static Machine) + Send + 'static {}
impl<F: FnOnce(&'static Machine) + Send + 'static> Task for F {}

fn join_in(machine: &'static Machine) {
    machine.scheduler().idle.enrol();
    search::work(machine, None);
}

/// Runs `work` on a new thread, as the home of an M.
pub fn start(scheduler: &Scheduler, work: impl Task) -> bool {
    let mut machines = scheduler.machines.lock();
    let next = machines.all.len().max(scheduler.uses_caller().into());
    let index = machines.unused.first().copied().unwrap_or(next);
    machines.launch(scheduler, index, work).is_ok()
}

/// For a worker whose berth wants it.
pub fn ensure_thread(scheduler: &Scheduler, worker: usize) -> io::Result<()> {
    let mut machines = scheduler.machines.lock();
    if machines.unused.contains(&worker) { machines.launch(scheduler, worker, join_in) } else { Ok(()) }
}

/// Once they have all been told to end.
pub fn join_all(scheduler: &Scheduler) {
    let threads: Vec<_> = scheduler.machines.lock().all.iter_mut().filter_map(|(_, thread)| thread.take()).collect();
    threads.into_iter().for_each(|thread| thread.join().expect("the scheduler does not panic"));
    scheduler.wait_for_caller();
}
