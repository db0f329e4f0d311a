//! Says when to try again what no server has run.

use std::time::Instant;

use super::{Network, timing::RETRY_PAUSE};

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

    /// The first retry is at once. `None` when they have gone on for the connect timeout, or on a single
    /// server for the response timeout, since a caller who sets that wants no longer wait for an answer.
    pub fn next(&mut self, network: &Network) -> Option<Instant> {
        let (began, now) = (self.begin(), Instant::now());
        if !std::mem::replace(&mut self.has_failed, true) {
            return Some(now);
        }
        let shorter = network.settings.response_timeout.filter(|_| !network.topology.lock().can_fail_over());
        let waited = now - began;
        (waited < network.settings.connect_timeout && shorter.is_none_or(|limit| waited < limit))
            .then(|| now + RETRY_PAUSE)
    }
}
