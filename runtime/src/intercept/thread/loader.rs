//! The loader calls constructors, destructors and callbacks under its own locks, which record their thread.

use crate::intercept::gate::KeepThread;
use crate::intercept::symbols::symbols;
use crate::sched::worker::ties::Tie;
use libc::{c_char, c_int, c_long, c_void};

symbols! {
    hidden fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
        under_loader_lock(|| next::dlopen(name, flags))
    }

    hidden fn dlmopen(namespace: c_long, name: *const c_char, flags: c_int) -> *mut c_void {
        under_loader_lock(|| next::dlmopen(namespace, name, flags))
    }

    hidden fn dlclose(library: *mut c_void) -> c_int {
        under_loader_lock(|| next::dlclose(library))
    }

    hidden fn dl_iterate_phdr(callback: *const c_void, data: *mut c_void) -> c_int {
        under_loader_lock(|| next::dl_iterate_phdr(callback, data))
    }
}

fn under_loader_lock<R>(call: impl FnOnce() -> R) -> R {
    let _held = (KeepThread::new(), Tie::new());
    call()
}
