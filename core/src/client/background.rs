//! Runs work that blocks on a thread of its own, for a caller that must not block.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, TryRecvError},
    },
    task::Waker,
};

use super::{Client, caller::Caller};
use crate::{
    Error, ErrorKind, Reply, Result, Step,
    sys::{Generation, Lock, Thread},
};

/// Dropping this lets the work go on.
pub(super) struct Background {
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    thread: Thread,
    outcome: Receiver<Result<Option<Reply>>>,
    waker: Arc<Lock<Option<Waker>>>,
    generation: Generation,
}

impl Background {
    pub fn start(
        client: &Client,
        work: impl FnOnce(&Client) -> Result<Option<Reply>> + Send + 'static,
    ) -> Result<Self> {
        let (client, (sender, outcome)) = (client.clone(), mpsc::channel());
        let waker = Arc::new(Lock::new(None::<Waker>));
        let to_wake = waker.clone();
        let thread = Thread::spawn("nearcast-work", move || {
            let reply = work(&client);
            // The caller may close every descriptor once it has the reply.
            drop(client);
            let _ = sender.send(reply);
            let waker = to_wake.lock().take();
            waker.into_iter().for_each(Waker::wake);
        })?;
        Ok(Self { thread, outcome, waker, generation: Generation::now() })
    }

    /// Call it again after [`Step::Wait`], and only then.
    pub fn poll(&self, caller: Caller<'_>) -> Result<Step<Option<Reply>>> {
        if self.is_inherited() {
            return Err(unfinished());
        }
        *self.waker.lock() = caller.waker.cloned();
        match self.outcome.try_recv() {
            Ok(outcome) => outcome.map(Step::Done),
            Err(TryRecvError::Empty) => Ok(Step::Wait(caller.longest_wait())),
            Err(TryRecvError::Disconnected) => Err(unfinished()),
        }
    }

    /// Whether this process was forked from the one that has the thread.
    pub fn is_inherited(&self) -> bool {
        !self.generation.is_current()
    }

    /// Blocks until the work has ended.
    #[cfg(feature = "keyspace")]
    pub fn join(self) {
        if self.is_inherited() { std::mem::forget(self) } else { self.thread.join() }
    }
}

pub(super) fn unfinished() -> Error {
    Error::new(ErrorKind::Closed, "the work did not finish")
}
