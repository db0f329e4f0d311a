//! An operation in the hands of a binding, which polls it from an event loop or blocks on it.

use std::{
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::poller::{Watch, poll_watched};
use crate::{Client, Pending, Result, wait};

/// Dropping it cancels the operation.
pub struct Task<T> {
    client: Client,
    operation: Pending<T>,
}

/// What [`Task::advance`] found.
#[derive(Debug)]
pub enum Progress<T> {
    /// The task is not to be polled again.
    Done(Result<T>),
    /// Poll again when the watch is due, or after this time.
    Waiting(Option<Duration>),
}

impl<T: Send + 'static> Task<T> {
    /// `operation` must wait only for `client`'s bus. Nothing happens until the first poll.
    pub fn new(client: Client, operation: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self { client, operation: Pending::new(operation) }
    }

    /// Converts the result.
    pub fn map<U: Send + 'static>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Task<U> {
        Task::new(self.client, async { self.operation.await.map(convert) })
    }

    /// Does at once what needs no waiting, so that it comes before the caller's next call.
    pub fn started(mut self) -> Self {
        match self.advance(None) {
            Progress::Done(outcome) => Self::new(self.client, async { outcome }),
            Progress::Waiting(_) => self,
        }
    }

    /// Polls it for a caller that goes on to [`Task::advance`] at once, so that no other thread has to read the bus.
    pub fn try_now(&mut self) -> Poll<Result<T>> {
        wait::poll_for_loop(Waker::noop(), || true, |context| Pin::new(&mut self.operation).poll(context)).0
    }

    /// Never blocks. Without a watch, nothing says when to poll again.
    pub fn advance(&mut self, watch: Option<&Watch>) -> Progress<T> {
        match poll_watched(watch, &self.client, |context| Pin::new(&mut self.operation).poll(context)) {
            (Poll::Ready(outcome), _) => Progress::Done(outcome),
            (Poll::Pending, pause) => Progress::Waiting(pause),
        }
    }

    /// See [`Pending::wait_for`].
    pub fn wait_for(&mut self, timeout: Option<Duration>) -> Option<Result<T>> {
        self.operation.wait_for(timeout)
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.operation).poll(context)
    }
}

impl Client {
    /// If it `may_block`, [`Client::end_waits`] ends it.
    pub(crate) fn task<T: Send + 'static>(
        &self,
        may_block: bool,
        operation: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Task<T> {
        match may_block {
            true => Task::new(self.clone(), self.unless_closed(operation)),
            false => Task::new(self.clone(), operation),
        }
    }
}

debug_as_name!(Task<T>);
