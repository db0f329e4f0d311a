//! Reads the settings in an address's query.

use super::{
    parts::{Parts, invalid, unescaped_password},
    settings::{Setting, Settings, Value},
};
use crate::{Error, Result};

/// They replace those that `settings` has.
pub fn read(url: &Parts<'_>, settings: &mut Settings) -> Result<()> {
    // What follows a raw '#', '/' or '?' in a password lands in these, and must not be shown.
    if url.has_fragment || url.options().any(|(name, _)| name.contains('@')) {
        return Err(if url.is_embedded() { invalid("write '#' as %23") } else { unescaped_password() });
    }
    for (name, value) in url.options() {
        let setting = Setting::in_query(&name).ok_or_else(|| unknown(url, &name))?;
        let name = setting.name();
        if name.starts_with("sentinel_") && !url.is_sentinel() {
            return Err(invalid(format!("{name} needs an address like redis+sentinel://host:26379/name")));
        }
        let outcome = setting.set(settings, Value::InQuery(&value));
        outcome.map_err(|expected| invalid(format!("{name} must be {expected}")))?;
        let is_for_security =
            name.starts_with("ssl_") || matches!(name, "username" | "password") && !value.is_empty();
        if is_for_security && url.is_embedded() {
            let cause = "with no server, it cannot use a username, password or TLS";
            return Err(invalid(format!("{}:// has no option {name:?}; {cause}", url.scheme)));
        }
    }
    Ok(())
}

/// The name is shown only if it cannot be a piece of a password.
fn unknown(url: &Parts<'_>, name: &str) -> Error {
    if url.query.contains('@') && !url.authority.contains('@') {
        unescaped_password()
    } else if url.options().any(|(name, _)| name.trim().to_ascii_lowercase().ends_with("password")) {
        invalid("it has an unknown option; write '&' in a password as %26")
    } else {
        invalid(format!("{}:// has no option {name:?}", url.scheme))
    }
}
