//! An operation that gives many items, as following a stream does.
//!
//! Its work belongs to it and not to whoever waits, so a wait that is dropped loses nothing. Any
//! number of tasks or threads may wait, and each moves the same work on.

use std::{
    future::poll_fn,
    mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use super::task::{Progress, Task};
use crate::{
    Client, Error, ErrorKind, Result,
    limits::LONGEST_WAIT,
    sys::{Deadline, Generation, Lock, Thread},
    wait::{self, Listener, Notifier},
};

pub(crate) type Work<'a, T = Result<()>> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The operation itself. After an error, `begin` or `fill` is called again.
pub(crate) trait Producer<T>: Send {
    /// Does what must be done before the call that made it returns.
    fn begin(&mut self) -> Work<'_>;

    /// Waits until it has an item.
    fn fill(&mut self) -> Work<'_>;

    fn has_item(&self) -> bool;

    fn take(&mut self) -> Option<T>;

    /// Tidies up. The work that was under way has been dropped.
    fn end(&mut self) -> Work<'_>;
}

/// A handle to a [`Producer`]. Dropping the last ends it without blocking.
pub struct Items<T: 'static>(Arc<Shared<T>>);

struct Shared<T: 'static> {
    client: Client,
    state: Lock<State<T>>,
    is_closed: Arc<AtomicBool>,
    /// It tells the other waiters that one has made progress, or has left the work to them.
    changed: Arc<Notifier>,
    generation: Generation,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    New,
    Begun,
    Ended,
}

struct State<T> {
    stage: Stage,
    producer: Place<T>,
}

type Worked<T> = (Box<dyn Producer<T>>, Stage, Result<()>);

/// Where the producer is.
enum Place<T> {
    Idle(Box<dyn Producer<T>>),
    /// Inside its work, which gives it back with the stage that it has reached.
    Working(Work<'static, Worked<T>>),
    /// A thread is polling it, without the lock, since that may wait for a socket or the disk.
    Taken,
}

impl<T: Send> Items<T> {
    pub(crate) fn new(client: &Client, producer: Box<dyn Producer<T>>) -> Self {
        Self(Arc::new(Shared {
            client: client.clone(),
            state: Lock::new(State { stage: Stage::New, producer: Place::Idle(producer) }),
            is_closed: Arc::default(),
            changed: Notifier::new(),
            generation: Generation::now(),
        }))
    }

    /// The next item, if it is at hand.
    #[inline]
    pub fn take(&self) -> Option<T> {
        match self.0.generation.is_current() && !self.0.is_closed() {
            true if let Place::Idle(producer) = &mut self.0.state.lock().producer => producer.take(),
            _ => None,
        }
    }

    /// Waits until it has begun, or has been closed.
    pub fn begin(&self) -> Task<()> {
        let shared = self.0.clone();
        let has_begun =
            async move { shared.work_until(|state| state.stage > Stage::New || shared.is_closed()).await };
        self.0.client.task(false, has_begun)
    }

    /// Waits until [`Items::take`] has an item. It gives false once this is closed, and fails if the client closes first.
    pub fn wait(&self) -> Task<bool> {
        let shared = self.0.clone();
        self.0.client.task(true, async move {
            let has_item = |state: &State<T>| matches!(&state.producer, Place::Idle(idle) if idle.has_item());
            shared
                .work_until(|state| has_item(state) || shared.is_closed())
                .await
                .map(|()| !shared.is_closed())
        })
    }

    /// Ends every wait at once. The task waits until the producer has tidied up.
    pub fn close(&self) -> Task<()> {
        let shared = self.0.clone();
        shared.is_closed.store(true, SeqCst);
        shared.changed.notify();
        self.0.client.task(false, async move {
            match shared.generation.is_current() {
                true => shared.work_until(|state| state.stage == Stage::Ended).await,
                false => Ok(()),
            }
        })
    }

    /// [`Items::close`] for a thread that blocks, with the time that one that is dropped gets.
    pub(crate) fn close_in_time(&self) {
        let _ = wait::block_on(wait::until(Deadline::after(Some(LONGEST_WAIT)), self.close()));
    }
}

/// A waiter, which hands the work on to the others when it leaves.
struct Waiter(Listener);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.notify_others();
    }
}

impl<T> Shared<T> {
    #[inline]
    fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    async fn work_until(&self, is_reached: impl Fn(&State<T>) -> bool) -> Result<()> {
        let mut waiter = Waiter(self.changed.listen());
        poll_fn(|context| self.poll_until(context, &mut waiter.0, &is_reached)).await
    }

    fn poll_until(
        &self,
        context: &mut Context<'_>,
        listener: &mut Listener,
        is_reached: impl Fn(&State<T>) -> bool,
    ) -> Poll<Result<()>> {
        if !self.generation.is_current() {
            let refusal =
                "a follower, worker, responder or watcher from before a fork cannot be used; make it again";
            return Poll::Ready(Err(Error::new(ErrorKind::Argument, refusal)));
        }
        loop {
            let _ = Pin::new(&mut *listener).poll(context);
            let mut state = self.state.lock();
            if is_reached(&state) {
                return Poll::Ready(Ok(()));
            }
            let mut work = match mem::replace(&mut state.producer, Place::Taken) {
                Place::Idle(idle) => Box::pin(next_work(idle, state.stage, self.is_closed.clone())),
                Place::Working(work) => work,
                Place::Taken => return Poll::Pending,
            };
            drop(state);
            let Poll::Ready((producer, stage, outcome)) = work.as_mut().poll(context) else {
                self.state.lock().producer = Place::Working(work);
                return Poll::Pending;
            };
            *self.state.lock() = State { stage, producer: Place::Idle(producer) };
            listener.notify_others();
            outcome?;
        }
    }
}

async fn next_work<T>(
    mut producer: Box<dyn Producer<T>>,
    stage: Stage,
    is_closed: Arc<AtomicBool>,
) -> (Box<dyn Producer<T>>, Stage, Result<()>) {
    let work = if stage == Stage::New { producer.begin() } else { producer.fill() };
    let (stage, outcome) = match wait::unless(wait::once(|| is_closed.load(SeqCst)), work).await {
        Some(Ok(())) => (Stage::Begun, Ok(())),
        Some(failure) => (stage, failure),
        None => (Stage::Ended, producer.end().await),
    };
    (producer, stage, outcome)
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        let State { stage, producer } = match self.generation.is_current() {
            true => mem::replace(&mut *self.state.lock(), State::GONE),
            false => return mem::forget(mem::replace(&mut self.state, Lock::new(State::GONE))),
        };
        self.is_closed.store(true, SeqCst);
        let ending = match producer {
            Place::Idle(idle) if stage != Stage::Ended => {
                Box::pin(next_work(idle, stage, self.is_closed.clone()))
            }
            Place::Working(work) => work,
            _ => return,
        };
        let deadline = Deadline::after(Some(LONGEST_WAIT));
        let mut task = Task::new(self.client.clone(), wait::until(deadline, async { ending.await.2 }));
        if let Progress::Waiting(_) = task.advance(None) {
            let _ = Thread::spawn("nearcast-end", move || while task.wait_for(None).is_none() {});
        }
    }
}

impl<T> State<T> {
    const GONE: Self = Self { stage: Stage::Ended, producer: Place::Taken };
}

impl<T> std::fmt::Debug for Items<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Items").finish_non_exhaustive()
    }
}
