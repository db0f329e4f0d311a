//! Support for event loops: one descriptor to watch, and a time slice that says when to yield.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use nearcast::bindings::{RawHandle, Selectable};
use pyo3::prelude::*;

use crate::{error::OrRaise, protect_thread};

#[pyclass(frozen, module = "nearcast._native")]
pub struct Poller {
    selectable: Selectable,
    poller: nearcast::Poller,
}

#[pyclass(frozen, module = "nearcast._native")]
pub struct Watch(pub nearcast::Watch);

#[pymethods]
impl Poller {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        protect_thread();
        let poller = nearcast::Poller::new().or_raise(py)?;
        Ok(Self { selectable: Selectable::new(&poller).or_raise(py)?, poller })
    }

    fn fileno(&self) -> RawHandle {
        self.selectable.handle()
    }

    fn watch(&self, token: u64) -> Watch {
        Watch(self.poller.watch(token))
    }

    /// The tokens that are due. `None` if polling failed: wake every owner, and each gets the error itself.
    fn due_tokens(&self) -> Option<Vec<u64>> {
        protect_thread();
        let mut tokens = Vec::new();
        let turned = self.poller.turn_eagerly(&mut tokens);
        self.selectable.renew();
        turned.ok().map(|()| tokens)
    }
}

/// A call whose result is ready does not suspend, which could starve the loop. This says when to yield.
#[pyclass(frozen, module = "nearcast._native")]
pub struct TimeSlice {
    created: Instant,
    calls: AtomicU64,
    began_us: AtomicU64,
}

const CALLS_PER_CLOCK_CHECK: u64 = 8;
const SLICE_US: u64 = 1_000;

#[pymethods]
impl TimeSlice {
    #[new]
    fn new() -> Self {
        Self { created: Instant::now(), calls: AtomicU64::new(0), began_us: AtomicU64::new(0) }
    }

    /// Counts a call. After `True`, suspend and then call `restart`.
    fn is_over(&self) -> bool {
        // A lost update only delays the next clock check, so this needs no atomic increment.
        let calls = self.calls.load(Relaxed) + 1;
        self.calls.store(calls, Relaxed);
        calls.is_multiple_of(CALLS_PER_CLOCK_CHECK) && self.now_us() >= self.began_us.load(Relaxed) + SLICE_US
    }

    fn restart(&self) {
        self.began_us.store(self.now_us(), Relaxed);
    }
}

impl TimeSlice {
    fn now_us(&self) -> u64 {
        self.created.elapsed().as_micros() as u64
    }
}
