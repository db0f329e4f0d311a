//! Blocks a thread until a subscriber has news.

use std::{
    hint,
    sync::atomic::Ordering::Relaxed,
    task::Waker,
    time::{Duration, Instant},
};

use super::{SubscriberHandle, handle::OpenMailbox};
use crate::{
    Result,
    bus::{Feed, Pull},
    sys::{Deadline, Parker, spin},
};

/// A wait that ends within this shows traffic dense enough for the next one to spin.
const SHORT_WAIT: Duration = Duration::from_micros(200);
const SPIN: Duration = Duration::from_micros(50);
/// After this much spinning, the sender may be waiting for this very core.
const SPIN_WITHOUT_YIELDING: Duration = Duration::from_micros(5);
/// A yield that takes this long has let another thread run.
const THREAD_SWITCH: Duration = Duration::from_micros(2);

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
        let began = Instant::now();
        let deadline = Deadline::after(timeout);
        if self.should_spin(open) && self.spin(open, began, timeout)? {
            return Ok(Wake::News);
        }
        let wake = loop {
            let undisturbed = self.sleep(open, deadline.remaining())?;
            if self.has_news(open)? {
                break Wake::News;
            } else if !undisturbed {
                break Wake::Signal;
            } else if deadline.has_passed() {
                break Wake::TimedOut;
            }
        };
        open.waits.was_short.store(wake == Wake::News && began.elapsed() < SHORT_WAIT, Relaxed);
        Ok(wake)
    }

    fn should_spin(&self, open: &OpenMailbox) -> bool {
        let slow_yield = open.waits.slow_yield.lock().take();
        // In a flood, a slow yield gathers a batch for each reader, which is quicker than waking them all.
        if let Some((slow, seen_before)) = slow_yield {
            let readers = open.bus.feed().map_or(1, Feed::fan_out);
            slow.count(self.seen.saturating_sub(seen_before).saturating_mul(readers));
        }
        open.waits.was_short.load(Relaxed)
    }

    fn has_news(&self, open: &OpenMailbox) -> Result<bool> {
        if let Some(feed) = open.bus.feed() {
            feed.pull(Pull::For(open.mailbox))?;
        }
        Ok(open.bus.broker().lock().has_news(open.mailbox, self.seen))
    }

    fn spin(&self, open: &OpenMailbox, began: Instant, timeout: Option<Duration>) -> Result<bool> {
        let limit = timeout.map_or(SPIN, |timeout| timeout.min(SPIN));
        let yields_at_once = open.waits.shares_core.load(Relaxed) || !spin::is_worthwhile();
        let mut has_switched = false;
        while !self.has_news(open)? {
            let spun = began.elapsed();
            if spun >= limit {
                return Ok(false);
            } else if spun < SPIN_WITHOUT_YIELDING && !yields_at_once {
                hint::spin_loop();
            } else if let Err(slow) = spin::try_to_give_way() {
                *open.waits.slow_yield.lock() = slow.map(|slow| (slow, self.seen));
                return self.has_news(open);
            } else {
                has_switched = began.elapsed() - spun >= THREAD_SWITCH;
            }
        }
        open.waits.shares_core.store(has_switched, Relaxed);
        Ok(true)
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
