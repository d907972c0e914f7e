//! Scratch folders, and programs and libraries that are built while the tests run.
//!
//! For another target, name it in `CARGO_BUILD_TARGET`, its C compiler in `CC`, and any emulator in `GMP_TEST_RUNNER`.

use super::process::{Ended, program, run, runner};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, fs};

const TARGET: &str = "CARGO_BUILD_TARGET";

/// A new folder, which is removed on drop.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        // A run that was interrupted may have had this process id.
        _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn c_library(&self, name: &str, source: &str) -> PathBuf {
        let source = self.write(format!("{name}.c"), source);
        let library = source.with_extension("so");
        let mut compiler = Command::new(c_compiler());
        run(compiler.args(["-shared", "-fPIC", "-o"]).args([&library, &source])).assert_success();
        library
    }

    /// Has the compiler check a Rust program that uses `gmp`.
    pub fn check_rust(&self, edition: &str, source: &str) -> Ended {
        self.rustc(edition, source, "--emit=metadata")
    }

    /// Builds such a program, and runs it.
    pub fn run_rust(&self, source: &str) -> Ended {
        self.rustc("2024", source, "--emit=link").assert_success();
        run(&mut program(self.0.join("program")))
    }

    /// Builds a shared library from such source.
    #[cfg(not(static_libc))]
    pub fn rust_library(&self, source: &str) -> PathBuf {
        self.rustc("2024", source, "--crate-type=cdylib").assert_success();
        self.0.join("libprogram.so")
    }

    fn rustc(&self, edition: &str, source: &str, emit: &str) -> Ended {
        let mut compiler = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        compiler.arg(self.write("program.rs", source)).args([emit, "--edition", edition]);
        compiler.args(cfg!(static_libc).then_some("-Ctarget-feature=+crt-static"));
        compiler.arg("--out-dir").arg(&self.0);
        compiler.arg("--extern").arg(format!("gmp={}", built().join("libgmp.rlib").display()));
        if let Some(target) = env::var_os(TARGET) {
            compiler.arg("--target").arg(target).arg(format!("-Clinker={}", c_compiler().display()));
        }
        run(compiler.arg("-L").arg(built().join("deps")))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

fn c_compiler() -> OsString {
    env::var_os("CC").unwrap_or("cc".into())
}

/// Under an emulator, a program's path is that of a script which starts it, so that a shell can run it too.
pub fn example(name: &str) -> PathBuf {
    // One of the examples is a shared library, which a static target cannot build.
    let folder = if cfg!(static_libc) { &build(&["--offline", "--example", name]) } else { built() };
    let path = folder.join("examples").join(name);
    let Some(runner) = runner().filter(|_| path.extension().is_none()) else { return path };
    // A shell writes it: a file that is open for writing while another test forks cannot be executed.
    let script = path.with_extension("sh");
    let write =
        r#"printf '#!/bin/sh\nexec %s "${0%%.sh}" "$@"\n' "$1" >"$0.$$" && chmod +x "$0.$$" && mv "$0.$$" "$0""#;
    run(Command::new("sh").args(["-c", write]).arg(&script).arg(runner)).assert_success();
    script
}

/// Where the library and the examples are. `cargo test` does not build examples when it is given a filter.
fn built() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        build(if cfg!(static_libc) { &["--offline", "--lib"] } else { &["--offline", "--lib", "--examples"] })
    });
    &FOLDER
}

/// Runs `cargo build` with these arguments and the tests' own profile, and returns the folder of its output.
pub fn build(arguments: &[&str]) -> PathBuf {
    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    // Cargo gives a named target a folder of its own.
    let target = if env::var_os(TARGET).is_some() { output.parent().unwrap() } else { output };
    let (profile, folder) = if cfg!(debug_assertions) { ("dev", "debug") } else { ("release", "release") };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("build").args(arguments).args(["--profile", profile, "--target-dir"]).arg(target);
    // Cargo set these for this test. ring's build script watches them, and would run again each time.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    run(cargo.current_dir(env!("CARGO_MANIFEST_DIR"))).assert_success();
    output.join(folder)
}
