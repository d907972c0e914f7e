//! The return addresses on a suspended fiber's stack.
//!
//! The system's unwinder only walks the stack that calls it. So it is called through a function whose unwind table
//! names, as its caller, the registers that the fiber saved when it switched away. The fiber is only read: nothing
//! runs on its stack, which may have little room left, or with its thread-locals.

use super::Fiber;

impl Fiber {
    /// Adds to `addresses`, innermost first, as many as it has spare capacity for. So it never allocates. Returns
    /// `false` if the fiber is a thread, or has not yet left its stack.
    ///
    /// # Safety
    /// The fiber has run, and nobody resumes or frees it meanwhile.
    pub unsafe fn walk(&self, addresses: &mut Vec<usize>) -> bool {
        let is_walkable = !Self::is_a_thread() && self.is_suspended();
        if is_walkable {
            // SAFETY: a native fiber's resume point is its saved context, and the caller keeps it as it is.
            unsafe { walk(self.resume_point.peek(), addresses) };
        }
        is_walkable
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64"))))]
unsafe fn walk(_: *mut (), _: &mut Vec<usize>) {
    unreachable!("every fiber is a thread here")
}

#[cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn walk(context: *mut (), addresses: &mut Vec<usize>) {
    /// `call_from` is shorter than this.
    const REACH: usize = 32;

    extern "C" fn collect(addresses: &mut Vec<usize>) {
        let mut is_on_fiber = false;
        let each = |frame: &backtrace::Frame| {
            let address = frame.ip().addr();
            if is_on_fiber && address != 0 && addresses.len() < addresses.capacity() {
                addresses.push(address);
            }
            is_on_fiber |= address.wrapping_sub((call_from as *const ()).addr()) < REACH;
            addresses.len() < addresses.capacity()
        };
        // SAFETY: this platform's unwinder needs no lock. The crate's own would keep the fiber's wakers waiting for
        // whoever is looking up symbols.
        unsafe { backtrace::trace_unsynchronized(each) }
    }

    /// Calls `callee(with)`. The offsets are those at which the `context` crate saves each register.
    #[unsafe(naked)]
    unsafe extern "C" fn call_from(context: *mut (), callee: extern "C" fn(&mut Vec<usize>), with: &mut Vec<usize>) {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbx",
            ".cfi_def_cfa_offset 16; .cfi_offset rbx, -16",
            "mov rbx, rdi",
            "mov rdi, rdx",
            ".cfi_remember_state",
            ".cfi_def_cfa rbx, 0x40",
            ".cfi_offset r12, -0x38; .cfi_offset r13, -0x30; .cfi_offset r14, -0x28; .cfi_offset r15, -0x20",
            ".cfi_offset rbx, -0x18; .cfi_offset rbp, -0x10",
            "call rsi",
            ".cfi_restore_state",
            "pop rbx",
            ".cfi_def_cfa_offset 8; .cfi_restore rbx",
            "ret",
            ".cfi_endproc",
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x19, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16; .cfi_offset x19, -16; .cfi_offset x30, -8",
            "mov x19, x0",
            "mov x0, x2",
            ".cfi_remember_state",
            ".cfi_def_cfa x19, 0xb0",
            ".cfi_offset x19, -0x70; .cfi_offset x20, -0x68; .cfi_offset x21, -0x60; .cfi_offset x22, -0x58",
            ".cfi_offset x23, -0x50; .cfi_offset x24, -0x48; .cfi_offset x25, -0x40; .cfi_offset x26, -0x38",
            ".cfi_offset x27, -0x30; .cfi_offset x28, -0x28; .cfi_offset x29, -0x20; .cfi_offset x30, -0x18",
            "blr x1",
            ".cfi_restore_state",
            "ldp x19, x30, [sp], #16",
            ".cfi_def_cfa_offset 0; .cfi_restore x19; .cfi_restore x30",
            "ret",
            ".cfi_endproc",
        );
    }

    // SAFETY: it is an ordinary call, and `collect` cannot unwind. The unwinder reads the context and the frames above
    // it, which the caller keeps still.
    unsafe { call_from(context, collect, addresses) }
}
