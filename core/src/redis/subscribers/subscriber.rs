//! One subscriber's connections: sends its commands, and routes the replies and messages.

use std::{
    collections::VecDeque,
    mem,
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    time::Instant,
};

use super::{
    departure::Departure,
    key_events::is_key_event,
    operations::Operations,
    subscriptions::{NodeCommand, SubscriptionKey, Subscriptions},
};
use crate::{
    Error, ErrorKind, Message, Reply, Result, Scope,
    broker::{Broker, Change, MailboxId, SharedBroker, pacing},
    redis::{
        answer::AnswerCell,
        net::{Network, Purpose, ServerConnection, Token, wire::Frame},
        node::{Node, NodeAddress, Redirect},
    },
};

type AwaitedCommands = VecDeque<Option<NodeCommand>>;

pub struct ServerSubscriber {
    connections: Vec<ServerConnection<NodeCommand>>,
    departures: Vec<Departure>,
    network: Arc<Network>,
    mailbox: MailboxId,
    token: Token,
    subscriptions: Subscriptions,
    pub operations: Operations,
}

impl ServerSubscriber {
    pub(super) fn new(network: &Arc<Network>, mailbox: MailboxId, token: Token) -> Self {
        let (subscriptions, operations) = (Subscriptions::new(network.clone()), Operations::new(mailbox));
        Self {
            connections: Vec::new(),
            departures: Vec::new(),
            network: network.clone(),
            mailbox,
            token,
            subscriptions,
            operations,
        }
    }

    /// Takes up the subscriptions that a forked child inherits, as if its connection had broken.
    pub fn restore(&mut self, change: &Change) {
        for name in change.names.iter().cloned() {
            self.subscriptions.inherit(&SubscriptionKey::new(change.scope, name));
        }
    }

    pub fn advance(&mut self, broker: &SharedBroker) {
        if !self.departures.is_empty() {
            self.retry_after_departures();
        }
        self.send_commands();
        self.for_each_connection(broker, |connection, subscriber| {
            // Messages that came before a write failed are still good.
            let flushed = connection.flush();
            let received =
                connection.receive(|connection| subscriber.handle_frames(connection, &mut broker.lock()));
            received.and(flushed)
        });
    }

    /// Leaves the servers that have been replaced, and has the others say whether they have.
    pub fn reroute(&mut self) {
        let replaced: Vec<_> =
            self.connections.extract_if(.., |connection| connection.is_replaced()).collect();
        for mut connection in replaced {
            let error = connection.replaced_error();
            self.on_disconnect(&mut connection, &error);
            self.departures.extend(connection.is_cluster.then(|| Departure::begin(connection)));
        }
        self.connections.iter_mut().for_each(ServerConnection::ask_for_role);
        self.retry_after_departures();
        self.network.reactor.schedule_now(self.token);
    }

    fn retry_after_departures(&mut self) {
        self.departures.retain_mut(|departure| !departure.is_over());
        self.subscriptions.is_departing = !self.departures.is_empty();
        match self.departures.iter().map(|departure| departure.deadline).max() {
            Some(deadline) => {
                self.subscriptions.retry_at = Some(deadline);
                self.network.reactor.schedule_at(self.token, deadline);
            }
            None => self.subscriptions.retry_now(),
        }
    }

    pub fn tick(&mut self, broker: &SharedBroker) {
        self.for_each_connection(broker, |connection, _| connection.tick());
    }

    fn send_commands(&mut self) {
        let Self { connections, network, token, subscriptions, operations, .. } = self;
        let open = |node: &Node| ServerConnection::open(network, node, Purpose::Subscriptions, *token);
        let send = |connections: &mut Vec<ServerConnection<_>>, subscriptions: &mut Subscriptions| {
            for (node, command) in subscriptions.commands.drain(..) {
                let found = connections.iter().position(|connection| connection.node == node);
                let index = found.unwrap_or_else(|| {
                    connections.push(open(&node));
                    connections.len() - 1
                });
                push(&mut connections[index], command);
            }
        };
        operations.start(
            subscriptions,
            network.settings.connect_timeout,
            |subscriptions, needs_connection| {
                send(connections, subscriptions);
                if connections.is_empty() && needs_connection {
                    connections.push(open(&Node::Home));
                }
                let pongs: Vec<_> = connections.iter().map(|_| AnswerCell::new()).collect();
                for (connection, pong) in connections.iter_mut().zip(&pongs) {
                    push(connection, NodeCommand::Ping(pong.clone()));
                }
                pongs
            },
        );
        subscriptions.spread_key_events();
        send(connections, subscriptions);
    }

