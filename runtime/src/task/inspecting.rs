//! A handle's ways to look inside its runtime.

use super::goroutine::Goroutine;
use super::runtime::Handle;
use crate::inspect::{Dump, Entry, Metrics, States, Trace};
use std::io::{self, Write};
use std::path::Path;

impl Handle {
    /// What each goroutine is doing. Nothing is stopped for it: they are looked at one after another.
    ///
    /// ```
    /// let runtime = gmp::Runtime::new()?;
    /// let parked = runtime.spawn(gmp::park);
    /// while parked.goroutine().state() != gmp::State::Waiting {
    ///     gmp::yield_now();
    /// }
    /// let dump = runtime.dump();
    /// println!("{dump}");
    /// assert_eq!(dump.goroutines()[0].reason(), Some(gmp::Reason::Park));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn dump(&self) -> Dump {
        Dump::of(&self.0)
    }

    /// The same as [`dump`](Self::dump), with the [call stack](Entry::stack) of each goroutine that is parked. Those
    /// with different stacks are in different groups. On the [thread backend](crate::Backend::Threads) there are
    /// none, and the text says so.
    ///
    /// The dump wakes no goroutine, and does not change how any wait ends. A wake-up is delayed while that goroutine's
    /// stack is read, which takes some microseconds. The first call also loads the program's debug information.
    ///
    /// ```
    /// let runtime = gmp::Runtime::new()?;
    /// runtime.spawn(gmp::park);
    /// for goroutine in runtime.dump_with_stacks().goroutines() {
    ///     println!("{goroutine}");
    ///     goroutine.stack().into_iter().flatten().for_each(|frame| println!("    {frame}"));
    /// }
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn dump_with_stacks(&self) -> Dump {
        Dump::with_stacks(&self.0)
    }

    /// Its counters, read one after another while it runs. The cost does not depend on the number of goroutines.
    ///
    /// ```
    /// let runtime = gmp::Runtime::builder().procs(2).build()?;
    /// runtime.run(|| ());
    /// let metrics = runtime.metrics();
    /// assert_eq!((metrics.spawned, metrics.queues.len()), (1, 2));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn metrics(&self) -> Metrics {
        Metrics::of(&self.0)
    }

    /// Counts the runtime's goroutines in each state. The runtime keeps no such counters, so this looks at every
    /// goroutine.
    ///
    /// ```
    /// let runtime = gmp::Runtime::new()?;
    /// assert_eq!(runtime.run(|| runtime.states()).running, 1);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn states(&self) -> States {
        States::of(&self.0)
    }

    /// Starts to record which goroutine runs where, who wakes whom, steals and hand-offs. The first
    /// [`Trace::MAX_EVENTS`] are kept in memory, and [`Trace::stop`] writes them to `path`, as JSON that
    /// [Perfetto](https://ui.perfetto.dev) opens.
    ///
    /// A goroutine that is running already appears from its next call into the runtime.
    ///
    /// ```
    /// # let path = std::env::temp_dir().join(format!("gmp-{}.json", std::process::id()));
    /// let runtime = gmp::Runtime::new()?;
    /// let trace = runtime.start_trace(&path)?;
    /// runtime.run(|| gmp::go!(1 + 1).join().unwrap());
    /// assert_eq!(trace.stop()?.dropped, 0);
    /// # std::fs::remove_file(path)?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be created, or the runtime is being traced already.
    pub fn start_trace(&self, path: impl AsRef<Path>) -> io::Result<Trace> {
        Trace::to_file(&self.0, path.as_ref())
    }

    /// The same as [`start_trace`](Self::start_trace), for any writer and limit.
    ///
    /// ```
    /// let runtime = gmp::Runtime::new()?;
    /// let trace = runtime.start_trace_to(std::io::sink(), 10)?;
    /// runtime.run(|| (0..100).for_each(|_| gmp::go!(()).join().unwrap()));
    /// assert_eq!(trace.stop()?.events, 10);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `max_events` is 0, or the runtime is being traced already.
    pub fn start_trace_to(&self, out: impl Write + Send + 'static, max_events: usize) -> io::Result<Trace> {
        Trace::start(&self.0, max_events, || Ok(out))
    }
}

impl Entry {
    /// A handle to the goroutine, as it is now.
    pub fn goroutine(&self) -> Goroutine {
        Goroutine(self.seen.task.clone())
    }
}
