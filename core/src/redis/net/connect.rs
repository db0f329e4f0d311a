//! Finds a node and connects to it. All of it blocks, so each attempt has a short-lived thread.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Instant,
};

use super::{
    Network, Retries, Token,
    cluster_view::{self, ClusterView},
    first_answer::first_answer,
    sentinel::SentinelWatch,
    session::{Purpose, Session, is_from_server},
};
use crate::{
    Error, ErrorKind, Result,
    redis::{
        node::{Location, Node},
        topology::{AddressedNode, Mode},
    },
    sys::Thread,
};

/// The reactor schedules the token when the attempt has succeeded or failed.
pub(super) fn start(
    network: &Arc<Network>,
    node: &Node,
    purpose: Purpose,
    token: Token,
) -> mpsc::Receiver<Result<Session>> {
    let (sender, outcome) = mpsc::sync_channel(1);
    let (thread_sender, shared, node) = (sender.clone(), network.clone(), node.clone());
    let spawned = Thread::spawn("nearcast-dial", move || {
        let session = connect_patiently(&shared, &node, purpose).and_then(Session::stop_blocking);
        if shared.topology.lock().can_fail_over() {
            shared.monitor(session.as_ref().is_err_and(|error| !is_from_server(error)));
        }
        let _ = thread_sender.send(session);
        shared.reactor.schedule_if_ours(token);
    });
    if let Err(error) = spawned {
        let _ = sender.send(Err(error));
        network.reactor.schedule_now(token);
    }
    outcome
}

/// Pauses after a failed attempt, so that a caller who retries at once does not spin, and waits out passing errors.
fn connect_patiently(network: &Network, node: &Node, purpose: Purpose) -> Result<Session> {
    let mut retries = Retries::default();
    loop {
        thread::sleep(network.attempts.time_until_next(node));
        let outcome = connect(network, node, purpose);
        network.attempts.note(node, outcome.as_ref().err());
        if !outcome.as_ref().is_err_and(Error::is_passing) || retries.next(network.retry_limit()).is_none() {
            return outcome;
        }
    }
}

fn connect(network: &Network, node: &Node, purpose: Purpose) -> Result<Session> {
    let deadline = Instant::now() + network.settings.connect_timeout;
    let is_first = network.topology.lock().mode == Mode::Unknown;
    let at_home = if is_first { discover(network, purpose, deadline)? } else { None };
    let topology = network.topology.lock();
    let (mode, home) = (topology.mode, topology.home.clone());
    drop(topology);
    let location = if let Node::At(location) = node { location } else { &home };
    let session = at_home.map_or_else(|| cluster_view::open(network, location, purpose, deadline), Ok);
    let error = match session {
        Ok(session) if mode == Mode::Sentinel && session.role.is_replica => {
            let text = format!(
                "cannot connect to {location}: Sentinel names it as the primary, but it is a replica"
            );
            Error::new(ErrorKind::Connection, text)
        }
        Err(error) if !is_from_server(&error) => error,
        Ok(session) if mode == Mode::Single && !session.role.is_replica => {
            network.change_topology(|topology| topology.note_primary());
            return Ok(session);
        }
        outcome => return outcome,
    };
    network.change_topology(|topology| topology.forget_if_unlisted(location, &network.settings.seeds));
    // There may be a new primary, of which the Sentinels will not tell us.
    Err(network.topology.lock().sentinel_refusal.clone().unwrap_or(error))
}

/// Learns what kind of deployment the address names. Returns the connection if it went to the home node.
fn discover(network: &Network, purpose: Purpose, deadline: Instant) -> Result<Option<Session>> {
    let settings = &network.settings;
    if let Some(sentinel) = &settings.sentinel {
        let primary = SentinelWatch::default().find_primary(network, sentinel, deadline)?;
        let mut topology = network.topology.lock();
        if topology.mode == Mode::Unknown {
            (topology.mode, topology.home) = (Mode::Sentinel, primary);
        }
        return Ok(None);
    }
    let is_only_seed = settings.seeds.len() == 1;
    let (session, view) = first_answer(&settings.seeds, deadline, |seed, deadline| {
        let mut session = Session::open(settings, seed, purpose, deadline)?;
        let view = session.is_cluster.then(|| cluster_view::ask(network, &mut session)).transpose()?;
        match &view {
            None if !is_only_seed => {
                Err(not_a_member(seed, "is not one; for Sentinels, write redis+sentinel://"))
            }
            Some(view) if !is_only_seed && view.layout.shards.is_empty() => {
                Err(not_a_member(seed, "knows of no slots"))
            }
            _ => Ok((session, view)),
        }
    })?;
    let mut topology = network.topology.lock();
    let Some(ClusterView { layout, announced, id, own_slot }) = view else {
        if topology.mode == Mode::Unknown {
            topology.mode = Mode::Single;
        }
        return Ok(Some(session));
    };
    let reached = announced.clone().unwrap_or_else(|| session.location.clone());
    if topology.mode == Mode::Unknown {
        // With several hosts, the one that answers first is chance, so all processes take the first shard.
        let dialled = session.location.clone();
        let addressed = AddressedNode { id: id.filter(|_| reached != dialled), dialled, announced };
        topology.begin_cluster(
            layout,
            &reached,
            own_slot.filter(|_| is_only_seed),
            is_only_seed.then_some(addressed),
        );
        drop(topology);
        network.change_topology(|topology| topology.version += 1);
    } else {
        drop(topology);
    }
    Ok((network.topology.lock().home == reached).then_some(session))
}

fn not_a_member(seed: &Location, fault: &str) -> Error {
    Error::new(
        ErrorKind::Connection,
        format!("an address with several hosts names a cluster's nodes, but {seed} {fault}"),
    )
}
