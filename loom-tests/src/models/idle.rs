//! The real `Idle` and queues, under a search that has the shape of the runtime's and looks once.
//!
//! A goroutine keeps its P until all that the model expects have started, and no monitor steps in unless the model
//! plays one. So a lost wake-up is a deadlock.

use super::queues::Ticket;
use crate::model::{Ghost, Plain, check, spawn};
use crate::sched::global_queue::{Batch, GlobalQueue};
use crate::sched::idle::{Call, Idle, Sleeper, Stillness, Work};
use crate::sched::run_queue::{Owner, RunQueue};
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::sync::{Arc, AtomicU64, Ordering::*, Thread, current_thread, park};
use crate::sys::time::Time;
use std::sync::Weak;

#[derive(Clone, Copy)]
enum Goroutine {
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
}

#[derive(Clone, Copy)]
struct Settings {
    procs: usize,
    max_threads: usize,
    /// How many goroutines that stay must start.
    expected: usize,
}

const ONE: Settings = Settings { procs: 1, max_threads: 3, expected: 1 };
const TWO: Settings = Settings { procs: 2, ..ONE };

struct Processor {
    queue: RunQueue<Ticket>,
    timer: AtomicU64,
    local: Plain<usize>,
}

struct Scheduler {
    idle: Idle,
    global: GlobalQueue<Goroutine>,
    /// Whatever is in their queues stays.
    processors: Vec<Processor>,
    settings: Settings,
    main: Thread,
    /// As the kernel counts threads.
    outsiders: AtomicU64,
    machines: Ghost<usize>,
    started: Ghost<usize>,
    stayers: Ghost<Vec<loom::thread::Thread>>,
    refuses_thread: Ghost<bool>,
    this: Weak<Self>,
}

impl Work for Scheduler {
    fn is_queued(&self) -> bool {
        let has_work = |processor: &Processor| processor.queue.len() > 0 || processor.queue.has_next();
        !self.global.is_empty() || self.processors.iter().any(has_work)
    }

    fn earliest_timer(&self) -> Time {
        self.processors.iter().map(|processor| Time(processor.timer.load(Relaxed))).fold(Time::NEVER, Time::min)
    }

    fn has_descriptors(&self) -> bool {
        false
    }

    fn awaits_event(&self) -> bool {
        false
    }

    fn poll(&self, _: Time, _: impl FnOnce() -> bool) -> bool {
        unreachable!()
    }

    fn interrupt_poll(&self) {
        unreachable!()
    }

    fn start_thread(&self, processor: usize) -> bool {
        let scheduler = self.this.upgrade().unwrap();
        let may = !self.refuses_thread.take();
        may.then(|| spawn(move || scheduler.work(processor))).is_some()
    }

    /// The main thread plays the monitor.
    fn wake_monitor(&self) {
        self.main.unpark();
    }
}

impl Scheduler {
    fn new(settings: Settings) -> Arc<Self> {
        let processor =
            |_| Processor { queue: RunQueue::new(), timer: AtomicU64::new(Time::NEVER.0), local: Plain::default() };
        Arc::new_cyclic(|this| Self {
            idle: Idle::new(settings.procs, settings.max_threads, false),
            global: GlobalQueue::new(),
            processors: (0..settings.procs).map(processor).collect(),
            settings,
            main: current_thread(),
            outsiders: AtomicU64::new(0),
            machines: Ghost::default(),
            started: Ghost::default(),
            stayers: Ghost::default(),
            refuses_thread: Ghost::default(),
            this: this.clone(),
        })
    }

