//! Keeps a caller's requests in order when some of them have to wait.

use std::{
    collections::VecDeque,
    task::{Poll, Waker},
    time::Duration,
};

use super::{Client, Request, Watch, caller::Caller, request::Lane};
use crate::{Pending, Publication, Reply, Result, Step, sys::Parker};

/// One call to [`Queue::advance`] starts at most this many requests, so that a loop keeps turning.
const REQUESTS_PER_ADVANCE: usize = 4096;

/// Requests that start and finish in order and never block. `T` tags each for its caller.
pub struct Queue<T> {
    pub(super) client: Client,
    started: VecDeque<(T, Started)>,
    pub(super) waiting: VecDeque<(T, Request)>,
    /// That of the started requests.
    lane: Lane,
    #[cfg(feature = "keyspace")]
    key_run: super::key_run::KeyRun,
}

enum Started {
    Finished(Result<Reply>),
    Sent(Pending<Reply>),
}

impl<T> Queue<T> {
    /// An empty queue for `client`'s requests.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            started: VecDeque::new(),
            waiting: VecDeque::new(),
            lane: Lane::Commands,
            #[cfg(feature = "keyspace")]
            key_run: Default::default(),
        }
    }

    /// How many requests have not been reported yet.
    #[inline]
    pub fn len(&self) -> usize {
        self.started.len() + self.waiting.len()
    }

    /// Whether every request has been reported.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds a request, which [`Queue::advance`] will start.
    pub fn push(&mut self, request: Request, tag: T) {
        self.waiting.push_back((tag, request));
    }

    /// Publishes at once and without copying, if it can, and returns the number of deliveries.
    /// `None` means that the publication was queued under `tag()`, for [`Queue::advance`].
    #[inline]
    pub fn publish(
        &mut self,
        mut publication: Publication<'_>,
        tag: impl FnOnce() -> T,
    ) -> Option<Result<u64>> {
        let may_start = self.waiting.is_empty() && (self.started.is_empty() || self.lane == Lane::Commands);
        match may_start.then(|| self.client.try_publish(&mut publication)) {
            Some(Ok(Step::Done(count))) if self.started.is_empty() => return Some(Ok(count)),
            Some(Err(error)) if self.started.is_empty() => return Some(Err(error)),
            Some(step) => self.take_over(&publication, step, tag()),
            None => self.push(Request::publish(&publication), tag()),
        }
        None
    }

    /// Adds a publication that has been offered to the bus once, with the outcome `step`.
    pub(super) fn take_over(&mut self, publication: &Publication<'_>, step: Result<Step<u64>>, tag: T) {
        match Started::from_step(step.map(|step| step.map(Reply::count))) {
            Ok(started) => {
                self.lane = Lane::Commands;
                self.started.push_back((tag, started));
            }
            Err(_) => self.push(Request::publish(publication), tag),
        }
    }

    /// Starts what can start, and reports what has finished, in order.
    ///
    /// Call it again when `waker` is woken, or after the time that it returns.
    pub fn advance(&mut self, waker: &Waker, report: impl FnMut(T, Result<Reply>)) -> Option<Duration> {
        self.advance_for(Caller::woken_by(waker), report)
    }

    /// [`Queue::advance`] with the watch's waker. Its [`Poller`](super::Poller) then reads a server's
    /// answers itself, which is quicker.
    pub fn advance_watched(
        &mut self,
        watch: &Watch,
        report: impl FnMut(T, Result<Reply>),
    ) -> Option<Duration> {
        self.advance_for(Caller::watching(Some(watch)), report)
    }

    pub(super) fn advance_for(
        &mut self,
        caller: Caller<'_>,
        mut report: impl FnMut(T, Result<Reply>),
    ) -> Option<Duration> {
        let (waker, watch, mut pause) = (caller.waker.unwrap_or(Waker::noop()), caller.watch, None);
        for starts in 0.. {
            // Asking for a server's answer sends what has been gathered, so that waits for the end.
            let next = self.waiting.front().map(|(_, request)| request.lane());
            let can_join = next == Some(self.lane) && self.lane != Lane::Alone;
            if !can_join || matches!(self.started.front(), Some((_, Started::Finished(_)))) {
                self.report_finished(waker, watch, &mut report);
            }
            let Some(lane) = next.filter(|_| can_join || self.started.is_empty()) else { break };
            if starts == REQUESTS_PER_ADVANCE {
                self.report_finished(waker, watch, &mut report);
                waker.wake_by_ref();
                break;
            }
            #[cfg(feature = "keyspace")]
            let step = self.key_run.attempt(&self.client, &mut self.waiting, caller);
            #[cfg(not(feature = "keyspace"))]
            let step = self.waiting[0].1.attempt_for(&self.client, caller);
            match Started::from_step(step) {
                Ok(started) => {
                    self.lane = lane;
                    self.started.extend(self.waiting.pop_front().map(|(tag, _)| (tag, started)));
                }
                Err(wait) => {
                    self.report_finished(waker, watch, &mut report);
                    pause = Some(wait);
                    break;
                }
            }
        }
        pause
    }

    /// Whether a command that blocks is under way.
    pub(super) fn is_blocked(&self) -> bool {
        match self.started.is_empty() {
            true => self.waiting.front().is_some_and(|(_, request)| request.may_block()),
            false => self.lane == Lane::Alone,
        }
    }

    /// [`Queue::advance`] for a thread with no event loop. If requests remain, it then sleeps until
    /// another call is worthwhile, `timeout` has passed, or a signal handler has run.
    pub fn advance_blocking(&mut self, timeout: Option<Duration>, mut report: impl FnMut(T, Result<Reply>)) {
        // The only answer that is awaited can be read on this thread.
        if let (1, Some((_, Started::Sent(answer)))) = (self.len(), self.started.front_mut()) {
            let Some(reply) = answer.wait_for(timeout) else { return };
            self.started[0].1 = Started::Finished(reply);
        }
        match Parker::new() {
            Ok(parker) => {
                let pause = self.advance_for(Caller::blocking(Some(&parker.waker())), report);
                let timeout = pause.into_iter().chain(timeout).min();
                match self.waiting.front() {
                    Some((_, request)) if self.started.is_empty() => request.sleep(timeout, &parker),
                    _ if !self.is_empty() => _ = parker.park(timeout),
                    _ => {}
                }
            }
            Err(error) => self.abandon().for_each(|tag| report(tag, Err(error.clone()))),
        }
    }

    /// Gives up on every request, in order. One already sent to a server still runs there.
    pub fn abandon(&mut self) -> impl Iterator<Item = T> {
        #[cfg(feature = "keyspace")]
        drop(std::mem::take(&mut self.key_run));
        let started = self.started.drain(..).map(|(tag, _)| tag);
        started.chain(self.waiting.drain(..).map(|(tag, _)| tag))
    }

    fn report_finished(
        &mut self,
        waker: &Waker,
        watch: Option<&Watch>,
        report: &mut impl FnMut(T, Result<Reply>),
    ) {
        let will_pull =
            || watch.is_some_and(|watch| self.client.bus().and_then(|bus| watch.follow(bus)).is_ok());
        while let Some((tag, started)) = self.started.pop_front() {
            match started {
                Started::Finished(reply) => report(tag, reply),
                Started::Sent(mut answer) => match answer.poll_or_pull(waker, will_pull) {
                    Poll::Ready(reply) => report(tag, reply),
                    Poll::Pending => return self.started.push_front((tag, Started::Sent(answer))),
                },
            }
        }
    }
}

impl Client {
    /// Runs requests in order, without waiting for a server's answer between them.
    pub fn pipeline(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Result<Reply>> {
        let mut queue = Queue::new(self.clone());
        let mut replies = Vec::new();
        requests.into_iter().for_each(|request| queue.push(request, ()));
        while !queue.is_empty() {
            queue.advance_blocking(None, |(), reply| replies.push(reply));
        }
        replies
    }
}

impl Started {
    /// Fails with the time to wait if the request did not start.
    fn from_step(step: Result<Step<Reply>>) -> Result<Self, Duration> {
        match step {
            Ok(Step::Done(reply)) => Ok(Started::Finished(Ok(reply))),
            Ok(Step::Later(answer)) => Ok(Started::Sent(answer)),
            Ok(Step::Wait(pause)) => Err(pause),
            Err(error) => Ok(Started::Finished(Err(error))),
        }
    }
}

debug_as_name!(Queue<T>);
