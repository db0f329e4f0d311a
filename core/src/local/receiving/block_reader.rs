//! The blocks that a subscribing member reads.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use crate::{
    local::{
        members::{
            block_mapping::{MappedBlock, MappedBlocks},
            member::Member,
        },
        shared::layout::BlockUse,
    },
    sys::{Forks, prefetch},
};

/// The most that one member's mailboxes and views keep of the pool, which leaves the rest to others.
const MAX_KEPT_BYTES: usize = 256 << 20;
/// A smaller block counts for this much, which bounds their number too.
const LEAST_WEIGHT: usize = 256 << 10;

/// A published payload, which cannot change while this lasts.
pub(crate) struct KeptBlock {
    mapped: Arc<MappedBlock>,
    length: usize,
    /// `None` while only the drain looks at it. No forked child can do that.
    forks: Option<Forks>,
}

fn weight(block: &MappedBlock) -> usize {
    block.capacity().max(LEAST_WEIGHT)
}

impl KeptBlock {
    #[inline]
    pub fn for_the_application(mut self) -> Self {
        self.forks = Some(Forks::now());
        self
    }

    /// Whether the pool can spare it for as long as the application likes. If not, it has to be copied.
    #[inline]
    pub fn may_stay(&self, me: &Member, memory_limit: usize) -> bool {
        let pool = me.pool();
        pool.has_budget_for(0)
            && self.mapped.index < me.log().memory.max_blocks() / 2
            && me.kept_block_bytes.load(Relaxed)
                <= MAX_KEPT_BYTES.min(pool.budget / 4 * 3).min(memory_limit / 4)
    }
}

impl AsRef<[u8]> for KeptBlock {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the mapping is this long. The block is kept, or else spent and never written again.
        unsafe { self.mapped.bytes(self.length) }
    }
}

impl Drop for KeptBlock {
    #[inline]
    fn drop(&mut self) {
        self.mapped.let_go(self.forks, |me| {
            me.pool().table.release(self.mapped.index, me.slot);
            me.kept_block_bytes.fetch_sub(weight(&self.mapped), Relaxed);
        });
    }
}

#[derive(Default)]
pub(crate) struct BlockReader {
    pub mappings: MappedBlocks,
    /// Of all the blocks that records have named so far.
    pub bytes_read: u64,
}

impl BlockReader {
    /// For a reader with several records before it, which are likely to name the blocks after this one.
    #[inline]
    pub fn look_ahead(me: &Member, block: BlockUse) {
        let table = me.pool().table;
        let ahead = (block.index + 1..block.index + 4).take_while(|index| table.all().contains(index));
        ahead.for_each(|index| prefetch::to_write(table.words(index)));
    }

    /// `None` if the payload is lost to this member.
    #[inline]
    pub fn keep(&mut self, me: &Arc<Member>, block: BlockUse, length: usize) -> Option<KeptBlock> {
        let table = me.pool().table;
        self.bytes_read += length as u64;
        if !table.all().contains(&block.index) || !table.keep(block, me.slot) {
            return None;
        }
        let mapped = self.mappings.get(me, block.index, length, false);
        let mapped = mapped.inspect_err(|_| table.release(block.index, me.slot)).ok()?;
        me.kept_block_bytes.fetch_add(weight(&mapped), Relaxed);
        prefetch::to_read(mapped.start());
        Some(KeptBlock { mapped, length, forks: None })
    }
}

/// The bytes of the blocks that are on their way to this member.
pub(crate) fn addressed_bytes(me: &Member) -> usize {
    let (pool, table) = (me.pool(), me.pool().table);
    let addressed = pool.in_use().filter(|&index| table.is_addressed(index, me.slot));
    addressed
        .fold(0, |bytes, index| bytes.saturating_add(table.words(index).length.load(Relaxed) as u32 as usize))
}
