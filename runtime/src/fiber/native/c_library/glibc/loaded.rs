//! Where glibc is a shared library, the loader finds its symbols.

use super::super::new_thread::ThreadMaker;
use super::layout::{Found, Malloc, check, description, unknown};
use super::thread_list::{Link, ThreadList};
use libc::{c_int, c_void};
use std::ffi::CStr;
use std::mem::{MaybeUninit, transmute_copy};
use std::ptr::null_mut;

/// Finds a symbol. It needs an unsafe block, in which the type is vouched for, and that is a function or a `NonNull`.
macro_rules! symbol {
    ($name:literal) => {
        super::symbols::symbol_in(libc::RTLD_DEFAULT, concat!($name, "\0"))
    };
}

pub(super) use symbol;

/// # Safety
/// `T` is a pointer of the symbol's type, and `library` is a handle.
pub unsafe fn symbol_in<T: Copy>(library: *mut c_void, name_and_nul: &str) -> Found<T> {
    let name = CStr::from_bytes_with_nul(name_and_nul.as_bytes()).map_err(unknown)?;
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() { Err(unknown(format_args!("it has no {name:?}"))) } else { Ok(transmute_copy(&address)) }
    }
}

/// glibc's own, whichever has replaced it.
///
/// # Safety
/// As for [`symbol_in`].
unsafe fn original<T: Copy>(name_and_nul: &str) -> Found<T> {
    // SAFETY: libc is loaded already and for good, and the caller's promise.
    unsafe {
        let libc = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        check(!libc.is_null(), "its name").and_then(|()| symbol_in(libc, name_and_nul))
    }
}

pub fn malloc() -> Found<Option<Malloc>> {
    // SAFETY: the fields have the functions' types.
    unsafe { Ok(Some(Malloc { allocate: original("malloc\0")?, free: original("free\0")? })) }
}

pub fn thread_maker() -> Found<ThreadMaker> {
    // SAFETY: the fields have the functions' types.
    unsafe { Ok(ThreadMaker { create: original("pthread_create\0")?, join: original("pthread_join\0")? }) }
}

/// The place of the list's lock is published nowhere. It follows the list by 48 bytes in 2.34 to 2.43, and the head
/// of the cache of stacks lies between them.
pub fn thread_list() -> Found<ThreadList> {
    const RTLD_DL_SYMENT: c_int = 1;
    const LOCK: usize = 48;
    let (mut info, mut entry) = (MaybeUninit::uninit(), null_mut::<c_void>());
    // SAFETY: `dladdr1` fills `entry` with the address of the symbol's entry in the loader's table, which gives the
    // size that is checked before anything in it is touched.
    unsafe {
        let used = description!("_thread_db_rtld_global__dl_stack_used", size_of::<Link>())?;
        let user = description!("_thread_db_rtld_global__dl_stack_user", size_of::<Link>())?;
        let loader: *mut u8 = symbol!("_rtld_global")?;
        let is_known = libc::dladdr1(loader.cast(), info.as_mut_ptr(), &mut entry, RTLD_DL_SYMENT) != 0;
        let size = if is_known && !entry.is_null() { (*entry.cast::<libc::Elf64_Sym>()).st_size } else { 0 };
        let is_inside = user + LOCK + size_of::<i32>() <= size as usize;
        check(user == used + size_of::<Link>() && is_inside, "the list of threads")?;
        let head = loader.add(user).cast::<Link>();
        ThreadList::new(head, head.add(1), head.byte_add(LOCK).cast())
    }
}
