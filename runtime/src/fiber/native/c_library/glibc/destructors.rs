//! What glibc does when a thread ends, in the same order. It exports the first step and not the second.

use super::super::arch;
use super::layout;
use super::layout::{KEY_BLOCKS, KEYS_PER_BLOCK};
use std::ptr::null_mut;

/// `PTHREAD_DESTRUCTOR_ITERATIONS`: a destructor may set a key again.
const ROUNDS: usize = 4;

/// Runs the destructors of the calling fiber's `thread_local!`s and pthread keys.
///
/// # Safety
/// The caller is a fiber, with no other frame that uses thread-locals, and it ends next.
pub unsafe fn end_thread() {
    // SAFETY: the caller's promise. `layout` has watched a key's value and destructor appear in these tables.
    // Destructors may change the tables, so nothing of them is kept across a call.
    unsafe {
        let layout = layout();
        (layout.call_tls_destructors)();
        let blocks = layout.key_blocks.of(arch::thread_pointer());
        for _ in 0..ROUNDS {
            let mut called = false;
            for block in (0..KEY_BLOCKS).filter(|&block| !(*blocks)[block].is_null()) {
                for index in 0..KEYS_PER_BLOCK {
                    let slot = (*blocks)[block].add(index);
                    let value = (&raw mut (*slot).value).replace(null_mut());
                    if value.is_null() {
                        continue;
                    }
                    let key = layout.keys.add(block * KEYS_PER_BLOCK + index).read_volatile();
                    // A value that was set under a key since deleted has an older generation.
                    if let Some(destructor) = key.destructor.filter(|_| key.generation == (*slot).generation) {
                        destructor(value);
                        called = true;
                    }
                }
            }
            if !called {
                break;
            }
        }
        // The first block is part of `struct pthread`.
        for block in 1..KEY_BLOCKS {
            libc::free((&raw mut (*blocks)[block]).replace(null_mut()).cast());
        }
        for buffer in &layout.message_buffers {
            libc::free(buffer.of(arch::thread_pointer()).replace(null_mut()));
        }
        // The first call hands out a pending message, and the second frees it.
        libc::dlerror();
        libc::dlerror();
    }
}

/// Calls `first_use`, and then the destructors of only those `thread_local!`s that it was the first to use. It does
/// neither if glibc's list of destructors cannot be found.
///
/// # Safety
/// The caller is a fiber. `first_use` does not unwind, and leaves no borrow of a thread-local.
#[cfg(feature = "tracing")]
pub unsafe fn destroy_thread_locals_first_used_in(first_use: impl FnOnce()) {
    static LIST: std::sync::OnceLock<Option<super::Field<usize>>> = std::sync::OnceLock::new();
    // SAFETY: the word is the head of the calling fiber's list, which nothing else uses, and null is an empty list.
    unsafe {
        let Some(list) = *LIST.get_or_init(|| layout().find_destructor_list()) else { return };
        let list = list.of(arch::thread_pointer());
        let earlier = list.replace(0);
        first_use();
        (layout().call_tls_destructors)();
        list.write(earlier);
    }
}