    /// Drops each connection for which `work` fails, reports finished operations and schedules the next run.
    fn for_each_connection(
        &mut self,
        broker: &SharedBroker,
        mut work: impl FnMut(&mut ServerConnection<NodeCommand>, &mut Self) -> Result<()>,
    ) {
        let mut connections = mem::take(&mut self.connections);
        connections.retain_mut(|connection| {
            work(connection, self).map_err(|error| self.on_disconnect(connection, &error)).is_ok()
        });
        self.connections = connections;
        let Self { connections, network, mailbox, token, subscriptions, operations, .. } = self;
        let next_timer = subscriptions.run_timers();
        if operations.any_started()
            || subscriptions.has_unreported_gap
            || subscriptions.unreported_denial.is_some()
        {
            let mut broker = broker.lock();
            operations.finish(subscriptions, &mut broker);
            // Subscriptions that come back together share one report.
            if connections.iter().all(|one| one.awaited.is_empty() || one.socket().is_none()) {
                operations.report_gap(subscriptions, &mut broker);
                subscriptions
                    .unreported_denial
                    .take()
                    .into_iter()
                    .for_each(|denial| broker.fail(*mailbox, denial));
            }
        }
        if operations.can_start() || !subscriptions.commands.is_empty() {
            network.reactor.schedule_now(*token);
        } else if let Some(time) = next_timer {
            network.reactor.schedule_at(*token, time);
        }
    }

    fn on_disconnect(&mut self, connection: &mut ServerConnection<NodeCommand>, error: &Error) {
        // Subscribing again is harmless. It may help if the connection had worked, or after a failover.
        let may_retry = match (error.kind(), connection.socket()) {
            (ErrorKind::Connection, Some(_)) => true,
            (ErrorKind::Connection | ErrorKind::Timeout, _) => self.network.topology.lock().can_fail_over(),
            _ => false,
        };
        self.subscriptions.on_disconnect(&connection.node, error, may_retry);
        for command in connection.awaited.drain(..) {
            if let Some(NodeCommand::Ping(pong)) = command {
                pong.set(Err(error.clone()));
            }
        }
    }

    fn handle_frames(
        &mut self,
        connection: &mut ServerConnection<NodeCommand>,
        broker: &mut Broker,
    ) -> Result<ControlFlow<()>> {
        let (node, location) = (connection.node.clone(), connection.location.clone());
        connection.each_frame(|frame, awaited, _| {
            let mut strings = frame.strings();
            let (word, first, second) = (strings.next().unwrap_or_default(), strings.next(), strings.next());
            let (scope, name, channel, data) = match (word, first, second, strings.next()) {
                (b"message", Some(channel), Some(data), _) => (Scope::Channel, channel, channel, data),
                (b"smessage", Some(channel), Some(data), _) => (Scope::Shard, channel, channel, data),
                (b"pmessage", Some(pattern), Some(channel), Some(data)) => {
                    (Scope::Pattern, pattern, channel, data)
                }
                _ => {
                    self.take_reply(&node, &location, frame, awaited)?;
                    self.operations.finish(&mut self.subscriptions, broker);
                    return Ok(Continue(()));
                }
            };
            // The home node brings whatever was published, so a copy of a subscription is only for key events.
            let mut is_copy = false;
            if let (Node::At(primary), false) = (&node, scope == Scope::Shard) {
                is_copy = is_key_event(channel) && self.subscriptions.has_copy(primary, scope, name);
                if !is_copy {
                    return Ok(Continue(()));
                }
            }
            // Only while subscriptions are changing can a message be for one that is not confirmed.
            let mut pattern = None;
            let is_changing = self.operations.any_started()
                || !self.subscriptions.commands.is_empty()
                || !awaited.is_empty();
            if scope == Scope::Pattern || is_changing || is_copy {
                let Some((name, _)) =
                    self.subscriptions.get(scope, name).filter(|(_, state)| state.is_confirmed)
                else {
                    return Ok(Continue(()));
                };
                pattern = (scope == Scope::Pattern).then(|| name.clone());
            }
            self.operations.report_gap(&mut self.subscriptions, broker);
            let message = Message { channel, data, pattern: None, sharded: scope == Scope::Shard };
            if broker.deliver_to(self.mailbox, &message, pattern.as_ref()) {
                return Ok(Continue(()));
            }
            self.network.reactor.schedule_at(self.token, Instant::now() + pacing::PAUSE);
            Ok(Break(()))
        })
    }

