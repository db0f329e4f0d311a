//! Lets an operation wait for a subscriber's next event.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::{Idle, Subscriber, SubscriberHandle};
use crate::{
    Result,
    wait::{self, Source, ThreadWaker},
};

impl Subscriber {
    /// Waits until the next receive will give an event at once.
    pub(crate) async fn ready(&mut self) -> Result<()> {
        let mut waiting = ReadyWait::default();
        poll_fn(|context| self.poll_ready(context, &mut waiting)).await
    }

    /// [`Subscriber::ready`], for a subscriber that several operations share behind a lock.
    pub(crate) fn poll_ready(&mut self, context: &Context<'_>, waiting: &mut ReadyWait) -> Poll<Result<()>> {
        waiting.0 = None;
        if self.is_ready_at_once()? || self.is_ready_or_wake(context.waker(), false)? {
            return Poll::Ready(Ok(()));
        }
        let mailbox = MailboxWait { handle: self.handle(), seen: self.seen, waker: context.waker().clone() };
        wait::listen_to(waiting.0.insert(Arc::new(mailbox)).clone());
        Poll::Pending
    }
}

/// Keep it between polls. Dropping it ends the wait.
#[derive(Default)]
pub(crate) struct ReadyWait(Option<Arc<MailboxWait>>);

/// A waker that has been left in a mailbox. Dropping this takes it out.
struct MailboxWait {
    handle: SubscriberHandle,
    seen: u64,
    waker: Waker,
}

impl Source for MailboxWait {
    fn read_in_background(&self) {
        if let Some(open) = self.handle.opened_here()
            && let Some(feed) = open.bus.feed()
            && open.bus.broker().lock().add_waker(open.mailbox, self.seen, &self.waker, true)
        {
            feed.pull_in_background();
        }
    }

    fn sleep_here(&self, waker: &ThreadWaker, timeout: Option<Duration>) -> bool {
        let Some(open) = self.handle.opened_here() else { return false };
        // The next poll meets any error itself.
        if Idle::new(self.handle.clone(), self.seen).spin(open, timeout) == Ok(true) {
            return true;
        }
        let Some(feed) = open.bus.feed() else { return false };
        let bell = feed.bell();
        let waiter = bell.as_deref().and_then(|bell| bell.claim()).filter(|_| feed.reset_bell().is_ok());
        waiter.map(|waiter| waker.sleep(waiter.waker(), || _ = waiter.sleep(timeout))).is_some()
    }
}

impl Drop for MailboxWait {
    fn drop(&mut self) {
        if let Some(open) = self.handle.opened_here() {
            open.bus.broker().lock().remove_waker(open.mailbox, &self.waker);
        }
    }
}
