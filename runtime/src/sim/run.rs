//! What a director does: the runs themselves, and the clearing up after one that has failed.

use super::Explorer;
use super::failure::{Failure, FailureKind, name_goroutines};
use super::library;
use super::places::place_of_calls;
use super::strategy::Strategy;
use super::turn::Turn;
use super::world::World;
use crate::chan::probe::PATIENCE;
use crate::fiber::StackSize;
use crate::sched::modes::simulation::{GRACE, Simulation};
use crate::sched::{Candidate, Director, Fault, Scheduler, SpawnOptions, Taken, Task, TaskRef};
use crate::sys::clock;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::task::{self, JoinHandle, body::body};
use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// How many steps goroutines get to end by themselves, each time before they are pressed harder.
const ROUND: u64 = 10_000;

/// For clearing up: the steps that each goroutine adds to those.
pub const STEPS_EACH: u64 = 100;

/// Why a run has failed, and the first line of its report.
type Verdict = (FailureKind, String);

/// Whether there is a time that the clock could move to.
#[derive(Clone, Copy)]
pub enum Timers {
    None,
    Some,
}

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
            World::of(director.simulation).reset(director.simulation, seed);
            if let Err((kind, message)) = self.play(director, main, Strategy::new(seed)) {
                return self.fail(kind, message);
            }
            director.clean_up();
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

    fn play(&self, director: &Director, main: JoinHandle<()>, mut strategy: Strategy) -> Result<(), Verdict> {
        let (simulation, world) = (director.simulation, World::of(director.simulation));
        let check = || simulation.fault().map_or(Ok(()), |fault| Err(describe(simulation, fault)));
        let limit = self.settings.step_limit;
        // Timers before this time may fire though a goroutine is ready.
        let mut horizon = simulation.now() + self.settings.slack;
        let (mut steps, mut second_half, mut ended) = (0, None, 0);
        loop {
            let pick = |ready: &[Candidate]| {
                let (position, seed) = strategy.pick(ready);
                steps += 1;
                if steps > limit / 2 {
                    let (_, movers) = second_half.get_or_insert_with(|| (simulation.now(), BTreeSet::new()));
                    movers.insert(ready[position].id());
                }
                (position, seed)
            };
            if !self.step(director, horizon, pick) {
                let timers = if next_timer(director) == Time::NEVER { Timers::None } else { Timers::Some };
                if !world.library.notice_outside_wakes(timers) {
                    let goes_on = pass_time(director) || director.unfinished() == 0 && end_idle_tasks(director);
                    if !goes_on {
                        break;
                    }
                    horizon = simulation.now() + self.settings.slack;
                }
            }
            check()?;
            if let Some((since, movers)) = second_half.as_ref().filter(|_| steps > limit) {
                return Err(describe_overrun(director, limit, &main, *since, movers));
            }
            if main.goroutine().0.has_ended() && world.has_hosts() {
                let ended_now = director.scheduler.spawned() - director.scheduler.unfinished() as u64;
                if std::mem::replace(&mut ended, ended_now) != ended_now && simulation.is_main_group_done() {
                    self.stop_hosts(director);
                    break;
                }
            }
        }
        if director.scheduler.phase.is_killing() {
            // Later runs would pass without having started.
            simulation.fail(Fault::Uncontrolled("`Handle::stop`, which ends the runtime for good".into()));
        } else if director.goroutines() == 0 {
            check()?;
            // Only a shortage of memory or threads is left to keep it from starting.
            let refusal = main.join().err().filter(|error| !error.is_killed());
            return refusal.map_or(Ok(()), |error| Err((FailureKind::Panic, error.to_string())));
        }
        // In this order, since one that has ended since may have woken a goroutine.
        let unseen_thread = || (!library::is_simulated() && director.has_outside_thread()).then(Vec::new);
        if let Some(calls) = world.library.outside_thread().or_else(unseen_thread) {
            world.note_place(calls);
            simulation.fail(Fault::Uncontrolled("an outside thread, which a goroutine has started".into()));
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

    /// Runs a goroutine, or moves the clock to a timer that is due before `horizon`. Returns `false` if none is ready.
    fn step(&self, director: &Director, horizon: Time, pick: impl FnOnce(&[Candidate]) -> (usize, u64)) -> bool {
        let next = director.next_deadline().min(World::of(director.simulation).next_event());
        let count_and_pick = |ready: &[Candidate]| {
            self.steps.fetch_add(1, Relaxed);
            pick(ready)
        };
        let is_near = next < horizon || next <= director.simulation.now();
        match director.step(is_near.then_some(next), count_and_pick) {
            Taken::Goroutine => {}
            Taken::Clock(time) => pass_time_until(director, time),
            Taken::Nothing => return false,
        }
        true
    }

    /// Takes up to `most` steps whose order does not matter. Returns `false` if nothing is left to happen.
    fn play_on(&self, director: &Director, strategy: &mut Strategy, most: u64) -> bool {
        (0..most).all(|_| {
            self.step(director, Time(0), |ready| strategy.pick(ready))
                || director.goroutines() > 0 && pass_time(director)
        })
    }

    /// Ends a run that has passed, and has only hosts left.
    fn stop_hosts(&self, director: &Director) {
        crash_all_hosts(director);
        end_idle_tasks(director);
        // Each can use up its grace, with a timer before each step. So none leaves a timer for the next run to find.
        self.play_on(director, &mut Strategy::new(0), ROUND + 2 * u64::from(GRACE) * director.goroutines() as u64);
        if director.goroutines() > 0 {
            director.simulation.abandon();
        }
    }

    /// The first failure stays, and no run begins after it.
    pub fn fail(&self, kind: FailureKind, message: String) {
        let mut progress = self.progress.lock();
        if progress.program.take().is_some() {
            let failure =
                clock::outside(|| Failure::new(kind, message, progress.seed, progress.start, &self.scheduler));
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
        let mut play_on =
            || self.play_on(director, &mut strategy, ROUND.min(end.saturating_sub(self.steps.load(Relaxed))));
        if has_stalled {
            // The one that is stuck may be waiting for a result, which a killed goroutine would never give.
            play_on();
        }
        crash_all_hosts(director);
        director.scheduler.kill_all(|_| ());
        while play_on() && self.steps.load(Relaxed) < end {
            // Some may be polling, perhaps for a deadline, and never wait where a kill could reach them.
            director.insist();
            pass_time_until(director, director.simulation.now() + Duration::from_secs(7 * 24 * 3600));
        }
    }
}

/// When the next thing happens that a goroutine may be waiting for.
fn next_timer(director: &Director) -> Time {
    // The timer of a wait for a socket only stands for the event that may end it.
    let timer = Some(director.next_timer()).filter(|&time| time != PATIENCE).unwrap_or(Time::NEVER);
    timer.min(World::of(director.simulation).next_event())
}

/// Moves the clock to that, unless there is none.
fn pass_time(director: &Director) -> bool {
    let next = next_timer(director);
    if next != Time::NEVER {
        pass_time_until(director, next);
    }
    next != Time::NEVER
}

fn pass_time_until(director: &Director, time: Time) {
    director.pass_time_until(time);
    let world = World::of(director.simulation);
    if world.next_event() <= director.simulation.now() {
        world.change(director.simulation, |state| state.network.catch_up());
    }
}

/// For a run that is over. From now on their goroutines may go on to their ends.
fn crash_all_hosts(director: &Director) {
    let simulation = director.simulation;
    World::of(simulation)
        .change(simulation, |state| (1..state.hosts.len()).for_each(|group| state.network.crash(group)));
    simulation.stop_groups(|_| true);
    simulation.thaw();
}

/// Sliced tasks that are left idle are no leak, as at a shutdown. Returns whether there were any.
fn end_idle_tasks(director: &Director) -> bool {
    let has_any = director.goroutines() > director.unfinished();
    let live = if has_any { director.simulation.live() } else { Vec::new() };
    live.iter().filter(|task| task.is_resting() && Task::kill(task)).count() > 0
}

/// For a run that is too long. `movers` have taken steps in its second half, which began at `since`.
fn describe_overrun(
    director: &Director,
    limit: u64,
    main: &JoinHandle<()>,
    since: Time,
    movers: &BTreeSet<u64>,
) -> Verdict {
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

pub fn describe(simulation: &Simulation, fault: Fault) -> Verdict {
    match fault {
        Fault::Panic(message) => (FailureKind::Panic, message),
        Fault::Uncontrolled(what) => {
            let place = clock::outside(|| place_of_calls(&World::of(simulation).refused_calls()));
            let place = place.map(|place| format!(", {place}")).unwrap_or_default();
            (FailureKind::Uncontrolled, format!("a simulation cannot control {what}{place}"))
        }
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
