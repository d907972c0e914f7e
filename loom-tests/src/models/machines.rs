//! The real `Idle`, queues, `Poller` and `Berth`, under a search that has the shape of the runtime's and looks once.
//!
//! A goroutine keeps its P until all that the model expects have started, and no monitor steps in unless the model
//! plays one. So a lost wake-up is a deadlock.

use super::queues::Ticket;
use crate::model::{Ghost, Plain, check, spawn};
use crate::sched::berth::{Berth, Harbour, Next};
use crate::sched::global_queue::{Batch, GlobalQueue};
use crate::sched::idle::{Call, Idle, Sleeper, Stillness, Work};
use crate::sched::priority::Priority;
use crate::sched::run_queue::{Owner, RunQueue};
use crate::sched::{Listener, Poller, Wakeup};
use crate::sys::clock::{self, Parker, SOON};
use crate::sys::poller::{self, Event, Kernel};
use crate::sys::sync::{Arc, AtomicU64, Ordering::*, Thread, current_thread, park};
use crate::sys::time::Time;
use std::sync::Weak;

#[derive(Clone, Copy)]
pub enum Goroutine {
    /// Keeps its P until the model is over.
    Stays,
    Ends,
    /// Starts a thread that is not the scheduler's, and ends.
    StartsOutsider,
    /// Sets a timer for one that stays, and ends.
    Sleeps,
    /// Has the main thread hand its P off, and ends.
    Blocks,
    /// The same, but looks for a P before it ends.
    BlocksAndGoesOn,
    /// The same, but sets a timer on the P that it has lost.
    BlocksAndSleeps,
    /// Queues one that stays on its P, and ends.
    Spawns,
    /// Ends the caller's shift.
    Recalls,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub procs: usize,
    pub max_threads: usize,
    /// How many goroutines that stay must start.
    pub expected: usize,
    /// Each of these adds steps, so a model asks for those that it needs. Only the first M has a berth.
    pub has_poller: bool,
    pub has_berth: bool,
    pub resizes: bool,
    pub uses_caller: bool,
}

pub const ONE: Settings = Settings {
    procs: 1,
    max_threads: 3,
    expected: 1,
    has_poller: false,
    has_berth: false,
    resizes: false,
    uses_caller: false,
};
pub const TWO: Settings = Settings { procs: 2, ..ONE };

pub struct Processor {
    queue: RunQueue<Ticket>,
    pub timer: AtomicU64,
    local: Plain<usize>,
}

pub struct Scheduler {
    pub idle: Idle,
    global: GlobalQueue<Goroutine>,
    /// Whatever is in their queues stays.
    pub processors: Vec<Processor>,
    poller: Poller,
    pub kernel: Arc<Kernel>,
    pub berth: Berth<Goroutine>,
    settings: Settings,
    main: Thread,
    /// As the kernel counts threads.
    pub outsiders: AtomicU64,
    pub machines: Ghost<usize>,
    started: Ghost<usize>,
    stayers: Ghost<Vec<loom::thread::Thread>>,
    pub refuses_thread: Ghost<bool>,
    pub this: Weak<Self>,
}

/// Each event stands for a goroutine that stays.
struct Descriptor;

impl Listener for Descriptor {
    fn notify(&self, _: Event, _: &mut Vec<Wakeup>) {}
}

impl Harbour for Scheduler {
    fn settle(&self) {
        self.idle.settle_berth(self);
    }

    fn stir(&self) {
        self.idle.stir_berth();
    }
}

impl Work for Scheduler {
    fn is_queued(&self) -> bool {
        let has_work = |processor: &Processor| !processor.queue.is_empty();
        !self.global.is_empty() || self.processors.iter().any(has_work)
    }

    fn earliest_timer(&self) -> Time {
        self.processors.iter().map(|processor| Time(processor.timer.load(Relaxed))).fold(Time::NEVER, Time::min)
    }

    fn has_descriptors(&self) -> bool {
        self.settings.has_poller && self.poller.is_in_use()
    }

    fn awaits_event(&self) -> bool {
        false
    }

    fn poll(&self, deadline: Time, may_wait: impl FnOnce() -> bool) -> bool {
        let woken = self.poller.wait(deadline, may_wait, |_| Some(Batch::one(Goroutine::Stays)));
        woken.map(|batch| self.global.push(batch)).is_some()
    }

