//! Decides how long a publisher waits for a recipient that is behind.
//!
//! A member can be behind in two places. A mailbox that is filling up asks for pacing itself. What still
//! lies in the log or the pool, publishers measure: past a *window* of that, they send only what the member
//! takes out, or else at the promised pace. That covers a frozen process, which can ask for nothing.

use std::{
    sync::atomic::Ordering::{Acquire, Relaxed},
    time::Duration,
};

use super::{peer::Peer, peers::Peers, room::block_weight};
use crate::{
    Publication,
    broker::{
        Demand, Router, SharedBroker,
        pacing::{self, BucketSet, OwnPublish, PROCESS_BUCKET, Pace},
    },
    limits::STALL_LIMIT_MS,
    local::{
        members::{member::Member, side_file, subscription_table::HashedName},
        shared::{layout::BlockUse, memory::SEGMENT_BYTES},
    },
    sys::clock,
    wait::spin::LONGEST_SPIN_US,
};

/// Publishers call the helper of a member that holds this many segments.
pub(crate) const SEVERAL_SEGMENTS: usize = 4;
/// The headroom of a member that has no mailbox that paces.
pub(crate) const PACES_NO_ONE: u64 = u64::MAX;
/// A member that has stood still for this long will not make room soon, so its messages are set aside.
const FROZEN_MS: u64 = 20;
const MAX_BLOCK_CREDIT: usize = 2 << 20;

/// Where the payload of a message that is about to be sent will lie.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PayloadPlace {
    Log,
    Block,
    Loan,
}

/// One attempt to send a message.
pub(crate) struct Attempt<'a> {
    pub me: &'a Member,
    pub publication: &'a Publication<'a>,
    pub place: PayloadPlace,
    /// The sequence of the log's head.
    pub head: u64,
    pub now_ms: u64,
}

/// A wait for one member. Zero asks for another look at once.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wait {
    pub pause: Duration,
    pub member: u64,
    pub buckets: BucketSet,
}

impl Peers {
    /// Sets each recipient's pace, and gives the longest wait that one of them asks for.
    #[inline(always)]
    pub fn wait_for_recipients(&mut self, broker: &SharedBroker, attempt: &Attempt<'_>) -> Option<Wait> {
        let Attempt { me, publication, place, head, now_ms } = *attempt;
        let (mut longest, mut for_answering, mut is_answering) = (None, None, false);
        // On past the first that is behind, so that several who freeze together cost one wait.
        self.for_each_recipient(|peer, patterns| {
            peer.room.pace = Pace::default();
            let until_ms = &me.log().member(peer.slot).paces_until_ms;
            if publication.paced && pacing::is_on(until_ms.load(Acquire), now_ms) {
                let [plain, answering] = peer.wait_for_mailboxes(broker, attempt, patterns);
                (longest, for_answering) = (longest.max(plain), for_answering.max(answering));
                is_answering |= peer.room.pace.own != 0;
                if plain.is_some() {
                    return;
                }
            }
            // Its log moves only as fast as this very thread reads, so waiting for room would stop both.
            let is_read_here = peer.room.pace.own != 0 && peer.room.pace.awaited == 0;
            if peer.room.found_in != head && !is_read_here {
                longest = longest.max(peer.wait_for_log(attempt, patterns));
            }
            if place != PayloadPlace::Log && peer.room.blocks.credit == 0 {
                longest = longest.max(peer.wait_for_pool(attempt, patterns, is_read_here));
            }
        });
        if is_answering { longest } else { longest.max(for_answering) }
    }
}

impl Peer {
    fn wait(&self, pause: Duration, buckets: BucketSet) -> Wait {
        Wait { pause, member: self.id, buckets }
    }

    /// The wait for its paced mailboxes, and apart from that the wait for those whose readers are answering.
    #[inline(never)]
    fn wait_for_mailboxes(
        &mut self,
        broker: &SharedBroker,
        &Attempt { me, publication, .. }: &Attempt<'_>,
        patterns: &mut Router,
    ) -> [Option<Wait>; 2] {
        let Publication { sharded, channel, data, caller_may_block, .. } = *publication;
        self.room.pace = match self.slot == me.slot {
            true => {
                let own = OwnPublish { payload: data.len(), caller_may_block };
                broker.lock().pace(sharded, channel, Some(own))
            }
            false => Pace::of(self.buckets(patterns, sharded, channel)),
        };
        let buckets = me.log().memory.buckets(self.slot);
        let in_debt = buckets.in_debt(self.room.pace.awaited);
        let answering = buckets.answering(in_debt);
        [in_debt & !answering, answering].map(|set| (set != 0).then(|| self.wait(pacing::PAUSE, set)))
    }

