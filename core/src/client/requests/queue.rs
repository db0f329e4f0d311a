//! Keeps a caller's requests in order when some of them have to wait.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use super::request::{Lane, Request};
use crate::{
    Client, Pending, Publication, Reply, Result, Step,
    client::drivers::{Task, Watch, poll_watched},
    commands::Call,
    sys::Deadline,
    wait::{self, Sleep},
};

/// One call to [`Queue::advance`] starts at most this many requests, so that a loop keeps turning.
const REQUESTS_PER_ADVANCE: usize = 4096;
/// The most commands that share a transaction. Other writers wait for it.
const MOST_IN_A_RUN: usize = 256;

/// Requests that start and finish in order and never block. `T` tags each for its caller.
pub struct Queue<T> {
    pub(super) client: Client,
    started: VecDeque<(T, Started)>,
    pub(super) waiting: VecDeque<(T, Request)>,
    /// The lane of the requests in flight.
    lane: Lane,
    /// It gives the replies of the requests that are [`Started::InRun`], and the commands that it did not get to.
    key_run: Option<Pending<RunOutcome>>,
    /// When to attempt the first waiting request again.
    retry: Option<Sleep>,
    /// The end of the time that the last advance returned.
    resumes: Deadline,
}

type RunOutcome = (Vec<Result<Reply>>, Vec<Call>);

enum Started {
    Finished(Result<Reply>),
    Sent(Pending<Reply>),
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    InRun,
}

impl<T> Queue<T> {
    /// An empty queue for `client`'s requests.
    pub fn new(client: Client) -> Self {
        let (started, waiting, key_run, retry) = Default::default();
        Self { client, started, waiting, lane: Lane::Commands, key_run, retry, resumes: Deadline::NEVER }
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
        let may_start = self.waiting.is_empty() && (self.started.is_empty() || self.can_join(Lane::Commands));
        match may_start.then(|| self.client.try_publish(&mut publication)) {
            Some(Ok(Step::Done(count))) if self.started.is_empty() => return Some(Ok(count)),
            Some(Err(error)) if self.started.is_empty() => return Some(Err(error)),
            step => match step.map(|step| Started::from_step(step.map(|step| step.map(Reply::count)))) {
                Some(Ok(started)) => {
                    self.lane = Lane::Commands;
                    self.started.push_back((tag(), started));
                }
                _ => self.push(Request::publish(&publication), tag()),
            },
        }
        None
    }

    /// Only a server keeps the order of requests that are in flight together.
    #[inline]
    fn can_join(&self, lane: Lane) -> bool {
        lane == self.lane && matches!(lane, Lane::Commands | Lane::Subscriber) && !self.client.is_embedded()
    }

    /// Starts what can start, and reports what has finished, in order.
    ///
    /// Call it again when `waker` is woken, or after the time that it returns.
    pub fn advance(&mut self, waker: &Waker, report: impl FnMut(T, Result<Reply>)) -> Option<Duration> {
        wait::poll_for_loop(waker, || false, |context| self.poll(context, report)).1
    }

    /// [`Queue::advance`] with the watch's waker. Its [`Poller`](crate::Poller) then reads a server's
    /// answers itself, which is quicker.
    pub fn advance_watched(
        &mut self,
        watch: &Watch,
        report: impl FnMut(T, Result<Reply>),
    ) -> Option<Duration> {
        let (polled, pause) =
            poll_watched(Some(watch), &self.client.clone(), |context| self.poll(context, report));
        let pause = pause.filter(|_| polled.is_pending());
        self.resumes = Deadline::after(pause);
        pause
    }

    /// [`Queue::advance_watched`], but a queue that is pausing is left alone unless it `is_due`. A caller that
    /// has only added a request must not retry, since the reader that the queue waits for may need its loop.
    pub(super) fn advance_if_due(
        &mut self,
        watch: &Watch,
        is_due: bool,
        report: impl FnMut(T, Result<Reply>),
    ) -> Option<Duration> {
        self.pause().filter(|_| !is_due).or_else(|| self.advance_watched(watch, report))
    }

    /// What is left of the time that the last advance returned.
    pub(super) fn pause(&self) -> Option<Duration> {
        self.resumes.remaining()
    }

    /// [`Queue::advance`] for a thread with no event loop. If requests remain, it then sleeps until
    /// another call is worthwhile, `timeout` has passed, or a signal handler has run.
    pub fn advance_blocking(&mut self, timeout: Option<Duration>, mut report: impl FnMut(T, Result<Reply>)) {
        if let Poll::Ready(Err(error)) =
            wait::block_once(timeout, |context| self.poll(context, &mut report).map(Ok))
        {
            self.fail(&error, &mut report);
        }
    }

    /// It is ready once every request has been reported.
    fn poll(&mut self, context: &mut Context<'_>, mut report: impl FnMut(T, Result<Reply>)) -> Poll<()> {
        let may_block = wait::may_block();
        self.retry = None;
        for _ in 0..REQUESTS_PER_ADVANCE {
            let Some(lane) = self.waiting.front().map(|(_, request)| request.lane()) else {
                return self.report_finished(context, &mut report);
            };
            // Asking for a server's answer sends what has been gathered, so that waits for the end.
            if !self.can_join(lane) {
                ready!(self.report_finished(context, &mut report));
            }
            self.lane = lane;
            #[cfg(feature = "keyspace")]
            if self.start_key_run() {
                continue;
            }
            match Started::from_step(self.waiting[0].1.attempt_for(&self.client, may_block)) {
                Ok(started) => self.started.extend(self.waiting.pop_front().map(|(tag, _)| (tag, started))),
                Err(pause) => {
                    if let Err(error) = self.retry.insert(wait::sleep(pause)).wake_at_end(context) {
                        self.fail(&error, &mut report);
                    }
                    break;
                }
            }
        }
        if self.retry.is_none() {
            context.waker().wake_by_ref();
        }
        let _ = self.report_finished(context, &mut report);
        Poll::Pending
    }

