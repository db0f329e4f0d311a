//! Parses the address that says which bus a client is on, and the settings that come with it.

mod parts;
mod query;
mod settings;

use std::{
    env, fmt,
    path::{self, Component, Path, PathBuf},
};

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

#[cfg(feature = "redis")]
pub(crate) use self::parts::unescaped_password;
pub(crate) use self::parts::{Parts, invalid};
pub use self::settings::{Setting, Settings, Value, check_keep_latest, folded_name};
use crate::{
    Error, ErrorKind, Options, Result,
    sys::{self, User},
};

const DEFAULT_NAME: &str = "default";
const MAX_NAME: usize = 100;
pub(crate) const DEFAULT_PORT: u16 = 6379;
pub(crate) const DEFAULT_SENTINEL_PORT: u16 = 26379;
const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#');

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Memory(String),
    Local(Place),
    /// The URL without its query, which the Redis back end reads further.
    Server(String),
}

/// Where a host bus keeps its files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// Among the buses of the user who connected, whatever user the process becomes.
    Named(String, User),
    Folder(PathBuf),
}

impl Address {
    /// Blank text means `$NEARCAST_URL`, else `local://`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text, &mut Settings::default())
    }

    /// The address, and the options for a client of it. The address's settings win over the given ones.
    pub fn with_options(text: &str, mut settings: Settings) -> Result<(Self, Options)> {
        let address = Self::read(text, &mut settings)?;
        let server = &settings.options.server;
        match &address {
            Self::Server(url)
                if server.tls.is_some() && Parts::of(url).is_some_and(|url| url.scheme == "unix") =>
            {
                Err(invalid("unix:// cannot use TLS"))
            }
            Self::Memory(_) | Self::Local(_) if server.bears_on_security() => {
                let refusal =
                    format!("{address} has no server, so it cannot use a username, password or TLS");
                Err(Error::new(ErrorKind::Argument, refusal))
            }
            _ => Ok((address, settings.checked()?)),
        }
    }

    fn read(text: &str, settings: &mut Settings) -> Result<Self> {
        let mut text = or_default(text);
        if is_host_and_port(&text) {
            text.insert_str(0, "redis://");
        }
        if let Some((scheme, folder)) = text.split_once("://")
            && sys::starts_with_drive(folder)
            && scheme.eq_ignore_ascii_case("local")
        {
            text = format!("local:///{folder}");
        }
        // The text may hold a password, so no error repeats it.
        let parts = Parts::of(&text).ok_or_else(|| {
            invalid("it must look like local://name, local:///abs/dir or redis://host:6379")
        })?;
        if parts.has_tls_scheme() {
            settings.tls();
        }
        let address = match &*parts.scheme {
            "memory" | "local" => parse_embedded(&parts),
            "redis" | "rediss" | "valkey" | "valkeys" | "unix" | "redis+sentinel" | "rediss+sentinel"
            | "valkey+sentinel" | "valkeys+sentinel" => {
                if parts.authority.ends_with(':') && parts.path.starts_with("//") {
                    return Err(invalid("write the scheme only once, as in redis://a:6379,b:6379"));
                }
                Ok(Address::Server(without_query(&text).to_owned()))
            }
            scheme => Err(invalid(format!(
                "unknown scheme '{scheme}'; use memory://, local://, redis://, rediss://, redis+sentinel://, \
                 valkey:// or unix://"
            ))),
        }?;
        if parts.scheme != "unix" && !matches!(address, Address::Local(Place::Folder(_))) {
            settings.options.db = database_in_path(&parts)?.unwrap_or(settings.options.db);
        }
        query::read(&parts, settings)?;
        if parts.has_tls_scheme() && parts.is_sentinel() {
            let tls = settings.tls().clone();
            settings.options.server.sentinel.tls.get_or_insert(tls);
        }
        Ok(address)
    }
}

fn or_default(text: &str) -> String {
    let from_environment =
        || env::var_os("NEARCAST_URL").unwrap_or_default().to_string_lossy().trim().to_owned();
    let text = if text.trim().is_empty() { from_environment() } else { text.trim().to_owned() };
    if text.is_empty() { "local://".to_owned() } else { text }
}

fn without_query(text: &str) -> &str {
    text.split_once('?').map_or(text, |(rest, _)| rest.trim_end())
}

/// Takes the options with these names out of an address, for a binding that has some of its own.
/// It gives the rest of the address, and each one's name and value.
pub fn take_options(text: &str, names: &[String]) -> (String, Vec<(String, String)>) {
    let text = or_default(text);
    let Some((start, query)) = text.split_once('?').filter(|_| !text.contains('#')) else {
        return (text, Vec::new());
    };
    let (mut rest, mut taken) = (Vec::new(), Vec::new());
    for pair in query.split('&') {
        let (name, value) = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
        match names.iter().find(|own| folded_name(own) == folded_name(&name)) {
            Some(name) => taken.push((name.clone(), value.into_owned())),
            None => rest.push(pair),
        }
    }
    (if rest.is_empty() { start.to_owned() } else { format!("{start}?{}", rest.join("&")) }, taken)
}