    fn queue(&self, processor: usize) -> Owner<'_, Ticket> {
        self.processors[processor].local.add_one();
        // SAFETY: the access above fails the model unless each holder happens after the last.
        unsafe { self.processors[processor].queue.owner() }
    }

    fn inject(&self, goroutine: Goroutine) {
        self.global.push(Batch::one(goroutine));
        self.idle.notify_global(self);
    }

    fn push_back(&self, processor: usize) {
        assert!(self.queue(processor).push(Ticket(0)).is_none());
        self.idle.notify_local(self);
    }

    fn push_next(&self, processor: usize) {
        assert!(self.queue(processor).push_next(Ticket(0)).is_none());
        self.idle.notify_local(self);
    }

    /// An M's whole life.
    fn work(&self, mut processor: usize) -> Option<()> {
        let sleeper = Sleeper::for_this_thread(self.machines.replace(self.machines.get() + 1));
        let mut is_spinning = true;
        loop {
            let found = self.take_own(processor).or_else(|| {
                is_spinning = is_spinning || self.idle.start_spinning();
                is_spinning.then(|| self.steal(processor))?
            });
            let was_spinning = std::mem::take(&mut is_spinning);
            let woken = if let Some(goroutine) = found {
                if was_spinning {
                    self.idle.stop_spinning(self);
                }
                if let Some(kept) = self.run(goroutine, processor) {
                    processor = kept;
                    continue;
                }
                self.idle.report(self, &sleeper, || false)
            } else {
                self.idle.rest(self, &sleeper, (processor, was_spinning), || false)
            };
            let Call::Spin(given) = woken else { return None };
            (processor, is_spinning) = (given, true);
        }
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

    fn stillness(&self) -> Stillness {
        self.idle.stillness(self, |_| self.outsiders.load(Acquire) == 0)
    }

    fn close(&self) {
        self.idle.close(self);
    }

    fn is_over(&self) -> bool {
        self.started.get() == self.settings.expected
    }

    fn stay(&self) {
        if !self.is_over() {
            let mut stayers = self.stayers.take();
            stayers.push(loom::thread::current());
            self.stayers.set(stayers);
            loom::thread::park();
        }
    }
}

fn check_with(preemptions: usize, settings: Settings, main: impl Fn(&Scheduler) + Send + Sync + 'static) {
    check(preemptions, move || {
        let scheduler = Scheduler::new(settings);
        main(&scheduler);
        scheduler.stay();
    });
}

/// The main thread takes a P, and has an M search and give up while it pushes.
fn check_push(preemptions: usize, settings: Settings, push: fn(&Scheduler, usize)) {
    check_with(preemptions, settings, move |scheduler| {
        let processor = scheduler.idle.acquire(scheduler).unwrap();
        scheduler.idle.wake_one(scheduler);
        push(scheduler, processor);
    });
}

