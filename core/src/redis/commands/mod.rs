//! Publishes and other commands, pipelined in order on one connection to each node.
//!
//! A request that comes by itself is written at once. Those of a burst are gathered until someone
//! waits for one, there are enough for a large write, or a millisecond has passed. None is sent
//! twice unless the server has said that it had no effect: when a connection breaks, all that
//! await a reply on it fail. [`queues`] decides what is sent again, for [`blocking`] commands too.

mod blocking;
mod combining;
mod command;
mod connection;
mod fan_out;
mod outgoing;
mod queues;
mod waiting;

use std::{
    mem,
    sync::Arc,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::Waker,
};

pub(super) use self::{blocking::BlockingCalls, outgoing::Outgoing, waiting::pending};
use self::{
    combining::{PartReplies, Recipient},
    command::KeptCommand,
    connection::{BorrowedSocket, CommandConnection},
    fan_out::{Expansion, Part},
    queues::CommandQueues,
};
use super::{
    answer::AnswerCell,
    command_filter::Block,
    net::{COMMANDS, Network, ServerConnection, Token},
    node::Node,
    routing::Routing,
    topology::Mode,
};
use crate::{Result, sys::Lock};

/// With this many bytes of commands still to be answered, callers wait.
const MAX_UNANSWERED: usize = 16 << 20;

/// The commands behind their lock.
pub(super) struct SharedCommands {
    network: Arc<Network>,
    commands: Lock<Commands>,
    /// A stale value is harmless, because gathered requests are written within a millisecond anyway.
    is_gathering: AtomicBool,
}

impl SharedCommands {
    pub fn new(network: &Arc<Network>) -> Self {
        let commands = Lock::new(Commands::new(network, COMMANDS));
        Self { network: network.clone(), commands, is_gathering: AtomicBool::new(false) }
    }

    /// Callers are woken after `work`. If each were woken at once, it would take one reply and sleep again.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut Commands) -> R) -> R {
        let mut commands = self.commands.lock();
        let result = work(&mut commands);
        self.is_gathering.store(commands.is_gathering(), Relaxed);
        let wakers = mem::take(&mut commands.queues.wakers);
        drop(commands);
        wakers.into_iter().for_each(Waker::wake);
        result
    }
}

pub(super) struct Commands {
    network: Arc<Network>,
    token: Token,
    /// Set if it carries one blocking command at a time, and nothing else.
    block: Option<Block>,
    connections: Vec<CommandConnection>,
    queues: CommandQueues,
    /// The first commands, which wait until a server has said whether it is part of a cluster.
    undecided: Vec<(KeptCommand, Routing)>,
    undecided_bytes: usize,
    /// The topology's version at the last `reroute`.
    routed_version: u64,
    /// The topology's mode at the last `read_topology`.
    mode: Mode,
}

impl Commands {
    fn new(network: &Arc<Network>, token: Token) -> Self {
        Self {
            network: network.clone(),
            token,
            block: None,
            connections: Vec::new(),
            queues: CommandQueues::new(network, token),
            undecided: Vec::new(),
            undecided_bytes: 0,
            routed_version: 0,
            mode: Mode::Unknown,
        }
    }

    fn servers(&self) -> impl Iterator<Item = &ServerConnection<KeptCommand>> {
        self.connections.iter().map(|connection| &connection.server)
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.queues.unanswered_bytes + self.undecided_bytes >= MAX_UNANSWERED
    }

    #[inline]
    fn is_gathering(&self) -> bool {
        self.connections.iter().any(|connection| connection.gathers_until.is_some())
    }

    pub fn is_idle(&self) -> bool {
        self.queues.is_empty()
            && self.undecided.is_empty()
            && self.servers().all(|server| server.awaited.is_empty())
    }

    pub fn has_its_descriptors(&self) -> bool {
        self.servers().filter_map(ServerConnection::socket).all(|socket| socket.is_ours())
    }

