//! The data that all of a runtime's threads share.

use super::fibers::FiberPool;
use super::seams::{Chore, Driver, Observer};
use super::shutdown::Phase;
use super::stats::Stats;
use super::{Hooks, Machine, OwnedProcessor, Poller, Processor, Settings, ThreadRequest, Threads, current};
use crate::fiber::{self, Backend, StackSize};
use crate::sched::goroutine::{Runnable, Task};
use crate::sched::idle::{Idle, Work};
use crate::sched::queue::shared_queues::SharedQueues;
use crate::sys::os_thread::JoinHandle;
use crate::sys::sync::{CachePadded, Mutex};
use crate::sys::time::Time;
use crate::sys::{clock, fork};
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

/// The most goroutines, and how many count against that. Only with a cap do spawns share a counter.
pub struct Cap {
    pub limit: usize,
    pub count: Box<CachePadded<AtomicUsize>>,
}

/// Its threads each own it, and they last as long as any of its goroutines.
pub struct Scheduler {
    /// All the Ps and Ms that there have ever been, by number. They are added under the locks of `idle` and `threads`.
    pub(super) processors: boxcar::Vec<Arc<Processor>>,
    pub(super) machines: boxcar::Vec<Box<Machine>>,
    pub queues: SharedQueues<Runnable>,
    pub idle: Idle<OwnedProcessor>,
    pub threads: Mutex<Threads>,
    /// Held during a retake.
    pub(super) retaking: Mutex<()>,
    pub fibers: CachePadded<FiberPool>,
    poller: OnceLock<Arc<Poller>>,
    pub phase: Phase,
    pub stats: CachePadded<Stats>,
    /// The time when the monitor or an M last updated it.
    coarse_clock: CachePadded<AtomicU64>,
    /// See `worker::blocking`.
    pub blocking_credit: CachePadded<AtomicU32>,
    monitor: Waker,
    pub monitor_thread: Mutex<Option<JoinHandle<()>>>,

    pub driver: Option<Box<dyn Driver>>,
    pub chores: Vec<Box<dyn Chore>>,
    pub(super) observer: OnceLock<Box<dyn Observer>>,
    pub(super) is_observed: AtomicBool,

    pub name: String,
    pub backend: Backend,
    pub stack_size: StackSize,
    pub stack_limit: usize,
    pub cap: Option<Cap>,
    pub hooks: Hooks,
    this: Weak<Self>,
}

impl Scheduler {
    /// It has no threads yet. `monitor` wakes whoever answers its requests for them.
    pub fn new(
        settings: Settings,
        monitor: Waker,
        driver: Option<Box<dyn Driver>>,
        chores: Vec<Box<dyn Chore>>,
    ) -> io::Result<Arc<Self>> {
        let backend = fiber::prepare(current::describe)?;
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(|| _ = fork::in_each_child(current::end_goroutine));
        let owned = Vec::from_iter((0..settings.procs).map(OwnedProcessor::new));
        Ok(Arc::new_cyclic(|this| Self {
            processors: owned.iter().map(|owned| owned.processor().clone()).collect(),
            machines: boxcar::Vec::new(),
            queues: SharedQueues::new(),
            idle: Idle::new(owned, settings.max_threads),
            threads: Mutex::default(),
            retaking: Mutex::default(),
            fibers: CachePadded::default(),
            poller: OnceLock::new(),
            phase: Phase::default(),
            stats: CachePadded::default(),
            coarse_clock: CachePadded::new(clock::now().0.into()),
            blocking_credit: CachePadded::default(),
            monitor,
            monitor_thread: Mutex::default(),
            driver,
            chores,
            observer: OnceLock::new(),
            is_observed: AtomicBool::new(false),
            name: settings.name,
            backend,
            stack_size: settings.stack_size,
            stack_limit: settings.stack_limit,
            cap: settings.max_goroutines.map(|limit| Cap { limit, count: Box::default() }),
            hooks: settings.hooks,
            this: this.clone(),
        }))
    }

