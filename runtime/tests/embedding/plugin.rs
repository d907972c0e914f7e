//! The runtime inside a shared library.

use crate::fixtures::{assert_ended, in_examples};
use crate::support::has_fibers;
use crate::support::process::run;
use crate::support::programs::{Scratch, example};
use std::process::Command;

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_c_host_loads_the_runtime_and_calls_it_from_several_threads() {
    let scratch = Scratch::new();
    let host = scratch.path().join("host");
    let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    run(compiler.arg("-pthread").arg(in_examples("plugin/host.c")).args(["-ldl", "-o"]).arg(&host)).assert_success();

    let expected = "333833500\n".repeat(4) + if has_fibers() { "fibers\n" } else { "threads\n" };
    assert_ended(&run(Command::new(host).arg(example("libplugin.so"))), 0, &expected, "");
}