    /// Also returns the node if the request is alone on its connection, and has been written.
    pub fn submit(&mut self, outgoing: Outgoing<'_>) -> (Arc<AnswerCell>, Option<Node>) {
        let answer = AnswerCell::new();
        // The burst that it joins is routed already, and is written within a millisecond.
        let joins_a_burst = self.mode == Mode::Single && self.is_gathering();
        if !joins_a_burst {
            self.read_topology(outgoing);
        }
        let (mode, version) = (self.mode, self.routed_version);
        let buffer = self.queues.spare_buffers.pop().unwrap_or_default();
        let mut command = KeptCommand::of(outgoing, Recipient::Caller(answer.clone()), buffer);
        if mode == Mode::Unknown || !self.undecided.is_empty() {
            self.undecided_bytes += command.bytes.len();
            self.undecided.push((command, outgoing.route()));
            self.connection(&Node::Home, false);
            return (answer, None);
        }
        match (mode == Mode::Cluster).then(|| outgoing.route()) {
            None => {}
            Some(Routing::To(destination)) => command.destination = destination,
            Some(route) => {
                self.dispatch(command, route);
                self.flush_all();
                return (answer, None);
            }
        }
        let solo_node = self.queues.enqueue(command, version).and_then(|(node, command)| {
            let index = self.connection_index(&node, command.needs_database);
            self.connections[index].send(command, &self.queues).then_some(node)
        });
        (answer, solo_node)
    }

    fn read_topology(&mut self, outgoing: Outgoing<'_>) {
        let mut topology = self.network.topology.lock();
        if let Outgoing::Publish(publication) = outgoing {
            topology.note_channel(publication.channel);
        }
        self.mode = topology.mode;
        let has_changed = topology.version != self.routed_version;
        drop(topology);
        if has_changed {
            self.reroute();
        }
    }

    /// Queues a command, or its parts, for the next write.
    fn dispatch(&mut self, mut command: KeptCommand, route: Routing) {
        let topology = self.network.topology.lock();
        let (version, expansion) = match topology.mode {
            Mode::Cluster => {
                (topology.version, fan_out::expand(route, &command.bytes, &topology.cluster.layout))
            }
            _ => (topology.version, Ok(Expansion::Whole(command.destination.clone()))),
        };
        drop(topology);
        let commands = match expansion {
            Err(refusal) => return self.queues.wakers.extend(command.recipient.deliver(Err(refusal))),
            Ok(Expansion::Whole(destination)) => {
                command.destination = destination;
                vec![command]
            }
            Ok(Expansion::Parts(parts, combine)) => {
                let (needs_database, replies_of_parts) =
                    (command.needs_database, PartReplies::new(command.recipient, combine, parts.len()));
                let command = |Part { destination, bytes, is_optional }| {
                    let recipient =
                        Recipient::Part { replies_of_parts: replies_of_parts.clone(), is_optional };
                    let mut command = KeptCommand::new(recipient, bytes, destination);
                    command.needs_database = needs_database;
                    command
                };
                parts.into_iter().map(command).collect()
            }
        };
        for command in commands {
            if let Some((node, command)) = self.queues.enqueue(command, version) {
                self.push(&node, command);
            }
        }
    }

    fn push(&mut self, node: &Node, command: KeptCommand) {
        self.connection(node, command.needs_database).push(command);
    }

    fn connection(&mut self, node: &Node, needs_database: bool) -> &mut CommandConnection {
        let index = self.connection_index(node, needs_database);
        &mut self.connections[index]
    }

    /// Opens a connection if there is none that can be used.
    #[inline]
    fn connection_index(&mut self, node: &Node, needs_database: bool) -> usize {
        if self.block.is_some() {
            // The one command is in hand, so a connection to another node is left from an earlier attempt.
            self.connections.retain(|connection| connection.server.node == *node);
        }
        let mut found = self.connections.iter().position(|one| one.server.node == *node && !one.is_retired);
        if let Some(stale) = found.take_if(|&mut index| self.connections[index].server.has_hung_up()) {
            self.connections.swap_remove(stale);
        }
        // A new connection gives the cause, or finds that the user has been given the right meanwhile.
        if let Some(unfit) =
            found.take_if(|&mut index| needs_database && self.connections[index].server.lacks_database)
        {
            self.connections[unfit].retire(&mut self.queues);
        }
        let index = found.unwrap_or_else(|| {
            self.connections.push(CommandConnection::open(&self.network, node, self.token));
            self.connections.len() - 1
        });
        let connection = &mut self.connections[index];
        connection.server.needs_database |= needs_database;
        self.block.inspect(|&block| connection.allow_block(block));
        index
    }

