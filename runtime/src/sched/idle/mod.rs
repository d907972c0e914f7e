//! Spinning, sleeping and waking: how work never waits while a P is idle, and threads are seldom woken for nothing.
//!
//! **Spinners.** An M that runs out of work first searches, keeping its P. While anyone spins, new work wakes nobody.
//! If nobody does and a P is idle, it wakes one M, which starts as a spinner. The last spinner to stop takes over the
//! duty of all who skipped a wake-up on its account: it looks at every queue once more, and wakes a successor if
//! there is cause.
//!
//! **The sentry and the post.** One sleeping M at most has an alarm: it sleeps until the earliest timer. And while
//! there are descriptors, one has the *post*: it sleeps in the poller. The first M to rest takes both, so that one
//! wait serves both; a later one with an earlier timer takes over the alarm, which is cheaper than waking the first.
//! Only the post's holder gives it up, once it is out of the poller. It is a spinner by then, and so finds a successor.
//!
//! **The watch.** Go wakes a thread for each goroutine that is made runnable, though in a quick exchange that one runs
//! on the waker's P a moment later. Here a spinner that sees such an exchange naps between its looks, and stays a
//! spinner. That takes nothing of this protocol: see `search`.
//!
//! **Barriers.** A producer publishes and then reads `state`; an M that stops searching writes `state` and then reads
//! the queues. One of the two must see the other. A push to a shared queue and the M's side use full fences. A
//! push to a P's own queue, the frequent case, uses only the light barrier, which a full fence does not pair with.
//! So an M that stops searching *while other Ps run* may miss such a push. It therefore leaves a spinner behind,
//! who will look again; and whoever ends that chain pays for the heavy barrier.
//!
//! This file has the counts and the waking. `lists` is what the lock guards, `sleep` an M's way to bed, `staff` the
//! changes to which Ps and Ms there are, and `stillness` the test for a standstill.

mod lists;
mod sleep;
mod staff;
mod stillness;

pub use lists::Sleeper;
pub use sleep::Call;
pub use stillness::Stillness;

use crate::sys::barrier;
use crate::sys::sync::{AtomicU64, AtomicUsize, CachePadded, Mutex, MutexGuard, Ordering::*, fence};
use crate::sys::time::Time;
use lists::Lists;

/// What the protocol needs from the rest of the scheduler.
pub trait Work {
    /// Whether a goroutine is in the global queue, a lane or any P's queue.
    fn is_queued(&self) -> bool;
    fn earliest_timer(&self) -> Time;
    fn has_descriptors(&self) -> bool;
    /// At a standstill: whether a goroutine waits for a descriptor.
    fn awaits_event(&self) -> bool;
    /// Sleeps in the poller if `may_wait` says so, which is asked when no interrupt can go astray any more. Returns
    /// whether it has pushed to the global queue.
    fn poll(&self, deadline: Time, may_wait: impl FnOnce() -> bool) -> bool;
    fn interrupt_poll(&self);
    /// Starts an M that spins on `processor`.
    fn start_thread(&self, processor: usize) -> bool;
    fn wake_monitor(&self);
}

/// `state`, from the low bits up.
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

pub struct Idle {
    /// Changed only by read-modify-writes. All but the count of spinners changes only under the lock.
    state: CachePadded<AtomicU64>,
    /// A copy of `Lists::serving`, for those who only look.
    serving: AtomicUsize,
    lists: Mutex<Lists>,
    max_threads: usize,
}

impl Idle {
    /// With `uses_caller`, one M is a thread that comes and goes, and is absent at first.
    pub fn new(procs: usize, max_threads: usize, uses_caller: bool) -> Self {
        let lists = Lists::new(procs, uses_caller);
        let state = CachePadded::new(AtomicU64::new(lists.serving() as u64 * IDLE_P));
        Self { state, serving: AtomicUsize::new(lists.serving()), lists: Mutex::new(lists), max_threads }
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        State(self.state.load(Relaxed))
    }

    pub fn threads(&self) -> usize {
        let lists = self.lists.lock();
        lists.threads + lists.berthed
    }

    /// After a push to the caller's own ring or `runnext`.
    #[inline(always)]
    pub fn notify_local(&self, work: &impl Work) {
        barrier::light();
        if self.state().wants_spinner() {
            self.wake_one(work);
        }
    }

    /// After a push to a shared queue, by anyone.
    #[inline]
    pub fn notify_global(&self, work: &impl Work) {
        fence(SeqCst);
        if self.state().wants_spinner() {
            self.wake_one(work);
        }
    }

