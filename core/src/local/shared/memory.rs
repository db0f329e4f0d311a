//! The arena's mapping, as the typed words and bytes that the log works on.
//!
//! Other processes write here, so nothing read from it is trusted. Every accessor checks its
//! bounds, and any bit pattern is a valid value of the atomics that it returns.

use std::{io, mem::size_of, ptr, slice, sync::atomic::Ordering::Relaxed};

use super::{
    atomics::{AtomicU32, AtomicU64, MEMBERS},
    layout::{BlockWords, Header, MemberWords, OwnLine, SegmentWords},
    record,
};
use crate::{
    broker::{WaitRecord, pacing::RateBuckets},
    sys::{File, Mapping, copy, prefetch},
};

pub(crate) const MAX_SEGMENTS: usize = 128;
pub(crate) const SEGMENT_BYTES: usize = 256 << 10;
pub(crate) const SLOTS: usize = 2048;
pub(crate) const DATA_BYTES: usize = SEGMENT_BYTES - size_of::<[AtomicU32; SLOTS]>();

const CACHE_LINE: usize = 64;
const WRITE_AHEAD: usize = 8 * CACHE_LINE;

/// Everything before the first segment.
#[repr(C)]
pub(crate) struct Tables {
    /// The magic number and the format version, which stay first in every version.
    pub stamp: [AtomicU64; 2],
    pub header: Header,
    pub segments: [SegmentWords; MAX_SEGMENTS],
    pub members: [MemberWords; MEMBERS],
    pub counts: [PublishCounts; MEMBERS],
    pub buckets: [OwnLine<RateBuckets>; MEMBERS],
    pub unheard: [UnheardWords; 128],
    pub spare: SpareWords,
}

/// Zero in a new arena, and neither read nor written by this release. Later ones give them meanings.
#[repr(C, align(64))]
pub(crate) struct SpareWords {
    pub bus: [AtomicU64; 128],
    pub members: [SpareMemberWords; MEMBERS],
}

#[repr(C)]
pub(crate) struct SpareMemberWords {
    /// The top half of a member's id, above a bit for each feature that it has. It says nothing of a member
    /// with another id, so one that takes over the slot and writes nothing has no features.
    pub features: AtomicU64,
    pub words: [AtomicU64; 3],
}

/// Only the member in the same slot writes these.
#[repr(C, align(64))]
pub(crate) struct PublishCounts {
    pub heard: AtomicU64,
    pub unheard: AtomicU64,
    pub waits: WaitRecord,
}

pub(crate) const UNHEARD_NAME_BYTES: usize = 160;

#[repr(C, align(64))]
pub(crate) struct UnheardWords {
    pub hash: AtomicU64,
    pub shape: AtomicU64,
    pub at_ms: AtomicU64,
    pub pid: AtomicU64,
    pub name: [AtomicU64; UNHEARD_NAME_BYTES / 8],
}

/// A multiple of any system's page size.
pub(crate) const TABLES_BYTES: usize = size_of::<Tables>().next_multiple_of(64 << 10);

const MAX_BLOCKS: usize = 8192;
/// The table of blocks gets its space in steps of this many entries.
const BLOCKS_AT_ONCE: usize = 16;

pub(crate) const fn segment_offset(index: usize) -> usize {
    TABLES_BYTES + index * SEGMENT_BYTES
}

/// The table of blocks follows the last segment.
pub(crate) const fn file_length(segments: usize) -> usize {
    segment_offset(segments) + size_of::<[BlockWords; MAX_BLOCKS]>()
}

pub(crate) struct Memory {
    mapping: Mapping,
    capacity: usize,
    pub file: File,
}

impl Memory {
    /// Maps a file that is `file_length(capacity)` long, and has space for its tables.
    pub fn map(file: File, capacity: usize) -> io::Result<Self> {
        assert!(capacity <= MAX_SEGMENTS);
        Ok(Self { mapping: file.map(file_length(capacity))?, capacity, file })
    }

    #[inline]
    fn tables(&self) -> &Tables {
        // SAFETY: the mapping is page-aligned and longer than `Tables`, which holds only atomics.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    pub fn stamp(&self) -> [u64; 2] {
        self.tables().stamp.each_ref().map(|word| word.load(Relaxed))
    }

