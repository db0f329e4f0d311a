//! Who holds each block of the pool. It takes no lock and does no I/O, and the loom models compile it.
//!
//! A block has at most one *owner*, who alone writes its bytes and *addresses* it to members. A
//! member turns its addressed bit into a *kept* bit while it reads. A block with no owner and no
//! bit of a live member is free. Only a plain release lets it be written again: any other end of
//! a hold makes it *spent*, because a forked child or a view may still be looking at it.

use std::{
    iter,
    ops::Range,
    sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release},
};

use super::super::{
    log::Log,
    shared::{
        atomics::{AtomicU64, failpoint},
        layout::{BlockUse, BlockWords},
    },
};

const SPENT: u64 = 1;
const SLOT_BITS: u32 = 11;
const GENERATION_SHIFT: u32 = 28;
const OWNER_MASK: u64 = ((1 << GENERATION_SHIFT) - 1) & !SPENT;

const SLOTS_PER_WORD: usize = 32;
const ADDRESSED: u64 = 1;
const KEPT: u64 = 2;
const ALL_ADDRESSED: u64 = 0x5555_5555_5555_5555;

/// A member's slot, and enough of its id to tell it from the slot's next member.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Owner(u64);

impl Owner {
    #[inline]
    pub fn new(slot: usize, id: u64) -> Self {
        Self((id << SLOT_BITS | (slot as u64 + 1) << 1) & OWNER_MASK)
    }

    fn slot(self) -> Option<usize> {
        ((self.0 >> 1) as usize % (1 << SLOT_BITS)).checked_sub(1)
    }
}

/// A block as it was when no live member held it.
#[derive(Clone, Copy)]
pub(crate) struct FreeBlock {
    pub index: usize,
    pub is_spent: bool,
    state: u64,
    has_bits: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct BlockTable<'a>(pub &'a Log);

