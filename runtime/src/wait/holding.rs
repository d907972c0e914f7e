//! How a lock tells reports who holds it and who waits for it.

use crate::sched::goroutine::Holder;
use crate::sched::{current, note_lock_released, note_lock_taken};

#[inline(always)]
pub fn note_taken(holder: &Holder) {
    if let Some(me) = current::goroutine() {
        holder.set(me.id());
        note_lock_taken(holder);
    }
}

/// Called while the lock is still held.
#[inline(always)]
pub fn note_released(holder: &Holder) {
    holder.set(0);
    note_lock_released(holder);
}

/// Calls `wait`, which waits for the lock that `holder` is part of.
pub fn awaiting<R>(holder: &Holder, wait: impl FnOnce() -> R) -> R {
    struct Clear;

    impl Drop for Clear {
        fn drop(&mut self) {
            // SAFETY: there is no lock to outlive anything.
            current::with_wait_info(|info| unsafe { info.note_lock(None) });
        }
    }

    let _clear = Clear;
    // SAFETY: the note is cleared within this call, which borrows the holder.
    current::with_wait_info(|info| unsafe { info.note_lock(Some(holder)) });
    wait()
}
