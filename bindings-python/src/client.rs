//! The base class of `nearcast.Redis`, which gives it a `publish` with no Python frame.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use nearcast::{Error, ErrorKind, Publication, Request, Step, bindings::Connection};
use pyo3::{
    IntoPyObjectExt,
    exceptions::{PyRuntimeError, PyValueError},
    intern,
    prelude::*,
    types::PyDict,
};

use crate::{
    buffer::Loan,
    codec::{Codec, Encoded},
    error::OrRaise,
    guarded::Guarded,
    options, protect_thread,
    queue::{self, RequestQueue},
    requests,
};

/// A smaller payload is published with the GIL held, as getting it back can take longer than the copy.
const LARGE_PAYLOAD: usize = 256 << 10;

/// `sys.modules`. It is kept here because an exiting interpreter drops it before the last `__del__` runs.
static MODULES: OnceLock<Py<PyAny>> = OnceLock::new();

pub fn prepare(py: Python<'_>) -> PyResult<()> {
    let modules = py.import("sys")?.getattr("modules")?;
    MODULES.get_or_init(|| modules.unbind());
    Ok(())
}

/// A core client and its codec, shared by a Python client's copies, queues and readers.
pub struct ClientState {
    client: Guarded<nearcast::Client>,
    pub codec: Codec,
    times_closed: AtomicU64,
}

/// How often a call that blocks for as long as its caller likes looks whether the client has been closed.
pub const LOOK_FOR_CLOSE: Duration = Duration::from_millis(250);

/// Notices that a client has been closed since this was made.
#[derive(Clone, Copy)]
pub struct CloseWatch(u64);

impl CloseWatch {
    pub fn new(state: &ClientState) -> Self {
        Self(state.times_closed.load(Relaxed))
    }

    pub fn check(self, state: &ClientState) -> nearcast::Result<()> {
        match self.0 == state.times_closed.load(Relaxed) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Closed, "the client was closed while this call was blocked")),
        }
    }
}

impl ClientState {
    fn new(py: Python<'_>, client: nearcast::Client, codec: Codec) -> PyResult<Arc<Self>> {
        Ok(Arc::new(Self { client: Guarded::new(py, client)?, codec, times_closed: AtomicU64::new(0) }))
    }

    pub fn client(&self, py: Python<'_>) -> nearcast::Client {
        self.client.with(py, |client| client.clone())
    }
}

#[pyclass(frozen, subclass, module = "nearcast._native")]
#[derive(Default)]
pub struct Client {
    state: OnceLock<Arc<ClientState>>,
    uses_execute_command: AtomicBool,
}

#[pymethods]
impl Client {
    #[new]
    fn new() -> Self {
        protect_thread();
        Self::default()
    }

    fn _connect(&self, py: Python<'_>, address: &str, settings: &Bound<'_, PyDict>) -> PyResult<()> {
        protect_thread();
        let (options, codec) = (options::read(settings)?, settings.extract()?);
        let client = nearcast::Client::connect_with(address, options).or_raise_configuration(py)?;
        self.set_state(ClientState::new(py, client, codec)?)
    }

    /// Puts this new client on the bus of `original`, with raw replies. Database 0 means the original's.
    fn _derive(
        &self,
        py: Python<'_>,
        original: &Self,
        db: u32,
        encoding: String,
        errors: String,
    ) -> PyResult<()> {
        let client = original.state()?.client(py);
        let client = if db == 0 { client } else { client.in_database(db) };
        self.set_state(ClientState::new(py, client, Codec::for_encoding(encoding, errors))?)
    }

    /// Makes this new client a copy of `original`.
    fn _share(&self, original: &Self) -> PyResult<()> {
        self.uses_execute_command.store(original.uses_execute_command.load(Relaxed), Relaxed);
        self.set_state(original.state()?.clone())
    }

    /// Releases the bus until the client is next used, and ends the calls that are blocked.
    fn _detach(&self, py: Python<'_>) -> PyResult<()> {
        self.state()?.times_closed.fetch_add(1, Relaxed);
        drop(self.state()?.client.with(py, |client| std::mem::replace(client, client.detached())));
        Ok(())
    }

    /// From now on, a publish is a call of `execute_command`.
    fn _publish_by_command(&self) {
        self.uses_execute_command.store(true, Relaxed);
    }

