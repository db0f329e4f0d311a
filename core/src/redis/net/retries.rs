//! Says when to send again a command that no server has run.

use std::time::{Duration, Instant};

use crate::redis::settings::ServerSettings;

const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Retries {
    /// It is set at the first retry.
    deadline: Option<Instant>,
}

impl Retries {
    /// The first retry is at once. `None` when they have gone on for the connect timeout.
    pub fn next(&mut self, settings: &ServerSettings) -> Option<Instant> {
        let now = Instant::now();
        match self.deadline {
            Some(deadline) => (now < deadline).then(|| now + PAUSE),
            None => {
                self.deadline = Some(now + settings.connect_timeout);
                Some(now)
            }
        }
    }
}
