//! Publishes and other commands, pipelined in order on one connection to each node.
//!
//! A request that comes by itself is written at once. Those of a burst are gathered until someone
//! waits for one, there are enough for a large write, or a millisecond has passed. None is sent
//! twice unless the server has said that it did not run it: when a connection breaks, all that
//! await a reply on it fail.

mod connection;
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
    connection::{BorrowedSocket, CommandConnection, ReplyTarget, SentCommand, push_retryable},
    queues::SlotQueues,
};
pub(super) use self::{outgoing::Outgoing, waiting::pending};
use super::{
    answer::AnswerCell,
    net::{COMMANDS, Network, ServerConnection},
    topology::Node,
};
use crate::{Result, sys::Lock};

/// With this many bytes not yet written, callers wait.
const MAX_UNSENT: usize = 8 << 20;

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
        let commands = Lock::new(Commands { network: network.clone(), connections: Vec::new(), queues });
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
}

impl Commands {
    fn servers(&self) -> impl Iterator<Item = &ServerConnection<SentCommand>> {
        self.connections.iter().map(|connection| &connection.server)
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.servers().map(ServerConnection::unsent).sum::<usize>() + self.queues.waiting_bytes >= MAX_UNSENT
    }

    pub fn is_idle(&self) -> bool {
        self.queues.is_empty() && self.servers().all(|server| server.awaited.is_empty())
    }

    pub fn has_its_descriptors(&self) -> bool {
        self.servers().filter_map(ServerConnection::socket).all(|socket| socket.is_ours())
    }

    /// Also returns the node if the request is alone on its connection, and has been written.
    pub fn submit(&mut self, outgoing: Outgoing<'_>) -> (Arc<AnswerCell>, Option<Node>) {
        let answer = AnswerCell::new();
        let single_server = self.network.topology.lock().single_server().cloned();
        let solo_node = match single_server {
            Some(node) => {
                let target = ReplyTarget::Single(answer.clone());
                let sent = SentCommand { leading_replies: outgoing.leading_replies(), target };
                let push = |server: &mut ServerConnection<_>| {
                    outgoing.encode(&mut server.output);
                    server.expect_reply(Some(sent));
                };
                self.connection(&node).send(&answer, push).then_some(node)
            }
            None => self.queues.enqueue(outgoing, answer.clone()).and_then(|(node, command)| {
                self.connection(&node).send(&answer, |server| push_retryable(server, command)).then_some(node)
            }),
        };
        (answer, solo_node)
    }

    pub fn ping(&mut self, node: &Node, answer: Arc<AnswerCell>) {
        let sent = SentCommand { leading_replies: 0, target: ReplyTarget::Single(answer) };
        self.connection(node).server.push(&["PING"], Some(sent));
        self.flush_all();
    }

    #[inline]
    fn connection(&mut self, node: &Node) -> &mut CommandConnection {
        let mut found = self.servers().position(|server| server.node == *node);
        if let Some(stale) = found.take_if(|&mut index| self.connections[index].server.has_hung_up()) {
            self.connections.swap_remove(stale);
        }
        let index = found.unwrap_or_else(|| {
            self.connections.push(CommandConnection::open(&self.network, node));
            self.connections.len() - 1
        });
        &mut self.connections[index]
    }

    pub fn advance(&mut self) {
        self.for_each_connection(CommandConnection::exchange);
        for (node, command) in self.queues.release() {
            push_retryable(&mut self.connection(&node).server, command);
            self.network.reactor.schedule_now(COMMANDS);
        }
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
        self.connections.iter_mut().find(|connection| connection.server.node == *node)?.borrow_socket(answer)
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

    /// Drops each connection for which `work` fails, and fails or retries its requests.
    fn for_each_connection(
        &mut self,
        mut work: impl FnMut(&mut CommandConnection, &mut SlotQueues) -> Result<()>,
    ) {
        self.connections.retain_mut(|connection| {
            let Err(error) = work(connection, &mut self.queues) else { return true };
            let server = &mut connection.server;
            let may_retry = server.may_retry_after(&error);
            for sent in mem::take(&mut server.awaited).into_iter().flatten() {
                match sent.target {
                    ReplyTarget::Routed(command) if may_retry => {
                        self.queues.retry_unsent(command, error.clone())
                    }
                    target => target.complete(&mut self.queues, &server.node, Err(error.clone())),
                }
            }
            self.network.reactor.schedule_now(COMMANDS);
            false
        });
    }
}