    /// Sees to it that someone spins, if a P is idle.
    #[cold]
    pub fn wake_one(&self, work: &impl Work) {
        let mut lists = self.lists.lock();
        if !State(self.state.load(Acquire) & !STARVED).wants_spinner() || lists.is_closed {
            return;
        }
        let is_kept = lists.keeps_last_seat();
        if is_kept && !work.is_queued() && work.earliest_timer() == Time::NEVER && !work.has_descriptors() {
            return;
        }
        if is_kept || lists.asleep() == 0 && lists.threads >= self.max_threads {
            self.state.fetch_or(STARVED, AcqRel);
            return self.rouse_monitor(lists, work);
        }
        let processor = self.take_processor(&mut lists, SPINNER).expect("the state counts the list");
        let woken = lists.take_sleeper().map(|sleeper| lists.give(sleeper, Call::Spin(processor)));
        lists.threads += usize::from(woken.is_none());
        self.rouse_monitor(lists, work);
        match woken {
            Some(woken) => woken.wake(work),
            None if work.start_thread(processor) => {}
            None => {
                let mut lists = self.lists.lock();
                lists.threads -= 1;
                self.put_processor(&mut lists, processor, SPINNER);
                self.state.fetch_or(STARVED, AcqRel);
                self.rouse_monitor(lists, work);
            }
        }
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
    pub fn stop_spinning(&self, work: &impl Work) {
        let state = State(self.state.fetch_sub(SPINNER, AcqRel) - SPINNER);
        if !state.wants_spinner() {
            return;
        }
        fence(SeqCst);
        let others_run = state.held_processors() > 1;
        if others_run || work.is_queued() || self.needs_sentry(work) {
            self.wake_one(work);
        }
    }

    /// For an M that will neither search nor sleep here, though others may have counted on it.
    fn find_successor(&self, work: &impl Work) {
        fence(SeqCst);
        if self.state().held_processors() > 0 || work.is_queued() || self.needs_sentry(work) {
            self.wake_one(work);
        }
    }

    /// After adding a timer or a descriptor that its P's holder may not know of, or not get to.
    pub fn notify_timer(&self, work: &impl Work) {
        fence(SeqCst);
        if self.state().idle_processors() > 0 && self.needs_sentry(work) {
            self.wake_one(work);
        }
    }

    fn needs_sentry(&self, work: &impl Work) -> bool {
        let (earliest, has_descriptors) = (work.earliest_timer(), work.has_descriptors());
        (earliest != Time::NEVER || has_descriptors) && {
            let lists = self.lists.lock();
            earliest < lists.alarm() || has_descriptors && lists.post.is_none()
        }
    }

    /// For an M whose goroutine has no P and wants to go on.
    pub fn acquire(&self, work: &impl Work) -> Option<usize> {
        let mut lists = self.lists.lock();
        let processor = self.take_processor(&mut lists, 0)?;
        self.rouse_monitor(lists, work);
        Some(processor)
    }

    /// With a P that a goroutine has lost.
    pub fn hand_off(&self, work: &impl Work, processor: usize) {
        self.put_processor(&mut self.lists.lock(), processor, 0);
        self.wake_one(work);
    }

    /// A new spinner pays any wake-up that is owed.
    fn take_processor(&self, lists: &mut Lists, spinner: u64) -> Option<usize> {
        let processor = lists.processors.pop()?;
        lists.stirrings += 1;
        let paid = if spinner == 0 { 0 } else { self.state().0 & STARVED };
        self.state.fetch_add(HELD_P + spinner - IDLE_P - paid, AcqRel);
        Some(processor)
    }

    /// The caller, or the last spinner, looks for work next, which settles any wake-up that is owed.
    fn put_processor(&self, lists: &mut Lists, processor: usize, spinner: u64) -> State {
        let is_serving = processor < lists.serving();
        if is_serving { &mut lists.processors } else { &mut lists.retired }.push(processor);
        let change = HELD_P + spinner + (self.state().0 & STARVED) - u64::from(is_serving) * IDLE_P;
        State(self.state.fetch_sub(change, AcqRel) - change)
    }

    /// For the monitor. If this returns `true`, it may sleep until `Work::wake_monitor`.
    pub fn let_monitor_sleep(&self) -> bool {
        let mut lists = self.lists.lock();
        lists.is_monitor_dormant = self.state().held_processors() == 0 && !self.state().is_starved();
        lists.is_monitor_dormant
    }

    /// For the monitor, on waking: whether that was because something has stirred.
    pub fn is_monitor_wanted(&self) -> bool {
        !self.lists.lock().is_monitor_dormant
    }

    fn rouse_monitor(&self, mut lists: MutexGuard<Lists>, work: &impl Work) {
        let was_dormant = std::mem::take(&mut lists.is_monitor_dormant);
        drop(lists);
        if was_dormant {
            work.wake_monitor();
        }
    }

    /// Tells every M to end, now or when it next rests.
    pub fn close(&self, work: &impl Work) {
        let mut lists = self.lists.lock();
        lists.is_closed = true;
        while let Some(sleeper) = lists.take_sleeper() {
            lists.threads -= 1;
            lists.give(sleeper, Call::End).wake(work);
        }
    }
}
