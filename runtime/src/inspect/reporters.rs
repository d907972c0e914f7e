//! Reports that nobody in the program asks for: on a signal, at intervals, and at its exit.
//!
//! The first two each have a thread of their own, so they work while every P is stuck, and a full stderr holds up
//! nothing else. Those serve all runtimes, and last as long as the process.

use super::{Metrics, States, Trace};
use crate::sched::{Scheduler, count_bystander};
use crate::sys::sync::Mutex;
use crate::sys::{self, env, no_thread};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

/// What a runtime that is about to start has been asked for.
pub struct Reporters {
    dumps_on_sigquit: bool,
    period: Option<Duration>,
}

impl Reporters {
    /// A setting comes before the environment.
    pub fn new(dumps_on_sigquit: Option<bool>) -> io::Result<Self> {
        let is_on = |text: &str| ["0", "1"].contains(&text).then_some(text == "1");
        let period = |text: &str| text.parse().ok().filter(|&count| count > 0).map(Duration::from_millis);
        Ok(Self {
            dumps_on_sigquit: dumps_on_sigquit.or(env::parse("GMP_DUMP_ON_SIGQUIT", "0 or 1", is_on)?).unwrap_or(false),
            period: env::parse("GMP_SCHEDTRACE", "a whole number of milliseconds, at least 1", period)?,
        })
    }

    pub fn begin(self, scheduler: &Arc<Scheduler>) -> io::Result<()> {
        if self.dumps_on_sigquit {
            dump_on_sigquit(scheduler)?;
        }
        self.period.map_or(Ok(()), |period| print_every(period, scheduler))
    }
}

/// One thread, and the runtimes that it reports on. `None` until it has started.
struct Reporter(Mutex<Option<Vec<Weak<Scheduler>>>>);

impl Reporter {
    /// The first time, `prepare` gives the thread's work.
    fn add<F>(&self, scheduler: &Arc<Scheduler>, name: &str, prepare: impl FnOnce() -> io::Result<F>) -> io::Result<()>
    where
        F: FnOnce() + Send + 'static,
    {
        let mut list = self.0.lock();
        if list.is_none() {
            thread::Builder::new().name(name.into()).spawn(prepare()?).map_err(no_thread)?;
            count_bystander();
        }
        let list = list.get_or_insert_default();
        list.retain(|other| other.strong_count() > 0);
        list.push(Arc::downgrade(scheduler));
        Ok(())
    }

    fn unfinished(&self) -> Vec<Arc<Scheduler>> {
        let mut all = Vec::from_iter(self.0.lock().iter().flatten().filter_map(Weak::upgrade));
        all.retain(|scheduler| !scheduler.is_finished());
        all
    }
}

fn print_every(period: Duration, scheduler: &Arc<Scheduler>) -> io::Result<()> {
    static REPORTER: Reporter = Reporter(Mutex::new(None));
    let start = Instant::now();
    let print = move || loop {
        thread::sleep(period);
        for scheduler in REPORTER.unfinished() {
            let (time, metrics, states) =
                (start.elapsed().as_millis(), Metrics::of(&scheduler), States::of(&scheduler));
            sys::report(format_args!("runtime {:?} at {time} ms: {metrics} {states}", scheduler.name));
        }
    };
    REPORTER.add(scheduler, "gmp-schedtrace", || Ok(print))
}

#[cfg(unix)]
fn dump_on_sigquit(scheduler: &Arc<Scheduler>) -> io::Result<()> {
    static REPORTER: Reporter = Reporter(Mutex::new(None));
    REPORTER.add(scheduler, "gmp-sigquit", || {
        let blame = |error| sys::blame(error, "cannot handle SIGQUIT");
        let mut signals = signal_hook::iterator::Signals::new([libc::SIGQUIT]).map_err(blame)?;
        Ok(move || {
            for _ in signals.forever() {
                for scheduler in REPORTER.unfinished() {
                    sys::report(format_args!("SIGQUIT: {}", super::Dump::with_stacks(&scheduler)));
                }
            }
        })
    })
}

#[cfg(not(unix))]
fn dump_on_sigquit(_: &Arc<Scheduler>) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "cannot dump on SIGQUIT, which only Unix has"))
}

/// Does what `GMP_TRACE` asks, for the default runtime. That is never shut down.
pub fn trace_until_exit(scheduler: &Scheduler) -> io::Result<()> {
    static TRACE: Mutex<Option<Trace>> = Mutex::new(None);

    extern "C" fn finish() {
        if !sys::fork::is_child() {
            // `exit` may have been called by a goroutine, which must not switch any more.
            crate::sched::current::as_plain_thread(|| drop(TRACE.lock().take()));
        }
    }

    unsafe extern "C" {
        /// It only stores the pointer, to a function that is safe to call.
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }

    let Some(mut path) = env::variable("GMP_TRACE") else { return Ok(()) };
    let blame = |error| sys::blame(error, "GMP_TRACE");
    // A child inherits the variable. The lock lasts until the process ends.
    let lock = std::fs::File::options().append(true).create(true).open(&path).ok();
    if lock.as_ref().is_some_and(|file| matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock))) {
        path.push(format!(".{}", std::process::id()));
    }
    *TRACE.lock() = Some(Trace::to_file(scheduler, path.as_ref()).map_err(blame)?);
    std::mem::forget(lock);
    if atexit(finish) == 0 { Ok(()) } else { Err(blame(io::ErrorKind::OutOfMemory.into())) }
}
