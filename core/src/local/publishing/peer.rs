//! One subscribing member, as a publisher sees it.

use std::{error::Error as _, io};

use super::room::Room;
use crate::{
    Result, Scope,
    broker::{Demand, Router, pacing::BucketSet},
    local::members::{
        folder::MemberFile,
        member::Member,
        subscription_table::{HashedName, SubscriptionTable, TableEntry},
    },
    sys::{Doorbell, failpoint},
};

/// A killed subscriber is counted for at most this long, plus a clock tick.
const PROBE_INTERVAL_MS: u64 = 40;
/// Bells of higher slots are opened for each ring, which bounds a publisher's descriptors.
const SLOTS_WITH_OPEN_BELLS: usize = 128;

pub(crate) struct Peer {
    pub slot: usize,
    pub id: u64,
    pub version: u64,
    pub table: SubscriptionTable,
    next_probe_ms: u64,
    pub bell: Option<Doorbell>,
    pub room: Room,
}

impl Peer {
    pub fn new(slot: usize, id: u64, table: SubscriptionTable) -> Self {
        Self { slot, id, version: table.base, table, next_probe_ms: 0, bell: None, room: Room::default() }
    }

    /// Fails if this process can no longer open the peer's files, and so could not wake it.
    #[inline]
    pub fn is_alive(&mut self, me: &Member, now_ms: u64) -> Result<bool> {
        if now_ms < self.next_probe_ms { Ok(true) } else { self.probe(me, now_ms) }
    }

    #[inline(never)]
    fn probe(&mut self, me: &Member, now_ms: u64) -> Result<bool> {
        let is_alive = me.probe(self.slot, self.id).or_else(|error| {
            // A lack of descriptors passes, and meanwhile a bell that is open still rings.
            let cause = error.source().and_then(|cause| cause.downcast_ref()).map(io::Error::kind);
            if self.bell.is_some() && cause != Some(io::ErrorKind::PermissionDenied) {
                Ok(true)
            } else {
                Err(error)
            }
        })?;
        self.next_probe_ms = now_ms + PROBE_INTERVAL_MS;
        Ok(is_alive)
    }

    #[inline]
    pub fn ring(&mut self, me: &Member) {
        me.log().member(self.slot).bell.ring(|| {
            if !self.is_in_its_slot(me) {
                return false;
            }
            if self.bell.is_none() && self.slot < SLOTS_WITH_OPEN_BELLS {
                self.bell = me.folder.open_doorbell(&MemberFile::Bell.of(self.id)).ok();
                failpoint("bell.opened");
            }
            self.bell.as_ref().map_or_else(|| self.ring_by_name(me, MemberFile::Bell), Doorbell::ring)
        });
    }

    pub fn call_helper(&self, me: &Member) {
        let ticket = &me.log().member(self.slot).helper_bell;
        ticket.ring(|| self.is_in_its_slot(me) && self.ring_by_name(me, MemberFile::HelperBell));
    }

    /// Asked after reading a ticket: one of the slot's next member must not be cleared by a ring
    /// that goes to this one's FIFO.
    fn is_in_its_slot(&self, me: &Member) -> bool {
        me.log().occupant(self.slot) == Some(self.id)
    }

    fn ring_by_name(&self, me: &Member, bell: MemberFile) -> bool {
        let rung = me.folder.ring(&bell.of(self.id), 0);
        if rung.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound) {
            me.note_missing_file(self.slot, self.id);
        }
        rung.unwrap_or(false)
    }

    /// What its subscribers to a channel ask of publishers.
    pub fn demand(&self, patterns: &mut Router, sharded: bool, channel: &[u8]) -> Demand {
        let mut most = None;
        self.for_each_match(patterns, sharded, channel, |entry| most = most.max(Some(entry.demand())));
        most.unwrap_or(Demand::Paced)
    }

    /// The buckets of its paced mailboxes that a message would reach.
    pub fn buckets(&self, patterns: &mut Router, sharded: bool, channel: &[u8]) -> BucketSet {
        let mut all = 0;
        self.for_each_match(patterns, sharded, channel, |entry| all |= entry.buckets());
        all
    }

    /// Visits the subscriptions that a message would reach. Damage shows elsewhere.
    fn for_each_match(
        &self,
        patterns: &mut Router,
        sharded: bool,
        channel: &[u8],
        mut visit: impl FnMut(TableEntry<'_>),
    ) {
        let mut look_up = |topic: HashedName<'_>| match self.table.find(topic, None) {
            Ok(Some(entry)) if entry.subscriptions() > 0 => visit(entry),
            _ => {}
        };
        look_up(HashedName::of_channel(sharded, channel));
        patterns.route(sharded, channel, |pattern, _| {
            pattern.inspect(|pattern| look_up(HashedName::new(Scope::Pattern, pattern)));
        });
    }
}
