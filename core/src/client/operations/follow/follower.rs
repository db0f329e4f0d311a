//! `follow`, as Rust's blocking and async clients and the bindings have it.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::Stream;

use super::{
    member::Member,
    options::{FollowOptions, Followed},
    reader::{Item, Reader},
    stream_wait::StreamCommands,
};
use crate::{
    AsyncClient, Client, Error, ErrorKind, Result,
    client::drivers::{Items, Task},
    sys::Deadline,
    wait,
};

/// A stream's entries: first those that it has, then each as it comes. As an [`Iterator`] it blocks.
///
/// It carries on through a server's restart or failover. In a group, an entry is acknowledged when the
/// next is asked for, and dropping the follower gives back the rest.
#[derive(Debug)]
pub struct Follower(Option<Items<Item>>);

impl Client {
    /// Follows the stream at `key`, which need not exist yet. Its starting place is fixed when this returns.
    pub fn follow(&self, key: impl AsRef<[u8]>, options: FollowOptions) -> Result<Follower> {
        let items = self.follow_items(key.as_ref(), options, true)?;
        wait::block_on(items.begin()).map(|()| Follower(Some(items)))
    }

    /// For a binding. If that will not wait for [`Items::begin`], the follower starts from this call all the same.
    #[doc(hidden)]
    pub fn follow_items(
        &self,
        key: &[u8],
        mut options: FollowOptions,
        is_start_awaited: bool,
    ) -> Result<Items<Item>> {
        let stream = StreamCommands { client: self.clone().into(), key: key.to_vec() };
        let reader = Reader::new(stream, options.start()?, is_start_awaited);
        let items = match options.group.take() {
            Some(group) => Items::new(self, Box::new(Member::new(reader, group, options)?)),
            None if options.consumer.is_none() && options.claim_after.is_none() => {
                Items::new(self, Box::new(reader))
            }
            None => {
                return Err(Error::new(
                    ErrorKind::Argument,
                    "a consumer's name and a time to claim after need a group",
                ));
            }
        };
        if !is_start_awaited {
            // After a failure, the first read tries again and reports it.
            let _ = items.begin().advance(None);
        }
        Ok(items)
    }
}

impl Follower {
    /// The next item, or `None` once `timeout` has passed. `None` as the timeout waits for ever.
    pub fn receive(&mut self, timeout: Option<Duration>) -> Result<Option<Followed>> {
        let Some(items) = &self.0 else { return Ok(None) };
        let item = match items.take() {
            None => wait::block_on(wait::until(Deadline::after(timeout), items.wait()))?
                .and_then(|_| items.take()),
            item => item,
        };
        Ok(item.map(Followed::unpacked))
    }

    /// Turns it into a `Stream` that works on any runtime.
    pub fn into_stream(mut self) -> FollowStream {
        FollowStream { items: self.0.take().expect("it is taken only here"), wait: None }
    }
}

impl Iterator for Follower {
    type Item = Result<Followed>;

    fn next(&mut self) -> Option<Self::Item> {
        self.receive(None).transpose()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.iter().for_each(Items::close_in_time);
    }
}

/// A [`Follower`] as a [`Stream`] that is tied to no runtime. Dropping a read that has not finished loses nothing.
pub struct FollowStream {
    items: Items<Item>,
    wait: Option<Task<bool>>,
}

impl AsyncClient {
    /// See [`Client::follow`].
    pub async fn follow(&self, key: impl AsRef<[u8]>, options: FollowOptions) -> Result<FollowStream> {
        let items = self.0.follow_items(key.as_ref(), options, true)?;
        items.begin().await.map(|()| FollowStream { items, wait: None })
    }
}

impl FollowStream {
    /// The next item.
    pub async fn receive(&mut self) -> Option<Result<Followed>> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }

    /// Gives back a group's entries that were not handled. Dropping it does that too, but does not wait.
    pub async fn close(self) -> Result<()> {
        self.items.close().await
    }
}

impl Stream for FollowStream {
    type Item = Result<Followed>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(wait::poll_time_slice(context));
        let Self { items, wait } = &mut *self;
        if wait.is_none()
            && let Some(item) = items.take()
        {
            return Poll::Ready(Some(Ok(item.unpacked())));
        }
        let waited = ready!(Pin::new(wait.get_or_insert_with(|| items.wait())).poll(context));
        *wait = None;
        Poll::Ready(waited.map(|_| items.take().map(Followed::unpacked)).transpose())
    }
}

debug_as_name!(FollowStream);
