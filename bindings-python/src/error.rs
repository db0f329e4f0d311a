//! Turns core's errors into the classes of `nearcast.exceptions`.

use nearcast::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::protect_thread;

/// `nearcast.exceptions` is imported on first use, because it imports redis-py, which is slow.
#[cold]
pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    protect_thread();
    let constructor = match error.kind() {
        ErrorKind::Address => "ConfigurationError",
        ErrorKind::Argument | ErrorKind::TooLarge => "DataError",
        ErrorKind::Authentication => "AuthenticationError",
        ErrorKind::Timeout => "TimeoutError",
        ErrorKind::NoResponder => "NoResponderError",
        ErrorKind::Responder => "ResponderError",
        ErrorKind::Response => "_from_reply",
        ErrorKind::Io
        | ErrorKind::Format
        | ErrorKind::Full
        | ErrorKind::Connection
        | ErrorKind::Closed
        | ErrorKind::Interrupted => "ConnectionError",
    };
    py.import("nearcast.exceptions")
        .and_then(|module| module.call_method1(constructor, (error.message(),)))
        .map_or_else(|failure| failure, PyErr::from_value)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;

    /// For a call that takes settings, where a bad argument is a `ConfigurationError`.
    fn or_raise_configuration(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for nearcast::Result<T> {
    #[inline]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error))
    }

    fn or_raise_configuration(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| match error.kind() {
            ErrorKind::Argument => Error::new(ErrorKind::Address, error.message()),
            _ => error,
        })
        .or_raise(py)
    }
}