impl<'a> BlockTable<'a> {
    #[inline]
    pub fn words(self, index: usize) -> &'a BlockWords {
        self.0.memory.block(index)
    }

    /// The entries that may be touched.
    #[inline]
    pub fn all(self) -> Range<usize> {
        0..(self.0.memory.header().pool.reserved.load(Acquire) as usize).min(self.0.memory.max_blocks())
    }

    #[inline]
    fn bits(self, index: usize, slot: usize) -> (&'a AtomicU64, usize) {
        (&self.words(index).holders[slot / SLOTS_PER_WORD], 2 * (slot % SLOTS_PER_WORD))
    }

    #[inline]
    fn words_of_bits(self, index: usize) -> &'a [AtomicU64] {
        &self.words(index).holders[..self.0.slots().end.div_ceil(SLOTS_PER_WORD)]
    }

    /// The slots that have a bit, each with whether it is the kept one.
    #[inline]
    pub fn holders(self, index: usize) -> impl Iterator<Item = (usize, bool)> {
        self.words_of_bits(index).iter().enumerate().flat_map(|(group, word)| {
            let bits = iter::successors(Some(word.load(Acquire)), |bits| Some(bits & bits.wrapping_sub(1)));
            let places = bits.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize);
            places.map(move |place| (group * SLOTS_PER_WORD + place / 2, place % 2 == 1))
        })
    }

    #[inline]
    fn live_owner(self, state: u64) -> Option<usize> {
        let owner = Owner(state & OWNER_MASK);
        owner.slot().filter(|&slot| {
            self.0.slots().contains(&slot)
                && self.0.occupant(slot).map(|id| Owner::new(slot, id)) == Some(owner)
        })
    }

    /// The slot of the member that owns it, unless that has been buried.
    pub fn owner(self, index: usize) -> Option<usize> {
        self.live_owner(self.words(index).state.load(Acquire))
    }

    #[inline]
    pub fn if_free(self, index: usize) -> Option<FreeBlock> {
        // Read first: bits are set only by an owner, who has changed this word by then.
        let state = self.words(index).state.load(Acquire);
        let mut free =
            FreeBlock { index, state, is_spent: state & (SPENT | OWNER_MASK) != 0, has_bits: false };
        if self.live_owner(state).is_some() {
            return None;
        }
        for (slot, is_kept) in self.holders(index) {
            if self.0.is_listening(slot) {
                return None;
            }
            (free.has_bits, free.is_spent) = (true, free.is_spent || is_kept);
        }
        Some(free)
    }

    /// Makes `me` its owner, unless something has happened to it since it was found free.
    #[inline]
    pub fn claim(self, free: FreeBlock, me: Owner) -> Option<BlockUse> {
        let next = (free.state >> GENERATION_SHIFT).wrapping_add(1) << GENERATION_SHIFT;
        let claimed = next | me.0 | u64::from(free.is_spent);
        self.words(free.index).state.compare_exchange(free.state, claimed, AcqRel, Relaxed).ok()?;
        failpoint("block.claimed");
        if free.has_bits {
            self.words_of_bits(free.index).iter().for_each(|word| word.store(0, Release));
        }
        Some(BlockUse { index: free.index, generation: next >> GENERATION_SHIFT })
    }

    /// For the owner, before it commits a record that names the block and the member in `slot`.
    #[inline]
    pub fn address(self, block: BlockUse, slot: usize) {
        let (word, shift) = self.bits(block.index, slot);
        word.fetch_or(ADDRESSED << shift, Release);
    }

    /// For the owner, whose commit has failed.
    pub fn take_back(self, block: BlockUse) {
        self.words_of_bits(block.index).iter().for_each(|word| _ = word.fetch_and(!ALL_ADDRESSED, Release));
    }

    /// Ends the ownership, unless it has been taken from `me`.
    #[inline]
    pub fn disown(self, block: BlockUse, me: Owner) {
        let owned = block.generation << GENERATION_SHIFT | me.0;
        let disown = |state: u64| (state & !SPENT == owned).then_some(state & !OWNER_MASK);
        let _ = self.words(block.index).state.fetch_update(Release, Relaxed, disown);
        failpoint("block.disowned");
    }

    /// For a holder, before it lets go.
    pub fn mark_spent(self, index: usize) {
        self.words(index).state.fetch_or(SPENT, AcqRel);
    }

    /// For the owner, once the block's file is gone.
    pub fn mark_fresh(self, block: BlockUse) {
        self.words(block.index).state.fetch_and(!SPENT, Release);
    }

    /// Keeps the block from being reused. False if it is not, or no longer, addressed to `me`.
    #[inline]
    pub fn keep(self, block: BlockUse, me: usize) -> bool {
        let (word, shift) = self.bits(block.index, me);
        let turn = |from: u64, to: u64| {
            let turned =
                |bits: u64| (bits & from << shift != 0).then_some(bits & !(from << shift) | to << shift);
            word.fetch_update(AcqRel, Acquire, turned).is_ok()
        };
        if !turn(ADDRESSED, KEPT) {
            return false;
        }
        failpoint("block.kept");
        // The bit may be that of a later use, whose own record is still to come.
        let is_this_use = self.words(block.index).state.load(Acquire) >> GENERATION_SHIFT == block.generation;
        if !is_this_use {
            turn(KEPT, ADDRESSED);
        }
        is_this_use
    }

    #[inline]
    pub fn release(self, index: usize, me: usize) {
        let (word, shift) = self.bits(index, me);
        word.fetch_and(!(KEPT << shift), Release);
        failpoint("block.released");
    }

    #[inline]
    pub fn is_addressed(self, index: usize, slot: usize) -> bool {
        let (word, shift) = self.bits(index, slot);
        word.load(Acquire) & ADDRESSED << shift != 0
    }

    /// Its use, if it is addressed to the member in `slot` and has no owner. One that a killed
    /// publisher still owns may have no record.
    #[inline]
    pub fn if_sent_to(self, index: usize, slot: usize) -> Option<BlockUse> {
        let state = self.words(index).state.load(Acquire);
        (state & OWNER_MASK == 0 && self.is_addressed(index, slot))
            .then_some(BlockUse { index, generation: state >> GENERATION_SHIFT })
    }

    /// Takes a block from one member, unless that has begun to read it.
    pub fn withdraw(self, block: BlockUse, slot: usize, me: Owner) {
        // As its owner, so that a pause here cannot end with clearing the bit of a later use.
        let own =
            |state: u64| (state & !SPENT == block.generation << GENERATION_SHIFT).then_some(state | me.0);
        if self.words(block.index).state.fetch_update(AcqRel, Relaxed, own).is_ok() {
            failpoint("block.withdrawn");
            let (word, shift) = self.bits(block.index, slot);
            word.fetch_and(!(ADDRESSED << shift), Release);
            self.disown(block, me);
        }
    }

    /// The blocks that are addressed to `me`, and whose records have been committed or never will be.
    pub fn awaited_by(self, me: usize) -> impl Iterator<Item = BlockUse> {
        self.all().filter_map(move |index| {
            let state = self.words(index).state.load(Acquire);
            (self.is_addressed(index, me) && self.live_owner(state).is_none())
                .then_some(BlockUse { index, generation: state >> GENERATION_SHIFT })
        })
    }

    /// Ends every hold of the member in `me`. Call it before listening, and when leaving.
    pub fn abandon(self, me: usize) {
        for index in self.all() {
            let (word, shift) = self.bits(index, me);
            let bits = word.load(Acquire) >> shift & (ADDRESSED | KEPT);
            if bits & KEPT != 0 {
                self.mark_spent(index);
            }
            if bits != 0 {
                word.fetch_and(!(bits << shift), Release);
                failpoint("block.abandoned");
            }
        }
    }

    /// Takes a block from its holders, if all of them are stuck and none has begun to read it.
    pub fn revoke(self, index: usize, me: Owner) -> bool {
        let state = self.words(index).state.load(Acquire);
        let live = || self.holders(index).filter(|&(slot, _)| self.0.is_listening(slot));
        let may_take =
            live().next().is_some() && live().all(|(slot, is_kept)| !is_kept && self.0.is_stuck(slot));
        // As its owner, so that a pause here cannot end with clearing the bits of a later use.
        let owned = state & !OWNER_MASK | me.0 | u64::from(state & OWNER_MASK != 0);
        let is_taken = may_take
            && self.live_owner(state).is_none()
            && self.words(index).state.compare_exchange(state, owned, AcqRel, Relaxed).is_ok();
        if is_taken {
            failpoint("block.revoked");
            let block = BlockUse { index, generation: state >> GENERATION_SHIFT };
            self.take_back(block);
            self.disown(block, me);
        }
        is_taken
    }
}
