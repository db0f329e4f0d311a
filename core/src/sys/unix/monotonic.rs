//! The host's monotonic clock, as numbers that processes can compare.

use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};

#[cfg(target_os = "linux")]
const COARSE: ClockId = ClockId::MonotonicCoarse;
#[cfg(not(target_os = "linux"))]
const COARSE: ClockId = ClockId::Monotonic;

/// Milliseconds, up to a scheduler tick late, and cheap enough to read at each publish.
#[inline]
pub(crate) fn coarse_ms() -> u64 {
    let now = clock_gettime(COARSE);
    now.tv_sec as u64 * 1_000 + now.tv_nsec as u64 / 1_000_000
}

pub(crate) fn precise_us() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000 + now.tv_nsec as u64 / 1_000
}

/// The processor time that this thread has used.
#[cfg(feature = "scripts")]
pub(crate) fn thread_time_ms() -> u64 {
    let used = clock_gettime(ClockId::ThreadCPUTime);
    used.tv_sec as u64 * 1_000 + used.tv_nsec as u64 / 1_000_000
}

/// A timeout for the kernel. Apple's `poll` counts milliseconds in 32 bits, so a longer wait ends early.
pub(super) fn timespec(timeout: Option<Duration>) -> Option<Timespec> {
    const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);
    timeout.and_then(|timeout| timeout.min(LONGEST).try_into().ok())
}
