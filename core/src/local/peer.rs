//! One subscribing member, as a publisher sees it.

use std::{
    sync::{
        Arc,
        atomic::Ordering::{Acquire, Relaxed},
    },
    time::Duration,
};

use foldhash::HashSet;
use rustix::{fs::OFlags, io::Errno};

use super::{folder::MemberFile, member::Member, memory::SEGMENT_BYTES};
use crate::{
    broker::pacing::{PATIENCE_MS, PaceClock, Pressure},
    sys::{failpoint, fork::PrivateFd, pipe},
};

/// A killed subscriber is counted for at most this long, plus a clock tick.
pub(super) const PROBE_INTERVAL_MS: u64 = 40;
/// Bells of higher slots are opened for each ring, which bounds a publisher's descriptors.
const SLOTS_WITH_OPEN_BELLS: usize = 128;
const SHORTEST_WAIT: Duration = Duration::from_micros(50);
const LONGEST_WAIT: Duration = Duration::from_millis(4);

pub(super) struct Peer {
    pub slot: usize,
    pub id: u64,
    pub version: u64,
    /// What it subscribes to, by scope, to take out of the router when it goes.
    pub topics: [HashSet<Arc<[u8]>>; 3],
    next_probe_ms: u64,
    bell: Option<PrivateFd>,
    /// Its progress when this publisher began to wait for it, and when that was.
    stall: Option<(u64, u64)>,
    /// Doubles with each wait in a row, or a crowd of publishers would starve it by looking.
    next_wait: Duration,
    /// The last segment in which it was found to have room.
    pub has_room_in: u64,
}

impl Peer {
    pub fn new(slot: usize, id: u64) -> Self {
        Self {
            slot,
            id,
            version: 0,
            topics: Default::default(),
            next_probe_ms: 0,
            bell: None,
            stall: None,
            next_wait: SHORTEST_WAIT,
            has_room_in: 0,
        }
    }

    #[inline]
    pub fn is_alive(&mut self, me: &Member, now_ms: u64) -> bool {
        if now_ms < self.next_probe_ms {
            return true;
        }
        self.next_probe_ms = now_ms + PROBE_INTERVAL_MS;
        me.probe(self.slot, self.id)
    }

    #[inline]
    pub fn ring(&mut self, me: &Member) {
        me.log().member(self.slot).bell.ring(|| {
            if !self.is_in_its_slot(me) {
                return false;
            }
            let bell = self.bell.take().or_else(|| self.open(me, MemberFile::Bell));
            let has_rung = bell.as_ref().is_some_and(pipe::signal);
            self.bell = bell.filter(|_| self.slot < SLOTS_WITH_OPEN_BELLS);
            has_rung
        });
    }

    pub fn call_helper(&self, me: &Member) {
        me.log().member(self.slot).helper_bell.ring(|| {
            self.is_in_its_slot(me) && self.open(me, MemberFile::HelperBell).is_some_and(pipe::signal)
        });
    }

    /// Asked after reading a ticket: one of the slot's next member must not be cleared by a ring
    /// that goes to this one's FIFO.
    fn is_in_its_slot(&self, me: &Member) -> bool {
        me.log().occupant(self.slot) == Some(self.id)
    }

    fn open(&self, me: &Member, fifo: MemberFile) -> Option<PrivateFd> {
        let opened = me.folder.open_file(&fifo.of(self.id), OFlags::empty());
        failpoint("bell.opened");
        if matches!(opened, Err(Errno::NOENT)) {
            me.note_missing_file(self.slot, self.id);
        }
        opened.ok()
    }

    /// A quarter of the log, or less for small mailboxes: what waits in the log is past pacing, and
    /// may be drained at once. Half of the headroom is left for what an event weighs beyond its record.
    pub fn segments_it_may_hold(&self, me: &Member) -> usize {
        let headroom = me.log().member(self.slot).headroom.load(Relaxed) as usize;
        (me.log().usable_segments() / 4).min(headroom / 2 / SEGMENT_BYTES).max(2)
    }

    /// How long to wait for it to read on. `None` once it has stood still for too long.
    pub fn wait_for_progress(&mut self, me: &Member, now_ms: u64) -> Option<Duration> {
        if me.log().is_stuck(self.slot) {
            return None;
        }
        let progress = me.log().progress(self.slot);
        let (_, since_ms) =
            *self.stall.insert(self.stall.filter(|stall| stall.0 == progress).unwrap_or((progress, now_ms)));
        if now_ms.saturating_sub(since_ms) >= PATIENCE_MS {
            me.log().mark_stuck(self.slot, progress);
            return None;
        }
        let wait = self.next_wait;
        self.next_wait = LONGEST_WAIT.min(wait * 2);
        Some(wait)
    }

    /// Notes that no one is waiting for it, so that standing still with nothing to read is no stall.
    pub fn stop_waiting(&mut self) {
        self.stall = None;
        self.next_wait = SHORTEST_WAIT;
    }

    #[inline]
    pub fn paces(&self, me: &Member, now_ms: u64, channel: &[u8]) -> bool {
        let words = me.log().member(self.slot);
        let until_ms = words.pressure_until_ms.load(Acquire);
        until_ms > now_ms
            && Pressure { until_ms, channels: words.pressure_channels.load(Relaxed) }.applies(now_ms, channel)
    }

    pub fn is_owed_a_pause(&self, me: &Member) -> bool {
        PaceClock(me.log().member(self.slot).pace_clock.load(Relaxed)).must_wait()
    }

    pub fn charge(&self, me: &Member, units: u64) {
        let clock = &me.log().member(self.slot).pace_clock;
        let _ = clock.fetch_update(Relaxed, Relaxed, |clock| Some(PaceClock(clock).charged(units).0));
        failpoint("pace.charged");
    }
}
