//! What the runtime finds out about glibc at start-up is right whatever else the process is doing.

#![cfg(not(static_libc))]

use crate::support::programs::Scratch;
use crate::support::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The backend does not change, and each fiber has its own list of destructors.
fn check_fibers() {
    static DROPPED: AtomicUsize = AtomicUsize::new(0);
    struct Own(usize);
    impl Drop for Own {
        fn drop(&mut self) {
            DROPPED.fetch_add(usize::from(self.0 == me()), SeqCst);
        }
    }
    fn me() -> usize {
        // SAFETY: the call has no precondition.
        unsafe { libc::pthread_self() as usize }
    }
    thread_local!(static OWN: Own = Own(me()));
    let met = Latch::new(20);
    let body = |met: Latch| (OWN.with(|_| ()), met.signal(), met.wait());
    runtime(2).run(|| join_all((0..20).map(|_| gmp::go!(body(met.clone())))));
    eventually(|| DROPPED.load(SeqCst) == 20);
}

fn check_with_preloaded(source: &str) {
    let child = child(check_fibers);
    let scratch = Scratch::new();
    let backend = if has_fibers() { "fibers" } else { "threads" };
    let library = scratch.c_library("preloaded", source);
    child.run_with(&[("LD_PRELOAD", library.as_os_str()), ("GMP_BACKEND", backend.as_ref())]).assert_success();
}

#[test]
fn a_malloc_that_registers_a_destructor_for_each_thread_is_not_taken_for_glibcs() {
    check_with_preloaded(
        r#"#include <stddef.h>
        void *__libc_malloc(size_t);
        int __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
        extern void *__dso_handle;
        static __thread int has_begun __attribute__((tls_model("initial-exec")));
        static void end(void *unused) {}
        void *malloc(size_t size) {
            if (!has_begun++) __cxa_thread_atexit_impl(end, 0, &__dso_handle);
            return __libc_malloc(size);
        }"#,
    );
}

/// Each new thread is linked to the one before it, whose block is the one being watched.
#[test]
fn a_thread_that_starts_while_getrandom_is_watched_is_not_taken_for_its_state() {
    check_with_preloaded(
        r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <pthread.h>
        #include <unistd.h>
        static void *linger(void *unused) { for (;;) pause(); }
        ssize_t getrandom(void *buffer, size_t length, unsigned flags) {
            pthread_t thread;
            if (length == 8) pthread_create(&thread, 0, linger, 0);
            return ((ssize_t (*)(void *, size_t, unsigned)) dlsym(RTLD_NEXT, "getrandom"))(buffer, length, flags);
        }"#,
    );
}

#[test]
fn a_wrapped_pthread_create_does_not_change_the_backend() {
    check_with_preloaded(
        r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <pthread.h>
        #include <stdlib.h>
        struct call { void *(*routine)(void *); void *argument; };
        static void *begin(void *boxed) {
            struct call call = *(struct call *) boxed;
            free(boxed);
            return call.routine(call.argument);
        }
        int pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*routine)(void *), void *argument) {
            struct call *call = malloc(sizeof *call);
            *call = (struct call) { routine, argument };
            return ((__typeof__(pthread_create) *) dlsym(RTLD_NEXT, "pthread_create"))(id, how, begin, call);
        }"#,
    );
}

/// Each library has only what the runtime knows the tool by.
#[test]
fn the_notice_of_the_thread_backend_names_the_tool_that_is_the_cause() {
    let child = child(|| assert!(!has_fibers()));
    let scratch = Scratch::new();
    let tools = [
        ("valgrind", scratch.c_library("vgpreload_core-test", "")),
        ("a sanitizer", scratch.c_library("sanitizer", "void __interceptor_pthread_create(void) {}")),
    ];
    for (name, library) in tools {
        let mut command = child.command();
        let ended = process::run(command.env_remove("GMP_BACKEND").env("LD_PRELOAD", library));
        assert_contains(&ended.assert_success().stderr, name);
    }
}