    /// A quarter of the log, or less for small mailboxes: what waits in the log is past pacing, and
    /// may be drained at once. Half of the headroom is left for what an event weighs beyond its record.
    fn window_segments(&self, me: &Member) -> usize {
        let headroom = me.log().member(self.slot).headroom.load(Relaxed) as usize;
        (me.log().usable_segments() / 4).min(headroom / 2 / SEGMENT_BYTES).max(2)
    }

    fn demand_of(&self, publication: &Publication<'_>, patterns: &mut Router) -> Demand {
        self.demand(patterns, publication.sharded, publication.channel)
    }

    #[inline(never)]
    fn wait_for_log(&mut self, attempt: &Attempt<'_>, patterns: &mut Router) -> Option<Wait> {
        let Attempt { me, publication, head, now_ms, .. } = *attempt;
        let mut may_wait =
            |peer: &Self| publication.paced && peer.demand_of(publication, patterns) == Demand::Paced;
        if self.room.lacking_in == head && !may_wait(self) {
            return None;
        }
        let (log, slot, window) = (me.log(), self.slot, self.window_segments(me));
        let unread = || log.held(slot).count() + log.copied_bytes(slot) as usize / SEGMENT_BYTES;
        let mut behind = unread();
        if behind >= SEVERAL_SEGMENTS.min(window) {
            self.call_helper(me);
            self.room.standstill_ms(me, slot, now_ms);
        }
        if behind >= window && !may_wait(self) {
            self.room.lacking_in = head;
            return None;
        }
        // A segment that is mostly others' traffic is no reason to wait.
        while behind >= window && !log.is_stuck(slot) && side_file::copy_if_sparse(me, slot, head - 1) {
            behind = unread();
        }
        if behind < window || self.is_let_off(attempt, behind * SEGMENT_BYTES) {
            self.room.found_in = head;
            self.room.end_waiting();
            return None;
        }
        self.wait_past_window(attempt, behind * SEGMENT_BYTES)
    }

    /// If its log moves only as this very thread reads, it has room up to its limit.
    #[inline(never)]
    fn wait_for_pool(
        &mut self,
        attempt: &Attempt<'_>,
        patterns: &mut Router,
        is_read_here: bool,
    ) -> Option<Wait> {
        let Attempt { me, publication, place, .. } = *attempt;
        if self.room.blocks.next_look_us != 0 && clock::precise_us() < self.room.blocks.next_look_us {
            return Some(self.wait(Duration::ZERO, PROCESS_BUCKET));
        }
        let (mut blocks, mut weight, mut bytes) = (0, 0, 0);
        for (_, length) in self.unread_blocks(me) {
            (blocks, weight, bytes) = (blocks + 1, weight + block_weight(length), bytes + length);
        }
        // Copies are quickest into blocks that are still in the cache. A loan has its block already.
        let is_loaned = place == PayloadPlace::Loan;
        let window = self.window_segments(me) * SEGMENT_BYTES * if is_loaned { 4 } else { 1 };
        let room =
            if is_read_here { self.limit(me).saturating_sub(bytes) } else { window.saturating_sub(weight) };
        let full_since_us = std::mem::take(&mut self.room.blocks).full_since_us;
        if weight >= window / 2 {
            self.call_helper(me);
        }
        if room > 0 {
            self.room.blocks.credit = if is_loaned { room } else { room.min(MAX_BLOCK_CREDIT) };
            self.room.end_waiting();
            return None;
        }
        match self.demand_of(publication, patterns) {
            Demand::Latest(depth) => {
                self.room.blocks.replaced = self.replaced_blocks(attempt, depth, bytes);
                return None;
            }
            Demand::Paced if publication.paced => {
                // A reader in place frees a block sooner than a sleep would end.
                let now_us = clock::precise_us();
                if now_us - *self.room.blocks.full_since_us.insert(full_since_us.unwrap_or(now_us))
                    < LONGEST_SPIN_US
                {
                    self.room.blocks.next_look_us = now_us + blocks / 16;
                    return Some(self.wait(Duration::ZERO, PROCESS_BUCKET));
                }
                if !self.is_let_off(attempt, bytes) {
                    return self.wait_past_window(attempt, bytes);
                }
            }
            Demand::Paced | Demand::Unpaced => {}
        }
        self.room.blocks.is_over_limit = !self.can_keep_more(me, bytes);
        None
    }

