//! Scratch folders, and programs and libraries that are built while the tests run.

use super::process::{Ended, run};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{env, fs};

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
        let mut compiler = Command::new(env::var_os("CC").unwrap_or("cc".into()));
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
        run(&mut Command::new(self.0.join("program")))
    }

    fn rustc(&self, edition: &str, source: &str, emit: &str) -> Ended {
        let mut compiler = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        compiler.arg(self.write("program.rs", source)).args([emit, "--edition", edition]);
        compiler.arg("--out-dir").arg(&self.0);
        compiler.arg("--extern").arg(format!("gmp={}", built().join("libgmp.rlib").display()));
        run(compiler.arg("-L").arg(built().join("deps")))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

pub fn example(name: &str) -> PathBuf {
    built().join("examples").join(name)
}

/// Where the library and the examples are. `cargo test` does not build examples when it is given a filter.
fn built() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let (profile, folder) = if cfg!(debug_assertions) { ("dev", "debug") } else { ("release", "release") };
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--offline", "--lib", "--examples", "--profile", profile, "--target-dir"]).arg(target);
        run(cargo.current_dir(env!("CARGO_MANIFEST_DIR"))).assert_success();
        target.join(folder)
    });
    &FOLDER
}
