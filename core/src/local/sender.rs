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
    block_writer::{BlockWriter, OwnedBlock},
    layout::Position,
    log::{Commit, Damaged, Hint, Roll},
    member::Member,
    peers::{self, Peers},
    record, side_file,
    unheard::UnheardWriter,
};
use crate::{
    Publication, Result,
    broker::{
        SharedBroker,
        pacing::{self, OwnPublish, Pace},
    },
    sys::{clock, failpoint},
};

const NO_ROOM_WAIT: Duration = Duration::from_micros(200);
/// Damage is all that keeps rolls from working this often, short of a crowd of rollers.
const MAX_ROLLS: u32 = 16;
/// This many payloads of middling size within a tick of the coarse clock are a stream.
const STREAM_LENGTH: u32 = 16;

pub(super) struct Sender {
    pub member: Arc<Member>,
    pub peers: Peers,
    hint: Hint,
    pub blocks: BlockWriter,
    /// The tick of the last payload of middling size, and how many have come without a pause.
    stream: (u64, u32),
    /// When the arena was last found in place. See [`Arena::wait_until_all_use_it`](super::arena::Arena).
    arena_checked_ms: u64,
    unheard: UnheardWriter,
}

/// Where a message's payload goes.
#[derive(Clone, Copy)]
pub(super) enum Carrier<'a> {
    /// In its record.
    Log,
    /// In a block, which is to be filled once the recipients have room.
    BlockToCome,
    /// In the block that was filled then, so it waits for no recipient again.
    Filled(&'a OwnedBlock),
    Loaned(&'a OwnedBlock),
}

pub(super) enum SendOutcome {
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
        Self { member, peers, hint, blocks, stream: (0, 0), arena_checked_ms: 0, unheard }
    }

    /// Counts a payload of middling size, and says whether many have come just before it.
    pub fn is_in_a_stream(&mut self) -> bool {
        let (now_ms, (last_ms, length)) = (clock::coarse_ms(), self.stream);
        let follows = now_ms == last_ms || length >= STREAM_LENGTH && now_ms - last_ms <= 20;
        self.stream = (now_ms, if follows { length.saturating_add(1) } else { 1 });
        self.stream.1 > STREAM_LENGTH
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

    /// After [`SendOutcome::NeedsBlock`]. A reader that copies a payload out gets it faster from the log, and a
    /// side file keeps it for a paused member more cheaply than a block does.
    pub fn has_recipient_better_served_by_log(&mut self) -> bool {
        let log = self.member.log();
        let copies_out = |slot| log.member(slot).copies_out.load(Relaxed) != 0;
        self.peers
            .find_recipient(|peer| (peer.blocks.is_stuck || copies_out(peer.slot)).then_some(()))
            .is_some()
    }

    /// Returns false if the bus has moved.
    #[inline(never)]
    fn check_arena(&mut self, now_ms: u64) -> bool {
        let is_current = self.member.has_current_arena();
        if is_current {
            self.arena_checked_ms = now_ms;
        }
        // A process that only publishes has no helper to do this.
        if is_current && !self.blocks.mappings.is_empty() {
            self.member.tidy_pool();
            self.blocks.mappings.forget_unused(self.member.pool());
        }
        is_current
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        broker: &SharedBroker,
        publication: &mut Publication<'_>,
        carrier: Carrier<'_>,
    ) -> Result<SendOutcome> {
        let now_ms = clock::coarse_ms();
        if now_ms != self.arena_checked_ms && !self.check_arena(now_ms) {
            return Ok(SendOutcome::Moved);
        }
        let mut rolls = 0;
        loop {
            let Self { member, peers, .. } = self;
            let epoch = peers.refresh(member)?;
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
                if mem::replace(&mut peers.route.unheard_ms, now_ms) != now_ms && publication.stamp.is_none()
                {
                    self.unheard.note(
                        member.log().memory.unheard(),
                        publication.sharded,
                        publication.channel,
                        now_ms,
                    );
                }
                return Ok(SendOutcome::Sent(0));
            }
            let outcome = self.try_commit(broker, publication, carrier, epoch, now_ms, &mut rolls);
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
        publication: &mut Publication<'_>,
        carrier: Carrier<'_>,
        epoch: u64,
        now_ms: u64,
        rolls: &mut u32,
    ) -> Result<Option<SendOutcome>, Damaged> {
        let head = self.member.log().head()?;
        let (is_paced, pause) = self.wait_for_recipients(broker, publication, carrier, head, now_ms);
        if let Some(pause) = pause.filter(|_| !matches!(carrier, Carrier::Filled(_))) {
            return Ok(Some(SendOutcome::NotYet(pause)));
        }
        let Self { member, peers, hint, .. } = self;
        let (log, data) = (member.log(), publication.data);
        let stamp = publication.stamp.map(|stamp| stamp.get().to_ne_bytes());
        let stamp = stamp.as_ref().map_or(&[][..], |stamp| stamp);
        let commit = match carrier {
            Carrier::Log if stamp.is_empty() => {
                let parts =
                    [&record::opening(publication, data.len(), false), &peers.route.envelope[..], data];
                log.append(member.slot, head, hint, epoch, &peers.route.slots, parts)?
            }
            Carrier::Log => {
                let parts = [
                    &record::opening(publication, data.len(), false),
                    &peers.route.envelope[..],
                    stamp,
                    data,
                ];
                log.append(member.slot, head, hint, epoch, &peers.route.slots, parts)?
            }
            Carrier::BlockToCome => return Ok(Some(SendOutcome::NeedsBlock)),
            Carrier::Filled(block) | Carrier::Loaned(block) => {
                let table = member.pool().table;
                peers.for_each_recipient(|peer, _| {
                    peer.blocks.note_sent(block.length);
                    if !peer.blocks.is_over_limit {
                        table.address(block.name, peer.slot);
                    }
                });
                failpoint("block.addressed");
                let name = record::block_data(block.name, block.length);
                let opening = record::opening(publication, size_of_val(&name), true);
                let parts = [&opening[..], &peers.route.envelope, stamp, name.as_flattened()];
                let commit = log.append(member.slot, head, hint, epoch, &peers.route.slots, parts);
                if commit == Ok(Commit::Done) {
                    block.note_published()
                } else {
                    table.take_back(block.name)
                }
                commit?
            }
        };
        match commit {
            Commit::Done => {}
            Commit::Stale => return Ok(None),
            Commit::Sealed => return Ok(self.roll(head, now_ms, rolls)?.map(SendOutcome::NotYet)),
        }
        peers.for_each_recipient(|peer, _| {
            peer.ring(member);
            if is_paced && peer.pace.charged != 0 {
                peer.charge(member, data.len());
            }
        });
        add_one(&log.memory.counts(member.slot).heard);
        Ok(Some(SendOutcome::Sent(peers.route.deliveries)))
    }

    /// Says whether any recipient paces this message, and how long to wait for those that are behind.
    #[inline(always)]
    fn wait_for_recipients(
        &mut self,
        broker: &SharedBroker,
        publication: &Publication<'_>,
        carrier: Carrier<'_>,
        head: Position,
        now_ms: u64,
    ) -> (bool, Option<Duration>) {
        let me = &*self.member;
        let mut is_paced = false;
        let mut pause = None;
        // On past the first that is behind, so that several who freeze together cost one wait.
        self.peers.for_each_recipient(|peer, patterns| {
            peer.pace = Pace::default();
            if publication.paced && peer.paces(me, now_ms) {
                let Publication { sharded, channel, data, blocks, .. } = *publication;
                let own = OwnPublish { payload: data.len(), blocks };
                is_paced = true;
                peer.pace = match peer.slot == me.slot {
                    true => broker.lock().pace(sharded, channel, Some(own)),
                    false => Pace::of(peers::clocks_of(peer, patterns, sharded, channel)),
                };
                if peer.must_pause(me) {
                    pause = pause.max(Some(pacing::PAUSE));
                    return;
                }
            }
            // Its log moves only as fast as this very thread reads, so waiting for room would stop both.
            let is_read_here = peer.pace.charged != 0 && peer.pace.awaited == 0;
            if peer.has_room_in != head.sequence && !is_read_here {
                pause = pause.max(peer.wait_for_room(me, head.sequence, now_ms));
            }
            if !matches!(carrier, Carrier::Log) {
                let is_loaned = matches!(carrier, Carrier::Loaned(_));
                pause = pause.max(peer.wait_for_block_room(me, is_loaned, is_read_here, now_ms));
            }
        });
        (is_paced, pause)
    }

    /// Gives the time to wait if there is no segment to roll into.
    #[inline(never)]
    fn roll(&mut self, sealed: Position, now_ms: u64, rolls: &mut u32) -> Result<Option<Duration>, Damaged> {
        let me = &*self.member;
        *rolls += 1;
        if me.log().roll(me.slot, sealed, |slot, last| side_file::copy_through(me, slot, last))?
            == Roll::TryAgain
        {
            return Ok((*rolls >= MAX_ROLLS).then_some(NO_ROOM_WAIT));
        }
        let _ = me.probe_all();
        for peer in
            self.peers.all.iter_mut().flatten().filter(|peer| me.log().held(peer.slot).next().is_some())
        {
            peer.call_helper(me);
            peer.wait_for_progress(me, now_ms);
        }
        Ok(Some(NO_ROOM_WAIT))
    }
}

/// The sender's lock makes this the only writer, so it needs no atomic addition.
#[inline]
fn add_one(count: &AtomicU64) {
    count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
}
