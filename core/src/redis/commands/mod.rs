//! Publishes and other commands, pipelined in order on one connection to each node.
//!
//! A request that comes by itself is written at once. Those of a burst are gathered until someone
//! waits for one, there are enough for a large write, or a millisecond has passed. None is sent
//! twice unless the server has said that it had no effect: when a connection breaks, all that
//! await a reply on it fail.

mod combining;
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

use self::{
    combining::{PartReplies, Recipient},
    connection::{BorrowedSocket, CommandConnection, ReplyTarget, SentCommand, push_retryable},
    fan_out::{Expansion, Part},
    queues::{RetryableCommand, SlotQueues},
};
pub(super) use self::{outgoing::Outgoing, waiting::pending};
use super::{
    answer::AnswerCell,
    net::{COMMANDS, Network, ServerConnection},
    node::{Destination, Node},
    routing::Plan,
    topology::Mode,
};
use crate::{ErrorKind, Result, sys::Lock};

/// With this many bytes not yet written, callers wait.
const MAX_UNSENT: usize = 8 << 20;
/// On a single server, a larger request is not copied, so it is not sent again after a demotion.
const LARGEST_KEPT: usize = 64 << 10;

/// The commands behind their lock.
pub(super) struct SharedCommands {
    network: Arc<Network>,
    commands: Lock<Commands>,
    /// A stale value is harmless, because gathered requests are written within a millisecond anyway.
    is_gathering: AtomicBool,
}

impl SharedCommands {
    pub fn new(network: &Arc<Network>) -> Self {
        let queues = SlotQueues::new(network);
        let commands = Lock::new(Commands {
            network: network.clone(),
            connections: Vec::new(),
            queues,
            undecided: Vec::new(),
            undecided_bytes: 0,
            routed_version: 0,
        });
        Self { network: network.clone(), commands, is_gathering: AtomicBool::new(false) }
    }

    /// Callers are woken after `work`. If each were woken at once, it would take one reply and sleep again.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut Commands) -> R) -> R {
        let mut commands = self.commands.lock();
        let result = work(&mut commands);
        let is_gathering = commands.connections.iter().any(|connection| connection.gathers_until.is_some());
        self.is_gathering.store(is_gathering, Relaxed);
        let wakers = mem::take(&mut commands.queues.wakers);
        drop(commands);
        wakers.into_iter().for_each(Waker::wake);
        result
    }
}

pub(super) struct Commands {
    network: Arc<Network>,
    connections: Vec<CommandConnection>,
    queues: SlotQueues,
    /// The first commands, which wait until a server has said whether it is part of a cluster.
    undecided: Vec<(Box<RetryableCommand>, Plan)>,
    undecided_bytes: usize,
    /// The topology's version at the last `reroute`.
    routed_version: u64,
}

impl Commands {
    fn servers(&self) -> impl Iterator<Item = &ServerConnection<SentCommand>> {
        self.connections.iter().map(|connection| &connection.server)
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.servers().map(ServerConnection::unsent).sum::<usize>()
            + self.queues.waiting_bytes
            + self.undecided_bytes
            >= MAX_UNSENT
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
        let mut topology = self.network.topology.lock();
        let (mode, version) = (topology.mode, topology.version);
        if let Outgoing::Publish(publication) = outgoing {
            topology.note_channel(publication.channel);
        }
        drop(topology);
        if version != self.routed_version {
            self.reroute();
        }
        if mode == Mode::Single && self.queues.waiting_bytes + self.undecided_bytes == 0 {
            let needs_database = self.network.settings.db != 0 && outgoing.needs_database();
            let connection = self.connection(&Node::Home, needs_database);
            // After a quiet spell the server may have been demoted, so the request is kept until that is known.
            if !connection.server.role.is_stale() || outgoing.size() > LARGEST_KEPT {
                let target = ReplyTarget::Single(answer.clone());
                let sent = SentCommand { leading_replies: outgoing.leading_replies(), target };
                let push = |server: &mut ServerConnection<_>| {
                    outgoing.encode(&mut server.output);
                    server.expect_reply(Some(sent));
                };
                let is_solo = connection.send(&answer, push);
                return (answer, is_solo.then_some(Node::Home));
            }
        }
        let mut command = RetryableCommand::of(outgoing, Recipient::Caller(answer.clone()));
        if mode == Mode::Unknown || !self.undecided.is_empty() {
            self.undecided_bytes += command.bytes.len();
            self.undecided.push((command, outgoing.plan()));
            self.connection(&Node::Home, false);
            return (answer, None);
        }
        match (mode == Mode::Cluster).then(|| outgoing.plan()) {
            None => {}
            Some(Plan::To(destination)) => command.destination = destination,
            Some(plan) => {
                self.dispatch(command, plan);
                self.flush_all();
                return (answer, None);
            }
        }
        let solo_node = self.queues.enqueue(command, version).and_then(|(node, command)| {
            let connection = self.connection(&node, command.needs_database);
            connection.send(&answer, |server| push_retryable(server, command)).then_some(node)
        });
        (answer, solo_node)
    }

