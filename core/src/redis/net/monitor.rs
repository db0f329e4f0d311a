//! A thread that finds out when another server has taken over. A single primary needs none.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Network,
    cluster_watch::ClusterWatch,
    sentinel::SentinelWatch,
    session::{Purpose, Session},
    timing::{MOST_HEARTBEATS_PER_REVIEW, REVIEW_PERIOD},
};
use crate::{
    redis::{
        node::{Location, Node, Redirect},
        topology::Mode,
    },
    sys::Thread,
};

impl Network {
    /// With `needs_refresh`, the servers are asked at once.
    pub(super) fn monitor(self: &Arc<Self>, needs_refresh: bool) {
        self.monitor.wake(needs_refresh, || {
            let network = self.clone();
            Thread::spawn("nearcast-watch", move || run(&network)).is_ok()
        });
    }

    pub fn follow(self: &Arc<Self>, redirect: &Redirect) {
        let needs_refresh = match redirect {
            Redirect::Moved(slot, owner) => self.topology.lock().note_move(*slot, owner),
            Redirect::Ask(..) => false,
            Redirect::TryLater => self.topology.lock().mode == Mode::Cluster,
        };
        if needs_refresh {
            self.monitor(true);
        }
    }

    /// A connection that was made at `version` of the topology has found itself on a replica.
    pub(super) fn note_replica(self: &Arc<Self>, location: &Location, version: u64, is_demoted: bool) {
        self.change_topology(|topology| match topology.mode {
            Mode::Single => {
                topology.single.on_replica_since.get_or_insert_with(Instant::now);
                topology.single.demoted_at = is_demoted.then(Instant::now).or(topology.single.demoted_at);
            }
            Mode::Sentinel if !topology.was_replaced(&Node::Home, version) => topology.replace(Node::Home),
            _ => topology.forget_if_unlisted(location, &self.settings.seeds),
        });
        self.monitor(true);
    }
}

fn run(network: &Network) {
    let (mut cluster, mut sentinels) = (ClusterWatch::default(), SentinelWatch::default());
    let (mut last_review, mut pause) = (None, Some(REVIEW_PERIOD.min(network.settings.heartbeat / 2)));
    while let Some(needs_refresh) = network.monitor.wait(last_review, pause) {
        let topology = network.topology.lock();
        let (mode, version) = (topology.mode, topology.version);
        drop(topology);
        pause = match &network.settings.sentinel {
            Some(sentinel) => Some(sentinels.review(network, sentinel, needs_refresh)),
            None if mode == Mode::Cluster => Some(cluster.review(network)),
            None => try_address(network),
        };
        last_review = Some(Instant::now());
        network.announce_changes_since(version);
    }
}

/// Looks whether a single server's address has come to lead to a primary. Returns when to look again.
fn try_address(network: &Network) -> Option<Duration> {
    let (settings, since) = (&network.settings, network.topology.lock().single.on_replica_since?);
    let deadline = Instant::now() + settings.connect_timeout;
    let session = Session::open(settings, &settings.seeds[0], Purpose::Monitoring, deadline);
    if session.is_ok_and(|session| !session.role.is_replica) {
        network.topology.lock().note_primary();
    }
    Some(match network.topology.lock().single.demoted_at.is_some() {
        true => (since.elapsed() / 16).min(settings.heartbeat),
        // An address that has only ever led to a replica may be meant to.
        false => (since.elapsed() / 4).min(settings.heartbeat * MOST_HEARTBEATS_PER_REVIEW),
    })
}
