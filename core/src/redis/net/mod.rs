//! Connections to servers: finding them, keeping them alive, and the bytes on them.

mod cluster_view;
mod cluster_watch;
mod connect;
mod connection;
mod failed_attempts;
mod first_answer;
mod large_reply;
mod lines;
mod monitor;
mod monitor_control;
mod name_lookup;
mod polling;
mod reactor;
mod retries;
mod role;
mod sentinel;
mod session;
mod timing;
mod transport;
pub mod wire;

use std::{sync::Arc, time::Duration};

pub(super) use self::{
    connection::ServerConnection,
    polling::PollSchedule,
    reactor::{COMMANDS, TICK, TOPOLOGY, Token, blocking_token, is_blocking_token, subscriber_token},
    retries::Retries,
    role::{Role, is_replicas_refusal},
    session::{Purpose, is_withheld},
    timing::{ANSWER_TIME, CLUSTER_LAG, PING_AFTER_TICKS, SHORTEST_TICK},
};
use self::{
    failed_attempts::FailedAttempts, monitor_control::MonitorControl, polling::BackgroundPolling,
    reactor::Reactor,
};
use super::{settings::ServerSettings, topology::Topology};
use crate::{Result, sys::Lock, wait::Source};

/// What all the connections of one bus share.
pub(super) struct Network {
    pub settings: Arc<ServerSettings>,
    pub topology: Lock<Topology>,
    pub reactor: Reactor,
    pub polling: BackgroundPolling,
    pub monitor: MonitorControl,
    pub attempts: FailedAttempts,
}

impl Network {
    pub fn new(settings: Arc<ServerSettings>) -> Result<Self> {
        let topology = Lock::new(Topology::new(&settings.seeds));
        let (polling, monitor, attempts) = Default::default();
        Ok(Self { settings, topology, reactor: Reactor::new()?, polling, monitor, attempts })
    }

    /// How long a request is retried. With no failover to wait for, a shorter response timeout applies.
    pub fn retry_limit(&self) -> Duration {
        let ServerSettings { connect_timeout, response_timeout, .. } = *self.settings;
        let shorter = response_timeout.filter(|_| !self.topology.lock().can_fail_over());
        shorter.map_or(connect_timeout, |limit| limit.min(connect_timeout))
    }

    fn change_topology(&self, change: impl FnOnce(&mut Topology)) {
        let mut topology = self.topology.lock();
        let version = topology.version;
        change(&mut topology);
        drop(topology);
        self.announce_changes_since(version);
    }

    /// Has every connection look whether it is still on the right server.
    fn announce_changes_since(&self, version: u64) {
        if self.topology.lock().version != version {
            self.reactor.schedule_if_ours(TOPOLOGY);
        }
    }
}

impl Source for Network {
    fn read_in_background(&self) {
        if self.polling.read_in_background() {
            self.reactor.wake();
        }
    }
}
