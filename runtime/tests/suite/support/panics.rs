//! Panics that a test has planned. The harness does not capture what goroutines print, so these print nothing.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once};

static FILES: Mutex<Vec<&str>> = Mutex::new(Vec::new());

thread_local!(static IS_PLANNED: Cell<bool> = const { Cell::new(false) });

/// Panics with "on purpose".
pub fn panic_quietly<T>() -> T {
    panic::resume_unwind(Box::new("on purpose"))
}

/// The message with which `action` panics.
#[track_caller]
pub fn panic_message<T>(action: impl FnOnce() -> T) -> String {
    // What a plain thread prints is captured.
    if gmp::Handle::try_current().is_some() {
        install_filter();
    }
    let outer = IS_PLANNED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(action));
    IS_PLANNED.set(outer);
    let panic = outcome.err().expect("it should panic");
    panic.downcast::<String>().map_or_else(|other| other.downcast::<&str>().unwrap().to_string(), |text| *text)
}

/// Every panic in a file whose path contains `part` is planned from now on.
#[allow(dead_code, reason = "only the tests of simulations call it")]
pub fn plan_panics_in(part: &'static str) {
    // It starts a runtime, if none has been started.
    super::has_fibers();
    install_filter();
    FILES.lock().unwrap().push(part);
}

/// A runtime must have been started, so that the filter comes before its hook.
fn install_filter() {
    static INSTALL: Once = Once::new();
    if std::thread::panicking() {
        return;
    }
    INSTALL.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let file = info.location().map_or("", |place| place.file());
            if !IS_PLANNED.get() && !FILES.lock().unwrap().iter().any(|part| file.contains(part)) {
                print(info);
            }
        }));
    });
}
