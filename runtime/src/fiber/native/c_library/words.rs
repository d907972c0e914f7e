//! Places in a thread control block, which are found at start-up by watching what a call changes.

use super::arch;
use std::marker::PhantomData;
use std::ops::Range;

pub const WORD: usize = size_of::<usize>();

/// Where a `T` lies, relative to the thread pointer.
pub struct Field<T>(pub isize, PhantomData<fn() -> T>);

impl<T> Clone for Field<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Field<T> {}

impl<T> Field<T> {
    pub fn at(offset: isize) -> Self {
        Self(offset, PhantomData)
    }

    /// Given its address in the calling thread.
    pub fn here(address: usize) -> Self {
        Self::at(address.wrapping_sub(arch::thread_pointer().addr()) as isize)
    }

    #[inline(always)]
    pub fn of(self, thread_pointer: *mut u8) -> *mut T {
        thread_pointer.wrapping_offset(self.0).cast()
    }

    pub fn extent(self) -> Range<isize> {
        self.0..self.0 + size_of::<T>() as isize
    }
}

/// A run of words that every thread has at the same offset.
#[derive(Clone, Copy)]
pub struct Words {
    pub start: isize,
    pub count: usize,
}

impl Words {
    pub fn new(start: isize, bytes: usize) -> Self {
        Self { start, count: bytes / WORD }
    }

    pub fn extent(self) -> Range<isize> {
        self.start..self.word(self.count).0
    }

    pub fn word(self, index: usize) -> Field<usize> {
        Field::at(self.start + (index * WORD) as isize)
    }

    pub fn read(self, index: usize) -> usize {
        assert!(index < self.count);
        // SAFETY: the word is in the calling thread's own block.
        unsafe { self.word(index).of(arch::thread_pointer()).read_volatile() }
    }

    pub fn copy_to(self, copy: &mut [usize]) {
        copy.iter_mut().enumerate().for_each(|(index, word)| *word = self.read(index));
    }

    /// Each with its old value and its new one.
    pub fn changed_since(self, copy: &[usize]) -> impl Iterator<Item = (Field<usize>, usize, usize)> {
        let words = copy.iter().enumerate().map(move |(index, &old)| (self.word(index), old, self.read(index)));
        words.filter(|(_, old, new)| old != new)
    }
}

pub fn covers(outer: &Range<isize>, inner: &Range<isize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
