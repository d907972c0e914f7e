//! The runtime may be part of a shared library, which its host may try to unload.

/// Makes `dlclose` leave the library in memory. Signal handlers and the destructors of pthread keys point into it for
/// good: a handler that was installed after ours calls ours, so ours cannot be withdrawn.
pub fn keep_loaded() {
    #[cfg(unix)]
    // SAFETY: all zeros are a valid `Dl_info`, and the name in it lasts as long as this code does. With `RTLD_NOLOAD`
    // nothing is loaded, so no constructor runs.
    unsafe {
        let mut own: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr((keep_loaded as *const ()).cast(), &mut own) != 0
            && libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE).is_null()
        {
            // It is the program itself. The message is not for the next caller of `dlerror`.
            libc::dlerror();
        }
    }
}
