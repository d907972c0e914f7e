//! What a runtime's threads share, how it starts, and the way in for a goroutine from anywhere.

use super::caller::CallersSeat;
use super::fibers::FiberPool;
use super::global_queue::{Batch, GlobalQueue};
use super::idle::{Idle, Work};
use super::lanes::Lanes;
use super::machines::{self, Machines};
use super::processor::Processor;
use super::record::{Class, Runnable};
use super::shutdown::Phase;
use super::simulation::{Simulation, refuse_in_simulation};
use super::tally::Counts;
use super::{Hooks, Poller, Settings, current, deadlock, monitor, search, trace};
use crate::fiber::{self, Backend, StackSize};
use crate::sys::sync::{CachePadded, Mutex};
use crate::sys::time::Time;
use crate::sys::{barrier, clock, fork, no_thread};
use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle, Thread};

/// The most goroutines, and how many count against that. Only with a cap do spawns share a counter.
pub type Cap = (usize, Box<CachePadded<AtomicUsize>>);

/// Its threads each own it, and they last as long as any of its goroutines.
pub struct Scheduler {
    /// All that there have ever been. Pushed to under `resizing`.
    pub(super) processors: boxcar::Vec<Box<Processor>>,
    resizing: Mutex<()>,
    pub(super) global: GlobalQueue<Runnable>,
    pub(super) lanes: Lanes,
    /// The time when someone last wound it: the monitor, at each round, or an M that gets up.
    pub(super) coarse_clock: CachePadded<AtomicU64>,
    /// See `blocking`.
    pub(super) credit: CachePadded<AtomicU32>,
    /// Only with `use_caller`.
    pub(super) seat: Option<CallersSeat>,
    pub simulation: Option<Simulation>,
    pub hooks: Hooks,
    pub(super) idle: Idle,
    pub(super) poller: OnceLock<Arc<Poller>>,
    pub(super) phase: Phase,
    pub stack_size: StackSize,
    pub(super) cap: Option<Cap>,
    pub stack_limit: usize,
    pub(super) is_sealed: bool,
    /// Those who wait in `run`, to be told of a deadlock.
    pub(super) callers: Mutex<Vec<deadlock::Caller>>,
    pub backend: Backend,
    pub name: String,
    pub(super) fibers: CachePadded<FiberPool>,
    pub(super) machines: Mutex<Machines>,
    pub(super) counts: CachePadded<Counts>,
    pub(super) tracer: CachePadded<trace::Tracer>,
    pub(super) monitor: OnceLock<Thread>,
    pub(super) monitor_end: Mutex<Option<JoinHandle<()>>>,
    this: Weak<Self>,
}

impl Scheduler {
    pub(super) fn new(settings: Settings, simulation: Option<Simulation>) -> io::Result<Arc<Self>> {
        refuse_in_simulation("another runtime")?;
        let backend = fiber::prepare(current::describe)?;
        static WATCH: std::sync::Once = std::sync::Once::new();
        WATCH.call_once(|| _ = fork::in_each_child(current::forget_goroutine));
        Ok(Arc::new_cyclic(|this| Self {
            processors: (0..settings.procs).map(|index| Box::new(Processor::new(index))).collect(),
            resizing: Mutex::default(),
            lanes: Lanes::new(),
            coarse_clock: CachePadded::new(clock::now().0.into()),
            seat: settings.uses_caller.then(CallersSeat::default),
            simulation,
            credit: CachePadded::default(),
            hooks: settings.hooks,
            global: GlobalQueue::new(),
            idle: Idle::new(settings.procs, settings.max_threads, settings.uses_caller),
            poller: OnceLock::new(),
            phase: Phase::default(),
            stack_size: settings.stack_size,
            cap: settings.max_goroutines.map(|cap| (cap, Box::default())),
            stack_limit: settings.stack_limit,
            is_sealed: settings.is_sealed,
            callers: Mutex::default(),
            backend,
            name: settings.name,
            fibers: CachePadded::default(),
            machines: Mutex::default(),
            counts: CachePadded::default(),
            tracer: CachePadded::default(),
            monitor: OnceLock::new(),
            monitor_end: Mutex::default(),
            this: this.clone(),
        }))
    }

