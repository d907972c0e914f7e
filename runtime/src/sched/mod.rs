//! The scheduler: goroutines (G) run on threads (M) that each hold a processor (P).
//!
//! | File | Its job |
//! |---|---|
//! | `record`, `records`, `payload`, `life` | a G, where it comes from, its closure or result, and its end |
//! | `joiner`, `contain` | who waits for that end; running a waker |
//! | `waiter`, `bell`, `timers` | how a wait ends; how a plain thread blocks; deadlines |
//! | `processor`, `run_queue`, `global_queue` | a P and the queues |
//! | `machine`, `lease`, `claim` | an M, its hold on a P, and what it may do with that P |
//! | `current`, `spawn`, `running` | the scheduler as the running G sees it |
//! | `dormant` | a G that starts later, or never |
//! | `search`, `thief`, `idle` | an M without work |
//! | `poller`, `polling` | descriptors, and when they are asked about |
//! | `monitor`, `rescue`, `deadlock`, `reason` | the thread that notices what has stopped moving |
//! | `fibers`, `shutdown` | stacks between goroutines; the end of it all |

mod bell;
mod claim;
mod contain;
pub mod current;
mod deadlock;
mod dormant;
mod fibers;
mod global_queue;
mod idle;
mod joiner;
mod lease;
mod life;
mod machine;
mod monitor;
mod payload;
mod poller;
mod polling;
mod processor;
mod reason;
mod record;
mod records;
mod rescue;
mod run_queue;
pub mod running;
mod search;
mod shutdown;
mod spawn;
mod thief;
mod timers;
mod waiter;

pub use contain::contain;
pub use deadlock::Stuck;
pub use dormant::{Dormant, Fuse};
pub use idle::MOST_PROCS;
pub use joiner::Enlistment;
pub use life::Detached;
pub use payload::Payload;
pub use poller::{Listener, Poller};
pub use polling::awaiting_descriptor;
pub use reason::Reason;
pub use record::{Birth, Record, Refusal, Shared, State, Wakeup};
pub use waiter::Outcome;

use crate::fiber::{self, Backend, StackSize};
use crate::sys::sync::{CachePadded, Mutex};
use crate::sys::time::Time;
use crate::sys::{barrier, no_thread};
use fibers::FiberPool;
use global_queue::{Batch, GlobalQueue};
use idle::{Idle, Work};
use machine::Machines;
use processor::Processor;
use record::Runnable;
use shutdown::Phase;
use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle, Thread};

pub const DEFAULT_STACK_LIMIT: usize = 1 << 30;

pub struct Settings {
    pub name: String,
    pub procs: usize,
    pub max_threads: usize,
    pub max_goroutines: Option<usize>,
    pub stack_size: StackSize,
    pub stack_limit: usize,
    pub is_sealed: bool,
}

/// Its threads each own it, and they last as long as any of its goroutines.
pub struct Scheduler {
    processors: Box<[Processor]>,
    global: GlobalQueue<Runnable>,
    idle: Idle,
    poller: OnceLock<Arc<Poller>>,
    phase: Phase,
    pub stack_size: StackSize,
    /// The cap, and how many count against it. Only with a cap do spawns share a counter.
    cap: Option<(usize, Box<CachePadded<AtomicUsize>>)>,
    pub stack_limit: usize,
    is_sealed: bool,
    callers: Mutex<Vec<deadlock::Caller>>,
    pub backend: Backend,
    pub name: String,
    fibers: CachePadded<FiberPool>,
    machines: Mutex<Machines>,
    counts: CachePadded<Counts>,
    monitor: OnceLock<Thread>,
    monitor_end: Mutex<Option<JoinHandle<()>>>,
    this: Weak<Self>,
}

/// For what happens away from any P.
#[derive(Default)]
struct Counts {
    spawned: AtomicU64,
    ended: AtomicU64,
    handoffs: AtomicU64,
    extra_machines: AtomicUsize,
}

impl Scheduler {
    pub fn start(settings: Settings) -> io::Result<Arc<Self>> {
        barrier::prepare();
        let backend = fiber::prepare(current::describe)?;
        let scheduler = Arc::new_cyclic(|this| Self {
            processors: (0..settings.procs).map(Processor::new).collect(),
            global: GlobalQueue::new(),
            idle: Idle::new(settings.procs, settings.max_threads),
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
            monitor: OnceLock::new(),
            monitor_end: Mutex::default(),
            this: this.clone(),
        });
        let owned = scheduler.clone();
        let monitor = thread::Builder::new().name(format!("{}-monitor", scheduler.name));
        let monitor = monitor.spawn(move || monitor::run(&owned)).map_err(no_thread)?;
        scheduler.monitor.get_or_init(|| monitor.thread().clone());
        *scheduler.monitor_end.lock() = Some(monitor);

        // With one M, a runtime can always make progress.
        let is_viable = scheduler.try_stack_size(scheduler.stack_size).and_then(|()| {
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
        self.inject_all(Batch::one(runnable));
    }

    fn inject_all(&self, batch: Batch<Runnable>) {
        self.global.push(batch);
        self.idle.notify_global(self);
    }

    pub fn procs(&self) -> usize {
        self.processors.len()
    }

    pub fn threads(&self) -> usize {
        self.idle.threads()
    }

    /// Never too few: whatever is seen to have ended is then seen to have been spawned, and so are its children.
    pub fn goroutines(&self) -> usize {
        let ended = self.counts.ended.load(SeqCst) + self.sum(|processor| processor.ended.get());
        (self.spawned() - ended) as usize
    }

    pub fn spawned(&self) -> u64 {
        self.counts.spawned.load(SeqCst) + self.sum(|processor| processor.spawned.get())
    }

    pub fn steals(&self) -> u64 {
        self.sum(|processor| processor.steals.get())
    }

    pub fn handoffs(&self) -> u64 {
        self.counts.handoffs.load(Relaxed)
    }

    fn sum(&self, count: impl Fn(&Processor) -> u64) -> u64 {
        self.processors.iter().map(count).sum()
    }
}

impl Work for Scheduler {
    fn is_queued(&self) -> bool {
        let has_work = |processor: &Processor| processor.queue.len() > 0 || processor.queue.has_next();
        !self.global.is_empty() || self.processors.iter().any(has_work)
    }

    fn earliest_timer(&self) -> Time {
        self.processors.iter().map(|processor| processor.timers.earliest()).fold(Time::NEVER, Time::min)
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
        machine::start(self, move |machine| search::work(machine, processor))
    }

    fn wake_monitor(&self) {
        if let Some(monitor) = self.monitor.get() {
            monitor.unpark();
        }
    }
}
