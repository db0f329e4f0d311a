//! The pool: no block is written under a reader, and none is lost for good.

use std::sync::Arc;

use loom::{cell::UnsafeCell, thread};

use crate::{
    log::Log,
    member::{READER, bus, explore},
    pool::table::{BlockTable, Owner},
    shared::layout::BlockUse,
};

/// The one block's bytes. Loom fails the model if a read and a write of them are not ordered.
#[derive(Default)]
struct Bytes(UnsafeCell<u64>);

// SAFETY: as that says.
unsafe impl Sync for Bytes {}

#[derive(Clone)]
struct Pool(Arc<Log>, Arc<Bytes>);

impl Pool {
    fn new() -> Self {
        let log = bus(1).0.log;
        log.memory.header().pool.reserved.store(1, std::sync::atomic::Ordering::Relaxed);
        Self(log, Arc::default())
    }

    fn table(&self) -> BlockTable<'_> {
        BlockTable(&self.0)
    }

    fn owner(&self, slot: usize) -> Owner {
        Owner::new(slot, self.0.occupant(slot).unwrap())
    }

    /// Sends the block to the reader if it is free and not spent. It holds the generation of that use.
    fn send(&self, slot: usize) -> Option<BlockUse> {
        let (table, me) = (self.table(), self.owner(slot));
        let block = table.claim(table.if_free(0).filter(|free| !free.is_spent)?, me)?;
        // SAFETY: loom checks it.
        self.1.0.with_mut(|bytes| unsafe { *bytes = block.generation });
        table.address(block, READER);
        table.disown(block, me);
        Some(block)
    }

    fn look(&self) -> u64 {
        // SAFETY: loom checks it.
        self.1.0.with(|bytes| unsafe { *bytes })
    }

    fn read(&self, block: BlockUse) -> bool {
        let is_kept = self.table().keep(block, READER);
        if is_kept {
            assert_eq!(self.look(), block.generation);
            self.table().release(0, READER);
        }
        is_kept
    }

    fn spawn<T: 'static>(&self, work: impl FnOnce(Self) -> T + 'static) -> thread::JoinHandle<T> {
        let pool = self.clone();
        thread::spawn(move || work(pool))
    }
}

#[test]
fn a_block_is_reused_by_one_publisher_and_only_after_its_reader_has_let_go() {
    explore(3, || {
        let pool = Pool::new();
        let first = pool.send(1).unwrap();
        let publishers = [1, 2].map(|slot| pool.spawn(move |pool| pool.send(slot)));
        assert!(pool.read(first));
        let sent: Vec<_> = publishers.into_iter().filter_map(|publisher| publisher.join().unwrap()).collect();
        assert!(sent.len() <= 1 && sent.into_iter().all(|block| pool.read(block)));
        assert!(pool.table().if_free(0).is_some());
    });
}

#[test]
fn a_stuck_reader_that_wakes_as_its_block_is_revoked_reads_it_whole_or_not_at_all_and_gets_the_next() {
    explore(4, || {
        let pool = Pool::new();
        let first = pool.send(1).unwrap();
        pool.0.mark_stuck(READER, pool.0.progress(READER));
        let publisher = pool.spawn(|pool| {
            pool.table().revoke(0, pool.owner(1));
            pool.send(1)
        });
        pool.read(first);
        assert!(publisher.join().unwrap().is_none_or(|next| pool.read(next)));
        assert!(pool.table().if_free(0).is_some());
    });
}

#[test]
fn a_withdrawal_never_takes_a_block_that_is_being_read_or_a_later_use_of_it() {
    explore(3, || {
        let pool = Pool::new();
        let first = pool.send(1).unwrap();
        assert_eq!(pool.table().if_sent_to(0, READER), Some(first));
        let withdrawer = pool.spawn(move |pool| pool.table().withdraw(first, READER, pool.owner(1)));
        let publisher = pool.spawn(|pool| pool.send(2));
        pool.read(first);
        withdrawer.join().unwrap();
        assert!(publisher.join().unwrap().is_none_or(|next| pool.read(next)));
        assert!(pool.table().if_free(0).is_some());
    });
}

#[test]
fn a_block_that_a_dead_reader_kept_is_never_written_again_whoever_takes_its_slot() {
    explore(4, || {
        let pool = Pool::new();
        let first = pool.send(1).unwrap();
        assert!(pool.table().keep(first, READER));
        let publisher = pool.spawn(|pool| pool.send(1));
        pool.0.free_slot(READER, 2);
        assert_eq!(pool.0.take_slot(8), Some(READER));
        pool.table().abandon(READER);
        pool.0.listen(READER, 5).unwrap();
        // As a child of the dead one would.
        assert_eq!(pool.look(), first.generation);
        assert_eq!(publisher.join().unwrap(), None);
        assert!(pool.table().if_free(0).unwrap().is_spent);
    });
}
