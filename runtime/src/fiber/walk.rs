//! The return addresses on a suspended fiber's stack.
//!
//! The system's unwinder only walks the stack that calls it. So it is called through a function whose unwind table
//! names, as its caller, the registers that the fiber saved when it switched away. The fiber is only read: nothing
//! runs on its stack, which may have little room left, or with its thread-locals.

use super::Fiber;
use backtrace::Frame;

impl Fiber {
    /// Adds to `addresses`, innermost first, as many as it has spare capacity for. So it never allocates. Returns
    /// `false` if the fiber is a thread, or has not yet left its stack.
    ///
    /// # Safety
    /// The fiber has run, and nobody resumes or frees it meanwhile.
    pub unsafe fn walk(&self, addresses: &mut Vec<usize>) -> bool {
        let is_walkable = !Self::is_a_thread() && self.is_suspended();
        let mut collect = |frame: &Frame| {
            let has_room = addresses.len() < addresses.capacity();
            if has_room && !frame.ip().is_null() {
                addresses.push(frame.ip().addr());
            }
            has_room
        };
        if is_walkable {
            // SAFETY: a native fiber's resume point is its saved context, and the caller keeps it as it is.
            unsafe { walk(self.resume_point.peek(), &mut collect) };
        }
        is_walkable
    }
}

/// Whether each frame is seen to lie above the one that it has called, from the context all the way to `top`. That
/// is not so for a coroutine whose stack is a local array: the frames that have resumed it lie below.
///
/// # Safety
/// The context is a suspended fiber's, which has run. Nobody resumes or frees the fiber meanwhile.
#[allow(dead_code, reason = "only the native backend calls it")]
pub unsafe fn frames_rise_to(context: *mut (), top: usize) -> bool {
    /// A longer walk would keep the fiber waiting.
    const MOST_FRAMES: usize = 1000;
    let (mut reached, mut count) = (context.addr(), 0);
    let mut climb = |frame: &Frame| {
        count += 1;
        let rises = frame.sp().addr() >= reached;
        if rises {
            reached = frame.sp().addr();
        }
        rises && reached < top && count < MOST_FRAMES
    };
    // SAFETY: the caller's promise.
    unsafe { walk(context, &mut climb) };
    reached == top
}

/// It is given each frame, innermost first, until it returns `false`. It must not unwind.
type Visitor<'a> = &'a mut dyn FnMut(&Frame) -> bool;

#[cfg(not(fibers))]
unsafe fn walk(_: *mut (), _: Visitor) {
    unreachable!("every fiber is a thread here")
}

#[cfg(fibers)]
unsafe fn walk(context: *mut (), mut visitor: Visitor) {
    /// `call_from` is shorter than this.
    const REACH: usize = 32;

    extern "C" fn visit(visitor: &mut Visitor) {
        let mut is_on_fiber = false;
        let each = |frame: &Frame| {
            if is_on_fiber {
                return visitor(frame);
            }
            is_on_fiber = frame.ip().addr().wrapping_sub((call_from as *const ()).addr()) < REACH;
            true
        };
        // SAFETY: this platform's unwinder needs no lock. The crate's own would keep the fiber's wakers waiting for
        // whoever is looking up symbols.
        unsafe { backtrace::trace_unsynchronized(each) }
    }

    /// Calls `callee(with)`. The offsets are those at which the `context` crate saves each register.
    #[unsafe(naked)]
    unsafe extern "C" fn call_from(context: *mut (), callee: extern "C" fn(&mut Visitor), with: &mut Visitor) {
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

    // SAFETY: it is an ordinary call, and `visit` cannot unwind. The unwinder reads the context and the frames above
    // it, which the caller keeps still.
    unsafe { call_from(context, visit, &mut visitor) }
}
