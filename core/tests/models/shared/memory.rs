//! What the log is built on, in loom's types: a few segments that hold two records each.

use std::array;

use loom::cell::UnsafeCell;

use super::{
    atomics::{AtomicU32, MEMBERS},
    layout::{BlockWords, Header, MemberWords, SegmentWords},
};

pub const SLOTS: usize = 3;
/// Every record is one word.
pub const RECORD_BYTES: usize = 8;
pub const DATA_BYTES: usize = 2 * RECORD_BYTES;

#[derive(Default)]
struct Segment {
    words: SegmentWords,
    slots: [AtomicU32; SLOTS],
    /// Loom fails the model if a read and a write of one of these are not ordered.
    records: [UnsafeCell<[u8; RECORD_BYTES]>; DATA_BYTES / RECORD_BYTES],
}

pub struct Memory {
    header: Header,
    members: Box<[MemberWords; MEMBERS]>,
    segments: Vec<Segment>,
    block: BlockWords,
}

// SAFETY: loom fails the model if two threads do use a record at once.
unsafe impl Sync for Memory {}

impl Memory {
    pub fn new(capacity: usize) -> Self {
        Self {
            header: Header::default(),
            block: BlockWords::default(),
            members: Box::new(array::from_fn(|_| MemberWords::default())),
            segments: (0..capacity).map(|_| Segment::default()).collect(),
        }
    }

    pub fn capacity(&self) -> usize {
        self.segments.len()
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn member(&self, slot: usize) -> &MemberWords {
        &self.members[slot]
    }

    pub fn segment(&self, index: usize) -> &SegmentWords {
        &self.segments[index].words
    }

    pub fn max_blocks(&self) -> usize {
        1
    }

    pub fn block(&self, _index: usize) -> &BlockWords {
        &self.block
    }

    pub fn reserve(&self, _index: usize) -> bool {
        true
    }

    pub fn slots(&self, index: usize) -> &[AtomicU32; SLOTS] {
        &self.segments[index].slots
    }

    pub fn prepare_to_write(&self, _index: usize, _offset: usize, _length: usize) {}

    pub fn write(&self, index: usize, offset: usize, bytes: &[u8]) {
        // SAFETY: loom checks that no other access is concurrent.
        self.segments[index].records[offset / RECORD_BYTES]
            .with_mut(|record| unsafe { (*record).copy_from_slice(bytes) });
    }

    pub fn read<R>(&self, index: usize, offset: usize, visit: impl FnOnce(&[u8]) -> R) -> R {
        // SAFETY: as in `write`.
        self.segments[index].records[offset / RECORD_BYTES].with(|record| visit(unsafe { &*record }))
    }
}
