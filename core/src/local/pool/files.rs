//! The files of the pool. Each block has one, so a mapping keeps its bytes whatever happens to the bus.

use std::{
    io,
    ops::Range,
    sync::atomic::Ordering::{AcqRel, Relaxed},
};

use super::table::{BlockTable, FreeBlock, Owner};
use crate::{
    limits::MAX_PAYLOAD,
    local::{
        log::Log,
        shared::layout::{BlockUse, PoolWords},
    },
    sys::{self, File, Folder, Mapping, clock, failpoint},
};

/// A free block that has not been used for this long is removed.
pub(crate) const IDLE_MS: u64 = 2_000;
/// Room for the largest payload and a few more.
const LEAST_ROOM: u64 = (MAX_PAYLOAD + MAX_PAYLOAD / 2) as u64;
const EXTENSION: &str = ".block";

/// One member's view of the pool.
#[derive(Clone, Copy)]
pub(crate) struct Pool<'a> {
    pub table: BlockTable<'a>,
    pub folder: &'a Folder,
    pub me: Owner,
    /// Blocks are lent to applications only while all of them together are within this size.
    pub budget: usize,
}

/// There are four sizes to each doubling.
pub(crate) fn capacity_for(length: usize) -> usize {
    length.next_multiple_of((length.next_power_of_two() / 8).max(4 << 10))
}

