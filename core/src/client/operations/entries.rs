//! The entries of `follow` or of `jobs`, as every language takes them.

use std::{sync::Arc, task::Poll, time::Duration};

use super::{
    follow::{FollowOptions, Followed, Reader, StreamCommands},
    jobs::{Intake, Job, JobOptions, Policy, Worker},
};
use crate::{
    Client, Error, ErrorKind, Result,
    client::drivers::{Items, Producer, Task, Work},
    limits::LONGEST_WAIT,
    packed::PackedEntry,
    sys::{Deadline, Lock},
    wait,
};

/// A worker whose time is up still waits this long for the store to say whether it has a job.
const LONGEST_ANSWER: Duration = Duration::from_millis(250);
const ANSWER_CHECK: Duration = Duration::from_millis(1);

/// One loop's view of a stream that is being followed or worked on. Dropping the last ends the work.
pub struct Entries {
    /// The entry of a group that this loop is handling. It comes first, so that it is given back before the end.
    current: Lock<Option<Job>>,
    items: Arc<Items<Followed<Job>>>,
    worker: Option<Arc<Worker>>,
    client: Client,
}

impl Client {
    /// For a binding. If that will not wait for [`Entries::begin`], the follower starts from this call all the same.
    #[doc(hidden)]
    pub fn follow_entries(
        &self,
        key: &[u8],
        options: FollowOptions,
        is_start_awaited: bool,
    ) -> Result<Entries> {
        let policy = Policy::of_follower(options.claim_after)?;
        self.entries(key, options, policy, is_start_awaited)
    }

    /// [`Client::follow_entries`] for jobs.
    #[doc(hidden)]
    pub fn job_entries(&self, key: &[u8], options: JobOptions, is_start_awaited: bool) -> Result<Entries> {
        let (options, policy) = options.split()?;
        self.entries(key, options, policy, is_start_awaited)
    }

    fn entries(
        &self,
        key: &[u8],
        options: FollowOptions,
        policy: Policy,
        is_start_awaited: bool,
    ) -> Result<Entries> {
        let stream = StreamCommands { client: self.clone().into(), key: key.to_vec() };
        let reader = Reader::new(stream, options.start()?, is_start_awaited);
        let (worker, items) = match options.group {
            Some(group) => {
                let intake = Intake::new(reader, group, options.consumer, policy)?;
                (Some(intake.worker()), Items::new(self, Box::new(intake)))
            }
            None if options.consumer.is_none() && options.claim_after.is_none() => {
                (None, Items::new(self, Box::new(reader)))
            }
            None => {
                let refusal = "a consumer's name and a time to claim after need a group";
                return Err(Error::new(ErrorKind::Argument, refusal));
            }
        };
        if !is_start_awaited {
            // After a failure, the first read tries again and reports it.
            let _ = items.begin().advance(None);
        }
        Ok(Entries { current: Lock::default(), items: Arc::new(items), worker, client: self.clone() })
    }
}

impl Entries {
    /// For another loop over the same entries. Each entry goes to one loop, and no other acknowledges it.
    pub fn another_loop(&self) -> Self {
        let Self { items, worker, client, .. } = self;
        Self {
            current: Lock::default(),
            items: items.clone(),
            worker: worker.clone(),
            client: client.clone(),
        }
    }

    /// The next item of `jobs`, if it is at hand.
    pub fn take_job(&self) -> Option<Followed<Job>> {
        self.items.take()
    }

    /// The next item of `follow`, if it is at hand. Asking says that this loop has handled its last entry.
    #[inline]
    pub fn take_entry(&self) -> Option<Followed<PackedEntry>> {
        if self.worker.is_none() {
            return self.items.take().map(|item| item.map(|job| job.entry().clone()));
        }
        let mut current = self.current.lock();
        current.take().inspect(|handled| _ = handled.mark(None));
        self.items.take().map(|item| item.map(|job| current.insert(job).entry().clone()))
    }

    /// Says that this loop has not handled its last entry, which a group then gets back.
    pub fn give_back(&self) {
        self.current.lock().take();
    }

    /// Waits until the start is fixed and the group has been joined.
    pub fn begin(&self) -> Task<()> {
        self.items.begin()
    }

    /// Blocks for [`Entries::begin`].
    pub fn begun(self) -> Result<Self> {
        wait::block_on(self.begin()).map(|()| self)
    }

    /// Waits until there may be an item to take. It gives false once this is closed, and fails if the client closes first.
    pub fn wait(&self) -> Task<bool> {
        let Some(worker) = self.worker.clone() else { return self.items.wait() };
        let (wait, this) = (self.items.wait(), self.another_loop());
        Task::new(self.client.clone(), async move {
            let is_open = worker.attend(wait).await?;
            if !is_open {
                // The store learns what has been settled since the close, before the loop ends.
                this.close().await?;
            }
            Ok(is_open)
        })
    }

    /// Blocks until `take` gives an item. It is pending once the time is up, and gives `None` once this is closed.
    pub fn receive<T>(
        &self,
        timeout: Option<Duration>,
        take: impl Fn(&Self) -> Option<T>,
    ) -> Result<Poll<Option<T>>> {
        let mut deadlines = None;
        loop {
            if let Some(item) = take(self) {
                return Ok(Poll::Ready(Some(item)));
            }
            let after = |extra| Deadline::after(timeout.map(|timeout| timeout.saturating_add(extra)));
            let [deadline, latest] =
                *deadlines.get_or_insert_with(|| [Duration::ZERO, LONGEST_ANSWER].map(after));
            let mut waiting = self.wait();
            let mut is_open = wait::block_on(wait::until(deadline, &mut waiting))?;
            // A read that is left unattended is undone, so a caller that polls now and then would never get a job.
            while is_open.is_none()
                && !latest.has_passed()
                && self.worker.as_ref().is_some_and(|worker| !worker.is_idle())
            {
                is_open = waiting.wait_for(Some(ANSWER_CHECK)).transpose()?;
            }
            match is_open {
                None => return Ok(Poll::Pending),
                Some(false) => return Ok(Poll::Ready(None)),
                Some(true) => {}
            }
        }
    }

    /// Ends every loop's wait, and takes no more. Entries that are being handled keep their leases.
    pub fn close(&self) -> Task<()> {
        let (closing, worker) = (self.items.close(), self.worker.clone());
        Task::new(self.client.clone(), async move {
            closing.await?;
            let Some(worker) = worker else { return Ok(()) };
            worker.await_acknowledged().await
        })
    }

    /// [`Entries::close`] with no waiting.
    pub fn start_closing(&self) {
        let _ = self.close().advance(None);
    }

    /// Ends this loop and closes, for a thread that blocks. It gives up on a store that does not answer.
    pub fn close_in_time(&self) {
        self.give_back();
        let _ = wait::block_on(wait::until(Deadline::after(Some(LONGEST_WAIT)), self.close()));
    }
}

impl Producer<Followed<Job>> for Reader {
    fn begin(&mut self) -> Work<'_> {
        Box::pin(self.start())
    }

    fn fill(&mut self) -> Work<'_> {
        Box::pin(self.read_some())
    }

    fn has_item(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline]
    fn take(&mut self) -> Option<Followed<Job>> {
        self.ready.pop_front().map(|item| item.map(Job::without_group))
    }

    fn end(&mut self) -> Work<'_> {
        Box::pin(async { Ok(()) })
    }
}

debug_as_name!(Entries);