    fn interrupt_poll(&self) {
        self.poller.interrupt();
    }

    fn start_thread(&self, processor: usize) -> bool {
        let scheduler = self.this.upgrade().unwrap();
        // Spare threads that retire and are replaced without end would be more than loom allows.
        if self.machines.get() == 2 {
            clock::lower_horizon();
        }
        let machine = || self.machines.replace(self.machines.get() + 1);
        let may = !self.refuses_thread.take();
        may.then(machine).map(|machine| spawn(move || scheduler.work(machine, Some(processor)))).is_some()
    }

    /// The main thread plays the monitor.
    fn wake_monitor(&self) {
        self.main.unpark();
    }
}

impl Scheduler {
    pub fn new(settings: Settings) -> Arc<Self> {
        let processor =
            |_| Processor { queue: RunQueue::new(), timer: AtomicU64::new(Time::NEVER.0), local: Plain::default() };
        let scheduler = Arc::new_cyclic(|this| Self {
            idle: Idle::new(settings.procs, settings.max_threads, settings.uses_caller),
            global: GlobalQueue::new(),
            processors: (0..settings.procs).map(processor).collect(),
            poller: Poller::new().unwrap(),
            kernel: poller::take_kernel(),
            berth: Berth::new(),
            settings,
            main: current_thread(),
            outsiders: AtomicU64::new(0),
            machines: Ghost::default(),
            started: Ghost::default(),
            stayers: Ghost::default(),
            refuses_thread: Ghost::default(),
            this: this.clone(),
        });
        scheduler.machines.set(settings.uses_caller.into());
        scheduler
    }

