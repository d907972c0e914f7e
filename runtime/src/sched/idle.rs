//! Spinning, sleeping and waking: how work never waits while a P is idle, and threads are seldom woken for nothing.
//!
//! **Spinners.** An M that runs out of work first searches, keeping its P. While anyone spins, new work wakes nobody.
//! If nobody does and a P is idle, it wakes one M, which starts as a spinner. The last spinner to stop takes over the
//! duty of all who skipped a wake-up on its account: it looks at every queue once more, and wakes a successor if
//! there is cause.
//!
//! **The sentry.** One sleeping M at most has an alarm: it sleeps until the earliest timer. This is the poller's
//! place, since one wait can serve timers and descriptors both.
//!
//! **The watch.** Go wakes a thread for each goroutine that is put in `runnext`, though that one usually runs on the
//! waker's P a moment later. Here the sentry, while other Ps run, may promise to look again within 200 µs. Only while
//! that promise stands does a `runnext` push skip the wake-up.
//!
//! **Barriers.** A producer publishes and then reads `state`; an M that stops searching writes `state` and then reads
//! the queues. One of the two must see the other. A push to the global queue and the M's side use full fences. A
//! push to a P's own queue, the frequent case, uses only the light barrier, which a full fence does not pair with.
//! So an M that stops searching *while other Ps run* may miss such a push. It therefore leaves a spinner or a watch
//! behind, who will look again; and whoever ends that chain pays for the heavy barrier.

use crate::sys::sync::{Arc, AtomicUsize, CachePadded, Mutex, MutexGuard, Ordering::*, Thread, current_thread, fence};
use crate::sys::time::Time;
use crate::sys::{barrier, clock};
use std::collections::VecDeque;
use std::time::Duration;

/// What the protocol needs from the rest of the scheduler.
pub trait Work {
    /// Whether a goroutine is in the global queue or any ring, or, if asked, in any `runnext`.
    fn is_queued(&self, with_runnext: bool) -> bool;
    fn earliest_timer(&self) -> Time;
    /// Starts an M that spins on `processor`.
    fn start_thread(&self, processor: usize) -> bool;
    fn wake_monitor(&self);
}

/// How long an M beyond one for each P sleeps before it ends.
const LINGER: Duration = Duration::from_secs(2);

/// `state`, from the low bits up.
const IDLE_P: usize = 1;
const SPINNER: usize = 1 << 14;
const WATCHED: usize = 1 << 28;
/// A wake-up is owed, but there was no thread for it. The monitor keeps trying, so producers need not.
const STARVED: usize = 1 << 29;

pub const MOST_PROCS: usize = 4096;

#[derive(Clone, Copy)]
pub struct State(usize);

impl State {
    pub fn idle_processors(self) -> usize {
        self.0 % SPINNER
    }

    pub fn spinners(self) -> usize {
        self.0 % WATCHED / SPINNER
    }

    pub fn is_starved(self) -> bool {
        self.0 & STARVED != 0
    }

    fn is_watched(self) -> bool {
        self.0 & WATCHED != 0
    }

    /// A P is idle, nobody spins and threads have not run out. `ignored` names flags that do not count.
    #[inline(always)]
    fn wants_spinner(self, ignored: usize) -> bool {
        (1..SPINNER).contains(&(self.0 & !ignored))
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
    threads: usize,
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
}

/// An M gets up as a spinner with this P.
pub struct Woken {
    pub processor: usize,
    /// By its own alarm, as the sentry.
    pub by_alarm: bool,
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

    /// After a push to the caller's own `runnext`.
    #[inline(always)]
    pub fn notify_runnext(&self, work: &impl Work) {
        barrier::light();
        if self.state().wants_spinner(0) {
            self.wake_one(work);
        }
    }

    /// After a push to the caller's own ring.
    #[inline(always)]
    pub fn notify_local(&self, work: &impl Work) {
        barrier::light();
        if self.state().wants_spinner(WATCHED) {
            self.wake_one(work);
        }
    }

    /// After a push to the global queue, by anyone.
    #[inline]
    pub fn notify_global(&self, work: &impl Work) {
        fence(SeqCst);
        if self.state().wants_spinner(WATCHED) {
            self.wake_one(work);
        }
    }

