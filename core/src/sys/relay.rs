//! Wakes an event loop that cannot watch a source itself.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::{
    os::{Doorbell, Waitable, wait},
    thread::Thread,
};
use crate::Result;

/// A thread that reports when a source is ready. It reports once, and again after [`Relay::resume`].
///
/// Dropping this waits for the thread, so no report comes later.
pub struct Relay {
    state: Arc<RelayState>,
    thread: Option<Thread>,
}

struct RelayState {
    /// Rung after either flag has changed.
    doorbell: Doorbell,
    has_reported: AtomicBool,
    is_ending: AtomicBool,
}

impl Relay {
    /// `report` runs on the thread, and must not block.
    pub fn start(
        source: impl Waitable + Send + 'static,
        mut report: impl FnMut() + Send + 'static,
    ) -> Result<Self> {
        let (has_reported, is_ending) = Default::default();
        let state = Arc::new(RelayState { doorbell: Doorbell::new()?, has_reported, is_ending });
        let own = state.clone();
        let thread = Thread::spawn("nearcast-relay", move || {
            while !own.is_ending.load(SeqCst) {
                if own.has_reported.load(SeqCst) {
                    wait([&own.doorbell], None);
                } else if let Some([_, true]) = wait([&own.doorbell, &source], None) {
                    own.has_reported.store(true, SeqCst);
                    report();
                }
                own.doorbell.clear();
            }
        })?;
        Ok(Self { state, thread: Some(thread) })
    }

    /// Call once the last report has been seen to.
    pub fn resume(&self) {
        if self.state.has_reported.swap(false, SeqCst) {
            self.state.doorbell.ring();
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_ending.store(true, SeqCst);
        self.state.doorbell.ring();
        self.thread.take().into_iter().for_each(Thread::join);
    }
}

debug_as_name!(Relay);