    /// Fails if the reply does not match the oldest request. Reconnecting puts the two back in step.
    fn take_reply(
        &mut self,
        node: &Node,
        location: &NodeAddress,
        frame: Frame<'_>,
        awaited: &mut AwaitedCommands,
    ) -> Result<()> {
        let mut strings = frame.strings();
        let (word, name) = (strings.next().unwrap_or_default(), strings.next().unwrap_or_default());
        let outcome = if word.is_empty() { frame.reply() } else { Ok(Reply::Nil) };
        let redirect = outcome.as_ref().err().and_then(|error| Redirect::of(error, location));
        let is_about = |command: &NodeCommand, key: &SubscriptionKey| {
            word == command.words().0.as_bytes() && *name == *key.name
        };
        match (awaited.front().map(Option::as_ref), outcome) {
            (Some(Some(command @ NodeCommand::Subscribe(key, attempt))), outcome)
                if outcome.is_err() || is_about(command, key) =>
            {
                redirect.as_ref().inspect(|redirect| self.network.follow(redirect));
                let outcome =
                    outcome.map(drop).map_err(|error| (redirect.is_some() || error.is_passing(), error));
                self.subscriptions.on_subscribe_reply(key, *attempt, outcome);
            }
            (Some(Some(command @ NodeCommand::Unsubscribe(key))), _)
                if redirect.is_some() || is_about(command, key) =>
            {
                self.subscriptions.on_unsubscribe_reply(key);
            }
            (Some(Some(NodeCommand::Unsubscribe(key))), Err(error))
                if error.is_passing() && self.subscriptions.retry_unsubscribe(key) => {}
            // The server unsubscribes us when a slot moves. If that crossed our own `SUNSUBSCRIBE`, it was
            // taken for the reply, and the real reply is the redirect that is skipped below.
            _ if word == b"sunsubscribe" => {
                self.subscriptions.on_slot_moved(name, node);
                // A node that was demoted would take the subscription back, so it has to be found out.
                self.network.follow(&Redirect::TryLater);
                return Ok(());
            }
            _ if redirect.is_some() => return Ok(()),
            (Some(Some(NodeCommand::Ping(pong))), outcome) if matches!(word, b"" | b"pong") => {
                // A passing error marks the same place in the stream, and shows as well that the link works.
                pong.set(
                    outcome.or_else(|error| if error.is_passing() { Ok(Reply::Nil) } else { Err(error) }),
                )
            }
            (Some(None), _) if matches!(word, b"" | b"pong") => {}
            (_, outcome) => {
                let cause = outcome.as_ref().err().map_or("a reply that was not asked for", Error::message);
                let text = format!("dropped the connection to {location}: {cause}");
                return Err(Error::new(ErrorKind::Connection, text));
            }
        }
        awaited.pop_front();
        Ok(())
    }
}

fn push(connection: &mut ServerConnection<NodeCommand>, command: NodeCommand) {
    match command.words() {
        (word, Some(name)) => connection.push(&[word.as_bytes(), &name], Some(command)),
        (word, None) => connection.push(&[word], Some(command)),
    }
}
