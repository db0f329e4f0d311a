//! Blocks a thread until a subscriber has news.

use std::{
    hint,
    task::Waker,
    time::{Duration, Instant},
};

use super::{SubscriberHandle, handle::OpenMailbox};
use crate::{
    Result,
    bus::{Feed, Pull},
    sys::{
        Deadline, Parker,
        spin::{self, SlowYield},
    },
};

/// A wait that ends within this shows traffic dense enough for the next one to spin.
const SHORT_WAIT: Duration = Duration::from_micros(200);
const SPIN: Duration = Duration::from_micros(50);
/// After this much spinning, the sender may be waiting for this very core.
const SPIN_WITHOUT_YIELDING: Duration = Duration::from_micros(5);

/// What a mailbox's last wait tells its next.
#[derive(Default)]
pub(super) struct LastWait {
    /// It was so short that the next should begin by spinning.
    was_short: bool,
    /// With the mailbox's arrivals before it.
    slow_yield: Option<(SlowYield, u64)>,
}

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

/// The moment at which a [`Subscriber`](super::Subscriber) had nothing to read.
pub struct Idle {
    handle: SubscriberHandle,
    seen: u64,
}

impl Idle {
    pub(super) fn new(handle: SubscriberHandle, seen: u64) -> Self {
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
        open.last_wait.lock().was_short = wake == Wake::News && began.elapsed() < SHORT_WAIT;
        Ok(wake)
    }

    fn should_spin(&self, open: &OpenMailbox) -> bool {
        let mut last = open.last_wait.lock();
        let (was_short, slow_yield) = (last.was_short, last.slow_yield.take());
        drop(last);
        // In a flood, a slow yield gathers a batch for each reader, which is quicker than waking them all.
        if let Some((slow, seen_before)) = slow_yield {
            let readers = open.bus.feed().map_or(1, Feed::fan_out);
            slow.count(self.seen.saturating_sub(seen_before).saturating_mul(readers));
        }
        was_short
    }

    fn has_news(&self, open: &OpenMailbox) -> Result<bool> {
        if let Some(feed) = open.bus.feed() {
            feed.pull(Pull::For(open.mailbox))?;
        }
        Ok(open.bus.broker().lock().has_news(open.mailbox, self.seen))
    }

    fn spin(&self, open: &OpenMailbox, began: Instant, timeout: Option<Duration>) -> Result<bool> {
        let limit = timeout.map_or(SPIN, |timeout| timeout.min(SPIN));
        loop {
            hint::spin_loop();
            if self.has_news(open)? {
                return Ok(true);
            }
            match began.elapsed() {
                spun if spun >= limit => return Ok(false),
                spun if spun >= SPIN_WITHOUT_YIELDING
                    && let Err(slow) = spin::try_to_give_way() =>
                {
                    open.last_wait.lock().slow_yield = slow.map(|slow| (slow, self.seen));
                    return self.has_news(open);
                }
                _ => {}
            }
        }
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
