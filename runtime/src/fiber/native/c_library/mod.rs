//! What a fiber needs from the C library: a thread control block that no thread owns.
//!
//! Each library has a folder, which alone knows its insides, and which provides these:
//!
//! | | |
//! |---|---|
//! | `prepare` | checks each assumption about the library, and says which one fails |
//! | `ControlBlock`, `footprint` | a block and the static thread-locals beside it; the room that they take on a stack |
//! | `begin_thread`, `end_thread` | what the library does on a thread before and after its start routine |
//! | `destroy_thread_locals_first_used_in` | runs some thread-locals' destructors early |

#[cfg(target_env = "gnu")]
mod glibc;
#[cfg(target_env = "musl")]
mod musl;
mod new_thread;
#[cfg(target_env = "gnu")]
mod words;

#[cfg(target_env = "gnu")]
pub use glibc::*;
#[cfg(target_env = "musl")]
pub use musl::*;

use super::arch;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null_mut;

/// How far blocks are staggered. Were every fiber's hot lines at the same place in a page, they would all compete
/// for a few sets of the processor's caches. It is random because at a constant distance from one another, a core
/// that runs some fibers in turn would prefetch those of the next core, and each would keep taking the other's lines.
/// A multitude gains by it too, though more of its goroutines then touch a third page.
const STAGGER: usize = 1024;

fn stagger() -> usize {
    64 * crate::sys::random_below(STAGGER / 64)
}

/// What the C library takes for the caller's stack.
pub fn own_stack() -> Option<Range<usize>> {
    let (mut attributes, mut bottom, mut size) = (MaybeUninit::uninit(), null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only if the first call has filled them.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0).then(|| {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            bottom.addr()..bottom.addr() + size
        })
    }
}
