//! A small language with goroutines, channels and `select`. `docs/embedding.md` is the guide to it.
//!
//!     cargo run --release --example dsl -- [--timeout SECONDS] runtime/examples/dsl/scripts/sieve.dsl

#![forbid(unsafe_code)]

mod language;

use language::{Ending, Options, Source};
use lexopt::prelude::*;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

const USAGE: &str = "\
Usage: dsl [OPTIONS] SCRIPT [ARGUMENT]...

Options:
  --timeout SECONDS   Stops the script after so long
  --grace SECONDS     How long the defers of a stopped script may take [default: 0.25]
  --max-goroutines N  How many may be alive at once [default: 1000000]
  -h, --help          Prints this";

const FAILED: u8 = 1;
const MISUSED: u8 = 2;
/// What `timeout(1)` exits with.
const TIMED_OUT: u8 = 124;

fn main() -> ExitCode {
    let (status, complaint) = match parse_arguments() {
        Ok(Some((path, options))) => match Source::read(&path).and_then(|source| language::run(&source, options)) {
            Ok(outcome) => (status_of(&outcome.ending), outcome.report),
            Err(error) => (FAILED, format!("error: {error}\n")),
        },
        Ok(None) => {
            _ = writeln!(io::stdout(), "{USAGE}");
            return ExitCode::SUCCESS;
        }
        Err(error) => (MISUSED, format!("error: {error}\n\n{USAGE}\n")),
    };
    _ = io::stderr().write_all(complaint.as_bytes());
    ExitCode::from(status)
}

fn status_of(ending: &Ending) -> u8 {
    match ending {
        Ending::Finished => 0,
        Ending::Failed | Ending::Deadlocked => FAILED,
        Ending::TimedOut => TIMED_OUT,
    }
}

/// `None` if the user asks for help.
fn parse_arguments() -> Result<Option<(PathBuf, Options)>, lexopt::Error> {
    let (mut parser, mut options) = (lexopt::Parser::from_env(), Options::default());
    loop {
        match parser.next()?.ok_or("no script was given")? {
            Long("timeout") => options.timeout = Some(parser.value()?.parse_with(seconds)?),
            Long("grace") => options.grace = parser.value()?.parse_with(seconds)?,
            Long("max-goroutines") => options.max_goroutines = parser.value()?.parse::<NonZero<usize>>()?.get(),
            Short('h') | Long("help") => return Ok(None),
            Value(path) => {
                options.arguments = parser.raw_args()?.map(ValueExt::string).collect::<Result<_, _>>()?;
                return Ok(Some((path.into(), options)));
            }
            other => return Err(other.unexpected()),
        }
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number of seconds, such as 0.5")
}
