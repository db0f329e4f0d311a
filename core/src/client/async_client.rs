//! The client for async Rust.

use std::{
    future::poll_fn,
    ops::Deref,
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::Stream;

use super::{Client, EventStream, Request, SubscriberHandle};
use crate::{Backlog, Event, Loan, Options, Publication, Reply, Result, Scope, step, wait};

/// A [`Client`] whose calls are `async fn`s. It is tied to no runtime.
///
/// A publish or a command that is dropped before it finishes is run whole, or not at all. A task that keeps
/// calling lets other tasks run, even if no call has to wait.
#[derive(Clone, Debug)]
pub struct AsyncClient(pub(crate) Client);

impl From<Client> for AsyncClient {
    fn from(client: Client) -> Self {
        Self(client)
    }
}

impl AsyncClient {
    /// See [`Client::connect`].
    pub async fn connect(address: &str) -> Result<Self> {
        Client::connect(address).map(Self)
    }

    /// See [`Client::connect_with`].
    pub async fn connect_with(address: &str, options: Options) -> Result<Self> {
        Client::connect_with(address, options).map(Self)
    }

    /// The address in use, without any password.
    pub fn address(&self) -> String {
        self.0.address()
    }

    /// Whether the bus is `memory://` or `local://`, rather than a server.
    pub fn is_embedded(&self) -> bool {
        self.0.is_embedded()
    }

    /// The settings in use.
    pub fn options(&self) -> &Options {
        self.0.options()
    }

    /// Makes a subscriber with no subscriptions.
    pub async fn subscriber(&self) -> Result<AsyncSubscriber> {
        let events = self.0.subscriber()?.into_stream();
        Ok(AsyncSubscriber { handle: AsyncSubscriberHandle(events.handle()), events })
    }

    /// Publishes to a channel and returns the number of deliveries.
    pub async fn publish(&self, channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<u64> {
        self.send(Publication::new(channel.as_ref(), data.as_ref(), false)).await
    }

    /// Like [`AsyncClient::publish`], to a shard channel.
    pub async fn spublish(&self, channel: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> Result<u64> {
        self.send(Publication::new(channel.as_ref(), data.as_ref(), true)).await
    }

    /// See [`Client::loan`].
    pub fn loan(&self, length: usize) -> Result<Loan> {
        self.0.loan(length)
    }

    /// Like [`AsyncClient::publish`], with no copy where the bus allows.
    pub async fn publish_loan(&self, channel: impl AsRef<[u8]>, loan: Loan) -> Result<u64> {
        self.send(Publication::loaned(channel.as_ref(), &loan, false)).await
    }

    /// Like [`AsyncClient::publish`], for any kind of message.
    pub async fn send(&self, mut publication: Publication<'_>) -> Result<u64> {
        take_turns().await;
        step::finish(|| self.0.try_publish(&mut publication)).await
    }

    /// Runs one request.
    pub async fn run(&self, request: Request) -> Result<Reply> {
        take_turns().await;
        request.finish(&self.0).await
    }

    /// Runs requests in order, without waiting for a server's answer between them.
    /// If it is dropped before it finishes, the first of them may have run.
    pub async fn pipeline(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Result<Reply>> {
        let replies = self.0.run_pipeline(requests);
        take_turns().await;
        replies.await
    }
}

async fn take_turns() {
    poll_fn(|context| wait::poll_time_slice(context)).await;
}

/// A [`Stream`] of events, as [`EventStream`] is. It dereferences to an [`AsyncSubscriberHandle`],
/// which has `subscribe` and its kin. Dropping it unsubscribes.
#[derive(Debug)]
pub struct AsyncSubscriber {
    handle: AsyncSubscriberHandle,
    events: EventStream,
}

impl AsyncSubscriber {
    /// A handle for other tasks to subscribe or close with.
    pub fn handle(&self) -> AsyncSubscriberHandle {
        self.handle.clone()
    }

    /// The next event, or `None` once the subscriber is closed. Dropping the call loses nothing.
    pub async fn receive(&mut self) -> Option<Result<Event>> {
        poll_fn(|context| Pin::new(&mut self.events).poll_next(context)).await
    }

    /// What has been published to this subscriber and not yet read.
    pub fn backlog(&self) -> Result<Backlog> {
        self.events.backlog()
    }
}

impl Stream for AsyncSubscriber {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Pin::new(&mut self.events).poll_next(context)
    }
}

impl Deref for AsyncSubscriber {
    type Target = AsyncSubscriberHandle;

    fn deref(&self) -> &AsyncSubscriberHandle {
        &self.handle
    }
}

/// A [`SubscriberHandle`] whose calls are `async fn`s.
#[derive(Clone, Debug)]
pub struct AsyncSubscriberHandle(pub(super) SubscriberHandle);

impl AsyncSubscriberHandle {
    /// See [`SubscriberHandle::subscriptions`].
    pub fn subscriptions(&self, scope: Scope) -> Vec<Vec<u8>> {
        self.0.subscriptions(scope)
    }

    /// Whether any subscription is held.
    pub fn is_subscribed(&self) -> bool {
        self.0.is_subscribed()
    }

    /// See [`SubscriberHandle::close`].
    pub fn close(&self) {
        self.0.close();
    }

    pub(super) async fn run(&self, request: Request) -> Result<Reply> {
        take_turns().await;
        request.finish(self.0.client()).await
    }
}
