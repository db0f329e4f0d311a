//! Decides whether waiting for a reader that has fallen behind still saves its messages.
//!
//! There is one rule. A reader is given up once it is the length of a stall behind a reader that goes at
//! half the promised pace. One that has stopped gets there in that time, and a slow one later.

use super::pacing::UNIT_US;
use crate::limits::STALL_LIMIT_MS;

/// The state of a mailbox from when it begins to pace until it is back at half of that.
pub(super) struct Pressure {
    /// When the reader is given up, unless it reads on. It is not taken back after that.
    deadline_us: u64,
    /// The furthest that reading puts the deadline off.
    patience_ms: u64,
    last_read_ms: u64,
    /// The heaviest message so far, with those that were right behind it.
    pub heaviest: usize,
}

impl Pressure {
    pub fn new(now_ms: u64) -> Self {
        let deadline_us = (now_ms + STALL_LIMIT_MS) * 1_000;
        Self { deadline_us, patience_ms: STALL_LIMIT_MS, last_read_ms: now_ms, heaviest: 0 }
    }

    /// Whether the reader is reading at all, however slowly.
    pub fn is_read(&self, now_ms: u64) -> bool {
        now_ms < self.last_read_ms + STALL_LIMIT_MS
    }

    /// Until when publishers are to wait for the reader, if they are.
    pub fn paces_until(&self, now_ms: u64) -> Option<u64> {
        Some(self.deadline_us / 1_000).filter(|&deadline_ms| now_ms < deadline_ms)
    }

    /// Returns whether publishers may still have been waiting for the reader.
    pub fn give_up(&mut self) -> bool {
        std::mem::take(&mut self.deadline_us) != 0
    }

    pub fn note_read(&mut self, units: u64, now_ms: u64) {
        self.put_off(units * 2 * UNIT_US, now_ms);
    }

    /// The reader may read for `hidden_ms` from now with no sign of it, because a socket's buffers hide that.
    pub fn note_hidden_reading(&mut self, hidden_ms: u64, now_ms: u64) {
        let more_ms = (hidden_ms + hidden_ms / 4).saturating_sub(self.patience_ms);
        self.patience_ms += more_ms;
        self.put_off(more_ms * 1_000, now_ms);
    }

    fn put_off(&mut self, by_us: u64, now_ms: u64) {
        if self.paces_until(now_ms).is_some() {
            self.deadline_us = (self.deadline_us + by_us).min((now_ms + self.patience_ms) * 1_000);
        }
        self.last_read_ms = now_ms;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When a reader that takes 100 units at each of these intervals is given up.
    fn given_up_at(intervals_ms: impl Iterator<Item = u64>) -> Option<u64> {
        let (mut pressure, mut now_ms) = (Pressure::new(0), 0);
        intervals_ms.take(100_000).find_map(|interval| {
            now_ms += interval;
            pressure.note_read(100, now_ms);
            pressure.paces_until(now_ms).is_none().then_some(now_ms)
        })
    }

    #[test]
    fn the_slower_a_reader_is_the_sooner_it_is_given_up() {
        let times = [40, 100, 1_000, 2_200].map(|interval| given_up_at(std::iter::repeat(interval)));
        assert_eq!(times, [Some(4_360), Some(2_800), Some(3_000), Some(2_200)]);
    }

    #[test]
    fn a_reader_near_the_pace_is_kept_through_stalls_of_two_seconds() {
        assert_eq!(given_up_at(std::iter::repeat(19)), None);
        assert_eq!(given_up_at((0..).map(|read| if read % 250 == 0 { 2_000 } else { 10 })), None);
    }
}
