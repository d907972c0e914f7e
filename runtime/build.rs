//! Decides what this target gets, as three `cfg`s:
//!
//! | | |
//! |---|---|
//! | `static_libc` | Linux's C library is linked into the binary |
//! | `fibers` | goroutines can have stacks that are switched in user space |
//! | `intercept` | gmp defines the C library's blocking functions |

use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The files that name glibc's internal functions, each as a string that begins with two underscores.
const GLIBC_NAMES: [&str; 2] = ["src/intercept/symbols/linked/mod.rs", "src/intercept/symbols/linked/glibc.rs"];

fn main() {
    for file in GLIBC_NAMES {
        println!("cargo::rerun-if-changed={file}");
    }
    let is_linux = variable("CARGO_CFG_TARGET_OS") == "linux";
    let is_static = is_linux && is_static();
    let is_supported = || match (&*variable("CARGO_CFG_TARGET_ENV"), &*variable("CARGO_CFG_TARGET_ARCH"), is_static) {
        ("gnu", "x86_64" | "aarch64", false) | ("musl", "x86_64", true) => true,
        ("gnu", "x86_64", true) => static_glibc_links(),
        _ => false,
    };
    let has_fibers = is_linux && variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64" && is_supported();
    let intercepts = has_fibers && env::var_os("CARGO_FEATURE_INTERCEPT").is_some();
    for (name, holds) in [("static_libc", is_static), ("fibers", has_fibers), ("intercept", intercepts)] {
        if holds {
            println!("cargo::rustc-cfg={name}");
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Cargo's own list of features leaves this one out where it is the target's default, so the compiler is asked.
fn is_static() -> bool {
    let mut programs = ["RUSTC_WORKSPACE_WRAPPER", "RUSTC"].map(variable).into_iter().filter(|name| !name.is_empty());
    let mut rustc = Command::new(programs.next().unwrap_or_default());
    rustc.args(programs);
    rustc.args(["--print=cfg", "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    match rustc.output() {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout).contains("\"crt-static\""),
        _ => variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static"),
    }
}

/// Whether this glibc has all those names. If it had not, the program would fail to link.
fn static_glibc_links() -> bool {
    let text = GLIBC_NAMES.map(|file| fs::read_to_string(file).expect("the package has it")).concat();
    let names = text.split('"').filter(|string| string.starts_with("__"));
    let calls: String = names.map(|name| format!("void {name}(void); {name}();\n")).collect();
    let source = Path::new(&variable("OUT_DIR")).join("names.c");
    fs::write(&source, format!("int main(void) {{\n{calls}}}\n")).expect("a build script may write there");
    let links = cc::Build::new().try_get_compiler().is_ok_and(|compiler| {
        let mut link = compiler.to_command();
        link.arg(&source).args(["-static", "-pthread", "-o"]).arg(source.with_extension(""));
        link.output().is_ok_and(|output| output.status.success())
    });
    if !links {
        println!("cargo::warning=this static glibc is not one that gmp knows, so each goroutine will use an OS thread");
    }
    links
}
