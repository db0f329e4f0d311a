//! Blocks a thread until a subscriber has news.

use std::{task::Waker, time::Duration};

use super::{SubscriberHandle, handle::OpenMailbox};
use crate::{
    Result,
    bus::{Feed, Pull},
    sys::{Deadline, Parker},
    wait::spin::{Awaited, spin_until},
};

/// Why [`Idle::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Something arrived, or the subscriber was interrupted or closed: receive again.
    News,
    /// The time ran out.
    TimedOut,
    /// A signal handler ran on this thread.
    Signal,
}

/// The moment at which a [`Subscriber`](crate::Subscriber) had nothing to read.
pub struct Idle {
    handle: SubscriberHandle,
    seen: u64,
}

impl Idle {
    pub(crate) fn new(handle: SubscriberHandle, seen: u64) -> Self {
        Self { handle, seen }
    }

    /// Blocks until there is news since that moment. `None` as the timeout waits for ever.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Wake> {
        let open = self.handle.open()?;
        let deadline = Deadline::after(timeout);
        if self.spin(open, timeout)? {
            return Ok(Wake::News);
        }
        loop {
            let undisturbed = self.sleep(open, deadline.remaining())?;
            if self.has_news(open)? {
                return Ok(Wake::News);
            } else if !undisturbed {
                return Ok(Wake::Signal);
            } else if deadline.has_passed() {
                return Ok(Wake::TimedOut);
            }
        }
    }

    /// Returns whether a spin caught news.
    pub(super) fn spin(&self, open: &OpenMailbox, timeout: Option<Duration>) -> Result<bool> {
        let readers = || open.bus.feed().map_or(1, Feed::fan_out);
        let awaited = Awaited::Message { arrivals: self.seen, readers: &readers };
        spin_until(&open.spin_policy, awaited, timeout, || self.has_news(open))
    }

    fn has_news(&self, open: &OpenMailbox) -> Result<bool> {
        if let Some(feed) = open.bus.feed() {
            feed.pull(Pull::For(open.mailbox))?;
        }
        Ok(open.bus.broker().lock().has_news(open.mailbox, self.seen))
    }

    /// Sleeps once, unless there is news. Returns false if a signal handler ran.
    fn sleep(&self, open: &OpenMailbox, timeout: Option<Duration>) -> Result<bool> {
        let feed = open.bus.feed();
        let bell = feed.and_then(|feed| feed.bell());
        if let (Some(feed), Some(waiter)) = (feed, bell.as_deref().and_then(|bell| bell.claim())) {
            feed.reset_bell()?;
            return Ok(self.with_waker(open, &waiter.waker(), false, || waiter.sleep(timeout)));
        }
        let parker = Parker::new()?;
        Ok(self.with_waker(open, &parker.waker(), feed.is_some(), || {
            feed.inspect(|feed| feed.pull_in_background());
            parker.park(timeout)
        }))
    }

    fn with_waker(
        &self,
        open: &OpenMailbox,
        waker: &Waker,
        passive: bool,
        sleep: impl FnOnce() -> bool,
    ) -> bool {
        let broker = open.bus.broker();
        if !broker.lock().add_waker(open.mailbox, self.seen, waker, passive) {
            return true;
        }
        let undisturbed = sleep();
        broker.lock().remove_waker(open.mailbox, waker);
        undisturbed
    }
}

debug_as_name!(Idle);
