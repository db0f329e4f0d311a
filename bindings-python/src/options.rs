//! Reads the settings that `nearcast._settings` has validated.

use std::path::PathBuf;

use nearcast::{Options, Pem, ServerOptions, Tls, bindings};
use pyo3::{exceptions::PyTypeError, prelude::*, types::PyDict};

use crate::{error::OrRaise, wait::duration};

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

pub fn read(settings: &Bound<'_, PyDict>) -> PyResult<Options> {
    let defaults = Options::default();
    let seconds = |name| duration(setting(settings, name)?);
    Ok(Options {
        mailbox_limit: setting(settings, "mailbox_limit")?.unwrap_or(defaults.mailbox_limit),
        memory_limit: setting(settings, "memory_limit")?,
        pacing: setting(settings, "pacing")?.unwrap_or(defaults.pacing),
        keep_latest: None,
        db: setting(settings, "db")?.unwrap_or(defaults.db),
        durable: setting(settings, "durable")?.unwrap_or(defaults.durable),
        server: ServerOptions {
            username: setting(settings, "username")?,
            password: setting(settings, "password")?,
            tls: setting(settings, "ssl")?.unwrap_or(false).then(|| tls(settings)).transpose()?,
            client_name: setting(settings, "client_name")?,
            connect_timeout: seconds("socket_connect_timeout")?,
            response_timeout: seconds("socket_timeout")?,
            heartbeat: seconds("health_check_interval")?,
            ..ServerOptions::default()
        },
    })
}

fn tls(settings: &Bound<'_, PyDict>) -> PyResult<Tls> {
    let file = |name| setting::<PathBuf>(settings, name).map(|path| path.map(Pem::File));
    let ca_text = setting::<String>(settings, "ssl_ca_data")?.map(|text| Pem::Text(text.into_bytes()));
    Ok(Tls {
        ca: file("ssl_ca_certs")?.or(ca_text),
        certificate: file("ssl_certfile")?,
        key: file("ssl_keyfile")?,
        insecure: setting(settings, "insecure")?.unwrap_or(false),
        server_name: None,
    })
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
