//! What a director does: the runs themselves, and the clearing up after one that has failed.

use super::Explorer;
use super::failure::{Failure, FailureKind, name_goroutines};
use super::strategy::Strategy;
use super::turn::Turn;
use crate::fiber::StackSize;
use crate::sched::{Candidate, Director, Fault, Scheduler, SpawnOptions, Taken, Task, TaskRef};
use crate::sys::clock;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::task::{self, JoinHandle, body::body};
use crate::wait;
use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// How many steps goroutines get to end by themselves, each time before they are pressed harder.
const ROUND: u64 = 10_000;

type Program = &'static (dyn Fn() + Sync);

/// What the supervisor and its directors share.
pub struct Job {
    pub scheduler: Arc<Scheduler>,
    pub settings: Explorer,
    /// Of all runs and directors.
    pub steps: AtomicU64,
    pub progress: Mutex<Progress>,
    /// `None` while the job waits for its turn, and once it has ended.
    pub turn: Mutex<Option<Turn>>,
}

#[derive(Default)]
pub struct Progress {
    /// It is borrowed. Once it has been taken from here, only `main` can still be using it.
    pub program: Option<Program>,
    pub main: Option<TaskRef>,
    seed: u64,
    start: Time,
    pub failure: Option<Failure>,
}

impl Progress {
    pub fn with(program: Program) -> Self {
        Self { program: Some(program), ..Self::default() }
    }
}

impl Job {
    pub fn explore(&self, director: &Director, runs: u64) {
        for seed in (0..runs).map(|run| self.settings.first_seed.wrapping_add(run)) {
            self.await_turn();
            let Some(main) = self.begin(director, seed) else { return };
            if let Err((kind, message)) = self.play(director, main, Strategy::new(seed)) {
                return self.fail(kind, message);
            }
        }
    }

    fn await_turn(&self) {
        let kept = self.turn.lock().take_if(|turn| turn.has_time_left());
        let turn = kept.unwrap_or_else(|| {
            self.end_turn();
            Turn::wait()
        });
        *self.turn.lock() = Some(turn);
    }

    pub fn end_turn(&self) {
        self.turn.lock().take();
    }

    fn begin(&self, director: &Director, seed: u64) -> Option<JoinHandle<()>> {
        let mut progress = self.progress.lock();
        let program = progress.program?;
        clock::begin_simulated_run();
        (progress.seed, progress.start) = (seed, director.reset());
        // It has no site, so that a replay's report is the same to the letter.
        let options = SpawnOptions::new(Location::caller(), body::<Program, ()>, Some("main".into()));
        // SAFETY: the body is for a `Program`, and the supervisor lends that until `progress.main` has ended.
        let (Ok(main) | Err(main)) = unsafe {
            task::launch(
                director.scheduler,
                SpawnOptions { site: None, stack_size: Some(StackSize::MAIN), ..options },
                program,
            )
        };
        progress.main = Some(main.goroutine().0.clone());
        Some(main)
    }

    fn play(
        &self,
        director: &Director,
        main: JoinHandle<()>,
        mut strategy: Strategy,
    ) -> Result<(), (FailureKind, String)> {
        let check = || director.simulation.fault().map_or(Ok(()), |fault| Err(describe(fault)));
        let limit = self.settings.step_limit;
        let mut horizon = self.horizon(director);
        let (mut steps, mut second_half) = (0, None);
        while self.step(director, &mut horizon, |ready| {
            let (position, seed) = strategy.pick(ready);
            steps += 1;
            if steps > limit / 2 {
                let (_, movers) = second_half.get_or_insert_with(|| (director.simulation.now(), BTreeSet::new()));
                movers.insert(ready[position].id());
            }
            (position, seed)
        }) || director.scheduler.unfinished() == 0 && end_idle_tasks(director)
        {
            check()?;
            if let Some((since, movers)) = second_half.as_ref().filter(|_| steps > limit) {
                return Err(describe_overrun(director, limit, &main, *since, movers));
            }
        }
        if director.scheduler.phase.is_killing() {
            // Later runs would pass without having started.
            return Err(describe(Fault::Uncontrolled("`Handle::stop`, which ends the runtime for good".into())));
        } else if director.scheduler.goroutines() == 0 {
            // Only a shortage of memory or threads is left to keep it from starting.
            let refusal = main.join().err().filter(|error| !error.is_killed());
            return refusal.map_or(Ok(()), |error| Err((FailureKind::Panic, error.to_string())));
        }
        // In this order, since one that has ended since may have woken a goroutine.
        if director.has_outside_thread() {
            director.simulation.fail(Fault::Uncontrolled("an outside thread, which a goroutine has started".into()));
        }
        check()?;
        Err(match main.is_finished() {
            false => (
                FailureKind::Deadlock,
                "deadlock: all goroutines wait (a simulation waits for no outside thread)".into(),
            ),
            true => (
                FailureKind::Leak,
                "main has returned, and goroutines wait for ever: a leak, or a deadlock among them".into(),
            ),
        })
    }

