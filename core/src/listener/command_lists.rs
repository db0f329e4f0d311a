//! Tells a client that has both a session and the bus itself which commands need the session.

use super::shape::Shape;
use crate::{
    Client,
    commands::{Command, Handler, Kind},
};

/// The commands that the bus answers just as a session would, in RESP2 and RESP3, and that never block.
/// A server has none, since only the session's socket has the caller's timeout.
pub fn direct_commands(client: &Client) -> Vec<String> {
    let is_direct = |command: &&Command| match command.kind {
        Kind::Publish { .. } => true,
        Kind::Plain => {
            command.access().is_some() && !command.is_script() && Shape::of(command) == Shape::Plain
        }
        _ => false,
    };
    Command::all().filter(|_| client.is_embedded()).filter(is_direct).map(last_word).collect()
}

/// The commands and subcommands after which a session may answer differently from the bus.
pub fn stateful_commands() -> Vec<String> {
    let is_stateful = |command: &&Command| {
        matches!(
            command.kind,
            Kind::Subscribe(_) | Kind::Reset | Kind::Select | Kind::Transaction | Kind::Stateful
        ) && !matches!(command.handler, Handler::Server)
    };
    Command::all()
        .chain(Command::all().flat_map(|command| command.subcommands))
        .filter(is_stateful)
        .map(last_word)
        .collect()
}

fn last_word(command: &Command) -> String {
    command.name.rsplit('|').next().unwrap_or_default().to_ascii_uppercase()
}
