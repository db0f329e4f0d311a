//! A request in a responder's hands, and its answer.

use std::{
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use super::{
    body::Body,
    wire::{ReturnAddress, Verdict},
};
use crate::{
    AsyncClient, Error, ErrorKind, Loan, Pending, Result, Subscriber,
    broker::Payload,
    client::{drivers::Task, operations::follow::may_pass},
    sys::{Generation, Lock, PerProcess},
    wait::{self, Worker},
};

/// What the requests that came on one channel share. Callers take their responder for alive while this lasts.
pub(super) struct Inbox {
    client: AsyncClient,
    /// It is here once it takes no more requests.
    pub closing: Lock<Option<Subscriber>>,
    /// It sends the answers that no one waits for.
    worker: PerProcess<Worker>,
}

impl Inbox {
    pub fn new(client: AsyncClient) -> Arc<Self> {
        Arc::new(Self { client, closing: Lock::default(), worker: PerProcess::new() })
    }
}

/// A request's data. A large one on `local://` lies in shared memory.
pub struct RequestData(Storage);

enum Storage {
    Own(Vec<u8>),
    /// With the data's length, since the envelope follows.
    Shared(Payload, usize),
}

impl RequestData {
    pub(super) fn new(data: &[u8], message: Option<&Payload>) -> Self {
        Self(message.map_or_else(
            || Storage::Own(data.to_vec()),
            |shared| Storage::Shared(shared.clone(), data.len()),
        ))
    }
}

impl AsRef<[u8]> for RequestData {
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            Storage::Own(bytes) => bytes,
            Storage::Shared(message, length) => &(**message).as_ref()[..*length],
        }
    }
}

impl From<RequestData> for Vec<u8> {
    fn from(data: RequestData) -> Self {
        if let Storage::Own(bytes) = data.0 { bytes } else { data.as_ref().to_vec() }
    }
}

/// One request, from [`Client::requests`](crate::Client::requests). Any thread may answer it, once.
/// Dropping it unanswered fails it. Answering one that was dispatched does nothing.
pub struct ServiceRequest {
    #[doc(hidden)]
    pub data: RequestData,
    #[doc(hidden)]
    pub replier: Replier,
}

impl ServiceRequest {
    /// What the caller sent. A large one on `local://` is read where it lies.
    pub fn data(&self) -> &[u8] {
        self.data.as_ref()
    }

    /// Gives the caller `data`.
    pub fn reply(&self, data: impl AsRef<[u8]>) -> Result<()> {
        wait::block_on(self.replier.answer(Verdict::Reply, Body::new(data.as_ref())?)?)
    }

    /// Like [`ServiceRequest::reply`], with no copy on this side where the bus allows.
    pub fn reply_loan(&self, loan: Loan) -> Result<()> {
        wait::block_on(self.replier.answer(Verdict::Reply, Body::loaned(loan))?)
    }

    /// Gives the caller an [`ErrorKind::Responder`] whose text is `why`, unless it has been answered.
    pub fn fail(&self, why: impl AsRef<[u8]>) -> Result<()> {
        wait::block_on(self.replier.answer(Verdict::Error, Body::new(why.as_ref())?)?)
    }
}

/// The right to answer a request.
pub struct Replier {
    /// Answering takes it, so a request that is kept afterwards keeps nothing open.
    unanswered: Lock<Option<(Arc<Inbox>, ReturnAddress)>>,
    pub(super) is_dispatched: bool,
    generation: Generation,
}

impl Replier {
    pub(super) fn new(inbox: &Arc<Inbox>, address: Option<ReturnAddress>) -> Self {
        Self {
            is_dispatched: address.is_none(),
            unanswered: Lock::new(address.map(|address| (inbox.clone(), address))),
            generation: Generation::now(),
        }
    }

    /// Replies, or fails the request. It gives a task only if that has to wait, and dropping the task does not stop it.
    pub fn start(&self, body: Body, is_failure: bool) -> Result<Option<Task<()>>> {
        self.answer(if is_failure { Verdict::Error } else { Verdict::Reply }, body)?.start()
    }

    fn take(&self) -> Option<(Arc<Inbox>, ReturnAddress)> {
        // Whoever holds the lock is answering.
        self.unanswered.try_lock()?.take()
    }

    pub(super) fn answer(&self, verdict: Verdict, body: Body) -> Result<Answer> {
        match self.take() {
            Some((inbox, address)) => Ok(Answer::new(inbox, address, verdict, body)),
            // An error handler may not know whether the reply had begun.
            None if self.is_dispatched || matches!(verdict, Verdict::Error) => Ok(Answer(None)),
            None => Err(Error::new(ErrorKind::Argument, "the request has been answered already")),
        }
    }
}

impl Drop for Replier {
    fn drop(&mut self) {
        // After a fork, the request is still the parent's to answer.
        if let Some((inbox, address)) = self.take().filter(|_| self.generation.is_current()) {
            let why = Body::new(b"the responder dropped the request unanswered").unwrap_or_default();
            let _ = Answer::new(inbox, address, Verdict::Error, why).start();
        }
    }
}

/// An answer on its way. If this is dropped first, a thread sends it.
pub(super) struct Answer(Option<(Pending<()>, Arc<Inbox>, Generation)>);

impl Answer {
    fn new(inbox: Arc<Inbox>, address: ReturnAddress, verdict: Verdict, body: Body) -> Self {
        Self(Some((Pending::new(send(inbox.clone(), address, verdict, body)), inbox, Generation::now())))
    }

    fn start(mut self) -> Result<Option<Task<()>>> {
        // Whoever polls next listens to the bus, so no background thread is asked to.
        match wait::poll_for_loop(Waker::noop(), || true, |context| Pin::new(&mut self).poll(context)).0 {
            Poll::Ready(sent) => sent.map(|()| None),
            Poll::Pending => {
                let client = self.0.as_ref().map(|(_, inbox, _)| inbox.client.0.clone());
                Ok(client.map(|client| Task::new(client, self)))
            }
        }
    }
}

impl Future for Answer {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let polled =
            self.0.as_mut().map_or(Poll::Ready(Ok(())), |(sending, ..)| Pin::new(sending).poll(context));
        self.0.take_if(|_| polled.is_ready());
        polled
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        match self.0.take() {
            Some((sending, inbox, generation)) if generation.is_current() => {
                let job = inbox.worker.get_or_default().run(|| sending.wait());
                let _ = pin!(job).poll(&mut Context::from_waker(Waker::noop()));
            }
            inherited => mem::forget(inherited),
        }
    }
}

async fn send(inbox: Arc<Inbox>, address: ReturnAddress, verdict: Verdict, mut body: Body) -> Result<()> {
    let envelope = address.envelope(verdict);
    let mut sent = body.send(&inbox.client, &address.channel, &envelope).await;
    // A caller discards a second answer, so this is safe.
    if sent.as_ref().is_err_and(may_pass) {
        sent = body.send(&inbox.client, &address.channel, &envelope).await;
    }
    // An outage must not end the responder's loop. It breaks the caller's link too, which fails the call.
    let Some(error) = sent.err().filter(|error| !may_pass(error)) else { return Ok(()) };
    // Otherwise the caller would wait until its timeout.
    let mut why = Body::new(format!("the responder could not send its reply: {error}").as_bytes())?;
    let _ = why.send(&inbox.client, &address.channel, &address.envelope(Verdict::Error)).await;
    Err(error)
}

debug_as_name!(Replier);
debug_as_name!(RequestData);
debug_as_name!(ServiceRequest);
