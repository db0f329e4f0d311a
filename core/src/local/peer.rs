//! One subscribing member, as a publisher sees it.

use std::{
    error::Error as _,
    io,
    sync::atomic::Ordering::{Acquire, Relaxed},
    time::Duration,
};

use super::{
    folder::MemberFile, member::Member, memory::SEGMENT_BYTES, record::LARGEST_IN_LOG, side_file,
    subscription_table::SubscriptionTable,
};
use crate::{
    Result,
    broker::pacing::{self, Pace},
    limits::STALL_LIMIT_MS,
    sys::{Doorbell, clock, failpoint},
};

/// Publishers call the helper of a member that holds this many segments.
pub(super) const SEVERAL_SEGMENTS: usize = 4;
/// A killed subscriber is counted for at most this long, plus a clock tick.
const PROBE_INTERVAL_MS: u64 = 40;
/// Bells of higher slots are opened for each ring, which bounds a publisher's descriptors.
const SLOTS_WITH_OPEN_BELLS: usize = 128;
const SHORTEST_WAIT: Duration = Duration::from_micros(50);
const LONGEST_WAIT: Duration = Duration::from_millis(4);
/// A reader in place frees a block sooner than a sleep would end.
const SPIN_US: u64 = 50;
const MAX_BLOCK_CREDIT: usize = 2 << 20;

pub(super) struct Peer {
    pub slot: usize,
    pub id: u64,
    pub version: u64,
    pub table: SubscriptionTable,
    /// How it paces the message that is being sent.
    pub pace: Pace,
    next_probe_ms: u64,
    pub bell: Option<Doorbell>,
    /// Its progress when this publisher first found it behind, and when that was. No progress is zero.
    stall: (u64, u64),
    /// Doubles with each wait in a row, or a crowd of publishers would starve it by looking.
    next_wait: Duration,
    /// The last segment in which it was found to have room.
    pub has_room_in: u64,
    pub blocks: BlockRoom,
}

/// What a publisher last found of the blocks that a member has yet to read.
#[derive(Default)]
pub(super) struct BlockRoom {
    /// The weight that may be sent before looking again.
    credit: usize,
    /// Since when the publisher has been waiting for room, in µs.
    full_since_us: Option<u64>,
    /// A look takes cache lines from the reader, so the next waits until that can have read a few blocks.
    next_look_us: u64,
    pub is_stuck: bool,
    /// It is not to be given the block that is being sent, and counts that message as lost.
    pub is_over_limit: bool,
}

impl BlockRoom {
    #[inline]
    pub fn note_sent(&mut self, length: usize) {
        self.credit = self.credit.saturating_sub(block_weight(length));
    }
}

/// Small blocks count for more, which bounds their number.
#[inline]
fn block_weight(length: usize) -> usize {
    length.max(LARGEST_IN_LOG)
}

impl Peer {
    pub fn new(slot: usize, id: u64, table: SubscriptionTable) -> Self {
        Self {
            slot,
            id,
            version: table.base,
            table,
            pace: Pace::default(),
            next_probe_ms: 0,
            bell: None,
            stall: (0, 0),
            next_wait: SHORTEST_WAIT,
            has_room_in: 0,
            blocks: BlockRoom::default(),
        }
    }

    /// Fails if this process can no longer open the peer's files, and so could not wake it.
    #[inline]
    pub fn is_alive(&mut self, me: &Member, now_ms: u64) -> Result<bool> {
        if now_ms < self.next_probe_ms { Ok(true) } else { self.probe(me, now_ms) }
    }

    #[inline(never)]
    fn probe(&mut self, me: &Member, now_ms: u64) -> Result<bool> {
        let is_alive = me.probe(self.slot, self.id).or_else(|error| {
            // A lack of descriptors passes, and meanwhile a bell that is open still rings.
            let cause = error.source().and_then(|cause| cause.downcast_ref()).map(io::Error::kind);
            if self.bell.is_some() && cause != Some(io::ErrorKind::PermissionDenied) {
                Ok(true)
            } else {
                Err(error)
            }
        })?;
        self.next_probe_ms = now_ms + PROBE_INTERVAL_MS;
        Ok(is_alive)
    }

    #[inline]
    pub fn ring(&mut self, me: &Member) {
        me.log().member(self.slot).bell.ring(|| {
            if !self.is_in_its_slot(me) {
                return false;
            }
            if self.bell.is_none() && self.slot < SLOTS_WITH_OPEN_BELLS {
                self.bell = me.folder.open_doorbell(&MemberFile::Bell.of(self.id)).ok();
                failpoint("bell.opened");
            }
            self.bell.as_ref().map_or_else(|| self.ring_by_name(me, MemberFile::Bell), Doorbell::ring)
        });
    }

    pub fn call_helper(&self, me: &Member) {
        let ticket = &me.log().member(self.slot).helper_bell;
        ticket.ring(|| self.is_in_its_slot(me) && self.ring_by_name(me, MemberFile::HelperBell));
    }

    /// Asked after reading a ticket: one of the slot's next member must not be cleared by a ring
    /// that goes to this one's FIFO.
    fn is_in_its_slot(&self, me: &Member) -> bool {
        me.log().occupant(self.slot) == Some(self.id)
    }

