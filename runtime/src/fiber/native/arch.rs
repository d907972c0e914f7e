//! The instructions that differ between x86-64 and aarch64.

use super::super::Fiber;
use crate::sys::library::weak_symbol;
use context::{Context, Transfer};
use std::arch::asm;

pub fn check() -> Result<(), String> {
    const HWCAP2_FSGSBASE: libc::c_ulong = 1 << 1;
    if is_under_valgrind() {
        return Err("the process runs under valgrind, which cannot follow a switch of the thread pointer".into());
    }
    if has_sanitizer() {
        return Err("the process has a sanitizer, which must know of every stack and thread".into());
    }
    // SAFETY: the call takes no pointer.
    if cfg!(target_arch = "x86_64") && unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_FSGSBASE == 0 {
        return Err("there is no wrfsbase instruction: it needs Linux 5.9, and a processor or emulator with it".into());
    }
    if has_shadow_stack() {
        return Err("the process has hardware shadow stacks, which a switch would violate".into());
    }
    Ok(())
}

/// Each of valgrind's tools preloads this library.
fn is_under_valgrind() -> bool {
    std::env::var_os("LD_PRELOAD").is_some_and(|libraries| libraries.to_string_lossy().contains("vgpreload_core-"))
}

/// The sanitizers that track threads define this function. `dlsym` may miss it where they are linked statically, so
/// the linker is asked, by a weak reference.
fn has_sanitizer() -> bool {
    // SAFETY: the address is not used.
    unsafe { weak_symbol!("__interceptor_pthread_create": fn()) }.is_some()
}

fn has_shadow_stack() -> bool {
    let answer: usize;
    // SAFETY: each only sets the register, and does nothing where the feature is absent or off. The second is
    // `chkfeat x16`, which clears the bit of the guarded control stack if that is on.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("rdsspq {}", inout(reg) 0usize => answer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("hint #40", "eor x16, x16, #1", inout("x16") 1usize => answer, options(nomem, nostack, preserves_flags));
    }
    answer != 0
}

/// The address from which thread-locals are found.
#[inline(always)]
pub fn thread_pointer() -> *mut u8 {
    let pointer;
    // SAFETY: both only read. By the x86-64 ABI, the word at the thread pointer is the thread pointer.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:0", out(reg) pointer, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, preserves_flags));
    }
    pointer
}

/// # Safety
/// `pointer` is a control block's. The calling function uses no thread-local, and restores the pointer.
#[cfg(target_env = "gnu")]
#[inline(always)]
pub unsafe fn set_thread_pointer(pointer: *mut u8) {
    // SAFETY: the caller's promise, and `check` has passed.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("wrfsbase {}", in(reg) pointer, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("msr tpidr_el0, {}", in(reg) pointer, options(nostack, preserves_flags));
    }
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: both only read the register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

/// The instruction that a signal has interrupted.
pub fn program_counter(context: &libc::ucontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
}

/// The modes of floating-point arithmetic that C can set: how it rounds, what traps, and whether tiny numbers are zero.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub struct FloatModes {
    #[cfg(target_arch = "x86_64")]
    sse: u32,
    #[cfg(target_arch = "x86_64")]
    x87: u16,
    #[cfg(target_arch = "aarch64")]
    control: u64,
}

#[cfg(target_arch = "x86_64")]
impl FloatModes {
    pub fn get() -> Self {
        let mut sse = 0;
        // SAFETY: the instruction writes a variable of its size.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut sse, options(nostack, preserves_flags)) };
        Self { sse, x87: Self::x87() }
    }

    #[inline(always)]
    fn x87() -> u16 {
        let mut x87 = 0;
        // SAFETY: the instruction writes a variable of its size.
        unsafe { asm!("fnstcw [{}]", in(reg) &mut x87, options(nostack, preserves_flags)) };
        x87
    }

