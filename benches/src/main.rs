//! Measures gmp beside its peers: `cargo run --release -p benches -- --help`.
//!
//! Each measurement is a process of its own, so that no runtime inherits another's threads or heap, and one that hangs
//! can be killed. For Go that process is the program in `go/`; for the others it is this one, see [`child`].
//!
//! It needs Unix. The byte counts and the memory limit read `/proc`, so they need Linux.

mod affinity;
mod catalogue;
mod chart;
mod child;
mod echo;
mod flatness;
mod go;
mod http;
mod intercept;
mod markdown;
mod measure;
mod memory;
mod options;
mod programs;
mod report;
mod results;
mod runner;
mod runtimes;
mod script;
mod services;
mod shape;
mod sorting;
mod stats;
mod supervisor;
mod tasks;
mod workload;
mod wrappers;

use std::process::ExitCode;

use options::Options;
use report::Report;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match arguments.split_first() {
        Some((first, rest)) if first == child::SUBCOMMAND => child::main(lexopt::Parser::from_args(rest)),
        _ => compare(lexopt::Parser::from_args(arguments)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn compare(arguments: lexopt::Parser) -> Result<()> {
    let Some(options) = Options::parse(arguments)? else {
        print!("{}", options::help());
        return Ok(());
    };
    if cfg!(debug_assertions) {
        eprintln!("warning: without --release the figures mean nothing");
    }
    let rows = runner::run(&options)?;
    print!("{}", Report { rows: &rows, options: &options });
    if let Some(path) = &options.chart {
        let chart = chart::Chart::of(&rows).ok_or("--chart needs a scored cell with figures for gmp and a peer")?;
        std::fs::write(path, chart.to_string()).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    if rows.iter().any(|row| row.broke(runtimes::Runtime::Gmp)) {
        return Err("gmp hung, failed or ran out of time".into());
    }
    Ok(())
}
