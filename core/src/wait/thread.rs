//! The driver for a thread that blocks.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::current::{ThreadWaker, Turn, polled_by};
use crate::{
    Result,
    sys::{Deadline, Parker},
};

/// Blocks until `operation` is done.
pub(crate) fn block_on<T>(operation: impl Future<Output = Result<T>>) -> Result<T> {
    let mut operation = pin!(operation);
    loop {
        if let Poll::Ready(outcome) = block_once(None, |context| operation.as_mut().poll(context)) {
            return outcome;
        }
    }
}

/// Polls, sleeps once if it has to, and polls again. It is still pending if the time ran out, a signal
/// handler ran, or the operation has more to wait for.
pub(crate) fn block_once<T>(
    timeout: Option<Duration>,
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<Result<T>>,
) -> Poll<Result<T>> {
    let thread = Arc::<ThreadWaker>::default();
    let (waker, deadline) = (Waker::from(thread.clone()), Deadline::after(timeout));
    let mut take_turn = |has_blocked| {
        let turn = Turn { deadline, source: None, may_block: true, has_blocked };
        let (polled, turn) = polled_by(Some(turn), || poll(&mut Context::from_waker(&waker)));
        (polled, turn.expect("it was given one"))
    };
    let (polled, Turn { deadline, source, has_blocked, .. }) = take_turn(false);
    if polled.is_ready() || has_blocked {
        return polled;
    }
    if !source.as_ref().is_some_and(|source| source.sleep_here(&thread, deadline.remaining())) {
        source.inspect(|source| source.read_in_background());
        let parker = Parker::new()?;
        thread.sleep(parker.waker(), || _ = parker.park(deadline.remaining()));
    }
    take_turn(true).0
}
