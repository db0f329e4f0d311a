//! Decides whether a wait spins before it sleeps.
//!
//! Each waiter keeps a balance of time. Spinning spends it, and a spin that catches its news earns what
//! sleeping would have cost. A waiter spins only while traffic is dense and its balance is positive. So a
//! flood or a quick exchange keeps it awake, and a steady trickle of messages does not. Nor does a busy
//! host, where one yield loses the core for milliseconds.

use std::{cell::Cell, hint, mem, thread, time::Duration};

use crate::{
    Result,
    sys::{Lock, clock::precise_us},
};

/// Long enough for a process that was asleep to wake and answer.
pub(crate) const LONGEST_SPIN_US: u64 = 50;
/// Messages that come further apart than this are never spun for.
const DENSE_US: u64 = 2 * LONGEST_SPIN_US;
/// What catching an answer earns: about how long a wake-up would have held up the exchange.
const ANSWER_GAIN_US: u64 = 30;
/// What catching any message earns: about the processor time that a wake-up takes.
const MESSAGE_GAIN_US: u64 = 2;
/// Each period adds an allowance, so that spinning is tried again. Spinning in vain thus takes 1% of a core.
/// Periods go by the host's clock, because an exchange gets quick only if both sides try at once.
const PERIOD_US: u64 = 10_000;
const ALLOWANCE_US: u64 = PERIOD_US / 100;
/// The largest credit and the largest debt. It covers one time slice that is lost to another process.
const BALANCE_LIMIT_US: i64 = 5_000;
/// How long a reader that keeps up with a flood lets messages gather between reads.
const GATHERING_US: u64 = 8;
/// The next read is not delayed after one of this many bytes.
const LARGE_READ: usize = 12 << 10;

thread_local! {
    static PUBLISHES: Cell<u64> = const { Cell::new(0) };
}

/// A thread that has published since its last wait is taken to wait for an answer.
#[inline]
pub(crate) fn note_publish() {
    PUBLISHES.set(PUBLISHES.get() + 1);
}

/// How many publishes this thread had made at some moment.
#[derive(Clone, Copy, Default)]
struct PublishCount(u64);

impl PublishCount {
    fn has_grown(self) -> bool {
        self.0 != PUBLISHES.get()
    }

    /// Returns whether it had grown.
    fn update(&mut self) -> bool {
        mem::replace(&mut self.0, PUBLISHES.get()) != self.0
    }
}

/// One waiter's record of whether spinning pays.
pub(crate) struct SpinPolicy {
    balance_us: i64,
    /// When the last wait began, and how many messages had come by then.
    last_wait: (u64, u64),
    /// Whether the last wait was ended by a spin, which earns the messages that have come since.
    has_caught: bool,
    publishes: PublishCount,
}

impl Default for SpinPolicy {
    fn default() -> Self {
        Self {
            balance_us: BALANCE_LIMIT_US,
            last_wait: (0, 0),
            has_caught: false,
            publishes: PublishCount(0),
        }
    }
}

impl SpinPolicy {
    /// Call it as each wait begins. `arrivals` counts the waiter's messages so far, if they come in batches.
    fn should_spin(&mut self, now_us: u64, arrivals: u64) -> bool {
        let (then_us, earlier) = mem::replace(&mut self.last_wait, (now_us, arrivals));
        let (messages, periods) =
            (arrivals.saturating_sub(earlier), (now_us / PERIOD_US).saturating_sub(then_us / PERIOD_US));
        let caught = if mem::take(&mut self.has_caught) { messages } else { 0 };
        self.settle(periods * ALLOWANCE_US + caught * MESSAGE_GAIN_US, 0);
        self.balance_us > 0 && now_us < then_us + DENSE_US * messages.max(1)
    }

    /// Records a spin. What it spent includes any time for which other threads had the core. A catch earns
    /// `gain_us` now, and more for its messages when the next wait begins.
    fn note_spin(&mut self, spent_us: u64, has_caught: bool, gain_us: u64) {
        self.has_caught = has_caught;
        self.settle(if has_caught { gain_us } else { 0 }, spent_us);
    }

    fn settle(&mut self, earned_us: u64, spent_us: u64) {
        let balance_us = self.balance_us.saturating_add_unsigned(earned_us).saturating_sub_unsigned(spent_us);
        self.balance_us = balance_us.clamp(-BALANCE_LIMIT_US, BALANCE_LIMIT_US);
    }
}

/// The pause between two looks of a spin. It yields, since the sender may need this very core.
/// Returns false, at once, when the spin has gone on for long enough.
pub(crate) fn keep_spinning(began_us: u64, timeout: Option<Duration>) -> bool {
    let spent_us = precise_us() - began_us;
    let has_time =
        spent_us < LONGEST_SPIN_US && timeout.is_none_or(|timeout| timeout.as_micros() > spent_us.into());
    if has_time {
        thread::yield_now();
    }
    has_time
}