    /// The time before which timers may fire though a goroutine is ready.
    fn horizon(&self, director: &Director) -> Time {
        director.simulation.now() + self.settings.slack
    }

    /// Runs a goroutine or moves the clock. Returns `false` if neither can be done.
    fn step(&self, director: &Director, horizon: &mut Time, pick: impl FnOnce(&[Candidate]) -> (usize, u64)) -> bool {
        let near = Some(director.next_deadline()).filter(|next| next < horizon);
        let count_and_pick = |ready: &[Candidate]| {
            self.steps.fetch_add(1, Relaxed);
            pick(ready)
        };
        match director.step(near, count_and_pick) {
            Taken::Goroutine => {}
            Taken::Clock(time) => director.pass_time_until(time),
            Taken::Nothing if director.next_timer() == Time::NEVER => return false,
            Taken::Nothing => {
                director.pass_time_until(director.next_timer());
                *horizon = self.horizon(director);
            }
        }
        true
    }

    /// The first failure stays, and no run begins after it.
    pub fn fail(&self, kind: FailureKind, message: String) {
        let mut progress = self.progress.lock();
        if progress.program.take().is_some() {
            let failure = Failure::new(kind, message, progress.seed, progress.start, &self.scheduler);
            self.scheduler
                .simulation()
                .iter()
                .for_each(|simulation| simulation.set_failure_report(failure.to_string()));
            progress.failure = Some(failure);
        }
    }

    /// Kills all goroutines, and takes steps until there are none or the job has taken `end` in all.
    pub fn wind_up(&self, director: &Director, has_stalled: bool, end: u64) {
        let mut strategy = Strategy::new(0);
        let mut play_on = || {
            let end = end.min(self.steps.load(Relaxed) + ROUND);
            (self.steps.load(Relaxed)..end).all(|_| self.step(director, &mut Time(0), |ready| strategy.pick(ready)))
        };
        if has_stalled {
            // The one that is stuck may be waiting for a result, which a killed goroutine would never give.
            play_on();
        }
        director.scheduler.kill_all(|_| ());
        while play_on() && self.steps.load(Relaxed) < end {
            // Some may be polling, perhaps for a deadline, and never wait where a kill could reach them.
            director.insist(wait::unwind_if_killed);
            director.pass_time_until(director.simulation.now() + Duration::from_secs(7 * 24 * 3600));
        }
    }
}

/// Sliced tasks that are left idle are no leak, as at a shutdown. Returns whether there were any.
fn end_idle_tasks(director: &Director) -> bool {
    let idle = if director.scheduler.goroutines() > 0 { director.scheduler.live() } else { Vec::new() };
    idle.iter().filter(|task| Task::kill(task)).count() > 0
}

/// For a run that is too long. `movers` have taken steps in its second half, which began at `since`.
fn describe_overrun(
    director: &Director,
    limit: u64,
    main: &JoinHandle<()>,
    since: Time,
    movers: &BTreeSet<u64>,
) -> (FailureKind, String) {
    let has_clock_moved = since != director.simulation.now();
    let goroutines = Vec::from_iter(director.scheduler.snapshot());
    let (kind, mut text) = if main.is_finished() && has_clock_moved {
        let woken = Vec::from_iter(goroutines.iter().map(|seen| seen.task.id()).filter(|id| movers.contains(id)));
        let woken = if woken.is_empty() { "new goroutines".into() } else { name_goroutines(&woken) };
        (FailureKind::Leak, format!("main has returned, and timers still wake {woken} after {limit} steps: a leak"))
    } else {
        let after = if main.is_finished() { ", though main has returned" } else { "" };
        (FailureKind::StepLimit, format!("the run goes on after {limit} steps{after}"))
    };
    // While others go on, no deadlock is certain.
    let waiters = goroutines.iter().filter(|seen| seen.wait.is_some()).map(|seen| seen.task.id());
    let stuck = Vec::from_iter(waiters.filter(|id| !movers.contains(id)));
    if !stuck.is_empty() {
        text += &format!("\nwaiting for half of those or longer, perhaps in a deadlock: {}", name_goroutines(&stuck));
    }
    if !has_clock_moved {
        text += "\nthe clock stands still: it moves far only when all wait, and a goroutine that polls never does";
    }
    (kind, text)
}

pub fn describe(fault: Fault) -> (FailureKind, String) {
    match fault {
        Fault::Panic(message) => (FailureKind::Panic, message),
        Fault::Uncontrolled(what) => (FailureKind::Uncontrolled, format!("a simulation cannot control {what}")),
    }
}

/// No director is left, and the supervisor has closed the scheduler, so no goroutine is added.
impl Drop for Job {
    fn drop(&mut self) {
        _ = self.scheduler.direct(|director| director.dismantle());
        if self.scheduler.goroutines() > 0 {
            // They never run again, and still point to it.
            std::mem::forget(self.scheduler.clone());
        }
    }
}
