//! Stacks that code can run from, for the programs that ask for them.
//!
//! To pass on a nested function, GCC writes a few instructions to the stack, and marks the library as needing that.
//! glibc then makes its threads' stacks executable, but not those that others have mapped. So a stack that we map
//! after such a library has been loaded is executable from the start. An older one becomes so page by page, as it
//! faults. In a process that has no such library, no stack does.

use super::super::segment;
use super::{arch, stack};
use libc::{PROT_EXEC, PROT_READ, PROT_WRITE, c_int, c_void};

/// For a stack that is mapped now.
pub fn protection() -> c_int {
    PROT_READ | PROT_WRITE | if is_asked_for() { PROT_EXEC } else { 0 }
}

fn is_asked_for() -> bool {
    unsafe extern "C" fn asks(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object.
        let headers = unsafe { std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()) };
        headers.iter().any(|header| header.p_type == libc::PT_GNU_STACK && header.p_flags & libc::PF_X != 0).into()
    }
    // SAFETY: `asks` takes no data.
    unsafe { libc::dl_iterate_phdr(Some(asks), std::ptr::null_mut()) != 0 }
}

/// Returns whether the instruction may be tried again.
///
/// It takes locks only if the fault is that of fetching an instruction, which does not happen under them.
///
/// # Safety
/// The caller is the handler of a fault at `address`, with this context.
pub unsafe fn mend_fault(address: usize, context: *mut c_void) -> bool {
    /// An instruction may reach into the next page.
    const LONGEST_INSTRUCTION: usize = 15;
    // SAFETY: the caller's promise. A handler that passes a fault on to ours may leave the context out.
    let Some(context) = (unsafe { context.cast::<libc::ucontext_t>().as_ref() }) else { return false };
    let is_fetch = address.wrapping_sub(arch::program_counter(context)) < LONGEST_INSTRUCTION;
    if !(is_fetch && is_asked_for() && (segment::is_in_own_stack(address) || stack::is_in_a_stack(address))) {
        return false;
    }
    let page = std::ptr::with_exposed_provenance_mut(address & !(stack::page_size() - 1));
    // SAFETY: the page is a stack's, and stays readable and writable.
    unsafe { libc::mprotect(page, stack::page_size(), PROT_READ | PROT_WRITE | PROT_EXEC) == 0 }
}
