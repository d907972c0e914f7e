//! Ways to run the `dsl` example.

use crate::support::assert_contains;
use crate::support::process::{Ended, run};
use crate::support::programs::{Scratch, example};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A grace that no loaded machine uses up.
pub const PATIENT: [&str; 2] = ["--grace", "60"];

pub fn in_examples(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(path)
}

pub fn dsl(procs: usize) -> Command {
    let mut command = Command::new(example("dsl"));
    command.env("GOMAXPROCS", procs.to_string());
    command
}

/// Runs `source` from a file called `test.dsl`.
pub fn run_with(command: &mut Command, source: impl AsRef<[u8]>) -> Ended {
    let scratch = Scratch::new();
    scratch.write("test.dsl", source);
    run(command.arg("test.dsl").current_dir(scratch.path()))
}

pub fn run_script(source: impl AsRef<[u8]>) -> Ended {
    run_with(dsl(2).args(PATIENT), source)
}

#[track_caller]
pub fn assert_ended(ended: &Ended, status: i32, stdout: &str, stderr: &str) {
    assert_eq!((ended.status.code(), &*ended.stdout, &*ended.stderr), (Some(status), stdout, stderr));
}

#[track_caller]
pub fn assert_prints(source: &str, stdout: &str) {
    assert_ended(&run_script(source), 0, stdout, "");
}

#[track_caller]
pub fn assert_fails(source: &str, complaint: &str) {
    let ended = run_script(source);
    assert_eq!(ended.status.code(), Some(1), "{source:.200}\n{ended:?}");
    assert_contains(&ended.stderr, complaint);
}
