//! What one caller sends in one piece.

use crate::{
    Publication,
    commands::{Call, syntax::is},
    redis::{
        net::wire,
        node::{Destination, Slot},
        routing::{self, Routing},
    },
};

const MOST_SHARING_VALUES: usize = 16;

#[derive(Clone, Copy)]
pub enum Outgoing<'a> {
    Publish(&'a Publication<'a>),
    Command(&'a Call),
    Transaction(&'a [Call]),
}

impl Outgoing<'_> {
    #[inline]
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        match self {
            Outgoing::Publish(&Publication { channel, data, sharded, .. }) => {
                wire::encode(out, &[if sharded { &b"SPUBLISH"[..] } else { b"PUBLISH" }, channel, data]);
            }
            Outgoing::Command(command) => wire::encode(out, &command.words),
            Outgoing::Transaction(commands) => {
                wire::encode(out, &["MULTI"]);
                commands.iter().for_each(|command| wire::encode(out, &command.words));
                wire::encode(out, &["EXEC"]);
            }
        }
    }

    /// The size in bytes that is checked against the available memory.
    #[inline]
    pub(in crate::redis) fn size(self) -> usize {
        let size = |call: &Call| call.words.iter().map(Vec::len).sum::<usize>();
        match self {
            Outgoing::Publish(publication) => publication.data.len(),
            Outgoing::Command(command) => size(command),
            Outgoing::Transaction(commands) => commands.iter().map(size).sum(),
        }
    }

    /// How many replies come before the one that is the answer.
    #[inline]
    pub(super) fn leading_replies(self) -> usize {
        if let Outgoing::Transaction(commands) = self { commands.len() + 1 } else { 0 }
    }

    /// See [`Call::listener_room`].
    #[inline]
    pub(super) fn room(self) -> Option<usize> {
        match self {
            Outgoing::Publish(_) => None,
            Outgoing::Command(call) => call.listener_room,
            Outgoing::Transaction(calls) => calls.first()?.listener_room,
        }
    }

    /// Whether a listener's client is asking one node for many values. A server can have a reply of any
    /// size ready for that at once, and on the shared connection the other clients would wait while it is read.
    #[inline]
    pub(in crate::redis) fn needs_own_connection(self) -> bool {
        let values = |call: &Call| match call.command.map(|command| command.name) {
            Some("mget") => call.words.len() - 1,
            Some("get" | "getex") => 1,
            _ => 0,
        };
        let calls = match self {
            Outgoing::Command(call) => std::slice::from_ref(call),
            Outgoing::Transaction(calls) => calls,
            Outgoing::Publish(_) => &[],
        };
        self.room().is_some()
            && calls.iter().map(values).sum::<usize>() > MOST_SHARING_VALUES
            && matches!(self.route(), Routing::To(_))
    }

    /// Whether its outcome may depend on the selected database.
    #[inline]
    pub(super) fn needs_database(self) -> bool {
        match self {
            Outgoing::Publish(_) => false,
            Outgoing::Command(call) => needs_database(call),
            Outgoing::Transaction(calls) => calls.iter().any(needs_database),
        }
    }

    /// Whether it is one of the few commands that a server takes while a script keeps it busy, to end that.
    #[inline]
    pub(super) fn stops_a_script(self) -> bool {
        let Outgoing::Command(Call { words, .. }) = self else { return false };
        match &words[..] {
            [name, option] if is(option, "kill") => is(name, "script") || is(name, "function"),
            [name, ..] => is(name, "shutdown"),
            [] => false,
        }
    }

    /// Where it goes in a cluster.
    pub(super) fn route(self) -> Routing {
        match self {
            Outgoing::Publish(Publication { sharded: false, .. }) => Routing::To(Destination::Home),
            Outgoing::Publish(publication) => {
                Routing::To(Destination::Slot(Slot::for_key(publication.channel)))
            }
            Outgoing::Command(call) => routing::route(&call.words),
            Outgoing::Transaction(calls) => {
                routing::route_transaction(calls.iter().map(|call| &call.words[..]))
            }
        }
    }
}

fn needs_database(call: &Call) -> bool {
    !["publish", "spublish", "pubsub", "ping", "echo"].iter().any(|name| is(&call.words[0], name))
}
