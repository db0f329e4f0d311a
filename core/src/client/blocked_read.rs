//! Waits for a stream on an embedded bus. The read runs again each time that the stream changes.

use std::time::Duration;

use super::{Client, Subscriber, caller::Caller};
use crate::{Reply, Result, Step, commands::Call, keyspace::Blocked, sys::Deadline};

/// In case the caller's waker does nothing. The store is not looked at then.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// For a caller that gives no way to wake it.
const PAUSE_WITHOUT_WAKER: Duration = Duration::from_millis(1);

pub(super) struct BlockedRead {
    call: Box<Call>,
    /// It has no subscription. Its mailbox is how the bus wakes whoever waits.
    subscriber: Subscriber,
    signals: Vec<u64>,
    deadline: Deadline,
    is_due: bool,
}

impl BlockedRead {
    /// For a read that has just found nothing.
    pub fn new(
        client: &Client,
        mut call: Box<Call>,
        Blocked { timeout, signals, ids }: Blocked,
    ) -> Result<Self> {
        let first_id = call.words.len() - ids.len();
        call.words.splice(first_id.., ids);
        let read = Self {
            call,
            subscriber: client.subscriber()?,
            signals,
            deadline: Deadline::after(timeout),
            is_due: true,
        };
        let open = read.subscriber.open()?;
        open.bus.watch_keys(open.mailbox, &read.signals, true).map(|()| read)
    }

    pub fn attempt(&mut self, client: &Client, caller: Caller<'_>) -> Result<Step<Reply>> {
        loop {
            if !self.is_due {
                self.is_due = match (caller.watch, caller.waker) {
                    (Some(watch), _) => self.subscriber.is_ready_or_watch(watch)?,
                    _ if self.subscriber.is_ready_at_once()? => true,
                    (None, Some(waker)) if !caller.blocks => self.subscriber.is_ready_or_wake(waker, true)?,
                    _ => false,
                };
                if !self.is_due {
                    let longest = if caller.blocks || caller.waker.is_some() {
                        LONGEST_SLEEP
                    } else {
                        PAUSE_WITHOUT_WAKER
                    };
                    let pause = self.deadline.remaining().map_or(longest, |left| left.min(longest));
                    return Ok(if pause.is_zero() { Step::Done(Reply::Nil) } else { Step::Wait(pause) });
                }
                while self.subscriber.buffered() > 0 {
                    self.subscriber.advance();
                }
                self.call.restart();
            }
            match client.bus()?.execute(&mut self.call, client.options())? {
                Step::Done(Reply::Nil) if !self.deadline.has_passed() => self.is_due = false,
                step => return Ok(step),
            }
        }
    }

    /// Sleeps on the bus's own bell, which spares a hop through another thread. False if it waits for the store instead.
    pub fn sleep(&self, timeout: Option<Duration>) -> bool {
        !self.is_due && self.subscriber.idle().wait(timeout).is_ok()
    }
}

impl Drop for BlockedRead {
    fn drop(&mut self) {
        if let Some(open) = self.subscriber.opened_here() {
            let _ = open.bus.watch_keys(open.mailbox, &self.signals, false);
        }
    }
}
