//! A thread-local that can still be used while the destructors of `thread_local!`s run.
//!
//! It is a pthread key, whose destructor glibc runs after those. Where the order is another, a key that is set again
//! is destroyed again. Without pthreads, or with no key left, nothing is kept.

use std::marker::PhantomData;

pub struct LateLocal<T> {
    #[cfg(unix)]
    key: std::sync::OnceLock<Option<libc::pthread_key_t>>,
    value: PhantomData<fn(T) -> T>,
}

impl<T: Clone> LateLocal<T> {
    pub const fn new() -> Self {
        Self {
            #[cfg(unix)]
            key: std::sync::OnceLock::new(),
            value: PhantomData,
        }
    }

    /// A copy of the calling thread's value. `init` must not use this local.
    #[cfg(unix)]
    pub fn get_or_init(&'static self, init: impl FnOnce() -> T) -> T {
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
            let Some(key) = *self.key.get_or_init(create) else { return init() };
            if let Some(value) = libc::pthread_getspecific(key).cast::<T>().as_ref() {
                return value.clone();
            }
            let value = init();
            let kept = Box::into_raw(Box::new(value.clone())).cast();
            if libc::pthread_setspecific(key, kept) != 0 {
                destroy::<T>(kept);
            }
            value
        }
    }

    #[cfg(not(unix))]
    pub fn get_or_init(&'static self, init: impl FnOnce() -> T) -> T {
        init()
    }
}
