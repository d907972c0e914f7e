//! `setuid` and its kin make every thread repeat the call in a signal handler, and wait until each has cleared a flag
//! in its own control block. A thread that is running a fiber would clear the fiber's, so the handler is wrapped.

use super::super::arch;
use super::layout;
use libc::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

const SIGSETXID: c_int = 33;

type Handler = unsafe extern "C" fn(c_int, *mut c_void, *mut c_void);

/// The kernel's own structure: glibc's `sigaction` refuses this signal.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    rest: [usize; 3],
}

static GLIBC_HANDLER: OnceLock<Handler> = OnceLock::new();

/// glibc installs its handler with the first thread, which `layout::discover` has made.
pub fn wrap_handler() -> Result<(), String> {
    // SAFETY: each pointer is null or to an `Action`, and the size is that of the kernel's signal set.
    let exchange = |new: *mut Action, old: *mut Action| unsafe {
        libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, new, old, 8usize) == 0
    };
    let mut action = Action::default();
    if exchange(null_mut(), &mut action) && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.handler) {
        // SAFETY: glibc installs it with `SA_SIGINFO`.
        GLIBC_HANDLER.get_or_init(|| unsafe { std::mem::transmute::<usize, Handler>(action.handler) });
        action.handler = on_thread_block as *const () as usize;
        if exchange(&mut action, null_mut()) {
            return Ok(());
        }
    }
    Err("glibc's handler for setuid cannot be wrapped".into())
}

/// Notes a fiber's thread in its start routine and argument, which a fiber has no use for. No thread's routine is
/// this handler.
///
/// # Safety
/// Both are control blocks, and nothing runs on `fiber`.
pub unsafe fn mark(fiber: *mut u8, thread: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { *layout().start.of(fiber) = [on_thread_block as *mut u8, thread_of(thread)] };
}

/// The block of the thread that runs `block`. A fiber that counts as a plain thread can be the home of others.
unsafe fn thread_of(block: *mut u8) -> *mut u8 {
    // SAFETY: callers pass a control block.
    let [routine, thread] = unsafe { *layout().start.of(block) };
    if routine == on_thread_block as *mut u8 { thread } else { block }
}

unsafe extern "C" fn on_thread_block(signal: c_int, info: *mut c_void, context: *mut c_void) {
    let Some(handler) = GLIBC_HANDLER.get() else { return };
    let own = arch::thread_pointer();
    // SAFETY: a marked block names the block of the thread that is running it, which is this one.
    unsafe {
        arch::set_thread_pointer(thread_of(own));
        handler(signal, info, context);
        arch::set_thread_pointer(own);
    }
}
