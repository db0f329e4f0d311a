//! `request` and `dispatch`.

use std::{
    future::poll_fn,
    mem, ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use foldhash::HashSet;

use super::{
    body::Body,
    calls::{CHECK_INTERVAL, Calls, Outcome},
    roster::Name,
    wire,
};
use crate::{
    AsyncClient, Client, Error, ErrorKind, Request, Result, Scope, SubscriberHandle,
    client::{entry, subscriber::ReadyWait},
    sys::{Deadline, Generation, Lock},
    wait::{self, Sleep},
};

/// A node of a cluster that does not answer a query holds up a request for no longer than this.
const LONGEST_QUERY: Duration = Duration::from_secs(1);

/// A client's first request makes it.
struct Caller {
    /// It is not the client that owns this, which could then never be dropped.
    client: AsyncClient,
    id: String,
    subscriber: SubscriberHandle,
    is_subscribed: AtomicBool,
    generation: Generation,
    calls: Lock<Calls>,
}

pub(super) async fn request(
    client: &Client,
    service: Name,
    body: Body,
    timeout: Option<Duration>,
) -> Result<Vec<u8>> {
    if let Some(reply) = wait::until(Deadline::after(timeout), deliver(client, &service, body, true)).await? {
        return Ok(reply);
    }
    let mut text = format!("timed out waiting for a reply from service '{}'", service.escape_ascii());
    if Caller::of(client)?.with(|calls| mem::take(&mut calls.malformed))? > 0 {
        text += "; a malformed message came instead, whose last line was not 'reply NUMBER'";
    }
    Err(Error::new(ErrorKind::Timeout, text))
}

pub(super) async fn dispatch(client: &Client, service: Name, body: Body) -> Result<()> {
    deliver(client, &service, body, false).await.map(drop)
}

/// Has the client's next request list the service's responders again.
pub(crate) fn forget_listing(client: &Client, service: &[u8]) {
    let caller = client.0.caller.get().and_then(|slot| slot.lock().clone()?.downcast::<Caller>().ok());
    caller.map(|caller| caller.with(|calls| calls.roster(&service.into()).mark_stale()));
}

/// Tries one responder after another, for as long as each is known not to have taken the request.
async fn deliver(client: &Client, service: &Name, mut body: Body, expects_answer: bool) -> Result<Vec<u8>> {
    wire::check_name(service)?;
    let mut refusers = Vec::new();
    loop {
        let caller = Caller::of(client)?;
        let Some((responder, number)) = caller.choose(service, &refusers, expects_answer).await? else {
            let is_failed = |known: &mut _| ptr::addr_eq(Arc::as_ptr(known), Arc::as_ptr(&caller));
            client.0.caller.get_or_default().lock().take_if(is_failed);
            continue;
        };
        let answer = match number.map(|number| OpenCall::new(&caller, number)) {
            None => body.send(&caller.client, &responder, wire::DISPATCH).await?.then(Vec::new),
            Some(mut call) => {
                let envelope = wire::request_envelope(&caller.id, call.number);
                match body.send(&caller.client, &responder, &envelope).await {
                    Ok(true) => call.answer().await?,
                    unsent => {
                        caller.with(|calls| calls.settle(call.number, Ok(None)))?;
                        unsent.map(|_| None)?
                    }
                }
            }
        };
        if let Some(reply) = answer {
            return Ok(reply);
        }
        caller.with(|calls| calls.roster(service).remove(&responder))?;
        refusers.push(responder);
    }
}

impl Caller {
    fn of(client: &Client) -> Result<Arc<Self>> {
        let mut slot = client.0.caller.get_or_default().lock();
        if let Some(Ok(caller)) = slot.clone().map(Arc::downcast) {
            return Ok(caller);
        }
        let client = client.adjusted(|options| options.keep_latest = None);
        let subscriber = client.subscriber()?;
        let caller = Arc::new(Self {
            client: client.into(),
            id: wire::new_id()?,
            subscriber: subscriber.handle(),
            is_subscribed: AtomicBool::new(false),
            generation: Generation::now(),
            calls: Lock::new(Calls::new(subscriber)),
        });
        *slot = Some(caller.clone());
        Ok(caller)
    }

    fn with<R>(&self, access: impl FnOnce(&mut Calls) -> R) -> Result<R> {
        if !self.generation.is_current() {
            let refusal = "the request was made before a fork, so its reply goes to the parent";
            return Err(Error::new(ErrorKind::Argument, refusal));
        }
        let mut calls = self.calls.lock();
        let (value, due) = (access(&mut calls), mem::take(&mut calls.due));
        drop(calls);
        due.into_iter().for_each(Waker::wake);
        Ok(value)
    }

    /// A responder, and the number of a call that has begun if it `expects_answer`.
    /// `None` if this caller has failed, and must be replaced.
    async fn choose(
        &self,
        service: &Name,
        refusers: &[Name],
        expects_answer: bool,
    ) -> Result<Option<(Name, Option<u64>)>> {
        // What is seldom awaited is boxed, here and below, since a request's future is moved several times.
        if !self.is_subscribed.load(SeqCst) {
            Box::pin(self.subscribe()).await?;
        }
        let pick = |calls: &mut Calls, now| {
            if calls.failure.is_some() {
                return Ok(None);
            }
            let responder = calls.roster(service).pick(expects_answer).ok_or_else(|| {
                let text = format!("service '{}' has no responder", service.escape_ascii());
                Error::new(ErrorKind::NoResponder, text)
            })?;
            let number = expects_answer.then(|| calls.begin(service.clone(), responder.clone(), now));
            Ok(Some((responder, number)))
        };
        let mut knows_some = false;
        let picked = self.with(|calls| {
            // This finds announcements, and a gap from before the call, which must not fail it.
            calls.read();
            let (now, roster) = (Instant::now(), calls.roster(service));
            knows_some = !roster.is_empty();
            (!roster.claim_listing(now)).then(|| pick(calls, now))
        })?;
        if let Some(picked) = picked {
            return picked;
        }
        let listing = Box::pin(wire::list_responders(&self.client, service));
        let listed = match knows_some {
            true => query(listing).await.unwrap_or_default(),
            false => listing.await?,
        };
        let listed = listed.into_iter().map(Name::from).filter(|name| !refusers.contains(name)).collect();
        self.with(|calls| {
            calls.roster(service).add(listed);
            pick(calls, Instant::now())
        })?
    }

    /// Each call that comes before the first confirmation asks for itself, so none relies on one that may be cancelled.
    async fn subscribe(&self) -> Result<()> {
        let channels = [&wire::caller_channel(self.id.as_bytes()), wire::ANNOUNCEMENTS];
        self.client.run(Request::subscribe(&self.subscriber, Scope::Shard, channels)).await?;
        // A repeated subscribe succeeds even if the server refuses the first.
        self.is_subscribed.store(self.subscriber.is_subscribed(), SeqCst);
        Ok(())
    }

    /// Fails the calls whose responders have gone.
    async fn check(&self, responders: HashSet<Name>) -> Result<()> {
        let gone = query(self.find_gone(responders)).await;
        if gone.as_ref().is_some_and(HashSet::is_empty) {
            return Ok(());
        }
        // The pong comes behind whatever they published before they went. It fails if the server is down.
        let pong = self.client.run(Request::ping(&self.subscriber, b""));
        let pong = wait::until(Deadline::after(Some(LONGEST_QUERY)), pong).await;
        self.with(|calls| {
            calls.read();
            match pong {
                Ok(Some(_)) => calls.bury(&gone.unwrap_or_default()),
                Err(error) if error.kind() == ErrorKind::Connection => calls.fail(error),
                _ => {}
            }
        })
    }

    async fn find_gone(&self, responders: HashSet<Name>) -> Result<HashSet<Name>> {
        let mut command = vec![b"PUBSUB".to_vec(), b"SHARDNUMSUB".to_vec()];
        command.extend(responders.iter().flat_map(|name| [name.to_vec(), wire::closing_channel(name)]));
        let reply = entry::items(self.client.run(command.into()).await?)?;
        let is_gone =
            |[_, open, _, closing]: &[crate::Reply; 4]| open.last_count() + closing.last_count() == 0;
        let counts = responders.into_iter().zip(reply.as_chunks().0);
        Ok(counts.filter(|(_, counts)| is_gone(counts)).map(|(name, _)| name).collect())
    }
}

/// For a question that a request can do without.
async fn query<T>(question: impl Future<Output = Result<T>>) -> Option<T> {
    wait::until(Deadline::after(Some(LONGEST_QUERY)), question).await.ok()?
}

/// A call that has begun. Dropping it gives the call up.
struct OpenCall<'a> {
    caller: &'a Caller,
    number: u64,
    is_settled: bool,
    /// When to become the reader regardless, in case the reader's task is not being run. The pause doubles.
    takeover: Option<(Instant, Duration)>,
    mailbox: ReadyWait,
    timer: Option<Sleep>,
}

