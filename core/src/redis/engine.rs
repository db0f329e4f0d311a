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
    duty::{Duty, Shift},
    endpoint::Endpoint,
    net::{Network, Reactor},
    subscribers::Subscribers,
    topology::Topology,
};
use crate::{
    Result,
    broker::Hub,
    bus::Courier,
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
    duty: Duty,
    is_abandoned: AtomicBool,
}

/// Once this is dropped, the thread ends as soon as every command has its answer.
pub(super) struct Running(Arc<Engine>);

impl Running {
    pub fn start(endpoint: Arc<Endpoint>, hub: Arc<Hub>) -> Result<Self> {
        let reactor = Reactor::new()?;
        let topology = Lock::new(Topology::new(endpoint.seed.clone()));
        let running = Self(Arc::new(Engine {
            network: Arc::new(Network { endpoint, topology, reactor }),
            hub,
            commands: SharedCommands::default(),
            subscribers: Lock::default(),
            duty: Duty::default(),
            is_abandoned: AtomicBool::new(false),
        }));
        let engine = running.0.clone();
        sys::spawn_background("nearcast-redis", move || engine.run())?;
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
    /// Reads the sockets that are ready, on a caller's thread. Returns whether there were any.
    pub fn pull(&self) -> bool {
        self.duty.note_pull();
        let ready = self.network.reactor.ready();
        ready.iter().for_each(|&token| self.advance(token));
        !ready.is_empty()
    }

    fn run(&self) {
        let reactor = &self.network.reactor;
        self.book_tick();
        let mut shift = Shift::new();
        while !(self.is_abandoned.load(SeqCst) && self.commands.with(|commands| commands.is_idle())) {
            let time_off = shift.time_off(&self.duty, || self.hub.lock().has_unattended_waiters());
            reactor.wait(time_off).into_iter().for_each(|token| self.advance(token));
        }
    }

    fn advance(&self, token: Token) {
        match token {
            COMMANDS => self.commands.with(|commands| commands.advance(&self.network)),
            TICK => {
                self.commands.with(|commands| commands.tick(&self.network));
                self.subscribers.lock().tick(self);
                self.book_tick();
            }
            _ => self.subscribers.lock_in_turn().advance(self, token),
        }
    }

    /// One clock for all links, so that an idle process wakes no more often for having many.
    fn book_tick(&self) {
        let tick = (self.network.endpoint.heartbeat / 2).max(SHORTEST_TICK);
        self.network.reactor.attend_at(TICK, Instant::now() + tick);
    }
}

impl Courier for Engine {
    fn summon(&self) {
        if self.duty.summon() {
            self.network.reactor.rouse();
        }
    }
}