    pub fn start(settings: Settings) -> io::Result<Arc<Self>> {
        barrier::prepare();
        let scheduler = Self::new(settings, None)?;
        let owned = scheduler.clone();
        let monitor = thread::Builder::new().name(format!("{}-monitor", scheduler.name));
        let monitor = monitor.spawn(move || monitor::run(&owned)).map_err(no_thread)?;
        scheduler.monitor.get_or_init(|| monitor.thread().clone());
        *scheduler.monitor_end.lock() = Some(monitor);

        // With one M, a runtime can always make progress.
        let is_viable = scheduler.try_stack_size(scheduler.stack_size).and_then(|()| {
            if scheduler.uses_caller() {
                return scheduler.require_fibers("use_caller");
            }
            scheduler.idle.wake_one(&*scheduler);
            if scheduler.idle.threads() == 0 { Err(no_thread(io::ErrorKind::WouldBlock.into())) } else { Ok(()) }
        });
        is_viable.inspect_err(|_| scheduler.close()).map(|()| scheduler)
    }

    pub fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a scheduler that can be reached is owned")
    }

    /// Whether the caller is one of its goroutines.
    pub fn runs_caller(&self) -> bool {
        current::machine_of(self).is_some()
    }

    pub fn try_stack_size(&self, size: StackSize) -> io::Result<()> {
        self.fibers.try_size(size)
    }

    /// Queues a goroutine from anywhere.
    pub(super) fn inject(&self, runnable: Runnable) {
        if fork::is_child() {
            // It is the parent's to run.
        } else if let Some(simulation) = &self.simulation {
            simulation.queue(runnable);
        } else if runnable.class.is_ordinary() {
            self.inject_all(Batch::one(runnable));
        } else if runnable.class.is(Class::BOUND) {
            // SAFETY: a pinned goroutine that has not started is delivered by its reservation, and waits for nothing.
            unsafe { runnable.0.as_ref().last_machine() }.deliver(runnable);
        } else {
            self.lanes.push(runnable);
            self.idle.notify_global(self);
        }
    }

    pub(super) fn inject_all(&self, batch: Batch<Runnable>) {
        if !fork::is_child() {
            self.global.push(batch);
            self.idle.notify_global(self);
        }
    }

    pub fn procs(&self) -> usize {
        self.idle.procs()
    }

    /// Ps that are to go may be held for a moment longer: see `has_resized`.
    pub fn set_procs(&self, procs: usize) {
        let _alone = self.resizing.lock();
        for index in self.processors.count()..procs {
            self.processors.push(Box::new(Processor::new(index)));
        }
        self.idle.resize(self, procs);
    }

    pub fn has_resized(&self) -> bool {
        self.idle.has_resized()
    }

    pub(super) fn processor(&self, index: usize) -> &Processor {
        &self.processors[index]
    }

    pub(super) fn processors(&self) -> impl Iterator<Item = &Processor> {
        (0..self.processors.count()).filter_map(|index| self.processors.get(index)).map(|processor| &**processor)
    }

    /// Good to about a millisecond while goroutines run, for a load.
    #[inline(always)]
    pub(super) fn coarse_now(&self) -> Time {
        Time(self.coarse_clock.load(Relaxed))
    }

    /// Returns the time.
    pub(super) fn wind_clock(&self) -> Time {
        let now = clock::now();
        if now - self.coarse_now() > std::time::Duration::from_micros(500) {
            self.coarse_clock.store(now.0, Relaxed);
        }
        now
    }
}

impl Work for Scheduler {
    fn is_queued(&self) -> bool {
        let has_work = |processor: &Processor| !processor.queue.is_empty();
        !self.global.is_empty() || self.lanes.len() > 0 || self.processors().any(has_work)
    }

    fn earliest_timer(&self) -> Time {
        self.processors().map(|processor| processor.timers.earliest()).fold(Time::NEVER, Time::min)
    }

    fn has_descriptors(&self) -> bool {
        self.poller_in_use().is_some()
    }

    fn awaits_event(&self) -> bool {
        self.awaits_descriptor()
    }

    fn poll(&self, deadline: Time, may_wait: impl FnOnce() -> bool) -> bool {
        self.wait_in_poller(deadline, may_wait)
    }

    fn interrupt_poll(&self) {
        self.poller.get().expect("someone waits in it").interrupt();
    }

    fn start_thread(&self, processor: usize) -> bool {
        machines::start(self, move |machine| _ = search::work(machine, Some(processor)))
    }

    fn wake_monitor(&self) {
        if let Some(monitor) = self.monitor.get() {
            monitor.unpark();
        }
    }
}
