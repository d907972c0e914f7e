//! Goroutines for the models of waits, channels and locks, which would never finish on top of the whole scheduler.
//!
//! Both kinds are the runtime's real tasks. [`go`] makes one whose waits block a thread of its own. [`driven`] makes a
//! scheduler with a `Driver` in place of the queues.

use crate::model::{self, Ghost};
use crate::sched::goroutine::join_state::{Ended, JoinState};
use crate::sched::goroutine::{Runnable, TaskFlags};
use crate::sched::shared::seams::{Driver, YieldPoint};
use crate::sched::worker::joiner::Joiner;
use crate::sched::{Priority, Scheduler, Task, TaskRef, current};
use crate::sys::parker::Parker;
use crate::sys::sync::fiber_local;
use crate::sys::time::Time;
use crate::sys::{clock, os_thread};
use crate::wait::Killed;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::task::Waker;

pub struct Goroutine<T> {
    pub task: &'static Task,
    /// It has parked, and has taken no lock since.
    pub is_asleep: Rc<Cell<bool>>,
    thread: loom::thread::JoinHandle<Option<T>>,
}

/// A task that can wait, be killed and be joined. It holds its handle's reference, and lasts for the whole run.
pub fn new_task() -> &'static Task {
    // SAFETY: the arena keeps its values for the whole run, and nobody else has seen this one.
    unsafe {
        let task = TaskRef::for_this_thread().into_raw().as_ref();
        task.join_state().begin();
        task
    }
}

pub fn me() -> &'static Task {
    // SAFETY: the arena keeps its values for the whole run.
    unsafe { &*std::ptr::from_ref(&*current::me()) }
}

pub fn go<T: 'static>(body: impl FnOnce() -> T + 'static) -> Goroutine<T> {
    let (task, is_asleep) = (new_task(), Rc::<Cell<bool>>::default());
    let theirs = is_asleep.clone();
    let thread = loom::thread::spawn(move || {
        ROLE.with(|role| role.is_asleep.set(Rc::as_ptr(&theirs)));
        // SAFETY: the task is a plain thread's, and this thread alone runs it.
        unsafe { current::begin_goroutine(None, task) };
        let result = catch_kill(body);
        // SAFETY: the address is the one that `JoinState::end` shows, and the arena keeps the task's memory.
        match unsafe { JoinState::end(task.join_state(), |address| Joiner::try_wake(address)) } {
            Ended::Joined(Joiner::Waiter(Some(wakeup))) => wakeup.ready(),
            Ended::Joined(Joiner::Future(waker)) => waker.wake(),
            _ => {}
        }
        result
    });
    Goroutine { task, is_asleep, thread }
}

impl<T> Goroutine<T> {
    /// Waits by loom's own means, and not through `wait`. Returns `None` if a kill unwound the goroutine.
    pub fn finish(self) -> Option<T> {
        self.thread.join().unwrap()
    }
}

/// Returns `None` if a kill unwound `body`.
pub fn catch_kill<T>(body: impl FnOnce() -> T) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => Some(result),
        Err(payload) if payload.is::<Killed>() => {
            os_thread::end_unwind();
            None
        }
        Err(payload) => resume_unwind(payload),
    }
}

/// What a model has said of the calling goroutine.
#[derive(Default)]
struct Role {
    runner: Cell<Option<usize>>,
    is_asleep: Cell<*const Cell<bool>>,
    stall: Cell<Option<Stall>>,
}

type Stall = (usize, Box<dyn FnOnce()>);

fiber_local!(static ROLE: Role = Role::default());

/// Says what the caller needs in order to run. Until then it counts as having a thread to itself.
pub fn run_as(runner: usize, priority: Priority) {
    ROLE.with(|role| role.runner.set(Some(runner)));
    me().flags.set([TaskFlags::LOW, 0, TaskFlags::HIGH][priority as usize]);
}

pub fn runner() -> Option<usize> {
    ROLE.with(|role| role.runner.get())
}

