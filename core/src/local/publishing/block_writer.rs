//! The blocks that a publisher fills, and those that it lends out to be filled.

use std::{
    io, iter, slice,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::{
    loan::SharedBuffer,
    local::{
        members::{
            block_mapping::{MappedBlock, MappedBlocks},
            member::Member,
        },
        shared::layout::BlockUse,
    },
    sys::{Forks, copy, failpoint, prefetch},
};

/// A block that this member owns.
pub(crate) struct OwnedBlock {
    mapped: Arc<MappedBlock>,
    pub name: BlockUse,
    pub length: usize,
    forks: Forks,
    /// Changes only under the sender's lock.
    is_published: AtomicBool,
    has_suffix: AtomicBool,
}

impl OwnedBlock {
    #[inline]
    fn new(me: &Member, mapped: Arc<MappedBlock>, name: BlockUse, length: usize, now_ms: u64) -> Self {
        let words = me.pool().table.words(name.index);
        words.length.store(length as u64, Relaxed);
        words.used_ms.store(now_ms, Relaxed);
        Self {
            mapped,
            name,
            length,
            forks: Forks::now(),
            is_published: AtomicBool::new(false),
            has_suffix: AtomicBool::new(false),
        }
    }

    /// It takes a while, so call it with no lock held, and then [`BlockWriter::remember`].
    pub fn create(me: &Arc<Member>, length: usize, now_ms: u64) -> io::Result<Self> {
        let (name, mapping) = me.pool().create(length)?;
        Ok(Self::new(me, MappedBlock::new(me, name.index, mapping), name, length, now_ms))
    }

    /// For a block that no one else has been given.
    pub fn fill(&mut self, data: &[u8]) {
        let mut rest = self.writable();
        copy::in_pieces(data, |piece| {
            rest.split_off_mut(..piece.len()).expect("it has the data's length").copy_from_slice(piece);
        });
        failpoint("block.filled");
    }

    #[inline]
    fn writable(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is this long, and no one but its owner touches a block that is not published.
        unsafe { slice::from_raw_parts_mut(self.mapped.start(), self.length) }
    }

    /// Whether no one but this value can write to it, or has read it.
    #[inline]
    pub fn is_private(&self) -> bool {
        !self.is_published.load(Relaxed) && !self.forks.has_forked_since()
    }

    #[inline]
    pub fn belongs_to(&self, member: &Member) -> bool {
        self.mapped.belongs_to(member)
    }

    #[inline]
    pub fn note_published(&self, me: &Member, channel_hash: u64, place: u64) {
        let words = me.pool().table.words(self.name.index);
        words.channel.store(channel_hash, Relaxed);
        words.place.store(place, Relaxed);
        self.is_published.store(true, Relaxed);
    }
}

impl SharedBuffer for OwnedBlock {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is this long, and this member owns the block.
        unsafe { self.mapped.bytes(self.length) }
    }

    fn is_writable(&self) -> bool {
        self.is_private()
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(!self.is_published.load(Relaxed));
        self.writable()
    }

    fn followed_by(&self, suffix: &[u8]) -> Option<&[u8]> {
        let length = self.length + suffix.len();
        let may_write =
            length <= self.mapped.capacity() && self.is_private() && !self.has_suffix.swap(true, Relaxed);
        // SAFETY: the mapping is this long and this member owns it. Only one call gets here, and
        // nothing else refers to the bytes behind the payload.
        may_write.then(|| unsafe {
            self.mapped.start().add(self.length).copy_from_nonoverlapping(suffix.as_ptr(), suffix.len());
            self.mapped.bytes(length)
        })
    }
}

impl Drop for OwnedBlock {
    #[inline]
    fn drop(&mut self) {
        self.mapped.let_go(Some(self.forks), |me| me.pool().table.disown(self.name, me.pool().me));
    }
}

#[derive(Default)]
pub(crate) struct BlockWriter {
    pub mappings: MappedBlocks,
    /// Blocks are used in a ring that starts again as soon as its first is free, so that it stays in the cache.
    first: usize,
    last: usize,
    shortage: Option<Shortage>,
}

/// A time in which there has been no space for a payload.
struct Shortage {
    length: usize,
    began_ms: u64,
    last_attempt_ms: u64,
}

/// With no attempt for this long, the publish that met a shortage has been cancelled.
const ABANDONED_MS: u64 = 1_000;

impl BlockWriter {
    /// Notes that there was no space for a payload, and says for how long that has been so.
    pub fn note_shortage(&mut self, length: usize, now_ms: u64) -> u64 {
        self.shortage.take_if(|shortage| now_ms.saturating_sub(shortage.last_attempt_ms) >= ABANDONED_MS);
        let shortage =
            self.shortage.get_or_insert(Shortage { length, began_ms: now_ms, last_attempt_ms: now_ms });
        shortage.last_attempt_ms = now_ms;
        now_ms.saturating_sub(shortage.began_ms)
    }

    /// Ends a shortage for a payload of at most `length`.
    #[inline]
    pub fn end_shortage(&mut self, length: usize) {
        self.shortage.take_if(|shortage| shortage.length <= length);
    }

    /// A free block that is at most twice as large as it need be.
    #[inline]
    pub fn reuse(&mut self, me: &Arc<Member>, length: usize, now_ms: u64) -> Option<OwnedBlock> {
        let (pool, end) = (me.pool(), me.pool().in_use().end);
        let order = iter::once(self.first).chain(self.last + 1..end).chain(0..=self.last);
        for index in order.filter(|&index| index < end) {
            let Some(free) = pool.table.if_free(index) else { continue };
            let capacity = pool.table.words(index).capacity.load(Relaxed) as usize;
            if free.is_spent && capacity != 0 {
                pool.remove_free(free);
            } else if (length..=2 * length).contains(&capacity)
                && let Some(name) = pool.table.claim(free, pool.me)
            {
                let Ok(mapped) = self.mappings.get(me, index, length, true) else {
                    pool.table.disown(name, pool.me);
                    continue;
                };
                self.first = if index <= self.last { index } else { self.first };
                self.last = index;
                // While the ring is long, the blocks ahead are free and their cache lines are the reader's.
                if index > self.first + 2 && index + 2 < end {
                    prefetch::to_write(pool.table.words(index + 2));
                }
                return Some(OwnedBlock::new(me, mapped, name, length, now_ms));
            }
        }
        None
    }

    pub fn remember(&mut self, me: &Member, created: &OwnedBlock) {
        if created.belongs_to(me) {
            self.mappings.remember(&created.mapped);
        }
    }
}