/// What a blocked thread waits for.
#[derive(Clone, Copy)]
pub(crate) enum Awaited<'a> {
    /// A subscriber's next message. It has had `arrivals`, and the last went to `readers` processes.
    Message { arrivals: u64, readers: &'a dyn Fn() -> u64 },
    /// A server's reply. Unlike a message it is sure to be an answer, so any spin that catches it has paid.
    #[cfg(feature = "redis")]
    Reply,
}

impl Awaited<'_> {
    /// What a spin costs this waiter. A spin runs over when other threads have had the core. With many readers
    /// those are mostly the others, and waking them all for each message would be slower, so they share the cost.
    fn share_of(self, spent_us: u64) -> u64 {
        match self {
            Self::Message { readers, .. } if spent_us > DENSE_US => spent_us / readers().max(1),
            _ => spent_us,
        }
    }
}

/// Spins until `has_news`, if that has lately paid. After `false` the thread has to sleep.
pub(crate) fn spin_until(
    policy: &Lock<SpinPolicy>,
    awaited: Awaited<'_>,
    timeout: Option<Duration>,
    mut has_news: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let (began_us, mut locked) = (precise_us(), policy.lock());
    let (arrivals, gain_us) = match awaited {
        Awaited::Message { arrivals, .. } => {
            (arrivals, if locked.publishes.update() { ANSWER_GAIN_US } else { 0 })
        }
        #[cfg(feature = "redis")]
        Awaited::Reply => (0, LONGEST_SPIN_US),
    };
    if !locked.should_spin(began_us, arrivals) {
        return Ok(false);
    }
    drop(locked);
    let mut has_caught = false;
    while !has_caught && keep_spinning(began_us, timeout) {
        has_caught = has_news()?;
    }
    let spent_us = awaited.share_of(precise_us() - began_us);
    policy.lock().note_spin(spent_us, has_caught, gain_us);
    Ok(has_caught)
}

/// An event loop spins by turning again, so its timers and other I/O still run. A turn takes longer than
/// a message earns, so it spins only for answers.
#[derive(Default)]
pub(crate) struct LoopSpin {
    policy: SpinPolicy,
    /// The policy allows a spin, which begins if the handlers of the last news have published.
    is_allowed: bool,
    began_us: Option<u64>,
}

impl LoopSpin {
    /// Call it before a turn that has no news yet. Gives the time since which the loop spins, if it does.
    pub fn begin_turn(&mut self) -> Option<u64> {
        if mem::take(&mut self.is_allowed) && self.policy.publishes.has_grown() {
            self.began_us = Some(precise_us());
        }
        self.began_us
    }

    /// Returns whether the loop should turn again, because it spins or may begin to.
    pub fn end_turn(&mut self, has_news: bool, is_spinning: bool) -> bool {
        if let Some(began_us) = self.began_us.take_if(|_| has_news || !is_spinning) {
            self.policy.note_spin(precise_us() - began_us, has_news, ANSWER_GAIN_US);
        }
        if has_news {
            self.is_allowed = self.policy.publishes.update() && self.policy.should_spin(precise_us(), 0);
        }
        self.is_allowed || self.began_us.is_some()
    }
}

/// Keeps a fast reader from slowing a flood down.
///
/// A reader that looks again the moment it is done takes each message singly, and with it the cache lines
/// that the publisher is about to write. So it spins between reads, while the messages earn that time.
#[derive(Default)]
pub(crate) struct ReadDelay {
    last_read_us: Option<u64>,
    is_flood: bool,
    publishes: PublishCount,
}

impl ReadDelay {
    /// Records a read that found something.
    pub fn note_read(&mut self, messages: usize, bytes: usize) {
        let may_delay = !self.publishes.update() && bytes < LARGE_READ;
        self.note_read_at(may_delay.then(precise_us), messages as u64);
    }

    fn note_read_at(&mut self, now_us: Option<u64>, messages: u64) {
        self.is_flood =
            self.last_read_us.zip(now_us).is_some_and(|(last, now)| now - last < MESSAGE_GAIN_US * messages);
        self.last_read_us = now_us;
    }

    pub fn let_messages_gather(&mut self) {
        let is_due = mem::take(&mut self.is_flood) && !self.publishes.has_grown();
        while is_due && self.last_read_us.is_some_and(|last| precise_us() < last + GATHERING_US) {
            hint::spin_loop();
        }
    }
}

#[cfg(test)]
mod tests;
