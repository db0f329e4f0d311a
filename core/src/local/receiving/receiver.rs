//! The subscribing side of a member: its subscription file, its bells and its place in the log.

use std::{
    io,
    sync::{
        Arc,
        atomic::Ordering::{Relaxed, Release},
    },
};

use super::{
    block_reader,
    drain::{Drain, DrainMode, Versions},
};
use crate::{
    Result, Scope,
    broker::{Broker, Change, MailboxId, PacingReport, SharedBroker, Uncounted, pacing::BucketSet},
    bus::{Bell, Pull},
    local::{
        log::Damaged,
        members::{
            folder::MemberFile,
            member::Member,
            subscriber_watch::{self, SubscriberWatch},
            subscription_file::{self, SubscriptionFile},
            subscription_table::{HashedName, SubscriptionTable, entry_bytes},
        },
        pool::files::IDLE_MS,
        publishing::backpressure::{PACES_NO_ONE, SEVERAL_SEGMENTS},
        shared::{layout::BlockUse, memory::SEGMENT_BYTES},
        store::watch::AwaitedKeys,
    },
    sys::{Doorbell, clock, failpoint},
};

pub(crate) struct Receiver {
    pub member: Arc<Member>,
    pub bell: Arc<Bell>,
    doorbell: Arc<Doorbell>,
    pub helper_bell: Arc<Doorbell>,
    file: SubscriptionFile,
    /// Set when there was no space to record an unsubscribe, so that publishers count too many.
    is_file_behind: bool,
    pub drain: Drain,
    pub watch: SubscriberWatch,
    pub keys: AwaitedKeys,
}

/// Where publishers read how this member paces them.
struct SharedPacing(Arc<Member>, Arc<SubscriptionTable>);

impl PacingReport for SharedPacing {
    fn set_until(&self, until_ms: u64) {
        self.0.log().member(self.0.slot).paces_until_ms.store(until_ms, Release);
    }

    fn set_buckets(&self, scope: Scope, name: &[u8], buckets: BucketSet) {
        if let Ok(Some(entry)) = self.1.find(HashedName::new(scope, name), None) {
            entry.set_buckets(buckets);
            failpoint("pace.marked");
        }
    }
}

impl Receiver {
    /// Starts to listen, with the subscriptions that the broker has.
    pub fn start(member: Arc<Member>, broker: &SharedBroker) -> Result<Self> {
        let (folder, log, id) = (&member.folder, member.log(), member.id);
        member.arena.wait_until_all_use_it();
        let doorbell = Arc::new(folder.create_doorbell(&MemberFile::Bell.of(id))?);
        let bell = Arc::new(Bell::new(doorbell.clone())?);
        let helper_bell = Arc::new(folder.create_doorbell(&MemberFile::HelperBell.of(id))?);
        let snapshot = subscription_file::snapshot(&broker.lock());
        // A random base, so that records for this slot's last member name none of this one's versions.
        let file = SubscriptionFile::write(folder, id, id >> 12, &snapshot, 0)?;
        broker.lock().report_pacing_to(SharedPacing(member.clone(), file.table.clone()));
        share_limits(&member, broker);
        let words = log.member(member.slot);
        words.empty_version.store(if snapshot.is_empty() { file.version } else { 0 }, Relaxed);
        words.bell.arm(|| {});
        words.helper_bell.arm(|| {});
        let keys = AwaitedKeys::start(&member, broker);
        member.pool().table.abandon(member.slot);
        let cursor = log.listen(member.slot, file.version).map_err(|Damaged| member.report_damage())?;
        // Any damage shows again at the first read.
        let _ = log.announce(member.slot, file.version);
        if !snapshot.is_empty() {
            subscriber_watch::call_waiters(&member, u64::MAX);
        }
        let (drain, watch) = (Drain::new(cursor), SubscriberWatch::default());
        Ok(Self { member, bell, doorbell, helper_bell, file, is_file_behind: false, drain, watch, keys })
    }

    /// The oldest segment that has not been read to its end.
    fn sequence(&self) -> u64 {
        self.drain.cursor.sequence
    }

    #[inline]
    pub fn is_caught_up(&self) -> bool {
        self.member.log().is_caught_up(self.member.slot, &self.drain.cursor)
    }

