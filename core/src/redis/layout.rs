//! A cluster's shards, as one of its nodes sees them.

use super::node::{Location, NodeAddress, Slot};
use crate::{Error, Reply};

#[derive(Clone, Default, PartialEq)]
pub(super) struct ClusterLayout {
    /// In the order of their lowest slots.
    pub shards: Vec<Shard>,
    /// Why the node would not list its slots. The layout is then a sample, with no replicas.
    pub refusal: Option<Error>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Shard {
    /// Never empty.
    pub slots: Vec<Slot>,
    pub primary: Location,
    pub replicas: Vec<Location>,
}

/// One entry of the reply to `CLUSTER SLOTS`.
pub(super) struct SlotRange<'a> {
    first: u16,
    last: u16,
    /// Each with its id. The primary is first.
    pub nodes: Vec<(Location, Option<&'a Reply>)>,
}

impl<'a> SlotRange<'a> {
    pub fn read(entry: &'a Reply, from: &NodeAddress) -> Option<Self> {
        let Reply::Array(entry) = entry else { return None };
        let [Reply::Integer(first), Reply::Integer(last), nodes @ ..] = &entry[..] else { return None };
        let node = |node: &'a Reply| {
            let Reply::Array(fields) = node else { return None };
            let [host, Reply::Integer(port), rest @ ..] = &fields[..] else { return None };
            let host = if let Reply::Bulk(host) = host { str::from_utf8(host).ok()? } else { "" };
            Some((from.resolve_peer(host, (*port).try_into().ok()?), rest.first()))
        };
        let nodes = nodes.iter().map(node).collect::<Option<_>>()?;
        Some(Self { first: (*first).try_into().ok()?, last: (*last).try_into().ok()?, nodes })
    }
}

impl ClusterLayout {
    pub fn new(mut ranges: Vec<SlotRange<'_>>) -> Self {
        let mut layout = Self::default();
        ranges.sort_by_key(|range| range.first);
        for SlotRange { first, last, nodes } in ranges {
            let mut nodes = nodes.into_iter().map(|(location, _)| location);
            let Some(primary) = nodes.next() else { continue };
            let mut replicas: Vec<_> = nodes.collect();
            // Nodes list them in different orders, and every client should choose the same stand-in.
            replicas.sort_by_key(ToString::to_string);
            layout.add(Shard { slots: (first..=last).map_while(Slot::new).collect(), primary, replicas });
        }
        layout
    }

    pub fn add_sample(&mut self, slot: Slot, primary: Location) {
        self.add(Shard { slots: vec![slot], primary, replicas: Vec::new() });
    }

    fn add(&mut self, more: Shard) {
        match self.shards.iter_mut().find(|shard| shard.primary == more.primary) {
            Some(shard) => shard.slots.extend(more.slots),
            None => self.shards.extend((!more.slots.is_empty()).then_some(more)),
        }
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Location> {
        self.shards.iter().map(|shard| &shard.primary)
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Location> {
        self.shards.iter().flat_map(|shard| &shard.replicas)
    }

    pub fn has(&self, node: &Location) -> bool {
        self.shard_of(node).is_some()
    }

    pub fn shard_of(&self, node: &Location) -> Option<&Shard> {
        self.shards.iter().find(|shard| shard.primary == *node || shard.replicas.contains(node))
    }

    /// The shard that has `slot`, or else the first.
    pub fn shard_with(&self, slot: Slot) -> Option<&Shard> {
        self.shards.iter().find(|shard| shard.slots.contains(&slot)).or(self.shards.first())
    }
}
