//! Runs a follower's [`Plan`], for a thread that blocks, an event loop or a task.

use std::{
    pin::Pin,
    task::{Context, Poll, Waker, ready},
    time::{Duration, Instant},
};

use futures_core::Stream;

use super::{
    options::{FollowOptions, Followed},
    plan::Plan,
};
use crate::{
    Error, ErrorKind, Reply, Result,
    client::{AsyncClient, Client, Queue, Watch, caller::Caller, timer},
    packed::PackedEntry,
    sys::{Deadline, Generation, Thread},
};

/// How long a follower that is dropped tries to give its entries back. After that, they are claimed in time.
const LONGEST_CLOSE: Duration = Duration::from_secs(5);

/// How long an event loop waits for a busy key store, to fix a follower's start.
const LONGEST_START: Duration = Duration::from_millis(100);

/// What a follower is to work towards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Its place in the stream is fixed.
    Begin,
    /// It has an item, or has ended.
    Item,
    /// It has acknowledged what was handled, and given back the rest.
    End,
}

/// A follower that leaves the waiting to its caller.
pub struct FollowDriver(Option<Box<Driven>>);

struct Driven {
    plan: Plan,
    queue: Queue<()>,
    generation: Generation,
    has_failed_to_end: bool,
}

impl Driven {
    fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::Begin => self.plan.has_begun(),
            Goal::Item => !self.plan.ready.is_empty() || self.plan.has_ended(),
            Goal::End => self.plan.has_ended() || self.has_failed_to_end,
        }
    }

    /// `drive` moves the queue on, and this stops when that brings no reply. Returns whether the goal has been reached.
    fn pursue(
        &mut self,
        goal: Goal,
        mut drive: impl FnMut(&mut Queue<()>, &mut dyn FnMut((), Result<Reply>)),
    ) -> Result<bool> {
        if !self.generation.is_current() {
            let refusal = "a stream that was being followed before a fork must be followed again";
            return if goal == Goal::End { Ok(true) } else { Err(Error::new(ErrorKind::Argument, refusal)) };
        } else if goal == Goal::End && self.plan.end() {
            self.queue.abandon().for_each(drop);
        }
        while !self.has_reached(goal) {
            if self.queue.is_empty() {
                self.queue.push(self.plan.request(), ());
            }
            let mut answer = None;
            drive(&mut self.queue, &mut |(), reply| answer = Some(reply));
            let Some(reply) = answer else { return Ok(false) };
            self.plan.note(reply).inspect_err(|_| self.has_failed_to_end = goal == Goal::End)?;
        }
        Ok(true)
    }
}

impl FollowDriver {
    /// It sends nothing yet.
    pub fn new(client: &Client, key: &[u8], options: FollowOptions) -> Result<Self> {
        let (plan, queue) = (Plan::new(key, options)?, Queue::new(client.clone()));
        Ok(Self(Some(Box::new(Driven {
            plan,
            queue,
            generation: Generation::now(),
            has_failed_to_end: false,
        }))))
    }

    fn driven(&mut self) -> &mut Driven {
        self.0.as_mut().expect("it is taken only by `drop`")
    }

    /// The next item, if one has been read. Asking for it says that the one before has been handled.
    #[inline]
    pub fn take_packed(&mut self) -> Option<Followed<PackedEntry>> {
        let driven = self.driven();
        driven.generation.is_current().then(|| driven.plan.take()).flatten()
    }

    fn take(&mut self) -> Option<Followed> {
        self.take_packed().map(Followed::unpacked)
    }

    /// For a caller that does not wait for [`Goal::Begin`]: fixes the start, or on a server sends the command
    /// that does, ahead of the caller's next. If the key store stays busy, the follower begins with a gap.
    pub fn fix_start(&mut self, watch: Option<&Watch>) -> Result<()> {
        let deadline = Deadline::after(Some(LONGEST_START));
        while let Err(Some(pause)) = self.poll(Goal::Begin, watch)?
            && self.driven().plan.seeks_the_end()
            && self.driven().queue.client.is_embedded()
        {
            if deadline.has_passed() {
                self.driven().plan.is_late = true;
                break;
            }
            std::thread::sleep(pause);
        }
        Ok(())
    }

    /// `Err(pause)` asks to be called again when the watch is due, or after that time.
    pub fn poll(&mut self, goal: Goal, watch: Option<&Watch>) -> Result<Result<(), Option<Duration>>> {
        self.poll_for(goal, Caller::watching(watch))
    }

    fn poll_for(&mut self, goal: Goal, caller: Caller<'_>) -> Result<Result<(), Option<Duration>>> {
        let mut pause = None;
        let has_reached =
            self.driven().pursue(goal, |queue, report| pause = queue.advance_for(caller, report))?;
        Ok(if has_reached { Ok(()) } else { Err(pause) })
    }

