//! New processes and threads.
//!
//! `fork` runs the runtime's handlers, which make its child a plain thread. The other ways to make a process run none,
//! and their children would park in a copy of the runtime that has no threads.

use crate::fiber::visit;
use crate::intercept::gate::KeepThread;
use crate::intercept::simulated::divert;
use crate::intercept::symbols::symbols;
use crate::sched::current;
use crate::sys::fork;
use libc::{c_int, c_long, c_void, pid_t, pthread_attr_t, pthread_t};

type Start = unsafe extern "C" fn(*mut c_void) -> c_int;

symbols! {
    hidden fn _Fork() -> pid_t {
        let child = next::_Fork();
        if child == 0 {
            become_child();
        }
        child
    }

    hidden fn clone(
        start: Option<Start>,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
        parent_id: *mut pid_t,
        thread_pointer: *mut c_void,
        child_id: *mut pid_t,
    ) -> c_int {
        let call = |start, argument| next::clone(start, stack, flags, argument, parent_id, thread_pointer, child_id);
        match start {
            Some(start) if is_copy(flags) => {
                let mut own = OwnStart { start, argument };
                call(Some(start_child), (&raw mut own).cast())
            }
            _ if flags & libc::CLONE_SETTLS == 0 && current::goroutine().is_some() => {
                // The child shares the goroutine's thread-locals, and like a signal handler must stay out of the runtime.
                let keep = KeepThread::for_signal_handler();
                let child = call(start, argument);
                if child > 0 && flags & libc::CLONE_VFORK == 0 {
                    std::mem::forget(keep);
                }
                child
            }
            _ => call(start, argument),
        }
    }

    /// glibc gives a thread restartable sequences only if its creator has them, which a fiber has not.
    hidden fn pthread_create(
        thread: *mut pthread_t,
        attributes: *const pthread_attr_t,
        start: *const c_void,
        argument: *mut c_void,
    ) -> c_int {
        divert!(pthread_create(thread, attributes, start, argument));
        visit::with_thread_locals(|| next::pthread_create(thread, attributes, start, argument))
    }
}

/// # Safety
/// The system call has succeeded.
#[inline]
pub unsafe fn after_raw_call(number: c_long, [first, ..]: [usize; 6], result: c_long) {
    let is_child = result == 0
        && match number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_fork => true,
            libc::SYS_clone => is_copy(first as c_int),
            libc::SYS_clone3 => {
                // SAFETY: the argument points to a structure that begins with the flags.
                is_copy(unsafe { std::ptr::with_exposed_provenance::<u64>(first).read_unaligned() } as c_int)
            }
            _ => false,
        };
    if is_child {
        become_child();
    }
}

/// Whether the child runs on a copy of its parent's thread-locals.
fn is_copy(flags: c_int) -> bool {
    flags & (libc::CLONE_VM | libc::CLONE_SETTLS) == 0
}

/// What the program has asked `clone` to call.
struct OwnStart {
    start: Start,
    argument: *mut c_void,
}

unsafe extern "C" fn start_child(own: *mut c_void) -> c_int {
    become_child();
    // SAFETY: the child has a copy of the hook's frame, and the program vouches for its function.
    unsafe {
        let OwnStart { start, argument } = own.cast::<OwnStart>().read();
        start(argument)
    }
}

fn become_child() {
    fork::note_child();
    current::end_goroutine();
}
