//! The arena's mapping, as the typed words and bytes that the log works on.
//!
//! Other processes write here, so nothing read from it is trusted. Every accessor checks its
//! bounds, and any bit pattern is a valid value of the atomics that it returns.

pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::{
    io,
    mem::size_of,
    ptr::{self, NonNull},
    slice,
    sync::atomic::Ordering::{Relaxed, SeqCst},
};

use rustix::{
    fs::{FallocateFlags, fallocate, fstat, ftruncate},
    mm::{MapFlags, ProtFlags, mmap, munmap},
};

use super::log::{Header, MemberWords, SegmentWords};
pub(super) use crate::sys::failpoint;
use crate::{
    limits::MAX_PROCESSES,
    sys::{copy, fork::PrivateFd},
};

pub(super) const MEMBERS: usize = MAX_PROCESSES;
pub(super) const MAX_SEGMENTS: usize = 128;
pub(super) const SEGMENT_BYTES: usize = 256 << 10;
pub(super) const SLOTS: usize = 2048;
pub(super) const DATA_BYTES: usize = SEGMENT_BYTES - size_of::<[AtomicU32; SLOTS]>();

const CACHE_LINE: usize = 64;
const WRITE_AHEAD: usize = 8 * CACHE_LINE;

/// Everything before the first segment.
#[repr(C)]
struct Tables {
    /// The magic number and the format version, which stay first in every version.
    stamp: [AtomicU64; 2],
    header: Header,
    segments: [SegmentWords; MAX_SEGMENTS],
    members: [MemberWords; MEMBERS],
}

/// A multiple of any system's page size.
pub(super) const TABLES_BYTES: usize = size_of::<Tables>().next_multiple_of(64 << 10);

pub(super) const fn file_length(segments: usize) -> usize {
    TABLES_BYTES + segments * SEGMENT_BYTES
}

/// A sequentially consistent fence next to a compare-and-swap, which on x86 already is one.
#[inline]
pub(super) fn fence_beside_swap() {
    if cfg!(target_arch = "x86_64") { std::sync::atomic::compiler_fence(SeqCst) } else { fence(SeqCst) }
}

#[inline]
fn prefetch_to_write(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is only a hint, and no address makes it fault.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly))
    };
}

pub(crate) struct Memory {
    base: NonNull<u8>,
    capacity: usize,
    file: PrivateFd,
}

// SAFETY: the mapping is reached only through atomics, and through bytes that the log's pins guard.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// Maps a file that is `file_length(capacity)` long, and has space for its tables.
    pub(super) fn map(file: PrivateFd, capacity: usize) -> io::Result<Self> {
        assert!(capacity <= MAX_SEGMENTS);
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, placed by the kernel, disturbs no other memory.
        let base =
            unsafe { mmap(ptr::null_mut(), file_length(capacity), access, MapFlags::SHARED, &file, 0) }?;
        Ok(Self { base: NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?, capacity, file })
    }

    #[inline]
    fn tables(&self) -> &Tables {
        // SAFETY: the mapping is page-aligned and longer than `Tables`, which holds only atomics.
        unsafe { self.base.cast().as_ref() }
    }

    pub(super) fn stamp(&self) -> [u64; 2] {
        self.tables().stamp.each_ref().map(|word| word.load(Relaxed))
    }

    pub(super) fn set_stamp(&self, stamp: [u64; 2]) {
        self.tables().stamp.iter().zip(stamp).for_each(|(word, value)| word.store(value, Relaxed));
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline]
    pub(super) fn header(&self) -> &Header {
        &self.tables().header
    }

    #[inline]
    pub(super) fn member(&self, slot: usize) -> &MemberWords {
        &self.tables().members[slot]
    }

    #[inline]
    pub(super) fn segment(&self, index: usize) -> &SegmentWords {
        &self.tables().segments[index]
    }

    /// Gives a segment its space, so that touching it cannot raise SIGBUS on a full file system.
    pub(super) fn reserve(&self, index: usize) -> bool {
        reserve_space(&self.file, file_length(index), SEGMENT_BYTES).is_ok()
    }

    /// Gives a file that was cut short its length again, without which touching the lost part
    /// raises SIGBUS. Returns whether it had to.
    pub(super) fn restore_length(&self) -> bool {
        let length = file_length(self.capacity) as u64;
        let is_short = fstat(&self.file).is_ok_and(|status| (status.st_size as u64) < length);
        if is_short {
            let _ = ftruncate(&self.file, length);
        }
        is_short
    }

    #[inline]
    fn segment_start(&self, index: usize) -> *mut u8 {
        assert!(index < self.capacity);
        self.base.as_ptr().wrapping_add(file_length(index))
    }

    #[inline]
    pub(super) fn slots(&self, index: usize) -> &[AtomicU32; SLOTS] {
        // SAFETY: each segment lies in the mapping, and begins with its index slots.
        unsafe { &*self.segment_start(index).cast() }
    }

    #[inline]
    fn data(&self, index: usize, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= DATA_BYTES && length <= DATA_BYTES - offset);
        self.segment_start(index).wrapping_add(SEGMENT_BYTES - DATA_BYTES + offset)
    }

    #[inline]
    pub(super) fn write(&self, index: usize, offset: usize, bytes: &[u8]) {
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
    pub(super) fn prepare_to_write(&self, index: usize, offset: usize, length: usize) {
        let record = self.data(index, offset, length);
        for ahead in (WRITE_AHEAD.max(length)..WRITE_AHEAD + length).step_by(CACHE_LINE) {
            prefetch_to_write(record.wrapping_add(ahead));
        }
    }

    /// Shows `visit` the segment's data from `offset` on.
    #[inline]
    pub(super) fn read<R>(&self, index: usize, offset: usize, visit: impl FnOnce(&[u8]) -> R) -> R {
        let length = DATA_BYTES - offset;
        // SAFETY: the range is in the mapping. The reader looks only at a committed record, which
        // no member changes while the segment is pinned.
        visit(unsafe { slice::from_raw_parts(self.data(index, offset, length), length) })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: every reference into the mapping borrows `self`.
        let _ = unsafe { munmap(self.base.as_ptr().cast(), file_length(self.capacity)) };
    }
}

pub(super) fn reserve_space(file: &PrivateFd, offset: usize, length: usize) -> io::Result<()> {
    // Where it is emulated, a reservation sets the file's length, and could cut the file short.
    if cfg!(target_os = "linux") {
        rustix::io::retry_on_intr(|| fallocate(file, FallocateFlags::empty(), offset as u64, length as u64))?;
    }
    Ok(())
}
