//! The runtime in a shared library, while that is being loaded and after it has been closed.

use crate::support::programs::Scratch;
use crate::support::*;
use libc::c_void;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::{env, thread};

/// Opens the library that `LIBRARY` names, and returns it and what its function `answer` does.
fn load_and_ask() -> (usize, u32) {
    let path = CString::new(env::var_os("LIBRARY").unwrap().as_bytes()).unwrap();
    // SAFETY: the library is the test's own, and the function has this type.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let answer = libc::dlsym(library, c"answer".as_ptr());
        (library.expose_provenance(), std::mem::transmute::<*mut c_void, extern "C" fn() -> u32>(answer)())
    }
}

#[test]
fn a_library_can_spawn_from_its_constructor() {
    let child = child(|| assert_eq!(load_and_ask().1, 42));
    let scratch = Scratch::new();
    let library = scratch.rust_library(
        r#"static SPAWNED: std::sync::Mutex<Option<gmp::JoinHandle<u32>>> = std::sync::Mutex::new(None);
        extern "C" fn construct() {
            *SPAWNED.lock().unwrap() = Some(gmp::spawn(|| 42));
        }
        #[used]
        #[unsafe(link_section = ".init_array")]
        static CONSTRUCTOR: extern "C" fn() = construct;
        #[unsafe(no_mangle)]
        extern "C" fn answer() -> u32 {
            SPAWNED.lock().unwrap().take().unwrap().join().unwrap()
        }"#,
    );
    let ended = child.run_with(&[("LIBRARY", library)]);
    assert!(!has_fibers() || ended.stderr.is_empty(), "{ended:?}");
    ended.assert_success();
}

#[test]
fn no_signal_handler_is_left_dangling_when_a_library_is_closed() {
    let child = child(|| {
        // A thread keeps a library loaded for as long as it has thread-locals of that library's.
        let threads = process::threads();
        let (library, answer) = thread::spawn(load_and_ask).join().unwrap();
        assert_eq!(answer, 42);
        eventually(|| process::threads() == threads);
        // SAFETY: nothing of the library's is used again. `setuid` signals the harness's main thread.
        unsafe {
            assert_eq!(libc::dlclose(std::ptr::with_exposed_provenance_mut(library)), 0);
            assert_eq!(libc::setuid(libc::getuid()), 0);
        }
        _ = thread::Builder::new().name("plain".into()).spawn(|| descend(usize::MAX)).unwrap().join();
    });
    let scratch = Scratch::new();
    let library = scratch.rust_library(
        r#"#[unsafe(no_mangle)]
        extern "C" fn answer() -> u32 {
            gmp::Runtime::new().unwrap().run(|| 42)
        }"#,
    );
    let ended = child.run_with(&[("LIBRARY", library)]);
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "has overflowed its stack");
}
