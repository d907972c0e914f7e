//! Spinning, sleeping and waking: how work never waits while a P is idle, and threads are seldom woken for nothing.
//!
//! **Spinners.** An M that runs out of work first searches, and keeps its P meanwhile. While any M spins, new work wakes
//! nobody. If none does and a P is idle, new work wakes one M, which starts as a spinner. The last spinner to stop
//! takes over the duty of all who skipped a wake-up on its account: it looks at every queue once more, and wakes a
//! successor if there is cause.
//!
//! **Timers and descriptors.** One sleeping M at most, the *timer waiter*, sleeps until the earliest timer. And while
//! there are descriptors, one M, the *poll waiter*, sleeps in the poller. The first M to sleep takes both duties, so
//! that one wait serves both. A later M with an earlier timer takes over as timer waiter, which is cheaper than waking
//! the first. Only the poll waiter itself gives up its duty, once it is out of the poller. It is a spinner by then,
//! and so finds a successor.
//!
//! **Barriers.** A producer publishes work and then reads `state`; an M that stops searching writes `state` and then
//! reads the queues. One of the two must see the other. A push to a shared queue and the M's side use full fences. A
//! push to a P's own queue, the frequent case, uses only the light barrier, which a full fence does not pair with.
//! So an M that stops searching *while other Ps run* may miss such a push. It therefore leaves a spinner behind,
//! who will look again; and whoever ends that chain pays for the heavy barrier.
//!
//! This file has the counts and the waking. `lists` is what the lock guards, `sleep` is how an M goes to sleep,
//! `membership` changes which Ps and Ms there are, and `quiescence` tells that nothing runs any more.

#![forbid(unsafe_code)]

mod lists;
mod membership;
mod quiescence;
mod sleep;

pub use lists::{Sleeper, WakeReason};
pub use quiescence::Quiescence;

use crate::sys::barrier;
use crate::sys::sync::{AtomicU64, AtomicUsize, CachePadded, Mutex, MutexGuard, Ordering::*, fence};
use crate::sys::time::Time;
use lists::Lists;

/// The value that stands for owning a P.
pub trait Numbered {
    fn index(&self) -> usize;
}

/// What the protocol needs from the rest of the scheduler.
pub trait Work<P> {
    /// Whether a goroutine is in a shared queue or in any P's queue.
    fn has_queued_work(&self) -> bool;
    fn earliest_timer(&self) -> Time;
    fn has_descriptors(&self) -> bool;
    /// Whether a goroutine waits for a descriptor. It need be exact only while no M runs.
    fn awaits_descriptor(&self) -> bool;
    fn interrupt_poll(&self);
    /// Has a new M spin on `processor`, or else has [`Idle::cancel_thread`] called with it.
    fn request_thread(&self, processor: P);
    fn wake_monitor(&self);
}

// The parts of `state`, from the low bits up.
const IDLE_P: u64 = 1;
const SPINNER: u64 = 1 << 14;
/// A wake-up is owed, but there was no thread for it. The monitor keeps trying, so producers need not.
const STARVED: u64 = 1 << 28;
const HELD_P: u64 = 1 << 32;

pub const MOST_PROCS: usize = 4096;

#[derive(Clone, Copy)]
pub struct State(u64);

impl State {
    pub fn idle_processors(self) -> usize {
        (self.0 % SPINNER) as usize
    }

    /// Those of spinners included.
    pub fn held_processors(self) -> usize {
        (self.0 / HELD_P) as usize
    }

    pub fn spinners(self) -> usize {
        (self.0 % STARVED / SPINNER) as usize
    }

    pub fn is_starved(self) -> bool {
        self.0 & STARVED != 0
    }

    /// A P is idle, nobody spins and threads have not run out.
    #[inline(always)]
    fn wants_spinner(self) -> bool {
        (1..SPINNER as u32).contains(&(self.0 as u32))
    }
}

