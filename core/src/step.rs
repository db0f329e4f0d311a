//! How far a call got without blocking.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use crate::{
    Result,
    wait::{self, Source},
};

/// The outcome of a call that never blocks.
#[derive(Debug)]
#[must_use]
pub enum Step<T> {
    /// Finished.
    Done(T),
    /// Not sent yet, because a reader is catching up. Try again after this long.
    Wait(Duration),
    /// Under way: sent to a server, or waiting for a stream or for subscribers.
    Later(Pending<T>),
}

impl<T: 'static> Step<T> {
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Step<U> {
        match self {
            Step::Done(value) => Step::Done(convert(value)),
            Step::Wait(pause) => Step::Wait(pause),
            Step::Later(mut pending) => {
                let reader = pending.reader.take();
                Step::Later(Pending { reader, ..Pending::new(async { pending.await.map(convert) }) })
            }
        }
    }
}

/// An answer to come. It is a future that needs no runtime. Dropping it ends a command that blocks, and no other.
pub struct Pending<T> {
    answer: Pin<Box<dyn Future<Output = Result<T>> + Send>>,
    /// It gets a server's answer from the socket to the future.
    reader: Option<Arc<dyn Source>>,
}

impl<T> Pending<T> {
    pub(crate) fn new(answer: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self { answer: Box::pin(answer), reader: None }
    }

    pub(crate) fn read_by(self, reader: Arc<dyn Source>) -> Self {
        Self { reader: Some(reader), ..self }
    }

    /// Blocks until the answer comes.
    pub fn wait(self) -> Result<T> {
        wait::block_on(self)
    }

    /// Blocks at most once. `None` means not yet: the time ran out, a signal handler ran, or there is more to wait for.
    pub fn wait_for(&mut self, timeout: Option<Duration>) -> Option<Result<T>> {
        match wait::block_once(timeout, |context| Pin::new(&mut *self).poll(context)) {
            Poll::Ready(answer) => Some(answer),
            Poll::Pending => None,
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // This comes first, since a poll leaves the socket to others.
        self.reader.as_deref().inspect(|reader| wait::read_in_place(*reader));
        let polled = self.answer.as_mut().poll(context);
        if let Some(reader) = self.reader.as_ref().filter(|_| polled.is_pending()) {
            wait::listen_to(reader.clone());
        }
        polled
    }
}

/// Attempts until the call is done.
pub(crate) async fn finish<T>(mut attempt: impl FnMut() -> Result<Step<T>>) -> Result<T> {
    loop {
        match attempt()? {
            Step::Done(value) => return Ok(value),
            Step::Wait(pause) => wait::sleep(pause).await?,
            Step::Later(answer) => {
                wait::end_time_slice();
                return answer.await;
            }
        }
    }
}

debug_as_name!(Pending<T>);
