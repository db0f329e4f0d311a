//! Sorts out the commands that would stall the connection that all callers share, or change it.

use std::time::Duration;

use crate::{
    Error, Result, Scope,
    commands::{Call, Kind, block_option},
    limits,
};

/// How long a command may keep the server from answering.
#[derive(Clone, Copy)]
pub(super) enum Block {
    For(Duration),
    ForEver,
}

/// Refuses what cannot run, and says whether the command blocks. In a transaction nothing does.
pub(super) fn check(Call { words, command, .. }: &Call, is_in_transaction: bool) -> Result<Option<Block>> {
    let Some(parent) = *command else { return Ok(None) };
    let command = words.get(1).and_then(|word| parent.subcommand(word)).unwrap_or(parent);
    let reason = match (command.kind, &words[1..]) {
        (Kind::Publish { .. }, [channel, data]) => {
            return limits::check_name(Scope::Channel, channel)
                .and(limits::check_payload(data))
                .map(|()| None);
        }
        (Kind::Select, _) => "would change a shared connection; name the database when connecting",
        (Kind::Transaction, _) => "would change a shared connection; use a pipeline's transaction",
        (Kind::Login | Kind::Reset | Kind::Stateful, _) => "would change a shared connection",
        _ if is_in_transaction => return Ok(None),
        // On a connection of its own it would answer at once, for no writes at all.
        (Kind::Blocking, _) if matches!(command.name, "wait" | "waitaof") => {
            "would block the shared connection, and on any other it would not wait for this client's writes"
        }
        (Kind::Blocking, arguments) => {
            let comes_first = matches!(command.name, "blmpop" | "bzmpop");
            return Ok(Some(block(if comes_first { arguments.first() } else { arguments.last() }, 1.0)));
        }
        (Kind::MayBlock, _) => {
            return Ok(block_option(words).map(|index| block(words.get(index + 1), 0.001)));
        }
        _ => return Ok(None),
    };
    Err(Error::response(format!("ERR '{}' {reason}", command.name.replace('|', " "))))
}

/// The server answers at once if the timeout is not a valid one.
fn block(timeout: Option<&Vec<u8>>, unit_in_seconds: f64) -> Block {
    let number = timeout.and_then(|word| str::from_utf8(word).ok()?.parse::<f64>().ok());
    match number.and_then(|number| Duration::try_from_secs_f64(number * unit_in_seconds).ok()) {
        Some(time) if !time.is_zero() => Block::For(time),
        _ => Block::ForEver,
    }
}
