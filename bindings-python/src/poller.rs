//! Support for event loops: one descriptor to watch, and a time slice that says when to yield.

use nearcast::bindings::{self, RawHandle, Selectable};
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
#[pyfunction]
pub fn is_time_slice_over() -> bool {
    bindings::is_time_slice_over()
}
