//! `CONFIG GET` and `CONFIG SET`, for the settings of the keyspace.

use crate::{
    Error, Reply, Result,
    commands::syntax::{config_failed, help, is, matching_settings, ok, quoted, syntax_error},
    keyspace::{Flags, Keys, KeyspaceSettings, Policy},
    number::memory_size,
};

struct Parameter {
    name: &'static str,
    get: fn(&Keys<'_>) -> String,
    /// Fails with what the value should be.
    set: fn(&mut KeyspaceSettings, &[u8]) -> Result<(), String>,
}

const PARAMETERS: [Parameter; 3] = [
    Parameter {
        name: "maxmemory",
        get: |keys| keys.max_memory().to_string(),
        set: |settings, text| {
            settings.max_memory = Some(memory_size(text).ok_or("argument must be a memory value")?);
            Ok(())
        },
    },
    Parameter {
        name: "maxmemory-policy",
        get: |keys| keys.settings().policy.name().to_owned(),
        set: |settings, text| {
            settings.policy = Policy::all().find(|policy| is(text, policy.name())).ok_or_else(|| {
                let names: Vec<_> = Policy::all().map(Policy::name).collect();
                format!("argument(s) must be one of the following: {}", names.join(", "))
            })?;
            Ok(())
        },
    },
    Parameter {
        name: "notify-keyspace-events",
        get: |keys| keys.settings().flags.to_string(),
        set: |settings, text| {
            settings.flags =
                Flags::parse(text).ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
            Ok(())
        },
    },
];

pub fn usage() -> Reply {
    let get = ("GET <pattern> [<pattern> ...]", "List the matching settings and their values.");
    let set = (
        "SET <name> <value> [<name> <value> ...]",
        "Change maxmemory, maxmemory-policy or notify-keyspace-events.",
    );
    help("CONFIG", &[get, set])
}

pub fn set(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    keys.configure(changed(keys.settings(), words)?).map(|()| ok())
}

pub fn get(keys: &mut Keys<'_>, patterns: &[Vec<u8>]) -> Result<Reply> {
    let settings = PARAMETERS.iter().map(|parameter| (parameter.name, (parameter.get)(keys)));
    let mut matching = matching_settings(settings.collect(), patterns)?;
    matching.sort_by_key(|(name, _)| name.to_ascii_lowercase());
    Ok(Reply::Array(
        matching.into_iter().flat_map(|(name, value)| [name, value.into()]).map(Reply::Bulk).collect(),
    ))
}

/// All of the changes, or none. Names are checked before values.
fn changed(mut settings: KeyspaceSettings, words: &[Vec<u8>]) -> Result<KeyspaceSettings> {
    let (pairs, []) = words.as_chunks() else { return Err(syntax_error()) };
    let mut changes: Vec<(&Parameter, &[u8])> = Vec::new();
    for [name, value] in pairs {
        let quoted = quoted(name);
        let parameter = PARAMETERS.iter().find(|parameter| is(name, parameter.name)).ok_or_else(|| {
            Error::response(format!("ERR Unknown option or number of arguments for CONFIG SET - '{quoted}'"))
        })?;
        if changes.iter().any(|(earlier, _)| earlier.name == parameter.name) {
            return Err(config_failed(&quoted, "duplicate parameter"));
        }
        changes.push((parameter, value));
    }
    for (parameter, value) in changes {
        (parameter.set)(&mut settings, value).map_err(|cause| config_failed(parameter.name, &cause))?;
    }
    Ok(settings)
}
