//! Keeps a fast reader from slowing its publisher down.
//!
//! A reader that looks again the moment it is done takes each message singly, and with it the
//! cache lines that the publisher is about to write. So a reader that keeps up with a publisher lets
//! a few microseconds of messages gather between looks.

use std::{
    hint,
    time::{Duration, Instant},
};

use crate::{broker::Batch, client::conversation};

const BETWEEN_LOOKS: Duration = Duration::from_micros(8);
/// A reader whose looks are further apart than this does not slow a publisher.
const CLOSE_BEHIND: Duration = Duration::from_micros(24);
/// A look that finds this many bytes has paid for itself.
const AMPLE_WEIGHT: usize = 12 << 10;

#[derive(Default)]
pub(crate) struct ReadBatching {
    publishes: u64,
    last_look: Option<Instant>,
    is_close_behind: bool,
}

impl ReadBatching {
    /// Records a look that found `batch`.
    pub fn note_look(&mut self, batch: &Batch) {
        let publishes = std::mem::replace(&mut self.publishes, conversation::publishes());
        let now = (publishes == self.publishes && batch.weight() < AMPLE_WEIGHT).then(Instant::now);
        // If one event took longer than a pause to come, pausing would gather no more.
        let soon = if batch.len() > 1 { CLOSE_BEHIND } else { BETWEEN_LOOKS };
        let is_soon = self.last_look.zip(now).is_some_and(|(last, now)| now - last < soon);
        (self.last_look, self.is_close_behind) = (now, is_soon && !batch.is_empty());
    }

    pub fn let_messages_gather(&self) {
        if let Some(last) =
            self.last_look.filter(|_| self.is_close_behind && self.publishes == conversation::publishes())
        {
            while last.elapsed() < BETWEEN_LOOKS {
                hint::spin_loop();
            }
        }
    }
}
