//! The host's clocks, as numbers that processes can compare.

use std::time::{SystemTime, UNIX_EPOCH};

#[cfg(feature = "scripts")]
pub(crate) use super::os::monotonic::thread_time_ms;
pub(crate) use super::os::monotonic::{coarse_ms, precise_us};

/// The wall clock, which keys' deadlines go by as in Redis.
pub(crate) fn unix_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}
