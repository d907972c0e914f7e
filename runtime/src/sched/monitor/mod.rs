//! The monitor (Go's sysmon): a thread without a P, which notices what the others are too busy or too stuck to.
//!
//! While any P is held it makes a round about once a millisecond, and far more often just after it has found a goroutine
//! blocked. In a round it ends time slices and takes Ps from goroutines that block (`preempt`), updates the coarse clock,
//! polls descriptors that have been neglected, starts the threads that have been asked for, and breaks a standstill at the
//! limit on threads (`rescue`). Once a second it gives back unused stacks.
//!
//! Once every P has been idle for a moment, the monitor sleeps until a P is taken or one of its chores is due. When a
//! closed scheduler's last goroutine has ended, however late that is, the monitor takes the scheduler apart. So no
//! stack is ever freed under a goroutine.

#![forbid(unsafe_code)]

pub mod preempt;
mod rescue;

use crate::fiber;
use crate::sched::goroutine::Task;
use crate::sched::idle::Work;
use crate::sched::policy::pick::TIMER_GRACE;
use crate::sched::shared::lease::TRIM;
use crate::sched::shared::{Scheduler, TaskRef};
use crate::sched::worker::threads;
use crate::sys::os_thread::{self, JoinHandle};
use crate::sys::parker::Parker;
use crate::sys::sync::{Arc, Mutex};
use crate::sys::time::Time;
use crate::sys::{clock, kernel};
use preempt::Preempter;
use rescue::Rescue;
use std::io;
use std::time::Duration;

/// The time between rounds doubles from the first to the second while no goroutine is found blocked. The kernel
/// makes a thread that has just run wait for a busy core, so needless rounds would delay the ones that matter.
const PERIOD: (Duration, Duration) = (Duration::from_micros(20), Duration::from_millis(1));
/// The time after a round that has found every P idle. A goroutine that blocks at some moment within it waits for the
/// monitor as long, on average, as one that has to wake it.
const IDLE_PERIOD: Duration = Duration::from_millis(2);
/// How long all Ps must be idle before the monitor sleeps, so that a trickle of work does not wake it each time.
const IDLE_BEFORE_SLEEP: Duration = Duration::from_millis(5);
/// The time between returns of unused stacks to the OS.
const SWEEP: Duration = Duration::from_secs(1);

/// Starts the monitor's thread. The scheduler was made with the parker's waker.
pub fn start(scheduler: &Scheduler, parker: Parker) -> io::Result<()> {
    let owner = scheduler.share();
    let thread = os_thread::spawn(format!("{}-monitor", scheduler.name), move || Monitor::new(&owner, parker).run())?;
    *scheduler.monitor_thread.lock() = Some(thread);
    Ok(())
}

struct Monitor<'a> {
    scheduler: &'a Scheduler,
    parker: Parker,
    preempter: Preempter,
    rescue: Rescue,
    reapers: Vec<JoinHandle<()>>,
    next_sweep: Time,
}

impl<'a> Monitor<'a> {
    fn new(scheduler: &'a Scheduler, parker: Parker) -> Self {
        let (preempter, rescue, reapers) = Default::default();
        Self { scheduler, parker, preempter, rescue, reapers, next_sweep: clock::now() + SWEEP }
    }

    fn run(mut self) {
        kernel::ask_for_short_slices();
        let scheduler = self.scheduler;
        let (mut period, mut last_busy) = (PERIOD.1, clock::now());
        while !scheduler.is_finished() {
            let now = scheduler.update_clock();
            period = if self.round(now) { PERIOD.0 } else { PERIOD.1.min(2 * period) };
            // The monitor's own requests must not end its next sleep. Whatever else it is woken for is read after this.
            self.parker.clear();
            let thread_error = threads::answer_requests(scheduler).err();
            let state = scheduler.idle.state();
            if state.held_processors() > 0 || state.is_starved() || thread_error.is_some() {
                last_busy = now;
            }
            self.rescue.round(scheduler, now, thread_error);
            if now - last_busy > IDLE_BEFORE_SLEEP && scheduler.idle.let_monitor_sleep() {
                self.sleep(now, last_busy);
                if !scheduler.idle.is_monitor_asleep() {
                    last_busy = clock::now();
                }
                continue;
            }
            fiber::trim_stale_pages();
            if last_busy < now && period == PERIOD.1 {
                self.parker.park_until(clock::now() + IDLE_PERIOD);
            } else {
                // With a P idle, the timer waiter sees to timers.
                let is_any_idle = state.idle_processors() > 0;
                let timer = if is_any_idle { Time::NEVER } else { scheduler.earliest_timer().max(now) + TIMER_GRACE };
                self.parker.park_precisely_until(timer.min(clock::now() + period));
            }
        }
        self.dismantle();
    }

