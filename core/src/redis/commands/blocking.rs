//! Gives each command that blocks a [`Commands`] of its own, so that it holds up no other call.

use std::{future::poll_fn, mem, sync::Arc, task::Waker};

use foldhash::HashMap;

use super::{Commands, Outgoing, SharedCommands};
use crate::{
    Pending, Reply,
    redis::{
        answer::AnswerCell,
        command_filter::Block,
        net::{self, Network, PING_AFTER_TICKS, Token},
        node::Node,
        routing::Routing,
    },
    sys::Lock,
};

/// How many idle connections a tick keeps. Until then all are kept, for loops that are between two calls.
const MOST_IDLE: usize = 4;

pub(in crate::redis) struct BlockingCalls {
    network: Arc<Network>,
    state: Lock<CallTable>,
}

#[derive(Default)]
struct CallTable {
    running: HashMap<Token, Commands>,
    /// Kept so that a loop does not reconnect, each with the ticks that it has been idle for. The newest is last.
    idle: Vec<(Commands, u32)>,
    created: usize,
    wakers: Vec<Waker>,
}

/// Dropping it closes the call's connection, which makes the server stop waiting.
struct Cancellation {
    calls: Arc<BlockingCalls>,
    token: Token,
    answer: Arc<AnswerCell>,
}

impl BlockingCalls {
    pub fn new(network: &Arc<Network>) -> Self {
        Self { network: network.clone(), state: Lock::default() }
    }

    /// Callers are woken after the lock is released.
    fn with<R>(&self, work: impl FnOnce(&mut CallTable) -> R) -> R {
        let mut state = self.state.lock();
        let result = work(&mut state);
        let wakers = mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    pub fn start(self: &Arc<Self>, outgoing: Outgoing<'_>, block: Block) -> Pending<Reply> {
        let node = match outgoing.route() {
            Routing::To(destination) => self.network.topology.lock().route(&destination),
            _ => Node::Home,
        };
        let (token, answer) = self.with(|state| {
            let mut commands = state.take_idle(&self.network, &node);
            commands.block = Some(block);
            let (token, (answer, _)) = (commands.token, commands.submit(outgoing));
            state.running.insert(token, commands);
            state.run(token, Commands::flush_all);
            // A reply that is there already needs no other thread to bring it.
            state.run(token, Commands::advance);
            (token, answer)
        });
        let cancellation = Cancellation { calls: self.clone(), token, answer };
        Pending::new(poll_fn(move |context| cancellation.answer().poll(context.waker())))
            .read_by(self.network.clone())
    }

    pub fn is_idle(&self) -> bool {
        self.state.lock().running.is_empty()
    }

    pub fn has_its_descriptors(&self) -> bool {
        let state = self.state.lock();
        let idle = state.idle.iter().map(|(commands, _)| commands);
        state.running.values().chain(idle).all(Commands::has_its_descriptors)
    }

    pub fn advance(&self, token: Token) {
        self.with(|state| state.run(token, Commands::advance));
    }

    pub fn reroute(&self) {
        self.with(|state| state.run_all(Commands::reroute));
    }

    pub fn tick(&self, shared: &SharedCommands) {
        self.with(|state| {
            state.idle.drain(..state.idle.len().saturating_sub(MOST_IDLE));
            // Idle connections are not pinged, so each is closed before it has missed a heartbeat.
            state.idle.iter_mut().for_each(|(_, ticks)| *ticks += 1);
            state.idle.retain(|(_, ticks)| *ticks < PING_AFTER_TICKS);
            state.run_all(|commands| {
                shared.with(|shared| commands.share_heartbeat_of(shared));
                commands.tick();
            });
        });
    }
}

impl CallTable {
    /// Makes a new one if none has a connection to `node`.
    fn take_idle(&mut self, network: &Arc<Network>, node: &Node) -> Commands {
        let leads_there = |commands: &Commands| commands.servers().any(|server| server.node == *node);
        if let Some(index) = self.idle.iter().rposition(|(commands, _)| leads_there(commands)) {
            return self.idle.remove(index).0;
        }
        self.created += 1;
        Commands::new(network, net::blocking_token(self.created))
    }

    fn run(&mut self, token: Token, work: impl FnOnce(&mut Commands)) {
        let Some(commands) = self.running.get_mut(&token) else { return };
        work(commands);
        self.wakers.append(&mut commands.queues.wakers);
        if commands.is_idle() {
            let connected = self.running.remove(&token).filter(|commands| !commands.connections.is_empty());
            self.idle.extend(connected.map(|commands| (commands, 0)));
        }
    }

    fn run_all(&mut self, work: impl Fn(&mut Commands)) {
        let tokens: Vec<_> = self.running.keys().copied().collect();
        tokens.into_iter().for_each(|token| self.run(token, &work));
    }
}

impl Commands {
    /// A blocked connection cannot be pinged, so it counts as alive while the shared one to its server is.
    fn share_heartbeat_of(&mut self, shared: &mut Commands) {
        let servers = self.connections.iter_mut().map(|connection| &mut connection.server);
        for server in servers.filter(|server| server.quiet_ticks > 0) {
            let pinged = &shared.connection(&server.node, false).server;
            if pinged.socket().is_some() {
                server.quiet_ticks = server.quiet_ticks.min(pinged.quiet_ticks);
            } else if self.network.attempts.was_turned_away(&server.node) {
                server.quiet_ticks = 0;
            }
            // A slot that moves after a long block is a new event, with its own time to settle.
            server.awaited.iter_mut().flatten().for_each(|command| command.retries = Default::default());
        }
    }
}

impl Cancellation {
    /// It is a method so that a closure captures the whole guard, and not just its field.
    fn answer(&self) -> &AnswerCell {
        &self.answer
    }
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        // A forked child must not take the lock. Until it is taken, the token may pass to another call.
        if self.answer.is_awaited() {
            self.calls.with(|state| self.answer.is_awaited().then(|| state.running.remove(&self.token)));
        }
    }
}
