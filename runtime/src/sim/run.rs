//! What a director does: the runs themselves, and the clearing up after one that has failed.

use super::Explorer;
use super::failure::{Failure, FailureKind};
use super::strategy::Strategy;
use crate::fiber::StackSize;
use crate::sched::{Birth, Fault, Record, Scheduler, Shared, Stage};
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use crate::task::{self, JoinHandle, body::body};
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Program = &'static (dyn Fn() + Sync);

/// What the supervisor and its directors share.
pub struct Job {
    pub scheduler: Arc<Scheduler>,
    pub settings: Explorer,
    /// Of all runs and directors.
    pub steps: AtomicU64,
    pub progress: Mutex<Progress>,
}

#[derive(Default)]
pub struct Progress {
    /// It is borrowed. Once it has been taken from here, only `main` can still be using it.
    pub program: Option<Program>,
    pub main: Option<Shared>,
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
    pub fn explore(&self, stage: &Stage, runs: u64) {
        for seed in (0..runs).map(|run| self.settings.first_seed.wrapping_add(run)) {
            let Some(main) = self.begin(stage, seed) else { return };
            if let Err((kind, message)) = self.play(stage, main, Strategy::new(seed)) {
                return self.fail(kind, message);
            }
        }
    }

    fn begin(&self, stage: &Stage, seed: u64) -> Option<JoinHandle<()>> {
        let mut progress = self.progress.lock();
        let program = progress.program?;
        (progress.seed, progress.start) = (seed, stage.reset());
        // It has no site, so that a replay's report is the same to the letter.
        let birth = Birth::new(Location::caller(), body::<Program, ()>, Some("main".into()));
        // SAFETY: the body is for a `Program`, and the supervisor lends that until `progress.main` has ended.
        let (Ok(main) | Err(main)) = unsafe {
            task::launch(stage.scheduler, Birth { site: None, stack_size: Some(StackSize::MAIN), ..birth }, program)
        };
        progress.main = Some(main.goroutine().0.clone());
        Some(main)
    }

    fn play(&self, stage: &Stage, main: JoinHandle<()>, mut strategy: Strategy) -> Result<(), (FailureKind, String)> {
        let check = || stage.simulation.fault().map_or(Ok(()), |fault| Err(describe(fault)));
        let limit = self.settings.step_limit;
        let end = self.steps.load(Relaxed).saturating_add(limit);
        while self.step(stage, &mut strategy) || stage.scheduler.unfinished() == 0 && end_idle_tasks(stage) {
            check()?;
            if self.steps.load(Relaxed) > end {
                let after = if main.is_finished() { ", though main has returned" } else { "" };
                return Err((FailureKind::StepLimit, format!("the run goes on after {limit} steps{after}")));
            }
        }
        if stage.scheduler.goroutines() == 0 {
            // Only a shortage of memory or threads is left to keep it from starting.
            let refusal = main.join().err().filter(|error| !error.is_killed());
            return refusal.map_or(Ok(()), |error| Err((FailureKind::Panic, error.to_string())));
        }
        // In this order, since one that has ended since may have woken a goroutine.
        if stage.has_outside_thread() {
            stage.simulation.fail(Fault::Uncontrolled("an outside thread, which a goroutine has started".into()));
        }
        check()?;
        Err(match main.is_finished() {
            false => {
                (FailureKind::Deadlock, "deadlock: all goroutines wait, and outside threads are not waited for".into())
            }
            true => (
                FailureKind::Leak,
                "main has returned, and goroutines wait for ever: a leak, or a deadlock among them".into(),
            ),
        })
    }

    fn step(&self, stage: &Stage, strategy: &mut Strategy) -> bool {
        let pick =
            |count, id_at: &dyn Fn(usize) -> u64| (strategy.pick(count, id_at), self.steps.fetch_add(1, Relaxed)).0;
        stage.step(pick) || stage.pass_time()
    }

    /// The first failure stays, and no run begins after it.
    pub fn fail(&self, kind: FailureKind, message: String) {
        let mut progress = self.progress.lock();
        if progress.program.take().is_some() {
            progress.failure = Some(Failure::new(kind, message, progress.seed, progress.start, &self.scheduler));
        }
    }

    /// Takes steps until there are none, or the job has taken `end` in all.
    pub fn play_out(&self, stage: &Stage, end: u64) {
        let mut strategy = Strategy::new(0);
        while self.steps.load(Relaxed) < end && self.step(stage, &mut strategy) {}
    }
}

/// Sliced tasks that are left idle are no leak, as at a shutdown. Returns whether there were any.
fn end_idle_tasks(stage: &Stage) -> bool {
    let idle = if stage.scheduler.goroutines() > 0 { stage.scheduler.live() } else { Vec::new() };
    idle.iter().filter(|task| Record::kill(task)).count() > 0
}

pub fn describe(fault: Fault) -> (FailureKind, String) {
    match fault {
        Fault::Panic(message) => (FailureKind::Panic, message),
        Fault::Uncontrolled(what) => (FailureKind::Uncontrolled, format!("a simulation cannot control {what}")),
    }
}

/// No director is left.
impl Drop for Job {
    fn drop(&mut self) {
        if self.scheduler.goroutines() == 0 {
            _ = self.scheduler.direct(|stage| stage.strike());
        } else {
            // They never run again, and still point to it.
            self.scheduler.close();
            std::mem::forget(self.scheduler.clone());
        }
    }
}
