//! Named places where tests kill or pause a process.

/// Marks the instant after a shared write or a system call.
#[inline(always)]
pub(crate) fn failpoint(_name: &'static str) {}
