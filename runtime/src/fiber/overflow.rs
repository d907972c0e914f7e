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
    (action(), GUARD.set(outer)).0
}

#[cfg(unix)]
pub use unix::{SignalStack, install};

#[cfg(unix)]
mod unix {
    use super::super::{StackSize, native::host, segment};
    use super::{Describe, GUARD};
    use libc::{SIGBUS, SIGSEGV, c_int, c_void, siginfo_t};
    use std::fmt::{self, Write};
    use std::mem::{transmute, zeroed};
    use std::ptr::{null, null_mut};
    use std::sync::OnceLock;

    const SIGNALS: [c_int; 2] = [SIGSEGV, SIGBUS];

    static INSTALLED: OnceLock<(Describe, [libc::sigaction; 2])> = OnceLock::new();

    pub fn install(describe: Describe) {
        // SAFETY: all zeros are a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` calls for.
        // The earlier handlers are saved before ours can run.
        unsafe {
            let earlier = SIGNALS.map(|signal| {
                let mut action = zeroed();
                libc::sigaction(signal, null(), &mut action);
                action
            });
            INSTALLED.get_or_init(|| (describe, earlier));
            for (signal, mut action) in SIGNALS.into_iter().zip(earlier) {
                action.sa_sigaction = on_fault as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | (action.sa_flags & libc::SA_NODEFER);
                libc::sigaction(signal, &action, null_mut());
            }
        }
    }

    unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        let Some((describe, earlier)) = INSTALLED.get() else { return };
        // SAFETY: the kernel passes a valid `info`, which for these signals has an address.
        let (address, was_sent) = unsafe { ((*info).si_addr().addr(), (*info).si_code <= 0) };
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
            match earlier.sa_sigaction {
                libc::SIG_IGN if was_sent => {}
                libc::SIG_DFL | libc::SIG_IGN => {
                    libc::signal(signal, libc::SIG_DFL);
                    // A fault happens again when this returns.
                    if was_sent {
                        libc::raise(signal);
                    }
                }
                handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => transmute::<
                    usize,
                    extern "C" fn(c_int, *mut siginfo_t, *mut c_void),
                >(handler)(signal, info, context),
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

    /// Room for the handler when the stack is full. std provides a smaller one, and only if `main` is Rust's.
    pub struct SignalStack {
        earlier: libc::stack_t,
        _memory: Vec<u8>,
    }

    impl SignalStack {
        pub fn install() -> Self {
            let mut memory = Vec::<u8>::with_capacity(64 << 10);
            let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.capacity() };
            // SAFETY: the memory is kept until `drop` has withdrawn it; the raw pointer keeps `Self` on this thread.
            unsafe {
                let mut earlier = zeroed();
                libc::sigaltstack(&stack, &mut earlier);
                Self { earlier, _memory: memory }
            }
        }
    }

    impl Drop for SignalStack {
        fn drop(&mut self) {
            // SAFETY: what was there before belongs to a frame further up this thread's stack, or is "none".
            unsafe { libc::sigaltstack(&self.earlier, null_mut()) };
        }
    }
}

/// Without signals, std reports the overflow of the thread that stands in for the fiber.
#[cfg(not(unix))]
pub fn install(_: Describe) {}

#[cfg(not(unix))]
pub struct SignalStack;

#[cfg(not(unix))]
impl SignalStack {
    pub fn install() -> Self {
        Self
    }
}
