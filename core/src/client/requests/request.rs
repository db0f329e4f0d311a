//! Work for a client that owns its arguments, so that it can wait its turn.

use std::{mem, sync::Arc};

#[cfg(feature = "keyspace")]
use super::{blocked_read, key_run};
use crate::{
    Client, Error, Pending, Publication, Reply, Result, Scope, Step, SubscriberHandle,
    client::drivers::Task,
    commands::{Call, Kind, syntax},
    limits, step, wait,
};

/// One thing to do, for [`Client::run`], [`Client::pipeline`] or a [`Queue`](crate::Queue).
pub struct Request(Work);

/// Which requests may be under way together. A server gets each kind on a connection of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Commands,
    Subscriber,
    /// A command that blocks, which shares with no other.
    Blocking,
    /// An operation, which shares with no other either.
    Operation,
}

enum Work {
    Publish {
        channel: Vec<u8>,
        data: Vec<u8>,
        sharded: bool,
    },
    Command(Box<Call>),
    Change {
        subscriber: SubscriberHandle,
        scope: Scope,
        subscribing: bool,
        names: Vec<Arc<[u8]>>,
    },
    Ping {
        subscriber: SubscriberHandle,
        data: Vec<u8>,
    },
    Transaction(Vec<Call>),
    Operation(Box<dyn FnOnce(Client) -> Pending<Reply> + Send>),
    /// Its work has gone into a [`Pending`].
    Started,
    Refused(Error),
}

impl Request {
    /// Publishes. The reply is the number of deliveries.
    pub fn publish(publication: &Publication<'_>) -> Self {
        let Publication { channel, data, sharded, .. } = *publication;
        // Checked first, so that what is too large is not copied.
        Self(match limits::check_payload(data).and_then(|()| limits::check_memory(data.len())) {
            Ok(()) => Work::Publish { channel: channel.to_vec(), data: data.to_vec(), sharded },
            Err(error) => Work::Refused(error),
        })
    }

    /// Runs a Redis command, named in any case. Subscription commands are refused.
    pub fn command(command: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let words: Result<Vec<_>> = command.into_iter().map(|word| limits::copy(word.as_ref())).collect();
        words.map_or_else(Self::refused, Self::from)
    }

    /// Runs commands as `MULTI` and `EXEC` would. The reply is an array of their replies.
    ///
    /// On the embedded addresses its publishes go out after its writes, and others' may come between them.
    pub fn transaction(commands: Vec<Vec<Vec<u8>>>) -> Self {
        // Collecting results would grow the list in steps, to up to three times its size.
        let mut calls = Vec::with_capacity(commands.len());
        let made = commands.into_iter().try_for_each(|words| Call::new(words).map(|call| calls.push(call)));
        Self(made.map_or_else(Work::Refused, |()| Work::Transaction(calls)))
    }

    /// Subscribes. The reply is the count in the last confirmation.
    pub fn subscribe(
        subscriber: &SubscriberHandle,
        scope: Scope,
        names: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        Self::change(subscriber, scope, true, names)
    }

    /// Unsubscribes, from all if no name is given. The reply is the count in the last confirmation.
    pub fn unsubscribe(
        subscriber: &SubscriberHandle,
        scope: Scope,
        names: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        Self::change(subscriber, scope, false, names)
    }

    /// Queues a pong in a subscriber's stream. The reply is nil.
    pub fn ping(subscriber: &SubscriberHandle, data: &[u8]) -> Self {
        Self(Work::Ping { subscriber: subscriber.clone(), data: data.to_vec() })
    }

    #[inline]
    pub(super) fn call(mut call: Call) -> Self {
        Self(match (call.kind(), &mut call.words[..]) {
            (Kind::Publish { sharded }, [_, channel, data]) => {
                Work::Publish { channel: mem::take(channel), data: mem::take(data), sharded }
            }
            (Kind::Publish { .. }, words) => Work::Refused(syntax::wrong_arity(&words[0])),
            _ => Work::Command(Box::new(call)),
        })
    }

