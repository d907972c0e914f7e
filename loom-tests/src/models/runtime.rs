//! The whole real scheduler: its worker loop, picks, wake-ups, fibers and threads.
//!
//! A goroutine that *stays* keeps its thread and its P until all that the model expects have started, and no monitor
//! steps in unless the model plays one. So a lost wake-up is a deadlock. Threads start as soon as they are asked for.

use crate::model::{self, Ghost, check};
use crate::sched::goroutine::task_slab::ARENA;
use crate::sched::goroutine::{Alarm, EndedBy, Runnable};
use crate::sched::idle::Quiescence;
use crate::sched::modes::caller::CallerSlot;
use crate::sched::queue::timers::Timer;
use crate::sched::shared::seams::Chore;
use crate::sched::shared::{OwnedProcessor, ProcessorGuard};
use crate::sched::worker::{Place, threads};
use crate::sched::{Listener, Outcome, Placement, Priority, Scheduler, SpawnOptions, Task, TaskRef, Wakeup};
use crate::sys::clock;
use crate::sys::parker::Parker;
use crate::sys::poller::{self, Event, Kernel};
use crate::sys::sync::{AtomicU64, Ordering::Acquire};
use crate::sys::time::Time;
use crate::task::body::body;
use std::cell::OnceCell;
use std::ops::Deref;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Wake, Waker};

#[derive(Clone, Copy)]
pub struct Settings {
    pub procs: usize,
    pub max_threads: usize,
    /// How many goroutines that stay must start.
    pub expected: usize,
    pub uses_caller: bool,
}

pub const ONE: Settings = Settings { procs: 1, max_threads: 3, expected: 1, uses_caller: false };
pub const TWO: Settings = Settings { procs: 2, ..ONE };

/// The M that the model's main thread is when it holds a P.
const MAIN_MACHINE: usize = 3;

pub struct Runtime {
    scheduler: OnceCell<&'static Scheduler>,
    expected: usize,
    started: Ghost<usize>,
    stayers: Ghost<Vec<loom::thread::Thread>>,
    /// Unparked when the monitor is woken.
    pub monitor: Parker,
    /// Other threads, as the kernel counts them.
    pub outsiders: AtomicU64,
    kernel: OnceCell<Arc<Kernel>>,
}

// SAFETY: loom's threads take turns on one thread of the OS.
unsafe impl Sync for Runtime {}

impl Deref for Runtime {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        self.scheduler.get().unwrap()
    }
}

