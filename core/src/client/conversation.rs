//! Tells when an event loop should keep turning rather than sleep, because an answer is about to come.
//!
//! Waking a sleeping loop takes far longer than a nearby process takes to answer. A loop that keeps
//! turning still runs its timers and serves its other descriptors.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

/// News this soon after the last, with a publish in between, shows a quick exchange.
const QUICK_EXCHANGE: Duration = Duration::from_micros(100);
/// How long after the last news a loop waits for the next without sleeping.
const AWAKE: Duration = Duration::from_micros(60);

thread_local! {
    static PUBLISHES: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn note_publish() {
    PUBLISHES.set(PUBLISHES.get() + 1);
}

/// How many publishes this thread has made. One that publishes between reads is in a conversation,
/// or reads its own messages.
#[inline]
pub(crate) fn publishes() -> u64 {
    PUBLISHES.get()
}

#[derive(Default)]
pub(super) struct Conversation {
    last_news: Option<Instant>,
    publishes_at_last_news: u64,
    is_quick: bool,
}

impl Conversation {
    /// Returns whether the loop should turn again, since it is likely to publish once more.
    pub fn note_news(&mut self, now: Instant) -> bool {
        self.is_quick = self.has_published_within(QUICK_EXCHANGE, now);
        (self.last_news, self.publishes_at_last_news) = (Some(now), publishes());
        self.is_quick
    }

    pub fn expects_answer(&self, now: Instant) -> bool {
        self.is_quick && self.has_published_within(AWAKE, now)
    }

    fn has_published_within(&self, time: Duration, now: Instant) -> bool {
        self.publishes_at_last_news != publishes() && self.last_news.is_some_and(|last| now - last < time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loop that has had news at `start`, and again after `interval`, with or without a publish in between.
    fn after_two_messages(start: Instant, interval: Duration, has_published: bool) -> Conversation {
        let mut conversation = Conversation::default();
        assert!(!conversation.note_news(start));
        has_published.then(note_publish);
        conversation.note_news(start + interval);
        conversation
    }

    #[test]
    fn a_loop_in_a_quick_exchange_stays_awake_briefly_once_it_has_published_again() {
        let (start, interval) = (Instant::now(), QUICK_EXCHANGE / 2);
        let conversation = after_two_messages(start, interval, true);
        assert!(!conversation.expects_answer(start + interval));
        note_publish();
        assert!(conversation.expects_answer(start + interval + AWAKE / 2));
        assert!(!conversation.expects_answer(start + interval + AWAKE));
    }

    #[test]
    fn a_loop_that_only_reads_or_is_answered_slowly_sleeps() {
        for (interval, has_published) in [(QUICK_EXCHANGE / 2, false), (QUICK_EXCHANGE, true)] {
            let start = Instant::now();
            let conversation = after_two_messages(start, interval, has_published);
            note_publish();
            assert!(!conversation.expects_answer(start + interval));
        }
    }
}
