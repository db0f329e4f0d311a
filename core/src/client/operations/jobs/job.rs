//! One attempt at a job, in the application's hands.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use super::worker::{Attempt, Worker};
use crate::{Error, ErrorKind, Result, client::drivers::Task, packed::PackedEntry, wait};

/// An entry that this process holds until it is settled, by [`Job::ack`] or [`Job::retry`]. Only the first of those counts.
///
/// It may go to any thread. One that is dropped unsettled is tried again.
pub struct Job {
    attempt: Attempt,
    /// An entry that is followed without a group has none, and needs no settling.
    worker: Option<Arc<Worker>>,
    is_settled: AtomicBool,
}

impl Job {
    pub(super) fn new(attempt: Attempt, worker: Option<Arc<Worker>>) -> Self {
        Self { attempt, worker, is_settled: AtomicBool::new(false) }
    }

    pub(crate) fn without_group(entry: PackedEntry) -> Self {
        Self::new(Attempt { entry, number: 1 }, None)
    }

    /// The entry's id, such as `1700000000000-0`.
    pub fn id(&self) -> String {
        self.attempt.entry.id.to_string()
    }

    /// The entry's names and values, in order.
    pub fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.attempt.entry.fields()
    }

    /// The value of the first field of that name.
    pub fn field(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.fields().find(|(known, _)| *known == name.as_ref()).map(|(_, value)| value)
    }

    /// Which attempt this is. The first is 1, and one that ended in a crash counts.
    pub fn attempt(&self) -> u64 {
        self.attempt.number
    }

    /// Says that the job is done. If the server cannot be reached, it is told as soon as it is back.
    /// A closed worker waits for that, and fails if it takes longer than the lease or ten seconds.
    pub fn ack(&self) -> Result<()> {
        wait::block_on(self.settle(None))
    }

    /// Has the job tried again after `delay`. `None` is a second after the first attempt, and doubles up to a minute.
    /// After its last attempt, the job moves to the dead letters instead.
    pub fn retry(&self, delay: Option<Duration>) -> Result<()> {
        wait::block_on(self.settle(Some(delay)))
    }

    #[doc(hidden)]
    #[inline]
    pub fn entry(&self) -> &PackedEntry {
        &self.attempt.entry
    }

    /// [`Job::ack`] for a binding, or with a delay [`Job::retry`].
    #[doc(hidden)]
    pub fn settle_task(&self, retry: Option<Option<Duration>>) -> Task<()> {
        let worker = self.worker.as_ref().expect("only a group's entries are handed out as jobs");
        Task::new(worker.group.client.0.clone(), self.settle(retry))
    }

    /// The job is settled by this call. The future only waits until the store knows, so dropping it undoes nothing.
    fn settle(&self, retry: Option<Option<Duration>>) -> impl Future<Output = Result<()>> + Send + use<> {
        let is_inherited = self.worker.as_ref().is_some_and(|worker| !worker.generation.is_current());
        let worker = self.mark(retry).cloned();
        async move {
            match (worker, retry) {
                _ if is_inherited => {
                    let refusal =
                        "a job can be settled only by the process that took it, and not after a fork";
                    Err(Error::new(ErrorKind::Argument, refusal))
                }
                (Some(worker), None) => worker.acknowledge().await,
                (Some(worker), Some(_)) => worker.await_round().await,
                (None, _) => Ok(()),
            }
        }
    }

    /// Settles it within this process. Gives its worker, unless it was settled already or is the parent process's.
    #[inline]
    pub(crate) fn mark(&self, retry: Option<Option<Duration>>) -> Option<&Arc<Worker>> {
        let is_open =
            |worker: &&Arc<Worker>| worker.generation.is_current() && !self.is_settled.swap(true, SeqCst);
        self.worker.as_ref().filter(is_open).inspect(|worker| match retry {
            None => worker.mark_done(self.attempt.entry.id),
            Some(delay) => worker.mark_failed(self.attempt.clone(), delay),
        })
    }
}

impl Drop for Job {
    #[inline]
    fn drop(&mut self) {
        self.mark(Some(None));
    }
}

/// A [`Job`] whose calls are `async`.
#[derive(Debug)]
pub struct AsyncJob(pub(crate) Job);

impl AsyncJob {
    /// See [`Job::id`].
    pub fn id(&self) -> String {
        self.0.id()
    }

    /// See [`Job::fields`].
    pub fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.0.fields()
    }

    /// See [`Job::field`].
    pub fn field(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.0.field(name)
    }

    /// See [`Job::attempt`].
    pub fn attempt(&self) -> u64 {
        self.0.attempt()
    }

    /// See [`Job::ack`].
    pub async fn ack(&self) -> Result<()> {
        self.0.settle(None).await
    }

    /// See [`Job::retry`].
    pub async fn retry(&self, delay: Option<Duration>) -> Result<()> {
        self.0.settle(Some(delay)).await
    }
}

debug_as_name!(Job);
