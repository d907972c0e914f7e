//! Runs one child within limits of time and memory.
//!
//! Memory is watched, not capped with `setrlimit`: those limits count address space, of which Go and every runtime
//! with stacks reserve far more than they touch.

use std::io;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::options::Options;
use crate::results::Gap;
use crate::workload::Workload;
use crate::{child, memory, wrappers};

/// Seldom enough not to disturb the child, often enough that it cannot touch much memory in between.
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// The child's figure for `size` operations, or why there is none. The outer error is the runner's own trouble.
pub fn measure(command: Command, workload: Workload, size: u64, options: &Options) -> io::Result<Result<f64, Gap>> {
    let mut command = wrappers::wrap(command, options);
    die_with_parent(&mut command);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot start {}: {error}", command.get_program().display())))?;
    if let Some(gap) = watch(&mut child, workload, options)? {
        child.kill()?;
        child.wait()?;
        return Ok(Err(gap));
    }

    let output = child.wait_with_output()?;
    if !output.status.success() {
        eprintln!("the child ended with {}", output.status);
        return Ok(Err(Gap::Fails));
    }
    let output = String::from_utf8_lossy(&output.stdout);
    Ok(match output.lines().next().unwrap_or_default() {
        child::UNSUPPORTED => Err(Gap::Unsupported),
        figure if options.count.is_some() && figure.parse::<f64>().is_ok() => {
            wrappers::count(&output).map(|count| count / size as f64).ok_or(Gap::Unsupported)
        }
        figure => figure.parse().map_err(|_| Gap::Fails),
    })
}

/// Waits until the child ends, or passes a limit and has to be killed.
fn watch(child: &mut Child, workload: Workload, options: &Options) -> io::Result<Option<Gap>> {
    let start = Instant::now();
    let (timeout, overdue) = if workload.tests_fairness() {
        (options.fairness_timeout, Gap::Over(options.fairness_timeout))
    } else {
        (options.timeout, Gap::Hangs)
    };
    while child.try_wait()?.is_none() {
        if start.elapsed() > timeout {
            return Ok(Some(overdue));
        }
        if let Some(limit) = options.memory
            && memory::family_footprint(child.id()) > limit
        {
            eprintln!("the child took more than {} MiB", limit >> 20);
            return Ok(Some(Gap::Fails));
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
    Ok(None)
}

/// Without this, a hung child would spin for ever once the runner is killed.
#[cfg(target_os = "linux")]
pub fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    let request = || {
        // SAFETY: this request takes a signal number and touches no memory.
        match unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: `request` is one system call; it neither allocates nor locks, so it may run between fork and exec.
    unsafe { command.pre_exec(request) };
}

#[cfg(not(target_os = "linux"))]
pub fn die_with_parent(_: &mut Command) {}
