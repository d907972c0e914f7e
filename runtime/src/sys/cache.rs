//! Hints to the processor's caches.

/// The bytes in a cache line, or in half of one.
pub const LINE: usize = 64;

/// Begins to fetch the line at this address, which need not be valid.
#[inline(always)]
pub fn prefetch(_address: usize) {
    // SAFETY: a prefetch is no access, and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::without_provenance(_address));
    }
    // SAFETY: the same.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}
