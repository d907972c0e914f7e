//! A runtime's settings, and their checks.

use super::panic_hook;
use super::panic_policy::PanicPolicy;
use super::runtime::Runtime;
use crate::fiber::StackSize;
use crate::inspect::{self, reporters::Reporters};
use crate::sched::{DEFAULT_STACK_LIMIT, Hooks, MOST_PROCS, Modes, Scheduler, Settings};
use crate::sys::{env, interception, invalid};
use std::io;
use std::sync::Arc;

/// Settings for a [`Runtime`]; see [`Runtime::builder`].
#[derive(Clone, Debug, Default)]
#[must_use = "a builder starts nothing until `build`"]
pub struct RuntimeBuilder {
    procs: Option<usize>,
    name: Option<String>,
    stack_size: Option<usize>,
    max_threads: Option<usize>,
    max_goroutines: Option<usize>,
    stack_limit: Option<usize>,
    is_sealed: bool,
    uses_caller: bool,
    dumps_on_sigquit: Option<bool>,
    hooks: Hooks,
}

impl RuntimeBuilder {
    /// Sets the number of Ps, from 1 to 4096. A *P* is a permit that a worker thread takes in order to run goroutines,
    /// so this is how many goroutines normally run in parallel. The default is `GOMAXPROCS` if that is set. Otherwise
    /// it is the number of CPUs that the process may use, capped by the CPU quotas of its cgroups.
    ///
    /// It is not a limit on processor use: a goroutine that never yields goes on without a P.
    pub fn procs(mut self, procs: usize) -> Self {
        self.procs = Some(procs);
        self
    }

    /// What the runtime is called. Its threads are `NAME-0`, `NAME-1` and so on. The default is `gmp`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// The stack size of goroutines that do not [choose their own](crate::Builder::stack_size). The default is 1 MiB.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// How many worker threads there may be, blocked ones included, besides those that goroutines are pinned or
    /// locked to. The default is 10,000.
    ///
    /// At the limit, goroutines queue until a worker is free. All the workers might be waiting for a goroutine that is
    /// queued. So if no goroutine has made progress for a second, the runtime prints one warning and adds threads one
    /// at a time, up to twice the limit.
    pub fn max_threads(mut self, threads: usize) -> Self {
        self.max_threads = Some(threads);
        self
    }

    /// How many goroutines there may be at once, callbacks that are yet to start included. The default is no limit.
    ///
    /// At the limit [`Builder::spawn`](crate::Builder::spawn) fails, and [`go!`](crate::go) and the other forms
    /// without a `Result` panic. A scope or a [`JoinSet`](crate::JoinSet) reports it as the goroutine's failure.
    pub fn max_goroutines(mut self, goroutines: usize) -> Self {
        self.max_goroutines = Some(goroutines);
        self
    }

    /// How much [`stack::grow`](crate::stack::grow) may add to one goroutine's stack, in segments of at least
    /// 512 KiB. The default is 1 GiB, as it is for plain threads.
    pub fn stack_limit(mut self, bytes: usize) -> Self {
        self.stack_limit = Some(bytes);
        self
    }

    /// Promises that nothing outside the runtime will wake a goroutine that its [`run`](crate::Handle::run) depends on.
    /// The runtime then reports a deadlock even if the process has other threads. If the promise is broken, the worst
    /// that happens is a false report.
    pub fn sealed(mut self, is_sealed: bool) -> Self {
        self.is_sealed = is_sealed;
        self
    }

