//! Frees the segments that a member holds, by copying its records to its side file.
//!
//! Anyone may copy for a member, always from the oldest segment that it holds. So the copies, with
//! the overruns between them, are exactly what comes before the rest of its records in the log.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::{
    super::shared::{
        atomics::failpoint,
        layout::{Position, SideFile, entry},
        memory::DATA_BYTES,
    },
    Cursor, Log, Read,
};

/// Which segment some copied records are from.
#[derive(Clone, Copy)]
pub(crate) struct SegmentCopy {
    pub sequence: u64,
    /// The member's `overrun` word when this was the oldest segment that it held.
    pub overrun: u64,
}

impl Log {
    pub fn side_file(&self, slot: usize) -> SideFile {
        SideFile(self.member(slot).side_file.load(SeqCst))
    }

    /// The copied bytes that the member has not read.
    pub fn copied_bytes(&self, slot: usize) -> u64 {
        self.side_file(slot).length().saturating_add(self.member(slot).unread_copies.load(Relaxed))
    }

    /// The oldest segment that the member holds, if its sequence is at most `last`.
    pub fn oldest_held(&self, slot: usize, last: u64) -> Option<Position> {
        self.held(slot).min_by_key(|held| held.sequence).filter(|oldest| oldest.sequence <= last)
    }

    /// Shows `visit` the records of a sealed segment that may name the member, each with the number
    /// of its index slot. With `samples`, it looks at about that many slots, and says one in how many.
    pub fn visit_sealed(
        &self,
        me: usize,
        slot: usize,
        segment: Position,
        samples: Option<usize>,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Option<usize> {
        let _pin = self.pin(&self.member(me).write_pin, segment)?;
        let slots = self.memory.slots(segment.index);
        let filled = slots.partition_point(|slot| ![entry::EMPTY, entry::END].contains(&slot.load(Acquire)));
        // Odd, so that it does not keep missing one of a few channels that take turns.
        let step = samples.map_or(1, |samples| (filled / samples) | 1);
        for number in (0..filled).step_by(step) {
            let value = slots[number].load(Acquire);
            if value & entry::filter(slot) != 0 {
                let offset = entry::offset(value).min(DATA_BYTES);
                self.memory.read(segment.index, offset, |record| visit(number, record));
            }
        }
        Some(step)
    }

    /// Shows `visit` the records of the member's oldest segment, unless that is later than `last`.
    /// Read [`Log::side_file`] first, and pass that to [`Log::commit_copy`].
    pub fn copy_oldest(
        &self,
        me: usize,
        slot: usize,
        last: u64,
        visit: impl FnMut(usize, &[u8]),
    ) -> Option<SegmentCopy> {
        let oldest = self.oldest_held(slot, last)?;
        self.visit_sealed(me, slot, oldest, None, visit)?;
        // After the search: an older segment that it missed was copied or marked as lost before it was reused.
        Some(SegmentCopy { sequence: oldest.sequence, overrun: self.member(slot).overrun.load(SeqCst) })
    }

    /// Makes the side file `length` long, unless it has changed since `before`, and then ends the
    /// member's hold. Without a length, no record named the member.
    pub fn commit_copy(&self, slot: usize, copy: SegmentCopy, before: SideFile, length: Option<u64>) -> bool {
        let member = self.member(slot);
        let after = before.with_length(length.unwrap_or(before.length()));
        let is_committed = member.side_file.compare_exchange(before.0, after.0, SeqCst, Relaxed).is_ok();
        if is_committed {
            failpoint("copy.committed");
            member.copied_through.fetch_max(copy.sequence, SeqCst);
            failpoint("copy.released");
        }
        is_committed
    }

    /// Puts the file of the next generation, which is `length` long, in the place of `before`, unless
    /// that has changed.
    pub fn replace_side_file(&self, slot: usize, before: SideFile, length: u64) -> bool {
        let after = before.next().with_length(length);
        self.member(slot).side_file.compare_exchange(before.0, after.0, SeqCst, Relaxed).is_ok()
    }

    /// Has later copies go to a new file, and returns the one that they have gone to.
    pub fn take_side_file(&self, me: usize) -> SideFile {
        let word = &self.member(me).side_file;
        let taken = word.fetch_update(SeqCst, Relaxed, |word| Some(SideFile(word).next().0));
        failpoint("copy.taken");
        SideFile(taken.unwrap_or_default())
    }

    /// Like [`Log::read`], for the oldest copy that the cursor has not passed.
    pub fn read_copy<'a>(
        &self,
        me: usize,
        cursor: &mut Cursor,
        copy: SegmentCopy,
        records: impl Iterator<Item = (usize, &'a [u8])>,
        mut visit: impl FnMut(&[u8]) -> bool,
    ) -> Read {
        if copy.overrun >= cursor.sequence {
            self.skip_to(me, cursor, copy.overrun + 1);
            return Read::Overrun;
        }
        let first = if cursor.sequence == copy.sequence { cursor.slot } else { 0 };
        *cursor = match records.filter(|(number, _)| *number >= first).find(|(_, record)| !visit(record)) {
            Some((last, _)) => Cursor::within(copy.sequence, last + 1),
            None => Cursor::before(copy.sequence + 1),
        };
        self.member(me).reading.cursor.store(cursor.pack(), Release);
        Read::More
    }

    /// Gives up every segment below `sequence`.
    pub fn skip_to(&self, me: usize, cursor: &mut Cursor, sequence: u64) {
        *cursor = Cursor::before(sequence);
        self.member(me).reading.cursor.store(cursor.pack(), Release);
    }
}
