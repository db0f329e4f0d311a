//! The RESP listener, in-process sessions for redis-py, and the command line.

use std::ffi::OsString;

use nearcast::{
    bindings::{RawHandle, into_raw_handle},
    listener::{self, Config},
};
use pyo3::{prelude::*, types::PyDict};

use crate::{client::Client, error::OrRaise, guarded::Guarded, options::setting};

#[pyclass(frozen, module = "nearcast._native")]
pub struct Listener {
    #[pyo3(get)]
    address: String,
    #[pyo3(get)]
    port: Option<u16>,
    server: Guarded<Option<listener::Listener>>,
}

#[pymethods]
impl Listener {
    #[new]
    fn new(py: Python<'_>, client: &Client, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        let client = &client.state()?.client(py);
        let defaults = Config::default();
        let config = Config {
            bind: setting(settings, "bind")?.unwrap_or(defaults.bind),
            port: setting(settings, "port")?.unwrap_or(defaults.port),
            unix_socket: setting(settings, "unix_socket")?,
            unix_socket_mode: setting(settings, "unix_socket_mode")?.unwrap_or(defaults.unix_socket_mode),
            password: setting(settings, "password")?,
            max_clients: setting(settings, "max_clients")?.unwrap_or(defaults.max_clients),
            memory_limit: setting(settings, "memory_limit")?.unwrap_or(defaults.memory_limit),
        };
        let server = py.detach(|| listener::Listener::start(client, config)).or_raise_configuration(py)?;
        Ok(Self { address: server.address(), port: server.port(), server: Guarded::new(py, Some(server))? })
    }

    fn close(&self, py: Python<'_>) {
        let server = self.server.with(py, Option::take);
        py.detach(|| drop(server));
    }
}

/// A socket that behaves as a connection to Redis. The caller owns the descriptor.
#[pyfunction]
pub fn open_session(py: Python<'_>, client: &Client) -> PyResult<RawHandle> {
    listener::connect(&client.state()?.client(py)).map(into_raw_handle).or_raise(py)
}

/// The commands that can go past such a session.
#[pyfunction]
pub fn direct_commands(py: Python<'_>, client: &Client) -> PyResult<Vec<String>> {
    Ok(listener::direct_commands(&client.state()?.client(py)))
}

/// The commands that change such a session.
#[pyfunction]
pub fn stateful_commands() -> Vec<String> {
    listener::stateful_commands()
}

/// Runs the `nearcast` command, and returns its exit status.
#[pyfunction]
pub fn run_command(py: Python<'_>, args: Vec<OsString>) -> i32 {
    py.detach(|| nearcast::cli::main(args))
}
