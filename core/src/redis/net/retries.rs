//! Says when to try again what no server has run.

use std::time::{Duration, Instant};

use super::timing::RETRY_PAUSE;

#[derive(Default)]
pub struct Retries {
    began: Option<Instant>,
    has_failed: bool,
}

impl Retries {
    /// Starts the clock, unless it is running.
    pub fn begin(&mut self) -> Instant {
        *self.began.get_or_insert_with(Instant::now)
    }

    /// The first retry is at once. `None` when they have gone on for `limit`.
    pub fn next(&mut self, limit: Duration) -> Option<Instant> {
        let (began, now) = (self.begin(), Instant::now());
        let is_first = !std::mem::replace(&mut self.has_failed, true);
        if is_first { Some(now) } else { (now - began < limit).then(|| now + RETRY_PAUSE) }
    }
}
