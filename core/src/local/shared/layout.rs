//! The shared words, and what is packed into each. Released processes rely on all of it: see `docs/protocol.md`.

use std::{
    ops::Deref,
    sync::atomic::Ordering::{Acquire, Release},
};

use super::{
    atomics::{AtomicU64, MEMBERS},
    ticket::Ticket,
};

/// Keeps a word that one side writes often off the cache line that the other side reads.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct OwnLine<T>(T);

impl<T> Deref for OwnLine<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Header {
    pub head: AtomicU64,
    pub epoch: AtomicU64,
    pub reserved: AtomicU64,
    /// No member has a slot from this one on.
    pub slots_used: AtomicU64,
    /// When the arena was made, by the coarse clock. Zero is long ago.
    pub made_ms: AtomicU64,
    pub last_sequence: OwnLine<AtomicU64>,
    pub keys: OwnLine<KeyWords>,
    pub pool: OwnLine<PoolWords>,
    /// Whose turn with the store is next. `keyspace` gives them their meaning.
    pub turns: OwnLine<[AtomicU64; 3]>,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct PoolWords {
    /// Begins the names of this arena's blocks.
    pub name: AtomicU64,
    /// How many entries of the table have their space.
    pub reserved: AtomicU64,
    /// No entry from this one on has a file, as far as was last counted.
    pub extent: AtomicU64,
    /// The size of all blocks, as last counted.
    pub bytes: AtomicU64,
    /// Rises when a block's file is removed.
    pub removals: AtomicU64,
    pub tidied_ms: AtomicU64,
    /// Not zero while the file system, as last counted, has too little room beside the pool.
    pub is_short_of_space: AtomicU64,
}

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct BlockWords {
    /// Its generation, its owner, and whether it is spent.
    pub state: AtomicU64,
    /// The generation in which its file was made, or zero if it has none.
    pub file: AtomicU64,
    pub capacity: AtomicU64,
    /// That of the payload in it.
    pub length: AtomicU64,
    pub used_ms: AtomicU64,
    /// The hash of the channel that it was published on.
    pub channel: AtomicU64,
    /// Where its record is in the log. A later record has a higher number.
    pub place: AtomicU64,
    /// Two bits for each member slot.
    pub holders: [AtomicU64; MEMBERS.div_ceil(32)],
}

/// What the users of the keyspace share outside its store.
#[derive(Default)]
#[repr(C)]
pub(crate) struct KeyWords {
    /// The id of the store's file, or zero until a key command has run.
    pub store: AtomicU64,
    /// When the next expiry is to be announced, in Unix milliseconds, or zero.
    pub alarm: AtomicU64,
    /// The number of the last key event that was published.
    pub published: AtomicU64,
    /// Zero until `published` has been set from the store.
    pub knows_store: AtomicU64,
    /// The member that last stood still while it had the store, and when that was seen, by the coarse clock.
    pub stalled_member: AtomicU64,
    pub stalled_ms: AtomicU64,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct MemberWords {
    /// Zero when the slot is free; else the id, with [`LISTENING`] once it has subscriptions.
    pub id: AtomicU64,
    /// How far the member's subscription file goes, with [`UNANNOUNCED`] until the epoch has risen.
    pub version: AtomicU64,
    pub bell: Ticket,
    pub helper_bell: Ticket,
    /// Until when some of its mailboxes pace publishers. Its subscription table says which buckets do.
    pub paces_until_ms: AtomicU64,
    /// Its records in every segment up to this sequence have been copied to its side file, or lost.
    pub copied_through: AtomicU64,
    /// The member has lost every segment up to this sequence.
    pub overrun: AtomicU64,
    /// The member is stuck for as long as its cursor equals this.
    pub stuck_at: AtomicU64,
    pub reading: OwnLine<Reading>,
    pub write_pin: OwnLine<AtomicU64>,
    /// The bytes that the member's smallest mailbox can take at once, after it has begun to pace.
    /// All ones if it has no mailbox that paces.
    pub headroom: AtomicU64,
    /// Since when it has subscribed to key events, in Unix milliseconds, or zero.
    pub hears_keys_since: AtomicU64,
    /// A [`SideFile`].
    pub side_file: AtomicU64,
    /// What it has yet to read of the side file that it took last, in bytes.
    pub unread_copies: AtomicU64,
    /// No more is copied for it once this many bytes are unread.
    pub copy_limit: AtomicU64,
    /// A bit for each channel whose subscribers it is waiting for.
    pub awaited_channels: AtomicU64,
    /// A version of its table that has no entry, which publishers need not map.
    pub empty_version: AtomicU64,
    /// The length that its side file had when it was last thinned out, or one. Zero if it has no mailbox
    /// that keeps only the newest messages.
    pub thinned_length: AtomicU64,
    /// A bit for each stream that the member follows.
    pub awaited_keys: OwnLine<[AtomicU64; 8]>,
    /// A bit for each signal that it has been given, and has not taken.
    pub signals: OwnLine<[AtomicU64; 8]>,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Reading {
    pub pin: AtomicU64,
    /// The first sequence not read to its end, and the index slot reached in it.
    pub cursor: AtomicU64,
}

pub(crate) const LISTENING: u64 = 1;
pub(crate) const UNANNOUNCED: u64 = 1 << 63;
pub(crate) const CURSOR_SLOT_BITS: u32 = 16;

pub(crate) fn pin_word(index: usize) -> u64 {
    index as u64 + 1
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct SegmentWords {
    pub state: OwnLine<AtomicU64>,
    /// A bit for each member that a record here may name.
    pub recipients: [AtomicU64; MEMBERS.div_ceil(64)],
}

impl SegmentWords {
    #[inline]
    pub fn names(&self, slot: usize) -> bool {
        self.recipients[slot / 64].load(Acquire) & (1 << (slot % 64)) != 0
    }

    pub fn add_recipient(&self, slot: usize) {
        if !self.names(slot) {
            self.recipients[slot / 64].fetch_or(1 << (slot % 64), Release);
        }
    }
}

/// A segment in one of its lives. A sequence number is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub sequence: u64,
    pub index: usize,
}

impl Position {
    pub fn pack(self) -> u64 {
        self.sequence << 8 | self.index as u64
    }

    #[inline]
    pub fn unpack(word: u64) -> Self {
        Self { sequence: word >> 8, index: (word & 0xff) as usize }
    }

    #[inline]
    pub fn is_plausible(self) -> bool {
        (1..1 << (64 - USED_BITS)).contains(&self.sequence)
    }
}

/// A block in one of its uses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BlockUse {
    pub index: usize,
    pub generation: u64,
}

/// A side file's generation and its committed length, in one word so that one swap checks both.
#[derive(Clone, Copy)]
pub(crate) struct SideFile(pub u64);

const SIDE_LENGTH_BITS: u32 = 40;

impl SideFile {
    pub fn generation(self) -> u64 {
        self.0 >> SIDE_LENGTH_BITS
    }

