//! Child processes that end with a [`Context`].
//!
//! ```
//! use gmp::{Context, process};
//! use std::{io::ErrorKind, process::Command, time::Duration};
//!
//! let output = process::output(&Context::background(), Command::new("echo").arg("hello"))?;
//! assert_eq!(output.stdout, b"hello\n");
//!
//! let (context, _cancel) = Context::background().with_timeout(Duration::from_millis(10));
//! let error = process::output(&context, Command::new("sleep").arg("3600")).unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::TimedOut);
//! # std::io::Result::Ok(())
//! ```

use crate::context::{Context, OnCancel};
use crate::net::{self, Pollable};
use crate::signal::Signal;
use crate::sys::sync::Mutex;
use crate::{blocking, sched};
use std::ffi::c_int;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Output, Stdio};
use std::sync::Arc;

/// Starts `command`, and kills the process with `SIGKILL` when `context` is cancelled, whether or not anyone waits.
///
/// If the process leads a group, as after [`process_group(0)`](std::os::unix::process::CommandExt::process_group),
/// the whole group is killed. That reaches what a shell has started.
///
/// # Errors
/// Those of [`Command::spawn`], and the context's cause if it is cancelled already. A [simulation](crate::sim)
/// refuses the call.
#[track_caller]
pub fn spawn(context: &Context, command: &mut Command) -> io::Result<Child> {
    sched::refuse_in_simulation("a child process")?;
    context.check()?;
    // A kill must not come between the start and the `Child`.
    let _no_kill = crate::defer_kill();
    let mut started = blocking(|| command.spawn())?;
    let (stdin, stdout, stderr) = (started.stdin.take(), started.stdout.take(), started.stderr.take());
    let process = Arc::new(Process { id: started.id(), state: Mutex::new(State { child: started, is_reaped: false }) });
    // From here on an error drops the `Child`, which kills the process.
    let mut child = Child { stdin: None, stdout: None, stderr: None, process, context: context.clone(), killer: None };
    child.stdin = stdin.map(Pollable::new).transpose()?;
    child.stdout = stdout.map(Pollable::new).transpose()?;
    child.stderr = stderr.map(Pollable::new).transpose()?;
    let process = child.process.clone();
    child.killer = Some(context.on_cancel(move || process.kill()));
    Ok(child)
}

/// [Spawns](spawn) `command` with its output and error streams set to pipes, and
/// [collects them](Child::wait_with_output). Unlike [`Command::output`], it leaves the input as [`spawn`] does, which is
/// inherited by default.
#[track_caller]
pub fn output(context: &Context, command: &mut Command) -> io::Result<Output> {
    spawn(context, command.stdout(Stdio::piped()).stderr(Stdio::piped()))?.wait_with_output()
}

/// A process that [`spawn`] has started. Unlike std's `Child`, dropping it kills the process and waits for its end.
///
/// ```
/// use std::io::Write;
/// use std::process::{Command, Stdio};
///
/// let mut command = Command::new("sort");
/// let mut child = gmp::process::spawn(&gmp::Context::background(), command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
/// child.stdin.as_mut().unwrap().write_all(b"b\na\n")?;
/// assert_eq!(child.wait_with_output()?.stdout, b"a\nb\n");
/// # std::io::Result::Ok(())
/// ```
pub struct Child {
    /// The process's input, if that is a pipe.
    pub stdin: Option<Pollable<ChildStdin>>,
    /// Its output, if that is a pipe.
    pub stdout: Option<Pollable<ChildStdout>>,
    /// Its error stream, if that is a pipe.
    pub stderr: Option<Pollable<ChildStderr>>,
    process: Arc<Process>,
    context: Context,
    killer: Option<OnCancel>,
}

impl Child {
    /// The process's id.
    pub fn id(&self) -> u32 {
        self.process.id
    }

