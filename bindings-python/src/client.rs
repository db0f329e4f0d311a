//! The base class of `nearcast.Redis`, which gives it a `publish` with no Python frame.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use nearcast::{Publication, Reply, Request, Step, bindings};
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
    options, protect_thread,
    state::ClientState,
    task::{self, Outcome, Task},
    wait,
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

    fn _connect(
        &self,
        py: Python<'_>,
        address: &str,
        settings: &Bound<'_, PyDict>,
        codec: Codec,
    ) -> PyResult<()> {
        protect_thread();
        let client = nearcast::Client::connect_with_settings(address, options::read(settings)?)
            .or_raise_configuration(py)?;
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
        self.state()?.client.with(py, |client| std::mem::replace(client, client.detached())).end_waits();
        Ok(())
    }

    /// From now on, a publish is a call of `execute_command`.
    fn _publish_by_command(&self) {
        self.uses_execute_command.store(true, Relaxed);
    }

    fn _has_link(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.state()?.client.with(py, |client| client.has_link()))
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
        finish(py, state, state.client(py).request_task(state.codec.words(command)?.into()))
    }

    /// Converting a number may run Python code, so it is done only once `state` has protected the thread.
    fn _wait_for_subscribers(
        &self,
        channel: &Bound<'_, PyAny>,
        count: &Bound<'_, PyAny>,
        timeout: &Bound<'_, PyAny>,
    ) -> PyResult<Task> {
        let name = self.state()?.codec.encode(channel)?;
        self.task(
            channel.py(),
            Request::wait_for_subscribers(&name, count.extract()?, wait::duration(timeout.extract()?)?),
        )
    }

    fn _stats(&self, py: Python<'_>) -> PyResult<Task> {
        self.task(py, Request::stats())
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

    fn task(&self, py: Python<'_>, request: Request) -> PyResult<Task> {
        let state = self.state()?;
        Task::new(py, state, state.client(py).request_task(request).map(Outcome::Reply))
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
    finish(py, state, client.publish_task(&publication, step))
}

/// With no greenlets to switch to, this spares a command the way through Python's driver.
fn finish<'py>(
    py: Python<'py>,
    state: &Arc<ClientState>,
    task: bindings::Task<Reply>,
) -> PyResult<Bound<'py, PyAny>> {
    if may_have_greenlets(py)? {
        let task = Task::new(py, state, task.map(Outcome::Reply))?;
        return py.import("nearcast._blocking")?.call_method1("finish", (task,));
    }
    state.codec.value(py, task::finish(py, task)?)
}

fn may_have_greenlets(py: Python<'_>) -> PyResult<bool> {
    let modules = MODULES.get().expect("the module was initialised").bind(py);
    Ok(modules.contains(intern!(py, "gevent.monkey"))?
        || modules.contains(intern!(py, "eventlet.patcher"))?)
}
