//! `follow` and `jobs`, as Rust's blocking and async clients have them.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_core::Stream;

use super::{
    entries::Entries,
    follow::{FollowOptions, Followed},
    jobs::{AsyncJob, Job, JobOptions},
};
use crate::{AsyncClient, Client, Result, StreamEntry, client::drivers::Task, wait};

type Take<T> = fn(&Entries) -> Option<Followed<T>>;

fn take_entry(entries: &Entries) -> Option<Followed> {
    entries.take_entry().map(|item| item.map(StreamEntry::from))
}

/// A stream's entries, or its jobs: first those that it has, then each as it comes. As an [`Iterator`] it blocks.
///
/// It carries on through a server's restart or failover. In a group, an entry of [`Client::follow`] is acknowledged
/// when the next is asked for, and given back if the follower is dropped first.
#[derive(Debug)]
pub struct Follower<T = StreamEntry> {
    entries: Option<Entries>,
    take: Take<T>,
}

/// Closes a [`Follower`] or a [`FollowStream`] from another thread or task.
#[derive(Debug)]
pub struct FollowerHandle(Entries);

impl FollowerHandle {
    /// Ends the loop when it next asks for an item, or at once if it is waiting. It does not block.
    /// Jobs that are running keep their leases, and can be settled.
    pub fn close(&self) {
        self.0.start_closing();
    }
}

impl Client {
    /// Follows the stream at `key`, which need not exist yet. Its starting place is fixed when this returns.
    pub fn follow(&self, key: impl AsRef<[u8]>, options: FollowOptions) -> Result<Follower> {
        Follower::begin(self.follow_entries(key.as_ref(), options, true)?, take_entry)
    }

    /// Works on the stream at `key` as a queue of jobs. Each goes to one worker, until that settles it or dies.
    pub fn jobs(&self, key: impl AsRef<[u8]>, options: JobOptions) -> Result<Follower<Job>> {
        Follower::begin(self.job_entries(key.as_ref(), options, true)?, Entries::take_job)
    }
}

impl<T> Follower<T> {
    fn begin(entries: Entries, take: Take<T>) -> Result<Self> {
        Ok(Self { entries: Some(entries.begun()?), take })
    }

    fn entries(&self) -> &Entries {
        self.entries.as_ref().expect("they are taken only from a follower that is consumed")
    }

    /// The next item, or `None` once `timeout` has passed or it is closed. `None` as the timeout waits for ever.
    pub fn receive(&mut self, timeout: Option<Duration>) -> Result<Option<Followed<T>>> {
        let Poll::Ready(item) = self.entries().receive(timeout, self.take)? else { return Ok(None) };
        Ok(item)
    }

    /// A handle for other threads to close it with.
    pub fn handle(&self) -> FollowerHandle {
        FollowerHandle(self.entries().another_loop())
    }
}

impl Follower {
    /// Turns it into a `Stream` that works on any runtime.
    pub fn into_stream(mut self) -> FollowStream {
        FollowStream {
            entries: self.entries.take().expect("they are taken only here"),
            take: self.take,
            wait: None,
        }
    }
}

impl<T> Iterator for Follower<T> {
    type Item = Result<Followed<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.receive(None).transpose()
    }
}

impl<T> Drop for Follower<T> {
    fn drop(&mut self) {
        self.entries.iter().for_each(Entries::close_in_time);
    }
}

/// A [`Follower`] as a [`Stream`] that is tied to no runtime. Dropping a read that has not finished loses nothing.
pub struct FollowStream<T = StreamEntry> {
    wait: Option<Task<bool>>,
    entries: Entries,
    take: Take<T>,
}

impl AsyncClient {
    /// See [`Client::follow`].
    pub async fn follow(&self, key: impl AsRef<[u8]>, options: FollowOptions) -> Result<FollowStream> {
        FollowStream::begin(self.0.follow_entries(key.as_ref(), options, true)?, take_entry).await
    }

    /// See [`Client::jobs`].
    pub async fn jobs(&self, key: impl AsRef<[u8]>, options: JobOptions) -> Result<FollowStream<AsyncJob>> {
        let take = |entries: &Entries| entries.take_job().map(|item| item.map(AsyncJob));
        FollowStream::begin(self.0.job_entries(key.as_ref(), options, true)?, take).await
    }
}

impl<T> FollowStream<T> {
    async fn begin(entries: Entries, take: Take<T>) -> Result<Self> {
        entries.begin().await.map(|()| Self { entries, take, wait: None })
    }

    /// The next item. In a `select!`, prefer it to `StreamExt::next`: a group is told at once when this is dropped,
    /// and otherwise a job that arrives while nothing polls the stream waits for its lease.
    pub async fn receive(&mut self) -> Option<Result<Followed<T>>> {
        struct Receiving<'a, T>(&'a mut FollowStream<T>);
        impl<T> Drop for Receiving<'_, T> {
            fn drop(&mut self) {
                self.0.wait = None;
            }
        }
        let receiving = Receiving(self);
        poll_fn(|context| Pin::new(&mut *receiving.0).poll_next(context)).await
    }

    /// See [`Follower::handle`].
    pub fn handle(&self) -> FollowerHandle {
        FollowerHandle(self.entries.another_loop())
    }

    /// Gives back a group's entries that were not handled. Dropping it does that too, but does not wait.
    pub async fn close(mut self) -> Result<()> {
        self.wait = None;
        self.entries.give_back();
        self.entries.close().await
    }
}

impl<T> Stream for FollowStream<T> {
    type Item = Result<Followed<T>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(wait::poll_time_slice(context));
        let Self { entries, take, wait } = &mut *self;
        loop {
            if wait.is_none()
                && let Some(item) = take(entries)
            {
                return Poll::Ready(Some(Ok(item)));
            }
            let is_open = ready!(Pin::new(wait.get_or_insert_with(|| entries.wait())).poll(context));
            *wait = None;
            if !is_open? {
                return Poll::Ready(None);
            }
        }
    }
}

debug_as_name!(FollowStream<T>);
