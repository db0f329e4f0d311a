//! Publishes a small payload in the log, and a large one in a block, which is created and filled with no lock held.

use std::{any::Any, hint, io, sync::Arc, thread, time::Duration};

use parking_lot::MutexGuard;

use super::{
    LocalBus,
    members::member::Member,
    pool::files::capacity_for,
    publishing::{
        block_writer::OwnedBlock,
        sender::{Carrier, SendOutcome, Sender},
    },
    shared::record::{LARGEST_IN_LOG, Stamp},
};
use crate::{
    Error, Publication, Result, Step, broker::pacing::PAUSE, limits::LONGEST_WAIT, loan::ROOM_FOR_SUFFIX,
    sys::clock,
};

const SPINS_BEFORE_YIELDING: u32 = 32;
/// How long a publish waits for space in any case, for helpers to let go of the spent blocks that they have mapped.
const SHORTEST_SHORTAGE_MS: u64 = 300;
/// A payload that fits the log gets no new block in a pool with this many, since searches would slow down.
const MOST_SMALL_BLOCKS: usize = 1024;

impl LocalBus {
    #[inline(always)]
    pub(super) fn publish(&self, publication: &Publication<'_>, stamp: Stamp) -> Result<Step<u64>> {
        match publication.data.len() < self.smallest_in_block {
            true => self.publish_in_log(publication, stamp),
            false => self.publish_in_block(publication, stamp),
        }
    }

    #[inline(always)]
    fn publish_in_log(&self, publication: &Publication<'_>, stamp: Stamp) -> Result<Step<u64>> {
        loop {
            let sent = self.sender.lock().send(&self.broker, publication, stamp, Carrier::Log)?;
            match sent {
                SendOutcome::Sent(deliveries) => return Ok(Step::Done(deliveries)),
                SendOutcome::NotYet(pause) => return Ok(Step::Wait(pause)),
                SendOutcome::Moved | SendOutcome::NeedsBlock => self.rejoin_if_replaced()?,
            }
        }
    }

    #[inline(never)]
    fn publish_in_block(&self, publication: &Publication<'_>, stamp: Stamp) -> Result<Step<u64>> {
        let loaned = publication.loan.and_then(|loan| (loan as &dyn Any).downcast_ref::<OwnedBlock>());
        let (length, mut filled, mut attempts) = (publication.data.len(), None::<OwnedBlock>, 0);
        let fits_the_log = length <= LARGEST_IN_LOG;
        let mut still_locked = None;
        loop {
            let mut sender = still_locked.take().unwrap_or_else(|| self.sender.lock());
            let is_ours = |block: &&OwnedBlock| block.belongs_to(&sender.member);
            let carrier = match (filled.as_ref().filter(is_ours), loaned.filter(is_ours)) {
                (Some(block), _) => Carrier::Filled(block),
                (_, Some(block)) if block.is_private() => Carrier::Loaned(block),
                _ => Carrier::BlockToCome,
            };
            match sender.send(&self.broker, publication, stamp, carrier)? {
                SendOutcome::Sent(deliveries) => return Ok(Step::Done(deliveries)),
                SendOutcome::NotYet(Duration::ZERO) => {
                    drop(sender);
                    attempts += 1;
                    // A reader may need this very core.
                    if attempts < SPINS_BEFORE_YIELDING { hint::spin_loop() } else { thread::yield_now() }
                }
                SendOutcome::NotYet(pause) => return Ok(Step::Wait(pause)),
                SendOutcome::Moved => {
                    drop(sender);
                    self.rejoin_if_replaced()?;
                }
                SendOutcome::NeedsBlock
                    if fits_the_log && let Some(block) = sender.reuse_block(length, true) =>
                {
                    filled.insert(block).fill(publication.data);
                    still_locked = Some(sender);
                }
                SendOutcome::NeedsBlock => match self.take_block(sender, length, fits_the_log) {
                    Ok(block) => filled.insert(block).fill(publication.data),
                    Err(_) if fits_the_log => break,
                    Err(cause) => {
                        if let Some(pause) = self.sender.lock().make_room(publication, cause)? {
                            return Ok(Step::Wait(pause));
                        }
                    }
                },
            }
        }
        self.publish_in_log(publication, stamp)
    }

    /// `None` if the pool cannot spare a block for as long as the application likes.
    pub(super) fn lend_block(&self, length: usize) -> Option<OwnedBlock> {
        let take = || self.take_block(self.sender.lock(), length + ROOM_FOR_SUFFIX, true).ok();
        let mut block = (length >= self.smallest_in_block).then(take)??;
        block.length = length;
        Some(block)
    }

    #[inline]
    fn take_block(
        &self,
        mut sender: MutexGuard<'_, Sender>,
        length: usize,
        within_budget: bool,
    ) -> io::Result<OwnedBlock> {
        if let Some(block) = sender.reuse_block(length, within_budget) {
            return Ok(block);
        }
        let member = Arc::clone(&sender.member);
        drop(sender);
        if within_budget && !has_budget_for(&member, length) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let block = OwnedBlock::create(&member, length, clock::coarse_ms())?;
        let Sender { member, blocks, .. } = &mut *self.sender.lock();
        blocks.remember(member, &block);
        Ok(block)
    }
}

fn has_budget_for(me: &Member, length: usize) -> bool {
    let (pool, capacity) = (me.pool(), capacity_for(length));
    let most = if length > LARGEST_IN_LOG { me.log().memory.max_blocks() / 2 } else { MOST_SMALL_BLOCKS };
    pool.in_use().end < most && pool.has_budget_for(capacity)
}

impl Sender {
    #[inline]
    fn reuse_block(&mut self, length: usize, within_budget: bool) -> Option<OwnedBlock> {
        let may_reuse = !within_budget || self.member.pool().has_budget_for(0);
        may_reuse.then(|| self.blocks.reuse(&self.member, length, clock::coarse_ms())).flatten()
    }

    /// After a block could not be made. Gives the time to wait before trying again, if any.
    fn make_room(&mut self, publication: &Publication<'_>, cause: io::Error) -> Result<Option<Duration>> {
        let Self { member: me, peers, blocks, .. } = self;
        let (pool, now_ms) = (me.pool(), clock::coarse_ms());
        if !me.has_current_arena() {
            return Ok(Some(PAUSE));
        }
        let waited_ms = blocks.note_shortage(publication.data.len(), now_ms);
        let is_for_space = matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        if is_for_space && Duration::from_millis(waited_ms) < LONGEST_WAIT {
            let _ = me.probe_all();
            blocks.mappings.forget_unused(pool);
            let could_fit = pool.could_hold(publication.data.len());
            let revoke_one = || pool.in_use().rev().any(|index| pool.table.revoke(index, pool.me));
            if could_fit && (pool.remove_unused(0) || revoke_one()) {
                return Ok(None);
            }
            let mut is_any_on_its_way = pool.in_use().any(|index| pool.table.owner(index).is_some());
            for peer in peers.all.iter_mut().flatten() {
                // It may have a spent block mapped, or one to read.
                peer.call_helper(me);
                if pool.in_use().any(|index| pool.table.is_addressed(index, peer.slot)) {
                    peer.ask_for_room(me, publication, now_ms);
                    is_any_on_its_way = true;
                }
            }
            if could_fit && is_any_on_its_way || waited_ms < SHORTEST_SHORTAGE_MS {
                return Ok(Some(PAUSE));
            }
        }
        blocks.end_shortage(usize::MAX);
        let action = format!("make room for a payload of {} bytes in", publication.data.len());
        Err(Error::file(&action, &me.folder.path, cause))
    }
}
