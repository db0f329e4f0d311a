//! Adds a record to the head segment.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::{
    super::shared::{
        atomics::{failpoint, fence_beside_swap},
        layout::{CURSOR_SLOT_BITS, Position, SegmentState, entry},
        memory::{DATA_BYTES, SLOTS},
    },
    Damaged, Log, Pin,
};

/// Where a member last found the first empty index slot, to look on from there.
#[derive(Default)]
pub(crate) struct Hint {
    sequence: u64,
    slot: usize,
}

impl Hint {
    /// After a commit: a number that is higher for each later record in the log.
    #[inline]
    pub fn place(&self) -> u64 {
        self.sequence << CURSOR_SLOT_BITS | self.slot as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Commit {
    Done,
    /// The subscriptions changed since the recipients were counted: count again.
    Stale,
    /// The segment has ended: roll, and try again.
    Sealed,
}

impl Log {
    /// Writes `parts` as one record for `recipients`, as they were counted at `epoch`.
    #[inline(always)]
    pub fn append<const PARTS: usize>(
        &self,
        me: usize,
        head: Position,
        hint: &mut Hint,
        epoch: u64,
        recipients: &[usize],
        parts: [&[u8]; PARTS],
    ) -> Result<Commit, Damaged> {
        let length = parts.iter().map(|part| part.len()).sum::<usize>().next_multiple_of(entry::ALIGNMENT);
        let segment = self.memory.segment(head.index);
        let _pin = Pin::new(&self.member(me).write_pin, head.index);
        // The swap below checks the sequence after the pin, as `Log::pin` does.
        fence_beside_swap();
        failpoint("append.pinned");
        let allocated = segment.state.fetch_update(SeqCst, Acquire, |word| {
            let state = SegmentState(word);
            let taken = if state.used() + length <= DATA_BYTES { length } else { 0 };
            (state.sequence() == Some(head.sequence)).then(|| word + taken as u64)
        });
        let Ok(start) = allocated.map(|word| SegmentState(word).used()) else {
            return if self.head()? == head { Err(Damaged) } else { Ok(Commit::Sealed) };
        };
        failpoint("append.allocated");
        if hint.sequence != head.sequence {
            *hint = Hint { sequence: head.sequence, slot: 0 };
        }
        if start + length > DATA_BYTES {
            return self.commit(head, hint, entry::END, None);
        }
        self.memory.prepare_to_write(head.index, start, length);
        let mut offset = start;
        for part in parts {
            self.memory.write(head.index, offset, part);
            offset += part.len();
        }
        failpoint("append.copied");
        let mut filter = 0;
        for &slot in recipients {
            segment.add_recipient(slot);
            filter |= entry::filter(slot);
        }
        failpoint("append.addressed");
        self.commit(head, hint, entry::record(start, filter), Some(epoch))
    }

    /// Spoils the commit of any publisher that checked the epoch before it was raised.
    pub(super) fn commit_barrier(&self, me: usize) -> Result<(), Damaged> {
        let head = self.head()?;
        match self.pin(&self.member(me).reading.pin, head) {
            Some(_pin) => self.commit(head, &mut Hint::default(), entry::BARRIER, None).map(drop),
            // A segment that has been reused was sealed, which spoils those commits just as well.
            None => Ok(()),
        }
    }

    /// Puts `value` in the first empty index slot of a pinned segment, or END if that is the last.
    #[inline]
    fn commit(
        &self,
        head: Position,
        hint: &mut Hint,
        value: u32,
        epoch: Option<u64>,
    ) -> Result<Commit, Damaged> {
        let slots = self.memory.slots(head.index);
        loop {
            let slot = slots.get(hint.slot).ok_or(Damaged)?;
            let mut found = slot.load(SeqCst);
            if found == entry::EMPTY {
                // Only after the slot is found: a later change commits its barrier here or beyond.
                if epoch.is_some_and(|epoch| epoch != self.epoch()) {
                    return Ok(Commit::Stale);
                }
                failpoint("commit.checked");
                let value = if hint.slot == SLOTS - 1 { entry::END } else { value };
                let swapped = slot.compare_exchange(entry::EMPTY, value, SeqCst, Relaxed);
                // Pairs with the fence in `Ticket::arm`.
                fence_beside_swap();
                failpoint("commit.swapped");
                if swapped.is_ok() && value != entry::END {
                    hint.slot += 1;
                    return Ok(Commit::Done);
                }
                found = swapped.err().unwrap_or(value);
            }
            if found == entry::END {
                return Ok(Commit::Sealed);
            }
            hint.slot += 1;
        }
    }
}
