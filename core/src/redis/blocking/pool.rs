//! Connections that blocking commands have finished with, kept so that a loop does not reconnect.

use std::sync::Arc;

use crate::redis::{
    net::{Network, Purpose, ServerConnection, Token},
    node::Node,
};

/// So many outlast a tick. Until then all are kept, since many loops may be between two calls at once.
const KEPT: usize = 4;
/// Idle connections are not pinged, so each is closed before it has missed a heartbeat.
const KEPT_TICKS: u32 = 2;

pub(super) struct Pool {
    network: Arc<Network>,
    /// Each with the ticks that it has been idle for. The newest is last.
    idle: Vec<(ServerConnection<()>, u32)>,
}

impl Pool {
    pub fn new(network: &Arc<Network>) -> Self {
        Self { network: network.clone(), idle: Vec::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &ServerConnection<()>> {
        self.idle.iter().map(|(connection, _)| connection)
    }

    pub fn take(&mut self, node: &Node, token: Token) -> ServerConnection<()> {
        while let Some(index) = self.idle.iter().rposition(|(connection, _)| connection.node == *node) {
            let (mut connection, _) = self.idle.remove(index);
            if !connection.has_hung_up() && !connection.is_replaced() && connection.watch_as(token).is_ok() {
                return connection;
            }
        }
        let mut connection = ServerConnection::open(&self.network, node, Purpose::Commands, token);
        connection.needs_database = true;
        connection
    }

    pub fn give_back(&mut self, mut connection: ServerConnection<()>) {
        if !connection.role.is_demoted && connection.watch(false).is_ok() {
            self.idle.push((connection, 0));
        }
    }

    pub fn tick(&mut self) {
        self.idle.drain(..self.idle.len().saturating_sub(KEPT));
        self.idle.retain_mut(|(_, ticks)| {
            *ticks += 1;
            *ticks < KEPT_TICKS
        });
    }
}
