//! Connections to servers: making them, keeping them alive, and the bytes on them.

mod connect;
mod connection;
mod polling;
mod reactor;
mod retries;
mod transport;
pub mod wire;

use std::sync::Arc;

pub(super) use self::{
    connect::is_from_server,
    connection::{DEAD_AFTER_TICKS, PING_AFTER_TICKS, ServerConnection},
    polling::PollSchedule,
    reactor::{COMMANDS, TICK, Token, blocking_token, is_blocking_token, subscriber_token},
    retries::Retries,
};
use self::{polling::BackgroundPolling, reactor::Reactor};
use super::{settings::ServerSettings, topology::Topology};
use crate::{Result, step::ReplyReader, sys::Lock};

/// What all the connections of one bus share.
pub(super) struct Network {
    pub settings: Arc<ServerSettings>,
    pub topology: Lock<Topology>,
    pub reactor: Reactor,
    pub polling: BackgroundPolling,
}

impl Network {
    pub fn new(settings: Arc<ServerSettings>) -> Result<Self> {
        let topology = Lock::new(Topology::new(settings.seed.clone()));
        Ok(Self { settings, topology, reactor: Reactor::new()?, polling: BackgroundPolling::default() })
    }
}

impl ReplyReader for Network {
    fn read_in_background(&self) {
        if self.polling.read_in_background() {
            self.reactor.wake();
        }
    }
}
