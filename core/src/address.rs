//! Parses the address that says which bus a client is on.

use std::{
    env, fmt,
    path::{self, Component, Path, PathBuf},
};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

use crate::{
    Error, ErrorKind, Result,
    sys::{self, User},
};

const DEFAULT_NAME: &str = "default";
const MAX_NAME: usize = 100;
pub(crate) const DEFAULT_PORT: u16 = 6379;
const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#');

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Memory(String),
    Local(Place),
    /// The URL, which the Redis back end reads further.
    Server(String),
}

/// Where a host bus keeps its files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// Among the buses of the user who connected, whatever user the process becomes.
    Named(String, User),
    Folder(PathBuf),
}

/// The options that an address can hold. They win over a client's.
pub(crate) struct InAddress {
    pub db: Option<u32>,
    pub durable: Option<bool>,
}

impl Address {
    /// Blank text means `$NEARCAST_URL`, else `local://`.
    pub fn parse(text: &str) -> Result<(Address, InAddress)> {
        let mut text = text.trim().to_owned();
        if text.is_empty() {
            let from_environment = env::var_os("NEARCAST_URL").unwrap_or_default();
            text = from_environment.to_string_lossy().trim().to_owned();
        }
        if text.is_empty() {
            text = "local://".to_owned();
        }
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
        let parts =
            Parts::of(&text).ok_or_else(|| invalid("it must look like local://name or redis://host:6379"))?;
        let durable = durability(&parts)?;
        let (address, db) = match &*parts.scheme {
            "memory" | "local" => parse_embedded(&parts),
            "redis" | "rediss" | "valkey" | "valkeys" | "unix" | "redis+sentinel" | "rediss+sentinel"
            | "valkey+sentinel" | "valkeys+sentinel" => {
                if parts.authority.ends_with(':') && parts.path.starts_with("//") {
                    return Err(invalid("write the scheme only once, as in redis://a:6379,b:6379"));
                }
                let db = database(&parts, parts.scheme != "unix")?;
                Ok((Address::Server(text), db))
            }
            scheme => Err(invalid(format!(
                "unknown scheme '{scheme}'; use memory://, local://, redis://, rediss://, redis+sentinel://, \
                 valkey:// or unix://"
            ))),
        }?;
        Ok((address, InAddress { db, durable }))
    }
}

/// The address that a client's options name: a socket, else a host and a port. Blank if they name none.
pub fn server_address(host: Option<&str>, port: Option<i64>, socket: Option<&Path>) -> Result<String> {
    if let Some(socket) = socket {
        let path = path::absolute(socket).map_err(|cause| invalid(format!("the socket's path: {cause}")))?;
        let escaped = percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATH);
        return Ok(format!("unix://{escaped}"));
    }
    let name = host.map(str::trim).filter(|name| !name.is_empty()).unwrap_or("localhost");
    let number = port.unwrap_or(DEFAULT_PORT.into());
    if name.contains(|letter: char| letter.is_whitespace() || "/?#@".contains(letter)) {
        return Err(Error::new(ErrorKind::Address, "the option 'host' must be a host name or an IP address"));
    }
    Ok(match (host, port) {
        (None, None) => String::new(),
        _ if name.contains(':') && !name.starts_with('[') => format!("redis://[{name}]:{number}"),
        _ => format!("redis://{name}:{number}"),
    })
}

/// The address as [`Client::address`](crate::Client::address) would give it, without joining the bus.
pub fn describe_address(text: &str) -> Result<String> {
    Address::parse(text).map(|(address, _)| address.to_string())
}

/// Whether the address asks for TLS, by its scheme or by an `ssl_` option. One that is not valid does not.
pub fn uses_tls(text: &str) -> bool {
    let Ok((Address::Server(url), _)) = Address::parse(text) else { return false };
    Parts::of(&url)
        .is_some_and(|url| url.has_tls_scheme() || url.options().any(|(name, _)| name.starts_with("ssl_")))
}

/// `scheme://authority/path?query#fragment`, with nothing decoded.
pub(crate) struct Parts<'a> {
    pub scheme: String,
    pub authority: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub has_fragment: bool,
}

impl<'a> Parts<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| !scheme.contains(['@', '/']))?;
        let (scheme, has_fragment) = (scheme.to_ascii_lowercase(), rest.contains('#'));
        let rest = rest.split('#').next()?;
        let rest = rest.strip_prefix("//").or((scheme == "unix").then_some(rest))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Some(Self { scheme, authority, path, query, has_fragment })
    }

    pub fn has_tls_scheme(&self) -> bool {
        matches!(self.scheme.split('+').next(), Some("rediss" | "valkeys"))
    }

    pub fn is_sentinel(&self) -> bool {
        self.scheme.ends_with("+sentinel")
    }

    /// The two parts of the path. Only an address of Sentinels has the name, which is the primary's.
    pub fn name_and_database(&self) -> (&'a str, &'a str) {
        let path = self.path.trim_matches('/');
        let (name, database) =
            if self.is_sentinel() { path.split_once('/').unwrap_or((path, "")) } else { ("", path) };
        (name.trim(), database.trim())
    }

    pub fn options(&self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(self.query.as_bytes())
    }
}

fn is_host_and_port(text: &str) -> bool {
    !text.contains('/') && text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn parse_embedded(url: &Parts<'_>) -> Result<(Address, Option<u32>)> {
    let (scheme, host) = (&*url.scheme, url.authority);
    if host.contains(['@', ':']) {
        return Err(invalid(format!("{scheme}:// takes no user, password or port")));
    }
    if let Some((key, _)) = url.options().find(|(key, _)| key != "db" && key != "durable") {
        return Err(invalid(format!("{scheme}:// has no option {key:?}")));
    }
    if url.has_fragment {
        return Err(invalid("write '#' as %23"));
    }
    if scheme == "local" && host.is_empty() && url.path.len() > 1 {
        let mut folder = PathBuf::new();
        for part in sys::path_from_bytes(percent_decode_str(url.path).collect()).components() {
            if part == Component::ParentDir { _ = folder.pop() } else { folder.push(part) }
        }
        // On Windows such a path would be on whatever drive each process started from.
        if !folder.is_absolute() {
            return Err(invalid("a folder needs its drive, as in local:///C:/dir"));
        }
        return Ok((Address::Local(Place::Folder(folder)), database(url, false)?));
    }
    let name = bus_name(host)?;
    let address = match scheme {
        "memory" => Address::Memory(name),
        _ => Address::Local(Place::Named(name, User::current())),
    };
    Ok((address, database(url, true)?))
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

fn durability(url: &Parts<'_>) -> Result<Option<bool>> {
    let value = url.options().find(|(key, _)| key == "durable");
    let read = |text: &str| match &*text.trim().to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(invalid("the option 'durable' must be true or false")),
    };
    value.map(|(_, text)| read(&text)).transpose()
}

fn database(url: &Parts<'_>, path_is_db: bool) -> Result<Option<u32>> {
    let in_query = url.options().find(|(key, _)| key == "db").map(|(_, value)| value);
    let in_path = Some(url.name_and_database().1).filter(|path| path_is_db && !path.is_empty());
    let parse = |text: &str| {
        let hint = match &*url.scheme {
            "memory" | "local" => "for a folder write local:///abs/dir",
            _ => "in a password write '/' as %2F",
        };
        text.trim()
            .parse()
            .map_err(|_| invalid(format!("what follows the name must be a database number; {hint}")))
    };
    in_query.as_deref().or(in_path).map(parse).transpose()
}

pub(crate) fn invalid(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Address, format!("invalid address: {cause}"))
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
