//! `redis://` and related schemes: a bus on a Redis or Valkey server, alone, behind Sentinels or in a cluster.
//!
//! All [`commands`] share one pipelined connection to each node. Each of the [`subscribers`] has connections
//! of its own, so that the server's counts are the true ones, and so has each blocking command. Callers
//! that wait read the sockets themselves. One background thread, started at the first use, does the I/O when
//! no caller is waiting (see `net::polling`).
//!
//! The [`topology`] says where each request goes. For a cluster, for Sentinels, and for an address that leads
//! to a replica, one more thread keeps it up to date (see `net::monitor`).
//!
//! The `redis` crate decodes replies and hashes slots, but the sockets are ours: its connections
//! can neither be closed in a forked child, nor stop reading for a slow subscriber, nor be read by
//! the thread that waits.
//!
//! Locks are taken in this order: blocking calls, commands or subscribers, broker, topology or timers.

mod answer;
mod command_filter;
mod commands;
mod engine;
mod layout;
mod net;
mod node;
mod routing;
mod settings;
mod subscribers;
mod tls;
mod topology;

use std::{future::poll_fn, sync::Arc};

use self::{
    command_filter::Block,
    commands::{Outgoing, pending},
    engine::{Engine, EngineThread},
    settings::ServerSettings,
    subscribers::OperationKind,
};
use crate::{
    Options, Pending, Publication, Reply, Result, Step,
    broker::{Change, MailboxId, SharedBroker, pacing},
    bus::{Bell, Bus, Feed, Pull, Reusable},
    commands::Call,
    limits,
    sys::PerProcess,
    wait::Source,
};

pub(crate) struct RedisBus {
    settings: Arc<ServerSettings>,
    broker: Arc<SharedBroker>,
    thread: PerProcess<EngineThread>,
}

impl RedisBus {
    /// Checks the settings without connecting.
    pub fn new(url: &str, options: &Options) -> Result<Self> {
        let settings = Arc::new(ServerSettings::new(url, options)?);
        Ok(Self { settings, broker: Arc::default(), thread: PerProcess::new() })
    }

    #[inline]
    fn engine(&self) -> Result<&Engine> {
        let thread =
            self.thread.get_or_make(|_| EngineThread::start(self.settings.clone(), self.broker.clone()))?;
        Ok(&thread.engine)
    }

    /// Sends a command, unless the server is too far behind with those before it.
    fn try_submit<T: 'static>(&self, outgoing: Outgoing<'_>, convert: fn(Reply) -> T) -> Result<Step<T>> {
        limits::check_memory(outgoing.size())?;
        if outgoing.needs_own_connection() {
            let block = self.settings.response_timeout.map_or(Block::ForEver, Block::For);
            return Ok(Step::Later(self.engine()?.blocking.start(outgoing, block)).map(convert));
        }
        let shared = &self.engine()?.commands;
        let submitted = shared.with(|commands| (!commands.is_congested()).then(|| commands.submit(outgoing)));
        Ok(submitted.map_or(Step::Wait(pacing::PAUSE), |sent| Step::Later(pending(shared, sent, convert))))
    }

    fn start_operation(&self, mailbox: MailboxId, kind: OperationKind) -> Result<Step<()>> {
        let Engine { network, broker, subscribers, .. } = self.engine()?;
        let answer = subscribers.lock().subscriber(network, broker, mailbox)?.operations.push(kind);
        let pending = Pending::new(poll_fn(move |context| answer.poll(context.waker()).map_ok(drop)));
        Ok(Step::Later(pending.read_by(network.clone())))
    }
}

impl Bus for RedisBus {
    fn broker(&self) -> &SharedBroker {
        &self.broker
    }

    fn try_publish(&self, publication: &mut Publication<'_>) -> Result<Step<u64>> {
        self.try_submit(Outgoing::Publish(publication), |reply| reply.last_count())
    }

    fn change(&self, change: &Change) -> Result<Step<()>> {
        self.start_operation(change.mailbox, OperationKind::Change(change.clone()))
    }

    /// The gap is reported once the subscriptions are back.
    fn restore(&self, _mailbox: MailboxId, subscriptions: &[Change]) -> Result<()> {
        let Engine { network, broker, subscribers, .. } = self.engine()?;
        for change in subscriptions {
            subscribers.lock().subscriber(network, broker, change.mailbox)?.restore(change);
        }
        Ok(())
    }

    fn execute(&self, call: &mut Call, _options: &Options) -> Result<Step<Reply>> {
        if let Some(block) = command_filter::check(call, false)? {
            limits::check_memory(Outgoing::Command(call).size())?;
            return Ok(Step::Later(self.engine()?.blocking.start(Outgoing::Command(call), block)));
        }
        self.try_submit(Outgoing::Command(call), |reply| reply)
    }

    fn transact(&self, calls: &[Call]) -> Option<Result<Step<Reply>>> {
        let checked = calls.iter().try_for_each(|call| command_filter::check(call, true).map(drop));
        Some(checked.and_then(|()| self.try_submit(Outgoing::Transaction(calls), |reply| reply)))
    }

    fn ping(&self, mailbox: MailboxId, data: &[u8]) -> Result<Step<()>> {
        self.start_operation(mailbox, OperationKind::Ping(data.to_vec()))
    }

    /// The subscriptions end with their connections.
    fn close(&self, mailbox: MailboxId, _unsubscriptions: &[Change]) {
        self.broker.lock().close(mailbox);
        if let Some(thread) = self.thread.get() {
            thread.engine.subscribers.lock().close(mailbox);
        }
    }

    fn feed(&self) -> Option<&dyn Feed> {
        Some(self)
    }
}

impl Reusable for RedisBus {
    fn suspend(&self) -> bool {
        self.thread.get().inspect(|thread| thread.suspend());
        true
    }

    fn resume(&self) -> bool {
        self.thread.get().is_none_or(EngineThread::resume)
    }

    fn has_its_descriptors(&self) -> bool {
        self.thread.get().is_none_or(|thread| thread.engine.has_its_descriptors())
    }

    fn stop(&self) {
        self.thread.get().inspect(|thread| thread.stop());
    }
}

impl Feed for RedisBus {
    fn pull(&self, how_much: Pull) -> Result<bool> {
        let is_needless = matches!(how_much, Pull::For(mailbox) if self.broker.lock().is_readable(mailbox));
        Ok(!is_needless && self.thread.get().is_some_and(|thread| thread.engine.pull()))
    }

    fn bell(&self) -> Option<Arc<Bell>> {
        self.thread.get().map(|thread| thread.engine.network.reactor.bell.clone())
    }

    fn pull_in_background(&self) {
        self.thread.get().inspect(|thread| thread.engine.network.read_in_background());
    }
}
