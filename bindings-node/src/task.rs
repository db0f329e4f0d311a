//! Any operation of core's, for JavaScript to poll.

use std::task::Poll;

use napi_derive::napi;
use nearcast::{
    Watch,
    bindings::{Progress, Task},
};

use crate::{
    reactor::Reactor,
    values::{Value, pause_ms},
};

/// It makes the operation's result into a value, on JavaScript's thread.
type Convert = Box<dyn FnOnce() -> Value + Send>;

#[napi]
pub struct NativeTask {
    /// `None` once it has ended.
    task: Option<Task<Convert>>,
    watch: Option<Watch>,
    result: Option<Value>,
}

impl NativeTask {
    pub fn new<T: Send + 'static>(task: Task<T>, convert: impl FnOnce(T) -> Value + Send + 'static) -> Self {
        let task = task.map(|outcome| Box::new(|| convert(outcome)) as Convert);
        Self { task: Some(task), watch: None, result: None }
    }

    /// For a task that has no result and is mostly done at once, which then needs no object.
    pub fn unless_done(mut task: Task<()>) -> Option<Self> {
        match task.try_now() {
            Poll::Ready(Ok(())) => None,
            Poll::Ready(Err(error)) => {
                Some(Self { task: None, watch: None, result: Some(Value::Error(error)) })
            }
            Poll::Pending => Some(Self::new(task, |()| Value::count(None))),
        }
    }
}

#[napi]
impl NativeTask {
    /// It gives -1 once it has its result. Else call it again when the reactor reports `token`, or
    /// after the milliseconds given unless they are 0.
    #[napi(catch_unwind)]
    pub fn advance(&mut self, reactor: &Reactor, token: u32) -> f64 {
        let watch = self.watch.get_or_insert_with(|| reactor.poller().watch(token.into()));
        match self.task.as_mut().map(|task| task.advance(Some(watch))) {
            Some(Progress::Waiting(pause)) => return pause_ms(pause).into(),
            Some(Progress::Done(outcome)) => {
                self.result = Some(outcome.map_or_else(Value::Error, |convert| convert()))
            }
            None => {}
        }
        -1.0
    }

    /// Drops the operation now, rather than when this is collected, and gives its result if it has one.
    #[napi(catch_unwind)]
    pub fn end(&mut self) -> Option<Value> {
        self.task = None;
        self.result.take()
    }
}
