//! What is known of the servers behind an address, and so where each request goes. Does no I/O.
//!
//! Plain channels live on the *home* node. That is a single server, the primary that Sentinels name, or the
//! primary of one of a cluster's shards. The shard is fixed by a slot, so that processes with the same address
//! count each other's subscribers, whether they started before a failover or after it.

use std::{iter, time::Instant};

use foldhash::HashMap;
use indexmap::IndexSet;

use super::{
    layout::ClusterLayout,
    node::{Destination, Location, Node, Slot},
};
use crate::{Error, Reply};

/// Only so much of the first channel's name is kept.
const LONGEST_HINT: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// No server has answered yet.
    Unknown,
    Single,
    Sentinel,
    Cluster,
}

pub(super) struct Topology {
    pub mode: Mode,
    pub home: Location,
    /// Rises with each change, so that a connection can tell what has happened since it was made.
    pub version: u64,
    /// The version at which each node last lost its place.
    replaced_at: HashMap<Node, u64>,
    pub single: SingleServer,
    /// In the order in which to ask them.
    pub sentinels: Vec<Location>,
    /// Set while the Sentinels refuse our password or our question.
    pub sentinel_refusal: Option<Error>,
    pub cluster: Cluster,
    /// The first channel or pattern that was used, which hints at the names that the user has a right to.
    pub first_channel: Option<Vec<u8>>,
}

/// A name or a proxy may lead to one server now, and to another after a failover.
#[derive(Default)]
pub(super) struct SingleServer {
    /// Since when connections have been on a replica, with none to a primary made after that.
    pub on_replica_since: Option<Instant>,
    /// The version at which that last ended.
    pub primary_found_at: u64,
    /// When a connection last found that its primary had become a replica.
    pub demoted_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Cluster {
    pub layout: ClusterLayout,
    owners: HashMap<Slot, Location>,
    /// Whether redirects have made `owners` differ from the layout.
    has_corrections: bool,
    /// Every node that a redirect has named. With no layout, they are all that is known.
    named: IndexSet<Location>,
    home_slot: Option<Slot>,
    /// The node that an address with one host led to.
    pub addressed: Option<AddressedNode>,
}

pub(super) struct AddressedNode {
    pub dialled: Location,
    /// Where the cluster says that it is, if the cluster lists it.
    pub announced: Option<Location>,
    /// The node's id, if `dialled` is not its announced address. Through a tunnel, only `dialled` may reach it.
    pub id: Option<Reply>,
}

impl Topology {
    pub fn new(seeds: &[Location]) -> Self {
        Self {
            mode: Mode::Unknown,
            home: seeds[0].clone(),
            version: 0,
            replaced_at: HashMap::default(),
            single: SingleServer::default(),
            sentinels: seeds.to_vec(),
            sentinel_refusal: None,
            cluster: Cluster::default(),
            first_channel: None,
        }
    }

    /// Whether another node may take the place of one that cannot be reached.
    pub fn can_fail_over(&self) -> bool {
        matches!(self.mode, Mode::Sentinel | Mode::Cluster)
    }

    pub fn route(&self, destination: &Destination) -> Node {
        let location = match destination {
            Destination::Home => None,
            Destination::Slot(slot) => self.cluster.owners.get(slot),
            Destination::ShardWith(slot) => self.cluster.layout.shard_with(*slot).map(|shard| &shard.primary),
            Destination::Replica(location) => Some(location),
            Destination::Addressed => {
                self.cluster.addressed.as_ref().and_then(|node| match &node.announced {
                    Some(announced) => self.cluster.layout.has(announced).then_some(announced),
                    None => Some(&node.dialled),
                })
            }
        };
        location.filter(|&location| *location != self.home).cloned().map_or(Node::Home, Node::At)
    }

    pub fn was_replaced(&self, node: &Node, since_version: u64) -> bool {
        self.replaced_at.get(node).is_some_and(|&version| version > since_version)
    }

    pub fn replace(&mut self, node: Node) {
        self.version += 1;
        self.replaced_at.insert(node, self.version);
    }

    pub fn move_home(&mut self, home: &Location) {
        if self.home != *home {
            self.home = home.clone();
            self.replace(Node::Home);
        }
    }

