//! A server's address and options, checked and merged. Where they differ, the address wins.

use std::{sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::{
    tls,
    topology::{Node, NodeAddress},
};
use crate::{
    Options, Pem, Result, ServerOptions,
    address::{DEFAULT_PORT, invalid},
    sys,
};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(10);
/// Longer times are cut to this, so that adding one to the clock cannot overflow.
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Options of other clients that tune what has no counterpart here, and change no result.
const IGNORED_OPTIONS: [&str; 6] =
    ["family", "max_connections", "protocol", "retry_on_timeout", "socket_keepalive", "socket_read_size"];

pub(super) struct ServerSettings {
    pub seed: Node,
    pub db: u32,
    pub username: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub client_name: Option<String>,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    /// This also limits how long a command is retried while a cluster changes.
    pub connect_timeout: Duration,
    pub response_timeout: Option<Duration>,
    pub heartbeat: Duration,
}

impl ServerSettings {
    pub fn new(url: &str, options: &Options) -> Result<Self> {
        let url = &Url::parse(url)
            .map_err(|cause| invalid(format!("{cause}; it must look like redis://host:6379")))?;
        // What follows a raw '#', '/' or '?' in a password lands in these, and must not be shown.
        let has_stray_at = url.query_pairs().any(|(name, _)| name.contains('@'));
        if url.fragment().is_some() || has_stray_at {
            return Err(invalid("write '#', '/' and '?' in a password as %23, %2F and %3F"));
        }
        let mut server = options.server.clone();
        url.query_pairs().try_for_each(|(name, value)| apply(&mut server, &name, &value))?;
        if matches!(url.scheme(), "rediss" | "valkeys") {
            server.tls.get_or_insert_default();
        }
        if url.scheme() == "unix" && server.tls.is_some() {
            return Err(invalid("unix:// cannot use TLS"));
        }
        let is_true = |value: &str| matches!(&*value.trim().to_ascii_lowercase(), "1" | "true" | "yes");
        if url.query_pairs().any(|(name, value)| name == "ssl_check_hostname" && !is_true(&value))
            && server.tls.as_ref().is_some_and(|tls| !tls.insecure)
        {
            return Err(invalid("ssl_check_hostname can be turned off only with ssl_cert_reqs=none"));
        }
        let credential = |in_url: &str, given: Option<String>| {
            let candidates = [Some(percent_decode_str(in_url).collect()), given.map(String::into_bytes)];
            candidates.into_iter().flatten().find(|text: &Vec<u8>| !text.is_empty())
        };
        let time = |given: Option<Duration>| {
            given.filter(|time| !time.is_zero()).map(|time| time.min(LONGEST_TIMEOUT))
        };
        Ok(Self {
            seed: Arc::new(node_address(url)?),
            db: options.db,
            username: credential(url.username(), server.username),
            password: credential(url.password().unwrap_or_default(), server.password),
            client_name: server.client_name,
            tls: server.tls.as_ref().map(tls::configure).transpose()?,
            connect_timeout: time(server.connect_timeout).unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            response_timeout: time(server.response_timeout),
            heartbeat: time(server.heartbeat).unwrap_or(DEFAULT_HEARTBEAT),
        })
    }
}

fn node_address(url: &Url) -> Result<NodeAddress> {
    if url.scheme() == "unix" {
        if url.host().is_some() || url.path().len() < 2 {
            return Err(invalid("it must look like unix:///path/to/socket"));
        }
        return Ok(NodeAddress::Unix(sys::path_from_bytes(percent_decode_str(url.path()).collect())));
    }
    let host = match url.host() {
        None => "localhost".to_owned(),
        Some(Host::Ipv6(without_brackets)) => without_brackets.to_string(),
        Some(host) => host.to_string().to_ascii_lowercase(),
    };
    Ok(NodeAddress::Tcp(host, url.port().unwrap_or(DEFAULT_PORT)))
}

/// Applies one query parameter of the address. The names are redis-py's.
fn apply(server: &mut ServerOptions, name: &str, value: &str) -> Result<()> {
    let seconds = || {
        let time = value.trim().parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        time.map(Some).ok_or_else(|| invalid(format!("{name} must be a number of seconds")))
    };
    let file = || Some(Pem::File(value.into()));
    match name {
        "db" => {}
        "username" => server.username = Some(value.to_owned()),
        "password" => server.password = Some(value.to_owned()),
        "client_name" => server.client_name = Some(value.to_owned()),
        "socket_connect_timeout" => server.connect_timeout = seconds()?,
        "socket_timeout" => server.response_timeout = seconds()?,
        "health_check_interval" => server.heartbeat = seconds()?,
        "ssl_ca_certs" => server.tls.get_or_insert_default().ca = file(),
        "ssl_certfile" => server.tls.get_or_insert_default().certificate = file(),
        "ssl_keyfile" => server.tls.get_or_insert_default().key = file(),
        "ssl_cert_reqs" => {
            server.tls.get_or_insert_default().insecure =
                match value.trim().to_ascii_lowercase().trim_start_matches("cert_") {
                    "none" => true,
                    "optional" | "required" => false,
                    _ => return Err(invalid("ssl_cert_reqs must be required or none")),
                }
        }
        "ssl_check_hostname" => _ = server.tls.get_or_insert_default(),
        _ if IGNORED_OPTIONS.contains(&name) => {}
        _ => return Err(invalid(format!("a server's address has no option {name:?}"))),
    }
    Ok(())
}
