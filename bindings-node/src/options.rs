//! Hands core the settings and the address that `lib/engine/settings.js` has gathered.

use std::{collections::HashMap, path::Path, time::Duration};

use napi::bindgen_prelude::Either3;
use napi_derive::napi;
use nearcast::{
    Client, Error, ErrorKind, Pem, Tls,
    bindings::{self, Setting, Value},
};

use crate::values::{CodedError, coded_error};

#[napi(object, object_to_js = false)]
pub struct Settings {
    pub address: String,
    /// Under core's names.
    pub values: HashMap<String, Either3<bool, f64, String>>,
    pub tls: Option<TlsSettings>,
    pub sentinel_tls: Option<TlsSettings>,
    pub extra_roots: Option<String>,
}

#[napi(object, object_to_js = false)]
pub struct TlsSettings {
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    pub insecure: bool,
    pub server_name: Option<String>,
}

#[napi(object, object_to_js = false)]
pub struct Sentinel {
    pub host: Option<String>,
    pub port: Option<i64>,
}

/// What the setting must be, if `value` will not do.
#[napi(catch_unwind)]
pub fn check_setting(name: String, value: Option<Either3<bool, f64, String>>) -> Option<&'static str> {
    set(&mut bindings::Settings::default(), &name, value.as_ref()).err()
}

/// The first of `given` that looks like a slip for one of `known`, and that one.
#[napi(catch_unwind)]
pub fn find_misspelt(given: Vec<String>, known: Vec<String>) -> Option<Vec<String>> {
    given.into_iter().filter(|name| !known.contains(name)).find_map(|name| {
        // Two slips in a short name make another word: "pacing" and "caching".
        let (folded, slips) = (bindings::folded_name(&name), if name.len() < 8 { 1 } else { 2 });
        let is_near = |known: &&String| strsim::osa_distance(&bindings::folded_name(known), &folded) <= slips;
        Some(vec![name, known.iter().find(is_near)?.clone()])
    })
}

#[napi(catch_unwind)]
pub fn sentinel_address(sentinels: Vec<Sentinel>, name: String) -> Result<String, CodedError> {
    let sentinels: Vec<_> = sentinels.into_iter().map(|Sentinel { host, port }| (host, port)).collect();
    bindings::sentinel_address(&sentinels, &name).map_err(coded_error)
}

/// The address that these options name, or an empty string.
#[napi(catch_unwind)]
pub fn server_address(
    host: Option<String>,
    port: Option<i64>,
    path: Option<String>,
) -> Result<String, CodedError> {
    bindings::server_address(host.as_deref(), port, path.as_deref().map(Path::new)).map_err(coded_error)
}

/// The address as a client shows it, without any password.
#[napi(catch_unwind)]
pub fn describe_address(address: String) -> Result<String, CodedError> {
    bindings::describe_address(&address).map_err(coded_error)
}

/// Whether the address asks for TLS.
#[napi(catch_unwind)]
pub fn uses_tls(address: String) -> bool {
    bindings::uses_tls(&address)
}

/// `None`, which waits for ever, if the time is infinite.
pub fn duration(milliseconds: Option<f64>) -> Option<Duration> {
    Duration::try_from_secs_f64(milliseconds? / 1e3).ok()
}

fn set(
    settings: &mut bindings::Settings,
    name: &str,
    value: Option<&Either3<bool, f64, String>>,
) -> Result<(), &'static str> {
    let value = match value {
        Some(&Either3::A(flag)) => Value::Flag(flag),
        Some(&Either3::B(number)) if number.fract() == 0.0 => Value::Integer(number as i128),
        Some(&Either3::B(number)) => Value::Fraction(number),
        Some(Either3::C(text)) => Value::Text(text),
        None => Value::Other,
    };
    Setting::named(name).ok_or("left out")?.set(settings, value)
}

impl TryFrom<Settings> for Client {
    type Error = Error;

    fn try_from(given: Settings) -> Result<Self, Error> {
        let mut settings = bindings::Settings::default();
        for (name, value) in &given.values {
            let refuse = |expected| Error::new(ErrorKind::Argument, format!("{name} must be {expected}"));
            set(&mut settings, name, Some(value)).map_err(refuse)?;
        }
        let pem = |text: Option<String>| text.map(|text| Pem::Text(text.into_bytes()));
        let tls = |tls: TlsSettings| Tls {
            ca: pem(tls.ca),
            certificate: pem(tls.cert),
            key: pem(tls.key),
            insecure: tls.insecure,
            server_name: tls.server_name,
        };
        let server = &mut settings.options.server;
        server.tls = given.tls.map(tls);
        server.sentinel.tls = given.sentinel_tls.map(tls);
        server.extra_roots = pem(given.extra_roots);
        Client::connect_with_settings(&given.address, settings)
    }
}