#[test]
fn a_global_push_reaches_a_machine_that_is_falling_asleep() {
    check_with(4, ONE, |scheduler| {
        scheduler.idle.wake_one(scheduler);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn a_ring_push_reaches_a_machine_that_is_falling_asleep() {
    check_push(4, TWO, Scheduler::push_back);
}

#[test]
fn a_runnext_push_reaches_a_machine_that_is_falling_asleep() {
    check_push(4, TWO, Scheduler::push_next);
}

#[test]
fn the_last_spinner_wakes_a_successor_for_a_global_push() {
    check_with(4, Settings { expected: 2, ..TWO }, |scheduler| {
        scheduler.inject(Goroutine::Stays);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn the_last_spinner_leaves_a_successor_for_a_ring_push_that_it_cannot_see() {
    check_with(4, Settings { procs: 3, expected: 2, ..ONE }, |scheduler| {
        let processor = scheduler.idle.acquire(scheduler).unwrap();
        scheduler.inject(Goroutine::Stays);
        scheduler.push_back(processor);
    });
}

#[test]
fn a_sentry_that_is_called_away_leaves_another_for_the_timer() {
    check_with(4, Settings { expected: 2, ..TWO }, |scheduler| {
        scheduler.processors[1].timer.store(SOON.0, Relaxed);
        scheduler.idle.wake_one(scheduler);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn an_earlier_timer_displaces_the_sentry() {
    check_with(4, TWO, |scheduler| {
        scheduler.processors[1].timer.store(DISTANT.0, Relaxed);
        scheduler.inject(Goroutine::Sleeps);
    });
}

#[test]
fn a_sentry_with_a_distant_alarm_is_woken_for_work() {
    check_with(4, Settings { max_threads: 1, ..ONE }, |scheduler| {
        scheduler.processors[0].timer.store(DISTANT.0, Relaxed);
        scheduler.idle.wake_one(scheduler);
        scheduler.inject(Goroutine::Stays);
    });
}

/// The main thread retakes the only P from `blocker`, and queues more work before or after it hands the P off.
fn hand_off(scheduler: &Scheduler, blocker: Goroutine, is_work_first: bool) {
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

#[test]
fn a_processor_that_is_handed_off_finds_a_machine_even_at_the_thread_limit() {
    for blocker in [Goroutine::Blocks, Goroutine::BlocksAndGoesOn] {
        for (max_threads, is_work_first) in [(1, false), (1, true), (2, false), (2, true)] {
            let settings = Settings { max_threads, ..ONE };
            check_with(4, settings, move |scheduler| hand_off(scheduler, blocker, is_work_first));
        }
    }
}

#[test]
fn a_timer_that_is_set_without_a_processor_gets_a_sentry() {
    check_with(4, ONE, |scheduler| {
        scheduler.inject(Goroutine::BlocksAndSleeps);
        park();
        scheduler.idle.hand_off(scheduler, 0);
    });
}

#[test]
fn a_timer_that_is_set_from_outside_gets_a_sentry() {
    for (settings, other) in [(ONE, Time::NEVER), (TWO, Time::NEVER), (TWO, DISTANT)] {
        check_with(3, settings, move |scheduler| {
            scheduler.processors[settings.procs - 1].timer.store(other.0, Relaxed);
            scheduler.idle.wake_one(scheduler);
            scheduler.processors[0].timer.store(SOON.0, Relaxed);
            scheduler.idle.notify_timer(scheduler);
        });
    }
}

#[test]
fn a_spare_thread_does_not_retire_with_a_gift() {
    check_with(4, ONE, |scheduler| {
        clock::lift_horizon();
        hand_off(scheduler, Goroutine::Blocks, false);
    });
}

#[test]
fn work_that_finds_no_thread_is_run_by_the_next_machine_to_rest() {
    check_with(4, Settings { max_threads: 1, ..TWO }, |scheduler| {
        scheduler.inject(Goroutine::Ends);
        scheduler.inject(Goroutine::Ends);
        scheduler.inject(Goroutine::Stays);
    });
}

#[test]
fn a_thread_that_fails_to_start_rouses_the_monitor_to_try_again() {
    check_with(4, ONE, |scheduler| {
        scheduler.refuses_thread.set(true);
        let theirs = scheduler.this.upgrade().unwrap();
        spawn(move || theirs.inject(Goroutine::Stays));
        while !scheduler.idle.state().is_starved() {
            if scheduler.idle.let_monitor_sleep() { park() } else { loom::thread::yield_now() }
        }
        scheduler.idle.wake_one(scheduler);
    });
}

#[test]
fn closing_ends_every_machine_whether_it_searches_sleeps_or_reports() {
    for (timer, goroutine) in [(Time::NEVER, Goroutine::Ends), (DISTANT, Goroutine::Blocks)] {
        check(4, move || {
            let scheduler = Scheduler::new(TWO);
            scheduler.processors[1].timer.store(timer.0, Relaxed);
            scheduler.inject(goroutine);
            scheduler.close();
        });
    }
}

#[test]
fn a_deadlock_is_not_certain_while_outsiders_and_goroutines_hand_on_to_each_other() {
    check(4, || {
        let scheduler = Scheduler::new(ONE);
        scheduler.outsiders.store(1, Relaxed);
        scheduler.idle.wake_one(&*scheduler);
        let theirs = scheduler.clone();
        let outsider = spawn(move || {
            theirs.inject(Goroutine::StartsOutsider);
            theirs.outsiders.fetch_sub(1, AcqRel);
        });
        assert_ne!(scheduler.stillness(), Stillness::Certain);
        outsider.join().unwrap();
        scheduler.close();
    });
}

#[test]
fn a_deadlock_is_not_certain_with_a_timer_or_a_goroutine_that_has_lost_its_processor() {
    check(4, || {
        let scheduler = Scheduler::new(ONE);
        scheduler.processors[0].timer.store(DISTANT.0, Relaxed);
        scheduler.inject(Goroutine::Ends);
        assert_ne!(scheduler.stillness(), Stillness::Certain);
        scheduler.close();
    });
    check_with(4, Settings { max_threads: 1, ..ONE }, |scheduler| {
        scheduler.inject(Goroutine::BlocksAndSleeps);
        park();
        scheduler.idle.hand_off(scheduler, 0);
        let is_certain = scheduler.stillness() == Stillness::Certain;
        assert!(!is_certain || scheduler.is_over());
    });
}

#[test]
fn a_deadlock_is_certain_once_all_is_still() {
    check(2, || {
        let scheduler = Scheduler::new(ONE);
        scheduler.inject(Goroutine::Ends);
        while !scheduler.idle.let_monitor_sleep() {
            loom::thread::yield_now();
        }
        assert_eq!(scheduler.stillness(), Stillness::Certain);
        scheduler.close();
    });
}
