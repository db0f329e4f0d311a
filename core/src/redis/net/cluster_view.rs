//! Reaches a cluster's node, and asks it for the layout.

use std::time::Instant;

use super::{
    Network,
    first_answer::first_answer,
    session::{Purpose, Session, is_withheld},
    wire,
};
use crate::{
    Error, Reply, Result,
    redis::{
        layout::{ClusterLayout, SlotRange},
        node::{Location, Redirect, Slot},
    },
};

/// How many slots are tried for a user who may not list them. A shard with a tenth of them is missed once
/// in a million.
const SAMPLES: usize = 128;
/// This hash tag is tried first, so that a sample's first shard is the cluster's first.
const TAG_OF_SLOT_ZERO: &str = "06S";

pub struct ClusterView {
    /// It is empty on a node that has been removed, or has not joined yet.
    pub layout: ClusterLayout,
    /// Where the layout has the node that answered.
    pub announced: Option<Location>,
    pub id: Option<Reply>,
    /// A slot of that node's shard.
    pub own_slot: Option<Slot>,
}

/// Connects to the user's address rather than the announced one, if both are known to lead to this node.
pub fn open(network: &Network, location: &Location, purpose: Purpose, deadline: Instant) -> Result<Session> {
    let topology = network.topology.lock();
    let addressed =
        topology.cluster.addressed.as_ref().filter(|node| node.announced.as_ref() == Some(location));
    let other_way = addressed.and_then(|node| Some((node.dialled.clone(), node.id.clone()?)));
    drop(topology);
    if let Some((dialled, id)) = other_way {
        let mut session = Session::open(&network.settings, &dialled, purpose, deadline)?;
        if session.ask_optional(&["CLUSTER", "MYID"])? == Ok(id) {
            return Ok(session);
        }
        // The address's name stands for several nodes.
        network.topology.lock().cluster.addressed.iter_mut().for_each(|node| node.id = None);
    }
    Session::open(&network.settings, location, purpose, deadline)
}

/// Whether the node says that it is cut off from most of the cluster, or that slots have no server.
pub fn is_failing(session: &mut Session) -> Result<bool> {
    let info = session.ask_optional(&["CLUSTER", "INFO"])?;
    Ok(matches!(info, Ok(Reply::Bulk(info)) if memchr::memmem::find(&info, b"cluster_state:fail").is_some()))
}

pub fn ask(network: &Network, session: &mut Session) -> Result<ClusterView> {
    let entries = match session.ask_optional(&["CLUSTER", "SLOTS"])? {
        Ok(Reply::Array(entries)) => entries,
        Ok(_) => Vec::new(),
        Err(refusal) => return sample(network, session, refusal),
    };
    let id = session.ask_optional(&["CLUSTER", "MYID"])?.ok();
    let ranges: Vec<_> =
        entries.iter().filter_map(|entry| SlotRange::read(entry, &session.location)).collect();
    let peer = session.transport.socket.peer_addr().ok().and_then(|address| address.as_socket());
    let peer = peer.map(|peer| session.location.resolve_peer(&peer.ip().to_string(), peer.port()));
    let is_own = |(location, listed_id): &&(Location, Option<&Reply>)| match &id {
        Some(id) => *listed_id == Some(id),
        None => *location == session.location || Some(location) == peer.as_ref(),
    };
    let announced =
        ranges.iter().flat_map(|range| &range.nodes).find(is_own).map(|(location, _)| location.clone());
    let layout = ClusterLayout::new(ranges);
    let own_slot = announced.as_ref().and_then(|own| layout.shard_of(own)).map(|shard| shard.slots[0]);
    Ok(ClusterView { layout, announced, id, own_slot })
}

/// For a user who may not list the slots. A replica does not name its primary, so another node is asked.
fn sample(network: &Network, session: &mut Session, refusal: Error) -> Result<ClusterView> {
    let (mut layout, own_slot) = try_slots(network, session)?;
    let others: Vec<_> = layout.primaries().filter(|&other| *other != session.location).cloned().collect();
    let is_hidden_replica = session.role.is_replica && !others.is_empty();
    if is_hidden_replica {
        layout = first_answer(&others, session.deadline, |other, deadline| {
            let mut session = Session::open(&network.settings, other, Purpose::Monitoring, deadline)?;
            Ok(try_slots(network, &mut session)?.0)
        })?;
    }
    layout.refusal = Some(refusal);
    let announced = (own_slot.is_some() && !is_hidden_replica).then(|| session.location.clone());
    Ok(ClusterView { layout, announced, id: None, own_slot })
}

/// Subscribes to shard channels that no one uses, and leaves them again. Each is redirected to its owner.
fn try_slots(network: &Network, session: &mut Session) -> Result<(ClusterLayout, Option<Slot>)> {
    if let Some(query) = session.role.ask() {
        let reply = session.ask(query)?;
        session.role.note_reply(&reply);
    }
    // A user who may use a name can usually use longer ones too. Its hash tag is cut, or it would fix the slot.
    let used = network.topology.lock().first_channel.clone().unwrap_or_default();
    let stem = used.split(|&byte| byte == b'{').next().unwrap_or_default();
    let name = |tag: &str| [stem, format!("nearcast-probe{{{tag}}}").as_bytes()].concat();
    let (mut layout, mut own_slot) = (ClusterLayout::default(), None);
    // One name is tried first, so that a user with no such right does not fill the server's log of denials.
    for names in
        [vec![name(TAG_OF_SLOT_ZERO)], (0..SAMPLES).map(|number| name(&number.to_string())).collect()]
    {
        let mut bytes = Vec::new();
        for name in &names {
            wire::encode(&mut bytes, &[&b"SSUBSCRIBE"[..], name]);
            wire::encode(&mut bytes, &[&b"SUNSUBSCRIBE"[..], name]);
        }
        session.send(&bytes)?;
        for slot in names.iter().map(Slot::for_key) {
            let (outcome, _) = (session.next_reply()?, session.next_reply()?);
            match outcome.map_err(|error| (Redirect::of(&error, &session.location), error)) {
                Ok(_) => {
                    own_slot.get_or_insert(slot);
                    layout.add_sample(slot, session.location.clone());
                }
                Err((Some(Redirect::Moved(_, owner)), _)) => layout.add_sample(slot, owner),
                Err((_, error)) if names.len() == 1 && is_withheld(&error) => return Ok((layout, None)),
                // A slot that is down is left out, since plain channels work without it.
                Err((None, error)) if error.is_passing() => return Err(error),
                Err(_) => {}
            }
        }
    }
    Ok((layout, own_slot))
}
