//! What belongs to the kernel's thread. These hooks never park: they note what their caller does with its thread, so
//! that other hooks do not park where that would be wrong, and so that a goroutine does not leave a thread it depends on.

mod changes;
mod children;
mod cpu_clock;
mod loader;
mod locks;
#[cfg(target_env = "musl")]
mod musl;
mod signal_handlers;
mod signal_mask;

use super::gate;
use crate::sched::current;
use libc::c_long;

/// Makes a call of `syscall`, and does what the hook of the function for the same system call does.
#[inline]
pub fn raw_call(number: c_long, arguments: [usize; 6], call: impl FnOnce() -> c_long) -> c_long {
    match number {
        libc::SYS_rt_sigprocmask if arguments[1] != 0 => signal_mask::change(call),
        _ => {
            let result = call();
            if result >= 0 {
                // SAFETY: the kernel has accepted the arguments.
                unsafe {
                    children::after_raw_call(number, arguments, result);
                    cpu_clock::after_raw_call(number, arguments);
                }
                changes::after_raw_call(number, arguments);
            }
            result
        }
    }
}

/// Whether the caller is a goroutine's own code, and not the runtime or a signal handler that runs on its stack.
#[inline]
fn is_goroutines_code() -> bool {
    current::goroutine().is_some() && gate::may_enter_runtime()
}
