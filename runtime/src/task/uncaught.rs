//! Learning that nothing will catch a panic, before it has run any destructor.
//!
//! The unwinder makes two passes over the stack. The first changes nothing: it asks each frame's *personality routine*
//! whether that frame catches. Only the second runs destructors. [`watch`] puts a frame with a routine of its own under
//! the code that it calls, so the first pass comes to that routine just if none of the code's frames catches.
//!
//! That takes a few lines of assembly. On other platforms `watch` only makes the call.

pub use platform::{Panic, watch};

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), panic = "unwind"))]
mod platform {
    use std::any::Any;
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};
    use std::panic::catch_unwind;

    /// The names are those of the Itanium C++ ABI, which Rust's panics follow.
    const UA_SEARCH_PHASE: c_int = 1;
    const URC_CONTINUE_UNWIND: c_int = 8;

    unsafe extern "C-unwind" {
        fn _Unwind_RaiseException(exception: *mut c_void) -> c_int;
    }

    type Handler<'a> = &'a dyn Fn(Panic);
    type Call<'a> = &'a mut dyn FnMut();

    // The handler of the innermost `watch`, which is on this fiber's stack.
    thread_local!(static HANDLER: Cell<*const Handler<'static>> = const { Cell::new(std::ptr::null()) });

    /// A panic in the unwinder's first pass. It goes on when the handler returns.
    pub struct Panic<'a>(&'a *mut c_void);

    impl Panic<'_> {
        /// Gives the payload to `end`, which ends the process.
        pub fn stop(self, end: impl FnOnce(Box<dyn Any + Send>)) -> ! {
            let exception = *self.0;
            // SAFETY: raising the exception anew only starts its search again, from here. The catch frees it, and the
            // search that it was in is never resumed: this neither returns nor, being under `personality`, unwinds.
            if let Err(payload) = catch_unwind(|| unsafe { _Unwind_RaiseException(exception) }) {
                end(payload);
            }
            std::process::abort()
        }
    }

    /// Calls `f`. If a panic is about to unwind out of it, calls `handler` first.
    #[inline(never)]
    pub fn watch(mut f: Call, handler: Handler) {
        struct Restore(*const Handler<'static>);

        impl Drop for Restore {
            fn drop(&mut self) {
                HANDLER.set(self.0);
            }
        }

        extern "C-unwind" fn call(f: &mut Call) {
            f();
        }

        let _outer = Restore(HANDLER.replace((&raw const handler).cast()));
        watched_frame(&mut f, call);
    }

    type Personality = extern "C" fn(c_int, c_int, u64, *mut c_void, *mut c_void) -> c_int;

    static PERSONALITY: Personality = personality;

    extern "C" fn personality(_: c_int, actions: c_int, _: u64, exception: *mut c_void, _: *mut c_void) -> c_int {
        if actions & UA_SEARCH_PHASE != 0 {
            // SAFETY: the unwinder has found a `watched_frame`, so the `watch` that set the pointer is still running.
            let handler = unsafe { *HANDLER.get() };
            handler(Panic(&exception));
        }
        URC_CONTINUE_UNWIND
    }

    /// Calls `call(f)`. The encoding 0x9b says that the tables hold the offset of a pointer to the routine.
    // SAFETY: the code keeps the C calling convention and the stack's alignment, and its tables describe each step.
    #[unsafe(naked)]
    extern "C-unwind" fn watched_frame(f: &mut Call, call: extern "C-unwind" fn(&mut Call)) {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x9b, {personality}",
            "push rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            "call rsi",
            "pop rbp",
            ".cfi_def_cfa_offset 8",
            ".cfi_restore rbp",
            "ret",
            ".cfi_endproc",
            personality = sym PERSONALITY,
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x9b, {personality}",
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x29, sp",
            "blr x1",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            personality = sym PERSONALITY,
        );
    }
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), panic = "unwind")))]
mod platform {
    pub enum Panic {}

    impl Panic {
        pub fn stop(self, _: impl FnOnce(Box<dyn std::any::Any + Send>)) -> ! {
            match self {}
        }
    }

    pub fn watch(f: &mut dyn FnMut(), _: &dyn Fn(Panic)) {
        f();
    }
}
