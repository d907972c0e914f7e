//! The child of a `fork`, made by a goroutine or by a thread while goroutines run.

use crate::support::programs::Scratch;
use crate::support::*;
use gmp::{Runtime, go, on_os_thread};
use libc::{c_int, c_void};
use std::ffi::CString;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Command, ExitStatus};
use std::thread;

type Fork = fn() -> libc::pid_t;

fn plain_fork() -> libc::pid_t {
    // SAFETY: the call takes no argument.
    unsafe { libc::fork() }
}

/// Runs `child` in a copy of this process, which ends with it unless it returns `false`. Gives its status and stderr.
fn in_child(fork: Fork, child: impl FnOnce() -> bool) -> Option<(ExitStatus, String)> {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let (id, mut status, mut stderr) = (fork(), 0, String::new());
    // SAFETY: the only pointer is to `status`.
    unsafe {
        if id == 0 {
            libc::dup2(writer.as_raw_fd(), 2);
            libc::alarm(HANG.as_secs() as u32 / 2);
            match catch_unwind(AssertUnwindSafe(child)) {
                Ok(false) => return None,
                outcome => libc::exit(outcome.is_err().into()),
            }
        }
        drop(writer);
        reader.read_to_string(&mut stderr).unwrap();
        assert_eq!(libc::waitpid(id, &mut status, 0), id);
    }
    Some((ExitStatus::from_raw(status), stderr))
}

#[track_caller]
fn assert_works(fork: Fork, child: impl FnOnce()) {
    let (status, stderr) = in_child(fork, || (child(), true).1).unwrap();
    assert!(status.success(), "{status}\n{stderr}");
}

/// Calls `test` from a thread and from a goroutine, while others are switching, spawning and sleeping.
fn from_each_caller(test: impl Fn(&Runtime, Fork) + Sync) {
    let (runtime, done) = (runtime(4), Latch::new(1));
    let busy = [(); 3].map(|()| {
        let done = done.clone();
        runtime.spawn(move || {
            while !done.is_open() {
                go!(gmp::sleep(ms(1) / 10)).join().unwrap();
            }
        })
    });
    test(&runtime, plain_fork);
    runtime.run(|| test(&runtime, plain_fork));
    runtime.run(|| test(&runtime, || on_os_thread(plain_fork)));
    done.signal();
    join_all(busy);
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn the_child_can_allocate_load_a_library_exec_and_exit() {
    in_own_process(|| {
        let scratch = Scratch::new();
        let source = r#"static __thread int value __attribute__((tls_model("initial-exec"))) = 1234;
            int get(void) { return value; }"#;
        let path = CString::new(scratch.c_library("late", source).as_os_str().as_bytes()).unwrap();
        from_each_caller(|_, fork| {
            assert_works(fork, || {
                assert_eq!(Vec::from_iter((0..1000).map(|size| vec![1u8; size])).concat().len(), 499_500);
                // SAFETY: the library has no constructor, and the function has this type.
                let get = unsafe {
                    let get = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), c"get".as_ptr());
                    std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(get)
                };
                assert_eq!(get(), 1234);
            });
            assert_works(fork, || panic!("{}", Command::new("true").exec()));
        });
    });
}

/// The child's C library takes the stacks of the parent's threads for spare ones, the forking goroutine's worker too.
#[test]
fn the_child_can_start_threads_and_change_its_user() {
    in_own_process(|| {
        from_each_caller(|_, fork| {
            assert_works(fork, || {
                // Too large to be kept, so glibc unmaps every spare stack.
                thread::Builder::new().stack_size(256 << 20).spawn(|| ()).unwrap().join().unwrap();
                // SAFETY: the calls take no pointer.
                assert_eq!(thread::spawn(|| unsafe { libc::setuid(libc::getuid()) }).join().unwrap(), 0);
                thread::sleep(ms(1));
                assert_eq!(on_os_thread(|| vec![7]), [7]);
            });
        });
    });
}

#[test]
fn a_runtime_cannot_start_in_the_child_and_says_why() {
    in_own_process(|| {
        from_each_caller(|_, fork| {
            assert_works(fork, || assert_contains(Runtime::builder().build().unwrap_err(), "child of a fork"));
        });
    });
}

/// A lock of the runtime's may have been held at the fork, and then any call ends the child.
#[track_caller]
fn assert_works_or_says_why(fork: Fork, child: impl FnOnce()) {
    let (status, stderr) = in_child(fork, || (child(), true).1).unwrap();
    assert!(status.success() || stderr.contains("only its parent has"), "{status}\n{stderr}");
}

#[test]
fn in_the_child_spawning_fails_and_waits_are_a_plain_threads() {
    in_own_process(|| {
        from_each_caller(|runtime, fork| {
            let (sender, receiver) = gmp::chan::bounded::<()>(0);
            let parents = runtime.spawn(move || _ = receiver.recv());
            await_state(&parents, gmp::State::Waiting);
            for _ in 0..20 {
                assert_works_or_says_why(fork, || {
                    let refused = gmp::Builder::new().spawn_on(&runtime.handle(), || ());
                    assert_contains(refused.unwrap_err(), "cannot start a goroutine in the child of a fork");
                    sender.close();
                    gmp::yield_now();
                    gmp::sleep(ms(1));
                    assert_eq!((parents.is_finished(), process::threads()), (false, 1));
                });
            }
            let (status, stderr) = in_child(fork, || (gmp::chan::never::<()>().recv(), true).1).unwrap();
            assert_eq!(status.signal(), Some(libc::SIGABRT));
            assert_contains(stderr, "the child of a fork waits for a goroutine");
            drop(sender);
            parents.join().unwrap();
        });
    });
}

#[test]
fn the_child_can_drop_a_runtime_and_its_goroutine_cannot_return() {
    in_own_process(|| {
        let mut runtime = Some(runtime(2));
        let (status, stderr) = runtime.as_ref().unwrap().run(|| in_child(plain_fork, || false)).unwrap();
        assert_eq!(status.signal(), Some(libc::SIGABRT));
        assert_contains(stderr, "a goroutine has ended in the child of a fork");
        assert_works(plain_fork, || drop(runtime.take()));
    });
}
