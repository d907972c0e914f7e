//! A goroutine's name and its parent's id, in one word. Most have no name, and then it takes no allocation.

use std::ptr;

/// Zero, or the parent shifted left with the low bit set, or the address of a `Named`.
#[derive(Default)]
pub struct Label(u64);

struct Named(Option<u64>, Box<str>);

impl Label {
    #[inline(always)]
    pub fn new(parent: Option<u64>, name: Option<String>) -> Self {
        match name {
            None => Self(parent.map_or(0, |parent| parent << 1 | 1)),
            Some(name) => Self(Box::into_raw(Box::new(Named(parent, name.into()))).expose_provenance() as u64),
        }
    }

    #[inline(always)]
    fn named(&self) -> Option<*mut Named> {
        (self.0 & 1 == 0 && self.0 != 0).then(|| ptr::with_exposed_provenance_mut(self.0 as usize))
    }

    fn get(&self) -> Option<&Named> {
        // SAFETY: the label owns the box.
        self.named().map(|named| unsafe { &*named })
    }

    pub fn name(&self) -> Option<&str> {
        self.get().map(|named| &*named.1)
    }

    pub fn parent(&self) -> Option<u64> {
        self.get().map_or((self.0 != 0).then_some(self.0 >> 1), |named| named.0)
    }
}

impl Drop for Label {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the label owns the box.
        drop(self.named().map(|named| unsafe { Box::from_raw(named) }));
    }
}