pub struct Idle<P> {
    /// Changed only by read-modify-writes. All but the count of spinners changes only under the lock.
    state: CachePadded<AtomicU64>,
    /// A copy of `Lists::serving`, for readers that do not take the lock.
    serving: AtomicUsize,
    lists: Mutex<Lists<P>>,
    pub max_threads: usize,
}

impl<P: Numbered> Idle<P> {
    /// `processors` are numbered from zero.
    pub fn new(processors: Vec<P>, max_threads: usize) -> Self {
        let mut lists = Lists::new();
        lists.resize(processors.len(), processors);
        let state = CachePadded::new(AtomicU64::new(lists.serving() as u64 * IDLE_P));
        Self { state, serving: AtomicUsize::new(lists.serving()), lists: Mutex::new(lists), max_threads }
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        State(self.state.load(Relaxed))
    }

    pub fn threads(&self) -> usize {
        let lists = self.lists.lock();
        lists.threads + lists.pinned_threads
    }

    /// To be called after a push to the caller's own ring or `runnext`.
    #[inline(always)]
    pub fn notify_local(&self, work: &impl Work<P>) {
        barrier::light();
        if self.state().wants_spinner() {
            self.wake_one(work);
        }
    }

    /// To be called after a push to a shared queue, by anyone.
    #[inline]
    pub fn notify_shared(&self, work: &impl Work<P>) {
        fence(SeqCst);
        if self.state().wants_spinner() {
            self.wake_one(work);
        }
    }

    /// To be called after adding a timer or a descriptor that no P's holder may know of, or get to.
    pub fn notify_timer(&self, work: &impl Work<P>) {
        fence(SeqCst);
        if self.state().idle_processors() > 0 && self.lacks_waiter(work) {
            self.wake_one(work);
        }
    }

    /// Sees to it that an M spins, if a P is idle.
    #[cold]
    pub fn wake_one(&self, work: &impl Work<P>) {
        let mut lists = self.lists.lock();
        if !State(self.state.load(Acquire) & !STARVED).wants_spinner() || lists.is_closed {
            return;
        }
        let is_reserved = lists.is_only_processor_reserved();
        if is_reserved && !work.has_queued_work() && work.earliest_timer() == Time::NEVER && !work.has_descriptors() {
            return;
        }
        if is_reserved || lists.asleep() == 0 && lists.threads >= self.max_threads {
            self.state.fetch_or(STARVED, AcqRel);
            return self.wake_monitor(lists, work);
        }
        let processor = self.take_processor(&mut lists, SPINNER).expect("the state counts the list");
        match lists.take_sleeper() {
            Some(sleeper) => {
                let woken = lists.give(sleeper, WakeReason::Search(processor));
                self.wake_monitor(lists, work);
                woken.unpark(work);
            }
            None => {
                lists.threads += 1;
                self.wake_monitor(lists, work);
                work.request_thread(processor);
            }
        }
    }

    /// Takes back the P of a thread that could not be started.
    pub fn cancel_thread(&self, work: &impl Work<P>, processor: P) {
        let mut lists = self.lists.lock();
        lists.threads -= 1;
        self.put_processor(&mut lists, processor, SPINNER);
        self.state.fetch_or(STARVED, AcqRel);
        self.wake_monitor(lists, work);
    }

    /// For an M with a P and no work. Spinners are held to half the busy Ps, or they would mostly find each other.
    pub fn start_spinning(&self) -> bool {
        let state = self.state();
        let may = 2 * state.spinners() < state.held_processors();
        if may {
            self.state.fetch_add(SPINNER, AcqRel);
        }
        may
    }

    /// For a spinner that has found work.
    pub fn stop_spinning(&self, work: &impl Work<P>) {
        let state = State(self.state.fetch_sub(SPINNER, AcqRel) - SPINNER);
        if !state.wants_spinner() {
            return;
        }
        fence(SeqCst);
        let others_run = state.held_processors() > 1;
        if others_run || work.has_queued_work() || self.lacks_waiter(work) {
            self.wake_one(work);
        }
    }

