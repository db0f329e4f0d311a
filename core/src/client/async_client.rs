//! The client for async Rust.

use std::{
    future::poll_fn,
    ops::Deref,
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Instant,
};

use futures_core::Stream;

use super::{Client, EventStream, Queue, Request, SubscriberHandle, timer};
use crate::{Backlog, Event, Loan, Options, Publication, Reply, Result, Scope, Step};

/// A [`Client`] whose calls are `async fn`s. It is tied to no runtime.
///
/// A publish or a command that is dropped before it finishes is run whole, or not at all. A task that keeps
/// calling lets other tasks run, even if no call has to wait.
#[derive(Clone, Debug)]
pub struct AsyncClient(pub(super) Client);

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
        finish(|_| self.0.try_publish(&mut publication)).await
    }

    /// Runs one request.
    pub async fn run(&self, request: Request) -> Result<Reply> {
        self.pipeline([request]).await.remove(0)
    }

    /// Runs requests in order, without waiting for a server's answer between them.
    /// If it is dropped before it finishes, the first of them may have run.
    pub async fn pipeline(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Result<Reply>> {
        let (mut queue, mut replies) = (Queue::new(self.0.clone()), Vec::new());
        requests.into_iter().for_each(|request| queue.push(request, ()));
        poll_fn(|context| timer::poll_time_slice(context)).await;
        poll_fn(|context| {
            let pause = queue.advance(context.waker(), |(), reply| replies.push(reply));
            if let Some(Err(error)) =
                pause.map(|pause| timer::wake_at(Instant::now() + pause, context.waker()))
            {
                replies.extend(queue.abandon().map(|()| Err(error.clone())));
            }
            if queue.is_empty() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        replies
    }
}

async fn finish<T>(mut attempt: impl FnMut(&Waker) -> Result<Step<T>>) -> Result<T> {
    poll_fn(|context| timer::poll_time_slice(context)).await;
    let started = poll_fn(|context| match attempt(context.waker())? {
        Step::Done(value) => Poll::Ready(Result::Ok(Ok(value))),
        Step::Later(answer) => Poll::Ready(Ok(Err(answer))),
        Step::Wait(pause) => {
            timer::wake_at(Instant::now() + pause, context.waker())?;
            Poll::Pending
        }
    });
    match started.await? {
        Ok(value) => Ok(value),
        Err(answer) => {
            timer::end_time_slice();
            answer.await
        }
    }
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

    pub(super) async fn run(&self, mut request: Request) -> Result<Reply> {
        finish(|_| request.attempt(self.0.client())).await
    }
}
