//! A server's address and options, in the form that connections use.

use std::{sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::{
    node::{Location, NodeAddress},
    tls::TlsConnector,
};
use crate::{
    Options, Result,
    address::{DEFAULT_PORT, DEFAULT_SENTINEL_PORT, Parts, invalid, unescaped_password},
    limits::LONGEST_DURATION,
    sys,
};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) struct ServerSettings {
    /// The hosts in the address: a server, some nodes of a cluster, or Sentinels. Never empty.
    pub seeds: Vec<Location>,
    pub sentinel: Option<SentinelSettings>,
    pub db: u32,
    pub credentials: Credentials,
    pub client_name: Option<String>,
    /// This also limits how long a command is retried while a failover goes on.
    pub connect_timeout: Duration,
    pub response_timeout: Option<Duration>,
    pub heartbeat: Duration,
}

pub(super) struct SentinelSettings {
    /// What the Sentinels call the primary.
    pub name: String,
    pub credentials: Credentials,
}

/// What it takes to be let in.
pub(super) struct Credentials {
    pub username: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub tls: Option<TlsConnector>,
}

impl ServerSettings {
    pub fn new(url: &str, options: &Options) -> Result<Self> {
        let url = &Parts::of(url).ok_or_else(|| invalid("it must look like redis://host:6379"))?;
        let (user, hosts) = url.authority.rsplit_once('@').unwrap_or(("", url.authority));
        let (username, password) = user.split_once(':').unwrap_or((user, ""));
        let server = &options.server;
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
            let credentials = Credentials {
                username: credential("", &server.sentinel.username),
                password: credential("", &server.sentinel.password),
                tls: connector(server.sentinel.tls.as_ref())?,
            };
            Ok(SentinelSettings { name, credentials })
        };
        let time = |given: Option<Duration>| {
            given.filter(|time| !time.is_zero()).map(|time| time.min(LONGEST_DURATION))
        };
        Ok(Self {
            sentinel: primary_name(url)?.map(sentinel).transpose()?,
            db: options.db,
            credentials: Credentials {
                username: credential(username, &server.username),
                password: credential(password, &server.password),
                tls: connector(server.tls.as_ref())?,
            },
            seeds,
            client_name: server.client_name.clone(),
            connect_timeout: time(server.connect_timeout).unwrap_or(DEFAULT_CONNECT_TIMEOUT),
            response_timeout: time(server.response_timeout),
            heartbeat: time(server.heartbeat).unwrap_or(DEFAULT_HEARTBEAT),
        })
    }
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
