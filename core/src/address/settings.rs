//! Every setting that has a name, and how its value is read. An address's query and the bindings both use this.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{Error, ErrorKind, Options, Pem, Result, Tls, number::memory_size};

/// A client's options while they are being read.
#[derive(Debug, Default)]
pub struct Settings {
    /// What has been read so far.
    pub options: Options,
    /// It is judged last, since `ssl_cert_reqs` may come after it.
    skips_host_check: bool,
}

/// A setting's value, with the type that it has in the caller's language.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants are named for their types")]
pub enum Value<'a> {
    /// Text from an address, which can stand for any type.
    InQuery(&'a str),
    Text(&'a str),
    Path(&'a Path),
    Flag(bool),
    Integer(i128),
    Fraction(f64),
    Other,
}

/// Ends the sentence "NAME must be".
type Expected = &'static str;

/// One named setting.
#[derive(Debug)]
pub struct Setting(&'static str, fn(&mut Settings, Value<'_>) -> Result<(), Expected>);

macro_rules! setting {
    ($name:literal, $read:ident, $($field:tt)+) => {
        Setting($name, |settings, value| value.$read().map(|value| settings.$($field)+ = value.into()))
    };
}

const SETTINGS: &[Setting] = &[
    setting!("durable", flag, options.durable),
    setting!("keep_latest", count, options.keep_latest),
    setting!("mailbox_limit", size, options.mailbox_limit),
    setting!("memory_limit", size, options.memory_limit),
    setting!("pacing", flag, options.pacing),
    // Most of these names are redis-py's.
    setting!("client_name", name, options.server.client_name),
    setting!("db", database, options.db),
    setting!("health_check_interval", seconds, options.server.heartbeat),
    setting!("password", credential, options.server.password),
    setting!("sentinel_password", credential, options.server.sentinel.password),
    setting!("sentinel_username", credential, options.server.sentinel.username),
    setting!("socket_connect_timeout", seconds, options.server.connect_timeout),
    setting!("socket_timeout", seconds, options.server.response_timeout),
    setting!("ssl_ca_certs", file, tls().ca),
    setting!("ssl_ca_data", pem, tls().ca),
    setting!("ssl_cert_reqs", asks_for_none, tls().insecure),
    setting!("ssl_certfile", file, tls().certificate),
    setting!("ssl_keyfile", file, tls().key),
    setting!("ssl_server_name", name, tls().server_name),
    setting!("username", credential, options.server.username),
    Setting("ssl_check_hostname", |settings, value| {
        settings.tls();
        value.flag().map(|checks| settings.skips_host_check = !checks)
    }),
    // Other clients have these. They tune what has no counterpart here, and change no result.
    Setting("family", ignore),
    Setting("max_connections", ignore),
    Setting("protocol", ignore),
    Setting("retry_on_timeout", ignore),
    Setting("socket_keepalive", ignore),
    Setting("socket_read_size", ignore),
];

fn ignore(_: &mut Settings, _: Value<'_>) -> Result<(), Expected> {
    Ok(())
}

/// A name without what people vary in it: `keepLatest`, `KEEP_LATEST` and `keep-latest` give the same.
pub fn folded_name(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace(['_', '-'], "")
}

impl Setting {
    /// The one with exactly this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.0 == name)
    }

    pub(super) fn in_query(name: &str) -> Option<&'static Self> {
        let name = folded_name(name);
        SETTINGS.iter().find(|setting| folded_name(setting.0) == name)
    }

    pub(super) fn name(&self) -> &'static str {
        self.0
    }

    /// The error ends the sentence "NAME must be", so that each language can spell the name its way.
    pub fn set(&self, settings: &mut Settings, value: Value<'_>) -> Result<(), Expected> {
        self.1(settings, value)
    }
}

impl From<Options> for Settings {
    fn from(options: Options) -> Self {
        Self { options, skips_host_check: false }
    }
}

impl Settings {
    /// Turns TLS on.
    pub fn tls(&mut self) -> &mut Tls {
        self.options.server.tls.get_or_insert_default()
    }