    fn queue(&self, processor: usize) -> Owner<'_, Ticket> {
        self.processors[processor].local.add_one();
        // SAFETY: the access above fails the model unless each holder happens after the last.
        unsafe { self.processors[processor].queue.owner() }
    }

    pub fn inject(&self, goroutine: Goroutine) {
        self.global.push(Batch::one(goroutine));
        self.idle.notify_global(self);
    }

    pub fn push_back(&self, processor: usize) {
        assert!(self.queue(processor).push(Ticket(0)).is_none());
        self.idle.notify_local(self);
    }

    pub fn push_next(&self, processor: usize) {
        assert!(self.queue(processor).push_next(Ticket(0)).is_none());
        self.idle.notify_local(self);
    }

    pub fn watch(&self) {
        self.poller.watch(Arc::new(Descriptor), |selector, token| selector.add(&mut (), token)).unwrap();
    }

    /// As the monitor or a busy M does.
    pub fn look(&self) {
        self.poller.look(|_| Some(Goroutine::Stays)).into_iter().for_each(|woken| self.inject(woken));
    }

    /// The goroutine stays a resident, and so can be delivered again, unless it stays.
    pub fn pin(&self, goroutine: Goroutine) {
        if self.berth.move_in(self) {
            self.idle.summon(self, 0);
        }
        self.deliver(goroutine);
    }

    pub fn deliver(&self, resident: Goroutine) {
        self.berth.deliver(self, resident, Some(Priority::Normal));
    }

    pub fn recall(&self) {
        self.idle.caller_will_depart();
        if self.berth.recall(self) {
            self.idle.summon(self, 0);
        }
    }

    /// The caller works until it is recalled, or the model is over.
    pub fn take_shift(&self) {
        if self.work(0, self.idle.caller_arrives(self)) == Call::Berth {
            self.idle.caller_departs(self);
        }
    }

    /// An M's whole life. Returns `Call::Berth` if it was recalled.
    fn work(&self, machine: usize, mut held: Option<usize>) -> Call {
        let (sleeper, mut is_spinning) = (Sleeper::for_this_thread(machine), held.is_some());
        let is_wanted = || self.settings.has_berth && machine == 0 && self.berth.is_wanted();
        let must_let_go = |processor| is_wanted() || self.settings.resizes && self.idle.is_retired(processor);
        loop {
            let found = held.filter(|&processor| !must_let_go(processor)).and_then(|processor| {
                self.take_own(processor).or_else(|| {
                    is_spinning = is_spinning || self.idle.start_spinning();
                    is_spinning.then(|| self.steal(processor))?
                })
            });
            let was_spinning = std::mem::take(&mut is_spinning);
            let call = match (held.take(), found) {
                (Some(processor), Some(goroutine)) => {
                    if was_spinning {
                        self.idle.stop_spinning(self);
                    }
                    held = self.run(goroutine, processor);
                    continue;
                }
                (Some(processor), None) => self.idle.rest(self, &sleeper, (processor, was_spinning), is_wanted),
                (None, _) => self.idle.report(self, &sleeper, is_wanted),
            };
            match call {
                Call::Spin(given) => (held, is_spinning) = (Some(given), true),
                Call::Berth if !self.serve_berth() => {}
                _ => return call,
            }
        }
    }

    /// Returns whether the thread was recalled.
    fn serve_berth(&self) -> bool {
        let is_recalled = loop {
            match self.berth.next(self, &Parker::for_this_thread(), Time::NEVER) {
                Next::Run(resident) => {
                    // No resident here uses a P.
                    self.run(resident, usize::MAX);
                    if matches!(resident, Goroutine::Stays) {
                        self.berth.move_out(self);
                    }
                }
                Next::Nothing => {}
                Next::Vacant => break false,
                Next::Recalled => break true,
            }
        };
        self.idle.leave_berth(self);
        is_recalled
    }

    fn take_own(&self, processor: usize) -> Option<Goroutine> {
        let own = self.processors[processor].queue.take_next().or_else(|| self.queue(processor).pop());
        own.map(|_| Goroutine::Stays).or_else(|| self.global.pop()?.next()).or_else(|| self.fire_timer(processor))
    }

    fn steal(&self, thief: usize) -> Option<Goroutine> {
        (0..self.processors.len()).filter(|&victim| victim != thief).find_map(|victim| {
            let queue = &self.processors[victim].queue;
            let stolen = self.queue(thief).steal_half(queue).or_else(|| queue.take_next());
            stolen.map(|_| Goroutine::Stays).or_else(|| self.fire_timer(victim))
        })
    }

    fn fire_timer(&self, processor: usize) -> Option<Goroutine> {
        let expire = |when| (Time(when) <= clock::now()).then_some(Time::NEVER.0);
        self.processors[processor].timer.fetch_update(Relaxed, Relaxed, expire).ok().map(|_| Goroutine::Stays)
    }

    /// Returns the P that the M has afterwards.
    fn run(&self, goroutine: Goroutine, processor: usize) -> Option<usize> {
        match goroutine {
            Goroutine::Stays => {
                self.started.update(|started| started + 1);
                if self.is_over() {
                    // How the threads are dismissed has its own model.
                    loom::skip_branch();
                    self.idle.close(self);
                    self.stayers.take().iter().for_each(|stayer| stayer.unpark());
                }
                self.stay();
            }
            Goroutine::Ends => {}
            Goroutine::Spawns => self.push_back(processor),
            Goroutine::Recalls => self.recall(),
            Goroutine::StartsOutsider => _ = self.outsiders.fetch_add(1, AcqRel),
            Goroutine::Sleeps => self.processors[processor].timer.store(SOON.0, Relaxed),
            Goroutine::Blocks | Goroutine::BlocksAndGoesOn => {
                self.main.unpark();
                return matches!(goroutine, Goroutine::BlocksAndGoesOn).then(|| self.idle.acquire(self))?;
            }
            Goroutine::BlocksAndSleeps => {
                self.main.unpark();
                self.processors[processor].timer.store(SOON.0, Relaxed);
                return None;
            }
        }
        Some(processor)
    }

    pub fn stillness(&self) -> Stillness {
        self.idle.stillness(self, |_| self.outsiders.load(Acquire) == 0)
    }

    pub fn close(&self) {
        self.idle.close(self);
    }

    pub fn is_over(&self) -> bool {
        self.started.get() == self.settings.expected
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

pub fn check_with(preemptions: usize, settings: Settings, main: impl Fn(&Scheduler) + Send + Sync + 'static) {
    check(preemptions, move || {
        let scheduler = Scheduler::new(settings);
        main(&scheduler);
        scheduler.stay();
    });
}

/// The main thread retakes the only P from `blocker`, and queues more work before or after it hands the P off.
pub fn hand_off(scheduler: &Scheduler, blocker: Goroutine, is_work_first: bool) {
    scheduler.inject(blocker);
    park();
    if is_work_first {
        scheduler.inject(Goroutine::Stays);
    }
    scheduler.idle.hand_off(scheduler, 0);
    if !is_work_first {
        scheduler.inject(Goroutine::Stays);
    }
}