    /// A new connection has found that the address leads to a primary.
    pub fn note_primary(&mut self) {
        if self.single.on_replica_since.take().is_some() {
            self.version += 1;
            self.single.primary_found_at = self.version;
        }
    }

    /// `first` is the node that answered. Without `home_slot`, the first shard is home.
    pub fn begin_cluster(
        &mut self,
        layout: ClusterLayout,
        first: &Location,
        home_slot: Option<Slot>,
        addressed: Option<AddressedNode>,
    ) {
        self.mode = Mode::Cluster;
        self.cluster = Cluster { home_slot, addressed, ..Cluster::default() };
        self.set_layout(layout);
        self.home = self.home_primary().unwrap_or(first).clone();
    }

    #[inline]
    pub fn note_channel(&mut self, name: &[u8]) {
        self.first_channel.get_or_insert_with(|| name.iter().copied().take(LONGEST_HINT).collect());
    }

    /// The home node has told a slot of its shard. The first layout may come long after the first connection.
    pub fn note_home_slot(&mut self, slot: Option<Slot>) {
        if self.cluster.layout.shards.is_empty() && self.cluster.addressed.is_some() {
            self.cluster.home_slot = slot;
        }
    }

    /// In a cluster with no layout, a node that fails is forgotten, so that another is asked and redirects.
    pub fn forget_if_unlisted(&mut self, location: &Location, seeds: &[Location]) {
        let Cluster { layout, owners, named, .. } = &mut self.cluster;
        if self.mode != Mode::Cluster || !layout.shards.is_empty() {
            return;
        }
        named.extend(seeds.iter().cloned());
        let next = named[named.get_index_of(location).map_or(0, |index| index + 1) % named.len()].clone();
        let owned = owners.len();
        owners.retain(|_, owner| owner != location);
        if *location == self.home {
            self.move_home(&next);
        } else if owners.len() < owned {
            self.replace(Node::At(location.clone()));
        }
    }

    /// The node that is home unless it is down.
    pub fn home_primary(&self) -> Option<&Location> {
        let Cluster { layout, home_slot, .. } = &self.cluster;
        home_slot.map_or(layout.shards.first(), |slot| layout.shard_with(slot)).map(|shard| &shard.primary)
    }

    /// The cluster's nodes, in the order in which they are to be home. A primary's likely successor is early.
    pub fn candidates(&self) -> impl Iterator<Item = &Location> {
        let (layout, primary) = (&self.cluster.layout, self.home_primary());
        let successors =
            primary.and_then(|primary| layout.shard_of(primary)).map_or(&[][..], |shard| &shard.replicas);
        let preferred = primary.into_iter().chain(iter::once(&self.home)).chain(successors);
        preferred.chain(layout.primaries()).chain(layout.replicas())
    }

    pub fn set_layout(&mut self, layout: ClusterLayout) {
        let is_new = layout != self.cluster.layout;
        if !is_new && !self.cluster.has_corrections {
            return;
        }
        let old = std::mem::replace(&mut self.cluster.layout, layout);
        let Cluster { layout, owners, has_corrections, .. } = &mut self.cluster;
        let is_primary = |node: &Location| layout.primaries().any(|primary| primary == node);
        // Only redirects know of the slots that a sample leaves out.
        owners.retain(|_, owner| layout.refusal.is_some() && is_primary(owner));
        for shard in &layout.shards {
            owners.extend(shard.slots.iter().map(|&slot| (slot, shard.primary.clone())));
        }
        *has_corrections = false;
        let gone = old
            .primaries()
            .filter(|node| !is_primary(node))
            .chain(old.replicas().filter(|node| !layout.has(node)));
        let gone: Vec<_> = gone.cloned().map(Node::At).collect();
        gone.into_iter().for_each(|node| self.replace(node));
        self.version += u64::from(is_new);
    }

    /// Returns whether the redirect shows that the layout is out of date.
    pub fn note_move(&mut self, slot: Slot, owner: &Location) -> bool {
        if self.mode == Mode::Single {
            // The server has no command that would have told us.
            self.mode = Mode::Cluster;
        }
        let Cluster { layout, owners, has_corrections, named, .. } = &mut self.cluster;
        *has_corrections = true;
        named.extend(layout.shards.is_empty().then(|| owner.clone()));
        owners.insert(slot, owner.clone()).is_some_and(|old| old != *owner) || !layout.has(owner)
    }
}
