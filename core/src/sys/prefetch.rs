//! Hints to the processor about memory that is about to be used.

/// Starts to bring a cache line from another core, so that a write to it need not wait.
#[inline]
pub(crate) fn to_write<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, and no address makes it fault.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly))
    };
}

#[inline]
pub(crate) fn to_read<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast())
    };
}