    pub fn set_stamp(&self, stamp: [u64; 2]) {
        self.tables().stamp.iter().zip(stamp).for_each(|(word, value)| word.store(value, Relaxed));
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    pub fn header(&self) -> &Header {
        &self.tables().header
    }

    #[inline]
    pub fn member(&self, slot: usize) -> &MemberWords {
        &self.tables().members[slot]
    }

    #[inline]
    pub fn counts(&self, slot: usize) -> &PublishCounts {
        &self.tables().counts[slot]
    }

    #[inline]
    pub fn buckets(&self, slot: usize) -> &RateBuckets {
        &self.tables().buckets[slot]
    }

    #[inline]
    pub fn unheard(&self) -> &[UnheardWords] {
        &self.tables().unheard
    }

    #[cfg(feature = "failpoints")]
    pub fn spare(&self) -> &SpareWords {
        &self.tables().spare
    }

    #[inline]
    pub fn segment(&self, index: usize) -> &SegmentWords {
        &self.tables().segments[index]
    }

    /// Gives a segment its space, so that touching it cannot raise SIGBUS on a full file system.
    pub fn reserve(&self, index: usize) -> bool {
        self.file.reserve(segment_offset(index) as u64, SEGMENT_BYTES as u64).is_ok()
    }

    #[inline]
    pub fn max_blocks(&self) -> usize {
        MAX_BLOCKS
    }

    #[inline]
    pub fn block(&self, index: usize) -> &BlockWords {
        let table = self.mapping.as_ptr().wrapping_add(segment_offset(self.capacity));
        // SAFETY: the table lies in the mapping, at a page's start, and holds only atomics.
        unsafe { &(&*table.cast::<[BlockWords; MAX_BLOCKS]>())[index] }
    }

    /// Like [`Memory::reserve`], for an entry of the table of blocks. Says how many entries then have space.
    pub fn reserve_block(&self, index: usize) -> Option<usize> {
        let entries = (index + 1).next_multiple_of(BLOCKS_AT_ONCE);
        let bytes = entries * size_of::<BlockWords>();
        self.file.reserve(segment_offset(self.capacity) as u64, bytes as u64).ok().map(|_| entries)
    }

    /// Gives a file that was cut short its length again, without which touching the lost part
    /// raises SIGBUS. Returns whether it had to.
    pub fn restore_length(&self) -> bool {
        let length = file_length(self.capacity) as u64;
        let is_short = self.file.status().is_ok_and(|status| status.length < length);
        if is_short {
            let _ = self.file.set_length(length);
        }
        is_short
    }

    #[inline]
    fn segment_start(&self, index: usize) -> *mut u8 {
        assert!(index < self.capacity);
        self.mapping.as_mut_ptr().wrapping_add(segment_offset(index))
    }

    #[inline]
    pub fn slots(&self, index: usize) -> &[AtomicU32; SLOTS] {
        // SAFETY: each segment lies in the mapping, and begins with its index slots.
        unsafe { &*self.segment_start(index).cast() }
    }

    #[inline]
    fn data(&self, index: usize, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= DATA_BYTES && length <= DATA_BYTES - offset);
        self.segment_start(index).wrapping_add(SEGMENT_BYTES - DATA_BYTES + offset)
    }

    #[inline]
    pub fn write(&self, index: usize, offset: usize, bytes: &[u8]) {
        let mut place = self.data(index, offset, bytes.len());
        copy::in_pieces(bytes, |piece| {
            // SAFETY: the range is in the mapping, and the log gave it to this writer alone.
            unsafe { ptr::copy_nonoverlapping(piece.as_ptr(), place, piece.len()) };
            place = place.wrapping_add(piece.len());
        });
    }

    /// Starts to take the cache lines beyond a new record from the cores that read them a lap ago.
    /// Otherwise each commit would wait for its own.
    #[inline]
    pub fn prepare_to_write(&self, index: usize, offset: usize, length: usize) {
        let record = self.data(index, offset, length);
        for ahead in (WRITE_AHEAD.max(length)..WRITE_AHEAD + length).step_by(CACHE_LINE) {
            prefetch::to_write(record.wrapping_add(ahead));
        }
    }

    /// Shows `visit` the committed record at `offset`, and no byte beyond it: others are writing there.
    #[inline]
    pub fn read<R>(&self, index: usize, offset: usize, visit: impl FnOnce(&[u8]) -> R) -> R {
        let bytes = |length: usize| {
            let length = length.min(DATA_BYTES - offset);
            // SAFETY: the range is in the mapping, and in a record that no member changes while the
            // segment is pinned.
            unsafe { slice::from_raw_parts(self.data(index, offset, length), length) }
        };
        visit(bytes(record::length(bytes(record::HEADER_BYTES))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Publication, sys::Folder};

    #[test]
    fn a_reader_is_shown_its_record_and_none_of_the_bytes_that_others_are_writing() {
        let folder = tempfile::tempdir().unwrap();
        let file = Folder::open(folder.path().into(), true).unwrap().create("arena").unwrap();
        file.set_length(file_length(1) as u64).unwrap();
        let (memory, mut envelope) = (Memory::map(file, 1).unwrap(), Vec::new());
        record::envelope(&mut envelope, [record::Addressee::new(3, 7)].into_iter(), b"channel");
        let opening = record::opening(&Publication::new(b"channel", b"data", false), None, 4, false);
        let record = [&opening[..], &envelope, b"data"].concat();
        memory.write(0, 64, &record);
        assert!(memory.read(0, 64, <[u8]>::to_vec) == record);
        // Damaged lengths lead no further than the segment's end.
        memory.write(0, DATA_BYTES - 16, &[0xff; 8]);
        assert_eq!([16, 0].map(|left| memory.read(0, DATA_BYTES - left, <[u8]>::len)), [16, 0]);
    }
}
