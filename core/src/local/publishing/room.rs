//! What a publisher remembers of how far behind one member is.

use std::time::Duration;

use crate::{
    broker::pacing::Pace,
    limits::STALL_LIMIT_MS,
    local::{
        members::member::Member,
        shared::{layout::BlockUse, record::LARGEST_IN_LOG},
    },
};

const SHORTEST_WAIT: Duration = Duration::from_micros(50);
const LONGEST_WAIT: Duration = Duration::from_millis(4);

#[derive(Default)]
pub(crate) struct Room {
    /// How the member paces the message that is being sent.
    pub pace: Pace,
    /// The last segment in which it was found to have room.
    pub found_in: u64,
    /// The last segment in which it was found to have none, for a message that did not wait.
    pub lacking_in: u64,
    pub blocks: BlockRoom,
    /// Its progress when this publisher first found it behind, and when that was. No progress is zero.
    stall: (u64, u64),
    /// Doubles with each wait in a row, or a crowd of publishers would starve the member by looking.
    last_wait: Duration,
}

/// What a publisher last found of the blocks that a member has yet to read.
#[derive(Default)]
pub(crate) struct BlockRoom {
    /// The weight that may be sent before looking again.
    pub credit: usize,
    /// Since when the publisher has been waiting for room, in µs.
    pub full_since_us: Option<u64>,
    /// A look takes cache lines from the reader, so the next waits until that can have read a few blocks.
    pub next_look_us: u64,
    /// It is not to be given the block that is being sent, and counts that message as lost.
    pub is_over_limit: bool,
    /// The blocks that the one being sent makes needless, with `keep_latest`.
    pub replaced: Vec<BlockUse>,
}

/// Small blocks count for more, which bounds the number that are on their way.
#[inline]
pub(crate) fn block_weight(length: usize) -> usize {
    length.max(LARGEST_IN_LOG)
}

impl Room {
    /// For how long the member in `slot` has been seen not to read on.
    pub fn standstill_ms(&mut self, me: &Member, slot: usize, now_ms: u64) -> u64 {
        let progress = me.log().progress(slot);
        if self.stall.0 != progress {
            self.stall = (progress, now_ms);
        }
        now_ms.saturating_sub(self.stall.1)
    }

    /// Marks the member as stuck if it has stood still for `patience_ms`. Says whether it is stuck.
    pub fn give_up_after(&mut self, me: &Member, slot: usize, patience_ms: u64, now_ms: u64) -> bool {
        if !me.log().is_stuck(slot) && self.standstill_ms(me, slot, now_ms) >= patience_ms {
            me.log().mark_stuck(slot, self.stall.0);
        }
        me.log().is_stuck(slot)
    }

    /// Whether the member has stood still for longer than a stall.
    pub fn is_stuck(&mut self, me: &Member, slot: usize, now_ms: u64) -> bool {
        self.give_up_after(me, slot, STALL_LIMIT_MS, now_ms)
    }

    pub fn next_wait(&mut self) -> Duration {
        self.last_wait = (self.last_wait * 2).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        self.last_wait
    }

    pub fn end_waiting(&mut self) {
        self.last_wait = Duration::ZERO;
    }
}
