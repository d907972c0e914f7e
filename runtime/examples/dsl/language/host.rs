//! Runs one script in a runtime of its own, and ends it whatever it does.

use super::ast::Program;
use super::eval::ReadyCall;
use super::goroutines::{self, Role};
use super::parser::parse;
use super::source::{Error, Source};
use super::value::Value;
use super::variable::Variable;
use super::whereabouts::Whereabouts;
use gmp::chan::{self, Sender};
use gmp::sync::{Mutex, Semaphore};
use gmp::{Handle, Runtime};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, mem, thread};

/// How many goroutines may read from disk at once. Each takes a thread and a descriptor.
const DISK_USERS: usize = 32;
/// For each goroutine: room for a million calls, each from inside a few statements.
const STACK_LIMIT: usize = 2 << 30;
/// Added to the grace for each live goroutine, since even a willing one takes time to end.
const GRACE_FOR_EACH: Duration = Duration::from_micros(50);

pub struct Options {
    /// What the script's `args()` returns.
    pub arguments: Vec<String>,
    /// `None` is the runtime's default.
    pub procs: Option<usize>,
    pub max_goroutines: usize,
    pub timeout: Option<Duration>,
    /// How long the `defer`s of the goroutines that are stopped may take.
    pub grace: Duration,
    /// Turn them off only to measure their cost: a loop without them cannot be stopped.
    pub checkpoints: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            arguments: Vec::new(),
            procs: None,
            max_goroutines: 1_000_000,
            timeout: None,
            grace: Duration::from_millis(250),
            checkpoints: true,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Finished,
    Failed,
    Deadlocked,
    TimedOut,
}

pub struct Outcome {
    pub ending: Ending,
    /// Lines for the script's author. It is empty if all went well.
    pub report: String,
}

/// What a script's goroutines share.
pub struct Script {
    pub program: Program,
    pub globals: Vec<Variable>,
    pub options: Options,
    pub whereabouts: Whereabouts,
    /// These two are not statics, because no other runtime may wake a sealed one's goroutines.
    pub output: Mutex<()>,
    pub disk: Semaphore,
    /// The first one counts.
    verdict: OnceLock<Result<(), Error>>,
    /// It is closed once there is a verdict.
    running: Sender<()>,
}

impl Script {
    pub fn finish(&self) {
        self.conclude(|| Ok(()));
    }

    pub fn fail(&self, error: &Error) {
        self.conclude(|| Err(error.clone()));
    }

    fn conclude(&self, verdict: impl FnOnce() -> Result<(), Error>) {
        self.verdict.get_or_init(verdict);
        self.running.close();
    }
}

/// # Errors
/// Only the host's own trouble. A script's is in the outcome.
pub fn run(source: &Source, options: Options) -> io::Result<Outcome> {
    let failed = |error: &Error| (Ending::Failed, source.point(error.at, &format!("error: {}", error.message)));
    let program = match parse(source.text()) {
        Ok(program) => program,
        Err(error) => return Ok(Outcome { ending: Ending::Failed, report: failed(&error).1 }),
    };
    let runtime = build_runtime(&options)?;
    let (running, concluded) = chan::bounded(0);
    let script = Arc::new(Script {
        globals: program.globals.iter().map(|global| Variable::new(global.initial.clone())).collect(),
        program,
        options,
        whereabouts: Whereabouts::default(),
        output: Mutex::new(()),
        disk: Semaphore::new(DISK_USERS),
        verdict: OnceLock::new(),
        running,
    });

    // A deadlock kills the goroutine of `try_run`. That one only stands by, so all the script's are still where they
    // wait when the report is made, and no `defer` can keep `try_run` from returning.
    let mut alarm = None;
    let stood_by = runtime.try_run(|| {
        alarm = script.options.timeout.map(|timeout| Alarm::set(runtime.handle(), timeout)).transpose()?;
        let main = ReadyCall { at: 0, callee: Value::closure(script.program.main, Vec::new()), arguments: Vec::new() };
        goroutines::start(script.clone(), main, Role::Main)?;
        _ = concluded.recv();
        io::Result::Ok(())
    });

    let (ending, mut report) = match (alarm.and_then(Alarm::cancel), stood_by) {
        (Some(timeout), _) => (Ending::TimedOut, format!("error: the script was stopped after {timeout:?}\n")),
        (None, Ok(started)) => match started.map(|()| script.verdict.wait())? {
            Ok(()) => (Ending::Finished, String::new()),
            Err(error) => failed(error),
        },
        (None, Err(error)) => match error.deadlock() {
            Some(deadlock) => (Ending::Deadlocked, script.whereabouts.describe_deadlock(source, deadlock)),
            None => return Err(io::Error::other(error)),
        },
    };

    let live = u32::try_from(runtime.metrics().goroutines).unwrap_or(u32::MAX);
    if let Err(leftovers) = runtime.stop(script.options.grace.saturating_add(GRACE_FOR_EACH * live)) {
        report += &script.whereabouts.describe_leftovers(source, &leftovers);
        // Dropping it would wait for them once more.
        mem::forget(runtime);
    }
    Ok(Outcome { ending, report })
}

fn build_runtime(options: &Options) -> io::Result<Runtime> {
    // The one more is the goroutine that stands by.
    let goroutines = options.max_goroutines.saturating_add(1);
    let builder = Runtime::builder().name("script").sealed(true).stack_limit(STACK_LIMIT).max_goroutines(goroutines);
    match options.procs {
        Some(procs) => builder.procs(procs).build(),
        None => builder.build(),
    }
}

/// Stops a runtime at a timeout. It is a plain thread, because while a timer of the runtime's own is pending no
/// deadlock is certain, and because a goroutine would have to queue behind the script's.
struct Alarm {
    cancel: mpsc::Sender<()>,
    thread: thread::JoinHandle<Option<Duration>>,
}

impl Alarm {
    fn set(runtime: Handle, timeout: Duration) -> io::Result<Self> {
        let (cancel, cancelled) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || {
            let is_due = cancelled.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
            is_due.then_some(timeout).inspect(|_| _ = runtime.stop(Duration::ZERO))
        })?;
        Ok(Self { cancel, thread })
    }

    /// The timeout, if it had already passed.
    fn cancel(self) -> Option<Duration> {
        drop(self.cancel);
        self.thread.join().expect("the alarm does not panic")
    }
}
