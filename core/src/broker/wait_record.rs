//! Records which reader a process's publishes wait for, for `nearcast top`.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use super::pacing::BucketSet;
use crate::{
    snapshot::{LastWait, Waits},
    sys::clock,
};

/// A wait is reported for this long, so that a look now and then finds it.
const RECENT_MS: u64 = 60_000;

#[derive(Default)]
#[repr(C)]
pub(crate) struct WaitRecord {
    total_us: AtomicU64,
    /// The time of the last wait, or zero, and the process and the buckets that it was for.
    at_ms: AtomicU64,
    process: AtomicU64,
    buckets: AtomicU64,
}

impl WaitRecord {
    pub fn note(&self, process: u64, buckets: BucketSet, pause: Duration) {
        self.total_us.fetch_add(pause.as_micros() as u64, Relaxed);
        self.process.store(process, Relaxed);
        self.buckets.store(buckets.into(), Relaxed);
        self.at_ms.store(clock::coarse_ms(), Relaxed);
    }

    pub fn clear(&self) {
        [&self.total_us, &self.at_ms].into_iter().for_each(|word| word.store(0, Relaxed));
    }

    pub fn read(&self) -> Waits {
        let at_ms = self.at_ms.load(Relaxed);
        let last = LastWait {
            process: self.process.load(Relaxed),
            buckets: self.buckets.load(Relaxed) as BucketSet,
            age_ms: clock::coarse_ms().abs_diff(at_ms),
        };
        let last = Some(last).filter(|last| at_ms != 0 && last.age_ms < RECENT_MS);
        Waits { total_us: self.total_us.load(Relaxed), last }
    }
}
