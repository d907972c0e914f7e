//! The caller's part. Goroutines run on a director's thread, so that one which blocks that thread is a failure and
//! not a hang: further directors then let the others run, and kill them, until the one in its way has let go.

use super::Explorer;
use super::failure::Failure;
use super::library;
use super::run::{Job, Progress, STEPS_EACH, describe};
use super::world::World;
use crate::fiber::StackSize;
use crate::sched::{Director, Fault, Scheduler};
use crate::sys::{self, sync::Mutex};
use crate::task::panic_hook;
use crate::wait;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

const LOOK: Duration = Duration::from_millis(100);
/// For how many looks in a row a step may be asleep in the kernel, and how much processor time it may use.
const MOST_BLOCKED_LOOKS: u32 = 20;
const MOST_CPU: Duration = Duration::from_secs(20);
/// For clearing up: the steps for one attempt, besides those for each goroutine, and the attempts at ending main.
const MOST_STEPS: u64 = 50_000;
const ATTEMPTS: u32 = 20;

/// Whether the program may refer to what the caller of `explore` will free.
#[derive(Clone, Copy, PartialEq)]
pub enum Borrows {
    Perhaps,
    Nothing,
}

const ADVICE: &str =
    "If the closure captures nothing, or is given to `Explorer::explore_owned`, this is returned as a failure";

/// # Safety
/// If `f` is said to borrow nothing, all that its calls can reach stays valid for ever.
pub unsafe fn supervise(settings: Explorer, runs: u64, f: &(dyn Fn() + Sync), borrows: Borrows) -> Result<(), Failure> {
    panic_hook::install();
    let scheduler = Scheduler::simulated(StackSize::DEFAULT, World::new(), wait::unwind_if_killed)
        .unwrap_or_else(|error| cannot_start(error));
    library::install();
    // SAFETY: once a director has started this does not unwind, and it returns only when it has taken the program back
    // and the main goroutine has ended, or needs nothing of the caller's. A director finishes without a failure only after
    // main has ended.
    let program = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(f) };
    let progress = Mutex::new(Progress::with(program));
    let job = Arc::new(Job { scheduler, settings, steps: 0.into(), progress, turn: Mutex::default() });
    let first =
        direct(&job, move |job, director| job.explore(director, runs)).unwrap_or_else(|error| cannot_start(error));
    let oversee = || {
        let has_stalled = watch(&job, &first);
        let (failure, main) = {
            let mut progress = job.progress.lock();
            progress.program = None;
            (progress.failure.take(), progress.main.take())
        };
        let Some(failure) = failure else { return Ok(()) };
        let mut directors = vec![first];
        let has_ended = || main.as_ref().is_none_or(|main| main.has_ended());
        let (mut has_reported, mut attempts) = (false, 0);
        loop {
            clear_up(&job, &mut directors, has_stalled);
            // What is left may stay stuck for long, and must not hold up other simulations.
            job.end_turn();
            attempts += u32::from(directors.is_empty());
            let is_abandoned = directors.is_empty() && attempts >= ATTEMPTS;
            if has_ended() || borrows == Borrows::Nothing && directors.is_empty() {
                return Err(failure);
            } else if is_abandoned {
                sys::fatal(format_args!(
                    "{failure}\nmain cannot be unwound, and may be borrowing from its caller. {ADVICE}"
                ));
            } else if !directors.is_empty() && !std::mem::replace(&mut has_reported, true) {
                sys::report(format_args!(
                    "{failure}\nwaiting for main to end, since it may be borrowing from its caller"
                ));
            }
        }
    };
    let outcome = crate::sched::blocking(|| without_unwinding(oversee));
    job.end_turn();
    // A `Handle` may have been kept. What that spawned once the job had counted its goroutines would outlive the
    // scheduler.
    job.scheduler.close();
    outcome
}

/// A director that unwound would pass for one that has succeeded, and a supervisor would end its loan too early.
fn without_unwinding<R>(work: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| sys::fatal(format_args!("a simulation has broken down")))
}

fn cannot_start(error: std::io::Error) -> ! {
    panic!("a simulation cannot start: {error}")
}

/// The receiver disconnects when the director has finished.
fn direct(job: &Arc<Job>, work: impl FnOnce(&Job, &Director) + Send + 'static) -> std::io::Result<Receiver<()>> {
    let (own, (at_work, finished)) = (job.clone(), mpsc::channel::<()>());
    job.scheduler
        .direct(move |director| (without_unwinding(|| work(&own, &director)), drop(at_work)).1)
        .map(|()| finished)
}

fn is_at_work(director: &Receiver<()>, after: Duration) -> bool {
    director.recv_timeout(after) == Err(RecvTimeoutError::Timeout)
}

/// Waits for the first director. Returns `true`, having failed the job, if it is stuck in one step.
fn watch(job: &Job, director: &Receiver<()>) -> bool {
    let (mut steps, mut blocked_looks, mut first_cpu) = (0, 0, None);
    let simulation = job.scheduler.simulation().expect("it is simulated");
    while is_at_work(director, LOOK) {
        let progress = job.steps.load(Relaxed) + World::of(simulation).library.pauses();
        let thread = job.scheduler.directed_thread();
        if std::mem::replace(&mut steps, progress) != steps || job.turn.lock().is_none() {
            (blocked_looks, first_cpu) = (0, thread.cpu_time());
        }
        blocked_looks = if thread.is_blocked().unwrap_or(true) { blocked_looks + 1 } else { 0 };
        let what = if blocked_looks > MOST_BLOCKED_LOOKS {
            "a call that blocks its thread"
        } else if thread.cpu_time().zip(first_cpu).is_some_and(|(now, then)| now.saturating_sub(then) > MOST_CPU) {
            "a loop that never calls into gmp"
        } else {
            continue;
        };
        simulation.fail(Fault::Uncontrolled(what.into()));
        let (kind, message) = describe(simulation, simulation.fault().expect("just set"));
        job.fail(kind, message);
        return true;
    }
    false
}

/// Ends all goroutines that can be ended, and leaves the directors that are stuck in one.
fn clear_up(job: &Arc<Job>, directors: &mut Vec<Receiver<()>>, has_stalled: bool) {
    let (end, mut last) = (job.steps.load(Relaxed) + MOST_STEPS + STEPS_EACH * job.scheduler.goroutines() as u64, None);
    while job.scheduler.goroutines() > 0 && last.replace(job.steps.load(Relaxed)) != last {
        directors.extend(direct(job, move |job, director| job.wind_up(director, has_stalled, end)));
        let mut steps = None;
        while steps.replace(job.steps.load(Relaxed)) != steps
            && directors.last().is_some_and(|newest| is_at_work(newest, LOOK))
        {}
        directors.retain(|director| is_at_work(director, LOOK));
    }
    directors.retain(|director| is_at_work(director, LOOK));
}
