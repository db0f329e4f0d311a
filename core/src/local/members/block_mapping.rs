//! This process's mappings of blocks, kept from one use to the next.

use std::{
    io, slice,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
};

use super::member::Member;
use crate::{
    local::pool::files::{IDLE_MS, Pool},
    sys::{Forks, Mapping, clock},
};

pub(crate) struct MappedBlock {
    mapping: Mapping,
    pub index: usize,
    file: u64,
    /// A view may outlast its member, whose leaving has then made the block spent.
    member: Weak<Member>,
}

impl MappedBlock {
    /// For a holder of the block.
    pub fn new(me: &Arc<Member>, index: usize, mapping: Mapping) -> Arc<Self> {
        let file = me.pool().table.words(index).file.load(Relaxed);
        Arc::new(Self { mapping, index, file, member: Arc::downgrade(me) })
    }

    #[inline]
    pub fn belongs_to(&self, member: &Member) -> bool {
        std::ptr::eq(self.member.as_ptr(), member)
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.mapping.len()
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.mapping.as_mut_ptr()
    }

    /// # Safety
    /// `length` is within the capacity, and the caller holds the block, so no other member writes to it.
    #[inline]
    pub unsafe fn bytes(&self, length: usize) -> &[u8] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.start(), length) }
    }

    /// Ends a hold that began at `forks`. A child that was forked since may still look at the block.
    #[inline]
    pub fn let_go(&self, forks: Option<Forks>, release: impl FnOnce(&Member)) {
        if let Some(me) = self.member.upgrade().filter(|me| me.is_in_its_slot()) {
            if forks.is_some_and(Forks::has_forked_since) {
                me.pool().table.mark_spent(self.index);
            }
            release(&me);
        }
    }
}

#[derive(Default)]
pub(crate) struct MappedBlocks {
    by_index: Vec<Option<Arc<MappedBlock>>>,
    /// The pool's removals, and the period of time.
    last_seen: (u64, u64),
}

impl MappedBlocks {
    /// For a holder of the block. The mapping has room for `length` bytes.
    #[inline]
    pub fn get(
        &mut self,
        me: &Arc<Member>,
        index: usize,
        length: usize,
        is_writable: bool,
    ) -> io::Result<Arc<MappedBlock>> {
        let file = me.pool().table.words(index).file.load(Relaxed);
        let known = self.by_index.get(index).and_then(Option::as_ref).filter(|known| known.file == file);
        let block = known.cloned().map_or_else(|| self.map(me, index, is_writable), Ok)?;
        if block.capacity() < length {
            me.pool().table.mark_spent(index);
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(block)
    }

    #[cold]
    fn map(&mut self, me: &Arc<Member>, index: usize, is_writable: bool) -> io::Result<Arc<MappedBlock>> {
        self.forget_unused(me.pool());
        let block = MappedBlock::new(me, index, me.pool().map(index, is_writable)?);
        self.remember(&block);
        Ok(block)
    }

    pub fn remember(&mut self, block: &Arc<MappedBlock>) {
        if self.by_index.len() <= block.index {
            self.by_index.resize(block.index + 1, None);
        }
        self.by_index[block.index] = Some(block.clone());
    }

    /// A mapping keeps a spent block's space, and its process may never look again. So idle ones go too.
    pub fn forget_unused(&mut self, pool: Pool<'_>) {
        let now_ms = clock::coarse_ms();
        let seen = (pool.words().removals.load(Relaxed), now_ms / IDLE_MS);
        if std::mem::replace(&mut self.last_seen, seen) != seen {
            for known in &mut self.by_index {
                known.take_if(|known| {
                    known.file != pool.table.words(known.index).file.load(Relaxed)
                        || pool.idle_ms(known.index, now_ms) >= IDLE_MS
                });
            }
            while self.by_index.pop_if(|last| last.is_none()).is_some() {}
        }
    }
}
