//! Counts the lines and bytes under a folder, with a goroutine for each file and folder.
//!
//!     cargo run --release --example wc -- DIR

use gmp::sync::Semaphore;
use gmp::{blocking, go};
use std::fs::{self, File, FileType};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Keeps us well within any limit on descriptors.
static OPEN_FILES: Semaphore = Semaphore::new(32);

#[derive(Default)]
struct Count {
    lines: u64,
    bytes: u64,
    failures: u64,
}

fn main() -> ExitCode {
    let Ok([_, root]) = <[_; 2]>::try_from(Vec::from_iter(std::env::args_os())) else {
        eprintln!("usage: wc DIR");
        return ExitCode::from(2);
    };
    let root = PathBuf::from(root);
    let kind = fs::metadata(&root).map(|metadata| metadata.file_type());

    let total = gmp::run(|| count(root, kind));
    println!("{} {} total", total.lines, total.bytes);
    if total.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn count(path: PathBuf, kind: io::Result<FileType>) -> Count {
    let counted = kind.and_then(|kind| match kind {
        _ if kind.is_dir() => count_folder(&path),
        _ if kind.is_file() => with_descriptor(|| count_file(&path)),
        // A link could lead in a circle, and a pipe or a device might never end.
        _ => Ok(Count::default()),
    });
    counted.unwrap_or_else(|error| {
        eprintln!("wc: {}: {error}", path.display());
        Count { failures: 1, ..Count::default() }
    })
}

/// Runs `read`, which opens one file or folder and may wait for the disk.
fn with_descriptor<T>(read: impl FnOnce() -> T) -> T {
    let _permit = OPEN_FILES.acquire();
    blocking(read)
}

fn count_folder(path: &Path) -> io::Result<Count> {
    let entries: io::Result<Vec<_>> = with_descriptor(|| {
        fs::read_dir(path)?.map(|entry| entry.map(|entry| (entry.path(), entry.file_type()))).collect()
    });
    let children: Vec<_> = entries?.into_iter().map(|(path, kind)| go!(count(path, kind))).collect();

    let mut total = Count::default();
    for child in children {
        let part = child.join().map_err(io::Error::other)?;
        total.lines += part.lines;
        total.bytes += part.bytes;
        total.failures += part.failures;
    }
    Ok(total)
}

fn count_file(path: &Path) -> io::Result<Count> {
    let mut file = File::open(path)?;
    let mut buffer = [0; 32 << 10];
    let mut total = Count::default();
    while let length @ 1.. = file.read(&mut buffer)? {
        total.lines += buffer[..length].iter().filter(|&&byte| byte == b'\n').count() as u64;
        total.bytes += length as u64;
    }
    Ok(total)
}
