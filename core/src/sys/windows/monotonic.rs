//! The performance counter, which all processes share.

use std::sync::LazyLock;

use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};

/// Publishers check their arena once in each tick, which here means opening it.
const TICK_MS: u64 = 8;

/// Milliseconds, up to a tick late.
#[inline]
pub(crate) fn coarse_ms() -> u64 {
    precise_us() / (1_000 * TICK_MS) * TICK_MS
}

#[inline]
pub(crate) fn precise_us() -> u64 {
    static PER_SECOND: LazyLock<u64> = LazyLock::new(|| read(QueryPerformanceFrequency));
    let (count, per_second) = (read(QueryPerformanceCounter), *PER_SECOND);
    count / per_second * 1_000_000 + count % per_second * 1_000_000 / per_second
}

/// The processor time that this thread has used.
#[cfg(feature = "scripts")]
pub(crate) fn thread_time_ms() -> u64 {
    use windows_sys::Win32::{
        Foundation::FILETIME,
        System::Threading::{GetCurrentThread, GetThreadTimes},
    };
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: it only fills the four times in.
    unsafe { GetThreadTimes(GetCurrentThread(), &mut start, &mut end, &mut kernel, &mut user) };
    let ticks = |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    (ticks(kernel) + ticks(user)) / 10_000
}

#[inline]
fn read(query: unsafe extern "system" fn(*mut i64) -> i32) -> u64 {
    let mut number = 0;
    // SAFETY: both functions only fill the number in, and cannot fail.
    unsafe { query(&mut number) };
    number as u64
}
