//! A server's address and options, checked and merged. Where they differ, the address wins.

use std::{sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::{
    node::{Location, NodeAddress},
    tls::TlsConnector,
};
use crate::{
    Error, Options, Pem, Result, ServerOptions,
    address::{DEFAULT_PORT, Parts, invalid},
    sys,
};

const DEFAULT_SENTINEL_PORT: u16 = 26379;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(10);
/// Longer times are cut to this, so that adding one to the clock cannot overflow.
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Options of other clients that tune what has no counterpart here, and change no result.
const IGNORED_OPTIONS: [&str; 6] =
    ["family", "max_connections", "protocol", "retry_on_timeout", "socket_keepalive", "socket_read_size"];

pub(super) struct ServerSettings {
    /// The hosts in the address: a server, some nodes of a cluster, or Sentinels. Never empty.
    pub seeds: Vec<Location>,
    pub sentinel: Option<SentinelSettings>,
    pub db: u32,
    pub access: Access,
    pub client_name: Option<String>,
    /// This also limits how long a command is retried while a failover goes on.
    pub connect_timeout: Duration,
    pub response_timeout: Option<Duration>,
    pub heartbeat: Duration,
}

pub(super) struct SentinelSettings {
    /// What the Sentinels call the primary.
    pub name: String,
    pub access: Access,
}

/// What it takes to be let in.
pub(super) struct Access {
    pub username: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub tls: Option<TlsConnector>,
}

impl ServerSettings {
    pub fn new(url: &str, options: &Options) -> Result<Self> {
        let url = &Parts::of(url).ok_or_else(|| invalid("it must look like redis://host:6379"))?;
        let (user, hosts) = url.authority.rsplit_once('@').unwrap_or(("", url.authority));
        let (username, password) = user.split_once(':').unwrap_or((user, ""));
        let server = merge(url, options.server.clone())?;
        let seeds = seeds(url, hosts)?;
        let connector = |tls: Option<_>| {
            tls.map(|tls| TlsConnector::new(tls, server.extra_roots.as_ref(), &seeds)).transpose()
        };
        let credential = |in_url: &str, given: &Option<String>| {
            let candidates =
                [Some(percent_decode_str(in_url).collect()), given.clone().map(String::into_bytes)];
            candidates.into_iter().flatten().find(|text: &Vec<u8>| !text.is_empty())
        };
        let sentinel = |name| {
            let access = Access {
                username: credential("", &server.sentinel.username),
                password: credential("", &server.sentinel.password),
                tls: connector(server.sentinel.tls.as_ref())?,
            };
            Ok(SentinelSettings { name, access })
        };
        let time = |given: Option<Duration>| {
            given.filter(|time| !time.is_zero()).map(|time| time.min(LONGEST_TIMEOUT))
        };
        Ok(Self {
            sentinel: primary_name(url)?.map(sentinel).transpose()?,
            db: options.db,
            access: Access {
                username: credential(username, &server.username),
                password: credential(password, &server.password),
                tls: connector(server.tls.as_ref())?,
            },
            seeds,
            client_name: server.client_name,
            connect_timeout: time(server.connect_timeout).unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            response_timeout: time(server.response_timeout),
            heartbeat: time(server.heartbeat).unwrap_or(DEFAULT_HEARTBEAT),
        })
    }
}

/// Adds what the address's scheme and query say to the options given in code.
fn merge(url: &Parts<'_>, mut server: ServerOptions) -> Result<ServerOptions> {
    // What follows a raw '#', '/' or '?' in a password lands in these, and must not be shown.
    let has_at_after_authority = url.query.contains('@') && !url.authority.contains('@');
    if url.has_fragment || url.options().any(|(name, _)| name.contains('@')) {
        return Err(unescaped_password());
    }
    for (name, value) in url.options() {
        match apply(&mut server, &name, &value)? {
            true if name.starts_with("sentinel_") && !url.is_sentinel() => {
                return Err(invalid(format!(
                    "{name} needs an address like redis+sentinel://host:26379/name"
                )));
            }
            true => {}
            false if has_at_after_authority => return Err(unescaped_password()),
            false if url.options().any(|(name, _)| name.ends_with("password")) => {
                return Err(invalid("it has an unknown option; write '&' in a password as %26"));
            }
            false => return Err(invalid(format!("a server's address has no option {name:?}"))),
        }
    }
    if url.has_tls_scheme() {
        let tls = server.tls.get_or_insert_default();
        server.sentinel.tls.get_or_insert_with(|| tls.clone());
    }
    if url.scheme == "unix" && server.tls.is_some() {
        return Err(invalid("unix:// cannot use TLS"));
    }
    let is_true = |value: &str| matches!(&*value.trim().to_ascii_lowercase(), "1" | "true" | "yes");
    if url.options().any(|(name, value)| name == "ssl_check_hostname" && !is_true(&value))
        && server.tls.as_ref().is_some_and(|tls| !tls.insecure)
    {
        return Err(invalid("ssl_check_hostname can be turned off only with ssl_cert_reqs=none"));
    }
    Ok(server)
}

fn unescaped_password() -> Error {
    invalid("write '#', '/' and '?' in a password as %23, %2F and %3F")
}

fn seeds(url: &Parts<'_>, hosts: &str) -> Result<Vec<Location>> {
    if url.scheme == "unix" {
        if !hosts.is_empty() || url.path.len() < 2 {
            return Err(invalid("it must look like unix:///path/to/socket"));
        }
        let path = sys::path_from_bytes(percent_decode_str(url.path).collect());
        return Ok(vec![Arc::new(NodeAddress::Unix(path))]);
    }
    let port = if url.is_sentinel() { DEFAULT_SENTINEL_PORT } else { DEFAULT_PORT };
    let mut seeds = Vec::new();
    for text in hosts.split(',').map(str::trim).filter(|text| !text.is_empty()) {
        let seed = tcp_address(text, port)?;
        seeds.extend((!seeds.contains(&seed)).then_some(seed));
    }
    if seeds.is_empty() {
        seeds.push(tcp_address("localhost", port)?);
    }
    Ok(seeds)
}

fn tcp_address(text: &str, default_port: u16) -> Result<Location> {
    let missing_host = if text.starts_with(':') { "localhost" } else { "" };
    let url = Url::parse(&format!("redis://{missing_host}{text}")).map_err(|cause| {
        invalid(format!("{cause}; it must look like redis://host:6379, or redis://a:6379,b:6379"))
    })?;
    let host = match url.host() {
        Some(Host::Ipv6(without_brackets)) => without_brackets.to_string(),
        _ => url.host_str().unwrap_or_default().to_ascii_lowercase(),
    };
    Ok(Arc::new(NodeAddress::Tcp(host, url.port().unwrap_or(default_port))))
}

fn primary_name(url: &Parts<'_>) -> Result<Option<String>> {
    match url.name_and_database().0 {
        _ if !url.is_sentinel() => Ok(None),
        "" => {
            Err(invalid("name the primary after the Sentinels, as in redis+sentinel://host:26379/mymaster"))
        }
        name if name.contains('@') => Err(unescaped_password()),
        name => Ok(Some(percent_decode_str(name).decode_utf8_lossy().into_owned())),
    }
}

/// Applies one query parameter of the address, and says whether it is known. Most names are redis-py's.
fn apply(server: &mut ServerOptions, name: &str, value: &str) -> Result<bool> {
    let seconds = || {
        let time = value.trim().parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        time.map(Some).ok_or_else(|| invalid(format!("{name} must be a number of seconds")))
    };
    let file = || Some(Pem::File(value.into()));
    match name {
        "db" => {}
        "username" => server.username = Some(value.to_owned()),
        "password" => server.password = Some(value.to_owned()),
        "sentinel_username" => server.sentinel.username = Some(value.to_owned()),
        "sentinel_password" => server.sentinel.password = Some(value.to_owned()),
        "client_name" => server.client_name = Some(value.to_owned()),
        "socket_connect_timeout" => server.connect_timeout = seconds()?,
        "socket_timeout" => server.response_timeout = seconds()?,
        "health_check_interval" => server.heartbeat = seconds()?,
        "ssl_ca_certs" => server.tls.get_or_insert_default().ca = file(),
        "ssl_certfile" => server.tls.get_or_insert_default().certificate = file(),
        "ssl_keyfile" => server.tls.get_or_insert_default().key = file(),
        "ssl_server_name" => server.tls.get_or_insert_default().server_name = Some(value.to_owned()),
        "ssl_cert_reqs" => {
            server.tls.get_or_insert_default().insecure =
                match value.trim().to_ascii_lowercase().trim_start_matches("cert_") {
                    "none" => true,
                    "optional" | "required" => false,
                    _ => return Err(invalid("ssl_cert_reqs must be required or none")),
                }
        }
        "ssl_check_hostname" => _ = server.tls.get_or_insert_default(),
        _ => return Ok(IGNORED_OPTIONS.contains(&name)),
    }
    Ok(true)
}
