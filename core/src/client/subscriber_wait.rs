//! Waits until a channel has enough subscribers.

use std::{
    sync::Arc,
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use super::Client;
use super::caller::LONGEST_SLEEP;
use crate::{Error, ErrorKind, Pending, Reply, Result, Step, commands::Call, sys::Deadline};

/// Until it has lasted this long, a wait asks again and again: being woken by a host bus takes a thread.
const BEFORE_SLEEPING: Duration = Duration::from_millis(250);
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
/// For a server, which does not announce subscribers.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// However short the timeout, a server gets this long for its first answer.
const FIRST_ANSWER: Duration = Duration::from_millis(500);

pub(super) struct SubscriberWait {
    channel: Vec<u8>,
    wanted: u64,
    began: Instant,
    deadline: Deadline,
    count: Option<u64>,
    asked: Option<Pending<Reply>>,
    /// The bus forgets the waker when this is dropped.
    waker: Option<Arc<Waker>>,
}

impl SubscriberWait {
    pub fn new(channel: &[u8], wanted: u64, timeout: Option<Duration>) -> Self {
        let (channel, began, deadline) = (channel.to_vec(), Instant::now(), Deadline::after(timeout));
        Self { channel, wanted, began, deadline, count: None, asked: None, waker: None }
    }

    pub fn attempt(&mut self, client: &Client, waker: Option<&Waker>) -> Result<Step<Reply>> {
        let (bus, waited) = (client.bus()?, self.began.elapsed());
        // Before counting, so that no subscriber comes between the two unnoticed.
        let early = waker.filter(|_| waited >= BEFORE_SLEEPING).cloned().map(Arc::new);
        self.waker = early.filter(|waker| bus.wake_on_subscribe(&self.channel, waker));
        let step = match self.asked.take() {
            Some(answer) => Step::Later(answer),
            None => {
                let words = vec![b"PUBSUB".to_vec(), b"NUMSUB".to_vec(), self.channel.clone()];
                bus.execute(&mut Call::new(words)?, client.options())?
            }
        };
        match step {
            Step::Done(reply) => self.count = Some(reply.last_count()),
            Step::Wait(_) => {}
            Step::Later(mut answer) => match answer.poll_with(waker.unwrap_or(Waker::noop())) {
                Poll::Ready(reply) => self.count = Some(reply?.last_count()),
                Poll::Pending => self.asked = Some(answer),
            },
        }
        let (wanted, channel) = (self.wanted, self.channel.escape_ascii());
        let text = match self.count {
            Some(count) if count >= wanted => return Ok(Step::Done(Reply::count(count))),
            Some(count) if self.deadline.has_passed() => {
                format!("timed out with {count} of {wanted} subscribers on channel '{channel}'")
            }
            None if self.deadline.has_passed() && waited >= FIRST_ANSWER => {
                format!(
                    "timed out waiting for subscribers on channel '{channel}': the server has not answered"
                )
            }
            _ => {
                let polling = (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                let pause = if self.waker.is_some() { LONGEST_SLEEP } else { polling };
                let left = self.deadline.remaining().filter(|left| !left.is_zero());
                return Ok(Step::Wait(left.map_or(pause, |left| left.min(pause))));
            }
        };
        Err(Error::new(ErrorKind::Timeout, text))
    }
}
