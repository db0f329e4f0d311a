//! How the one who makes a request waits.

use std::{task::Waker, time::Duration};

use super::Watch;

/// In case the caller's waker does nothing.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_secs(2);
const PAUSE_WITHOUT_WAKER: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Default)]
pub(super) struct Caller<'a> {
    /// Ends a [`Step::Wait`](crate::Step::Wait) early, which lets that be long.
    pub waker: Option<&'a Waker>,
    /// That of an event loop, which listens to the bus's bell itself.
    pub watch: Option<&'a Watch>,
    /// Whether its thread does nothing else meanwhile.
    pub blocks: bool,
}

impl<'a> Caller<'a> {
    pub fn woken_by(waker: &'a Waker) -> Self {
        Self { waker: Some(waker), ..Self::default() }
    }

    pub fn watching(watch: Option<&'a Watch>) -> Self {
        Self { waker: watch.map(Watch::waker), watch, blocks: false }
    }

    pub fn blocking(waker: Option<&'a Waker>) -> Self {
        Self { waker, watch: None, blocks: true }
    }

    /// How long it may wait for something that will use its waker.
    pub fn longest_wait(self) -> Duration {
        if self.waker.is_some() { LONGEST_SLEEP } else { PAUSE_WITHOUT_WAKER }
    }
}
