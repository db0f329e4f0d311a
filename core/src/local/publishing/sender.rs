//! Publishes into the log: counts the recipients, waits for those that are behind, commits, rings.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{
    backpressure::{self, Attempt, PayloadPlace},
    block_writer::{BlockWriter, OwnedBlock},
    peers::Peers,
    room::block_weight,
    thinning,
    unheard::UnheardWriter,
};
use crate::{
    Publication, Result,
    broker::{SharedBroker, pacing::PROCESS_BUCKET},
    local::{
        log::{Commit, Damaged, Hint, Roll},
        members::{member::Member, side_file},
        shared::{
            layout::Position,
            record::{self, Stamp},
        },
    },
    sys::{clock, failpoint},
};

const NO_ROOM_WAIT: Duration = Duration::from_micros(200);
/// Damage is all that keeps rolls from working this often, short of a crowd of rollers.
const MAX_ROLLS: u32 = 16;

pub(crate) struct Sender {
    pub member: Arc<Member>,
    pub peers: Peers,
    hint: Hint,
    pub blocks: BlockWriter,
    /// When the arena was last found in place. See [`Arena::wait_until_all_use_it`](crate::local::members::arena::Arena).
    arena_checked_ms: u64,
    unheard: UnheardWriter,
}

/// Where a message's payload goes.
#[derive(Clone, Copy)]
pub(crate) enum Carrier<'a> {
    /// In its record.
    Log,
    /// In a block, which is to be filled once the recipients have room.
    BlockToCome,
    /// In the block that was filled then, so it waits for no recipient again.
    Filled(&'a OwnedBlock),
    Loaned(&'a OwnedBlock),
}

pub(crate) enum SendOutcome {
    /// With the number of deliveries.
    Sent(u64),
    NeedsBlock,
    NotYet(Duration),
    /// The bus has moved to another arena: rejoin, and call again.
    Moved,
}

impl Sender {
    pub fn new(member: Arc<Member>) -> Self {
        let (peers, hint, blocks, unheard) = Default::default();
        Self { member, peers, hint, blocks, arena_checked_ms: 0, unheard }
    }

    /// What a publish would return now.
    pub fn deliveries(&mut self, sharded: bool, channel: &[u8]) -> Result<u64> {
        let Self { member, peers, .. } = self;
        peers.refresh(member)?;
        peers
            .find_route(sharded, channel)
            .map(|()| peers.route.deliveries)
            .map_err(|_| member.report_damage())
    }

    /// Returns false if the bus has moved.
    #[inline(never)]
    fn check_arena(&mut self, now_ms: u64) -> bool {
        let is_current = self.member.has_current_arena();
        if is_current {
            self.arena_checked_ms = now_ms;
            // A process that only publishes has no helper to do this.
            self.member.free_space();
            self.blocks.mappings.forget_unused(self.member.pool());
        }
        is_current
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        broker: &SharedBroker,
        publication: &Publication<'_>,
        stamp: Stamp,
        carrier: Carrier<'_>,
    ) -> Result<SendOutcome> {
        let now_ms = clock::coarse_ms();
        if now_ms != self.arena_checked_ms && !self.check_arena(now_ms) {
            return Ok(SendOutcome::Moved);
        }
        let mut rolls = 0;
        loop {
            let Self { member, peers, .. } = self;
            peers.refresh(member)?;
            peers
                .find_route(publication.sharded, publication.channel)
                .map_err(|Damaged| member.report_damage())?;
            let has_died = peers.find_recipient(|peer| match peer.is_alive(member, now_ms) {
                Ok(true) => None,
                other => Some(other),
            });
            let has_died = has_died.transpose()?.is_some();
            if member.must_rejoin() {
                return Ok(SendOutcome::Moved);
            } else if has_died {
                peers.invalidate();
                continue;
            } else if peers.route.slots.is_empty() {
                add_one(&member.log().memory.counts(member.slot).unheard);
                // Key events are published whether or not anyone wants that kind.
                if mem::replace(&mut peers.route.unheard_ms, now_ms) != now_ms && stamp.is_none() {
                    self.unheard.note(
                        member.log().memory.unheard(),
                        publication.sharded,
                        publication.channel,
                        now_ms,
                    );
                }
                return Ok(SendOutcome::Sent(0));
            }
            let outcome = self.try_commit(broker, publication, stamp, carrier, now_ms, &mut rolls);
            if let Some(sent) = outcome.map_err(|Damaged| self.member.report_damage())? {
                return Ok(sent);
            }
        }
    }

    /// `None` asks for the recipients to be counted again.
    #[inline(always)]
    fn try_commit(
        &mut self,
        broker: &SharedBroker,
        publication: &Publication<'_>,
        stamp: Stamp,
        carrier: Carrier<'_>,
        now_ms: u64,
        rolls: &mut u32,
    ) -> Result<Option<SendOutcome>, Damaged> {
        let head = self.member.log().head()?;
        let Self { member, peers, hint, blocks, .. } = self;
        let place = match carrier {
            Carrier::Log => PayloadPlace::Log,
            Carrier::BlockToCome | Carrier::Filled(_) => PayloadPlace::Block,
            Carrier::Loaned(_) => PayloadPlace::Loan,
        };
        let attempt = Attempt { me: member, publication, place, head: head.sequence, now_ms };
        let wait = peers.wait_for_recipients(broker, &attempt);
        if let Some(wait) = wait.filter(|_| !matches!(carrier, Carrier::Filled(_))) {
            if !wait.pause.is_zero() {
                member.log().memory.counts(member.slot).waits.note(wait.member, wait.buckets, wait.pause);
            }
            return Ok(Some(SendOutcome::NotYet(wait.pause)));
        }
        let (log, data) = (member.log(), publication.data);
        let (epoch, opening) = (peers.route.epoch, |length, is_in_block| {
            record::opening(publication, stamp, length, is_in_block)
        });
        let stamp = stamp.map(|stamp| stamp.get().to_ne_bytes());
        let stamp = stamp.as_ref().map_or(&[][..], |stamp| stamp);
        let commit = match carrier {
            Carrier::Log if stamp.is_empty() => {
                let parts = [&opening(data.len(), false), &peers.route.envelope[..], data];
                log.append(member.slot, head, hint, epoch, &peers.route.slots, parts)?
            }
            Carrier::Log => {
                let parts = [&opening(data.len(), false), &peers.route.envelope[..], stamp, data];
                log.append(member.slot, head, hint, epoch, &peers.route.slots, parts)?
            }
            Carrier::BlockToCome => return Ok(Some(SendOutcome::NeedsBlock)),
            Carrier::Filled(block) | Carrier::Loaned(block) => {
                let table = member.pool().table;
                peers.for_each_recipient(|peer, _| {
                    let room = &mut peer.room.blocks;
                    room.credit = room.credit.saturating_sub(block_weight(block.length));
                    if !room.is_over_limit {
                        table.address(block.name, peer.slot);
                    }
                });
                failpoint("block.addressed");
                let name = record::block_data(block.name, data.len());
                let opening = opening(size_of_val(&name), true);
                let parts = [&opening[..], &peers.route.envelope, stamp, name.as_flattened()];
                let commit = log.append(member.slot, head, hint, epoch, &peers.route.slots, parts);
                if commit == Ok(Commit::Done) {
                    block.note_published(member, backpressure::channel_hash(publication), hint.place());
                    blocks.end_shortage(block.length);
                    // Only now, so that a reader that misses an old block finds the record that makes up for it.
                    peers.for_each_recipient(|peer, _| {
                        while let Some(old) = peer.room.blocks.replaced.pop() {
                            table.withdraw(old, peer.slot, member.pool().me);
                        }
                    });
                } else {
                    table.take_back(block.name)
                }
                commit?
            }
        };
        match commit {
            Commit::Done => {}
            Commit::Stale => return Ok(None),
            Commit::Sealed => {
                return Ok(self.roll(publication, head, now_ms, rolls)?.map(SendOutcome::NotYet));
            }
        }
        peers.for_each_recipient(|peer, _| {
            peer.ring(member);
            if !peer.room.pace.is_none() {
                log.memory.buckets(peer.slot).charge(peer.room.pace, data.len());
                failpoint("pace.charged");
            }
        });
        add_one(&log.memory.counts(member.slot).heard);
        #[cfg(feature = "failpoints")]
        super::later_release::after_message(member, peers, hint);
        Ok(Some(SendOutcome::Sent(peers.route.deliveries)))
    }

    /// Gives the time to wait if there is no segment to roll into.
    #[inline(never)]
    fn roll(
        &mut self,
        publication: &Publication<'_>,
        sealed: Position,
        now_ms: u64,
        rolls: &mut u32,
    ) -> Result<Option<Duration>, Damaged> {
        let (me, Peers { all, patterns, .. }) = (&*self.member, &mut self.peers);
        *rolls += 1;
        let set_aside = |slot: usize, last| {
            if let Some(Some(peer)) = all.get(slot) {
                thinning::thin_if_due(me, slot, peer.id, |sharded, name| {
                    peer.demand(patterns, sharded, name)
                });
            }
            side_file::copy_through(me, slot, last);
        };
        if me.log().roll(me.slot, sealed, set_aside)? == Roll::TryAgain {
            return Ok((*rolls >= MAX_ROLLS).then_some(NO_ROOM_WAIT));
        }
        let _ = me.probe_all();
        let holders = all.iter_mut().flatten().filter(|peer| me.log().held(peer.slot).next().is_some());
        let awaited =
            holders.filter_map(|peer| (!peer.ask_for_room(me, publication, now_ms)).then_some(peer.id));
        match awaited.last() {
            Some(id) => me.log().memory.counts(me.slot).waits.note(id, PROCESS_BUCKET, NO_ROOM_WAIT),
            // All of them are stuck now, so their segments can be taken.
            None if *rolls < MAX_ROLLS => return Ok(None),
            None => {}
        }
        Ok(Some(NO_ROOM_WAIT))
    }
}

/// The sender's lock makes this the only writer, so it needs no atomic addition.
#[inline]
fn add_one(count: &AtomicU64) {
    count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
}
