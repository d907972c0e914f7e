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
//! the queues. One of the two must see the other. A push to the global queue and the M's side use full fences. A
//! push to a P's own queue, the frequent case, uses only the light barrier, which a full fence does not pair with.
//! So an M that stops searching *while other Ps run* may miss such a push. It therefore leaves a spinner behind,
//! who will look again; and whoever ends that chain pays for the heavy barrier.

use crate::sys::sync::{Arc, AtomicUsize, CachePadded, Mutex, MutexGuard, Ordering::*, Thread, current_thread, fence};
use crate::sys::time::Time;
use crate::sys::{barrier, clock};
use std::collections::VecDeque;
use std::time::Duration;

/// What the protocol needs from the rest of the scheduler.
pub trait Work {
    /// Whether a goroutine is in the global queue or any P's.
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

/// How long an M beyond one for each P sleeps before it ends.
const LINGER: Duration = Duration::from_secs(2);

/// `state`, from the low bits up.
const IDLE_P: usize = 1;
const SPINNER: usize = 1 << 14;
/// A wake-up is owed, but there was no thread for it. The monitor keeps trying, so producers need not.
const STARVED: usize = 1 << 28;

pub const MOST_PROCS: usize = 4096;

#[derive(Clone, Copy)]
pub struct State(usize);

impl State {
    pub fn idle_processors(self) -> usize {
        self.0 % SPINNER
    }

    pub fn spinners(self) -> usize {
        self.0 % STARVED / SPINNER
    }

    pub fn is_starved(self) -> bool {
        self.0 & STARVED != 0
    }

