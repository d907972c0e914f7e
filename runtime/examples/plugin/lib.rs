//! A shared library that uses goroutines, for a host in C (see `host.c`), Python or anything else.
//!
//!     cargo build --release --example plugin

use gmp::{Backend, Runtime, chan, go};
use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

/// Its threads run this library's code for as long as the process lives. The runtime keeps the library loaded.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::builder().procs(2).build().expect("a runtime"));

thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });

/// The sum of the squares from 1 to `count`, from a goroutine for each. Any thread of the host may call it.
#[unsafe(no_mangle)]
pub extern "C" fn sum_of_squares(count: u32) -> u64 {
    let (sender, squares) = chan::bounded(0);
    RUNTIME.spawn(move || {
        for number in 1..=count {
            go!(square(number.into(), sender.clone()));
        }
    });
    squares.iter().fold(0, u64::wrapping_add)
}

/// Whether goroutines are fibers here, and not threads.
#[unsafe(no_mangle)]
pub extern "C" fn has_fibers() -> bool {
    RUNTIME.backend() == Backend::Fibers
}

/// A library that is loaded late finds its thread-locals in another way than a program does. Each goroutine still has
/// its own, whichever thread it wakes on.
fn square(number: u64, results: chan::Sender<u64>) {
    NUMBER.set(number);
    gmp::sleep(Duration::from_millis(1));
    _ = results.send(number * NUMBER.get());
}
