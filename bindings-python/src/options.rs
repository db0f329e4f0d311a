//! Hands core the settings and the address that `nearcast._settings` has gathered.

use std::path::PathBuf;

use nearcast::bindings::{self, Setting, Settings, Value};
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyDict};

use crate::error::OrRaise;

pyo3::import_exception!(nearcast.exceptions, _BadValueError);

/// The setting `name`, unless it is absent or `None`.
pub fn setting<'py, T: FromPyObjectOwned<'py>>(
    settings: &Bound<'py, PyDict>,
    name: &str,
) -> PyResult<Option<T>> {
    let Some(value) = settings.get_item(name)?.filter(|value| !value.is_none()) else { return Ok(None) };
    value.extract::<T>().map(Some).map_err(|cause| {
        let cause: PyErr = cause.into();
        PyTypeError::new_err(format!("invalid {name}: {}", cause.value(settings.py())))
    })
}

pub fn read(keywords: &Bound<'_, PyDict>) -> PyResult<Settings> {
    let mut settings = Settings::default();
    for (name, given) in keywords {
        let unknown = || PyTypeError::new_err(format!("Redis() got an unexpected keyword argument '{name}'"));
        let setting = Setting::named(name.extract()?).ok_or_else(unknown)?;
        let path = given.extract::<PathBuf>();
        let value = match () {
            () if given.is_none() => continue,
            () if let Ok(flag) = given.extract() => Value::Flag(flag),
            () if let Ok(number) = given.extract() => Value::Integer(number),
            () if let Ok(number) = given.extract() => Value::Fraction(number),
            () if let Ok(text) = given.extract() => Value::Text(text),
            () if let Some(text) = given.extract().ok().and_then(|bytes| str::from_utf8(bytes).ok()) => {
                Value::Text(text)
            }
            () => path.as_deref().map_or(Value::Other, Value::Path),
        };
        let refuse = |expected| _BadValueError::new_err(format!("{name} must be {expected}"));
        setting.set(&mut settings, value).map_err(refuse)?;
    }
    Ok(settings)
}

/// Raises what a client with these settings would.
#[pyfunction]
pub fn check_settings(keywords: &Bound<'_, PyDict>) -> PyResult<()> {
    read(keywords).map(drop)
}

#[pyfunction]
pub fn take_options(address: &str, names: Vec<String>) -> (String, Vec<(String, String)>) {
    bindings::take_options(address, &names)
}

/// The address that these options name, or `""`.
#[pyfunction]
pub fn server_address(
    py: Python<'_>,
    host: Option<&str>,
    port: Option<i64>,
    socket: Option<&[u8]>,
) -> PyResult<String> {
    let socket = socket.map(|path| bindings::path_from_bytes(path.into()));
    bindings::server_address(host, port, socket.as_deref()).or_raise(py)
}

#[pyfunction]
pub fn uses_tls(address: &str) -> bool {
    bindings::uses_tls(address)
}
