//! A thread-local that can still be used while the destructors of `thread_local!`s run.
//!
//! It is a pthread key, whose destructor glibc runs after those. Where the order is another, a key that is set again
//! is destroyed again. Without pthreads, or with no key left, each use leaks a new value.

use std::marker::PhantomData;
use std::ptr::NonNull;

pub struct LateLocal<T> {
    #[cfg(unix)]
    key: std::sync::OnceLock<Option<libc::pthread_key_t>>,
    value: PhantomData<fn(T) -> T>,
}

impl<T> LateLocal<T> {
    pub const fn new() -> Self {
        Self {
            #[cfg(unix)]
            key: std::sync::OnceLock::new(),
            value: PhantomData,
        }
    }

    /// The calling thread's value, which lasts until the destructor that is running has returned at least. `init`
    /// must not use this local.
    #[cfg(unix)]
    pub fn get_or_init(&'static self, init: impl FnOnce() -> T) -> NonNull<T> {
        unsafe extern "C" fn destroy<T>(value: *mut libc::c_void) {
            // SAFETY: the key holds only such boxes, and has been emptied.
            drop(unsafe { Box::from_raw(value.cast::<T>()) });
        }

        // SAFETY: the key is never deleted, and holds null or a box that belongs to the calling thread.
        unsafe {
            let create = || {
                let mut key = 0;
                (libc::pthread_key_create(&mut key, Some(destroy::<T>)) == 0).then_some(key)
            };
            let key = *self.key.get_or_init(create);
            key.and_then(|key| NonNull::new(libc::pthread_getspecific(key).cast())).unwrap_or_else(|| {
                let value = NonNull::from(Box::leak(Box::new(init())));
                key.map(|key| libc::pthread_setspecific(key, value.as_ptr().cast()));
                value
            })
        }
    }

    #[cfg(not(unix))]
    pub fn get_or_init(&'static self, init: impl FnOnce() -> T) -> NonNull<T> {
        Box::leak(Box::new(init())).into()
    }
}
