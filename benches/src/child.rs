//! One measurement of a Rust runtime: `benches child RUNTIME WORKLOAD PROCS SIZE`. This is also the command to give a
//! profiler.
//!
//! A child, Go's included, prints its figure or [`UNSUPPORTED`] and exits with zero. Anything else is a failure.

use std::path::Path;
use std::process::Command;

use lexopt::ValueExt;

use crate::Result;
use crate::runtimes::Runtime;
use crate::workload::Workload;

pub const SUBCOMMAND: &str = "child";
pub const UNSUPPORTED: &str = "n/a";

/// The command that makes `program`, which is this one, run [`main`].
pub fn command(program: &Path, runtime: Runtime, workload: Workload, procs: usize, size: u64) -> Command {
    let mut command = Command::new(program);
    command.args([SUBCOMMAND, runtime.name(), workload.name(), &procs.to_string(), &size.to_string()]);
    command.envs(runtime.setting());
    command
}

pub fn main(mut arguments: lexopt::Parser) -> Result<()> {
    let runtime: Runtime = arguments.value()?.parse()?;
    let workload = arguments.value()?.parse()?;
    let procs = arguments.value()?.parse()?;
    let size = arguments.value()?.parse()?;

    // A runtime would catch the panic of a task, and whoever waits for that task would look hung.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1);
    }));
    match runtime.run(workload, procs, size) {
        Some(figure) => println!("{figure}"),
        None => println!("{UNSUPPORTED}"),
    }
    Ok(())
}