    pub fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a scheduler that can be reached is owned")
    }

    #[inline(always)]
    pub fn owns(&self, task: &Task) -> bool {
        task.scheduler_address() == Some(NonNull::from(self).cast())
    }

    /// The scheduler of a goroutine. It is shared, because the goroutine may be its last, and may end once it is queued.
    pub fn of(task: &Runnable) -> Arc<Self> {
        let address = task.scheduler_address().expect("a goroutine has a scheduler");
        // SAFETY: a spawn has stored its scheduler's address, and that lasts until the goroutine has ended.
        unsafe { address.cast::<Self>().as_ref() }.share()
    }

    /// The M that one of its goroutines ran on last, if that has started.
    pub fn last_machine_of(&self, task: &Runnable) -> Option<&Machine> {
        assert!(self.owns(task));
        // SAFETY: the `Runnable` is the right to resume the fiber. Only this scheduler's machines have done so, and the
        // carrier is their first field.
        task.fiber().map(|fiber| unsafe { &*fiber.as_ref().last_carrier().cast() })
    }

    pub fn procs(&self) -> usize {
        self.idle.procs()
    }

    /// Ps that are to go may be held for a moment longer: see `Idle::has_resized`.
    pub fn set_procs(&self, procs: usize) {
        self.idle.resize(self, procs, |index| {
            let owned = OwnedProcessor::new(index);
            self.processors.push(owned.processor().clone());
            owned
        });
    }

    pub fn processor(&self, index: usize) -> &Processor {
        &self.processors[index]
    }

    /// Retired ones included.
    pub fn processor_count(&self) -> usize {
        self.processors.count()
    }

    pub fn processors(&self) -> impl Iterator<Item = &Processor> {
        (0..self.processors.count()).filter_map(|index| self.processors.get(index)).map(|processor| &**processor)
    }

    /// Raises a flag in the lease of every M that holds a P.
    pub fn request_of_all(&self, flag: u32) {
        for processor in self.processors() {
            if let Some(machine) = self.holder(processor) {
                machine.lease.request(processor.index, flag);
            }
        }
    }

    /// It is made when first asked for, since it takes descriptors.
    #[inline]
    pub fn poller(&self) -> io::Result<&Arc<Poller>> {
        match self.poller.get() {
            Some(poller) => Ok(poller),
            None => Poller::new().map(|poller| self.poller.get_or_init(|| Arc::new(poller))),
        }
    }

    #[inline]
    pub fn poller_in_use(&self) -> Option<&Poller> {
        self.poller.get().map(|poller| &**poller).filter(|poller| poller.is_in_use())
    }

    /// Good to about a millisecond while goroutines run, for the cost of a load.
    #[inline(always)]
    pub fn coarse_now(&self) -> Time {
        Time(self.coarse_clock.load(Relaxed))
    }

    pub fn set_coarse_clock(&self, time: Time) {
        self.coarse_clock.store(time.0, Relaxed);
    }

    /// Returns the exact time.
    pub fn update_clock(&self) -> Time {
        let now = clock::now();
        if now - self.coarse_now() > Duration::from_micros(500) {
            self.set_coarse_clock(now);
        }
        now
    }
}

impl Work<OwnedProcessor> for Scheduler {
    fn has_queued_work(&self) -> bool {
        !self.queues.is_empty() || self.processors().any(|processor| !processor.queue.is_empty())
    }

    fn earliest_timer(&self) -> Time {
        self.processors().map(|processor| processor.timers.earliest()).fold(Time::NEVER, Time::min)
    }

    fn has_descriptors(&self) -> bool {
        self.poller_in_use().is_some()
    }

    fn awaits_descriptor(&self) -> bool {
        self.machines().map(|machine| machine.descriptor_waits.load(Relaxed)).sum::<isize>() != 0
    }

    fn interrupt_poll(&self) {
        self.poller.get().expect("an M waits in the poller").interrupt();
    }

    fn request_thread(&self, processor: OwnedProcessor) {
        self.threads.lock().requests.push_back(ThreadRequest::Search(processor));
        self.wake_monitor();
    }

    fn wake_monitor(&self) {
        self.monitor.wake_by_ref();
    }
}
