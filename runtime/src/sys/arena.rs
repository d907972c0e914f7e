//! Values of one type that are reused, and that can all be visited. They are never dropped.

use super::slabs::Slabs;
use super::sync::Mutex;
use memmap2::MmapOptions;
use std::marker::PhantomData;
use std::ptr::NonNull;

const SLAB_BYTES: usize = 128 << 10;

pub struct Arena<T>(Mutex<Slabs>, PhantomData<fn(T) -> T>);

impl<T: Default + Sync> Arena<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Slabs::new(size_of::<T>(), 8)), PhantomData)
    }

    /// Calls `each` with one to `most` values that nobody else has taken. A value is a default one, or is as it was
    /// when it was given back.
    pub fn take(&self, most: usize, mut each: impl FnMut(NonNull<T>)) {
        let mut slabs = self.0.lock();
        let mut has_taken = false;
        loop {
            slabs.take(most, |slot| {
                each(slot.cast());
                has_taken = true;
            });
            if has_taken {
                return;
            }
            drop(slabs);
            // One call faults in all the pages for a fraction of what they would cost one by one.
            let memory = MmapOptions::new().len(SLAB_BYTES).populate().map_anon();
            let mut memory =
                memory.unwrap_or_else(|error| super::fatal(format_args!("no memory for goroutines: {error}")));
            for slot in memory.chunks_exact_mut(size_of::<T>()) {
                // SAFETY: the slot is as large as a `T`, and lies a multiple of that size from the start of a page.
                unsafe { slot.as_mut_ptr().cast::<T>().write(T::default()) };
            }
            slabs = self.0.lock();
            slabs.add(memory);
        }
    }

    /// # Safety
    /// The caller has taken each of `values`, and does not use it again.
    pub unsafe fn give(&self, values: impl IntoIterator<Item = NonNull<T>>) {
        self.0.lock().give(values.into_iter().map(NonNull::cast));
    }

    /// Shows `visit` every value, taken or not. It must not use the arena.
    pub fn for_each(&self, mut visit: impl FnMut(&T)) {
        let slabs = self.0.lock();
        // SAFETY: `take` has filled every slot, a slab stays mapped under the lock, and `T` is `Sync`.
        slabs.slots().for_each(|slot| visit(unsafe { slot.cast().as_ref() }));
    }
}