    /// Sleeps at most once, so a signal handler ends it. Returns whether the goal has been reached.
    pub fn wait(&mut self, goal: Goal, timeout: Option<Duration>) -> Result<bool> {
        self.driven().pursue(goal, |queue, report| queue.advance_blocking(timeout, report))
    }

    fn wait_until(&mut self, goal: Goal, deadline: Deadline) -> Result<bool> {
        loop {
            let has_reached = self.wait(goal, deadline.remaining())?;
            if has_reached || deadline.has_passed() {
                return Ok(has_reached);
            }
        }
    }

    fn poll_task(&mut self, goal: Goal, waker: &Waker) -> Poll<Result<()>> {
        match self.poll_for(goal, Caller::woken_by(waker))? {
            Ok(()) => return Poll::Ready(Ok(())),
            Err(Some(pause)) => timer::wake_at(Instant::now() + pause, waker)?,
            Err(None) => timer::end_time_slice(),
        }
        Poll::Pending
    }

    fn end_in_time(&mut self) {
        let _ = self.wait_until(Goal::End, Deadline::after(Some(LONGEST_CLOSE)));
        self.driven().has_failed_to_end = true;
    }
}

/// It never blocks: what cannot be done at once is left to a thread.
impl Drop for FollowDriver {
    fn drop(&mut self) {
        if self.0.as_ref().is_some_and(|driven| !driven.generation.is_current()) {
            std::mem::forget(self.0.take());
        } else if self.0.is_some() && matches!(self.poll(Goal::End, None), Ok(Err(_))) {
            let driven = self.0.take();
            let _ = Thread::spawn("nearcast-follow", move || Self(driven).end_in_time());
        }
    }
}

/// A stream's entries: first those that it has, then each as it comes. As an [`Iterator`] it blocks.
///
/// It carries on through a server's restart or failover. In a group, an entry is acknowledged when the
/// next is asked for, and dropping the follower gives back the rest.
#[derive(Debug)]
pub struct Follower(Option<FollowDriver>);

impl Client {
    /// Follows the stream at `key`, which need not exist yet. Its starting place is fixed when this returns.
    pub fn follow(&self, key: impl AsRef<[u8]>, options: FollowOptions) -> Result<Follower> {
        let mut driver = FollowDriver::new(self, key.as_ref(), options)?;
        driver.wait_until(Goal::Begin, Deadline::after(None)).map(|_| Follower(Some(driver)))
    }
}

impl Follower {
    /// The next item, or `None` once `timeout` has passed. `None` as the timeout waits for ever.
    pub fn receive(&mut self, timeout: Option<Duration>) -> Result<Option<Followed>> {
        let Some(driver) = &mut self.0 else { return Ok(None) };
        match driver.take() {
            None => driver.wait_until(Goal::Item, Deadline::after(timeout)).map(|_| driver.take()),
            item => Ok(item),
        }
    }

    /// Turns it into a `Stream` that works on any runtime.
    pub fn into_stream(mut self) -> FollowStream {
        FollowStream(self.0.take().expect("it is taken only here"))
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
        self.0.iter_mut().for_each(FollowDriver::end_in_time);
    }
}

/// A [`Follower`] as a [`Stream`] that is tied to no runtime. Dropping a read that has not finished loses nothing.
#[derive(Debug)]
pub struct FollowStream(FollowDriver);

impl AsyncClient {
    /// See [`Client::follow`].
    pub async fn follow(&self, key: impl AsRef<[u8]>, options: FollowOptions) -> Result<FollowStream> {
        let mut driver = FollowDriver::new(&self.0, key.as_ref(), options)?;
        std::future::poll_fn(|context| driver.poll_task(Goal::Begin, context.waker())).await?;
        Ok(FollowStream(driver))
    }
}

impl FollowStream {
    /// The next item.
    pub async fn receive(&mut self) -> Option<Result<Followed>> {
        std::future::poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }

    /// Gives back a group's entries that were not handled. Dropping it does that too, but does not wait.
    pub async fn close(mut self) -> Result<()> {
        std::future::poll_fn(|context| self.0.poll_task(Goal::End, context.waker())).await
    }
}

impl Stream for FollowStream {
    type Item = Result<Followed>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(timer::poll_time_slice(context));
        match self.0.take() {
            None => self
                .0
                .poll_task(Goal::Item, context.waker())
                .map(|reached| reached.map(|()| self.0.take()).transpose()),
            item => Poll::Ready(item.map(Ok)),
        }
    }
}

debug_as_name!(FollowDriver);
