//! Where the C library is a shared one, the loader finds the functions that gmp has replaced.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The definition that a call would have reached without gmp. That is the C library's, or a preloaded tool's.
pub struct Next {
    name: &'static CStr,
    is_exported: bool,
    address: AtomicPtr<c_void>,
}

impl Next {
    pub const fn new(name_and_nul: &'static str, is_exported: bool) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_and_nul.as_bytes()) else { panic!("a name ends with a nul") };
        Self { name, is_exported, address: AtomicPtr::new(null_mut()) }
    }

    #[inline(always)]
    pub fn address(&self) -> *mut c_void {
        let known = self.address.load(Relaxed);
        if known.is_null() { self.require() } else { known }
    }

    /// For a call that comes before the program's constructors have run.
    #[cold]
    fn require(&self) -> *mut c_void {
        let found = self.resolve();
        if found.is_null() {
            std::process::abort();
        }
        found
    }

    /// Whether it is not the C library's own. This takes the loader's lock.
    pub fn is_preloaded(&self) -> bool {
        // SAFETY: the names end with a nul. With `RTLD_NOLOAD` nothing is loaded, so no constructor runs.
        unsafe {
            let library = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlsym(library, self.name.as_ptr()) != self.address()
        }
    }

    /// Returns null if this C library lacks the function.
    pub fn resolve(&self) -> *mut c_void {
        // The loader does not know a hidden symbol, so its first definition is the one to call.
        let scope = if self.is_exported { libc::RTLD_NEXT } else { libc::RTLD_DEFAULT };
        // SAFETY: the name ends with a nul.
        let found = unsafe { libc::dlsym(scope, self.name.as_ptr()) };
        if found.is_null() {
            // SAFETY: it only takes the message, which is not for the program's next call of `dlerror`.
            unsafe { libc::dlerror() };
        }
        self.address.store(found, Relaxed);
        found
    }
}

macro_rules! call_next {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {{
        type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
        std::mem::transmute::<*mut std::ffi::c_void, Function>(super::definitions::$name.address())($($argument),*)
    }};
}

macro_rules! is_defined {
    ($name:ident) => {
        true
    };
}

pub(in crate::intercept) use {call_next, is_defined};