    /// Returns whether there was anything to pull.
    #[inline]
    pub fn pull(&mut self, broker: &SharedBroker, how_much: Pull) -> Result<bool> {
        self.keys.wake_signalled(&self.member, broker);
        if self.is_caught_up() {
            return Ok(false);
        }
        let before = self.member.log().progress(self.member.slot);
        self.pull_versions(broker, how_much, &Versions { routed: self.file.version, other: None })
            .map_err(|Damaged| self.member.report_damage())?;
        Ok(self.member.log().progress(self.member.slot) != before || self.drain.has_copies())
    }

    fn pull_versions(
        &mut self,
        broker: &SharedBroker,
        how_much: Pull,
        versions: &Versions<'_>,
    ) -> Result<(), Damaged> {
        // Without an end, a flood would keep the caller here for good.
        let last = self.member.log().head()?.sequence;
        let mut locked = broker.lock();
        loop {
            if matches!(how_much, Pull::For(mailbox) if locked.is_readable(mailbox)) {
                return Ok(());
            }
            let is_caught_up = self.drain.batch(&self.member, &mut locked, versions, DrainMode::Plain)?;
            if is_caught_up || self.sequence() > last || matches!(how_much, Pull::OneBatch) {
                return Ok(());
            }
            if !matches!(how_much, Pull::For(mailbox) if locked.is_readable(mailbox)) {
                drop(locked);
                locked = broker.lock_fairly();
            }
        }
    }

    /// One batch, which ends early rather than swamp a reader. Says whether the member has caught up.
    pub fn pull_paced(&mut self, broker: &SharedBroker) -> Result<bool> {
        let versions = Versions { routed: self.file.version, other: None };
        let drained = self.drain.batch(&self.member, &mut broker.lock_fairly(), &versions, DrainMode::Paced);
        drained.map_err(|Damaged| self.member.report_damage())
    }

    pub fn reset_bell(&mut self, broker: &SharedBroker) -> Result<()> {
        self.member.log().member(self.member.slot).bell.arm(|| _ = self.doorbell.clear());
        self.pull(broker, Pull::Everything).map(drop)
    }

    /// Each message reaches exactly the subscriptions that its publisher counted, on whichever
    /// side of the change it falls.
    pub fn change(&mut self, broker: &SharedBroker, change: &Change) -> Result<()> {
        // Damage does not stop a change: the bus starts afresh with the broker's subscriptions.
        let _ = self.pull(broker, Pull::Everything);
        let bytes = change.names.iter().map(|name| entry_bytes(name)).sum();
        let has_room = if self.file.has_room_for(bytes) { Ok(()) } else { self.rewrite_file(broker, bytes) };
        let old = self.file.version;
        if let Err(error) = has_room.and_then(|()| self.append(change)) {
            if change.subscribing {
                return Err(error);
            }
            self.is_file_behind = true;
        }
        let new = self.file.version;
        if new == old {
            broker.lock().apply(change);
            return Ok(());
        }
        if change.subscribing {
            let (words, broker) = (self.member.log().member(self.member.slot), broker.lock());
            words.headroom.fetch_min(headroom(&broker, Some(change.mailbox)), Relaxed);
            words.copy_limit.fetch_max(copy_limit(&broker, Some(change.mailbox)), Relaxed);
            words.thinned_length.fetch_max(broker.keeps_latest(Some(change.mailbox)).into(), Relaxed);
        }
        // Announced before it is confirmed: whoever reads the confirmation may prompt a publish.
        self.announce();
        if change.subscribing && change.scope == Scope::Channel {
            let bits = change.names.iter().fold(0, |bits, name| bits | subscriber_watch::channel_bit(name));
            subscriber_watch::call_waiters(&self.member, bits);
        }
        let uncounted = Uncounted::new(change);
        if change.subscribing {
            broker.lock().apply(change);
            self.settle(broker, new, old, Some(&uncounted));
        } else {
            self.settle(broker, old, new, Some(&uncounted));
            broker.lock().apply(change);
        }
        self.share_demands(&mut broker.lock(), change);
        failpoint("change.settled");
        if self.file.is_bloated() {
            let _ = self.rewrite_file(broker, 0);
        }
        Ok(())
    }