    /// Queues a command, or its parts, for the next write.
    fn dispatch(&mut self, mut command: Box<RetryableCommand>, plan: Plan) {
        let topology = self.network.topology.lock();
        let (version, expansion) = match topology.mode {
            Mode::Cluster => {
                (topology.version, fan_out::expand(plan, &command.bytes, &topology.cluster.layout))
            }
            _ => (topology.version, Ok(Expansion::Whole(Destination::Home))),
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
                    let mut command = RetryableCommand::new(recipient, bytes, destination);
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

    fn push(&mut self, node: &Node, command: Box<RetryableCommand>) {
        push_retryable(&mut self.connection(node, command.needs_database).server, command);
    }

    pub fn ping(&mut self, node: &Node, answer: Arc<AnswerCell>) {
        let sent = SentCommand { leading_replies: 0, target: ReplyTarget::Single(answer) };
        self.connection(node, false).server.push(&["PING"], Some(sent));
        self.flush_all();
    }

    #[inline]
    fn connection(&mut self, node: &Node, needs_database: bool) -> &mut CommandConnection {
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
            self.connections.push(CommandConnection::open(&self.network, node));
            self.connections.len() - 1
        });
        self.connections[index].server.needs_database |= needs_database;
        &mut self.connections[index]
    }

    pub fn advance(&mut self) {
        self.for_each_connection(CommandConnection::exchange);
        let is_decided = !self.undecided.is_empty() && self.network.topology.lock().mode != Mode::Unknown;
        if is_decided {
            self.undecided_bytes = 0;
            mem::take(&mut self.undecided)
                .into_iter()
                .for_each(|(command, plan)| self.dispatch(command, plan));
        }
        if self.queues.waiting_bytes > 0 && self.network.topology.lock().version != self.routed_version {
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
        self.network.reactor.schedule_now(COMMANDS);
    }

    pub fn tick(&mut self) {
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
        if self.queues.waiting_bytes > 0 {
            self.network.reactor.schedule_now(COMMANDS);
        }
    }

    /// Drops each connection that is finished with. If `work` fails, its requests are failed or retried.
    fn for_each_connection(
        &mut self,
        mut work: impl FnMut(&mut CommandConnection, &mut SlotQueues) -> Result<()>,
    ) {
        self.connections.retain_mut(|connection| {
            let error = match work(connection, &mut self.queues).and_then(|()| connection.is_finished()) {
                Ok(false) => return true,
                Ok(true) => {
                    connection.close(&mut self.queues);
                    return false;
                }
                Err(error) if connection.is_retired && error.kind() == ErrorKind::Timeout => {
                    connection.server.replaced_error()
                }
                Err(error) => error,
            };
            if !self.undecided.is_empty() && self.network.topology.lock().mode == Mode::Unknown {
                self.undecided_bytes = 0;
                let failed = self
                    .undecided
                    .drain(..)
                    .filter_map(|(command, _)| command.recipient.deliver(Err(error.clone())));
                self.queues.wakers.extend(failed);
            }
            let server = &mut connection.server;
            let may_retry = server.may_retry_after(&error);
            for sent in mem::take(&mut server.awaited).into_iter().flatten() {
                match sent.target {
                    ReplyTarget::Routed(command) if may_retry => {
                        self.queues.retry_unsent(command, error.clone())
                    }
                    target => target.complete(&mut self.queues, &server.location, Err(error.clone())),
                }
            }
            connection.close(&mut self.queues);
            false
        });
    }
}