    fn ring_by_name(&self, me: &Member, bell: MemberFile) -> bool {
        let rung = me.folder.ring(&bell.of(self.id), 0);
        if rung.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
            me.note_missing_file(self.slot, self.id);
        }
        rung.unwrap_or(false)
    }

    /// A quarter of the log, or less for small mailboxes: what waits in the log is past pacing, and
    /// may be drained at once. Half of the headroom is left for what an event weighs beyond its record.
    fn segments_it_may_hold(&self, me: &Member) -> usize {
        let headroom = me.log().member(self.slot).headroom.load(Relaxed) as usize;
        (me.log().usable_segments() / 4).min(headroom / 2 / SEGMENT_BYTES).max(2)
    }

    /// How long to wait before sending it more in the segment with sequence `head`.
    pub fn wait_for_room(&mut self, me: &Member, head: u64, now_ms: u64) -> Option<Duration> {
        let (log, slot, limit) = (me.log(), self.slot, self.segments_it_may_hold(me));
        let unread = || log.held(slot).count() + log.copied_bytes(slot) as usize / SEGMENT_BYTES;
        let mut behind = unread();
        if behind >= SEVERAL_SEGMENTS.min(limit) {
            self.call_helper(me);
            self.standstill_ms(me, now_ms);
        } else {
            self.stall = (0, 0);
        }
        // A segment that is mostly others' traffic is no reason to wait.
        while behind >= limit && !log.is_stuck(slot) && side_file::copy_if_sparse(me, slot, head - 1) {
            behind = unread();
        }
        let wait = if behind >= limit { self.wait_for_progress(me, now_ms) } else { None };
        if wait.is_none() {
            (self.next_wait, self.has_room_in) = (SHORTEST_WAIT, head);
        }
        wait
    }

    /// How long to wait before sending it another block. Zero asks for another look at once.
    /// If its log moves only as this very thread reads, it has room up to its limit.
    #[inline]
    pub fn wait_for_block_room(
        &mut self,
        me: &Member,
        is_loaned: bool,
        is_read_here: bool,
        now_ms: u64,
    ) -> Option<Duration> {
        if self.blocks.credit > 0 {
            None
        } else {
            self.look_for_block_room(me, is_loaned, is_read_here, now_ms)
        }
    }

    #[inline(never)]
    fn look_for_block_room(
        &mut self,
        me: &Member,
        is_loaned: bool,
        is_read_here: bool,
        now_ms: u64,
    ) -> Option<Duration> {
        if self.blocks.next_look_us != 0 && clock::precise_us() < self.blocks.next_look_us {
            return Some(Duration::ZERO);
        }
        let (pool, words) = (me.pool(), me.log().member(self.slot));
        // One that a killed publisher addressed may have no record, and so is not waited for.
        let is_unread =
            |&index: &usize| pool.table.is_addressed(index, self.slot) && pool.table.is_settled(index);
        let weight = |index| block_weight(pool.table.words(index).length.load(Relaxed) as u32 as usize);
        let (blocks, unread) = pool
            .in_use()
            .filter(is_unread)
            .fold((0, 0), |(blocks, sum), index| (blocks + 1, sum + weight(index)));
        let (in_log, copy_limit) =
            (self.segments_it_may_hold(me) * SEGMENT_BYTES, words.copy_limit.load(Relaxed) as usize);
        // Copies are quickest into blocks that are still in the cache. A loan has its block already.
        let (window, limit) =
            (if is_loaned { 4 * in_log } else { in_log }, in_log.saturating_add(copy_limit));
        let room = if is_read_here { limit } else { window }.saturating_sub(unread);
        let full_since_us = std::mem::take(&mut self.blocks).full_since_us;
        if unread >= window / 2 {
            self.call_helper(me);
        }
        if room > 0 {
            (self.blocks.credit, self.next_wait) =
                (if is_loaned { room } else { room.min(MAX_BLOCK_CREDIT) }, SHORTEST_WAIT);
            return None;
        }
        let now_us = clock::precise_us();
        if now_us - *self.blocks.full_since_us.insert(full_since_us.unwrap_or(now_us)) < SPIN_US {
            self.blocks.next_look_us = now_us + blocks / 16;
            return Some(Duration::ZERO);
        }
        let wait = self.wait_for_progress(me, now_ms);
        if wait.is_none() {
            self.blocks.is_stuck = true;
            self.blocks.is_over_limit = unread >= limit || !side_file::has_space_for(me, 0);
        }
        wait
    }

    /// For how long it has been seen not to read on.
    fn standstill_ms(&mut self, me: &Member, now_ms: u64) -> u64 {
        let progress = me.log().progress(self.slot);
        if self.stall.0 != progress {
            self.stall = (progress, now_ms);
        }
        now_ms.saturating_sub(self.stall.1)
    }

    /// How long to wait for it to read on. `None` once it has stood still for too long.
    pub fn wait_for_progress(&mut self, me: &Member, now_ms: u64) -> Option<Duration> {
        if me.log().is_stuck(self.slot) {
            return None;
        }
        if self.standstill_ms(me, now_ms) >= STALL_LIMIT_MS {
            me.log().mark_stuck(self.slot, self.stall.0);
            return None;
        }
        let wait = self.next_wait;
        self.next_wait = LONGEST_WAIT.min(wait * 2);
        Some(wait)
    }

    /// Whether any of its mailboxes paces publishers.
    #[inline]
    pub fn paces(&self, me: &Member, now_ms: u64) -> bool {
        pacing::is_on(me.log().member(self.slot).paces_until_ms.load(Acquire), now_ms)
    }

    pub fn must_pause(&self, me: &Member) -> bool {
        self.pace.must_wait(&me.log().member(self.slot).pace_clocks)
    }

    pub fn charge(&self, me: &Member, payload: usize) {
        self.pace.charge(&me.log().member(self.slot).pace_clocks, payload);
        failpoint("pace.charged");
    }
}
