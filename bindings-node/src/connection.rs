//! The class through which JavaScript uses a [`ConnectionDriver`].

use std::{cell::RefCell, rc::Rc};

use napi::bindgen_prelude::Env;
use napi_derive::napi;
use nearcast::{Client, Reply, Request, Scope, Subscriber, bindings::Task};

use crate::{
    batch::BatchWriter,
    driver::{CLOSED, ConnectionDriver, SharedDriver},
    follow::{FollowSettings, NativeFollower},
    options::{Settings, duration},
    publish,
    reactor::Reactor,
    task::NativeTask,
    values::{Bytes, CodedError, Value, Words, coded_error, pause_ms},
};

/// A typed array. The alias keeps `#[napi]` from taking it for a reference to a class.
type Writable<'a, T> = &'a mut [T];

#[napi]
pub struct NativeConnection(SharedDriver);

#[napi(object, object_from_js = false)]
pub struct Backlog {
    pub messages: f64,
    pub bytes: f64,
}

#[napi]
impl NativeConnection {
    /// Joins a bus. The reactor reports `token` when there may be something to read.
    #[napi(factory, catch_unwind)]
    pub fn open(reactor: &Reactor, token: u32, settings: Settings) -> Result<Self, CodedError> {
        let client = Client::try_from(settings).map_err(coded_error)?;
        let driver = ConnectionDriver::new(client, reactor.poller().watch(token.into()));
        Ok(Self(Rc::new(RefCell::new(Some(driver)))))
    }

    /// See [`publish::function`].
    #[napi(catch_unwind)]
    pub fn publisher(&self, env: Env) -> napi::Result<Value> {
        publish::function(&env, self.0.clone()).map(Value::Raw)
    }

    /// The reply will come in the stream, unless this gives a task. Without `starts`, call `start` after the last.
    #[napi(catch_unwind)]
    pub fn send(&self, command: Words, binary: bool, starts: bool) -> Result<Option<NativeTask>, CodedError> {
        let task = self.with(|driver| driver.send(command.0, binary, starts))?.map_err(coded_error)?;
        Ok(task.map(|task| reply_task(task, binary)))
    }

    #[napi(catch_unwind)]
    pub fn start(&self) -> Result<(), CodedError> {
        self.with(ConnectionDriver::start)
    }

    /// See [`ConnectionDriver::gathers`].
    #[napi(catch_unwind)]
    pub fn gather(&self) -> Result<(), CodedError> {
        self.with(|driver| driver.gathers = true)
    }

    #[napi(catch_unwind)]
    pub fn follower(&self, key: Bytes, settings: FollowSettings) -> Result<NativeFollower, CodedError> {
        self.with(|driver| NativeFollower::new(driver.core.client(), &key.0, settings))?
    }

    #[napi(catch_unwind)]
    pub fn transact(&self, commands: Vec<Words>, binary: bool) -> Result<(), CodedError> {
        let request = Request::transaction(commands.into_iter().map(|words| words.0).collect());
        self.with(|driver| {
            driver.core.push(request, binary);
            driver.start();
        })
    }

    #[napi(catch_unwind)]
    pub fn wait_for_subscribers(
        &self,
        channel: Bytes,
        count: f64,
        timeout_ms: f64,
    ) -> Result<NativeTask, CodedError> {
        let request = Request::wait_for_subscribers(&channel.0, count as u64, duration(Some(timeout_ms)));
        self.with(|driver| reply_task(driver.core.client().request_task(request), false))
    }

    #[napi(catch_unwind)]
    pub fn stats(&self) -> Result<NativeTask, CodedError> {
        self.with(|driver| reply_task(driver.core.run_beside(Request::stats(), false), false))
    }

    /// Packs at most `events` events into the arrays, as [`crate::batch`] describes.
    #[napi(catch_unwind)]
    pub fn read(
        &self,
        env: Env,
        index: Writable<u32>,
        bytes: Writable<u8>,
        events: u32,
    ) -> napi::Result<Option<Vec<Value>>> {
        let mut batch = BatchWriter::new(&env, index, bytes, events);
        let read = self.with(|driver| driver.read(&mut batch));
        let (next, pause) = read.map_err(|_| napi::Error::from_reason(CLOSED))??;
        Ok(batch.finish(next, pause_ms(pause)))
    }

    /// Makes the reactor report the token in the loop's next iteration.
    #[napi(catch_unwind)]
    pub fn wake(&self) -> Result<(), CodedError> {
        self.with(|driver| driver.wake())
    }

    #[napi(catch_unwind)]
    pub fn is_subscribed(&self) -> Result<bool, CodedError> {
        self.with(|driver| driver.core.subscriber().is_some_and(|subscriber| subscriber.is_subscribed()))
    }

    /// The commands that would make the same subscriptions again.
    #[napi(catch_unwind)]
    pub fn resubscriptions(&self) -> Result<Value, CodedError> {
        self.with(|driver| {
            let command = |scope: Scope| {
                let names = driver.core.subscriber()?.subscriptions(scope);
                let words = [vec![scope.subscribe_word().into()], names].concat();
                (words.len() > 1).then(|| Reply::Array(words.into_iter().map(Reply::Bulk).collect()))
            };
            let commands = Scope::ALL.into_iter().filter_map(command).collect();
            Value::Reply { reply: Reply::Array(commands), binary: true }
        })
    }

    #[napi(catch_unwind)]
    pub fn has_link(&self) -> Result<bool, CodedError> {
        self.with(|driver| driver.core.client().has_link())
    }

    #[napi(catch_unwind)]
    pub fn backlog(&self) -> Result<Backlog, CodedError> {
        let backlog = self.with(|driver| driver.core.subscriber().map(Subscriber::backlog))?;
        let backlog = backlog.transpose().map_err(coded_error)?.unwrap_or_default();
        Ok(Backlog { messages: backlog.messages as f64, bytes: backlog.bytes as f64 })
    }

    /// Unsubscribes, and drops the unanswered requests.
    #[napi(catch_unwind)]
    pub fn close(&self) {
        self.0.take();
    }
}

impl NativeConnection {
    pub fn client(&self) -> Result<Client, CodedError> {
        self.with(|driver| driver.core.client().clone())
    }

    fn with<T>(&self, act: impl FnOnce(&mut ConnectionDriver) -> T) -> Result<T, CodedError> {
        self.0.borrow_mut().as_mut().map(act).ok_or_else(|| CodedError::new("ERR_NEARCAST_CLOSED", CLOSED))
    }
}

fn reply_task(task: Task<Reply>, binary: bool) -> NativeTask {
    NativeTask::new(task, move |reply| Value::Reply { reply, binary })
}
