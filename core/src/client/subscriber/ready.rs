//! Lets an operation wait for a subscriber's next event.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use super::{Subscriber, SubscriberHandle};
use crate::{
    Result,
    wait::{self, Source, ThreadWaker},
};

impl Subscriber {
    /// Waits until the next receive will give an event at once.
    pub(crate) async fn ready(&mut self) -> Result<()> {
        let mut waiting = None;
        poll_fn(|context| {
            waiting = None;
            if self.is_ready_at_once()? || self.is_ready_or_wake(context.waker(), false)? {
                return Poll::Ready(Ok(()));
            }
            let mailbox =
                MailboxWait { handle: self.handle(), seen: self.seen, waker: context.waker().clone() };
            wait::listen_to(waiting.insert(Arc::new(mailbox)).clone());
            Poll::Pending
        })
        .await
    }
}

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
        let Some(feed) = self.handle.opened_here().and_then(|open| open.bus.feed()) else { return false };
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