    fn share_demands(&self, broker: &mut Broker, change: &Change) {
        if !broker.has_had_unpaced_mailbox() {
            return;
        }
        for name in &change.names {
            if let Ok(Some(entry)) = self.file.table.find(HashedName::new(change.scope, name), None) {
                entry.set_demand(broker.demand(change.scope, name));
            }
        }
    }

    fn append(&mut self, change: &Change) -> Result<()> {
        self.file.append(change).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => self.member.report_damage(),
            _ => self.member.folder.error("write", &MemberFile::Subscriptions.of(self.member.id), cause),
        })
    }

    fn announce(&self) {
        if self.member.log().announce(self.member.slot, self.file.version).is_err() {
            self.member.report_damage();
        }
    }

    /// Reads past the last record that can name the older of two versions.
    fn settle(&mut self, broker: &SharedBroker, routed: u64, other: u64, uncounted: Option<&Uncounted<'_>>) {
        let versions = Versions { routed, other: Some((other, uncounted)) };
        if self.pull_versions(broker, Pull::Everything, &versions).is_err() {
            self.member.report_damage();
        }
    }

    /// Leaves room for `more` bytes. If there is no space, the old file stays, and a later call tries again.
    fn rewrite_file(&mut self, broker: &SharedBroker, more: usize) -> Result<()> {
        let (old, base) = (self.file.version, self.file.table.next_base());
        let snapshot = subscription_file::snapshot(&broker.lock());
        self.file = SubscriptionFile::write(&self.member.folder, self.member.id, base, &snapshot, more)?;
        self.is_file_behind = false;
        broker.lock().report_pacing_to(SharedPacing(self.member.clone(), self.file.table.clone()));
        self.announce();
        self.settle(broker, self.file.version, old, None);
        Ok(())
    }

    /// Repairs and frees what failures and departures leave behind.
    pub fn tidy(&mut self, broker: &SharedBroker) {
        if self.is_file_behind {
            let _ = self.rewrite_file(broker, 0);
        }
        share_limits(&self.member, broker);
        self.drain.traffic_counter.take_if(|traffic_counter| traffic_counter.is_abandoned());
        self.member.free_space();
    }

    /// Rises by one for each segment's worth that has been read.
    pub fn segments_read(&self) -> u64 {
        self.sequence() + self.drain.blocks.bytes_read / SEGMENT_BYTES as u64
    }

    /// Whether publishers would call the helper.
    pub fn is_behind(&self) -> bool {
        self.member.log().held(self.member.slot).count() >= SEVERAL_SEGMENTS
            || self.drain.has_copies()
            || block_reader::addressed_bytes(&self.member) >= SEVERAL_SEGMENTS * SEGMENT_BYTES
    }

    /// Lets go of the blocks whose records were overrun or never committed, and of those that are gone.
    pub fn release_lost_blocks(&mut self, broker: &SharedBroker) {
        let me = self.member.clone();
        let (table, now_ms) = (me.pool().table, clock::coarse_ms());
        self.drain.blocks.mappings.forget_unused(me.pool());
        let awaited: Vec<_> = table.awaited_by(me.slot).collect();
        let is_old = |block: &BlockUse| me.pool().idle_ms(block.index, now_ms) >= IDLE_MS;
        // In a flood the log is never empty.
        if self.is_caught_up() || awaited.iter().any(is_old) && self.pull(broker, Pull::Everything).is_ok() {
            for block in awaited.into_iter().filter(|&block| table.keep(block, me.slot)) {
                table.release(block.index, me.slot);
            }
        }
    }
}

fn share_limits(member: &Member, broker: &SharedBroker) {
    let (words, broker) = (member.log().member(member.slot), broker.lock());
    words.headroom.store(headroom(&broker, None), Relaxed);
    words.copy_limit.store(copy_limit(&broker, None), Relaxed);
    words.thinned_length.store(broker.keeps_latest(None).into(), Relaxed);
}

fn headroom(broker: &Broker, only: Option<MailboxId>) -> u64 {
    broker.headroom(only).map_or(PACES_NO_ONE, |bytes| bytes as u64)
}

fn copy_limit(broker: &Broker, only: Option<MailboxId>) -> u64 {
    // The newest message of each channel is kept at any mailbox limit, so it needs room here too.
    let least = if broker.keeps_latest(only) { broker.memory_limit() / 8 } else { 0 };
    broker.largest_limit(only).max(least) as u64
}
