//! A trace, from its start to its file.

use super::{recorder, trace_file};
use crate::sched::Scheduler;
use crate::sys::time::Time;
use crate::sys::{self, clock, invalid};
use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

/// A recording that is under way. See [`Handle::start_trace`](crate::Handle::start_trace).
///
/// Dropping it stops it too, and prints any error.
#[must_use = "the trace stops when this is dropped"]
pub struct Trace {
    scheduler: Arc<Scheduler>,
    start: Time,
    /// Until it has stopped.
    out: Option<Box<dyn Write + Send>>,
}

/// What a [`Trace`] has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// Runs, wake-ups, steals and hand-offs in the file.
    pub events: usize,
    /// Those that came after the limit had been reached. The file gives this number too.
    pub dropped: usize,
}

impl Trace {
    /// The limit of [`Handle::start_trace`](crate::Handle::start_trace). An event takes about 80 bytes, and its
    /// goroutine's name, which is cut at 128.
    pub const MAX_EVENTS: usize = 1_000_000;

    /// `open` is called only once the trace is sure to start, so that a refusal destroys no file.
    pub(crate) fn start<W: Write + Send + 'static>(
        scheduler: &Scheduler,
        max_events: usize,
        open: impl FnOnce() -> io::Result<W>,
    ) -> io::Result<Self> {
        if max_events == 0 {
            return Err(invalid("max_events is 0; it must be at least 1".into()));
        }
        let start = clock::now();
        if !recorder::start(scheduler, max_events) {
            let message = format!("the runtime {:?} is being traced already", scheduler.name);
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
        }
        let out = open().inspect_err(|_| _ = recorder::stop(scheduler))?;
        Ok(Self { scheduler: scheduler.share(), start, out: Some(Box::new(out)) })
    }

    pub(crate) fn to_file(scheduler: &Scheduler, path: &Path) -> io::Result<Self> {
        let blame = |error| sys::blame(error, format_args!("cannot create the trace {path:?}"));
        Self::start(scheduler, Self::MAX_EVENTS, || File::create(path).map_err(blame))
    }

    /// Stops recording, and writes it all.
    ///
    /// # Errors
    /// If writing fails. The recording has stopped even so.
    pub fn stop(mut self) -> io::Result<Recorded> {
        self.finish().expect("only this and the destructor take the writer")
    }

    fn finish(&mut self) -> Option<io::Result<Recorded>> {
        let mut out = BufWriter::new(self.out.take()?);
        let (events, dropped) = recorder::stop(&self.scheduler);
        let recorded = Recorded { events: events.len(), dropped };
        let written = crate::sched::blocking(|| {
            trace_file::write(&mut out, &self.scheduler, self.start, events, dropped).and_then(|()| out.flush())
        });
        let blame = |error| sys::blame(error, "cannot write the trace");
        Some(written.map(|()| recorded).map_err(blame))
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.finish() {
            sys::report(format_args!("{error}"));
        }
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Trace").field("runtime", &self.scheduler.name).finish_non_exhaustive()
    }
}
