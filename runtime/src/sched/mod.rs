//! The scheduler: goroutines (G) run on threads (M) that each hold a processor (P).
//!
//! | File | Its job |
//! |---|---|
//! | `record`, `records`, `payload`, `life` | a G, where it comes from, its closure or result, and its end |
//! | `joiner`, `contain` | who waits for that end; running a waker |
//! | `waiter`, `bell`, `timers` | how a wait ends; how a plain thread blocks; deadlines |
//! | `processor`, `run_queue`, `global_queue` | a P and the queues |
//! | `priority`, `lanes` | goroutines that come before or after the others |
//! | `machine`, `machines`, `lease`, `claim` | an M, its hold on a P, and what it may do with that P |
//! | `current`, `spawn`, `running`, `blocking` | the scheduler as the running G sees it |
//! | `dormant`, `slicing` | a G that starts later, or never; one that starts again and again |
//! | `berth`, `pinning`, `caller` | Gs that stay on one M; an M that is the user's thread |
//! | `tally`, `notes`, `roll` | what is counted, and noted for reports; how those list goroutines |
//! | `trace` | a record of who ran where |
//! | `search`, `thief`, `idle` | an M without work |
//! | `poller`, `polling` | descriptors, and when they are asked about |
//! | `monitor`, `rescue`, `deadlock`, `reason` | the thread that notices what has stopped moving |
//! | `simulation` | a scheduler that a test directs |
//! | `fibers`, `shutdown` | stacks between goroutines; the end of it all |

mod bell;
mod berth;
mod blocking;
mod caller;
mod claim;
mod contain;
pub mod current;
mod deadlock;
mod dormant;
mod fibers;
mod global_queue;
mod idle;
mod joiner;
mod lanes;
mod lease;
mod life;
mod machine;
mod machines;
mod monitor;
mod notes;
mod payload;
mod pinning;
mod poller;
mod polling;
mod priority;
mod processor;
mod reason;
mod record;
mod records;
mod rescue;
pub mod roll;
mod run_queue;
pub mod running;
mod search;
mod shutdown;
mod simulation;
mod slicing;
mod spawn;
mod tally;
mod thief;
mod timers;
pub mod trace;
mod waiter;

pub use blocking::blocking;
pub use caller::Shift;
pub use contain::contain;
pub use deadlock::count_bystander;
pub use dormant::{Dormant, Fuse};
pub use idle::MOST_PROCS;
pub use joiner::Enlistment;
pub use life::Detached;
pub use notes::LastWait;
pub use payload::Payload;
pub use pinning::{Reservation, lock_thread, unlock_thread};
pub use poller::{Listener, Poller};
pub use polling::awaiting_descriptor;
pub use priority::Priority;
pub use reason::Reason;
pub use record::{Body, Identity, Record, Refusal, Sequel, Shared, State, Wakeup};
pub use simulation::{Act, Candidate, Fault, Stage, Step, fail_simulation, refuse_in_simulation, switch_point};
pub use slicing::Turn;
pub use spawn::{Birth, Start};
pub use waiter::Outcome;

use crate::fiber::{self, Backend, StackSize};
use crate::sys::sync::{CachePadded, Mutex};
use crate::sys::time::Time;
use crate::sys::{barrier, clock, fork, no_thread};
use caller::CallersSeat;
use fibers::FiberPool;
use global_queue::{Batch, GlobalQueue};
use idle::{Idle, Work};
use lanes::Lanes;
use machines::Machines;
use processor::Processor;
use record::Class;
use record::Runnable;
use shutdown::Phase;
use simulation::Simulation;
use std::any::Any;
use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle, Thread};
use tally::Tally;

pub const DEFAULT_STACK_LIMIT: usize = 1 << 30;

pub struct Settings {
    pub name: String,
    pub procs: usize,
    pub max_threads: usize,
    pub max_goroutines: Option<usize>,
    pub stack_size: StackSize,
    pub stack_limit: usize,
    pub is_sealed: bool,
    pub uses_caller: bool,
    pub hooks: Hooks,
}

