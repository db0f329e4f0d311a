//! A client's settings, as `lib/engine/settings.js` has checked them.

use std::{path::Path, time::Duration};

use napi_derive::napi;
use nearcast::{Client, Error, Options, Pem, SentinelOptions, ServerOptions, Tls};

use crate::values::{CodedError, coded_error};

#[napi(object, object_to_js = false)]
pub struct Settings {
    pub address: String,
    pub db: Option<u32>,
    pub mailbox_limit: Option<f64>,
    pub memory_limit: Option<f64>,
    pub pacing: Option<bool>,
    pub durable: Option<bool>,
    pub keep_latest: Option<f64>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub tls: Option<TlsSettings>,
    pub extra_roots: Option<String>,
    pub sentinel_username: Option<String>,
    pub sentinel_password: Option<String>,
    pub sentinel_tls: Option<TlsSettings>,
    pub client_name: Option<String>,
    pub connect_timeout: Option<f64>,
    pub command_timeout: Option<f64>,
    pub heartbeat: Option<f64>,
}

#[napi(object, object_to_js = false)]
pub struct TlsSettings {
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    pub insecure: bool,
    pub server_name: Option<String>,
}

/// The address that these options name, or an empty string.
#[napi(catch_unwind)]
pub fn server_address(host: Option<String>, port: Option<i64>, path: Option<String>) -> napi::Result<String> {
    let address = nearcast::bindings::server_address(host.as_deref(), port, path.as_deref().map(Path::new));
    address.map_err(|error| napi::Error::from_reason(error.message()))
}

/// The address as a client shows it, without any password.
#[napi(catch_unwind)]
pub fn describe_address(address: String) -> Result<String, CodedError> {
    nearcast::bindings::describe_address(&address).map_err(coded_error)
}

/// Whether the address asks for TLS.
#[napi(catch_unwind)]
pub fn uses_tls(address: String) -> bool {
    nearcast::bindings::uses_tls(&address)
}

/// `None`, which waits for ever, if the time is infinite.
pub fn duration(milliseconds: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(milliseconds? / 1e3).ok()
}

impl TryFrom<Settings> for Client {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self, Error> {
        let defaults = Options::default();
        let pem = |text: Option<String>| text.map(|text| Pem::Text(text.into_bytes()));
        let tls = |tls: TlsSettings| Tls {
            ca: pem(tls.ca),
            certificate: pem(tls.cert),
            key: pem(tls.key),
            insecure: tls.insecure,
            server_name: tls.server_name,
        };
        let options = Options {
            mailbox_limit: settings.mailbox_limit.map_or(defaults.mailbox_limit, |bytes| bytes as usize),
            memory_limit: settings.memory_limit.map(|bytes| bytes as usize),
            pacing: settings.pacing.unwrap_or(defaults.pacing),
            durable: settings.durable.unwrap_or(defaults.durable),
            keep_latest: settings.keep_latest.map(|messages| messages as usize),
            db: settings.db.unwrap_or(defaults.db),
            server: ServerOptions {
                username: settings.username,
                password: settings.password,
                tls: settings.tls.map(tls),
                extra_roots: pem(settings.extra_roots),
                sentinel: SentinelOptions {
                    username: settings.sentinel_username,
                    password: settings.sentinel_password,
                    tls: settings.sentinel_tls.map(tls),
                },
                client_name: settings.client_name,
                connect_timeout: duration(settings.connect_timeout),
                response_timeout: duration(settings.command_timeout),
                heartbeat: duration(settings.heartbeat),
            },
        };
        Client::connect_with(&settings.address, options)
    }
}
