//! The list of a thread's `thread_local!` destructors.
//!
//! std hands those to `__cxa_thread_atexit_impl` if the binary has that, and otherwise keeps them where nobody else can
//! reach them. musl lacks the function, so gmp defines it.

use libc::{c_int, c_void, pthread_key_t};
use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::LazyLock;

type Destructor = unsafe extern "C" fn(*mut c_void);

/// It is in musl's heap, since the global allocator may have a thread-local of its own to register.
struct Entry {
    destructor: Destructor,
    value: *mut c_void,
    earlier: *mut Entry,
}

thread_local!(static LATEST: Cell<*mut Entry> = const { Cell::new(null_mut()) });

/// Each thread that has a list has a value for this key, so that its end runs the list.
static KEY: LazyLock<pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the destructor ignores its argument.
    if unsafe { libc::pthread_key_create(&mut key, Some(run_all)) } != 0 {
        crate::sys::fatal(format_args!("no pthread key is left for the destructors of thread-locals"));
    }
    key
});

unsafe extern "C" fn register(destructor: Destructor, value: *mut c_void) -> c_int {
    // SAFETY: the memory is new and large enough, and the key exists.
    unsafe {
        let entry = libc::malloc(size_of::<Entry>()).cast::<Entry>();
        if entry.is_null() {
            handle_alloc_error(Layout::new::<Entry>());
        }
        entry.write(Entry { destructor, value, earlier: LATEST.replace(entry) });
        libc::pthread_setspecific(*KEY, entry.cast())
    }
}

crate::sys::library::define_weakly!(__cxa_thread_atexit_impl = register);

/// A thread that ends goes through the keys from the oldest, and this one must come before the key with which std drops
/// `thread::current()`. The constructor also makes the linker take the object file that holds the symbol.
#[used]
#[unsafe(link_section = ".init_array.00099")]
static MAKE_KEY_FIRST: extern "C" fn() = {
    extern "C" fn make() {
        LazyLock::force(&KEY);
    }
    make
};

/// The latest first. A destructor may add more.
unsafe extern "C" fn run_all(_: *mut c_void) {
    while !LATEST.get().is_null() {
        // SAFETY: `register` made the entry, and its caller vouches for the destructor.
        unsafe {
            let Entry { destructor, value, earlier } = LATEST.get().read();
            libc::free(LATEST.replace(earlier).cast());
            destructor(value);
        }
    }
}

/// Calls `first_use`, and then the destructors of only those `thread_local!`s that it was the first to use.
///
/// # Safety
/// The caller is a fiber. `first_use` does not unwind, and leaves no borrow of a thread-local.
pub unsafe fn destroy_thread_locals_first_used_in(first_use: impl FnOnce()) {
    let earlier = LATEST.replace(null_mut());
    first_use();
    // SAFETY: the caller's promise.
    unsafe { run_all(null_mut()) };
    LATEST.set(earlier);
}
