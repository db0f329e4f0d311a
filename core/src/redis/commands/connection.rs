//! The connection that carries commands to one node.

use std::{
    mem,
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashSet;

use super::{command::KeptCommand, queues::CommandQueues};
use crate::{
    Error, ErrorKind, Result,
    limits::LONGEST_DURATION,
    redis::{
        answer::AnswerCell,
        command_filter::Block,
        net::{ANSWER_TIME, CLUSTER_LAG, Network, Purpose, ServerConnection, Token},
        node::{Destination, Node},
    },
    sys::{Lock, Socket},
    wait::spin::SpinPolicy,
};

const GATHER_BYTES: usize = 32 << 10;
const GATHER_TIME: Duration = Duration::from_millis(1);

pub(super) struct CommandConnection {
    pub server: ServerConnection<KeptCommand>,
    /// The request whose caller sleeps on the socket. No one else may read it meanwhile.
    pub borrower: Option<Arc<AnswerCell>>,
    spin_policy: Arc<Lock<SpinPolicy>>,
    /// When the requests that are being gathered are written at the latest.
    pub gathers_until: Option<Instant>,
    transaction: TransactionProgress,
    is_for_blocking: bool,
    /// It takes no more requests, and is closed when it has answered those that it has.
    pub is_retired: bool,
    /// The destinations of the publishes that a cluster's node has answered on this connection.
    published_to: HashSet<Destination>,
    has_sent_last_ping: bool,
    /// When those publishes have reached the other nodes. It is set once that ping is answered.
    passed_on_at: Option<Instant>,
}

/// The replies so far to the oldest request's `MULTI` and queued commands.
#[derive(Default)]
struct TransactionProgress {
    replies: usize,
    first_error: Option<Error>,
    /// The commands behind it have then run by themselves, and must not be sent again.
    is_multi_refused: bool,
}

/// A socket that a caller waits on.
pub(super) struct BorrowedSocket {
    pub socket: Arc<Socket>,
    pub spin_policy: Arc<Lock<SpinPolicy>>,
}

impl CommandConnection {
    pub fn open(network: &Arc<Network>, node: &Node, token: Token) -> Self {
        Self {
            server: ServerConnection::open(network, node, Purpose::Commands, token),
            borrower: None,
            spin_policy: Arc::default(),
            gathers_until: None,
            transaction: TransactionProgress::default(),
            is_for_blocking: false,
            is_retired: false,
            published_to: HashSet::default(),
            has_sent_last_ping: false,
            passed_on_at: None,
        }
    }

    /// Gives the server the time that a blocking command asks for, in place of the response timeout.
    pub fn allow_block(&mut self, block: Block) {
        let margin = ANSWER_TIME + 2 * self.server.network.settings.heartbeat;
        self.is_for_blocking = true;
        self.server.reply_limit = match block {
            Block::For(time) => Some(time.min(LONGEST_DURATION) + margin),
            Block::ForEver => None,
        };
    }

    /// The error for the callers, when the connection has failed with `error`.
    pub fn explain(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Timeout if self.is_retired => self.server.replaced_error(),
            ErrorKind::Timeout if self.is_for_blocking && self.server.socket().is_some() => {
                self.server.silence_error()
            }
            _ if is_unblocked_by_demotion(&error) => self.server.replaced_error(),
            _ => error,
        }
    }

    /// Whether the commands of a failed connection have had no effect, and another server may take them.
    pub fn may_retry_after(&self, error: &Error) -> bool {
        // The role is asked before the command is sent, so this server was a replica already and gave up nothing.
        self.is_for_blocking && self.server.role.is_demoted || self.server.may_retry_after(error)
    }

    /// A cluster's node answers a publish before it passes it on, so the next could overtake it by way of
    /// another node. Publishes therefore wait until this node has answered once more and its writes
    /// have arrived, or until it is given up on.
    pub fn retire(&mut self, queues: &mut CommandQueues) {
        if mem::replace(&mut self.is_retired, true) {
            return;
        }
        self.published_to.iter().for_each(|destination| queues.block(destination));
        self.server.schedule_now();
        // A blocked command's reply may never come.
        let grace = if self.is_for_blocking { Duration::ZERO } else { ANSWER_TIME };
        self.server.reply_limit = Some(self.server.reply_limit.map_or(grace, |limit| limit.min(grace)));
        self.server.restart_reply_clock();
    }

    /// Whether it is retired, and nothing has to wait for it any more.
    #[inline]
    pub fn is_finished(&mut self) -> Result<bool> {
        if !self.is_retired || !self.server.awaited.is_empty() {
            return Ok(false);
        } else if self.published_to.is_empty() {
            return Ok(true);
        } else if !mem::replace(&mut self.has_sent_last_ping, true) {
            self.server.push(&["PING"], None);
            return self.flush().map(|()| false);
        }
        let time = *self.passed_on_at.get_or_insert_with(|| Instant::now() + CLUSTER_LAG);
        self.server.schedule_at(time);
        Ok(time <= Instant::now())
    }

    /// Unblocks the destinations that `retire` blocked.
    pub fn close(&mut self, queues: &mut CommandQueues) {
        self.published_to
            .iter()
            .filter(|_| self.is_retired)
            .for_each(|destination| queues.note_returned(destination));
        self.server.schedule_now();
    }

    /// Queues a command for the next write.
    #[inline]
    pub fn push(&mut self, command: KeptCommand) {
        self.server.renew_role();
        if command.ask_target.is_some() {
            self.server.push(&["ASKING"], None);
        }
        self.server.append(&command.bytes);
        self.server.expect_reply(Some(command));
    }

    /// Returns whether the request is alone on the connection, and has been written.
    #[inline]
    pub fn send(&mut self, command: KeptCommand, queues: &CommandQueues) -> bool {
        let is_alone = self.server.awaited.is_empty() && queues.is_last_answer_collected();
        self.push(command);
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
                self.server.schedule_at(time);
                time
            });
            Ok(())
        };
        // The background thread will get the same write error, and will fail or retry the requests.
        written.inspect_err(|_| self.server.schedule_now()).is_ok() && is_alone
    }

    /// Writes what was gathered, and makes sure that someone will read the replies.
    pub fn flush(&mut self) -> Result<()> {
        self.gathers_until = None;
        self.server.flush().and_then(|()| self.watch_if_busy())
    }

    pub fn exchange(&mut self, queues: &mut CommandQueues) -> Result<()> {
        self.gathers_until.take_if(|time| *time <= Instant::now());
        self.gathers_until.inspect(|&time| self.server.schedule_at(time));
        // Replies that came before a write failed are still good.
        let flushed = if self.gathers_until.is_none() { self.server.flush() } else { Ok(()) };
        if self.borrower.is_some() {
            return flushed.and(self.server.check_reply_clock());
        }
        let (location, was_demoted) = (self.server.location.clone(), self.server.role.is_demoted);
        let is_cluster = self.server.is_cluster;
        self.server.receive(|server| {
            let flow = server.each_frame(|frame, awaited, role| {
                let reply = match frame.reply() {
                    Err(error) if is_unblocked_by_demotion(&error) => return Err(error),
                    reply => reply,
                };
                let progress = &mut self.transaction;
                if matches!(awaited.front(), Some(Some(oldest)) if progress.replies < oldest.leading_replies)
                {
                    progress.is_multi_refused |= progress.replies == 0 && reply.is_err();
                    progress.first_error = progress.first_error.take().or(reply.err());
                    progress.replies += 1;
                } else if let Some(Some(command)) = awaited.pop_front() {
                    let TransactionProgress { first_error, is_multi_refused, .. } = mem::take(progress);
                    // The first error names the cause, while EXEC only says that there was one.
                    let reply = first_error.map_or(reply, Err).inspect_err(|error| role.note_error(error));
                    if is_cluster
                        && command.is_publish
                        && self.published_to.insert(command.destination.clone())
                        && self.is_retired
                    {
                        queues.block(&command.destination);
                    }
                    if is_multi_refused {
                        queues.finish(command, reply);
                    } else {
                        queues.on_reply(&location, role, command, reply);
                    }
                }
                Ok(ControlFlow::Continue(()))
            })?;
            if let Some(&Some(KeptCommand { room: Some(room), .. })) = server.awaited.front() {
                server.input.limit_frame(room);
            }
            Ok(if server.awaited.is_empty() { ControlFlow::Break(()) } else { flow })
        })?;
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
        Some(BorrowedSocket { socket, spin_policy: self.spin_policy.clone() })
    }

    fn watch_if_busy(&mut self) -> Result<()> {
        let is_busy = self.borrower.is_none() && !self.server.awaited.is_empty();
        if is_busy { self.server.watch(true) } else { Ok(()) }
    }
}

/// `CLIENT UNBLOCK` uses the same code with another text.
fn is_unblocked_by_demotion(error: &Error) -> bool {
    error.message().starts_with("UNBLOCKED force unblock")
}
