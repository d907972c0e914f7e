//! How gmp takes the place of a function of the C library, and reaches the function that it has replaced.
//!
//! Each symbol is a jump to a Rust function, its *hook*. It is weak, which lets two versions of gmp link into one binary,
//! where the first one serves, and lets a program define the function itself. Most are also hidden, which keeps shared
//! libraries on the C library's, and keeps a `cdylib` from exporting them.
//!
//! The replaced function is found by the loader (`loaded`), or by name in a static binary (`linked`).

#[cfg(static_libc)]
pub mod linked;
#[cfg(not(static_libc))]
mod loaded;

#[cfg(static_libc)]
pub(super) use linked::{Next, call_next, is_defined};
#[cfg(not(static_libc))]
pub(super) use loaded::{Next, call_next, is_defined};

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
/// `definitions::NAME` is its [`Next`]. A new function also needs an entry in `linked`.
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
                    // SAFETY: the caller keeps to the C function's contract.
                    unsafe { $crate::intercept::symbols::call_next!($name($($argument: $type),*) -> $result) }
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

            $crate::sys::library::define_weakly!(
                $name = $name,
                is_hidden: !symbols!(@is_exported $scope),
                if $crate::intercept::symbols::is_defined!($name)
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
}

pub(super) use symbols;
