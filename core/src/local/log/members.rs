//! Who has which member slot, and what each holds.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::{
    super::shared::{
        atomics::{MEMBERS, failpoint},
        layout::{CURSOR_SLOT_BITS, LISTENING, Position, UNANNOUNCED},
    },
    Cursor, Damaged, Log,
};

impl Log {
    /// Takes the lowest free slot for `id`, which is even and not zero.
    pub fn take_slot(&self, id: u64) -> Option<usize> {
        let slot = (0..MEMBERS).find(|&slot| {
            let word = &self.member(slot).id;
            word.load(Relaxed) == 0 && {
                self.memory.header().slots_used.fetch_max(slot as u64 + 1, SeqCst);
                word.compare_exchange(0, id, SeqCst, Relaxed).is_ok()
            }
        })?;
        failpoint("join.enrolled");
        let member = self.member(slot);
        for left_behind in
            [&member.reading.pin, &member.write_pin, &member.paces_until_ms, &member.awaited_channels]
        {
            left_behind.store(0, Release);
        }
        Some(slot)
    }

    /// Frees the slot of a member that has left or died, unless someone already has.
    pub fn free_slot(&self, slot: usize, id: u64) {
        let word = &self.member(slot).id;
        if let Ok(was) = word.fetch_update(AcqRel, Acquire, |word| (word & !LISTENING == id).then_some(0)) {
            failpoint("reap.expelled");
            if was & LISTENING != 0 {
                self.raise_epoch();
            }
        }
    }

    /// Starts the member reading at the head. Publishers count it from the next epoch.
    pub fn listen(&self, me: usize, version: u64) -> Result<Cursor, Damaged> {
        let member = self.member(me);
        let cursor = Cursor::before(self.head()?.sequence);
        member.reading.cursor.store(cursor.pack(), Release);
        member.stuck_at.store(0, Release);
        member.unread_copies.store(0, Release);
        self.take_side_file(me);
        member.version.store(version | UNANNOUNCED, Release);
        member.id.fetch_or(LISTENING, SeqCst);
        failpoint("listen.flagged");
        Ok(cursor)
    }

    /// Makes a new version of the member's subscriptions the one that every later record names.
    /// Records that name the old one end before the place that a read up to the head now reaches.
    pub fn announce(&self, me: usize, version: u64) -> Result<(), Damaged> {
        self.member(me).version.store(version | UNANNOUNCED, Release);
        failpoint("announce.stored");
        self.spread(me, version);
        self.commit_barrier(me)
    }

    /// Whoever first sees a new version does this, so that once one member counts it, all do.
    fn spread(&self, slot: usize, version: u64) {
        self.raise_epoch();
        let _ = self.member(slot).version.compare_exchange(version | UNANNOUNCED, version, Release, Relaxed);
    }

    #[inline]
    pub fn slots(&self) -> std::ops::Range<usize> {
        0..(self.memory.header().slots_used.load(Acquire) as usize).min(MEMBERS)
    }

    #[inline]
    pub fn occupant(&self, slot: usize) -> Option<u64> {
        Some(self.member(slot).id.load(Acquire) & !LISTENING).filter(|&id| id != 0)
    }

    #[inline]
    pub fn is_listening(&self, slot: usize) -> bool {
        slot < MEMBERS && self.member(slot).id.load(Acquire) & LISTENING != 0
    }

    /// The id and subscription version of the member in `slot`, if it has ever subscribed.
    pub fn listener(&self, slot: usize) -> Option<(u64, u64)> {
        let member = self.member(slot);
        let word = member.id.load(Acquire);
        let version = member.version.load(Acquire);
        if word & LISTENING == 0 || member.id.load(Acquire) != word {
            return None;
        }
        if version & UNANNOUNCED != 0 {
            self.spread(slot, version & !UNANNOUNCED);
        }
        Some((word & !LISTENING, version & !UNANNOUNCED))
    }

    /// Changes whenever the member reads on.
    pub fn progress(&self, slot: usize) -> u64 {
        self.member(slot).reading.cursor.load(Acquire)
    }

    /// No one waits for the member until its progress differs from this.
    pub fn mark_stuck(&self, slot: usize, progress: u64) {
        self.member(slot).stuck_at.store(progress, Release);
        failpoint("stuck.marked");
    }

    pub fn is_stuck(&self, slot: usize) -> bool {
        self.member(slot).stuck_at.load(Acquire) == self.progress(slot)
    }

    /// The lowest sequence that the member may still need from the log.
    pub(super) fn floor(&self, slot: usize) -> u64 {
        let member = self.member(slot);
        let given_up = member.overrun.load(Acquire).max(member.copied_through.load(Acquire));
        (self.progress(slot) >> CURSOR_SLOT_BITS).max(given_up.saturating_add(1))
    }

    /// The segments that the member holds.
    pub fn held(&self, slot: usize) -> impl Iterator<Item = Position> {
        let floor = self.floor(slot);
        let named = (0..self.reserved()).filter(move |&index| self.memory.segment(index).names(slot));
        named.filter_map(move |index| {
            Some(Position { sequence: self.state(index).sequence().filter(|&at| at >= floor)?, index })
        })
    }

    /// The members that hold the segment at `index`.
    pub(super) fn holders(&self, index: usize, sequence: u64) -> impl Iterator<Item = usize> {
        self.slots().filter(move |&slot| {
            self.memory.segment(index).names(slot) && self.is_listening(slot) && self.floor(slot) <= sequence
        })
    }
}