    pub fn length(self) -> u64 {
        self.0 & ((1 << SIDE_LENGTH_BITS) - 1)
    }

    pub fn with_length(self, length: u64) -> Self {
        Self(self.0 - self.length() + Self(length).length())
    }

    /// The empty one that follows it.
    pub fn next(self) -> Self {
        Self((self.generation() + 1) << SIDE_LENGTH_BITS)
    }
}

/// A segment's sequence and its bytes in use, in one word so that one swap checks and allocates.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SegmentState(pub u64);

const USED_BITS: u32 = 20;
const BEING_RESET: u64 = (1 << USED_BITS) - 1;

impl SegmentState {
    pub fn fresh(sequence: u64) -> Self {
        Self(sequence << USED_BITS)
    }

    /// Invalid, yet unlike any other state, so that a paused roller's stale swap fails.
    pub fn being_reset(sequence: u64) -> Self {
        Self(sequence << USED_BITS | BEING_RESET)
    }

    #[inline]
    pub fn sequence(self) -> Option<u64> {
        (self.0 & BEING_RESET != BEING_RESET && self.0 != 0).then_some(self.0 >> USED_BITS)
    }

    #[inline]
    pub fn used(self) -> usize {
        (self.0 & BEING_RESET) as usize
    }
}

/// The values of an index slot. Slots fill in order, and never change until the segment is reset.
pub(crate) mod entry {
    pub const EMPTY: u32 = 0;
    /// Names no one. It only takes the slot that a stale publisher was about to commit to.
    pub const BARRIER: u32 = 1;
    /// The segment is sealed.
    pub const END: u32 = u32::MAX;
    pub const ALIGNMENT: usize = 8;

    /// Lets a member pass over most records for others without touching their bytes.
    #[inline]
    pub fn filter(slot: usize) -> u32 {
        0x1_0000 << (slot % 16)
    }

    #[inline]
    pub fn record(offset: usize, filter: u32) -> u32 {
        filter | ((offset / ALIGNMENT) as u32 + 1)
    }

    #[inline]
    pub fn offset(entry: u32) -> usize {
        ((entry & 0xffff) as usize).saturating_sub(1) * ALIGNMENT
    }
}
