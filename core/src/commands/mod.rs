//! Redis commands, as the embedded buses answer them. Replies and errors are Redis's own.

mod pubsub;

use crate::{Error, Reply, Result, Step, broker::Router, bus::Bus};

/// A bus that has no server to pass commands to.
pub(crate) trait Embedded: Bus {
    /// Reads the live subscriptions of the whole bus.
    fn census<R>(&self, read: impl FnOnce(&Router) -> R) -> Result<R>;
}

pub(crate) fn execute(bus: &impl Embedded, command: &[Vec<u8>], _db: u32) -> Result<Step<Reply>> {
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

/// The start of a user's bytes, with nothing in it that a terminal or a protocol would act on.
pub(crate) fn quotable(bytes: &[u8], limit: usize) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).replace(char::is_control, " ")
}
