//! The base class of `nearcast.Redis`, which gives it a `publish` with no Python frame.

use std::sync::{Arc, OnceLock};

use nearcast::{Publication, Request, Step};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyRuntimeError,
    prelude::*,
    types::{PyDict, PyTuple},
};

use crate::{
    codec::Codec,
    error::OrRaise,
    options,
    queue::{Queue, Work},
};

/// Below this, copying a payload takes less time than getting the GIL back may.
const LARGE_PAYLOAD: usize = 256 << 10;

/// A core client, and how values are converted for it.
pub struct Link {
    pub client: nearcast::Client,
    pub codec: Codec,
}

#[pyclass(frozen, subclass, module = "nearcast._native")]
pub struct Client(OnceLock<Arc<Link>>);

#[pymethods]
impl Client {
    /// The arguments are a subclass's.
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(OnceLock::new())
    }

    fn _connect(&self, py: Python<'_>, address: &str, settings: &Bound<'_, PyDict>) -> PyResult<()> {
        let (options, codec) = (options::read(settings)?, settings.extract()?);
        let client = nearcast::Client::connect_with(address, options).or_refuse_settings(py)?;
        let link = Arc::new(Link { client, codec });
        self.0.set(link).map_err(|_| PyRuntimeError::new_err("a client is initialised only once"))
    }

    /// The address in use, without any password.
    #[getter]
    fn address(&self) -> PyResult<String> {
        Ok(self.link()?.client.address())
    }

    /// Publish `message` on `channel`, and return the number of deliveries.
    fn publish<'py>(
        slf: &Bound<'py, Self>,
        channel: &Bound<'py, PyAny>,
        message: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        send(slf, channel, message, false)
    }

    /// Publish `message` on a shard channel, and return the number of deliveries.
    fn spublish<'py>(
        slf: &Bound<'py, Self>,
        shard_channel: &Bound<'py, PyAny>,
        message: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        send(slf, shard_channel, message, true)
    }

    /// `name` as it will appear in messages.
    fn _normalize<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let codec = &self.link()?.codec;
        codec.decode(name.py(), &codec.encode(name)?)
    }
}

impl Client {
    #[inline]
    pub fn link(&self) -> PyResult<&Arc<Link>> {
        self.0.get().ok_or_else(|| PyRuntimeError::new_err("the client's __init__ has not been called"))
    }
}

#[inline]
fn send<'py>(
    slf: &Bound<'py, Client>,
    channel: &Bound<'py, PyAny>,
    message: &Bound<'py, PyAny>,
    sharded: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, link) = (slf.py(), slf.get().link()?);
    let (channel, data) = (link.codec.encode(channel)?, link.codec.encode(message)?);
    let mut publication = Publication::new(&channel, &data, sharded);
    let step = match data.len() < LARGE_PAYLOAD {
        true => link.client.try_publish(&mut publication),
        false => py.detach(|| link.client.try_publish(&mut publication)),
    };
    let mut work;
    match step.or_raise(py)? {
        Step::Done(count) => return count.into_bound_py_any(py),
        Step::Wait(_) => {
            work = Work::new(link);
            work.push(Request::publish(&publication));
        }
        Step::Later(answer) => work = Work::awaiting(link, answer),
    }
    wait_for_delivery(slf, work)
}

#[inline(never)]
fn wait_for_delivery<'py>(slf: &Bound<'py, Client>, mut work: Work) -> PyResult<Bound<'py, PyAny>> {
    let (py, link) = (slf.py(), slf.get().link()?);
    if may_have_greenlets(py)? {
        return py.import("nearcast._blocking")?.call_method1("result", (Queue::with(py, link, work)?,));
    }
    work.finish(py)?;
    link.codec.value(py, work.replies.remove(0).or_raise(py)?)
}

fn may_have_greenlets(py: Python<'_>) -> PyResult<bool> {
    // SAFETY: the thread is attached, and the interpreter keeps this dict alive.
    unsafe { Bound::from_borrowed_ptr(py, pyo3::ffi::PyImport_GetModuleDict()) }.contains("gevent.monkey")
}
