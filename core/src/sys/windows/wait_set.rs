//! One event that is set once any of several is, and until it is refreshed.

use std::{io, sync::Arc};

use super::{
    event::Event,
    pool_wait::PoolWait,
    wait::{RawHandle, Source, Waitable, is_set, raw_handle, waitable},
};
use crate::{Error, Result, sys::lock::Lock};

pub(crate) struct WaitSet {
    sources: Lock<Vec<(RawHandle, PoolWait)>>,
    signal: Arc<Signal>,
}

struct Signal {
    event: Event,
    /// Held from looking at a source to changing the event, so that a late report cannot outlast a refresh.
    changing: Lock<()>,
}

impl Signal {
    /// Sets the event if `source` is set, and returns whether it was.
    fn follow(&self, source: std::os::windows::io::RawHandle) -> bool {
        let _changing = self.changing.lock();
        is_set(source) && self.event.set()
    }
}

impl WaitSet {
    pub fn new() -> Result<Self> {
        let event = Event::new().map_err(|cause| Error::io("create a poller", cause))?;
        Ok(Self { sources: Lock::default(), signal: Arc::new(Signal { event, changing: Lock::default() }) })
    }

    pub fn add(&self, source: &dyn Waitable) -> io::Result<()> {
        let Source::Event(event) = source.source() else { return Err(io::ErrorKind::Unsupported.into()) };
        let (signal, mut sources) = (self.signal.clone(), self.sources.lock());
        let wait = PoolWait::new(event, move |source| !signal.follow(source))?;
        if !self.signal.follow(wait.event()) {
            wait.arm();
        }
        sources.push((raw_handle(source), wait));
        Ok(())
    }

    pub fn remove(&self, source: &dyn Waitable) {
        self.sources.lock().retain(|(handle, _)| *handle != raw_handle(source));
    }

    /// Call after emptying sources, or the set may stay ready on their account.
    pub fn refresh(&self) {
        let (sources, _changing) = (self.sources.lock(), self.signal.changing.lock());
        if sources.iter().any(|(_, wait)| is_set(wait.event())) {
            self.signal.event.set();
        } else {
            self.signal.event.reset();
            sources.iter().for_each(|(_, wait)| wait.arm());
        }
    }
}

waitable!(WaitSet, |set| set.signal.event);
