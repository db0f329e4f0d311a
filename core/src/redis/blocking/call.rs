//! One blocking command, from its first attempt to its answer.

use std::{
    mem,
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::{Duration, Instant},
};

use super::pool::Pool;
use crate::{
    Error, ErrorKind, Reply, Result,
    redis::{
        answer::AnswerCell,
        command_filter::Block,
        net::{DEAD_AFTER_TICKS, Network, PING_AFTER_TICKS, Retries, ServerConnection, Token, wire},
        node::{Destination, Node, Redirect},
        routing::{self, Plan},
        settings::LONGEST_TIMEOUT,
    },
};

/// A server looks at its blocked clients' timeouts as seldom as once a second.
const LATENESS: Duration = Duration::from_secs(1);

pub(super) struct BlockingCall {
    pub answer: Arc<AnswerCell>,
    network: Arc<Network>,
    token: Token,
    bytes: Vec<u8>,
    block: Block,
    destination: Destination,
    /// The node that an `ASK` redirect named.
    ask_target: Option<Node>,
    /// `None` between attempts.
    connection: Option<ServerConnection<()>>,
    not_before: Option<Instant>,
    retries: Retries,
    has_met_a_demotion: bool,
    quiet_ticks: u32,
}

impl BlockingCall {
    pub fn new(
        network: &Arc<Network>,
        token: Token,
        words: &[Vec<u8>],
        block: Block,
        answer: Arc<AnswerCell>,
    ) -> Self {
        let mut bytes = Vec::new();
        wire::encode(&mut bytes, words);
        Self {
            answer,
            network: network.clone(),
            token,
            bytes,
            block,
            destination: if let Plan::To(destination) = routing::plan(words) {
                destination
            } else {
                Destination::Home
            },
            ask_target: None,
            connection: None,
            not_before: None,
            retries: Retries::default(),
            has_met_a_demotion: false,
            quiet_ticks: 0,
        }
    }

    pub fn connection(&self) -> Option<&ServerConnection<()>> {
        self.connection.as_ref()
    }

    /// Returns the outcome once there is one.
    pub fn advance(&mut self, pool: &mut Pool) -> Option<Result<Reply>> {
        if let Some(time) = self.not_before.filter(|&time| time > Instant::now()) {
            self.network.reactor.schedule_at(self.token, time);
            return None;
        }
        let mut connection = self.connection.take().unwrap_or_else(|| self.begin_attempt(pool));
        let outcome = match exchange(&mut connection) {
            Ok(None) if connection.is_replaced() && !connection.role.is_demoted => {
                Err(connection.replaced_error())
            }
            outcome => outcome,
        };
        let error = match outcome {
            // The server was a replica before it got the command, so it has taken nothing.
            Ok(None | Some(Err(_)))
                if connection.role.is_demoted && !mem::replace(&mut self.has_met_a_demotion, true) =>
            {
                connection.replaced_error()
            }
            Ok(None) => {
                self.connection = Some(connection);
                return None;
            }
            Ok(Some(Err(error))) if is_about_demotion(&error) => {
                return Some(Err(connection.replaced_error()));
            }
            Ok(Some(outcome)) => {
                let redirect =
                    outcome.as_ref().err().and_then(|error| Redirect::of(error, &connection.location));
                pool.give_back(connection);
                match (outcome, redirect) {
                    (Err(error), Some(redirect)) => {
                        self.follow(redirect);
                        error
                    }
                    (outcome, _) => return Some(outcome),
                }
            }
            Err(error) if connection.may_retry_after(&error) => error,
            Err(error) if error.kind() == ErrorKind::Timeout && connection.socket().is_some() => {
                return Some(Err(connection.silence_error()));
            }
            Err(error) => return Some(Err(error)),
        };
        let Some(time) = self.retries.next(&self.network.settings) else { return Some(Err(error)) };
        self.not_before = Some(time);
        self.network.reactor.schedule_at(self.token, time);
        None
    }

    fn begin_attempt(&mut self, pool: &mut Pool) -> ServerConnection<()> {
        let ask_target = self.ask_target.take();
        let node =
            ask_target.clone().unwrap_or_else(|| self.network.topology.lock().route(&self.destination));
        let mut connection = pool.take(&node, self.token);
        connection.reply_limit = match self.block {
            Block::For(time) => {
                Some(time.min(LONGEST_TIMEOUT) + LATENESS + 2 * self.network.settings.heartbeat)
            }
            Block::ForEver => None,
        };
        connection.renew_role();
        if ask_target.is_some() {
            connection.push(&["ASKING"], None);
        }
        connection.output.extend_from_slice(&self.bytes);
        connection.expect_reply(Some(()));
        self.quiet_ticks = 0;
        connection
    }

    fn follow(&mut self, redirect: Redirect) {
        self.network.follow(&redirect);
        match redirect {
            Redirect::Moved(slot, _) => self.destination = Destination::Slot(slot),
            Redirect::Ask(_, node) => self.ask_target = Some(Node::At(node)),
            Redirect::TryLater => {}
        }
    }

    /// `alive` have answered a ping since the last tick. Returns the node, if it is time to ping it.
    pub fn tick(&mut self, alive: &[Node]) -> Result<Option<&Node>> {
        let Some(connection) = self.connection.as_ref().filter(|one| one.socket().is_some()) else {
            return Ok(None);
        };
        self.quiet_ticks = if alive.contains(&connection.node) { 1 } else { self.quiet_ticks + 1 };
        if self.quiet_ticks >= DEAD_AFTER_TICKS {
            return Err(connection.silence_error());
        }
        let has_lasted = self.quiet_ticks >= PING_AFTER_TICKS;
        if has_lasted {
            // A slot that moves from here on is a new event, with its own time to settle.
            self.retries = Retries::default();
        }
        Ok(has_lasted.then_some(&connection.node))
    }
}

/// The server's reply, if it has come.
fn exchange(connection: &mut ServerConnection<()>) -> Result<Option<Result<Reply>>> {
    let mut reply = None;
    connection.flush()?;
    connection.receive(|connection| {
        let _ = connection.each_frame(|frame, awaited, role| {
            if awaited.pop_front().flatten().is_some() {
                reply = Some(frame.reply().inspect_err(|error| _ = role.note_error(error)));
            }
            Ok(Continue(()))
        })?;
        Ok(if reply.is_some() { Break(()) } else { Continue(()) })
    })?;
    Ok(reply)
}

/// `CLIENT UNBLOCK` uses the same code with another text.
fn is_about_demotion(error: &Error) -> bool {
    error.message().starts_with("UNBLOCKED force unblock")
}