    /// Makes the thread that calls [`run`](crate::Handle::run) or [`shutdown`](Runtime::shutdown) run goroutines, as
    /// worker 0. By default that thread only waits. In `run` it starts the main goroutine, and works until that has
    /// ended. If goroutines are pinned or locked to the thread, the main goroutine starts on another worker.
    ///
    /// With one P, every goroutine runs on that thread, as long as none blocks, loops without yielding or is pinned.
    /// Between two calls, goroutines wait for the thread to come back. After a second, another worker runs them.
    ///
    /// Neither call can return while a goroutine is blocking the thread, even after a shutdown's limit.
    ///
    /// The caller only waits if it is itself a goroutine, or if another thread is worker 0 at that moment. It also only
    /// waits if goroutines that are pinned to worker 0 have run on another caller's thread and are still alive.
    ///
    /// ```
    /// # if gmp::Runtime::new()?.backend() == gmp::Backend::Threads { return Ok(()); }
    /// let runtime = gmp::Runtime::builder().procs(1).use_caller(true).build()?;
    /// let worker = runtime.run(|| gmp::go!(gmp::on_os_thread(|| std::thread::current().id())).join().unwrap());
    /// assert_eq!(worker, std::thread::current().id());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn use_caller(mut self, uses_caller: bool) -> Self {
        self.uses_caller = uses_caller;
        self
    }

    /// Has each worker thread call `hook` with its number before it runs a goroutine, as for setting its affinity.
    ///
    /// Workers start when they are needed. Those numbered from `procs` upwards are spares, which replace workers that
    /// are blocked or pinned to, and end when they are idle. The hook runs outside any goroutine. It must not wait for
    /// a goroutine, because goroutines may be waiting for this worker. If it panics, the worker goes on.
    pub fn on_worker_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.hooks.start = Some(Arc::new(hook));
        self
    }

    /// The same as [`on_worker_start`](Self::on_worker_start), after the thread's last goroutine.
    pub fn on_worker_stop(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.hooks.stop = Some(Arc::new(hook));
        self
    }

    /// What happens to a panic that nobody joins. By default it is printed, and the program goes on.
    pub fn unjoined_panics(mut self, policy: PanicPolicy) -> Self {
        if let PanicPolicy::Abort = policy {
            super::abort::prepare();
        }
        self.hooks.panic = Some(Arc::new(policy));
        self
    }

    /// Has each SIGQUIT (`Ctrl-\` at a terminal) print a [dump with stacks](crate::Handle::dump_with_stacks) to
    /// stderr, even while every P is stuck. The default is off, unless `GMP_DUMP_ON_SIGQUIT` is 1.
    ///
    /// From then on the signal no longer ends the process. A handler that was installed earlier is still called.
    pub fn dump_on_sigquit(mut self, dumps: bool) -> Self {
        self.dumps_on_sigquit = Some(dumps);
        self
    }

    /// Starts the runtime.
    ///
    /// # Errors
    /// If a setting is out of range, `GOMAXPROCS` or one of the `GMP_` variables is malformed, or the first threads
    /// or the first stack cannot be had. The message names the cause. `use_caller` is
    /// [`Unsupported`](io::ErrorKind::Unsupported) on the thread backend.
    pub fn build(self) -> io::Result<Runtime> {
        let settings = Settings {
            procs: match self.procs {
                Some(procs) => check_procs(procs)?,
                None => default_procs()?,
            },
            name: self.name.unwrap_or_else(|| "gmp".into()),
            stack_size: self.stack_size.map_or(Ok(StackSize::DEFAULT), StackSize::at_least)?,
            max_threads: self.max_threads.unwrap_or(10_000),
            max_goroutines: self.max_goroutines,
            stack_limit: self.stack_limit.unwrap_or(DEFAULT_STACK_LIMIT),
            hooks: self.hooks,
        };
        for (setting, value) in [("max_threads", self.max_threads), ("max_goroutines", self.max_goroutines)] {
            if value == Some(0) {
                return Err(invalid(format!("{setting} is 0; it must be at least 1")));
            }
        }
        if settings.name.contains('\0') {
            return Err(invalid(format!("the name {:?} has a NUL, which a thread's name cannot", settings.name)));
        }
        interception::start()?;
        let reporters = Reporters::new(self.dumps_on_sigquit)?;
        panic_hook::install();
        let chores = vec![
            #[cfg(intercept)]
            (Box::new(crate::wait::futex_table::Sweeper::new()) as _),
        ];
        let modes =
            Modes { uses_caller: self.uses_caller, is_sealed: self.is_sealed, list_stuck: inspect::list_stuck, chores };
        let runtime = Runtime::own(Scheduler::start(settings, modes)?);
        reporters.begin(&runtime.0).map(|()| runtime)
    }
}

fn default_procs() -> io::Result<usize> {
    let asked = env::parse("GOMAXPROCS", &valid_procs(), |text| text.parse().ok().and_then(in_range))?;
    Ok(asked.unwrap_or_else(|| usable_processors().min(MOST_PROCS)))
}

/// `num_cpus` reads the CPU quota of the process's own cgroup only. std reads those of its parents too.
fn usable_processors() -> usize {
    let within_quotas = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    num_cpus::get().min(within_quotas)
}

pub(super) fn check_procs(procs: usize) -> io::Result<usize> {
    in_range(procs).ok_or_else(|| invalid(format!("procs is {procs}; it must be {}", valid_procs())))
}

fn in_range(procs: usize) -> Option<usize> {
    (1..=MOST_PROCS).contains(&procs).then_some(procs)
}

fn valid_procs() -> String {
    format!("a whole number from 1 to {MOST_PROCS}")
}
