//! Splits a command among the nodes of a cluster that have to run it.

use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexMap;

use crate::{
    Error, Result,
    redis::{
        layout::{ClusterLayout, Shard},
        net::wire,
        node::{Destination, Slot},
        routing::{Combine, Reach, Routing},
    },
};

/// A cursor ends in this many bits that stand for its shard and all those before it. A node's own cursor
/// comes first, and can have 64 bits, so the whole can have more.
pub(super) const SHARD_BITS: u32 = 22;

pub(super) enum Expansion {
    Whole(Destination),
    Parts(Vec<Part>, Combine),
}

pub(super) struct Part {
    pub destination: Destination,
    pub bytes: Vec<u8>,
    /// It is left out if its node cannot be reached.
    pub is_optional: bool,
}

/// `bytes` are the whole command.
pub(super) fn expand(route: Routing, bytes: &[u8], layout: &ClusterLayout) -> Result<Expansion> {
    let part = |destination, bytes| Part { destination, bytes, is_optional: false };
    Ok(match route {
        Routing::To(destination) => Expansion::Whole(destination),
        Routing::CountBySlot(words) => {
            let mut commands: IndexMap<Slot, Vec<&Vec<u8>>> = IndexMap::new();
            for key in &words[1..] {
                commands.entry(Slot::for_key(key)).or_insert_with(|| vec![&words[0]]).push(key);
            }
            let parts =
                commands.into_iter().map(|(slot, words)| part(Destination::Slot(slot), encoded(&words)));
            Expansion::Parts(parts.collect(), Combine::Sum)
        }
        _ if let Some(refusal) = &layout.refusal
            && !matches!(route, Routing::Everywhere(Reach::Subscribers, _)) =>
        {
            return Err(Error::response(format!(
                "{refusal}, which a command that spans a cluster's nodes needs"
            )));
        }
        _ if layout.shards.is_empty() => Expansion::Whole(Destination::Home),
        Routing::OnlyWithOneShard(_) if layout.shards.len() == 1 => {
            Expansion::Whole(primary(&layout.shards[0]))
        }
        Routing::OnlyWithOneShard(name) => {
            return Err(Error::response(format!(
                "ERR '{name}' spans a cluster's nodes, so it cannot be in a transaction"
            )));
        }
        Routing::Everywhere(reach, combine) => {
            let primaries = layout.shards.iter().map(|shard| part(primary(shard), bytes.to_vec()));
            let replicas = layout.replicas().filter(|_| reach != Reach::Primaries).map(|replica| Part {
                is_optional: reach == Reach::Subscribers,
                ..part(Destination::Replica(replica.clone()), bytes.to_vec())
            });
            Expansion::Parts(primaries.chain(replicas).collect(), combine)
        }
        Routing::Scan(mut words) => {
            let cursor = words.get(1).and_then(|word| number(word));
            let Some(cursor) = cursor else { return Ok(Expansion::Whole(Destination::Home)) };
            // If a primary or the order of the shards has changed, the scan starts again.
            let mark = |index: usize| layout.shards.get(..=index).map_or(0, mark_of);
            let place = (0..layout.shards.len()).find(|&index| mark(index) == cursor % (1 << SHARD_BITS));
            let (index, own_cursor) = place.map_or((0, 0), |index| (index, cursor >> SHARD_BITS));
            words[1] = own_cursor.to_string().into_bytes();
            Expansion::Parts(
                vec![part(primary(&layout.shards[index]), encoded(&words))],
                Combine::Page { this_shard: mark(index), next_shard: mark(index + 1) },
            )
        }
    })
}

fn primary(shard: &Shard) -> Destination {
    Destination::ShardWith(shard.slots[0])
}

/// A hash of the shards' primaries, which is never zero. It is the same in every process, since a
/// cursor may be passed from one to another.
fn mark_of(shards: &[Shard]) -> u128 {
    let mut hasher = DefaultHasher::new();
    shards.iter().for_each(|shard| shard.primary.hash(&mut hasher));
    u128::from(hasher.finish()) % ((1 << SHARD_BITS) - 1) + 1
}

fn encoded(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    wire::encode(&mut bytes, words);
    bytes
}

pub(super) fn number(word: &[u8]) -> Option<u128> {
    str::from_utf8(word).ok()?.parse().ok()
}