    /// The blocks that it has been sent and has not begun to read, with their lengths.
    fn unread_blocks<'a>(&self, me: &'a Member) -> impl Iterator<Item = (BlockUse, usize)> + use<'a> {
        let (table, slot) = (me.pool().table, self.slot);
        let unread = me.pool().in_use().filter_map(move |index| table.if_sent_to(index, slot));
        unread.map(move |block| (block, table.words(block.index).length.load(Relaxed) as u32 as usize))
    }

    /// The unread blocks of the message's channel that it replaces, or that have to make room for it.
    fn replaced_blocks(&self, attempt: &Attempt<'_>, depth: usize, unread: usize) -> Vec<BlockUse> {
        let (me, words) = (attempt.me, |block: &BlockUse| attempt.me.pool().table.words(block.index));
        let (channel, all) = (channel_hash(attempt.publication), self.unread_blocks(me));
        let mut blocks: Vec<_> = all
            .filter(|(block, _)| words(block).channel.load(Relaxed) == channel)
            .map(|(block, _)| (words(&block).place.load(Relaxed), block))
            .collect();
        blocks.sort_unstable_by_key(|&(place, _)| place);
        let count =
            (blocks.len() + 1).saturating_sub(depth).max(usize::from(!self.can_keep_more(me, unread)));
        blocks.into_iter().take(count).map(|(_, block)| block).collect()
    }

    /// The most that is kept for it in the log and its side file, and again in the pool.
    fn limit(&self, me: &Member) -> usize {
        let copy_limit = me.log().member(self.slot).copy_limit.load(Relaxed) as usize;
        copy_limit.saturating_add(self.window_segments(me) * SEGMENT_BYTES)
    }

    fn can_keep_more(&self, me: &Member, unread: usize) -> bool {
        unread < self.limit(me) && side_file::has_space_for(me, 0)
    }

    /// Whether no one waits for it, although it is past its window: it is stuck, or it is frozen and
    /// has less unread than would make a mailbox pace.
    fn is_let_off(&mut self, &Attempt { me, now_ms, .. }: &Attempt<'_>, unread: usize) -> bool {
        let threshold = pacing::threshold(me.log().member(self.slot).copy_limit.load(Relaxed) as usize);
        self.room.is_stuck(me, self.slot, now_ms)
            || unread < threshold
                && self.room.standstill_ms(me, self.slot, now_ms) >= FROZEN_MS
                && self.can_keep_more(me, unread)
    }

    /// Lets a message pass at the promised pace, for as long as it can be kept.
    fn wait_past_window(&mut self, &Attempt { me, .. }: &Attempt<'_>, unread: usize) -> Option<Wait> {
        self.room.pace.awaited |= PROCESS_BUCKET;
        if me.log().memory.buckets(self.slot).in_debt(PROCESS_BUCKET) == 0 && self.can_keep_more(me, unread) {
            self.room.end_waiting();
            return None;
        }
        let pause = self.room.next_wait();
        Some(self.wait(pause, PROCESS_BUCKET))
    }

    /// For a publisher that has no room at all, and needs what this member holds. Gives the member up if no
    /// one is to wait for it any longer, and says whether it has been.
    pub fn ask_for_room(&mut self, me: &Member, publication: &Publication<'_>, now_ms: u64) -> bool {
        self.call_helper(me);
        let paces = publication.paced && me.log().member(self.slot).headroom.load(Relaxed) != PACES_NO_ONE;
        self.room.give_up_after(me, self.slot, if paces { STALL_LIMIT_MS } else { 0 }, now_ms)
    }
}

/// Tells the blocks of one channel from those of others.
#[inline]
pub(crate) fn channel_hash(publication: &Publication<'_>) -> u64 {
    HashedName::of_channel(publication.sharded, publication.channel).hash ^ u64::from(publication.sharded)
}
