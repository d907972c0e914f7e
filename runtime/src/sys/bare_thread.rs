//! A thread that inherits nothing of std's from the one that starts it.
//!
//! Under `cargo test`, a thread of std's prints to the buffer of the test that it descends from. A thread that is
//! shared outlives that test, and then nobody reads the buffer, so the messages of later panics would be lost.

use std::io;

#[cfg(unix)]
pub struct BareThread(libc::pthread_t);

// SAFETY: any thread may join another.
#[cfg(unix)]
unsafe impl Send for BareThread {}

#[cfg(unix)]
impl BareThread {
    /// If `body` unwinds, the process aborts. The thread's memory is freed only by [`Self::join`].
    pub fn spawn<F: FnOnce() + Send + 'static>(mut stack_size: usize, body: F) -> io::Result<Self> {
        extern "C" fn start<F: FnOnce()>(body: *mut libc::c_void) -> *mut libc::c_void {
            // SAFETY: `spawn` has given this box to the thread.
            let body = unsafe { Box::from_raw(body.cast::<F>()) };
            body();
            std::ptr::null_mut()
        }
        let body = Box::into_raw(Box::new(body));
        loop {
            // SAFETY: all zeros are valid for both, and the attributes are set up before they are used.
            let (error, thread) = unsafe {
                let (mut attributes, mut thread) = (std::mem::zeroed(), std::mem::zeroed());
                libc::pthread_attr_init(&mut attributes);
                libc::pthread_attr_setstacksize(&mut attributes, stack_size);
                let error = libc::pthread_create(&mut thread, &attributes, start::<F>, body.cast());
                libc::pthread_attr_destroy(&mut attributes);
                (error, thread)
            };
            match error {
                0 => return Ok(Self(thread)),
                // glibc takes the thread-locals out of the stack, and they have not fitted.
                libc::EINVAL if stack_size < 1 << 30 => stack_size *= 2,
                _ => {
                    // SAFETY: no thread has got the box.
                    drop(unsafe { Box::from_raw(body) });
                    return Err(io::Error::from_raw_os_error(error));
                }
            }
        }
    }

    pub fn join(self) {
        // SAFETY: the thread is joinable, and this takes its only handle.
        unsafe { libc::pthread_join(self.0, std::ptr::null_mut()) };
    }
}

/// Without pthreads it is one of std's after all.
#[cfg(not(unix))]
pub struct BareThread(std::thread::JoinHandle<()>);

#[cfg(not(unix))]
impl BareThread {
    pub fn spawn(stack_size: usize, body: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        std::thread::Builder::new().stack_size(stack_size).spawn(body).map(Self)
    }

    pub fn join(self) {
        self.0.join().expect("the body does not unwind");
    }
}
