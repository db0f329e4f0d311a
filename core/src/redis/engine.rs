//! The background thread, and all that it shares with callers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use mio::Token;

use super::{
    commands::SharedCommands,
    endpoint::Endpoint,
    net::{Network, Reactor, Sleeper},
    subscribers::Subscribers,
    topology::Topology,
};
use crate::{
    Result,
    broker::Hub,
    sys::{self, Lock},
};

pub(super) const COMMANDS: Token = Token(0);
const TICK: Token = Token(1);
pub(super) const FIRST_SUBSCRIBER: Token = Token(2);

const SHORTEST_TICK: Duration = Duration::from_millis(5);

pub(super) struct Engine {
    pub network: Arc<Network>,
    pub hub: Arc<Hub>,
    pub commands: SharedCommands,
    pub subscribers: Lock<Subscribers>,
    is_abandoned: AtomicBool,
}

/// Once this is dropped, the thread ends as soon as every command has its answer.
pub(super) struct Running(Arc<Engine>);

impl Running {
    pub fn start(endpoint: Arc<Endpoint>, hub: Arc<Hub>) -> Result<Self> {
        let (reactor, sleeper) = Reactor::new()?;
        let topology = Lock::new(Topology::new(endpoint.seed.clone()));
        let running = Self(Arc::new(Engine {
            network: Arc::new(Network { endpoint, topology, reactor }),
            hub,
            commands: SharedCommands::default(),
            subscribers: Lock::default(),
            is_abandoned: AtomicBool::new(false),
        }));
        let engine = running.0.clone();
        sys::spawn_background("nearcast-redis", move || engine.run(sleeper))?;
        Ok(running)
    }

    #[inline]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.is_abandoned.store(true, SeqCst);
        self.0.network.reactor.attend(COMMANDS);
    }
}

impl Engine {
    fn run(&self, mut sleeper: Sleeper) {
        let reactor = &self.network.reactor;
        // One clock for all links, so that an idle process wakes no more often for having many.
        let tick = (self.network.endpoint.heartbeat / 2).max(SHORTEST_TICK);
        reactor.attend_at(TICK, Instant::now() + tick);
        while !(self.is_abandoned.load(SeqCst) && self.commands.with(|commands| commands.is_idle())) {
            for &token in sleeper.wait(reactor) {
                match token {
                    COMMANDS => self.commands.with(|commands| commands.advance(&self.network)),
                    TICK => {
                        self.commands.with(|commands| commands.tick(&self.network));
                        self.subscribers.lock().tick(self);
                        reactor.attend_at(TICK, Instant::now() + tick);
                    }
                    _ => self.subscribers.lock_in_turn().advance(self, token),
                }
            }
        }
    }
}