    fn change(
        subscriber: &SubscriberHandle,
        scope: Scope,
        subscribing: bool,
        names: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Self {
        let names = names.into_iter().map(|name| Arc::from(name.as_ref())).collect();
        Self(Work::Change { subscriber: subscriber.clone(), scope, subscribing, names })
    }

    /// An `async fn` as a request, which is given the client that runs it.
    pub(crate) fn operation<F: Future<Output = Result<Reply>> + Send + 'static>(
        start: impl FnOnce(Client) -> F + Send + 'static,
    ) -> Self {
        Self(Work::Operation(Box::new(|client| Pending::new(start(client)))))
    }

    /// An operation that blocks, and so runs on a thread of its own.
    #[cfg(feature = "stats")]
    pub(crate) fn in_background(work: fn(&Client) -> Result<Reply>) -> Self {
        Self::operation(
            move |client| async move { wait::Worker::default().run(move || work(&client)).await? },
        )
    }

    /// See [`Call::packs_entries`].
    pub(crate) fn packing_entries(mut self) -> Self {
        self.calls_mut().iter_mut().for_each(|call| call.packs_entries = true);
        self
    }

    /// The commands in it, until its first attempt.
    pub(crate) fn calls_mut(&mut self) -> &mut [Call] {
        match &mut self.0 {
            Work::Command(call) => std::slice::from_mut(call),
            Work::Transaction(calls) => calls,
            _ => &mut [],
        }
    }

    /// Refuses the whole of a pipeline that has `MULTI`, whose commands would otherwise run one by one.
    pub(super) fn refuse_with_multi(pipeline: &mut [Self]) {
        let is_multi = |call: &Call| call.command.is_some_and(|command| command.name == "multi");
        if pipeline.iter().any(|request| matches!(&request.0, Work::Command(call) if is_multi(call))) {
            let text = "ERR 'multi' cannot be one of a pipeline's commands, so none of them has run; use a transaction";
            pipeline.fill_with(|| Self::refused(Error::response(text)));
        }
    }

    fn refused(error: Error) -> Self {
        Self(Work::Refused(error))
    }

    pub(super) fn lane(&self) -> Lane {
        match &self.0 {
            Work::Change { .. } | Work::Ping { .. } => Lane::Subscriber,
            Work::Operation(_) => Lane::Operation,
            _ if self.may_block() => Lane::Blocking,
            _ => Lane::Commands,
        }
    }

    /// Whether it is a command such as `XREAD BLOCK`. It holds up the requests behind it, so give it a queue of its own.
    #[inline]
    pub fn may_block(&self) -> bool {
        matches!(&self.0, Work::Command(call) if call.may_block())
    }

    /// Whether an embedded bus needs its key store for it, which a paused process can hold for seconds.
    pub fn uses_keys(&self) -> bool {
        match &self.0 {
            Work::Command(call) => call.access().is_some(),
            Work::Transaction(calls) => calls.iter().any(|call| call.access().is_some()),
            _ => false,
        }
    }

    /// Whether an embedded bus can run it in one transaction with the commands around it.
    pub(super) fn can_share_transaction(&self) -> bool {
        matches!(&self.0, Work::Command(call) if call.access().is_some() && !call.may_block())
    }

    pub(super) fn into_call(self) -> Option<Call> {
        if let Work::Command(call) = self.0 { Some(*call) } else { None }
    }

    /// Does what can be done without blocking. Call it again after [`Step::Wait`], and only then.
    pub fn attempt(&mut self, client: &Client) -> Result<Step<Reply>> {
        self.attempt_for(client, false)
    }