enum News {
    Outcome(Outcome),
    CheckIsDue(HashSet<Name>),
}

impl<'a> OpenCall<'a> {
    fn new(caller: &'a Caller, number: u64) -> Self {
        Self { caller, number, is_settled: false, takeover: None, mailbox: ReadyWait::default(), timer: None }
    }

    async fn answer(&mut self) -> Outcome {
        loop {
            match poll_fn(|context| self.poll_news(context)).await? {
                News::CheckIsDue(responders) => Box::pin(self.caller.check(responders)).await?,
                News::Outcome(outcome) => {
                    self.is_settled = true;
                    return outcome;
                }
            }
        }
    }

    fn poll_news(&mut self, context: &mut Context<'_>) -> Poll<Result<News>> {
        self.mailbox = ReadyWait::default();
        let (now, number) = (Instant::now(), self.number);
        let (wake_at, pause) = self.takeover.get_or_insert((now + CHECK_INTERVAL, CHECK_INTERVAL));
        let takes_over = now >= *wake_at;
        if takes_over {
            (*wake_at, *pause) = (now + *pause, *pause * 2);
        }
        let mut wake_at = *wake_at;
        let news = self.caller.with(|calls| {
            loop {
                // With no waker meanwhile, the reader does not wake itself.
                if let Some(outcome) = calls.outcome(number, None) {
                    return Some(News::Outcome(outcome));
                } else if !takes_over && calls.reader.is_some_and(|reader| reader != number) {
                    break;
                }
                calls.reader = Some(number);
                match calls.subscriber.poll_ready(context, &mut self.mailbox) {
                    Poll::Ready(Ok(())) => calls.read(),
                    Poll::Ready(Err(error)) => calls.fail(error),
                    Poll::Pending if let Some(responders) = calls.responders_to_check(now) => {
                        self.mailbox = ReadyWait::default();
                        calls.stop_reading(number);
                        return Some(News::CheckIsDue(responders));
                    }
                    Poll::Pending => {
                        wake_at = calls.next_check;
                        break;
                    }
                }
            }
            calls.outcome(number, Some(context.waker())).map(News::Outcome)
        })?;
        if let Some(news) = news {
            return Poll::Ready(Ok(news));
        }
        self.timer.insert(wait::sleep(wake_at - now)).wake_at_end(context)?;
        wait::end_time_slice();
        Poll::Pending
    }
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if !self.is_settled {
            let _ = self.caller.with(|calls| calls.abandon(self.number));
        }
    }
}
