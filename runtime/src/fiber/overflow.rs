//! Says which goroutine overflowed its stack. Rust's own handler knows only the stacks of threads; every fault that
//! is not in the running fiber's guard goes on to it, or to whichever handler was there before.

use super::StackSize;
use std::cell::Cell;
use std::fmt;
use std::ops::Range;

/// Names what the calling fiber is running. It is called in a signal handler, so it must not allocate or lock.
pub type Describe = fn(&mut dyn fmt::Write) -> fmt::Result;

thread_local!(static GUARD: Cell<Option<(usize, usize, StackSize)>> = const { Cell::new(None) });

/// A fault of the calling fiber within `guard` is an overflow.
pub fn watch(guard: Range<usize>, stack_size: StackSize) {
    GUARD.set(Some((guard.start, guard.end, stack_size)));
}

/// The same while `action` runs, which does not unwind.
#[cfg(unix)]
pub fn watching<T>(guard: Range<usize>, stack_size: StackSize, action: impl FnOnce() -> T) -> T {
    let outer = GUARD.get();
    watch(guard, stack_size);
    let result = action();
    GUARD.set(outer);
    result
}

#[cfg(unix)]
pub use unix::install;

#[cfg(unix)]
mod unix {
    use super::super::{StackSize, native, native::host, segment};
    use super::{Describe, GUARD};
    use libc::{SIGBUS, SIGSEGV, c_int, c_void, siginfo_t};
    use std::fmt::{self, Write};
    use std::mem::{transmute, zeroed};
    use std::ptr::{null, null_mut};
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    const SIGNALS: [c_int; 2] = [SIGSEGV, SIGBUS];

    static INSTALLED: OnceLock<(Describe, [Earlier; 2])> = OnceLock::new();

    pub fn install(describe: Describe) {
        // The earlier handlers are saved before ours can run.
        let (_, earlier) = INSTALLED.get_or_init(|| (describe, SIGNALS.map(Earlier::find)));
        for (signal, earlier) in SIGNALS.into_iter().zip(earlier) {
            let mut action = earlier.action;
            action.sa_sigaction = on_fault as *const () as usize;
            action.sa_flags &= libc::SA_NODEFER | libc::SA_RESTART;
            action.sa_flags |= libc::SA_SIGINFO | libc::SA_ONSTACK;
            // SAFETY: the handler has the signature that `SA_SIGINFO` calls for.
            unsafe { libc::sigaction(signal, &action, null_mut()) };
        }
    }

    /// What the process did with a signal before. Our handler takes over its mask, and does the rest as the kernel would.
    struct Earlier {
        action: libc::sigaction,
        has_been_called: AtomicBool,
    }

    impl Earlier {
        fn find(signal: c_int) -> Self {
            // SAFETY: all zeros are a valid `sigaction`, which the call fills.
            unsafe {
                let mut action = zeroed();
                libc::sigaction(signal, null(), &mut action);
                Self { action, has_been_called: AtomicBool::new(false) }
            }
        }

        /// The handler for one signal. With `SA_RESETHAND` it serves only the first.
        fn next_handler(&self) -> libc::sighandler_t {
            let Self { action, has_been_called } = self;
            let serves_once = action.sa_flags & libc::SA_RESETHAND != 0 && action.sa_sigaction != libc::SIG_IGN;
            if serves_once && has_been_called.swap(true, Relaxed) { libc::SIG_DFL } else { action.sa_sigaction }
        }
    }

    unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let Some((describe, earlier)) = INSTALLED.get() else { return };
        // SAFETY: the kernel passes a valid `info`, which for these signals has an address.
        let (address, was_sent) = unsafe { ((*info).si_addr().addr(), (*info).si_code <= 0) };
        // SAFETY: the kernel passes the fault's context.
        if !was_sent && unsafe { native::executable::mend_fault(address, context) } {
            return;
        }
        let overflowed = || GUARD.get().filter(|guard| (guard.0..guard.1).contains(&address)).map(|guard| guard.2);
        let (own, is_at_bottom) = (overflowed(), segment::is_near_bottom(address));
        let in_visit = || match own.or_else(overflowed) {
            Some(stack_size) => report(*describe, Some(stack_size)),
            None if is_at_bottom => report(*describe, None),
            None => {}
        };
        // SAFETY: `report` neither unwinds nor allocates.
        unsafe { host::with_visitor(in_visit) };
        if own.is_some() {
            report(*describe, own);
        }
        let earlier = &earlier[usize::from(signal == SIGBUS)];
        // SAFETY: the earlier handler is called with the signature that its flags declare.
        unsafe {
            match earlier.next_handler() {
                libc::SIG_IGN if was_sent => {}
                libc::SIG_DFL | libc::SIG_IGN => {
                    libc::signal(signal, libc::SIG_DFL);
                    // A fault happens again when this returns.
                    if was_sent {
                        libc::raise(signal);
                    }
                }
                handler if earlier.action.sa_flags & libc::SA_SIGINFO != 0 => {
                    transmute::<usize, extern "C" fn(c_int, *mut siginfo_t, *mut c_void)>(handler)(
                        signal, info, context,
                    )
                }
                handler => transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
            }
        }
    }

    /// Without a size, the stack is the worker thread's.
    fn report(describe: Describe, stack_size: Option<StackSize>) -> ! {
        _ = Stderr.write_str("\ngmp: ").and_then(|()| describe(&mut Stderr));
        _ = match stack_size {
            Some(stack_size) => writeln!(
                Stderr,
                " has overflowed its stack of {stack_size}\n\
                 Raise it with gmp::Builder::stack_size, or for all goroutines with Runtime::builder().stack_size"
            ),
            None => Stderr.write_str(
                " has overflowed its worker thread's stack, in gmp::on_os_thread\n\
                 Recurse through gmp::stack::grow, or raise the size of threads' stacks with RUST_MIN_STACK\n",
            ),
        };
        std::process::abort()
    }

    /// Without std's lock, which the goroutine may hold.
    struct Stderr;

    impl Write for Stderr {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            // SAFETY: the pointer and length are a string's.
            unsafe { libc::write(2, text.as_ptr().cast(), text.len()) };
            Ok(())
        }
    }
}

/// Without signals, std reports the overflow of the thread that stands in for the fiber.
#[cfg(not(unix))]
pub fn install(_: Describe) {}
