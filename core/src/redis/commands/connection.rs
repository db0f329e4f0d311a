//! The connection that carries commands to one node.

use std::{
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;

use super::queues::{RetryableCommand, SlotQueues};
use crate::{
    Error, Reply, Result,
    redis::{
        answer::AnswerCell,
        net::{CLUSTER_LAG, COMMANDS, LAST_REPLIES, Network, Purpose, ServerConnection},
        node::{Destination, Node, NodeAddress, Redirect},
    },
    sys::Socket,
};

const GATHER_BYTES: usize = 32 << 10;
const GATHER_TIME: Duration = Duration::from_millis(1);

pub(super) struct CommandConnection {
    pub server: ServerConnection<SentCommand>,
    /// The request whose caller sleeps on the socket. No one else may read it meanwhile.
    pub borrower: Option<Arc<AnswerCell>>,
    last_borrowed: Option<Instant>,
    /// When the requests that are being gathered are written at the latest.
    pub gathers_until: Option<Instant>,
    /// The answer to the previous request. While no one has collected it, requests count as a burst.
    previous: Option<Arc<AnswerCell>>,
    /// The first error among the replies to the oldest request's `MULTI` and queued commands.
    first_error: Option<Error>,
    /// It takes no more requests, and is closed when it has answered those that it has.
    pub is_retired: bool,
    /// The destinations of the publishes that a cluster's node has answered on this connection.
    published_to: HashSet<Destination>,
    has_sent_last_ping: bool,
    /// When those publishes have reached the other nodes. It is set once that ping is answered.
    passed_on_at: Option<Instant>,
}

/// A socket that a caller waits on.
pub(super) struct BorrowedSocket {
    pub socket: Arc<Socket>,
    pub since_last_borrow: Option<Duration>,
}

pub(super) struct SentCommand {
    pub leading_replies: usize,
    pub target: ReplyTarget,
}

pub(super) enum ReplyTarget {
    Single(Arc<AnswerCell>),
    /// The command is kept, in case it has to be sent to another server.
    Routed(Box<RetryableCommand>),
}

impl ReplyTarget {
    #[inline]
    pub fn complete(self, queues: &mut SlotQueues, node: &NodeAddress, outcome: Result<Reply>) {
        match self {
            ReplyTarget::Single(answer) => queues.wakers.extend(answer.set_without_waking(outcome)),
            ReplyTarget::Routed(command) => queues.complete(node, command, outcome),
        }
    }
}

pub(super) fn push_retryable(server: &mut ServerConnection<SentCommand>, command: Box<RetryableCommand>) {
    if command.ask_target.is_some() {
        server.push(&["ASKING"], None);
    }
    server.output.extend_from_slice(&command.bytes);
    let leading_replies = command.leading_replies;
    server.expect_reply(Some(SentCommand { leading_replies, target: ReplyTarget::Routed(command) }));
}

impl CommandConnection {
    pub fn open(network: &Arc<Network>, node: &Node) -> Self {
        Self {
            server: ServerConnection::open(network, node, Purpose::Commands, COMMANDS),
            borrower: None,
            last_borrowed: None,
            gathers_until: None,
            previous: None,
            first_error: None,
            is_retired: false,
            published_to: HashSet::default(),
            has_sent_last_ping: false,
            passed_on_at: None,
        }
    }

    /// A cluster's node answers a publish before it passes it on, so the next could overtake it by way of
    /// another node. Publishes therefore wait until this node has answered once more and its writes
    /// have arrived, or until it is given up on.
    pub fn retire(&mut self, queues: &mut SlotQueues) {
        if std::mem::replace(&mut self.is_retired, true) {
            return;
        }
        self.published_to.iter().for_each(|destination| queues.block(destination));
        self.server.network.reactor.schedule_now(COMMANDS);
        self.server.reply_limit =
            Some(self.server.reply_limit.map_or(LAST_REPLIES, |limit| limit.min(LAST_REPLIES)));
        self.server.restart_reply_clock();
    }

    /// Whether it is retired, and nothing has to wait for it any more.
    #[inline]
    pub fn is_finished(&mut self) -> Result<bool> {
        if !self.is_retired || !self.server.awaited.is_empty() {
            return Ok(false);
        } else if self.published_to.is_empty() {
            return Ok(true);
        } else if !std::mem::replace(&mut self.has_sent_last_ping, true) {
            self.server.push(&["PING"], None);
            return self.flush().map(|()| false);
        }
        let time = *self.passed_on_at.get_or_insert_with(|| Instant::now() + CLUSTER_LAG);
        self.server.network.reactor.schedule_at(COMMANDS, time);
        Ok(time <= Instant::now())
    }

    /// Unblocks the destinations that `retire` blocked.
    pub fn close(&mut self, queues: &mut SlotQueues) {
        self.published_to
            .iter()
            .filter(|_| self.is_retired)
            .for_each(|destination| queues.note_returned(destination));
        self.server.network.reactor.schedule_now(COMMANDS);
    }

    /// Returns whether the request is alone on the connection, and has been written.
    #[inline]
    pub fn send(
        &mut self,
        answer: &Arc<AnswerCell>,
        push: impl FnOnce(&mut ServerConnection<SentCommand>),
    ) -> bool {
        let previous = self.previous.replace(answer.clone());
        let is_alone = self.server.awaited.is_empty() && previous.is_none_or(|answer| answer.is_collected());
        self.server.renew_role();
        push(&mut self.server);
        // The background thread writes once the connection is made, or has room again.
        if !self.server.is_writable() {
            return false;
        }
        let written = if is_alone {
            self.server.flush()
        } else if self.server.unsent() >= GATHER_BYTES {
            self.flush()
        } else {
            self.gathers_until.get_or_insert_with(|| {
                let time = Instant::now() + GATHER_TIME;
                self.server.network.reactor.schedule_at(COMMANDS, time);
                time
            });
            Ok(())
        };
        // The background thread will get the same write error, and will fail or retry the requests.
        written.inspect_err(|_| self.server.network.reactor.schedule_now(COMMANDS)).is_ok() && is_alone
    }

    /// Writes what was gathered, and makes sure that someone will read the replies.
    pub fn flush(&mut self) -> Result<()> {
        self.gathers_until = None;
        self.server.flush().and_then(|()| self.watch_if_busy())
    }

    pub fn exchange(&mut self, queues: &mut SlotQueues) -> Result<()> {
        self.gathers_until.take_if(|time| *time <= Instant::now());
        self.gathers_until.inspect(|&time| self.server.network.reactor.schedule_at(COMMANDS, time));
        // Replies that came before a write failed are still good.
        let flushed = if self.gathers_until.is_none() { self.server.flush() } else { Ok(()) };
        if self.borrower.is_some() {
            return flushed.and(self.server.check_reply_clock());
        }
        let (location, was_demoted) = (self.server.location.clone(), self.server.role.is_demoted);
        let (is_cluster, mut redirect) = (self.server.is_cluster, None);
        self.server.receive(|server| {
            let flow = server.each_frame(|frame, awaited, role| {
                let outcome = frame.reply();
                if let Some(Some(SentCommand { leading_replies: left @ 1.., .. })) = awaited.front_mut() {
                    *left -= 1;
                    self.first_error = self.first_error.take().or(outcome.err());
                } else if let Some(Some(sent)) = awaited.pop_front() {
                    // The first error names the cause, while EXEC only says that there was one.
                    let outcome = self.first_error.take().map_or(outcome, Err);
                    let was_refused = outcome.as_ref().is_err_and(|error| role.note_error(error));
                    if let (ReplyTarget::Single(_), Err(error)) = (&sent.target, &outcome) {
                        redirect = Redirect::of(error, &location);
                    }
                    if let ReplyTarget::Routed(command) = &sent.target
                        && is_cluster
                        && command.is_publish
                        && self.published_to.insert(command.destination.clone())
                        && self.is_retired
                    {
                        queues.block(&command.destination);
                    }
                    match sent.target {
                        ReplyTarget::Routed(command) if role.is_demoted => {
                            queues.complete_on_demoted(&location, command, outcome, was_refused);
                        }
                        target => target.complete(queues, &location, outcome),
                    }
                }
                Ok(ControlFlow::Continue(()))
            })?;
            Ok(if server.awaited.is_empty() { ControlFlow::Break(()) } else { flow })
        })?;
        // A server with no command that says so has turned out to be a cluster's node.
        redirect.inspect(|redirect| self.server.network.follow(redirect));
        if self.server.role.is_demoted && !was_demoted {
            self.retire(queues);
        }
        flushed.and_then(|()| self.watch_if_busy())
    }

    /// The socket to sleep on, if this answer is the only one still to come. The caller is likely to
    /// wait for its next request too, so the reactor stops watching even if the answer has come.
    pub fn borrow_socket(&mut self, answer: &Arc<AnswerCell>) -> Option<BorrowedSocket> {
        let is_awaited = answer.is_awaited();
        // The answer about the server's role comes together with the one behind it.
        let ahead = usize::from(is_awaited && matches!(self.server.awaited.front(), Some(None)));
        let is_alone =
            self.borrower.is_none() && self.server.awaited.len() == ahead + usize::from(is_awaited);
        if !is_alone
            || self.server.has_buffered_input()
            || !self.server.is_writable()
            || self.server.unsent() > 0
        {
            return None;
        }
        self.server.watch(false).ok()?;
        self.borrower = is_awaited.then(|| answer.clone());
        let socket = self.server.socket().filter(|_| is_awaited)?.clone();
        let since_last_borrow = self.last_borrowed.replace(Instant::now()).map(|time| time.elapsed());
        Some(BorrowedSocket { socket, since_last_borrow })
    }

    fn watch_if_busy(&mut self) -> Result<()> {
        let is_busy = self.borrower.is_none() && !self.server.awaited.is_empty();
        if is_busy { self.server.watch(true) } else { Ok(()) }
    }
}
