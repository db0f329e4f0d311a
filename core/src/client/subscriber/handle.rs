//! Changes a subscriber's subscriptions, from any thread.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::subscriptions::Subscriptions;
use crate::{
    Client, Error, ErrorKind, Result, Scope, Step,
    broker::MailboxId,
    bus::Bus,
    limits,
    sys::{ForkSafeMutex, Generation, Lock, PerProcess},
    wait::spin::SpinPolicy,
};

/// The part of a [`Subscriber`](crate::Subscriber) that other threads may use while one reads.
///
/// Once a subscribe call returns, every later publish counts it and reaches it. Each name is also
/// confirmed by an [`Event`] in the subscriber's stream.
#[derive(Clone)]
pub struct SubscriberHandle(Arc<SubscriberState>);

struct SubscriberState {
    client: Client,
    subscriptions: Arc<ForkSafeMutex<Subscriptions>>,
    open: PerProcess<OpenMailbox>,
    is_closed: AtomicBool,
    is_interrupted: AtomicBool,
}

/// The subscriber's mailbox in this process.
pub(crate) struct OpenMailbox {
    pub bus: Arc<dyn Bus>,
    pub mailbox: MailboxId,
    pub generation: Generation,
    pub spin_policy: Lock<SpinPolicy>,
    /// Keeps changes in the same order in the subscriptions and on the bus.
    changing: Lock<()>,
}

impl OpenMailbox {
    fn close(&self, subscriptions: &ForkSafeMutex<Subscriptions>) {
        let _changing = self.changing.lock();
        self.bus.close(
            self.mailbox,
            &subscriptions.with(|subscriptions| subscriptions.as_changes(self.mailbox, false)),
        );
    }
}

impl SubscriberHandle {
    pub(crate) fn new(client: Client) -> Self {
        Self(Arc::new(SubscriberState {
            client,
            subscriptions: Arc::default(),
            open: PerProcess::new(),
            is_closed: AtomicBool::new(false),
            is_interrupted: AtomicBool::new(false),
        }))
    }

    #[inline]
    pub(crate) fn open(&self) -> Result<&OpenMailbox> {
        self.0.open.get().map_or_else(|| self.open_mailbox(), Ok)
    }

    /// `None` in a forked child that has not used it.
    pub(crate) fn opened_here(&self) -> Option<&OpenMailbox> {
        self.0.open.get()
    }

    /// Opens the mailbox. In a forked child it also takes up the parent's subscriptions.
    #[cold]
    fn open_mailbox(&self) -> Result<&OpenMailbox> {
        static ONE_AT_A_TIME: PerProcess<Lock<()>> = PerProcess::new();
        let _only_one = ONE_AT_A_TIME.get_or_default().lock();
        self.0.open.get_or_make(|inherited| {
            self.check_open()?;
            let bus = self.0.client.bus()?.clone();
            let options = self.0.client.options();
            let mailbox = bus.broker().lock().open(options.mailbox_limit, options.pacing);
            options.keep_latest.inspect(|&depth| bus.broker().lock().keep_latest(mailbox, depth));
            let open = OpenMailbox {
                bus,
                mailbox,
                generation: Generation::now(),
                spin_policy: Lock::default(),
                changing: Lock::default(),
            };
            if let Some(inherited) = inherited {
                self.resume(inherited, &open).inspect_err(|_| open.close(&self.0.subscriptions))?;
            }
            Ok(open)
        })
    }

    /// The parent reads the messages that were queued at the fork, so the child reports a gap.
    fn resume(&self, inherited: &OpenMailbox, own: &OpenMailbox) -> Result<()> {
        let mut broker = own.bus.broker().lock();
        // A broker that was locked at the fork may be half changed, and is left alone.
        if let Some(mut parents) = inherited.bus.broker().try_lock() {
            parents.answers(inherited.mailbox).for_each(|answer| broker.notify(own.mailbox, answer));
        }
        drop(broker);
        let subscriptions =
            self.0.subscriptions.with(|subscriptions| subscriptions.as_changes(own.mailbox, true));
        if subscriptions.is_empty() { Ok(()) } else { own.bus.restore(own.mailbox, &subscriptions) }
    }

    fn check_open(&self) -> Result<()> {
        if self.0.is_closed.load(SeqCst) { Err(Error::closed()) } else { Ok(()) }
    }

    /// The client that made this subscriber.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// The names held in one scope, whether or not their confirmations have been read.
    pub fn subscriptions(&self, scope: Scope) -> Vec<Vec<u8>> {
        let names = self.0.subscriptions.with(|subscriptions| subscriptions.names(scope));
        names.iter().map(|name| name.to_vec()).collect()
    }

    /// Whether any subscription is held.
    pub fn is_subscribed(&self) -> bool {
        self.0
            .subscriptions
            .with(|subscriptions| Scope::ALL.iter().any(|&scope| subscriptions.count(scope) > 0))
    }

    /// Makes the [`receive`](crate::Subscriber::receive) that is blocked, or else the next to
    /// block, fail with [`ErrorKind::Interrupted`]. Any [`Idle`](super::Idle) wait ends too.
    pub fn interrupt(&self) {
        self.0.is_interrupted.store(true, SeqCst);
        if let Some(open) = self.0.open.get() {
            open.bus.broker().lock().wake_waiters(open.mailbox);
        }
    }

    pub(crate) fn check_interrupt(&self) -> Result<()> {
        match self.0.is_interrupted.load(SeqCst) && self.0.is_interrupted.swap(false, SeqCst) {
            true => Err(Error::new(ErrorKind::Interrupted, "the receive was interrupted")),
            false => Ok(()),
        }
    }

    /// Ends all subscriptions and drops what is queued. Reads fail with [`ErrorKind::Closed`]
    /// once the few events already handed to the subscriber are used up.
    pub fn close(&self) {
        if self.0.is_closed.swap(true, SeqCst) {
            return;
        }
        if let Some(open) = self.0.open.get() {
            open.close(&self.0.subscriptions);
        }
        self.0.subscriptions.with(|subscriptions| *subscriptions = Subscriptions::default());
    }

    /// Starts a change, whose result is the count in its last confirmation.
    pub(crate) fn start_change(
        &self,
        scope: Scope,
        subscribing: bool,
        names: Vec<Arc<[u8]>>,
    ) -> Result<Step<u64>> {
        if subscribing && names.is_empty() {
            return Err(crate::commands::syntax::wrong_arity(scope.subscribe_word().as_bytes()));
        }
        names.iter().try_for_each(|name| limits::check_name(scope, name))?;
        let open = self.open()?;
        let _changing = open.changing.lock();
        self.check_open()?;
        let mut change = self
            .0
            .subscriptions
            .with(|subscriptions| subscriptions.change(open.mailbox, scope, subscribing, names));
        let count = change.confirmations.last().map_or(0, |(_, count)| *count);
        if subscribing {
            let subscriptions = self.0.subscriptions.clone();
            change.on_refusal = Some(Arc::new(move |change| {
                subscriptions.with(|subscriptions| subscriptions.forget(change))
            }));
        }
        Ok(open.bus.change(&change).inspect_err(|_| change.take_back())?.map(move |()| count))
    }

    pub(crate) fn start_ping(&self, data: &[u8]) -> Result<Step<()>> {
        limits::check_payload(data)?;
        self.check_open()?;
        let open = self.open()?;
        open.bus.ping(open.mailbox, data)
    }
}

debug_as_name!(SubscriberHandle);