    pub fn advance(&mut self) {
        self.for_each_connection(CommandConnection::exchange);
        let is_decided = !self.undecided.is_empty() && self.network.topology.lock().mode != Mode::Unknown;
        if is_decided {
            self.undecided_bytes = 0;
            mem::take(&mut self.undecided)
                .into_iter()
                .for_each(|(command, route)| self.dispatch(command, route));
        }
        if self.queues.any_waiting() && self.network.topology.lock().version != self.routed_version {
            self.reroute();
        }
        let released = self.queues.release();
        if is_decided || !released.is_empty() {
            released.into_iter().for_each(|(node, command)| self.push(&node, command));
            self.flush_all();
        }
    }

    /// Leaves the servers that have been replaced.
    pub fn reroute(&mut self) {
        self.routed_version = self.network.topology.lock().version;
        self.for_each_connection(|connection, queues| match connection.server.socket() {
            _ if !connection.server.is_replaced() => Ok(()),
            None => Err(connection.server.replaced_error()),
            Some(_) => {
                connection.retire(queues);
                Ok(())
            }
        });
        self.network.reactor.schedule_now(self.token);
    }

    pub fn tick(&mut self) {
        self.queues.spare_buffers = Vec::new();
        self.for_each_connection(|connection, _| connection.server.tick());
        self.advance();
    }

    /// Writes what was gathered and has the reactor watch for the replies, because a caller is waiting.
    fn flush_all(&mut self) {
        self.for_each_connection(|connection, _| connection.flush());
    }

    fn borrow_socket(&mut self, node: &Node, answer: &Arc<AnswerCell>) -> Option<BorrowedSocket> {
        let mut to_node = self.connections.iter_mut().filter(|connection| connection.server.node == *node);
        // With a retired one beside it, the request may be on either.
        to_node.next().filter(|_| to_node.next().is_none())?.borrow_socket(answer)
    }

    fn return_socket(&mut self, answer: &Arc<AnswerCell>) {
        self.for_each_connection(|connection, queues| {
            match connection.borrower.take_if(|borrower| Arc::ptr_eq(borrower, answer)) {
                Some(_) => connection.exchange(queues),
                None => Ok(()),
            }
        });
        if self.queues.any_waiting() {
            self.network.reactor.schedule_now(self.token);
        }
    }

    /// Drops each connection that is finished with. If `work` fails, its requests are failed or retried.
    fn for_each_connection(
        &mut self,
        mut work: impl FnMut(&mut CommandConnection, &mut CommandQueues) -> Result<()>,
    ) {
        self.connections.retain_mut(|connection| {
            let error = match work(connection, &mut self.queues).and_then(|()| connection.is_finished()) {
                Ok(false) => return true,
                Ok(true) => {
                    connection.close(&mut self.queues);
                    return false;
                }
                Err(error) => connection.explain(error),
            };
            if !self.undecided.is_empty() && self.network.topology.lock().mode == Mode::Unknown {
                self.undecided_bytes = 0;
                let failed = self
                    .undecided
                    .drain(..)
                    .filter_map(|(command, _)| command.recipient.deliver(Err(error.clone())));
                self.queues.wakers.extend(failed);
            }
            let may_retry = connection.may_retry_after(&error);
            for command in mem::take(&mut connection.server.awaited).into_iter().flatten() {
                if may_retry {
                    self.queues.retry_unsent(command, error.clone());
                } else {
                    self.queues.finish(command, Err(error.clone()));
                }
            }
            connection.close(&mut self.queues);
            false
        });
    }
}