/// The address that a client's options name: a socket, else a host and a port. Blank if they name none.
pub fn server_address(host: Option<&str>, port: Option<i64>, socket: Option<&Path>) -> Result<String> {
    if let Some(socket) = socket {
        let path = path::absolute(socket).map_err(|cause| invalid(format!("the socket's path: {cause}")))?;
        let escaped = percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATH);
        return Ok(format!("unix://{escaped}"));
    }
    match (host, port) {
        (None, None) => Ok(String::new()),
        _ => Ok(format!("redis://{}", host_and_port(host, port.unwrap_or(DEFAULT_PORT.into()))?)),
    }
}

/// The address of the primary that these Sentinels, each a host and a port, call `name`.
pub fn sentinel_address(sentinels: &[(Option<String>, Option<i64>)], name: &str) -> Result<String> {
    let hosts = sentinels
        .iter()
        .map(|(host, port)| host_and_port(host.as_deref(), port.unwrap_or(DEFAULT_SENTINEL_PORT.into())));
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    Ok(format!(
        "redis+sentinel://{}/{}",
        hosts.collect::<Result<Vec<_>>>()?.join(","),
        percent_encode(name.as_bytes(), ESCAPED)
    ))
}

fn host_and_port(host: Option<&str>, port: i64) -> Result<String> {
    let name = host.map(str::trim).filter(|name| !name.is_empty()).unwrap_or("localhost");
    if name.contains(|letter: char| letter.is_whitespace() || "/?#@".contains(letter)) {
        return Err(Error::new(ErrorKind::Address, "the option 'host' must be a host name or an IP address"));
    }
    Ok(if name.contains(':') && !name.starts_with('[') {
        format!("[{name}]:{port}")
    } else {
        format!("{name}:{port}")
    })
}

/// The address as [`Client::address`](crate::Client::address) would give it, without joining the bus.
pub fn describe_address(text: &str) -> Result<String> {
    Address::parse(text).map(|address| address.to_string())
}

/// Whether the address asks for TLS, by its scheme or by an `ssl_` option.
pub fn uses_tls(text: &str) -> bool {
    let mut settings = Settings::default();
    // A mistake in it is reported when a client connects.
    _ = Address::read(text, &mut settings);
    settings.options.server.tls.is_some()
}

fn is_host_and_port(text: &str) -> bool {
    let text = without_query(text);
    !text.contains('/') && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn parse_embedded(url: &Parts<'_>) -> Result<Address> {
    let (scheme, host) = (&*url.scheme, url.authority);
    if host.contains(['@', ':']) {
        return Err(invalid(format!("{scheme}:// takes no user, password or port")));
    }
    if scheme == "local" && host.is_empty() && url.path.len() > 1 {
        // A bus in a folder called `data&durable=true` would silently not be durable.
        let mut pairs = url.path.split(['&', ';']).skip(1).filter_map(|pair| pair.split_once('='));
        if let Some((name, _)) = pairs.find(|(name, _)| Setting::in_query(name).is_some()) {
            return Err(invalid(format!("settings follow a '?', as in local:///dir?{name}=...")));
        }
        let mut folder = PathBuf::new();
        for part in sys::path_from_bytes(percent_decode_str(url.path).collect()).components() {
            if part == Component::ParentDir { _ = folder.pop() } else { folder.push(part) }
        }
        // On Windows such a path would be on whatever drive each process started from.
        if !folder.is_absolute() {
            return Err(invalid("a folder needs its drive, as in local:///C:/dir"));
        }
        return Ok(Address::Local(Place::Folder(folder)));
    }
    let name = bus_name(host)?;
    Ok(match scheme {
        "memory" => Address::Memory(name),
        _ => Address::Local(Place::Named(name, User::current())),
    })
}

/// Lower case, as host names are, so that two spellings cannot split a bus.
fn bus_name(host: &str) -> Result<String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if host.is_empty() {
        Ok(DEFAULT_NAME.to_owned())
    } else if host.len() <= MAX_NAME && !host.starts_with('.') && host.bytes().all(allowed) {
        Ok(host.to_ascii_lowercase())
    } else {
        Err(invalid(format!(
            "a bus name is up to {MAX_NAME} letters, digits, '.', '_' and '-', and does not start with '.'; \
             for a folder write local:///abs/dir"
        )))
    }
}

fn database_in_path(url: &Parts<'_>) -> Result<Option<u32>> {
    let hint = if url.is_embedded() {
        "for a folder write local:///abs/dir"
    } else {
        "in a password write '/' as %2F"
    };
    let number = Some(url.name_and_database().1).filter(|text| !text.is_empty()).map(str::parse).transpose();
    number.map_err(|_| invalid(format!("what follows the name must be a database number; {hint}")))
}

/// Leaves out the password and the query, which may hold one.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Memory(name) => write!(formatter, "memory://{name}"),
            Address::Local(Place::Named(name, _)) => write!(formatter, "local://{name}"),
            Address::Local(Place::Folder(path)) => write!(formatter, "local://{}", path.display()),
            Address::Server(url) => {
                let Parts { scheme, authority, path, .. } = Parts::of(url).ok_or(fmt::Error)?;
                write!(formatter, "{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
            }
        }
    }
}
