//! In a static binary, the linker finds glibc's symbols. The references are weak, so that a program links even where
//! one is missing.

use super::super::new_thread::ThreadMaker;
use super::layout::{Found, Malloc};
use super::thread_list::ThreadList;
use crate::sys::library::weak_symbol;
use std::ptr::NonNull;

/// Finds a symbol. It needs an unsafe block, in which the type is vouched for, and that is a function or a `NonNull`.
macro_rules! symbol {
    ($name:literal) => {
        $crate::sys::library::weak_symbol!($name: _).ok_or_else(|| super::layout::unknown(concat!("it has no ", $name)))
    };
}

pub(super) use symbol;

/// The linker takes only the object files that something needs, and std's reference to this function is weak too.
#[used]
static NEEDED: unsafe extern "C" fn() = {
    unsafe extern "C" {
        fn __cxa_thread_atexit_impl();
    }
    __cxa_thread_atexit_impl
};

/// `None` if another has replaced glibc's, which is then not in the binary. That one may well define the other names.
pub fn malloc() -> Found<Option<Malloc>> {
    // SAFETY: the first is not called, and the fields have the functions' types.
    unsafe {
        if weak_symbol!("__malloc_fork_lock_parent": fn()).is_none() {
            return Ok(None);
        }
        Ok(Some(Malloc { allocate: symbol!("__libc_malloc")?, free: symbol!("__libc_free")? }))
    }
}

pub fn thread_maker() -> Found<ThreadMaker> {
    Ok(ThreadMaker::linked())
}

pub fn thread_list() -> Found<ThreadList> {
    // SAFETY: these are the two lists and their lock.
    unsafe {
        let [head, cache] = [symbol!("_dl_stack_user")?, symbol!("_dl_stack_cache")?].map(NonNull::as_ptr);
        ThreadList::new(head, cache, symbol!("_dl_stack_cache_lock").map(NonNull::as_ptr)?)
    }
}