impl<'a> Pool<'a> {
    #[inline]
    pub fn log(self) -> &'a Log {
        self.table.0
    }

    #[inline]
    pub fn words(self) -> &'a PoolWords {
        &self.log().memory.header().pool
    }

    /// The entries that have a file, and some that do not. It may be out of date.
    #[inline]
    pub fn in_use(self) -> Range<usize> {
        0..self.table.all().end.min(self.words().extent.load(Relaxed) as usize)
    }

    /// Whether the pool would be within its budget with `more` bytes, and the file system has room for that.
    #[inline]
    pub fn has_budget_for(self, more: usize) -> bool {
        self.words().bytes.load(Relaxed).saturating_add(more as u64) <= self.budget as u64
            && self.words().is_short_of_space.load(Relaxed) == 0
    }

    /// Whether the file system would have room for a payload if the pool were empty.
    pub fn could_hold(self, length: usize) -> bool {
        let free = self.log().memory.file.space().free;
        free.saturating_add(self.words().bytes.load(Relaxed)) >= capacity_for(length) as u64
    }

    pub fn idle_ms(self, index: usize, now_ms: u64) -> u64 {
        now_ms.abs_diff(self.table.words(index).used_ms.load(Relaxed))
    }

    fn name(self, index: usize) -> String {
        format!("{}{index}-{}{EXTENSION}", prefix(self.log()), self.table.words(index).file.load(Relaxed))
    }

    /// Gives an empty entry a file. It is an error of kind `StorageFull` if there is no entry, or no space.
    pub fn create(self, length: usize) -> io::Result<(BlockUse, Mapping)> {
        let capacity = capacity_for(length);
        if !self.has_budget_for(capacity) {
            self.remove_unused(0);
        }
        let block = self.claim_empty().ok_or_else(sys::no_space)?;
        let words = self.table.words(block.index);
        // Named first, so that whoever finds this member dead removes the file.
        words.file.store(block.generation.max(1), Relaxed);
        words.capacity.store(capacity as u64, Relaxed);
        self.count();
        let created = self.folder.with_new_file(&self.name(block.index), |file| {
            failpoint("block.created");
            file.reserve_unshared(0, capacity as u64)?;
            check_memory(capacity)?;
            file.map_to_fill(capacity)
        });
        self.count();
        created.map(|mapping| (block, mapping)).inspect_err(|_| self.remove(block, false))
    }

    fn claim_empty(self) -> Option<BlockUse> {
        let has_file = |index: usize| self.table.words(index).file.load(Relaxed) != 0;
        for index in 0..self.log().memory.max_blocks() {
            if !self.table.all().contains(&index) {
                let reserved = self.log().memory.reserve_block(index)?;
                self.words().reserved.fetch_max(reserved as u64, AcqRel);
            }
            let empty = self.table.if_free(index).filter(|_| !has_file(index));
            if let Some(block) = empty.and_then(|empty| self.table.claim(empty, self.me)) {
                self.table.mark_fresh(block);
                return Some(block);
            }
        }
        None
    }

    /// For a holder of the block.
    pub fn map(self, index: usize, is_writable: bool) -> io::Result<Mapping> {
        let mapped = self.folder.with_file(&self.name(index), |file| {
            let length = file.status()?.length as usize;
            check_memory(length)?;
            if is_writable { file.map(length) } else { file.map_read_only(length) }
        });
        // Members that have it mapped would otherwise go on using a block that no one else can open.
        if mapped.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
            self.table.mark_spent(index);
        }
        mapped
    }

    /// Removes the free blocks that are spent, or have been idle for `idle_ms`. Says whether there were any.
    pub fn remove_unused(self, idle_ms: u64) -> bool {
        let now_ms = clock::coarse_ms();
        let is_unused = |free: &FreeBlock| {
            self.table.words(free.index).file.load(Relaxed) != 0
                && (free.is_spent || self.idle_ms(free.index, now_ms) >= idle_ms)
        };
        let unused = self.table.all().filter_map(|index| self.table.if_free(index)).filter(is_unused);
        unused.filter(|&free| self.remove_free(free)).count() > 0
    }

    pub fn remove_free(self, free: FreeBlock) -> bool {
        self.table.claim(free, self.me).map(|block| self.remove(block, free.is_spent)).is_some()
    }

    /// The bytes of a spent block stay until its last mapping goes. Any other's go now.
    fn remove(self, block: BlockUse, is_spent: bool) {
        let (name, words) = (self.name(block.index), self.table.words(block.index));
        if !is_spent {
            let _ = self.folder.with_file(&name, File::discard_contents);
        }
        self.folder.remove(&name);
        failpoint("block.removed");
        words.file.store(0, Relaxed);
        words.capacity.store(0, Relaxed);
        self.table.disown(block, self.me);
        self.words().removals.fetch_add(1, Relaxed);
        self.count();
    }

    /// Two who count at once may leave the older figures, which the next count corrects.
    pub fn count(self) {
        let (mut bytes, mut extent) = (0u64, 0);
        for index in self.table.all() {
            let capacity = self.table.words(index).capacity.load(Relaxed);
            (bytes, extent) =
                (bytes.saturating_add(capacity), if capacity == 0 { extent } else { index + 1 });
        }
        self.words().bytes.store(bytes, Relaxed);
        self.words().extent.store(extent as u64, Relaxed);
        // Forked children keep the space of spent blocks that have left the pool. Only the file system shows that.
        let room = self.log().memory.file.space().free.saturating_add(bytes);
        let needed = LEAST_ROOM.clamp(self.budget as u64, 3 * self.budget as u64);
        self.words().is_short_of_space.store((room < needed).into(), Relaxed);
    }
}

fn prefix(log: &Log) -> String {
    format!("{:016x}-", log.memory.header().pool.name.load(Relaxed))
}

pub(crate) fn is_of_another_arena(log: &Log, name: &str) -> bool {
    let arena = name.split_once('-').map_or("", |(arena, _)| arena);
    let is_block = name.ends_with(EXTENSION) && arena.len() == 16 && u64::from_str_radix(arena, 16).is_ok();
    is_block && !name.starts_with(&prefix(log))
}

fn check_memory(bytes: usize) -> io::Result<()> {
    let refusal = "it needs more than this process's memory (ulimit -v, ulimit -d)";
    if sys::has_memory_for(bytes) { Ok(()) } else { Err(io::Error::new(io::ErrorKind::OutOfMemory, refusal)) }
}
