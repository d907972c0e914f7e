//! Who reaches gmp's definitions of libc's functions, and whom they reach in turn.

use crate::fixtures::*;
use crate::support::programs::{Scratch, example};
use std::ffi::{CStr, CString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::{mem, thread};

const HIDDEN: &str = "syscall nanosleep clock_nanosleep usleep sleep sched_yield read readv recv recvfrom recvmsg write \
    writev send sendto sendmsg accept accept4 connect poll ppoll select epoll_wait waitpid getaddrinfo pthread_join";

fn assert_all_are_libcs(library: *mut libc::c_void) {
    for name in HIDDEN.split_whitespace() {
        let symbol = CString::new(name).unwrap();
        // SAFETY: the name ends in a zero, and so does the one that `dladdr` gives when it succeeds.
        let file = unsafe {
            let mut found: libc::Dl_info = mem::zeroed();
            assert_ne!(libc::dladdr(libc::dlsym(library, symbol.as_ptr()), &mut found), 0);
            CStr::from_ptr(found.dli_fname).to_string_lossy()
        };
        assert!(file.contains("libc.so") || file.contains("libpthread.so"), "{file} exports {name}");
    }
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_program_exports_none_of_them() {
    assert_all_are_libcs(libc::RTLD_DEFAULT);
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_shared_library_exports_none_of_them() {
    let path = CString::new(example("libplugin.so").as_os_str().as_bytes()).unwrap();
    // SAFETY: the library is the project's own example.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
    assert!(!library.is_null());
    assert_all_are_libcs(library);
}

#[test]
fn the_environment_turns_interception_off() {
    let child = child(|| {
        runtime(1).run(|| assert!(!gmp::is_intercepting()));
    });
    child.run_with(&[("GMP_INTERCEPT", "off")]).assert_success();
}

/// Without this, a failed self-test would pass for a run in which every check of parking is skipped.
#[test]
fn interception_is_on_unless_it_is_turned_off() {
    if cfg!(feature = "intercept") && std::env::var_os("GMP_INTERCEPT").is_none() && has_fibers() {
        assert!(gmp::is_intercepting());
    } else {
        say_skipped("interception or fibers have been turned off");
    }
}

const COUNTER: &str = r#"
    #define _GNU_SOURCE
    #include <dlfcn.h>
    typedef long call(long, long, long, long, long, long);
    #define COUNT(name) \
        int calls_of_##name; \
        long name(long a, long b, long c, long d, long e, long f) { \
            __atomic_fetch_add(&calls_of_##name, 1, __ATOMIC_RELAXED); \
            return ((call *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f); \
        }
    COUNT(connect) COUNT(accept4) COUNT(send) COUNT(recv) COUNT(read) COUNT(write) COUNT(nanosleep) COUNT(clock_nanosleep)
"#;

fn calls_of(name: &str) -> i32 {
    let symbol = CString::new(format!("calls_of_{name}")).unwrap();
    // SAFETY: the preloaded library defines it as an `int`, which it changes atomically.
    let count = unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()).cast::<AtomicI32>().as_ref() };
    count.expect("the library is loaded").load(Relaxed)
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_preloaded_library_still_sees_the_calls() {
    fn check_input_and_output() {
        let (scratch, names) = (Scratch::new(), ["connect", "accept4", "send", "recv", "read", "write"]);
        let before = names.map(calls_of);
        let (near, mut far) = tcp_pair();
        far.write_all(b"x").unwrap();
        read_byte(near).unwrap();
        read_byte(std::fs::File::open(scratch.write("file", "x")).unwrap()).unwrap();
        for (name, before) in names.into_iter().zip(before) {
            assert!(calls_of(name) > before, "it has not seen {name}");
        }
    }
    let child = child(|| {
        let runtime = runtime(1);
        let sleeps = || calls_of("nanosleep") + calls_of("clock_nanosleep");
        let before = sleeps();
        thread::sleep(ms(1));
        assert!(sleeps() > before);
        check_input_and_output();
        runtime.run(check_input_and_output);
    });
    let scratch = Scratch::new();
    child.run_with(&[("LD_PRELOAD", scratch.c_library("counter", COUNTER))]).assert_success();
}

/// In a static binary gmp makes some of these calls itself.
#[test]
fn a_thread_that_blocks_in_one_can_be_cancelled() {
    type Start = unsafe extern "C-unwind" fn(*mut libc::c_void) -> i32;
    unsafe extern "C" {
        fn pthread_create(id: *mut libc::pthread_t, how: usize, start: Start, argument: *mut libc::c_void) -> i32;
    }
    unsafe extern "C-unwind" {
        fn ppoll(list: *mut libc::c_void, count: usize, timeout: usize, mask: usize) -> i32;
    }
    unsafe extern "C-unwind" fn wait_for_ever(nothing: *mut libc::c_void) -> i32 {
        // SAFETY: the list is empty.
        unsafe { ppoll(nothing, 0, 0, 0) }
    }
    // SAFETY: the thread is joined once, and has nothing to drop.
    watchdog(|| unsafe {
        let (mut thread, mut result) = (mem::zeroed(), std::ptr::null_mut());
        assert_eq!(pthread_create(&mut thread, 0, wait_for_ever, result), 0);
        thread::sleep(ms(10));
        assert_eq!([libc::pthread_cancel(thread), libc::pthread_join(thread, &mut result)], [0; 2]);
        assert_eq!(result.addr(), usize::MAX);
    });
}
