//! C and C++: exceptions, libraries that are loaded late, and pthreads. `runtime/tests/suite/glibc.rs` has the rest.

use crate::migration::*;
use crate::support::programs::Scratch;
use crate::support::*;
use libc::{c_int, c_void};
use std::cell::UnsafeCell;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

type Exercise = extern "C" fn(c_int, extern "C" fn()) -> c_int;

extern "C" fn migrate_from_c() {
    migrate();
}

/// # Safety
/// `F` is the function's type, and the library's constructors are harmless.
unsafe fn load<F>(library: &CStr, name: &CStr) -> F {
    // SAFETY: the caller's promises. The library is never closed.
    unsafe {
        let function = libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_LAZY), name.as_ptr());
        assert!(!function.is_null(), "{name:?}");
        std::mem::transmute_copy(&function)
    }
}

#[test]
fn cpp_exceptions_and_thread_locals_follow_their_goroutine_in_a_library_loaded_late() {
    let scratch = Scratch::new();
    let source = scratch.write("exceptions.cpp", include_str!("exceptions.cpp"));
    let library = source.with_extension("so");
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    process::run(compiler.args(["-std=c++17", "-shared", "-fPIC", "-o"]).args([&library, &source])).assert_success();
    let library = CString::new(library.as_os_str().as_bytes()).unwrap();
    let path = library.clone();
    run(move || {
        wanderers(|index| {
            for name in [c"throw_and_rethrow", c"keep_in_thread_local"].repeat(5) {
                // SAFETY: both have this type.
                let exercise: Exercise = unsafe { load(&path, name) };
                assert_eq!(exercise(index as c_int, migrate_from_c), index as c_int);
            }
        });
    });
    // SAFETY: it has this type.
    let destroyed: extern "C" fn() -> c_int = unsafe { load(&library, c"thread_locals_destroyed") };
    eventually(|| destroyed() == WANDERERS as c_int);
}

#[test]
fn a_pthread_key_and_a_held_mutex_follow_their_goroutine() {
    struct Shared(UnsafeCell<libc::pthread_mutex_t>);
    // SAFETY: the mutex is used only through pthread's functions.
    unsafe impl Sync for Shared {}
    static MUTEX: Shared = Shared(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER));
    run(|| {
        let (mut key, count) = (0, AtomicUsize::new(0));
        // SAFETY: the pointer is to a key.
        assert_eq!(unsafe { libc::pthread_key_create(&mut key, None) }, 0);
        // SAFETY: the key and the mutex exist, and the values are never followed.
        wanderers(|index| unsafe {
            let (value, me) = (std::ptr::without_provenance_mut::<c_void>(index + 1), libc::pthread_self());
            assert_eq!(libc::pthread_setspecific(key, value), 0);
            for _ in 0..5 {
                assert_eq!(libc::pthread_mutex_lock(MUTEX.0.get()), 0);
                count.store((count.load(SeqCst) + 1, migrate()).0, SeqCst);
                assert_eq!(libc::pthread_mutex_unlock(MUTEX.0.get()), 0);
                assert_eq!((libc::pthread_getspecific(key), libc::pthread_self()), (value, me));
            }
        });
        assert_eq!(count.into_inner(), 5 * WANDERERS);
    });
}

#[cfg(target_env = "gnu")]
#[test]
fn the_message_for_an_unknown_error_is_freed_with_its_fiber() {
    let child = child(|| {
        let settled_heap = |describe: bool| {
            let threads = process::threads();
            runtime(2).run(|| {
                let (count, met) = (scaled(2000, 50), Latch::new(scaled(2000, 50)));
                join_all((0..count).map(|_| {
                    let met = met.clone();
                    gmp::go!(move || {
                        // SAFETY: both take any number.
                        _ = describe.then(|| unsafe { (libc::strerror(-1), libc::strsignal(-1)) });
                        (met.signal(), met.wait())
                    })
                }));
            });
            eventually(|| process::threads() <= threads);
            // SAFETY: the call takes no argument.
            unsafe { libc::mallinfo() }.uordblks
        };
        let ([.., before], [.., after]) = ([false; 5].map(settled_heap), [true; 5].map(settled_heap));
        assert!(after < before + 100_000, "{before} {after}");
    });
    child.run_with(&[("MALLOC_ARENA_MAX", "1")]).assert_success();
}
