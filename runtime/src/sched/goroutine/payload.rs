//! Room in a task for one value of any type. A small one costs no allocation.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

type Bytes = MaybeUninit<[u64; 6]>;

#[repr(C, align(16))]
pub struct Payload(UnsafeCell<Bytes>);

/// A value as it will be stored. It is apart from `put` so that any allocation comes before the P is entered.
pub enum Packed<V> {
    Inline(V),
    Boxed(Box<V>),
}

impl Default for Payload {
    fn default() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }
}

impl Payload {
    pub const fn fits<V>() -> bool {
        size_of::<V>() <= size_of::<Self>() && align_of::<V>() <= align_of::<Self>()
    }

    #[inline(always)]
    pub fn pack<V>(value: V) -> Packed<V> {
        if const { Self::fits::<V>() } { Packed::Inline(value) } else { Packed::Boxed(Box::new(value)) }
    }

    /// # Safety
    /// The caller has sole use of the payload, and `packed` is from `pack`.
    #[inline(always)]
    pub unsafe fn put<V>(&self, packed: Packed<V>) {
        // SAFETY: either fits.
        unsafe {
            match packed {
                Packed::Inline(value) => self.0.get().cast::<V>().write(value),
                Packed::Boxed(boxed) => self.0.get().cast::<Box<V>>().write(boxed),
            }
        }
    }

    /// # Safety
    /// The caller has sole use of the payload, which holds a `V`, and no longer does afterwards.
    #[inline(always)]
    pub unsafe fn take<V>(&self) -> V {
        let bytes = self.0.get();
        // SAFETY: `put` stored it so.
        unsafe { if const { Self::fits::<V>() } { bytes.cast::<V>().read() } else { *bytes.cast::<Box<V>>().read() } }
    }

    /// # Safety
    /// The caller has sole use of the payload, which holds a `V`, for as long as it is borrowed.
    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "it is a cell")]
    pub unsafe fn get_mut<V>(&self) -> &mut V {
        let bytes = self.0.get();
        // SAFETY: `put` stored it so.
        unsafe { if const { Self::fits::<V>() } { &mut *bytes.cast::<V>() } else { &mut *bytes.cast::<Box<V>>() } }
    }

    /// # Safety
    /// The payload holds a `V` for as long as it is borrowed.
    #[inline(always)]
    pub unsafe fn get<V>(&self) -> &V {
        let bytes = self.0.get();
        // SAFETY: `put` stored it so.
        unsafe { if const { Self::fits::<V>() } { &*bytes.cast::<V>() } else { &*bytes.cast::<Box<V>>() } }
    }
}
