//! Lets other tasks run beside one whose results are always ready.
//!
//! The tasks of an event loop or an executor share its thread, so each thread has one slice.

use std::{
    cell::Cell,
    task::{Context, Poll},
};

use super::current::with_turn;
use crate::sys::clock;

/// For an event loop, which looks at its timers and sockets each time that a task yields.
const LOOP_SLICE_US: u64 = 1_000;
/// Shorter, because a Rust executor may poll a task dozens of times before it looks at its timers.
const EXECUTOR_SLICE_US: u64 = LOOP_SLICE_US / 10;
/// A direct publish takes hardly longer than a look at the clock.
const CALLS_PER_CLOCK_CHECK: u32 = 8;

thread_local! {
    static CALLS: Cell<u32> = const { Cell::new(0) };
    /// `None` until the slice's first look at the clock.
    static BEGAN_US: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Counts a call that did not suspend its task. After `true`, let the event loop turn.
#[inline]
pub fn is_time_slice_over() -> bool {
    let calls = CALLS.get().wrapping_add(1);
    CALLS.set(calls);
    let is_over = calls.is_multiple_of(CALLS_PER_CLOCK_CHECK) && has_lasted(LOOP_SLICE_US);
    if is_over {
        BEGAN_US.set(Some(clock::precise_us()));
    }
    is_over
}

fn has_lasted(slice_us: u64) -> bool {
    let now_us = clock::precise_us();
    let began_us = BEGAN_US.get().unwrap_or(now_us);
    BEGAN_US.set(Some(began_us));
    now_us >= began_us + slice_us
}

/// Call before work that may be ready at once. Now and then it has the task yield first, unless one of
/// our drivers is polling: those hosts take turns between calls.
pub(crate) fn poll_time_slice(context: &Context<'_>) -> Poll<()> {
    if with_turn(|_| ()).is_some() || !has_lasted(EXECUTOR_SLICE_US) {
        return Poll::Ready(());
    }
    end_time_slice();
    context.waker().wake_by_ref();
    Poll::Pending
}

/// Call when the task has to wait, which lets others run anyway.
pub(crate) fn end_time_slice() {
    BEGAN_US.set(None);
}
