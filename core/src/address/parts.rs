//! Splits an address into the parts of a URL.

use std::{borrow::Cow, fmt};

use crate::{Error, ErrorKind};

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
        let rest = rest.trim_end();
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Some(Self { scheme, authority, path, query, has_fragment })
    }

    pub fn is_embedded(&self) -> bool {
        matches!(&*self.scheme, "memory" | "local")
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

    pub fn options(&self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        form_urlencoded::parse(self.query.as_bytes())
            .filter(|(name, value)| !(name.trim().is_empty() && value.is_empty()))
    }
}

pub(crate) fn invalid(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Address, format!("invalid address: {cause}"))
}

pub(crate) fn unescaped_password() -> Error {
    invalid("write '#', '/' and '?' in a password as %23, %2F and %3F")
}
