//! Starting and ending the threads of Ms. `shared::threads` says why the monitor does the starting.

use super::run_loop;
use crate::sched::idle::Work;
use crate::sched::shared::{Hook, Machine, Reply, Scheduler, ThreadRequest, Threads, Worker, catch_and_report};
use crate::sys::sync::{Arc, Mutex};
use crate::sys::{clock, fork, kernel, os_thread};
use std::io;
use std::time::Duration;

impl Scheduler {
    /// Makes the calling thread the M's while `work` runs, between the runtime's hooks.
    ///
    /// # Safety
    /// The M is this scheduler's and has no other thread, and the caller is a plain thread.
    pub unsafe fn work_as<R>(&self, machine: &Machine, work: impl FnOnce(Worker) -> R) -> R {
        let call = |hook: &Option<Hook>| hook.iter().for_each(|hook| catch_and_report(|| hook(machine.index)));
        call(&self.hooks.start);
        let result = {
            // SAFETY: the machine has no other thread. The worker cannot outlive `work`, which runs on the scheduler
            // stack, and only this machine ever resumes that.
            let (_attached, worker) = unsafe { (machine.carrier.attach(), Worker::new(machine)) };
            if worker.own().is_tainted.take() {
                machine.pinned.set_tainted(false);
            }
            worker.own().is_confined.set(false);
            work(worker)
        };
        call(&self.hooks.stop);
        result
    }
}

/// Runs `work` on a new thread, as an unused M. The thread inherits the caller's state.
pub fn start(scheduler: &Scheduler, work: impl FnOnce(Worker) + Send + 'static) -> io::Result<()> {
    let mut threads = scheduler.threads.lock();
    let index = threads.unused.first().copied().unwrap_or(threads.handles.len());
    launch(scheduler, &mut threads, index, work)
}

/// The same as `start`, with a value that comes back if there is no thread.
pub fn start_with<T: Send + 'static>(
    scheduler: &Scheduler,
    value: T,
    work: impl FnOnce(Worker, T) + Send + 'static,
) -> Result<(), (T, io::Error)> {
    let parcel = Arc::new(Mutex::new(Some(value)));
    let (theirs, open) = (parcel.clone(), |parcel: &Mutex<Option<T>>| parcel.lock().take().expect("it is opened once"));
    start(scheduler, move |worker| work(worker, open(&theirs))).map_err(|error| (open(&parcel), error))
}

fn launch(
    scheduler: &Scheduler,
    threads: &mut Threads,
    index: usize,
    work: impl FnOnce(Worker) + Send + 'static,
) -> io::Result<()> {
    scheduler.machine_under(threads, index);
    assert!(threads.unused.contains(&index));
    let owner = scheduler.share();
    let handle = os_thread::spawn(format!("{}-{index}", scheduler.name), move || {
        let machine = owner.machine(index);
        // SAFETY: the machine was unused, and is not again before `retire`.
        unsafe { owner.work_as(machine, work) };
        let is_detached = retire(&owner, machine);
        drop(owner);
        while is_detached && os_thread::has_children() {
            kernel::sleep(Duration::from_secs(1));
        }
    })?;
    threads.handles[index] = Some(handle);
    threads.unused.remove(&index);
    Ok(())
}

/// For an M whose thread ends. Either this sees that its pinned queue needs it, or `ensure_thread` sees it unused.
/// Returns whether nobody will join the thread.
fn retire(scheduler: &Scheduler, machine: &Machine) -> bool {
    let mut threads = scheduler.threads.lock();
    // Unless the monitor is about to join this thread, its stack should not wait for that.
    let is_detached = threads.handles[machine.index].take_if(|_| !scheduler.phase.is_closing()).is_some();
    threads.unused.insert(machine.index);
    if machine.pinned.needs_machine() {
        let reply = Arc::new(Reply { result: Mutex::new(Some(Ok(()))), ..Reply::default() });
        threads.requests.push_back(ThreadRequest::Pinned { machine: machine.index, reply });
        drop(threads);
        scheduler.wake_monitor();
    }
    is_detached
}

/// Sees to it that an M whose pinned queue needs it has a thread.
pub(super) fn ensure_thread(scheduler: &Scheduler, machine: usize) -> io::Result<()> {
    let mut threads = scheduler.threads.lock();
    if !threads.unused.contains(&machine) || threads.is_closed || fork::is_child() {
        return Ok(());
    }
    let reply = Arc::new(Reply::default());
    threads.requests.push_back(ThreadRequest::Pinned { machine, reply: reply.clone() });
    drop(threads);
    scheduler.wake_monitor();
    // The monitor may be unable to start, if the caller is a library's constructor and so holds the loader's lock.
    let deadline = clock::now() + Duration::from_secs(1);
    while reply.result.lock().is_none() && reply.parker.park_until(deadline) {}
    // A result that is left there tells the monitor that nobody waits.
    reply.result.lock().replace(Ok(())).unwrap_or(Ok(()))
}

/// For the monitor: starts the threads that have been asked for. Returns the last error, if any could not be started.
pub fn answer_requests(scheduler: &Scheduler) -> io::Result<()> {
    let (requests, mut outcome) = (std::mem::take(&mut scheduler.threads.lock().requests), Ok(()));
    for request in requests {
        match request {
            ThreadRequest::Search(processor) => {
                let search = |worker: Worker, processor| _ = run_loop::run(worker, Some(processor), None);
                if let Err((processor, error)) = start_with(scheduler, processor, search) {
                    scheduler.idle.cancel_thread(scheduler, processor);
                    outcome = Err(error);
                }
            }
            ThreadRequest::Pinned { machine, reply } => {
                let (result, mut slot) = (start_pinned(scheduler, machine), reply.result.lock());
                if slot.is_none() {
                    *slot = Some(result);
                    drop(slot);
                    reply.parker.unpark();
                } else if let Err(error) = result {
                    drop(slot);
                    scheduler.threads.lock().requests.push_back(ThreadRequest::Pinned { machine, reply });
                    outcome = Err(error);
                }
            }
        }
    }
    outcome
}

fn start_pinned(scheduler: &Scheduler, machine: usize) -> io::Result<()> {
    let mut threads = scheduler.threads.lock();
    if !threads.unused.contains(&machine) || threads.is_closed {
        return Ok(());
    }
    launch(scheduler, &mut threads, machine, |worker| {
        worker.scheduler().idle.join();
        run_loop::run(worker, None, None);
    })
}

/// For the monitor: tells every M to end, and waits for their threads.
pub fn end_all(scheduler: &Scheduler) {
    scheduler.idle.close(scheduler);
    scheduler.threads.lock().is_closed = true;
    // A thread that was asked for just before finds that the scheduler is closed.
    _ = answer_requests(scheduler);
    let handles = Vec::from_iter(scheduler.threads.lock().handles.iter_mut().filter_map(Option::take));
    for handle in handles {
        handle.join().expect("the scheduler does not panic");
    }
}
