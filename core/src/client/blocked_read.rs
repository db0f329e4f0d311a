//! Waits for a stream on an embedded bus. The read runs again each time that the stream changes.

use std::time::Duration;

use super::{
    Client, Subscriber,
    caller::{Caller, LONGEST_SLEEP},
};
use crate::{Reply, Result, Step, commands::Call, keyspace::Blocked, sys::Deadline};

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
            if let Some(step) = self.wait_until_due(caller)? {
                return Ok(step);
            }
            match client.bus()?.execute(&mut self.call, client.options())? {
                Step::Done(Reply::Nil) if !self.deadline.has_passed() => self.is_due = false,
                step => return Ok(step),
            }
        }
    }

    /// `None` if the read is to run again. It does not look at the store.
    pub fn wait_until_due(&mut self, caller: Caller<'_>) -> Result<Option<Step<Reply>>> {
        if self.is_due {
            return Ok(None);
        }
        self.is_due = match (caller.watch, caller.waker) {
            (Some(watch), _) => self.subscriber.is_ready_or_watch(watch)?,
            _ if self.subscriber.is_ready_at_once()? => true,
            (None, Some(waker)) if !caller.blocks => self.subscriber.is_ready_or_wake(waker, true)?,
            _ => false,
        };
        if !self.is_due {
            let longest = if caller.blocks { LONGEST_SLEEP } else { caller.longest_wait() };
            let pause = self.deadline.remaining().map_or(longest, |left| left.min(longest));
            return Ok(Some(if pause.is_zero() { Step::Done(Reply::Nil) } else { Step::Wait(pause) }));
        }
        while self.subscriber.buffered() > 0 {
            self.subscriber.advance();
        }
        self.call.restart();
        Ok(None)
    }

    /// The read, unless it waits for the stream to change.
    pub fn due_call(&self) -> Option<&Call> {
        self.is_due.then_some(&self.call)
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