    /// Sends a signal to the process alone, such as [`Signal::Terminate`] to ask it to stop. It does nothing once the
    /// process has ended.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        self.process.unless_reaped(|id| send(id, signal.number()))
    }

    /// Kills the process as a cancellation would. It does nothing once the process has been waited for.
    pub fn kill(&self) -> io::Result<()> {
        self.process.kill()
    }

    /// The exit status, if the process has ended.
    ///
    /// # Errors
    /// The context's cause, if the process was killed and the context is cancelled.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let Some(status) = self.process.try_wait()? else { return Ok(None) };
        self.stop_killer();
        if status.signal() == Some(libc::SIGKILL) {
            self.context.check()?;
        }
        Ok(Some(status))
    }

    /// Closes the process's input, and waits for it to end. On Linux that parks the goroutine; elsewhere it is a
    /// [`blocking`] call.
    ///
    /// # Errors
    /// As for [`try_wait`](Self::try_wait).
    #[track_caller]
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        self.process.await_end()?;
        Ok(self.try_wait()?.expect("it has ended"))
    }

    /// Closes the process's input, reads both of its pipes to their ends, and [waits](Self::wait).
    ///
    /// # Errors
    /// The context's cause, even if another process that has inherited the pipes still holds them open.
    #[track_caller]
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        fn read_all(context: &Context, pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            if let Some(mut pipe) = pipe {
                net::with_context(context, || pipe.read_to_end(&mut bytes))?;
            }
            Ok(bytes)
        }
        self.stdin = None;
        let (context, stdout, stderr) = (&self.context, self.stdout.take(), self.stderr.take());
        let (stdout, stderr) = crate::scope(|scope| {
            let stderr = scope.spawn(|| read_all(context, stderr));
            (read_all(context, stdout), stderr.join().map_err(io::Error::other).flatten())
        });
        Ok(Output { stdout: stdout?, stderr: stderr?, status: self.wait()? })
    }

    fn stop_killer(&mut self) {
        if let Some(killer) = self.killer.take() {
            killer.stop();
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop_killer();
        // A process that has changed its user cannot be killed, and so is not waited for.
        if self.process.kill().is_ok() {
            self.process.block_until_end();
        }
    }
}

impl std::fmt::Debug for Child {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Child").field("id", &self.id()).finish_non_exhaustive()
    }
}

/// A process's id can be reused once it has been reaped. So it is reaped and signalled only under the lock, which
/// nobody holds while waiting.
struct Process {
    id: u32,
    state: Mutex<State>,
}

struct State {
    child: process::Child,
    is_reaped: bool,
}

impl Process {
    fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        let mut state = self.state.lock();
        let status = state.child.try_wait();
        // An error means that something else has reaped it.
        state.is_reaped = !matches!(status, Ok(None));
        status
    }

    /// Calls `action` with the id, unless the process has been reaped.
    fn unless_reaped(&self, action: impl FnOnce(libc::pid_t) -> io::Result<()>) -> io::Result<()> {
        let state = self.state.lock();
        if state.is_reaped { Ok(()) } else { action(self.id.cast_signed()) }
    }

    fn kill(&self) -> io::Result<()> {
        // A group with this id can only be one that the process has made. The process may since have left it.
        self.unless_reaped(|id| {
            _ = send(-id, libc::SIGKILL);
            send(id, libc::SIGKILL)
        })
    }

    #[track_caller]
    fn await_end(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Pid, PidfdFlags, pidfd_open};
            let id = Pid::from_raw(self.id.cast_signed()).expect("a child's id is positive");
            // If the process has been reaped and the id is another's by now, the first attempt still succeeds.
            if let Ok(end) = pidfd_open(id, PidfdFlags::empty()).map_err(io::Error::from).and_then(Pollable::new) {
                return end.read_with(|_| self.try_wait()?.map(drop).ok_or(io::ErrorKind::WouldBlock.into()));
            }
        }
        self.block_until_end();
        Ok(())
    }

    fn block_until_end(&self) {
        while matches!(self.try_wait(), Ok(None)) {
            // SAFETY: all zeros are a valid `siginfo_t`, which the call fills.
            blocking(|| unsafe {
                libc::waitid(libc::P_PID, self.id as _, &mut std::mem::zeroed(), libc::WEXITED | libc::WNOWAIT)
            });
        }
    }
}

fn send(target: libc::pid_t, signal: c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    if unsafe { libc::kill(target, signal) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
