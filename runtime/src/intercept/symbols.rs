//! How gmp takes the place of a function of the C library, and reaches the function that it has replaced.
//!
//! Each symbol is a jump to a Rust function, its *hook*. It is written in assembly because Rust cannot make a symbol
//! weak or hidden. Weak lets two versions of gmp link into one binary, where the first one serves, and lets a program
//! define the function itself. Hidden keeps shared libraries on the C library's, and keeps a `cdylib` from exporting it.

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

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {hook}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {hook}"
    };
}

/// Defines C functions, once in each module that has any:
///
/// ```text
/// symbols! {
///     hidden fn close(fd: c_int) -> c_int {
///         next::close(fd)
///     }
/// }
/// ```
///
/// A function is `hidden`, or `exported` if shared libraries must reach it too. Its body is the hook, and is an unsafe
/// block: the arguments are what the C function requires. `next::NAME` calls the definition that it replaces, and
/// `definitions::NAME` is its [`Next`].
///
/// A hook must not panic. Only `pthread_cancel` unwinds through one, from the call to `next`.
macro_rules! symbols {
    ($($(#[$attribute:meta])* $scope:ident fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {
        #[allow(non_upper_case_globals)]
        pub(super) mod definitions {
            use $crate::intercept::symbols::{Next, symbols};
            $(pub static $name: Next = Next::new(concat!(stringify!($name), "\0"), symbols!(@is_exported $scope));)*
        }

        #[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
        pub(super) mod next {
            #[allow(unused_imports)]
            use super::*;
            $(
                #[inline(always)]
                pub unsafe fn $name($($argument: $type),*) -> $result {
                    type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                    let address = super::definitions::$name.address();
                    // SAFETY: the address is the C function of this name, and the caller keeps to its contract.
                    unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($argument),*) }
                }
            )*
        }

        $(
            $(#[$attribute])*
            #[allow(non_snake_case, unused_unsafe, clippy::too_many_arguments, clippy::macro_metavars_in_unsafe)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the caller keeps to the C function's contract, and the hook uses the arguments as that would.
                unsafe { $body }
            }

            // Link-time optimisation may put two versions into one file of assembly.
            std::arch::global_asm!(
                concat!(".ifndef ", stringify!($name)),
                concat!(".pushsection .text.gmp_", stringify!($name), ",\"ax\",%progbits"),
                concat!(".weak ", stringify!($name)),
                symbols!(@visibility $scope $name),
                concat!(".type ", stringify!($name), ",%function"),
                ".p2align 2",
                concat!(stringify!($name), ":"),
                ".cfi_startproc",
                $crate::intercept::symbols::jump!(),
                ".cfi_endproc",
                concat!(".size ", stringify!($name), ",.-", stringify!($name)),
                ".popsection",
                ".endif",
                hook = sym $name,
            );
        )*

        /// Looks the definitions up at the start, since a signal handler could not. It also makes the linker take the
        /// object file that holds this module's symbols. The priority puts it before the program's own constructors,
        /// whose threads could look nothing up while the loader is locked.
        #[used]
        #[unsafe(link_section = ".init_array.00099")]
        static RESOLVE: extern "C" fn() = {
            extern "C" fn resolve() {
                $(definitions::$name.resolve();)*
            }
            resolve
        };
    };
    (@is_exported hidden) => { false };
    (@is_exported exported) => { true };
    (@visibility hidden $name:ident) => { concat!(".hidden ", stringify!($name)) };
    (@visibility exported $name:ident) => { "" };
}

pub(super) use {jump, symbols};