    /// Returns whether a P was retaken from a goroutine that is blocked, as the next one may soon be.
    fn round(&mut self, now: Time) -> bool {
        let scheduler = self.scheduler;
        scheduler.chores.iter().for_each(|chore| chore.round(scheduler, now));
        if scheduler.earliest_timer() + TIMER_GRACE <= now || scheduler.idle.state().is_starved() {
            scheduler.idle.wake_one(scheduler);
        }
        scheduler.poll_if_neglected(now);
        if now >= self.next_sweep {
            self.sweep(now);
        }
        self.preempter.round(scheduler, now)
    }

    fn sleep(&self, now: Time, idle_since: Time) {
        let scheduler = self.scheduler;
        // The last goroutine may have ended since the loop looked, and nobody will say so.
        if scheduler.is_finished() {
            return;
        }
        self.trim_idle();
        let sweep = if scheduler.fibers.has_surplus() { self.next_sweep } else { Time::NEVER };
        let chores = scheduler.chores.iter().map(|chore| chore.before_sleep(scheduler, now, idle_since));
        let wake_at = chores.fold(sweep, Time::min);
        let mut next_trim = fiber::trim_stale_pages();
        while next_trim <= clock::now() && scheduler.idle.is_monitor_asleep() && !scheduler.is_finished() {
            next_trim = fiber::trim_stale_pages();
        }
        self.parker.park_until(wake_at.min(next_trim));
    }

    /// Gives back the tasks that idle Ps have cached, and the deep part of the spare stacks.
    fn trim_idle(&self) {
        drop(self.scheduler.idle.map_unheld(|processor| processor.local().tasks.take_tasks()));
        self.scheduler.fibers.trim_reserve();
    }

    fn sweep(&mut self, now: Time) {
        let scheduler = self.scheduler;
        self.next_sweep = now + SWEEP;
        scheduler.request_of_all(TRIM);
        self.trim_idle();
        self.reapers.retain(|reaper| !reaper.is_finished());
        let surplus = scheduler.fibers.take_surplus();
        if surplus.is_empty() {
            return;
        }
        // Their thread-locals' destructors are user code, which the monitor must not wait for.
        let (parcel, owner) = (Arc::new(Mutex::new(surplus)), scheduler.share());
        let theirs = parcel.clone();
        let retire = move || {
            let surplus = std::mem::take(&mut *theirs.lock());
            owner.fibers.retire(surplus);
        };
        match os_thread::spawn(format!("{}-reaper", scheduler.name), retire) {
            Ok(reaper) => self.reapers.push(reaper),
            Err(_) => scheduler.fibers.discard(parcel.lock().drain(..)),
        }
    }

    fn dismantle(self) {
        let scheduler = self.scheduler;
        threads::end_all(scheduler);
        scheduler.chores.iter().for_each(|chore| chore.finish());
        scheduler.fibers.retire(scheduler.fibers.take_all());
        for reaper in self.reapers {
            _ = reaper.join();
        }
    }
}

impl Scheduler {
    /// From now on no goroutine starts. Shows those that there are to `witness`, and then kills them.
    pub fn kill_all(&self, witness: impl FnOnce(&[TaskRef])) {
        self.phase.start_killing();
        let live = self.live();
        witness(&live);
        Task::kill_each(&live);
    }

    /// Whether all its threads have ended and its stacks are gone.
    pub fn is_dismantled(&self) -> bool {
        self.wake_monitor();
        let mut monitor = self.monitor_thread.lock();
        if let Some(ended) = monitor.take_if(|monitor| monitor.is_finished()) {
            ended.join().expect("the monitor does not panic");
        }
        monitor.is_none()
    }
}