    /// Whether the bus is `memory://` or `local://`, rather than a server.
    fn _is_embedded(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.state()?.client.with(py, |client| client.is_embedded()))
    }

    /// The address in use, without any password.
    #[getter]
    fn address(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.state()?.client(py).address())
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

    /// Runs one command, and returns its reply unconverted.
    fn _run<'py>(&self, command: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, state) = (command.py(), self.state()?);
        let mut connection = Connection::new(state.client(py));
        connection.push(Request::from(requests::words(&state.codec, command)?), ());
        only_reply(py, state, connection)
    }

    /// A payload of `size` bytes to fill in place. On `local://`, a large one is never copied.
    fn loan(&self, size: &Bound<'_, PyAny>) -> PyResult<Loan> {
        let (py, state) = (size.py(), self.state()?);
        let size = usize::try_from(size.extract::<isize>()?);
        let size = size.map_err(|_| PyValueError::new_err("a loan's size cannot be negative"))?;
        Loan::new(py, state.client.with(py, |client| client.loan(size)).or_raise(py)?)
    }

    /// `name` as it will appear in messages.
    fn _normalize<'py>(&self, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let codec = &self.state()?.codec;
        codec.decode(name.py(), &codec.encode(name)?)
    }
}

impl Client {
    #[inline]
    pub fn state(&self) -> PyResult<&Arc<ClientState>> {
        protect_thread();
        self.state.get().ok_or_else(|| PyRuntimeError::new_err("the client's __init__ has not been called"))
    }

    fn set_state(&self, state: Arc<ClientState>) -> PyResult<()> {
        self.state.set(state).map_err(|_| PyRuntimeError::new_err("a client's options cannot be changed"))
    }
}

#[inline]
fn send<'py>(
    slf: &Bound<'py, Client>,
    channel: &Bound<'py, PyAny>,
    message: &Bound<'py, PyAny>,
    sharded: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if slf.get().uses_execute_command.load(Relaxed) {
        return send_as_command(slf, if sharded { "SPUBLISH" } else { "PUBLISH" }, channel, message);
    }
    let (py, state) = (slf.py(), slf.get().state()?);
    let (channel, data) = (state.codec.encode(channel)?, state.codec.encode_message(message, 1)?);
    let mut publication = data.publication(&channel, sharded);
    let step = match data.len() < LARGE_PAYLOAD || matches!(data, Encoded::Loan(_, true)) {
        true => state.client.with(py, |client| client.try_publish(&mut publication)),
        false => {
            let client = state.client(py);
            py.detach(|| client.try_publish(&mut publication))
        }
    };
    match step.or_raise(py)? {
        Step::Done(count) => count.into_bound_py_any(py),
        step => wait_for_delivery(py, state, publication, step),
    }
}

#[cold]
fn send_as_command<'py>(
    slf: &Bound<'py, Client>,
    command: &str,
    channel: &Bound<'py, PyAny>,
    message: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    protect_thread();
    slf.call_method1("execute_command", (command, channel, message))
}

#[inline(never)]
fn wait_for_delivery<'py>(
    py: Python<'py>,
    state: &Arc<ClientState>,
    publication: Publication<'_>,
    mut step: Step<u64>,
) -> PyResult<Bound<'py, PyAny>> {
    let (client, has_greenlets, mut publication) =
        (state.client(py), may_have_greenlets(py)?, publication.blocking());
    // Waiting here spares the copy that a queue would need.
    while let (Step::Wait(pause), false) = (&step, has_greenlets) {
        let pause = *pause;
        py.check_signals()?;
        let attempt = || match client.try_publish(&mut publication)? {
            Step::Wait(_) => {
                thread::sleep(pause);
                client.try_publish(&mut publication)
            }
            step => Ok(step),
        };
        step = py.detach(attempt).or_raise(py)?;
    }
    if let Step::Done(count) = step {
        return count.into_bound_py_any(py);
    }
    let mut connection = Connection::new(client);
    connection.take_over(&publication, step, ());
    only_reply(py, state, connection)
}

fn only_reply<'py>(
    py: Python<'py>,
    state: &Arc<ClientState>,
    mut connection: Connection<()>,
) -> PyResult<Bound<'py, PyAny>> {
    if may_have_greenlets(py)? {
        return py
            .import("nearcast._blocking")?
            .call_method1("result", (RequestQueue::with(py, state, connection)?,));
    }
    queue::finish(py, state, &mut connection)?;
    let ((), reply) = connection.next_reply().expect("every request has its reply");
    state.codec.value(py, reply.or_raise(py)?)
}

fn may_have_greenlets(py: Python<'_>) -> PyResult<bool> {
    let modules = MODULES.get().expect("the module was initialised").bind(py);
    Ok(modules.contains(intern!(py, "gevent.monkey"))?
        || modules.contains(intern!(py, "eventlet.patcher"))?)
}