    /// `may_block` says that the caller's thread does nothing else until this is done.
    pub(super) fn attempt_for(&mut self, client: &Client, may_block: bool) -> Result<Step<Reply>> {
        match &mut self.0 {
            Work::Publish { channel, data, sharded } => {
                let mut publication =
                    Publication { caller_may_block: may_block, ..Publication::new(channel, data, *sharded) };
                Ok(client.try_publish(&mut publication)?.map(Reply::count))
            }
            Work::Command(call) if !is_an_operation(client, call, may_block) => {
                client.bus()?.execute(call, client.options())
            }
            Work::Transaction(calls) if let Some(step) = client.bus()?.transact(calls) => step,
            Work::Change { subscriber, scope, subscribing, names } => {
                Ok(subscriber.start_change(*scope, *subscribing, mem::take(names))?.map(Reply::count))
            }
            Work::Ping { subscriber, data } => Ok(subscriber.start_ping(data)?.map(|()| Reply::Nil)),
            _ => mem::replace(&mut self.0, Work::Started).start(client.clone()).map(Step::Later),
        }
    }

    /// Runs it to its end, under any driver or executor.
    pub(crate) async fn finish(mut self, client: &Client) -> Result<Reply> {
        step::finish(|| self.attempt_for(client, wait::may_block())).await
    }
}

#[cfg_attr(not(feature = "keyspace"), expect(unused_variables))]
#[inline]
fn is_an_operation(client: &Client, call: &Call, may_block: bool) -> bool {
    cfg_select! {
        feature = "keyspace" => client.is_embedded() && (call.may_block() || key_run::needs_worker(client, call, may_block)),
        _ => false,
    }
}

impl Work {
    /// For work that takes several steps in this process, as a server's would take none.
    fn start(self, client: Client) -> Result<Pending<Reply>> {
        if let Work::Transaction(calls) = &self {
            calls.iter().try_for_each(|call| call.check().map(drop))?;
        }
        Ok(match self {
            #[cfg(feature = "keyspace")]
            Work::Command(call) => Pending::new(blocked_read::run(client, *call)),
            #[cfg(feature = "keyspace")]
            Work::Transaction(calls) if calls.iter().any(|call| call.access().is_some()) => {
                Pending::new(key_run::run_transaction(client, calls))
            }
            Work::Transaction(calls) => Pending::new(run_in_turn(client, calls)),
            Work::Operation(start) => start(client),
            Work::Refused(error) => return Err(error),
            _ => return Err(Error::new(crate::ErrorKind::Argument, "the request has been started already")),
        })
    }
}

/// A transaction with no key command needs no store.
async fn run_in_turn(client: Client, calls: Vec<Call>) -> Result<Reply> {
    let mut replies = Vec::with_capacity(calls.len());
    for call in calls {
        let reply = Request::call(call).finish(&client).await;
        replies.push(reply.unwrap_or_else(|error| Reply::Error(error.to_string())));
    }
    Ok(Reply::Array(replies))
}

/// [`Request::command`] without the copy.
impl From<Vec<Vec<u8>>> for Request {
    #[inline]
    fn from(command: Vec<Vec<u8>>) -> Self {
        Call::new(command).map_or_else(Self::refused, Self::call)
    }
}

impl Client {
    /// Runs one request, blocking until it is done.
    pub fn run(&self, mut request: Request) -> Result<Reply> {
        crate::client::block_until_done(|| request.attempt_for(self, true))
    }

    /// [`Client::run`] for a binding. If it may block, [`Client::end_waits`] ends it.
    #[doc(hidden)]
    pub fn request_task(&self, request: Request) -> Task<Reply> {
        let client = self.clone();
        self.task(request.may_block(), async move { request.finish(&client).await })
    }

    /// Carries on with a publication that [`Client::try_publish`] has begun.
    #[doc(hidden)]
    pub fn publish_task(&self, publication: &Publication<'_>, step: Step<u64>) -> Task<Reply> {
        match step {
            Step::Wait(_) => self.request_task(Request::publish(publication)),
            Step::Later(answer) => self.task(false, async { answer.await.map(Reply::count) }),
            Step::Done(count) => self.task(false, async move { Ok(Reply::count(count)) }),
        }
    }
}

impl SubscriberHandle {
    pub(crate) fn run(&self, request: Request) -> Result<Reply> {
        self.client().run(request)
    }
}

debug_as_name!(Request);
