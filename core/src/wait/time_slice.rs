//! Lets other tasks run beside one whose results are always ready.

use std::{
    cell::Cell,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::current::with_turn;

/// Short, because a runtime may poll a task dozens of times before it looks at its timers.
const TIME_SLICE: Duration = Duration::from_micros(100);

thread_local! {
    /// Since when this thread's tasks have had every result at once.
    static SLICE_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Call before work that may be ready at once. Now and then it has the task yield first, unless one of
/// our drivers is polling: those hosts take turns between calls.
pub(crate) fn poll_time_slice(context: &Context<'_>) -> Poll<()> {
    if with_turn(|_| ()).is_some() {
        return Poll::Ready(());
    }
    let now = Instant::now();
    let began = SLICE_BEGAN.take().unwrap_or(now);
    if now - began >= TIME_SLICE {
        context.waker().wake_by_ref();
        return Poll::Pending;
    }
    SLICE_BEGAN.set(Some(began));
    Poll::Ready(())
}

/// Call when the task has to wait, which lets others run anyway.
pub(crate) fn end_time_slice() {
    SLICE_BEGAN.set(None);
}