    pub(crate) fn checked(self) -> Result<Options> {
        let options = self.options;
        if self.skips_host_check && options.server.tls.as_ref().is_some_and(|tls| !tls.insecure) {
            let refusal = "ssl_check_hostname can be turned off only with ssl_cert_reqs=none";
            return Err(Error::new(ErrorKind::Address, refusal));
        }
        let limits = [("mailbox_limit", Some(options.mailbox_limit)), ("memory_limit", options.memory_limit)];
        if let Some((name, _)) = limits.iter().find(|(_, bytes)| *bytes == Some(0)) {
            return Err(Error::new(ErrorKind::Argument, format!("{name} must be above zero")));
        }
        options.keep_latest.map(check_keep_latest).transpose()?;
        Ok(options)
    }
}

/// For callers that have the number as a `usize`, in which a negative one arrives as a huge one.
pub fn check_keep_latest(messages: usize) -> Result<usize> {
    match messages.cast_signed() {
        0 => Err(Error::new(ErrorKind::Argument, "keep_latest must be at least 1")),
        ..0 => Err(Error::new(ErrorKind::Argument, "keep_latest is negative or too large")),
        _ => Ok(messages),
    }
}

impl<'a> Value<'a> {
    fn text(self) -> Option<&'a str> {
        if let Self::InQuery(text) | Self::Text(text) = self { Some(text) } else { None }
    }

    fn word(self) -> Option<String> {
        Some(self.text()?.trim().to_ascii_lowercase())
    }

    fn whole<T: TryFrom<i128>>(self) -> Option<T> {
        let number = if let Self::Integer(number) = self { number } else { self.word()?.parse().ok()? };
        isize::try_from(number).ok().and(number.try_into().ok())
    }

    fn flag(self) -> Result<bool, Expected> {
        match (self, self.word().as_deref()) {
            (Self::Flag(flag), _) => Ok(flag),
            (Self::InQuery(_), Some("true" | "t" | "yes" | "y" | "on" | "1")) => Ok(true),
            (Self::InQuery(_), Some("false" | "f" | "no" | "n" | "off" | "0")) => Ok(false),
            _ => Err("true or false"),
        }
    }

    fn count(self) -> Result<usize, Expected> {
        let count = self.whole().filter(|&count| count > 0 && !matches!(self, Self::Text(_)));
        count.ok_or("a whole number of at least 1")
    }

    fn database(self) -> Result<u32, Expected> {
        self.whole().ok_or("a database number")
    }

    /// As in Redis's configuration, but `64 MiB` is taken too.
    fn size(self) -> Result<usize, Expected> {
        let with_unit = || {
            let word = self.word()?;
            let (digits, unit) = word.split_at(word.find(char::is_alphabetic).filter(|&start| start > 0)?);
            let bytes = memory_size(format!("{}{}", digits.trim(), unit.replace("ib", "b")).as_bytes())?;
            Self::Integer(bytes.into()).whole()
        };
        self.whole().or_else(with_unit).ok_or("a size: a number of bytes, or such as 64mb")
    }

    fn seconds(self) -> Result<Duration, Expected> {
        let seconds = match self {
            Self::Fraction(seconds) => Some(seconds),
            Self::Integer(seconds) => Some(seconds as f64),
            _ => self.word().and_then(|word| word.parse().ok()),
        };
        let seconds = seconds.filter(|seconds| *seconds >= 0.0).ok_or("a number of seconds")?;
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }

    /// Spaces count in it.
    fn credential(self) -> Result<Option<String>, Expected> {
        self.text().map(|text| (!text.is_empty()).then(|| text.to_owned())).ok_or("text")
    }

    fn name(self) -> Result<String, Expected> {
        self.text().map(|text| text.trim().to_owned()).ok_or("text")
    }

    fn pem(self) -> Result<Pem, Expected> {
        self.text().map(|text| Pem::Text(text.into())).ok_or("PEM text")
    }

    fn file(self) -> Result<Pem, Expected> {
        match self {
            Self::Path(path) => Ok(Pem::File(path.into())),
            _ => self.name().map(PathBuf::from).map(Pem::File).map_err(|_| "a file's path"),
        }
    }

    /// To a client, an optional certificate is a required one.
    fn asks_for_none(self) -> Result<bool, Expected> {
        match self.word().as_deref().map(|word| word.trim_start_matches("cert_")) {
            Some("none") => Ok(true),
            Some("optional" | "required") => Ok(false),
            _ => Err("required or none"),
        }
    }
}
