//! A responder's requests or a watcher's changes, as Rust's blocking and async clients give them.

use std::{
    future::poll_fn,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::Stream;

use crate::{
    Error, ErrorKind, Result,
    client::drivers::{Items, Task},
    sys::Deadline,
    wait,
};

/// As an [`Iterator`] it blocks, and ends when it is closed. After an error it goes on.
/// Threads may share one by reference, and each item goes to one of them. Dropping it closes it.
pub struct Receiver<T: Send + 'static>(Items<Result<T>>);

impl<T: Send> Receiver<T> {
    pub(super) fn begin(items: Items<Result<T>>) -> Result<Self> {
        wait::block_on(items.begin()).map(|()| Self(items))
    }

    /// The next item, or `None` once `timeout` has passed. `None` as the timeout waits for ever.
    /// It fails with [`ErrorKind::Closed`] once this is closed.
    pub fn receive(&self, timeout: Option<Duration>) -> Result<Option<T>> {
        let deadline = Deadline::after(timeout);
        loop {
            if let Some(item) = self.0.take() {
                return item.map(Some);
            }
            match wait::block_on(wait::until(deadline, self.0.wait()))? {
                Some(true) => {}
                Some(false) => return Err(Error::new(ErrorKind::Closed, "the receiver is closed")),
                None => return Ok(None),
            }
        }
    }

    /// Ends every wait. A responder passes the requests that it has not given out to the others.
    pub fn close(&self) {
        self.0.close_in_time();
    }
}

impl<T: Send> Iterator for &Receiver<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        match self.receive(None) {
            Err(error) if error.kind() == ErrorKind::Closed => None,
            received => received.transpose(),
        }
    }
}

impl<T: Send> Iterator for Receiver<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        (&*self).next()
    }
}

impl<T: Send> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.close();
    }
}

/// A [`Receiver`] as a [`Stream`] of `U` that is tied to no runtime. Dropping a read that has not finished loses nothing.
pub struct ReceiverStream<T: 'static, U = T> {
    items: Items<Result<T>>,
    wait: Option<Task<bool>>,
    gives: PhantomData<fn() -> U>,
}

impl<T: Send, U: From<T>> ReceiverStream<T, U> {
    pub(super) async fn begin(items: Items<Result<T>>) -> Result<Self> {
        items.begin().await.map(|()| Self { items, wait: None, gives: PhantomData })
    }

    /// The next item.
    pub async fn receive(&mut self) -> Option<Result<U>> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }

    /// See [`Receiver::close`]. Dropping it does that too, but does not wait.
    pub async fn close(self) -> Result<()> {
        self.items.close().await
    }
}

impl<T: Send, U: From<T>> Stream for ReceiverStream<T, U> {
    type Item = Result<U>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(wait::poll_time_slice(context));
        let Self { items, wait, .. } = &mut *self;
        loop {
            if let Some(item) = wait.is_none().then(|| items.take()).flatten() {
                return Poll::Ready(Some(item.map(U::from)));
            }
            let waited = ready!(Pin::new(wait.get_or_insert_with(|| items.wait())).poll(context));
            *wait = None;
            if waited != Ok(true) {
                return Poll::Ready(waited.err().map(Err));
            }
        }
    }
}

impl<T: Send> std::fmt::Debug for Receiver<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Receiver").finish_non_exhaustive()
    }
}

impl<T, U> std::fmt::Debug for ReceiverStream<T, U> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ReceiverStream").finish_non_exhaustive()
    }
}
