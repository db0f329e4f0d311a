//! Says which nodes of a cluster run a command, and how their replies become one.
//!
//! The `redis` crate keeps its own table private. A wrong guess at a key costs only a redirect, and a test
//! holds the commands that span nodes to the list that servers publish.

use super::node::{Destination, Slot};
use crate::commands::{stream_options, syntax::is};

pub(super) enum Routing {
    To(Destination),
    Everywhere(Reach, Combine),
    /// Each slot's keys are sent apart, and the counts are added. It holds the command's words.
    CountBySlot(Vec<Vec<u8>>),
    /// One shard after another. It holds the command's words.
    Scan(Vec<Vec<u8>>),
    /// A transaction with this command in it, which would cover one shard only.
    OnlyWithOneShard(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Primaries,
    AllNodes,
    /// A replica that cannot be reached is left out, as its subscribers are.
    Subscribers,
}

#[derive(Clone, Copy)]
pub(super) enum Combine {
    /// The first reply, if none is an error.
    AllSucceeded,
    OneSucceeded,
    Sum,
    /// The lists joined, with no item twice.
    Union,
    /// Lists of the same names, each with a count.
    SumByName,
    /// Lists of flags.
    AllTrue,
    AnyNotNil,
    /// One shard's page of a scan. The numbers go into its cursor.
    Page {
        this_shard: u128,
        next_shard: u128,
    },
}

pub(super) fn route(words: &[Vec<u8>]) -> Routing {
    use {Combine::*, Reach::*};
    let name = words[0].to_ascii_lowercase();
    // No subcommand is long, but a key may be.
    let second = words.get(1).filter(|word| word.len() < 16).map(|word| word.to_ascii_lowercase());
    let (reach, combine) = match (&*name, second.as_deref().unwrap_or_default()) {
        (b"dbsize", _) => (Primaries, Sum),
        (b"keys", _) => (Primaries, Union),
        (b"randomkey", _) => (Primaries, AnyNotNil),
        (b"flushall" | b"flushdb", _) | (b"function", b"load" | b"delete" | b"flush" | b"restore") => {
            (Primaries, AllSucceeded)
        }
        (b"function" | b"script", b"kill") => (Primaries, OneSucceeded),
        (b"script", b"exists") => (Primaries, AllTrue),
        (b"script", b"load" | b"flush")
        | (b"config", b"set" | b"rewrite" | b"resetstat")
        | (b"acl", b"setuser" | b"deluser" | b"save") => (AllNodes, AllSucceeded),
        (b"pubsub", b"channels" | b"shardchannels") => (Subscribers, Union),
        (b"pubsub", b"numsub" | b"shardnumsub") => (Subscribers, SumByName),
        (b"pubsub", b"numpat") => (Subscribers, Sum),
        (b"scan", _) => return Routing::Scan(words.to_vec()),
        (b"del" | b"unlink" | b"exists" | b"touch", _) if spans_slots(&words[1..]) => {
            return Routing::CountBySlot(words.to_vec());
        }
        _ => return Routing::To(destination(&name, words)),
    };
    Routing::Everywhere(reach, combine)
}

/// A transaction goes where its first key is. The server refuses it if others are elsewhere.
pub(super) fn route_transaction<'a>(commands: impl Iterator<Item = &'a [Vec<u8>]>) -> Routing {
    let mut chosen = Destination::Home;
    for words in commands {
        let destination = match route(words) {
            Routing::To(destination) => destination,
            Routing::CountBySlot(_) => Destination::Slot(Slot::for_key(&words[1])),
            _ => return Routing::OnlyWithOneShard(String::from_utf8_lossy(&words[0]).to_lowercase()),
        };
        if !matches!(chosen, Destination::Slot(_)) && destination != Destination::Home {
            chosen = destination;
        }
    }
    Routing::To(chosen)
}

fn spans_slots(keys: &[Vec<u8>]) -> bool {
    keys.windows(2).any(|pair| Slot::for_key(&pair[0]) != Slot::for_key(&pair[1]))
}

/// For a command that runs on one node. `name` is in lower case.
fn destination(name: &[u8], words: &[Vec<u8>]) -> Destination {
    let after_count = |index: usize| words.get(index).filter(|count| **count != b"0").map(|_| index + 1);
    let key = match name {
        b"publish" | b"ping" | b"echo" | b"pubsub" | b"wait" | b"waitaof" | b"function" | b"script" => None,
        b"memory" if words.get(1).is_some_and(|word| is(word, "usage")) => Some(2),
        // These describe or manage one node.
        b"acl" | b"bgrewriteaof" | b"bgsave" | b"client" | b"cluster" | b"command" | b"commandlog"
        | b"config" | b"debug" | b"failover" | b"hotkeys" | b"info" | b"lastsave" | b"latency"
        | b"lolwut" | b"memory" | b"module" | b"replicaof" | b"role" | b"save" | b"shutdown" | b"slaveof"
        | b"slowlog" | b"time" => {
            return Destination::Addressed;
        }
        b"eval" | b"evalsha" | b"eval_ro" | b"evalsha_ro" | b"fcall" | b"fcall_ro" | b"blmpop"
        | b"bzmpop" => after_count(2),
        b"lmpop" | b"zmpop" | b"msetex" | b"sintercard" | b"zdiff" | b"zinter" | b"zintercard"
        | b"zunion" => after_count(1),
        b"bitop" | b"object" | b"xgroup" | b"xinfo" => Some(2),
        b"migrate" => Some(3),
        b"xread" | b"xreadgroup" => stream_options(words).last().map(|streams| streams + 1),
        _ => Some(1),
    };
    key.and_then(|index| words.get(index))
        .map_or(Destination::Home, |key| Destination::Slot(Slot::for_key(key)))
}
