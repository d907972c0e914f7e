//! The buffers of a vectored call.

use libc::iovec;
use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Buffers<'a>(&'a [iovec]);

impl<'a> Buffers<'a> {
    pub fn one(buffer: &'a iovec) -> Self {
        Self(std::slice::from_ref(buffer))
    }

    /// Returns `None` for a list that is empty, or that the kernel would refuse.
    ///
    /// # Safety
    /// The list is null or valid for `'a`.
    pub unsafe fn from_raw(list: *const iovec, count: usize) -> Option<Self> {
        let is_usable = !list.is_null() && (1..=libc::UIO_MAXIOV as usize).contains(&count);
        // SAFETY: the caller's promise.
        is_usable.then(|| Self(unsafe { std::slice::from_raw_parts(list, count) }))
    }

    pub fn total(self) -> usize {
        self.0.iter().fold(0, |total: usize, buffer| total.saturating_add(buffer.iov_len))
    }

    /// What is left after `skipped` bytes, up to `most` bytes of it.
    pub fn rest(self, mut skipped: usize, mut most: usize) -> Cow<'a, [iovec]> {
        if skipped == 0 && self.total() <= most {
            return Cow::Borrowed(self.0);
        }
        let trim = |buffer: &iovec| {
            let start = skipped.min(buffer.iov_len);
            let length = most.min(buffer.iov_len - start);
            skipped -= start;
            most -= length;
            (length > 0).then(|| iovec { iov_base: buffer.iov_base.wrapping_byte_add(start), iov_len: length })
        };
        self.0.iter().filter_map(trim).collect()
    }
}
