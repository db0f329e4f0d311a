//! Refuses the commands that would stall the connection that all callers share, or change it.

use crate::{Error, Result, Scope, commands, limits};

const STATEFUL: [&str; 16] = [
    "asking",
    "auth",
    "hello",
    "host:",
    "monitor",
    "post",
    "psync",
    "quit",
    "readonly",
    "readwrite",
    "replconf",
    "reset",
    "sync",
    "client caching",
    "client reply",
    "script debug",
];
const TRANSACTIONAL: [&str; 5] = ["discard", "exec", "multi", "unwatch", "watch"];
const BLOCKING: [&str; 10] =
    ["blmove", "blmpop", "blpop", "brpop", "brpoplpush", "bzmpop", "bzpopmax", "bzpopmin", "wait", "waitaof"];

fn is(argument: &[u8], word: &str) -> bool {
    argument.eq_ignore_ascii_case(word.as_bytes())
}

/// The first of `names` that the command starts with.
fn find(command: &[Vec<u8>], names: impl IntoIterator<Item = &'static str>) -> Option<&'static str> {
    names.into_iter().find(|name| {
        name.split(' ').enumerate().all(|(at, word)| command.get(at).is_some_and(|given| is(given, word)))
    })
}

fn refuse(name: Option<&str>, reason: &str) -> Result<()> {
    name.map_or(Ok(()), |name| Err(Error::response(format!("ERR '{name}' {reason}"))))
}

/// For a command outside a transaction, where it could also block.
pub(super) fn check_alone(command: &[Vec<u8>]) -> Result<()> {
    check(command)?;
    let may_block = || command.iter().take_while(|word| !is(word, "streams")).any(|word| is(word, "block"));
    let blocking = find(command, BLOCKING).or(find(command, ["xread", "xreadgroup"]).filter(|_| may_block()));
    refuse(blocking, "would block a shared connection")
}

pub(super) fn check(command: &[Vec<u8>]) -> Result<()> {
    match command {
        [] => return Err(commands::empty()),
        [name, channel, data] if is(name, "publish") || is(name, "spublish") => {
            return limits::check_name(Scope::Channel, channel).and(limits::check_payload(data));
        }
        _ => {}
    }
    let subscribing =
        Scope::ALL.into_iter().flat_map(|scope| [scope.subscribe_word(), scope.unsubscribe_word()]);
    refuse(find(command, subscribing), "needs a subscriber")?;
    refuse(find(command, ["select"]), "would change a shared connection; name the database when connecting")?;
    refuse(find(command, TRANSACTIONAL), "would change a shared connection; use a pipeline's transaction")?;
    refuse(find(command, STATEFUL), "would change a shared connection")
}