    /// To load MXCSR with the value that it has costs a tenth of what reading it does.
    #[inline(always)]
    pub fn restore(&self) {
        // SAFETY: each load reads a field of its size, and the modes are some that Rust code has run with.
        unsafe {
            asm!("ldmxcsr [{}]", in(reg) &raw const self.sse, options(nostack, readonly));
            if Self::x87() != self.x87 {
                asm!("fnclex", "fldcw [{}]", in(reg) &self.x87, options(nostack, readonly));
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl FloatModes {
    #[inline(always)]
    pub fn get() -> Self {
        let control;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) control, options(nomem, nostack, preserves_flags)) };
        Self { control }
    }

    #[inline(always)]
    pub fn restore(&self) {
        if Self::get().control != self.control {
            // SAFETY: the modes are some that Rust code has run with.
            unsafe { asm!("msr fpcr, {}", in(reg) self.control, options(nomem, nostack, preserves_flags)) };
        }
    }
}

/// What [`call_on`] calls.
pub trait Callee {
    unsafe extern "C" fn call(&mut self);
}

/// Calls `callee` with another thread pointer, and then puts `own` back.
///
/// The compiler takes the thread pointer for a constant within a function, inlined code included. The call is inside
/// the `asm!`, so no optimisation can merge the two sides.
///
/// # Safety
/// `own` is the caller's pointer, and `other` that of a control block on which nothing else runs meanwhile. The
/// promises of `call` are kept.
#[inline(always)]
pub unsafe fn call_on<C: Callee>(other: *mut u8, own: *mut u8, callee: &mut C) {
    // SAFETY: this is a C call, which keeps the register that holds `own`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "wrfsbase rax",
            "call {call}",
            "wrfsbase r12",
            call = sym C::call,
            in("rdi") callee,
            in("rax") other,
            in("r12") own,
            clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "msr tpidr_el0, x1",
            "bl {call}",
            "msr tpidr_el0, x20",
            call = sym C::call,
            in("x0") callee,
            in("x1") other,
            in("x20") own,
            clobber_abi("C"),
        );
    }
}

/// Optimised, this is one jump into the `context` crate's assembly.
extern "C" fn resume(context: Context, data: usize) -> Transfer {
    // SAFETY: `switch`, the only caller, passes a live context.
    unsafe { context.resume(data) }
}

/// Calls [`resume`] with rax as the return address. It is entered by a jump.
///
/// A profiler may walk the stack from any instruction. Within an `asm!`, the compiler's unwind table would not know of
/// the push, so the push has a function and a table of its own.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn resume_and_return_to_rax() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 0",
        ".cfi_register rip, rax",
        "push rax",
        ".cfi_def_cfa_offset 8",
        ".cfi_offset rip, -8",
        "jmp {resume}",
        ".cfi_endproc",
        resume = sym resume,
    )
}

/// Sets the thread pointer and resumes `context`. When the caller is resumed in its turn, returns the context of the
/// fiber that did it, and that fiber.
///
/// Both steps are in one `asm!`, so that the compiler can put no read of the thread pointer between them.
///
/// # Safety
/// `context` is suspended, is the caller's to resume, and goes with `thread_pointer`.
#[inline(always)]
pub unsafe fn switch(thread_pointer: *mut u8, context: *mut (), from: &Fiber) -> (*mut (), *const Fiber) {
    let (other_context, other_fiber);
    // SAFETY: this is a C call of `resume`, which returns with the callee-saved registers and the thread pointer as
    // they were, since whoever resumes this fiber comes through here.
    unsafe {
        // The switch comes back by a jump, not a return. A `call` would leave a stale entry on the processor's stack
        // of return addresses, and every return after it would be mispredicted; so the address is pushed by hand.
        #[cfg(target_arch = "x86_64")]
        asm!(
            "wrfsbase rdx",
            "lea rax, [rip + 2f]",
            "jmp {resume}",
            "2:",
            resume = sym resume_and_return_to_rax,
            in("rdi") context,
            in("rsi") from,
            inout("rdx") thread_pointer => other_fiber,
            out("rax") other_context,
            clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "msr tpidr_el0, x2",
            "bl {resume}",
            resume = sym resume,
            inout("x0") context => other_context,
            inout("x1") from => other_fiber,
            in("x2") thread_pointer,
            clobber_abi("C"),
        );
    }
    (other_context, other_fiber)
}

/// Takes the place of the `context` crate's bottom frame, which has no unwind table. LLVM's unwinder, which Rust links
/// with musl, would search all the tables for one, and then leave that frame out.
#[cfg(target_env = "musl")]
#[unsafe(naked)]
pub extern "C" fn call_start(_: Transfer) -> ! {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "pop rax",
        "call {start}",
        "ud2",
        ".cfi_endproc",
        start = sym super::start,
    )
}
