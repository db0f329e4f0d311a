//! Follows the log for one member, passing over segments that do not name it.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use super::{
    super::shared::{
        atomics::{AtomicU32, failpoint},
        layout::{CURSOR_SLOT_BITS, Position, entry},
        memory::DATA_BYTES,
    },
    Damaged, Log,
};

pub(crate) struct Cursor {
    /// Every segment below this has been read to its end.
    pub sequence: u64,
    /// Where that segment is, once it has been found.
    index: Option<usize>,
    pub(super) slot: usize,
}

impl Cursor {
    pub(super) fn before(sequence: u64) -> Self {
        Self::within(sequence, 0)
    }

    pub(super) fn within(sequence: u64, slot: usize) -> Self {
        Self { sequence, index: None, slot }
    }

    pub(super) fn pack(&self) -> u64 {
        self.sequence << CURSOR_SLOT_BITS | self.slot as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Read {
    /// There may be more.
    More,
    CaughtUp,
    /// Records that may have named the member are gone from this place.
    Overrun,
    /// The next records may be in the member's side file.
    Copied,
}

impl Log {
    /// Whether there is nothing to read. Takes no pin, so a reader may spin on it.
    #[inline]
    pub fn is_caught_up(&self, me: usize, cursor: &Cursor) -> bool {
        let Some(index) = cursor.index else { return false };
        let is_empty = |slot: &AtomicU32| slot.load(Acquire) == entry::EMPTY;
        let has_nothing = !self.memory.segment(index).names(me)
            || self.memory.slots(index).get(cursor.slot).is_some_and(is_empty);
        // Read last: a segment that is still the head was not reused under the reads above.
        has_nothing && self.head() == Ok(Position { sequence: cursor.sequence, index })
    }

    /// Shows `visit` the records of one segment that may name the member, until it returns false.
    /// Each is valid only during the call.
    #[inline]
    pub fn read(
        &self,
        me: usize,
        cursor: &mut Cursor,
        visit: impl FnMut(&[u8]) -> bool,
    ) -> Result<Read, Damaged> {
        let head = self.head()?;
        let outcome = match cursor.index {
            Some(index) => self.read_segment(me, cursor, index, head, visit),
            None if cursor.sequence == head.sequence + 1 => return Ok(Read::CaughtUp),
            None if cursor.sequence > head.sequence => return Err(Damaged),
            None => self.seek(me, cursor, head)?,
        };
        self.member(me).reading.cursor.store(cursor.pack(), Release);
        failpoint("read.advanced");
        Ok(outcome)
    }

    /// Moves to the oldest unread segment that names the member, or else to the head.
    fn seek(&self, me: usize, cursor: &mut Cursor, head: Position) -> Result<Read, Damaged> {
        let unread = cursor.sequence..head.sequence;
        let mut next = head;
        if !unread.is_empty() {
            for index in 0..self.reserved() {
                let sequence =
                    self.state(index).sequence().filter(|at| (unread.start..next.sequence).contains(at));
                if let Some(sequence) = sequence.filter(|_| self.memory.segment(index).names(me)) {
                    next = Position { sequence, index };
                }
            }
        } else if self.state(head.index).sequence() != Some(head.sequence) && self.head()? == head {
            return Err(Damaged);
        }
        failpoint("read.sought");
        // After the search: a segment that it missed was copied or marked as lost before it was reused.
        let overrun = self.member(me).overrun.load(SeqCst);
        // Last, because copies may be older than the overrun.
        if self.side_file(me).length() != 0 {
            return Ok(Read::Copied);
        }
        if overrun >= cursor.sequence {
            if overrun >= self.head()?.sequence {
                return Err(Damaged);
            }
            *cursor = Cursor::before(overrun + 1);
            return Ok(Read::Overrun);
        }
        let slot = if next.sequence == cursor.sequence { cursor.slot } else { 0 };
        *cursor = Cursor { sequence: next.sequence, index: Some(next.index), slot };
        Ok(Read::More)
    }

    #[inline]
    fn read_segment(
        &self,
        me: usize,
        cursor: &mut Cursor,
        index: usize,
        head: Position,
        mut visit: impl FnMut(&[u8]) -> bool,
    ) -> Read {
        let here = Position { sequence: cursor.sequence, index };
        let Some(_pin) = self.pin(&self.member(me).reading.pin, here) else {
            // `seek` tells whether the rest was copied or lost.
            cursor.index = None;
            return Read::More;
        };
        let past_it = Cursor::before(here.sequence + 1);
        for slot in self.memory.slots(index).iter().skip(cursor.slot) {
            let value = slot.load(Acquire);
            match value {
                entry::EMPTY if here == head => return Read::CaughtUp,
                entry::EMPTY => break,
                entry::END => {
                    *cursor = past_it;
                    return Read::More;
                }
                _ => cursor.slot += 1,
            }
            if value & entry::filter(me) != 0 {
                failpoint("read.found");
                if !self.memory.read(index, entry::offset(value).min(DATA_BYTES), &mut visit) {
                    return Read::More;
                }
            }
        }
        // Only damage leaves a segment behind the head without its END.
        *cursor = past_it;
        Read::Overrun
    }
}
