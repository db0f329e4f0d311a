//! The commands that any embedded bus answers: `PING`, `ECHO` and the five `PUBSUB` queries.

use std::collections::BTreeMap;

use super::syntax::{bad_subcommand, help, wrong_arity};
use crate::{Reply, Result, Scope, limits, patterns::Pattern};

const HELP: [(&str, &str); 5] = [
    ("CHANNELS [<pattern>]", "List the channels that have a subscriber, or those of them that match."),
    ("NUMPAT", "Count the patterns that have a subscriber."),
    ("NUMSUB [<channel> ...]", "Count each channel's subscribers, leaving out patterns."),
    ("SHARDCHANNELS [<pattern>]", "As CHANNELS, for shard channels."),
    ("SHARDNUMSUB [<shardchannel> ...]", "As NUMSUB, for shard channels."),
];

/// A bus that has no server to pass commands to.
pub(crate) trait Embedded {
    /// This process's id on the bus, and its slot. A bus of one process needs neither.
    #[cfg_attr(not(feature = "keyspace"), allow(dead_code))]
    fn own_place(&self) -> (u64, usize) {
        (0, 0)
    }

    #[cfg_attr(not(feature = "keyspace"), allow(dead_code))]
    fn is_alive(&self, _id: u64) -> bool {
        true
    }

    /// The live subscriptions on the whole bus to each of `names`.
    fn subscribers(&self, scope: Scope, names: &[Vec<u8>]) -> Result<Vec<u64>>;

    /// Every name that has a live subscription, with their number.
    fn topics(&self, scope: Scope) -> Result<BTreeMap<Vec<u8>, u64>>;

    /// What a publish would return now.
    fn deliveries(&self, sharded: bool, channel: &[u8]) -> Result<u64>;

    /// Whether a key command has ever made its store.
    fn has_store(&self) -> bool;

    #[cfg(feature = "keyspace")]
    fn keyspace(&self) -> &dyn crate::keyspace::KeyspaceOwner;
}

pub(super) fn ping(_: &dyn Embedded, words: &[Vec<u8>]) -> Result<Reply> {
    match words {
        [_] => Ok(Reply::Status("PONG".to_owned())),
        [_, text] => Ok(Reply::Bulk(text.clone())),
        _ => Err(wrong_arity(b"ping")),
    }
}

pub(super) fn usage(_: &dyn Embedded, _: &[Vec<u8>]) -> Result<Reply> {
    Ok(help("PUBSUB", &HELP))
}

pub(super) fn numpat(bus: &dyn Embedded, _: &[Vec<u8>]) -> Result<Reply> {
    Ok(Reply::count(bus.topics(Scope::Pattern)?.len() as u64))
}

pub(super) fn channels(bus: &dyn Embedded, words: &[Vec<u8>], scope: Scope) -> Result<Reply> {
    let pattern = match &words[2..] {
        [] => None,
        [pattern] => Some(limits::check_name(Scope::Pattern, pattern).map(|()| Pattern::new(pattern))?),
        _ => return Err(bad_subcommand("PUBSUB", &words[1])),
    };
    let names = bus.topics(scope)?.into_keys().filter(|name| pattern.iter().all(|glob| glob.matches(name)));
    Ok(Reply::Array(names.map(Reply::Bulk).collect()))
}

pub(super) fn numsub(bus: &dyn Embedded, words: &[Vec<u8>], scope: Scope) -> Result<Reply> {
    let pairs = words[2..].iter().zip(bus.subscribers(scope, &words[2..])?);
    Ok(Reply::Array(
        pairs.flat_map(|(name, count)| [Reply::Bulk(name.clone()), Reply::count(count)]).collect(),
    ))
}