    /// A P is idle, nobody spins and threads have not run out.
    #[inline(always)]
    fn wants_spinner(self) -> bool {
        (1..SPINNER).contains(&self.0)
    }
}

pub struct Idle {
    /// Changed only by read-modify-writes. All but the count of spinners changes only under the lock.
    state: CachePadded<AtomicUsize>,
    lists: Mutex<Lists>,
    procs: usize,
    max_threads: usize,
}

#[derive(Default)]
struct Lists {
    processors: Vec<usize>,
    /// The latest is last, and is woken first, so that spare threads get to time out.
    sleepers: VecDeque<Arc<Sleeper>>,
    sentry: Option<(Arc<Sleeper>, Time)>,
    /// Its holder is also among the sleepers or the sentry, until it is given a gift.
    post: Option<Arc<Sleeper>>,
    threads: usize,
    /// How often a P has been taken.
    takings: u64,
    is_monitor_dormant: bool,
    is_closed: bool,
}

/// An M's bed.
pub struct Sleeper {
    thread: Thread,
    /// A P's index or one of the constants below. Filled under the lock, by whoever takes the sleeper off its list.
    gift: AtomicUsize,
}

const NOTHING: usize = usize::MAX;
const DISMISSED: usize = usize::MAX - 1;

impl Sleeper {
    pub fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { thread: current_thread(), gift: AtomicUsize::new(NOTHING) })
    }

    fn wake(&self, work: &impl Work, has_post: bool) {
        if has_post { work.interrupt_poll() } else { self.thread.unpark() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stillness {
    /// Something runs, or will.
    Moving,
    UnlessOutsiders,
    Certain,
}

impl Idle {
    pub fn new(procs: usize, max_threads: usize) -> Self {
        let lists = Mutex::new(Lists { processors: (0..procs).rev().collect(), ..Lists::default() });
        Self { state: CachePadded::new(AtomicUsize::new(procs * IDLE_P)), lists, procs, max_threads }
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        State(self.state.load(Relaxed))
    }

    pub fn threads(&self) -> usize {
        self.lists.lock().threads
    }

    /// After a push to the caller's own ring or `runnext`.
    #[inline(always)]
    pub fn notify_local(&self, work: &impl Work) {
        barrier::light();
        if self.state().wants_spinner() {
            self.wake_one(work);
        }
    }

    /// After a push to the global queue, by anyone.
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
        let sleeper = lists.sleepers.pop_back().or_else(|| lists.take_sentry());
        if sleeper.is_none() && lists.threads >= self.max_threads {
            self.state.fetch_or(STARVED, AcqRel);
            return self.rouse_monitor(lists, work);
        }
        let processor = self.take_processor(&mut lists, SPINNER).expect("the state counts the list");
        match &sleeper {
            Some(sleeper) => sleeper.gift.store(processor, Release),
            None => lists.threads += 1,
        }
        let has_post = sleeper.as_ref().is_some_and(|sleeper| lists.has_post(sleeper));
        self.rouse_monitor(lists, work);
        match sleeper {
            Some(sleeper) => sleeper.wake(work, has_post),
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
        let may = 2 * state.spinners() < self.procs - state.idle_processors();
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
        let others_run = self.procs - state.idle_processors() > 1;
        if others_run || work.is_queued() || self.needs_sentry(work) {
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

    /// For an M whose goroutine has lost its P and wants to go on.
    pub fn acquire(&self, work: &impl Work) -> Option<usize> {
        let mut lists = self.lists.lock();
        let processor = self.take_processor(&mut lists, 0)?;
        self.rouse_monitor(lists, work);
        Some(processor)
    }

    /// For the monitor, with a P that it has retaken.
    pub fn hand_off(&self, work: &impl Work, processor: usize) {
        self.put_processor(&mut self.lists.lock(), processor, 0);
        self.wake_one(work);
    }

    /// For an M that has found nothing: gives up its P and sleeps. Returns the P with which it gets up, as a spinner,
    /// or `None` if the thread is to end.
    pub fn rest(&self, work: &impl Work, me: &Arc<Sleeper>, processor: usize, was_spinning: bool) -> Option<usize> {
        let mut lists = self.lists.lock();
        let state = self.put_processor(&mut lists, processor, if was_spinning { SPINNER } else { 0 });
        if lists.is_closed {
            lists.threads -= 1;
            return None;
        }
        // Pairs with `notify_global` and `notify_timer`.
        fence(SeqCst);
        // Under the lock, this sees every timer of every idle P, and of every M without one.
        let alarm = work.earliest_timer();
        let has_post = lists.post.is_none() && work.has_descriptors();
        if has_post {
            lists.post = Some(me.clone());
        }
        let deadline = if alarm < lists.alarm() {
            // The former sentry's alarm will ring for nothing, which is cheaper than waking it now.
            let former = lists.sentry.replace((me.clone(), alarm));
            former.into_iter().for_each(|(sleeper, _)| lists.list(sleeper));
            alarm
        } else {
            self.lie_down(&mut lists, me)
        };
        drop(lists);

        if state.spinners() == 0 {
            if state.idle_processors() < self.procs {
                barrier::heavy();
            }
            if work.is_queued() {
                self.wake_one(work);
            }
        }
        self.sleep(work, me, deadline, has_post)
    }

    /// For an M with neither a P nor a goroutine. If no P is idle, each will see this M's timers when it rests.
    pub fn report(&self, work: &impl Work, me: &Arc<Sleeper>) -> Option<usize> {
        let mut lists = self.lists.lock();
        if lists.is_closed {
            lists.threads -= 1;
            return None;
        }
        if let Some(processor) = self.take_processor(&mut lists, SPINNER) {
            self.rouse_monitor(lists, work);
            return Some(processor);
        }
        let deadline = self.lie_down(&mut lists, me);
        drop(lists);
        self.sleep(work, me, deadline, false)
    }

    /// Joins the sleepers, and returns when to think of retiring.
    fn lie_down(&self, lists: &mut Lists, me: &Arc<Sleeper>) -> Time {
        lists.list(me.clone());
        self.linger(lists)
    }

    fn linger(&self, lists: &Lists) -> Time {
        if lists.threads > self.procs { clock::now() + LINGER } else { Time::NEVER }
    }

    fn sleep(&self, work: &impl Work, me: &Arc<Sleeper>, mut deadline: Time, has_post: bool) -> Option<usize> {
        let (mut has_lingered, has_no_gift) = (false, || me.gift.load(Acquire) == NOTHING);
        while has_no_gift() {
            let has_queued = has_post && work.poll(deadline, has_no_gift);
            if !has_queued && if has_post { clock::now() < deadline } else { clock::park_until(deadline) } {
                continue;
            }
            let mut lists = self.lists.lock();
            if me.gift.load(Relaxed) != NOTHING {
                break;
            }
            let is_sentry = lists.sentry.as_ref().is_some_and(|(sentry, _)| Arc::ptr_eq(sentry, me));
            // If no P is idle, each will see the queue and the timers when it rests.
            if (is_sentry || has_queued)
                && let Some(processor) = self.take_processor(&mut lists, SPINNER)
            {
                lists.strike(me);
                lists.post.take_if(|_| has_post);
                self.rouse_monitor(lists, work);
                return Some(processor);
            }
            if has_queued {
                continue;
            }
            if is_sentry {
                lists.sentry = None;
                lists.list(me.clone());
            } else if has_lingered && lists.threads > self.procs {
                lists.strike(me);
                lists.threads -= 1;
                if lists.post.take_if(|_| has_post).is_some() {
                    drop(lists);
                    self.wake_one(work);
                }
                return None;
            }
            (deadline, has_lingered) = (self.linger(&lists), true);
        }
        if has_post {
            self.lists.lock().post = None;
        }
        Some(me.gift.swap(NOTHING, Acquire)).filter(|&gift| gift != DISMISSED)
    }

    /// A new spinner pays any wake-up that is owed.
    fn take_processor(&self, lists: &mut Lists, spinner: usize) -> Option<usize> {
        let processor = lists.processors.pop()?;
        lists.takings += 1;
        let paid = if spinner == 0 { 0 } else { self.state().0 & STARVED };
        self.state.fetch_add(spinner.wrapping_sub(IDLE_P + paid), AcqRel);
        Some(processor)
    }

    /// The caller, or the last spinner, looks for work next, which settles any wake-up that is owed.
    fn put_processor(&self, lists: &mut Lists, processor: usize, spinner: usize) -> State {
        lists.processors.push(processor);
        let change = IDLE_P.wrapping_sub(spinner + (self.state().0 & STARVED));
        State(self.state.fetch_add(change, AcqRel).wrapping_add(change))
    }

    /// For the monitor. If this returns `true`, it may sleep until `Work::wake_monitor`.
    pub fn let_monitor_sleep(&self) -> bool {
        let mut lists = self.lists.lock();
        lists.is_monitor_dormant = lists.processors.len() == self.procs && !self.state().is_starved();
        lists.is_monitor_dormant
    }

    /// For the monitor, on waking: whether that was because a P has been taken.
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

    /// Whether nothing will ever run again. `is_alone` is given the number of Ms, and says that no other thread can
    /// wake a goroutine.
    ///
    /// The scheduler must stand still both before and after that is asked, and not have moved in between. Before, or
    /// a goroutine could start a thread that is not counted; after, since a thread may have woken one and then ended.
    pub fn stillness(&self, work: &impl Work, is_alone: impl FnOnce(usize) -> bool) -> Stillness {
        let standstill = || {
            let lists = self.lists.lock();
            let asleep = lists.sleepers.len() + usize::from(lists.sentry.is_some());
            let is_idle = lists.processors.len() == self.procs && asleep == lists.threads;
            let is_still = is_idle && !work.is_queued() && work.earliest_timer() == Time::NEVER && !work.awaits_event();
            is_still.then_some((lists.takings, asleep))
        };
        let Some(before) = standstill() else { return Stillness::Moving };
        if is_alone(before.1) && standstill() == Some(before) { Stillness::Certain } else { Stillness::UnlessOutsiders }
    }

    /// Tells every M to end, now or when it next rests.
    pub fn close(&self, work: &impl Work) {
        let mut lists = self.lists.lock();
        lists.is_closed = true;
        let sentry = lists.take_sentry();
        for sleeper in std::mem::take(&mut lists.sleepers).into_iter().chain(sentry) {
            lists.threads -= 1;
            sleeper.gift.store(DISMISSED, Release);
            sleeper.wake(work, lists.has_post(&sleeper));
        }
    }
}

impl Lists {
    fn has_post(&self, sleeper: &Arc<Sleeper>) -> bool {
        self.post.as_ref().is_some_and(|holder| Arc::ptr_eq(holder, sleeper))
    }

    /// The post's holder is woken last.
    fn list(&mut self, sleeper: Arc<Sleeper>) {
        if self.has_post(&sleeper) { self.sleepers.push_front(sleeper) } else { self.sleepers.push_back(sleeper) }
    }

    /// Takes off the lists one who is on them.
    fn strike(&mut self, sleeper: &Arc<Sleeper>) {
        if self.sentry.take_if(|(sentry, _)| Arc::ptr_eq(sentry, sleeper)).is_none() {
            let place = self.sleepers.iter().position(|listed| Arc::ptr_eq(listed, sleeper));
            self.sleepers.remove(place.expect("a sleeper without a gift is listed"));
        }
    }

    /// Whoever spins next takes over its duty.
    fn take_sentry(&mut self) -> Option<Arc<Sleeper>> {
        self.sentry.take().map(|(sentry, _)| sentry)
    }

    fn alarm(&self) -> Time {
        self.sentry.as_ref().map_or(Time::NEVER, |(_, alarm)| *alarm)
    }
}