    /// See [`Connection::is_gathering`](super::Connection::is_gathering).
    pub(super) fn is_gathering(&self) -> bool {
        self.client.is_embedded()
            && self.waiting.len() < MOST_IN_A_RUN
            && self.waiting.back().is_some_and(|(_, request)| request.can_share_transaction())
    }

    /// The one place where commands are batched: key commands that wait side by side share a transaction.
    #[cfg(feature = "keyspace")]
    fn start_key_run(&mut self) -> bool {
        let shares = |(_, request): &&(T, Request)| request.can_share_transaction();
        let length = match self.waiting.len() > 1 && self.client.is_embedded() {
            true => self.waiting.iter().take(MOST_IN_A_RUN).take_while(shares).count(),
            false => 0,
        };
        if length > 1 {
            let calls = self.waiting.drain(..length).filter_map(|(tag, request)| {
                self.started.push_back((tag, Started::InRun));
                request.into_call()
            });
            self.key_run = Some(Pending::new(super::key_run::run(self.client.clone(), calls.collect())));
        }
        length > 1
    }

    /// It is ready once no request is in flight.
    fn report_finished(
        &mut self,
        context: &mut Context<'_>,
        report: &mut impl FnMut(T, Result<Reply>),
    ) -> Poll<()> {
        if let Some(run) = &mut self.key_run {
            let outcome = ready!(Pin::new(run).poll(context));
            let (replies, left) =
                outcome.unwrap_or_else(|error| (vec![Err(error); self.started.len()], Vec::new()));
            self.key_run = None;
            self.started.drain(..replies.len()).zip(replies).for_each(|((tag, _), reply)| report(tag, reply));
            if !left.is_empty() {
                // The caller gets a turn first, in which it can pass those replies on.
                let requests =
                    self.started.drain(..).zip(left).map(|((tag, _), call)| (tag, Request::call(call)));
                requests.rev().for_each(|request| self.waiting.push_front(request));
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        while let Some((_, started)) = self.started.front_mut() {
            if let Started::Sent(answer) = started {
                *started = Started::Finished(ready!(Pin::new(answer).poll(context)));
            }
            if let Some((tag, Started::Finished(reply))) = self.started.pop_front() {
                report(tag, reply);
            }
        }
        Poll::Ready(())
    }

    /// Whether a command that blocks is under way.
    pub(super) fn is_blocked(&self) -> bool {
        !self.started.is_empty() && self.lane == Lane::Blocking
    }

    /// Gives up on every request, in order. One already sent to a server still runs there.
    pub fn abandon(&mut self) -> impl Iterator<Item = T> {
        (self.key_run, self.retry, self.resumes) = (None, None, Deadline::NEVER);
        let started = self.started.drain(..).map(|(tag, _)| tag);
        started.chain(self.waiting.drain(..).map(|(tag, _)| tag))
    }

    fn fail(&mut self, error: &crate::Error, report: &mut impl FnMut(T, Result<Reply>)) {
        self.abandon().for_each(|tag| report(tag, Err(error.clone())));
    }
}

impl Client {
    /// Runs requests in order, without waiting for a server's answer between them.
    ///
    /// A pipeline that has the command `MULTI` is refused whole. Use [`Request::transaction`].
    pub fn pipeline(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Result<Reply>> {
        let (mut queue, mut replies) = (self.queue_of(requests), Vec::new());
        while !queue.is_empty() {
            queue.advance_blocking(None, |(), reply| replies.push(reply));
        }
        replies
    }

    pub(crate) fn run_pipeline<I: IntoIterator<Item = Request>>(
        &self,
        requests: I,
    ) -> impl Future<Output = Vec<Result<Reply>>> + Send + use<I> {
        let mut queue = self.queue_of(requests);
        async move {
            let mut replies = Vec::with_capacity(queue.len());
            poll_fn(|context| queue.poll(context, |(), reply| replies.push(reply))).await;
            replies
        }
    }

    /// [`Client::pipeline`] for a binding. If it may block, [`Client::end_waits`] ends it.
    #[doc(hidden)]
    pub fn pipeline_task(&self, requests: Vec<Request>) -> Task<Vec<Result<Reply>>> {
        let (may_block, replies) = (requests.iter().any(Request::may_block), self.run_pipeline(requests));
        self.task(may_block, async { Ok(replies.await) })
    }

    fn queue_of(&self, requests: impl IntoIterator<Item = Request>) -> Queue<()> {
        let mut requests = Vec::from_iter(requests);
        Request::refuse_with_multi(&mut requests);
        Queue {
            waiting: requests.into_iter().map(|request| ((), request)).collect(),
            ..Queue::new(self.clone())
        }
    }
}

impl Started {
    /// Fails with the time to wait if the request did not start.
    #[inline]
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
