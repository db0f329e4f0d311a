//! A subscriber for async Rust.

use std::{
    ops::Deref,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;

use super::{Subscriber, owned};
use crate::{Event, Result, wait};

/// A [`Subscriber`] as a [`Stream`] that is tied to no runtime. It ends when it is closed.
///
/// Dropping a read that has not finished loses nothing. While events keep coming, it still lets
/// other tasks run.
#[derive(Debug)]
pub struct EventStream(Subscriber);

impl Subscriber {
    /// Turns the subscriber into a `Stream` that works on any runtime.
    pub fn into_stream(self) -> EventStream {
        EventStream(self)
    }
}

impl Stream for EventStream {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(wait::poll_time_slice(context));
        let subscriber = &mut self.0;
        let is_ready = match subscriber.is_ready_at_once() {
            Ok(false) => subscriber.is_ready_or_wake(context.waker(), true),
            other => other,
        };
        match is_ready {
            Ok(false) => {
                wait::end_time_slice();
                Poll::Pending
            }
            ready => Poll::Ready(owned(ready.map(|is_ready| subscriber.advance_if(is_ready)))),
        }
    }
}

impl Deref for EventStream {
    type Target = Subscriber;

    fn deref(&self) -> &Subscriber {
        &self.0
    }
}