struct Monitor(&'static Runtime);

impl Wake for Monitor {
    fn wake(self: Arc<Self>) {
        _ = threads::answer_requests(self.0);
        self.0.monitor.unpark();
    }
}

/// Keeps a new goroutine for the model to queue.
#[derive(Default)]
struct Kept(Ghost<Option<Runnable>>);

impl Place for Kept {
    fn put(&self, unstarted: Runnable) {
        self.0.set(Some(unstarted));
    }
}

/// The first event wakes a goroutine.
struct Descriptor(&'static Task);

impl Listener for Descriptor {
    fn notify(&self, _: Event, woken: &mut Vec<Wakeup>) {
        woken.extend(self.0.try_wake(Outcome::WOKEN));
    }
}

pub fn options<F: FnOnce()>(_: &F) -> SpawnOptions<'static> {
    SpawnOptions::new(Location::caller(), body::<F, ()>, None)
}

impl Runtime {
    pub fn new(settings: Settings) -> &'static Self {
        Self::with_monitor(settings, |runtime| Arc::new(Monitor(runtime)).into())
    }

    pub fn with_monitor(settings: Settings, monitor: impl FnOnce(&'static Self) -> Waker) -> &'static Self {
        let (scheduler, started, stayers, parker, outsiders, kernel) = Default::default();
        let expected = settings.expected;
        let runtime = model::keep(Self { scheduler, expected, started, stayers, monitor: parker, outsiders, kernel });
        let chores = Vec::from_iter(settings.uses_caller.then(|| Box::new(CallerSlot::default()) as Box<dyn Chore>));
        let scheduler = model::scheduler(settings.procs, settings.max_threads, monitor(runtime), None, chores);
        _ = runtime.scheduler.set(scheduler);
        runtime.machine(MAIN_MACHINE);
        runtime.threads.lock().unused.remove(&MAIN_MACHINE);
        if settings.uses_caller {
            runtime.reserve_for_caller();
        }
        ARENA.reserve(4);
        clock::let_pauses_take_time();
        runtime
    }

    pub fn spawn_with<F: FnOnce() + Send + 'static>(&self, placement: Placement, priority: Priority, f: F) -> TaskRef {
        // SAFETY: the body is for an `F`, which borrows nothing.
        let (Ok(handle) | Err(handle)) = unsafe { self.spawn(SpawnOptions { placement, priority, ..options(&f) }, f) };
        handle
    }

    /// Its handle is never dropped.
    pub fn go(&self, f: impl FnOnce() + Send + 'static) {
        self.spawn_with(Placement::Queued, Priority::Normal, f).into_raw();
    }

    pub fn go_and_stay(&'static self) {
        self.go(|| self.start_and_stay());
    }

    pub fn pin(&self, f: impl FnOnce() + Send + 'static) {
        self.spawn_with(Placement::In(&self.reserve(0).unwrap()), Priority::Normal, f).into_raw();
    }

    /// A goroutine that is in no queue yet.
    pub fn runnable(&self, priority: Priority, f: impl FnOnce() + Send + 'static) -> Runnable {
        let kept = Kept::default();
        self.spawn_with(Placement::In(&kept), priority, f).into_raw();
        kept.0.take().unwrap()
    }

    pub fn stayer(&'static self) -> Runnable {
        self.runnable(Priority::Normal, || self.start_and_stay())
    }

    /// A goroutine that stays once its wait has been ended.
    fn waiting_stayer(&'static self) -> &'static Task {
        // SAFETY: the `Runnable` is given up to whoever ends the wait, and the arena keeps the task's memory.
        unsafe {
            let task = self.stayer().as_ptr().as_ref();
            task.wait_state.prepare_to_park(EndedBy { kill: false, unpark: false });
            task
        }
    }

    /// Sets a timer for a goroutine that stays, and tells nobody.
    pub fn set_timer(&'static self, processor: usize, when: Time) {
        if when != Time::NEVER {
            // SAFETY: the task and the timer last for the whole run.
            unsafe {
                let timer = model::keep(Timer::new(Alarm::new(self.waiting_stayer().into())));
                self.processor(processor).timers.insert(when, Default::default, timer);
            }
        }
    }

    /// Makes the poller, before any thread could find it.
    pub fn kernel(&self) -> &Kernel {
        self.kernel.get_or_init(|| self.poller().map(|_| poller::take_kernel()).unwrap())
    }

    /// Adds a descriptor for a goroutine that stays, and tells nobody.
    pub fn watch(&'static self) {
        self.kernel();
        let listener = Arc::new(Descriptor(self.waiting_stayer()));
        self.poller().unwrap().watch(0, listener).unwrap();
    }

    pub fn acquire(&self) -> Option<OwnedProcessor> {
        self.idle.acquire(&**self)
    }

    pub fn wake_one(&self) {
        self.idle.wake_one(&**self);
    }

    /// The main thread holds the P from now on.
    pub fn hold<R>(&self, processor: OwnedProcessor, work: impl FnOnce(ProcessorGuard) -> R) -> R {
        // SAFETY: no thread is ever started for this machine.
        unsafe { self.work_as(self.existing_machine(MAIN_MACHINE), |worker| work(worker.adopt(processor))) }
    }

    /// Starts a goroutine on the first M, and retakes its P. The goroutine goes on with `then` from now on.
    pub fn retake_from(&self, then: impl FnOnce() + Send + 'static) -> OwnedProcessor {
        loom::stop_exploring();
        let (has_started, may_go_on) = (Parker::default(), Parker::default());
        let theirs = (has_started.clone(), may_go_on.clone());
        self.go(move || {
            theirs.0.unpark();
            theirs.1.park_until(Time::NEVER);
            then();
        });
        has_started.park_until(Time::NEVER);
        let processor = self.retake(0, 0).unwrap();
        loom::explore();
        may_go_on.unpark();
        processor
    }

    pub fn quiescence(&self) -> Quiescence {
        self.idle.quiescence(&**self, |_| self.outsiders.load(Acquire) == 0)
    }

    /// Does not explore what leads there.
    pub fn settle(&self, set_up: impl FnOnce()) {
        loom::stop_exploring();
        set_up();
        while self.quiescence() != Quiescence::Certain {
            loom::thread::yield_now();
        }
        loom::explore();
    }

    /// How the threads are dismissed has its own model, and is not explored here.
    pub fn finish(&self) {
        loom::skip_branch();
        self.threads.lock().is_closed = true;
        self.idle.close(&**self);
    }

    pub fn is_over(&self) -> bool {
        self.started.get() == self.expected
    }

    /// Counts the caller as a goroutine that has started.
    pub fn start_and_stay(&self) {
        self.started.update(|started| started + 1);
        if self.is_over() {
            self.finish();
            self.stayers.take().iter().for_each(|stayer| stayer.unpark());
        }
        self.stay();
    }

    pub fn stay(&self) {
        if !self.is_over() {
            let mut stayers = self.stayers.take();
            stayers.push(loom::thread::current());
            self.stayers.set(stayers);
            loom::thread::park();
        }
    }
}

pub fn check_with(preemptions: usize, settings: Settings, main: impl Fn(&'static Runtime) + Send + Sync + 'static) {
    check(preemptions, move || {
        let runtime = Runtime::new(settings);
        main(runtime);
        runtime.stay();
    });
}
