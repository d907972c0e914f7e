use crate::fixtures::*;
use crate::support::*;
use libc::{SIGCHLD, c_int, c_void};
use std::cell::Cell;
use std::ptr::null_mut;
use std::thread;

/// A child ends with 7 if its sleep has blocked and returned.
extern "C" fn sleep_in_child(_: *mut c_void) -> c_int {
    unsafe { libc::_exit(if sleep_parks() { 1 } else { 7 }) }
}

fn by_fork(fork: impl FnOnce() -> i64) -> c_int {
    match fork() {
        0 => sleep_in_child(null_mut()),
        child => child as c_int,
    }
}

fn by_clone(flags: c_int) -> c_int {
    let stack = vec![0u128; 1 << 14].leak().as_mut_ptr_range().end;
    unsafe { libc::clone(sleep_in_child, stack.cast(), flags | SIGCHLD, null_mut()) }
}

#[test]
fn nothing_parks_in_a_child_that_has_run_no_handlers_of_fork() {
    unsafe extern "C" {
        fn _Fork() -> c_int;
    }
    let starts: [fn() -> c_int; 5] = [
        || by_fork(|| unsafe { _Fork().into() }),
        || by_fork(|| unsafe { libc::syscall(libc::SYS_clone, SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize) }),
        || by_fork(|| unsafe { libc::syscall(libc::SYS_clone3, &[0, 0, 0, 0, SIGCHLD as u64, 0, 0, 0], 64usize) }),
        || by_clone(0),
        || by_clone(libc::CLONE_VM | libc::CLONE_VFORK),
    ];
    run_beside_counter(move || {
        for (index, start) in starts.into_iter().enumerate() {
            let (child, mut status) = (start(), 0);
            if child == -1 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOSYS) {
                println!("skipped: start {index} is refused here");
                continue;
            }
            assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
            assert_eq!((index, libc::WIFEXITED(status), libc::WEXITSTATUS(status)), (index, true, 7));
        }
    });
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_thread_that_a_goroutine_starts_has_restartable_sequences() {
    /// Whether the kernel keeps the processor's number in the caller's area. On x86-64 that is relative to `pthread_self`.
    fn is_registered() -> Option<bool> {
        unsafe {
            let offset = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr()).cast::<isize>().as_ref()?;
            let area =
                cfg!(target_arch = "x86_64").then(|| (libc::pthread_self() as *const i32).byte_offset(*offset))?;
            Some(area.add(1).read_volatile() >= 0)
        }
    }
    let on_threads = is_registered();
    run(move || assert_eq!(thread::spawn(is_registered).join().unwrap(), on_threads));
}

/// musl's `posix_spawn` changes the signal mask through the hook, both in the parent and in the child.
#[test]
fn starting_a_program_leaves_the_thread_as_it_was() {
    let blocked = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        status.lines().find(|line| line.starts_with("SigBlk")).unwrap().to_owned()
    };
    run(move || {
        let before = blocked();
        for _ in 0..10 {
            assert!(std::process::Command::new("true").status().unwrap().success());
            assert_eq!(blocked(), before);
            migrate();
        }
    });
}

/// With musl, these destructors and the end of `thread::current()` hang on two pthread keys, and the older key goes first.
#[test]
fn a_thread_locals_destructor_may_ask_for_its_thread() {
    /// Has std make its key before anything has a destructor, as a program does that begins with this call.
    #[cfg(target_env = "musl")]
    #[used]
    #[unsafe(link_section = ".init_array")]
    static AT_START: extern "C" fn() = {
        extern "C" fn ask() {
            drop(thread::current());
        }
        ask
    };
    thread_local!(static LAST: Cell<Option<OnDrop>> = const { Cell::new(None) });
    in_own_process(|| {
        let (sender, ids) = std::sync::mpsc::channel();
        let ending = thread::spawn(|| LAST.set(Some(on_drop(move || sender.send(thread::current().id()).unwrap()))));
        assert_eq!(ids.recv(), Ok(ending.thread().id()));
        ending.join().unwrap();
    });
}
