//! An asymmetric store-load barrier.
//!
//! Several protocols have Dekker's shape: each side stores, then loads what the other stores, and one must see the
//! other. One side runs at every switch and the other a few times a millisecond at most. So the frequent side calls
//! [`light`], which only restrains the compiler, and the rare side calls [`heavy`], which has the kernel run a full
//! barrier on every processor that is running one of our threads (`membarrier`, a few microseconds).
//!
//! A `light` and a `heavy` order as two `SeqCst` fences do. A `light` orders nothing against any other fence.
//! Where `membarrier` is missing, both are `SeqCst` fences.

use super::kernel;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::*, compiler_fence, fence};

/// Written once. `heavy` waits for that, and a `light` that reads it too early is merely a full fence.
static ASYMMETRIC: AtomicBool = AtomicBool::new(false);

pub fn prepare() {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| ASYMMETRIC.store(kernel::register_membarrier().is_ok(), Relaxed));
}

#[inline(always)]
#[cfg_attr(gmp_chaos, track_caller)]
pub fn light() {
    #[cfg(gmp_chaos)]
    super::chaos::race_point();
    if ASYMMETRIC.load(Relaxed) { compiler_fence(SeqCst) } else { full() }
}

#[cold]
fn full() {
    fence(SeqCst);
}

#[cfg_attr(gmp_chaos, track_caller)]
pub fn heavy() {
    #[cfg(gmp_chaos)]
    super::chaos::race_point();
    prepare();
    fence(SeqCst);
    if ASYMMETRIC.load(Relaxed) {
        // The kernel allocates a mask of processors for the call, which can fail for a moment.
        while let Err(error) = kernel::membarrier() {
            if error.kind() != std::io::ErrorKind::OutOfMemory {
                super::fatal(format_args!("membarrier worked at start-up and now fails: {error}"));
            }
        }
        fence(SeqCst);
    }
}
