//! Converts the arguments and the results of services and of `watch_channels`.

use std::{borrow::Borrow, sync::Arc};

use nearcast::{
    ChannelCount, Reply, Request, ServiceRequest,
    bindings::{self, Body, Items},
};
use pyo3::{IntoPyObjectExt, exceptions::PyValueError, prelude::*};

use crate::{
    buffer::LoanMemory,
    client::Client,
    codec::{Decoding, Encoded},
    error::OrRaise,
    protect_thread,
    state::ClientState,
    task::{Outcome, Task},
    wait,
};

struct SealedLoan(Py<LoanMemory>);

impl Borrow<nearcast::Loan> for SealedLoan {
    fn borrow(&self) -> &nearcast::Loan {
        &self.0.get().loan
    }
}

fn body(state: &ClientState, data: &Bound<'_, PyAny>) -> PyResult<Body> {
    // The caller's variable holds it, and so does the parameter of the Python method in between.
    match state.codec.encode_message(data, 2)? {
        Encoded::Loan(memory, true) => Ok(Body::loaned(SealedLoan(memory.unbind()))),
        bytes => Body::new(&bytes).or_raise(data.py()),
    }
}

fn with_no_result(py: Python<'_>, state: &Arc<ClientState>, task: bindings::Task<()>) -> PyResult<Task> {
    Task::new(py, state, task.map(|()| Outcome::Reply(Reply::Nil)))
}

#[pyfunction]
pub fn request(
    client: &Client,
    service: &Bound<'_, PyAny>,
    data: &Bound<'_, PyAny>,
    timeout: &Bound<'_, PyAny>,
) -> PyResult<Task> {
    let (py, state) = (data.py(), client.state()?);
    let seconds: Option<f64> = timeout.extract()?;
    if seconds.is_some_and(|seconds| seconds < 0.0) {
        return Err(PyValueError::new_err("a timeout cannot be negative; None waits for ever"));
    }
    let (service, timeout) = (state.codec.encode(service)?, wait::duration(seconds)?);
    let task = state.client(py).call_task(&service, body(state, data)?, timeout);
    Task::new(py, state, task.map(|reply| Outcome::Reply(Reply::Bulk(reply))))
}

#[pyfunction]
pub fn dispatch(client: &Client, service: &Bound<'_, PyAny>, data: &Bound<'_, PyAny>) -> PyResult<Task> {
    let (py, state) = (data.py(), client.state()?);
    with_no_result(
        py,
        state,
        state.client(py).dispatch_task(&state.codec.encode(service)?, body(state, data)?),
    )
}

#[pyfunction]
pub fn wait_for_responders(
    client: &Client,
    service: &Bound<'_, PyAny>,
    count: &Bound<'_, PyAny>,
    timeout: &Bound<'_, PyAny>,
) -> PyResult<Task> {
    let (py, state) = (service.py(), client.state()?);
    let (service, timeout) = (state.codec.encode(service)?, wait::duration(timeout.extract()?)?);
    let request = Request::wait_for_responders(&service, count.extract()?, timeout);
    Task::new(py, state, state.client(py).request_task(request).map(Outcome::Reply))
}

#[pyclass(frozen, module = "nearcast._native")]
pub struct Replier {
    state: Arc<ClientState>,
    replier: bindings::Replier,
}

#[pymethods]
impl Replier {
    /// A task, unless the answer has gone already.
    fn answer(&self, data: &Bound<'_, PyAny>, is_failure: bool) -> PyResult<Option<Task>> {
        protect_thread();
        let task = self.replier.start(body(&self.state, data)?, is_failure).or_raise(data.py())?;
        task.map(|task| with_no_result(data.py(), &self.state, task)).transpose()
    }
}

enum Source {
    Requests { items: Items<nearcast::Result<ServiceRequest>>, copies: bool },
    Channels(Items<nearcast::Result<ChannelCount>>),
}

macro_rules! on_items {
    ($source:expr, $method:ident) => {
        match &$source {
            Source::Requests { items, .. } => items.$method(),
            Source::Channels(items) => items.$method(),
        }
    };
}

/// A responder's requests, or a watcher's changes.
#[pyclass(frozen, module = "nearcast._native")]
pub struct Receiver {
    state: Arc<ClientState>,
    source: Source,
}

#[pymethods]
impl Receiver {
    #[staticmethod]
    fn of_requests(client: &Client, service: &Bound<'_, PyAny>, copies: bool) -> PyResult<Self> {
        let (py, state) = (service.py(), client.state()?.clone());
        let items = state.client(py).request_items(&state.codec.encode(service)?).or_raise(py)?;
        Ok(Self { state, source: Source::Requests { items, copies } })
    }

    #[staticmethod]
    fn of_channels(client: &Client, pattern: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, state) = (pattern.py(), client.state()?.clone());
        let items = state.client(py).channel_items(&state.codec.encode(pattern)?).or_raise(py)?;
        Ok(Self { state, source: Source::Channels(items) })
    }

    /// `(data, replier)`, `(channel, count)`, the text of a warning, or `None` if nothing has been read.
    /// A request that cannot be decoded is failed and gives a warning, so that it does not end the loop.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        protect_thread();
        let codec = &self.state.codec;
        let pair = match &self.source {
            Source::Channels(items) => items.take().map(|item| {
                item.map(|(channel, count)| (codec.decode(py, &channel)?, count).into_bound_py_any(py))
            }),
            Source::Requests { items, copies } => items.take().map(|item| {
                item.map(|ServiceRequest { data, replier }| {
                    let data = match copies {
                        true => codec.decode(py, data.as_ref()),
                        false => codec.finish_decoding(Decoding::Shared(py, Arc::new(data))),
                    };
                    match data {
                        Ok(data) => {
                            (data, Replier { state: self.state.clone(), replier }).into_bound_py_any(py)
                        }
                        Err(failure) => {
                            let why = format!("a responder could not decode a request: {failure}");
                            let _ = Body::new(why.as_bytes()).and_then(|why| replier.start(why, true));
                            why.into_bound_py_any(py)
                        }
                    }
                })
            }),
        };
        pair.map(|pair| pair.unwrap_or_else(|problem| problem.message().into_bound_py_any(py))).transpose()
    }

    /// It does at once what needs no waiting.
    fn begin(&self, py: Python<'_>) -> PyResult<Task> {
        with_no_result(py, &self.state, on_items!(self.source, begin).started())
    }

    /// Its result is false once this has been closed.
    fn wait(&self, py: Python<'_>) -> PyResult<Task> {
        Task::new(py, &self.state, on_items!(self.source, wait).map(Outcome::Flag))
    }

    fn close(&self, py: Python<'_>) -> PyResult<Task> {
        with_no_result(py, &self.state, on_items!(self.source, close))
    }
}
