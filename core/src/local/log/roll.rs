//! Gives the log a new head once the old one is sealed. Any member may, and several may try.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::{
    super::shared::{
        atomics::{failpoint, fence},
        layout::{Position, SegmentState, entry, pin_word},
    },
    Damaged, Log, Pin,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Roll {
    /// The head has moved on, or another try may move it.
    TryAgain,
    /// Every segment is pinned, or held by a member that is not stuck and whose records cannot be copied.
    NoRoom,
}

/// A segment as it was seen when it was chosen.
#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    state: SegmentState,
}

impl Log {
    /// `copy` is to try to end a member's hold on the segments up to a sequence.
    pub fn roll(&self, me: usize, sealed: Position, copy: impl FnMut(usize, u64)) -> Result<Roll, Damaged> {
        if self.head()? != sealed {
            return Ok(Roll::TryAgain);
        }
        // The lowest index first, so that a bus whose readers keep up stays in a few warm segments.
        let is_free = |candidate: &Candidate| self.holders_of(*candidate).next().is_none();
        let free = self.candidates(sealed).filter(is_free).find(|free| !self.is_pinned(me, free.index));
        let candidate = match free {
            Some(free) => free,
            None if self.grow() => return Ok(Roll::TryAgain),
            None => match self.take_oldest(me, sealed, copy) {
                Some(taken) => taken,
                None => return self.explain_lack_of_room(sealed),
            },
        };
        failpoint("roll.chosen");
        self.claim(me, sealed, candidate)?;
        Ok(Roll::TryAgain)
    }

    /// A segment that has not been the head names no one. Waiting for such a holder would never end.
    fn explain_lack_of_room(&self, sealed: Position) -> Result<Roll, Damaged> {
        let mut newer =
            self.candidates(sealed).filter(|newer| newer.state.sequence() >= Some(sealed.sequence));
        let is_held = newer.any(|candidate| self.holders_of(candidate).next().is_some());
        if is_held && self.head()? == sealed { Err(Damaged) } else { Ok(Roll::NoRoom) }
    }

    fn candidates(&self, sealed: Position) -> impl Iterator<Item = Candidate> {
        let others = (0..self.reserved()).filter(move |&index| index != sealed.index);
        others.map(|index| Candidate { index, state: self.state(index) })
    }

    fn holders_of(&self, Candidate { index, state }: Candidate) -> impl Iterator<Item = usize> {
        state.sequence().into_iter().flat_map(move |sequence| self.holders(index, sequence))
    }

    /// Whether anyone pins the segment, other than this member as a writer.
    fn is_pinned(&self, me: usize, index: usize) -> bool {
        self.slots().any(|slot| {
            let member = self.member(slot);
            let reads = member.reading.pin.load(SeqCst) == pin_word(index);
            let writes = slot != me && member.write_pin.load(SeqCst) == pin_word(index);
            (reads || writes) && self.occupant(slot).is_some()
        })
    }

    fn grow(&self) -> bool {
        let next = self.reserved();
        let has_grown = next < self.memory.capacity() && self.memory.reserve(next);
        if has_grown {
            failpoint("roll.reserved");
            self.memory.header().reserved.fetch_max(next as u64 + 1, AcqRel);
        }
        has_grown
    }

    /// The oldest segment that only stuck members hold after copying. They are told before it is touched.
    fn take_oldest(
        &self,
        me: usize,
        sealed: Position,
        mut copy: impl FnMut(usize, u64),
    ) -> Option<Candidate> {
        let is_old = |candidate: &Candidate| candidate.state.sequence() < Some(sealed.sequence);
        let mut oldest_first: Vec<_> = self.candidates(sealed).filter(is_old).collect();
        oldest_first.sort_unstable_by_key(|candidate| candidate.state.sequence());
        let (taken, holders) = oldest_first.into_iter().find_map(|candidate| {
            self.holders_of(candidate).for_each(|slot| copy(slot, candidate.state.sequence().unwrap_or(0)));
            // Read once: a second look could find a member that is not stuck, by a bit set since.
            let holders: Vec<_> = self.holders_of(candidate).collect();
            let are_all_stuck = holders.iter().all(|&slot| self.is_stuck(slot));
            (are_all_stuck && !self.is_pinned(me, candidate.index)).then_some((candidate, holders))
        })?;
        for slot in holders {
            self.member(slot).overrun.fetch_max(taken.state.sequence().unwrap_or(0), SeqCst);
            failpoint("roll.overran");
        }
        Some(taken)
    }

    /// Resets the candidate and makes it the head, unless someone gets in the way.
    fn claim(
        &self,
        me: usize,
        sealed: Position,
        Candidate { index, state }: Candidate,
    ) -> Result<(), Damaged> {
        // The state was read, then no pin found. Had another roller prepared that state, it has
        // since finished or died, and if it finished, the head shows it.
        if self.head()? != sealed {
            return Ok(());
        }
        let header = self.memory.header();
        let sequence = header.last_sequence.fetch_add(1, AcqRel).wrapping_add(1);
        let next = Position { sequence, index };
        if sequence <= sealed.sequence || !next.is_plausible() {
            return Err(Damaged);
        }
        let segment = self.memory.segment(index);
        let _pin = Pin::new(&self.member(me).write_pin, index);
        failpoint("roll.pinned");
        if segment
            .state
            .compare_exchange(state.0, SegmentState::being_reset(sequence).0, SeqCst, Relaxed)
            .is_err()
        {
            return Ok(());
        }
        // Pairs with the fence in `Log::pin`: whoever pinned it before it became invalid shows now.
        fence(SeqCst);
        failpoint("roll.invalidated");
        if self.is_pinned(me, index) {
            return Ok(());
        }
        self.reset(index);
        segment.state.store(SegmentState::fresh(sequence).0, Release);
        failpoint("roll.prepared");
        // A loser's segment names no one, so it is simply free.
        let _ = header.head.compare_exchange(sealed.pack(), next.pack(), SeqCst, Relaxed);
        failpoint("roll.published");
        Ok(())
    }

    fn reset(&self, index: usize) {
        let slots = self.memory.slots(index);
        let filled = slots.partition_point(|slot| slot.load(Acquire) != entry::EMPTY);
        // Backwards, so that the filled slots stay a prefix if this member dies on the way.
        for slot in slots[..filled].iter().rev() {
            slot.store(entry::EMPTY, Release);
        }
        failpoint("roll.cleared");
        for word in &self.memory.segment(index).recipients {
            word.store(0, Release);
        }
    }
}
