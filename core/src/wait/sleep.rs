//! Waits for a time, and waits that something else can cut short.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use super::{current::with_turn, timer::TimerEntry};
use crate::{Result, sys::Deadline};

/// It fails only if it needs the timer's thread, and that cannot be started.
pub(crate) struct Sleep {
    end: Deadline,
    /// Only an executor that is not one of our drivers needs it.
    timer: Option<TimerEntry>,
}

pub(crate) fn sleep(time: Duration) -> Sleep {
    Sleep { end: Deadline::after(Some(time)), timer: None }
}

impl Sleep {
    /// Has the task polled again at the end, even if that has passed.
    pub fn wake_at_end(&mut self, context: &Context<'_>) -> Result<()> {
        self.timer = match self.end.time() {
            Some(end) if !self.tell_driver() => Some(TimerEntry::new(end, context.waker())?),
            _ => None,
        };
        Ok(())
    }

    /// Returns whether there is a driver.
    fn tell_driver(&self) -> bool {
        with_turn(|turn| turn.deadline = turn.deadline.min(self.end)).is_some()
    }
}

impl Future for Sleep {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if self.end.has_passed() {
            return Poll::Ready(Ok(()));
        }
        self.wake_at_end(context)?;
        Poll::Pending
    }
}

/// `None` if the deadline passes first.
pub(crate) async fn until<T>(end: Deadline, operation: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let (mut operation, mut timeout) = (pin!(operation), Sleep { end, timer: None });
    poll_fn(|context| {
        // The operation may read a socket in place, which must stop in time too.
        timeout.tell_driver();
        match operation.as_mut().poll(context) {
            Poll::Pending => Pin::new(&mut timeout).poll(context).map_ok(|()| None),
            outcome => outcome.map_ok(Some),
        }
    })
    .await
}

/// `None` if `stop` is ready first. The operation is then not polled again, so it takes nothing more.
pub(crate) async fn unless<T>(
    stop: impl Future<Output = ()>,
    operation: impl Future<Output = T>,
) -> Option<T> {
    let (mut stop, mut operation) = (pin!(stop), pin!(operation));
    poll_fn(|context| match stop.as_mut().poll(context) {
        Poll::Ready(()) => Poll::Ready(None),
        Poll::Pending => operation.as_mut().poll(context).map(Some),
    })
    .await
}

/// It is ready once `condition` holds. Whoever changes that must wake the task.
pub(crate) fn once(condition: impl Fn() -> bool) -> impl Future<Output = ()> {
    poll_fn(move |_| if condition() { Poll::Ready(()) } else { Poll::Pending })
}
