//! Work for a client that owns its arguments, so that it can wait its turn.

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

#[cfg(feature = "keyspace")]
use super::blocked_read::BlockedRead;
use super::{
    Client, SubscriberHandle, background::Background, caller::Caller, subscriber_wait::SubscriberWait,
};
use crate::{
    Error, Publication, Reply, Result, Scope, Step,
    commands::{Call, Kind, syntax},
    limits,
    sys::{Deadline, Parker},
};

/// One thing to do, for [`Client::run`], [`Client::pipeline`] or a [`Queue`](super::Queue).
pub struct Request(Work);

/// Which requests may be under way together. A server gets each kind on a connection of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Commands,
    Subscriber,
    /// A command that blocks, which shares with no other.
    Alone,
}

enum Work {
    Publish {
        channel: Vec<u8>,
        data: Vec<u8>,
        sharded: bool,
        progress: u64,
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
    Sequence {
        rest: VecDeque<Request>,
        replies: Vec<Reply>,
    },
    SubscriberWait(Box<SubscriberWait>),
    Pause(Deadline),
    Background(fn(&Client) -> Result<Reply>, Option<Box<Background>>),
    #[cfg(feature = "keyspace")]
    KeyTransaction(Box<crate::commands::Transaction>),
    #[cfg(feature = "keyspace")]
    BlockedRead(Box<BlockedRead>),
    Refused(Error),
}

impl Request {
    /// Publishes. The reply is the number of deliveries.
    pub fn publish(publication: &Publication<'_>) -> Self {
        let Publication { channel, data, sharded, progress, .. } = *publication;
        // Checked first, so that what is too large is not copied.
        Self(match limits::check_payload(data).and_then(|()| limits::check_memory(data.len())) {
            Ok(()) => Work::Publish { channel: channel.to_vec(), data: data.to_vec(), sharded, progress },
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
        Self(
            commands
                .into_iter()
                .map(Call::new)
                .collect::<Result<_>>()
                .map_or_else(Work::Refused, Work::Transaction),
        )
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

    /// Waits until a channel has `count` subscribers; the reply is how many it has.
    /// It holds up the requests behind it, so give it a queue of its own.
    pub fn wait_for_subscribers(channel: &[u8], count: u64, timeout: Option<Duration>) -> Self {
        Self(Work::SubscriberWait(Box::new(SubscriberWait::new(channel, count, timeout))))
    }

    #[inline]
    fn call(mut call: Call) -> Self {
        Self(match (call.kind(), &mut call.words[..]) {
            (Kind::Publish { sharded }, [_, channel, data]) => {
                Work::Publish { channel: mem::take(channel), data: mem::take(data), sharded, progress: 0 }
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

    pub(super) fn in_background(work: fn(&Client) -> Result<Reply>) -> Self {
        Self(Work::Background(work, None))
    }

    /// See [`Call::packs_entries`].
    pub(super) fn packing_entries(mut self) -> Self {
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

    pub(super) fn refused(error: Error) -> Self {
        Self(Work::Refused(error))
    }

    /// Does nothing for a while. The reply is nil.
    pub(super) fn pause(time: Duration) -> Self {
        Self(Work::Pause(Deadline::after(Some(time))))
    }

    pub(super) fn lane(&self) -> Lane {
        match &self.0 {
            Work::Change { .. } | Work::Ping { .. } => Lane::Subscriber,
            _ if self.may_block() => Lane::Alone,
            _ => Lane::Commands,
        }
    }

    /// Whether it is a command such as `XREAD BLOCK`. It holds up the requests behind it, so give it a queue of its own.
    #[inline]
    pub fn may_block(&self) -> bool {
        match &self.0 {
            Work::Command(call) => call.may_block(),
            #[cfg(feature = "keyspace")]
            Work::BlockedRead(_) => true,
            _ => false,
        }
    }

    /// Whether an embedded bus needs its key store for it, which a paused process can hold for seconds.
    pub fn uses_keys(&self) -> bool {
        match &self.0 {
            Work::Command(call) => call.access().is_some(),
            Work::Transaction(calls) => calls.iter().any(|call| call.access().is_some()),
            _ => false,
        }
    }

    /// The key commands that its next attempt would run.
    #[cfg(feature = "keyspace")]
    pub(super) fn key_calls(&self) -> impl Iterator<Item = &Call> {
        let calls = match &self.0 {
            Work::Command(call) => std::slice::from_ref(&**call),
            Work::Transaction(calls) => calls,
            Work::KeyTransaction(transaction) => transaction.calls_to_run(),
            Work::BlockedRead(read) => read.due_call().map_or(&[][..], std::slice::from_ref),
            _ => &[],
        };
        calls.iter().filter(|call| !call.progress.has_run() && call.access().is_some())
    }

    /// `None` unless it is a blocked read whose stream has not changed.
    #[cfg(feature = "keyspace")]
    pub(super) fn wait_until_due(&mut self, caller: Caller<'_>) -> Result<Option<Step<Reply>>> {
        if let Work::BlockedRead(read) = &mut self.0 { read.wait_until_due(caller) } else { Ok(None) }
    }

    #[cfg(feature = "keyspace")]
    pub(super) fn as_call(&mut self) -> Option<&mut Call> {
        if let Work::Command(call) = &mut self.0 { Some(call) } else { None }
    }

    /// For a thread that has been told to wait. It returns early when the request can go on, or after a signal.
    pub(super) fn sleep(&self, timeout: Option<Duration>, parker: &Parker) {
        #[cfg(feature = "keyspace")]
        if matches!(&self.0, Work::BlockedRead(read) if read.sleep(timeout)) {
            return;
        }
        parker.park(timeout);
    }

    /// Does what can be done without blocking. Call it again after [`Step::Wait`], and only then.
    pub fn attempt(&mut self, client: &Client) -> Result<Step<Reply>> {
        self.attempt_for(client, Caller::default())
    }

    pub(super) fn attempt_for(&mut self, client: &Client, caller: Caller<'_>) -> Result<Step<Reply>> {
        match &mut self.0 {
            Work::Publish { channel, data, sharded, progress } => {
                let mut publication = Publication {
                    progress: *progress,
                    blocks: caller.blocks,
                    ..Publication::new(channel, data, *sharded)
                };
                let step = client.try_publish(&mut publication)?;
                *progress = publication.progress;
                Ok(step.map(Reply::count))
            }
            Work::Command(call) => {
                let step = client.bus()?.execute(call, client.options());
                #[cfg(feature = "keyspace")]
                if let Some(blocked) = call.progress.blocked.take()
                    && let Work::Command(call) = mem::replace(&mut self.0, Work::Transaction(Vec::new()))
                {
                    self.0 = Work::BlockedRead(Box::new(BlockedRead::new(client, call, *blocked)?));
                    return self.attempt_for(client, caller);
                }
                step
            }
            #[cfg(feature = "keyspace")]
            Work::BlockedRead(read) => read.attempt(client, caller),
            #[cfg(feature = "keyspace")]
            Work::KeyTransaction(transaction) => {
                transaction.attempt(client.bus()?.embedded().ok_or_else(Error::closed)?, client.options())
            }
            &mut Work::Background(work, ref mut running) => {
                let running = match running {
                    Some(running) => running,
                    none => {
                        none.insert(Background::start(client, move |client| work(client).map(Some))?.into())
                    }
                };
                Ok(running.poll(caller)?.map(|reply| reply.unwrap_or(Reply::Nil)))
            }
            Work::Pause(end) => {
                Ok(end.remaining().filter(|left| !left.is_zero()).map_or(Step::Done(Reply::Nil), Step::Wait))
            }
            Work::Change { subscriber, scope, subscribing, names } => {
                Ok(subscriber.start_change(*scope, *subscribing, mem::take(names))?.map(Reply::count))
            }
            Work::Ping { subscriber, data } => Ok(subscriber.start_ping(data)?.map(|()| Reply::Nil)),
            Work::Transaction(calls) => {
                if let Some(answer) = client.bus()?.transact(calls) {
                    return answer;
                }
                calls.iter().try_for_each(|call| call.check().map(drop))?;
                #[cfg(feature = "keyspace")]
                if calls.iter().any(|call| call.access().is_some()) {
                    self.0 =
                        Work::KeyTransaction(Box::new(crate::commands::Transaction::new(mem::take(calls))));
                    return self.attempt_for(client, caller);
                }
                let rest = calls.drain(..).map(Request::call).collect();
                self.0 = Work::Sequence { rest, replies: Vec::new() };
                self.attempt_for(client, caller)
            }
            Work::Sequence { rest, replies } => {
                while let Some(request) = rest.front_mut() {
                    let reply = match request.attempt_for(client, caller) {
                        Ok(Step::Done(reply)) => Ok(reply),
                        Ok(Step::Wait(pause)) => return Ok(Step::Wait(pause)),
                        Ok(Step::Later(answer)) => answer.wait(),
                        Err(error) => Err(error),
                    };
                    replies.push(reply.unwrap_or_else(|error| Reply::Error(error.to_string())));
                    rest.pop_front();
                }
                Ok(Step::Done(Reply::Array(mem::take(replies))))
            }
            Work::SubscriberWait(wait) => wait.attempt(client, caller.waker),
            Work::Refused(error) => Err(error.clone()),
        }
    }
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
        // Most requests need no parker.
        let mut parker: Option<Parker> = None;
        loop {
            let waker = parker.as_ref().map(Parker::waker);
            match request.attempt_for(self, Caller::blocking(waker.as_ref()))? {
                Step::Done(reply) => return Ok(reply),
                Step::Later(answer) => return answer.wait(),
                Step::Wait(pause) => request.sleep(
                    Some(pause),
                    match &mut parker {
                        Some(parker) => parker,
                        none => none.insert(Parker::new()?),
                    },
                ),
            }
        }
    }
}

impl SubscriberHandle {
    pub(super) fn run(&self, request: Request) -> Result<Reply> {
        self.client().run(request)
    }
}

debug_as_name!(Request);