/// It is given the M's index.
pub type Hook = Arc<dyn Fn(usize) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Hooks {
    pub start: Option<Hook>,
    pub stop: Option<Hook>,
    /// What to do about a panic that nobody joins. Only the room that knows of panics looks inside.
    pub panic: Option<Arc<dyn Any + Send + Sync>>,
}

impl std::fmt::Debug for Hooks {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad("..")
    }
}

/// The most goroutines, and how many count against that. Only with a cap do spawns share a counter.
type Cap = (usize, Box<CachePadded<AtomicUsize>>);

/// Its threads each own it, and they last as long as any of its goroutines.
pub struct Scheduler {
    /// All that there have ever been. Pushed to under `resizing`.
    processors: boxcar::Vec<Box<Processor>>,
    resizing: Mutex<()>,
    global: GlobalQueue<Runnable>,
    lanes: Lanes,
    /// The time when someone last wound it: the monitor, at each round, or an M that gets up.
    coarse_clock: CachePadded<AtomicU64>,
    /// See `blocking`.
    credit: CachePadded<AtomicU32>,
    seat: Option<CallersSeat>,
    pub simulation: Option<Simulation>,
    pub hooks: Hooks,
    idle: Idle,
    poller: OnceLock<Arc<Poller>>,
    phase: Phase,
    pub stack_size: StackSize,
    cap: Option<Cap>,
    pub stack_limit: usize,
    is_sealed: bool,
    callers: Mutex<Vec<deadlock::Caller>>,
    pub backend: Backend,
    pub name: String,
    fibers: CachePadded<FiberPool>,
    machines: Mutex<Machines>,
    counts: CachePadded<Counts>,
    tracer: CachePadded<trace::Tracer>,
    monitor: OnceLock<Thread>,
    monitor_end: Mutex<Option<JoinHandle<()>>>,
    this: Weak<Self>,
}

/// For what happens away from any P.
#[derive(Default)]
struct Counts {
    tally: Tally,
    handoffs: AtomicU64,
    retakes: AtomicU64,
    extra_machines: AtomicUsize,
}

impl Scheduler {
    fn new(settings: Settings, simulation: Option<Simulation>) -> io::Result<Arc<Self>> {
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
    fn inject(&self, runnable: Runnable) {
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

    fn inject_all(&self, batch: Batch<Runnable>) {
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

    fn processor(&self, index: usize) -> &Processor {
        &self.processors[index]
    }

    fn processors(&self) -> impl Iterator<Item = &Processor> {
        (0..self.processors.count()).filter_map(|index| self.processors.get(index)).map(|processor| &**processor)
    }

    /// Good to about a millisecond while goroutines run, for a load.
    #[inline(always)]
    fn coarse_now(&self) -> Time {
        Time(self.coarse_clock.load(Relaxed))
    }

    /// Returns the time.
    fn wind_clock(&self) -> Time {
        let now = clock::now();
        if now - self.coarse_now() > std::time::Duration::from_micros(500) {
            self.coarse_clock.store(now.0, Relaxed);
        }
        now
    }

    pub fn threads(&self) -> usize {
        self.idle.threads()
    }

    pub fn steals(&self) -> u64 {
        self.sum(|processor| processor.steals.get())
    }

    pub fn handoffs(&self) -> u64 {
        self.counts.handoffs.load(Relaxed)
    }

    /// Acquires the hand-offs that they were.
    pub fn retakes(&self) -> u64 {
        self.counts.retakes.load(Acquire)
    }

    pub fn parks(&self) -> u64 {
        self.sum(|processor| processor.parks.get())
    }

    pub fn idle_procs(&self) -> usize {
        self.idle.state().idle_processors()
    }

    pub fn queue_lengths(&self) -> Vec<usize> {
        let length = |processor: &Processor| processor.queue.len() + usize::from(processor.queue.has_next());
        self.processors().take(self.procs()).map(length).collect()
    }

    pub fn shared_queue_length(&self) -> usize {
        self.global.len() + self.lanes.len()
    }

    /// How many there are, and their bytes.
    pub fn stacks(&self) -> (usize, usize) {
        (self.fibers.count(), self.fibers.bytes())
    }

    fn sum(&self, count: impl Fn(&Processor) -> u64) -> u64 {
        self.processors().map(count).sum()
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