    /// For an M that will neither search nor sleep here, though others may have counted on it.
    fn find_successor(&self, work: &impl Work<P>) {
        fence(SeqCst);
        if self.state().held_processors() > 0 || work.has_queued_work() || self.lacks_waiter(work) {
            self.wake_one(work);
        }
    }

    /// Whether there is a timer or a descriptor that no sleeping M waits for.
    fn lacks_waiter(&self, work: &impl Work<P>) -> bool {
        let (earliest, has_descriptors) = (work.earliest_timer(), work.has_descriptors());
        (earliest != Time::NEVER || has_descriptors) && {
            let lists = self.lists.lock();
            earliest < lists.alarm() || has_descriptors && lists.poll_waiter.is_none()
        }
    }

    /// For an M whose goroutine has no P and wants to go on.
    pub fn acquire(&self, work: &impl Work<P>) -> Option<P> {
        let mut lists = self.lists.lock();
        let processor = self.take_processor(&mut lists, 0)?;
        self.wake_monitor(lists, work);
        Some(processor)
    }

    /// Finds another M for a P that a goroutine has lost.
    pub fn hand_off(&self, work: &impl Work<P>, processor: P) {
        self.put_processor(&mut self.lists.lock(), processor, 0);
        self.wake_one(work);
    }

    /// `spinner` is `SPINNER` or zero. A new spinner settles any wake-up that is owed.
    fn take_processor(&self, lists: &mut Lists<P>, spinner: u64) -> Option<P> {
        let processor = lists.processors.pop()?;
        lists.activity_epoch += 1;
        let paid = if spinner == 0 { 0 } else { self.state().0 & STARVED };
        self.state.fetch_add(HELD_P + spinner - IDLE_P - paid, AcqRel);
        Some(processor)
    }

    /// The caller, or the last spinner, looks for work next, which settles any wake-up that is owed.
    fn put_processor(&self, lists: &mut Lists<P>, processor: P, spinner: u64) -> State {
        let is_serving = processor.index() < lists.serving();
        if is_serving { &mut lists.processors } else { &mut lists.retired }.push(processor);
        let change = HELD_P + spinner + (self.state().0 & STARVED) - u64::from(is_serving) * IDLE_P;
        State(self.state.fetch_sub(change, AcqRel) - change)
    }

    /// Calls `visit`, under the lock, on each P that nobody holds.
    pub fn map_unheld<R>(&self, visit: impl FnMut(&mut P) -> R) -> Vec<R> {
        let lists = &mut *self.lists.lock();
        lists.processors.iter_mut().chain(&mut lists.retired).map(visit).collect()
    }

    /// For the monitor. If this returns `true`, it may sleep until `Work::wake_monitor`.
    pub fn let_monitor_sleep(&self) -> bool {
        let mut lists = self.lists.lock();
        lists.is_monitor_asleep = self.state().held_processors() == 0 && !self.state().is_starved();
        lists.is_monitor_asleep
    }

    /// Whether nothing has happened since the monitor was last allowed to sleep.
    pub fn is_monitor_asleep(&self) -> bool {
        self.lists.lock().is_monitor_asleep
    }

    fn wake_monitor(&self, mut lists: MutexGuard<Lists<P>>, work: &impl Work<P>) {
        let was_asleep = std::mem::take(&mut lists.is_monitor_asleep);
        drop(lists);
        if was_asleep {
            work.wake_monitor();
        }
    }

    /// Tells every M to end, now or when it would next sleep.
    pub fn close(&self, work: &impl Work<P>) {
        let mut lists = self.lists.lock();
        lists.is_closed = true;
        while let Some(sleeper) = lists.take_sleeper() {
            lists.threads -= 1;
            lists.give(sleeper, WakeReason::Exit).unpark(work);
        }
    }
}
