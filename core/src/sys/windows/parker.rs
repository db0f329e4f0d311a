//! Puts a thread to sleep. Unlike `std::thread::park`, a short sleep does not last to the clock's next tick.

use std::{sync::Arc, task::Waker, time::Duration};

use super::{doorbell::Doorbell, wait::wait};
use crate::Result;

pub(crate) struct Parker(Arc<Doorbell>);

impl Parker {
    pub fn new() -> Result<Self> {
        Doorbell::new().map(Arc::new).map(Self)
    }

    pub fn waker(&self) -> Waker {
        Waker::from(self.0.clone())
    }

    /// Sleeps until the waker is used or the time is up. No signal ends it, so it returns true.
    pub fn park(&self, timeout: Option<Duration>) -> bool {
        if wait([&self.0], timeout) == Some([true]) {
            self.0.clear();
        }
        true
    }
}