/// For a goroutine that is woken and gets no turn: it calls `stall` as the wait after the next `wakes` ends.
pub fn after_wake(wakes: usize, stall: impl FnOnce() + 'static) {
    ROLE.with(|role| role.stall.set(Some((wakes, Box::new(stall)))));
}

/// Returns what was there.
fn set_asleep(is_asleep: bool) -> bool {
    // SAFETY: the goroutine's thread keeps the cell.
    unsafe { ROLE.with(|role| role.is_asleep.get()).as_ref() }.is_some_and(|own| own.replace(is_asleep))
}

pub fn before_park() {
    set_asleep(true);
}

/// A lock's waiter takes a spin lock whenever it wakes.
pub fn before_lock() {
    match set_asleep(false).then(|| ROLE.with(|role| role.stall.take())).flatten() {
        Some((0, stall)) => stall(),
        Some((wakes, stall)) => after_wake(wakes - 1, stall),
        None => {}
    }
}

/// Where a driven scheduler starts a goroutine.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// On the thread that queues it, which is as early as it could run. It must not wait.
    AtOnce,
    OnNewThread,
}

/// Gives each goroutine an M of its own.
struct OneMachineEach {
    start: Start,
    machines: Ghost<usize>,
    mailboxes: [(Ghost<Option<Runnable>>, Parker); 3],
}

impl Driver for OneMachineEach {
    fn note_spawn(&self, _: &TaskRef) {}

    fn enqueue(&self, task: Runnable) {
        let scheduler = Scheduler::of(&task);
        if let Some(machine) = scheduler.last_machine_of(&task) {
            let (mailbox, parker) = &self.mailboxes[machine.index];
            assert!(mailbox.replace(Some(task)).is_none(), "woken twice");
            return parker.unpark();
        }
        let index = self.machines.replace(self.machines.get() + 1);
        match self.start {
            Start::AtOnce => current::as_plain_thread(|| run_to_end(&scheduler, index, task)),
            Start::OnNewThread => _ = model::spawn_deep(move || run_to_end(&scheduler, index, task)),
        }
    }

    fn yield_point(&self, _: YieldPoint) {}

    fn new_id(&self) -> u64 {
        crate::sched::goroutine::task_slab::new_ids(1).start
    }

    unsafe fn start_fiber(&self) {}
}

fn run_to_end(scheduler: &Scheduler, machine: usize, task: Runnable) {
    let (mailbox, parker) = &scheduler.driver_as::<OneMachineEach>().unwrap().mailboxes[machine];
    let (address, mut next) = (task.as_ptr(), Some(task));
    let run = |worker: crate::sched::shared::Worker| {
        while let Some(task) = next.take() {
            worker.run(None, task);
            // SAFETY: the arena keeps the task's memory, and this thread alone can have ended it.
            if !unsafe { address.as_ref() }.has_ended() {
                parker.park_until(Time::NEVER);
                next = mailbox.take();
            }
        }
    };
    // SAFETY: each goroutine has a machine of its own.
    unsafe { scheduler.work_as(scheduler.existing_machine(machine), run) }
}

thread_local! {
    static DEFAULT: Cell<Option<&'static Scheduler>> = const { Cell::new(None) };
}

/// Makes the default scheduler of this run, which takes three goroutines. Its Ms have no P.
pub fn driven(start: Start) -> &'static Scheduler {
    let driver = OneMachineEach { start, machines: Ghost::default(), mailboxes: Default::default() };
    let scheduler = model::scheduler(1, 1, Waker::noop().clone(), Some(Box::new(driver)), Vec::new());
    scheduler.machine(2);
    drop(scheduler.idle.acquire(scheduler));
    DEFAULT.set(Some(scheduler));
    scheduler
}

pub fn default_scheduler() -> &'static Scheduler {
    DEFAULT.get().expect("the model has called `driven`")
}

pub fn reset() {
    DEFAULT.set(None);
}

/// Fires the timers of the default scheduler that are due at `now`.
pub fn fire_timers(now: Time) {
    clock::advance_to(now);
    default_scheduler().processor(0).timers.time_out(now).for_each(|wakeup| wakeup.ready());
}