    /// Sees to it that someone spins, if a P is idle.
    #[cold]
    pub fn wake_one(&self, work: &impl Work) {
        let mut lists = self.lists.lock();
        let state = State(self.state.load(Acquire));
        if !state.wants_spinner(WATCHED | STARVED) || lists.is_closed {
            return;
        }
        let sleeper = lists.sleepers.pop_back().or_else(|| self.relieve_sentry(&mut lists));
        if sleeper.is_none() && lists.threads >= self.max_threads {
            self.state.fetch_or(STARVED, AcqRel);
            return self.rouse_monitor(lists, work);
        }
        let processor = self.take_processor(&mut lists, SPINNER).expect("the state counts the list");
        match &sleeper {
            Some(sleeper) => sleeper.gift.store(processor, Release),
            None => lists.threads += 1,
        }
        self.rouse_monitor(lists, work);
        match sleeper {
            Some(sleeper) => sleeper.thread.unpark(),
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
        if !state.wants_spinner(WATCHED) {
            return;
        }
        fence(SeqCst);
        let others_run = self.procs - state.idle_processors() > 1;
        if (others_run && !state.is_watched()) || work.is_queued(!state.is_watched()) || self.needs_sentry(work) {
            self.wake_one(work);
        }
    }

    /// After adding a timer that its P's holder may not know of, or not get to.
    pub fn notify_timer(&self, work: &impl Work) {
        fence(SeqCst);
        if self.state().idle_processors() > 0 && self.needs_sentry(work) {
            self.wake_one(work);
        }
    }

    fn needs_sentry(&self, work: &impl Work) -> bool {
        let earliest = work.earliest_timer();
        earliest != Time::NEVER && earliest < self.lists.lock().alarm()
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

    /// For an M that has found nothing: gives up its P and sleeps. With `watch`, it offers to keep the watch and look
    /// again at that time. Returns `None` if the thread is to end.
    pub fn rest(
        &self,
        work: &impl Work,
        me: &Arc<Sleeper>,
        processor: usize,
        was_spinning: bool,
        watch: Option<Time>,
    ) -> Option<Woken> {
        let mut lists = self.lists.lock();
        let others_run = lists.processors.len() + 1 < self.procs;
        let watch = watch.filter(|_| others_run && !self.state().is_watched());
        if watch.is_some() {
            self.state.fetch_or(WATCHED, AcqRel);
        }
        let state = self.put_processor(&mut lists, processor, if was_spinning { SPINNER } else { 0 });
        if lists.is_closed {
            lists.threads -= 1;
            return None;
        }
        // Under the lock, this sees every timer of every idle P, and of every M without one.
        let alarm = work.earliest_timer().min(watch.unwrap_or(Time::NEVER));
        let deadline = if alarm < lists.alarm() {
            // The former sentry's alarm will ring for nothing, which is cheaper than waking it now.
            let former = lists.sentry.replace((me.clone(), alarm));
            lists.sleepers.extend(former.map(|(sleeper, _)| sleeper));
            alarm
        } else {
            self.lie_down(&mut lists, me)
        };
        drop(lists);

        if state.spinners() == 0 {
            if others_run && !state.is_watched() {
                barrier::heavy()
            } else {
                fence(SeqCst)
            }
            if work.is_queued(!state.is_watched()) {
                self.wake_one(work);
            }
        }
        self.sleep(work, me, deadline)
    }

    /// For an M with neither a P nor a goroutine. If no P is idle, each will see this M's timers when it rests.
    pub fn report(&self, work: &impl Work, me: &Arc<Sleeper>) -> Option<Woken> {
        let mut lists = self.lists.lock();
        if lists.is_closed {
            lists.threads -= 1;
            return None;
        }
        if let Some(processor) = self.take_processor(&mut lists, SPINNER) {
            self.rouse_monitor(lists, work);
            return Some(Woken { processor, by_alarm: false });
        }
        let deadline = self.lie_down(&mut lists, me);
        drop(lists);
        self.sleep(work, me, deadline)
    }

    /// Joins the sleepers, and returns when to think of retiring.
    fn lie_down(&self, lists: &mut Lists, me: &Arc<Sleeper>) -> Time {
        lists.sleepers.push_back(me.clone());
        self.linger(lists)
    }

    fn linger(&self, lists: &Lists) -> Time {
        if lists.threads > self.procs { clock::now() + LINGER } else { Time::NEVER }
    }

    fn sleep(&self, work: &impl Work, me: &Arc<Sleeper>, mut deadline: Time) -> Option<Woken> {
        let mut has_lingered = false;
        loop {
            match me.gift.load(Acquire) {
                NOTHING => {}
                DISMISSED => return None,
                processor => {
                    me.gift.store(NOTHING, Relaxed);
                    return Some(Woken { processor, by_alarm: false });
                }
            }
            if clock::park_until(deadline) {
                continue;
            }
            let mut lists = self.lists.lock();
            if me.gift.load(Relaxed) != NOTHING {
                continue;
            }
            if lists.sentry.as_ref().is_some_and(|(sentry, _)| Arc::ptr_eq(sentry, me)) {
                // The watch ends and a spinner begins under one hold of the lock, so no `wake_one` sees neither.
                self.relieve_sentry(&mut lists);
                if let Some(processor) = self.take_processor(&mut lists, SPINNER) {
                    self.rouse_monitor(lists, work);
                    return Some(Woken { processor, by_alarm: true });
                }
                lists.sleepers.push_back(me.clone());
            } else if has_lingered && lists.threads > self.procs {
                let place = lists.sleepers.iter().position(|sleeper| Arc::ptr_eq(sleeper, me));
                lists.sleepers.remove(place.expect("a sleeper without a gift is listed"));
                lists.threads -= 1;
                return None;
            }
            (deadline, has_lingered) = (self.linger(&lists), true);
        }
    }

    /// The caller takes an idle P as a spinner next, if there is one, and so takes over the sentry's duties.
    fn relieve_sentry(&self, lists: &mut Lists) -> Option<Arc<Sleeper>> {
        let (sentry, _) = lists.sentry.take()?;
        self.state.fetch_and(!WATCHED, AcqRel);
        Some(sentry)
    }

    /// A new spinner pays any wake-up that is owed.
    fn take_processor(&self, lists: &mut Lists, spinner: usize) -> Option<usize> {
        let processor = lists.processors.pop()?;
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

    /// Tells every M to end, now or when it next rests.
    pub fn close(&self) {
        let mut lists = self.lists.lock();
        lists.is_closed = true;
        let sentry = self.relieve_sentry(&mut lists);
        for sleeper in std::mem::take(&mut lists.sleepers).into_iter().chain(sentry) {
            lists.threads -= 1;
            sleeper.gift.store(DISMISSED, Release);
            sleeper.thread.unpark();
        }
    }
}

impl Lists {
    fn alarm(&self) -> Time {
        self.sentry.as_ref().map_or(Time::NEVER, |(_, alarm)| *alarm)
    }
}
