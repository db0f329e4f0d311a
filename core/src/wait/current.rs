//! What passes between a driver and the future that it is polling on this thread.

use std::{
    cell::RefCell,
    mem::{self, ManuallyDrop},
    sync::Arc,
    task::{Context, Wake, Waker},
    time::Duration,
};

use crate::sys::{Deadline, Lock};

/// Where a future's news comes from. A driver that reads it itself spares a hop through another thread.
pub(crate) trait Source: Send + Sync {
    /// Has a background thread bring the news, because the driver will not.
    fn read_in_background(&self);

    /// Blocks at most once, and reads a server's answer on this thread. Returns false, at once, if it cannot.
    fn read_here(&self, _timeout: Option<Duration>) -> bool {
        false
    }

    /// Like [`Source::read_here`], for news that may never come, so `waker` also ends the sleep.
    fn sleep_here(&self, _waker: &ThreadWaker, _timeout: Option<Duration>) -> bool {
        false
    }
}

/// Wakes a blocked thread, whatever it sleeps on.
#[derive(Default)]
pub(crate) struct ThreadWaker(Lock<ThreadState>);

#[derive(Default)]
enum ThreadState {
    #[default]
    Running,
    Woken,
    Asleep(Waker),
}

impl ThreadWaker {
    /// Calls `sleep`, which `interrupt` must be able to end, unless this has been woken already.
    pub fn sleep(&self, interrupt: Waker, sleep: impl FnOnce()) {
        let before = mem::replace(&mut *self.0.lock(), ThreadState::Asleep(interrupt));
        if !matches!(before, ThreadState::Woken) {
            sleep();
        }
        *self.0.lock() = ThreadState::Running;
    }
}

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        let before = mem::replace(&mut *self.0.lock(), ThreadState::Woken);
        if let ThreadState::Asleep(interrupt) = before {
            interrupt.wake();
        }
    }
}

/// One poll, as its driver sees it.
pub(crate) struct Turn {
    /// When to poll again, even if the waker has not been used.
    pub(super) deadline: Deadline,
    pub(super) source: Option<Arc<dyn Source>>,
    /// Whether the thread has nothing else to do.
    pub(super) may_block: bool,
    pub(super) has_blocked: bool,
}

thread_local! {
    /// It is empty between polls. With no destructor, it does not keep the library from being unloaded.
    static CURRENT: RefCell<ManuallyDrop<Option<Turn>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

fn replace_current(turn: Option<Turn>) -> Option<Turn> {
    CURRENT.with_borrow_mut(|current| mem::replace(&mut **current, turn))
}

/// `None` if no driver is polling.
pub(super) fn with_turn<R>(access: impl FnOnce(&mut Turn) -> R) -> Option<R> {
    CURRENT.with_borrow_mut(|current| current.as_mut().map(access))
}

/// Runs `poll` with `turn` as the current one, and gives that back. `None` polls as any other executor does.
pub(crate) fn polled_by<R>(turn: Option<Turn>, poll: impl FnOnce() -> R) -> (R, Option<Turn>) {
    /// Puts the outer turn back, even after a panic.
    struct Outer(Option<Turn>);
    impl Drop for Outer {
        fn drop(&mut self) {
            replace_current(self.0.take());
        }
    }
    let _outer = Outer(replace_current(turn));
    (poll(), replace_current(None))
}

/// Polls for an event loop, and says how long that may sleep. `listens` has the loop listen to the bus, if it can.
pub(crate) fn poll_for_loop<R>(
    waker: &Waker,
    listens: impl FnOnce() -> bool,
    poll: impl FnOnce(&mut Context<'_>) -> R,
) -> (R, Option<Duration>) {
    let turn = Turn { deadline: Deadline::NEVER, source: None, may_block: false, has_blocked: false };
    let (outcome, turn) = polled_by(Some(turn), || poll(&mut Context::from_waker(waker)));
    let Turn { deadline, source, .. } = turn.expect("it was given one");
    source.filter(|_| !listens()).inspect(|source| source.read_in_background());
    (outcome, deadline.remaining())
}

/// Whether the current driver is a thread with nothing else to do.
#[inline]
pub(crate) fn may_block() -> bool {
    with_turn(|turn| turn.may_block) == Some(true)
}

/// Call it when a future has to wait for `source`. A driver reads one source at most.
pub(crate) fn listen_to(source: Arc<dyn Source>) {
    let mut unread = Some(source);
    with_turn(|turn| turn.source = turn.source.take().or_else(|| unread.take()));
    unread.inspect(|source| source.read_in_background());
}

/// Lets a thread that would otherwise sleep read `source` now, once in a turn.
pub(crate) fn read_in_place(source: &dyn Source) {
    if let Some(Some(deadline)) =
        with_turn(|turn| (turn.may_block && !turn.has_blocked).then_some(turn.deadline))
        && source.read_here(deadline.remaining())
    {
        with_turn(|turn| turn.has_blocked = true);
    }
}
