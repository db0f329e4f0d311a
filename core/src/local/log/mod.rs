//! The ordered log that all processes on a bus share. It takes no lock and does no I/O.
//!
//! Any process may stop for good, or for a while, between any two instructions here. A record is
//! written in full before one compare-and-swap commits it, so readers never meet half of one. A
//! reader that stays behind has its records copied aside. Past its limit it is overrun, and is told so in its place.
//!
//! The log is a chain of segments, reused out of order. A member *pins* the segment that it is
//! touching, and *holds* each that has its bit set and that it has not read past.
//!
//! Everything from outside comes through `shared::atomics` and `shared::memory`, which the loom models replace.

mod append;
mod copies;
mod members;
mod read;
mod roll;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

pub(crate) use append::{Commit, Hint};
pub(crate) use copies::SegmentCopy;
pub(crate) use read::{Cursor, Read};
pub(crate) use roll::Roll;

use super::shared::{
    atomics::{AtomicU64, failpoint, fence},
    layout::{self, MemberWords, Position},
    memory::Memory,
};

/// The shared memory holds something that no member would have written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Damaged;

pub(crate) struct Log {
    pub memory: Memory,
}

impl Log {
    /// Sets up zeroed memory that no one else has yet, with its first `reserved` segments usable.
    pub fn format(&self, reserved: usize) {
        let header = self.memory.header();
        let first = Position { sequence: 1, index: 0 };
        self.memory.segment(first.index).state.store(layout::SegmentState::fresh(first.sequence).0, Relaxed);
        header.last_sequence.store(first.sequence, Relaxed);
        header.reserved.store(reserved as u64, Relaxed);
        header.head.store(first.pack(), Release);
    }

    /// The segment that takes new records.
    #[inline]
    pub fn head(&self) -> Result<Position, Damaged> {
        let head = Position::unpack(self.memory.header().head.load(Acquire));
        if head.index < self.memory.capacity() && head.is_plausible() { Ok(head) } else { Err(Damaged) }
    }

    /// Rises whenever the set of subscriptions on the bus has changed.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.memory.header().epoch.load(SeqCst)
    }

    pub fn raise_epoch(&self) {
        self.memory.header().epoch.fetch_add(1, SeqCst);
        fence(SeqCst);
        failpoint("epoch.raised");
    }

    #[inline]
    pub fn member(&self, slot: usize) -> &MemberWords {
        self.memory.member(slot)
    }

    /// How many segments the log may grow to.
    pub fn usable_segments(&self) -> usize {
        self.memory.capacity()
    }

    /// How many segments have their space.
    fn reserved(&self) -> usize {
        (self.memory.header().reserved.load(Acquire) as usize).min(self.memory.capacity())
    }

    /// Pins a segment if it still is the one at `position`.
    fn pin<'a>(&self, word: &'a AtomicU64, position: Position) -> Option<Pin<'a>> {
        let pin = Pin::new(word, position.index);
        // Pairs with the fence in `claim`: that sees this pin, or this sees the segment gone.
        fence(SeqCst);
        failpoint("pin.stored");
        // The head is never reused, and looking at it leaves publishers their busiest cache line.
        let is_valid =
            self.head() == Ok(position) || self.state(position.index).sequence() == Some(position.sequence);
        is_valid.then_some(pin)
    }

    #[inline]
    fn state(&self, index: usize) -> layout::SegmentState {
        layout::SegmentState(self.memory.segment(index).state.load(Acquire))
    }
}

/// Keeps a segment from being reused, once its state has been checked after a fence.
struct Pin<'a>(&'a AtomicU64);

impl<'a> Pin<'a> {
    #[inline]
    fn new(word: &'a AtomicU64, index: usize) -> Self {
        word.store(layout::pin_word(index), Release);
        Self(word)
    }
}

impl Drop for Pin<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release: whoever finds the pin gone also finds this member done with the segment.
        self.0.store(0, Release);
    }
}
