//! Redis's rules for a command's words, and its errors for those that break them.

use crate::{Error, Reply, Result, Scope, limits, patterns::Pattern};

pub(crate) fn syntax_error() -> Error {
    Error::response("ERR syntax error")
}

pub(crate) fn config_failed(name: &str, cause: &str) -> Error {
    Error::response(format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {cause}"))
}

/// The names and values that `CONFIG GET` lists for `patterns`, each once.
pub(crate) fn matching_settings(
    mut settings: Vec<(&str, String)>,
    patterns: &[Vec<u8>],
) -> Result<Vec<(Vec<u8>, String)>> {
    let mut matching = Vec::new();
    for asked in patterns {
        limits::check_name(Scope::Pattern, asked)?;
        let pattern = Pattern::new(&asked.to_ascii_lowercase());
        for (name, value) in settings.extract_if(.., |(name, _)| pattern.matches(name.as_bytes())) {
            // Redis repeats an exact name as it was written.
            matching.push((if is(asked, name) { asked.clone() } else { name.into() }, value));
        }
    }
    Ok(matching)
}

pub(crate) fn is(word: &[u8], known: &str) -> bool {
    word.eq_ignore_ascii_case(known.as_bytes())
}

pub(crate) fn integer(text: &[u8]) -> Result<i64> {
    crate::number::integer(text).ok_or_else(|| Error::response("ERR value is not an integer or out of range"))
}

pub(crate) fn ok() -> Reply {
    Reply::Status("OK".to_owned())
}

pub(crate) fn wrong_arity(name: &[u8]) -> Error {
    let name = quoted(name).to_ascii_lowercase();
    Error::response(format!("ERR wrong number of arguments for '{name}' command"))
}

/// Redis quotes this much of a name, and this much of the arguments together.
const QUOTED_BYTES: usize = 128;

pub(super) fn unknown(name: &[u8], arguments: &[Vec<u8>]) -> Error {
    let mut shown = String::new();
    for argument in arguments {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(shown.len()) else { break };
        shown += &format!("'{}' ", quotable(argument, room));
    }
    let name = quoted(name);
    match arguments {
        [] => Error::response(format!("ERR unknown command '{name}'")),
        _ => Error::response(format!("ERR unknown command '{name}', with args beginning with: {shown}")),
    }
}

pub(super) fn unknown_subcommand(command: &str, word: &[u8]) -> Error {
    Error::response(format!("ERR unknown subcommand '{}'. Try {command} HELP.", quoted(word)))
}

pub(super) fn bad_subcommand(command: &str, word: &[u8]) -> Error {
    let word = quoted(word);
    Error::response(format!(
        "ERR unknown subcommand or wrong number of arguments for '{word}'. Try {command} HELP."
    ))
}

/// Lays out each subcommand's usage and purpose as Redis does.
pub(super) fn help(command: &str, subcommands: &[(&str, &str)]) -> Reply {
    let heading = format!("{command} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    let entries = subcommands.iter().chain(&[("HELP", "Print this help.")]);
    let lines = entries.flat_map(|(usage, purpose)| [usage.to_string(), format!("    {purpose}")]);
    Reply::Array([heading].into_iter().chain(lines).map(Reply::Status).collect())
}

/// The start of a user's bytes, with nothing in it that a terminal or a protocol would act on.
pub(crate) fn quoted(word: &[u8]) -> String {
    quotable(word, QUOTED_BYTES)
}

fn quotable(bytes: &[u8], limit: usize) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).replace(char::is_control, " ")
}
