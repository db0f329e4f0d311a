//! Redis commands, as the embedded buses answer them. Replies and errors are Redis's own.

#[cfg(feature = "keyspace")]
mod config;
#[cfg(feature = "keyspace")]
mod expiry;
#[cfg(feature = "keyspace")]
mod keys;
mod pubsub;
#[cfg(feature = "keyspace")]
mod strings;
#[cfg(any(feature = "keyspace", feature = "listener"))]
mod syntax;

#[cfg(feature = "keyspace")]
pub(crate) use keys::KeyCommand;
#[cfg(any(feature = "keyspace", feature = "listener"))]
pub(crate) use syntax::{check_arity, config_failed, memory_size, syntax_error};

use crate::{Error, Reply, Result, Step, broker::Router, bus::Bus};

/// A bus that has no server to pass commands to.
pub(crate) trait Embedded: Bus {
    /// Reads the live subscriptions of the whole bus.
    fn census<R>(&self, read: impl FnOnce(&Router) -> R) -> Result<R>;
}

/// Key commands do not come here: they may have to wait, so each request keeps its own progress.
pub(crate) fn execute(bus: &impl Embedded, command: &[Vec<u8>]) -> Result<Step<Reply>> {
    let (name, arguments) = command.split_first().ok_or_else(empty)?;
    let reply = match (&*name.to_ascii_lowercase(), arguments) {
        (b"ping", []) => Reply::Status("PONG".to_owned()),
        (b"ping" | b"echo", [text]) => Reply::Bulk(text.clone()),
        (b"pubsub", [query, arguments @ ..]) => pubsub::answer(bus, query, arguments)?,
        (b"ping" | b"echo" | b"pubsub", _) => return Err(wrong_arity(name)),
        _ => return Err(unknown(name, arguments)),
    };
    Ok(Step::Done(reply))
}

/// Refuses what Redis would not queue in a transaction: an unknown command, or the wrong number of words.
pub(crate) fn check_queued(command: &[Vec<u8>]) -> Result<()> {
    let (name, arguments) = command.split_first().ok_or_else(empty)?;
    match (&*name.to_ascii_lowercase(), arguments) {
        (b"ping", _) | (b"echo", [_]) | (b"pubsub", [_, ..]) | (b"publish" | b"spublish", [_, _]) => Ok(()),
        (b"echo" | b"pubsub" | b"publish" | b"spublish", _) => Err(wrong_arity(name)),
        #[cfg(feature = "keyspace")]
        _ if let Some(known) = KeyCommand::find(name) => known.arguments(command).map(drop),
        _ => Err(unknown(name, arguments)),
    }
}

/// The name and Redis's arity of each key command.
#[cfg(feature = "listener")]
pub(crate) fn key_commands() -> impl Iterator<Item = (&'static str, i32)> {
    #[cfg(feature = "keyspace")]
    return keys::COMMANDS.iter().map(|command| (command.name, command.arity));
    #[cfg(not(feature = "keyspace"))]
    std::iter::empty()
}

pub(crate) fn empty() -> Error {
    Error::new(crate::ErrorKind::Argument, "a command needs a name")
}

pub(crate) fn wrong_arity(name: &[u8]) -> Error {
    let name = quotable(name, QUOTED_BYTES).to_ascii_lowercase();
    Error::response(format!("ERR wrong number of arguments for '{name}' command"))
}

/// Redis quotes this much of a name, and this much of the arguments together.
const QUOTED_BYTES: usize = 128;

pub(crate) fn unknown(name: &[u8], arguments: &[Vec<u8>]) -> Error {
    let mut quoted = String::new();
    for argument in arguments {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(quoted.len()) else { break };
        quoted += &format!("'{}' ", quotable(argument, room));
    }
    let name = quotable(name, QUOTED_BYTES);
    match arguments {
        [] => Error::response(format!("ERR unknown command '{name}'")),
        _ => Error::response(format!("ERR unknown command '{name}', with args beginning with: {quoted}")),
    }
}

pub(crate) fn unknown_subcommand(command: &str, word: &[u8]) -> Error {
    Error::response(format!("ERR unknown subcommand '{}'. Try {command} HELP.", quotable(word, QUOTED_BYTES)))
}

/// Lays out each subcommand's usage and purpose as Redis does.
fn help(command: &str, subcommands: &[(&str, &str)]) -> Reply {
    let heading = format!("{command} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    let entries = subcommands.iter().chain(&[("HELP", "Print this help.")]);
    let lines = entries.flat_map(|(usage, purpose)| [usage.to_string(), format!("    {purpose}")]);
    Reply::Array([heading].into_iter().chain(lines).map(Reply::Status).collect())
}

/// The start of a user's bytes, with nothing in it that a terminal or a protocol would act on.
pub(crate) fn quotable(bytes: &[u8], limit: usize) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).replace(char::is_control, " ")
}
