//! A follower's work as a member of a group: acknowledging, claiming, and giving back what it will not handle.
//!
//! An entry is given back by moving it to a consumer that no one is, as delivered long ago. Each
//! member's next sweep then finds it idle.
//!
//! Each change of the stream, and each new member, wakes every member. They then read regularly for a
//! while, so one that does not has gone, and its name is removed. After that, a group with nothing pending sleeps.

use std::{
    io, mem,
    time::{Duration, Instant},
};

use super::{
    options::{FollowOptions, Followed, Words, words},
    position::{Extent, Position},
    reader::{Item, Reader, Retries},
    stream_wait::IDLE_LOOK,
};
use crate::{
    Error, ErrorKind, Reply, Request, Result,
    client::{
        drivers::{Producer, Work},
        entry::{Description, id_in, items, only_stream, packed_entries, unexpected},
    },
    packed::PackedEntry,
    stream_id::StreamId,
    sys::clock::coarse_ms,
};

/// Only consumers whose names begin with this are removed when they are found gone.
const PREFIX: &str = "nearcast-";
const NO_ONE: &str = "nearcast-returned";
const DEFAULT_CLAIM_AFTER: Duration = Duration::from_secs(300);
/// Far less than the time since an entry that was given back was delivered.
const LONGEST_CLAIM_AFTER: Duration = Duration::from_secs(10 * 365 * 86_400);
/// Entries are read ahead only after this many in a row were waiting and were handled quickly, and only this far.
const QUICK_RUN: u32 = 64;
const READ_AHEAD: Duration = Duration::from_millis(2);
/// Entries that were read ahead this long ago are given back.
const STALE_MS: u64 = 100;
/// A member that has no entry, and has not read for this long while others have, is gone.
const GONE_AFTER_MS: u64 = 2 * IDLE_LOOK.as_millis() as u64;
const ALL: &str = "1000000000";

pub(super) struct Member {
    reader: Reader,
    key: Vec<u8>,
    group: Vec<u8>,
    name: Vec<u8>,
    claim_after_ms: u64,
    has_joined: bool,
    /// Set while it may have pending entries after this id that it has not been given.
    recovers_after: Option<StreamId>,
    has_stale_entries: bool,
    /// The id of the entry that is being handled.
    current: Option<StreamId>,
    /// They are acknowledged with the next command.
    handled: Vec<StreamId>,
    next_sweep_ms: u64,
    last_activity_ms: u64,
    wanted: usize,
    quick_reads: u32,
    /// When the last entries came, precisely and by the coarse clock, and how many.
    last_read: (Instant, u64, usize),
}

impl Member {
    pub fn new(
        reader: Reader,
        group: Vec<u8>,
        FollowOptions { consumer, claim_after, .. }: FollowOptions,
    ) -> Result<Self> {
        if claim_after == Some(Duration::ZERO) {
            return Err(Error::new(ErrorKind::Argument, "the time to claim after must be above zero"));
        }
        let random =
            getrandom::u64().map_err(|cause| Error::io("name the consumer", io::Error::other(cause)))?;
        let claim_after = claim_after.unwrap_or(DEFAULT_CLAIM_AFTER).min(LONGEST_CLAIM_AFTER);
        Ok(Self {
            key: reader.wait.stream.key.clone(),
            reader,
            group,
            name: consumer.unwrap_or_else(|| format!("{PREFIX}{}-{random:016x}", std::process::id()).into()),
            claim_after_ms: claim_after.as_nanos().div_ceil(1_000_000) as u64,
            has_joined: false,
            recovers_after: None,
            has_stale_entries: false,
            current: None,
            handled: Vec::new(),
            next_sweep_ms: 0,
            last_activity_ms: coarse_ms(),
            wanted: 1,
            quick_reads: 0,
            last_read: (Instant::now(), 0, 0),
        })
    }

    /// Runs commands in one transaction, after acknowledging what has been handled.
    async fn run<const N: usize>(&mut self, commands: [Words; N]) -> Result<[Reply; N]> {
        let ids = self.handled.iter().map(|id| id.text());
        let acknowledge =
            (ids.len() > 0).then(|| words!["XACK", self.key, self.group].into_iter().chain(ids).collect());
        let all = Request::transaction(acknowledge.into_iter().chain(commands).collect()).packing_entries();
        let mut replies = items(self.reader.wait.stream.client.run(all).await?)?;
        if let Some(Reply::Error(text)) = replies.iter().find(|reply| matches!(reply, Reply::Error(_))) {
            return Err(Error::response(text));
        }
        replies.drain(..replies.len().saturating_sub(N));
        self.handled.clear();
        replies.try_into().map_err(|_| unexpected())
    }

    /// Returns whether it had to make the group.
    async fn join(&mut self) -> Result<bool> {
        let Position { id, count } = self.reader.position;
        let count = count.map_or("-1".to_owned(), |count| count.to_string());
        let create =
            words!["XGROUP", "CREATE", self.key, self.group, id.text(), "MKSTREAM", "ENTRIESREAD", count];
        let is_new = match self.run([create]).await {
            Err(error) if error.message().starts_with("BUSYGROUP") => false,
            made => made.map(|_| true)?,
        };
        (self.has_joined, self.recovers_after) = (true, Some(StreamId::MIN));
        Ok(is_new)
    }

    async fn start(&mut self) -> Result<()> {
        let has_lost = self.reader.locate().await?;
        if self.join().await? && has_lost {
            self.reader.report_gap(None);
        }
        Ok(())
    }

    /// The group has been destroyed, with its pending entries and perhaps with its stream.
    async fn rejoin(&mut self) -> Result<()> {
        self.handled.clear();
        let stream = self.reader.wait.stream.describe().await?;
        self.reader.note_break(stream);
        self.join().await.map(|_| self.reader.report_gap(None))
    }

    async fn read(&mut self) -> Result<()> {
        self.adjust_reading_ahead();
        if self.has_stale_entries {
            self.give_back_own().await?;
            (self.has_stale_entries, self.next_sweep_ms) = (false, 0);
        }
        match self.recovers_after {
            Some(id) => self.recover(id).await,
            None if coarse_ms() >= self.next_sweep_ms => self.sweep().await,
            None => self.read_new().await,
        }
    }

    fn read_command(&self, id: &[u8]) -> Words {
        let Self { key, group, name, wanted, .. } = self;
        words!["XREADGROUP", "GROUP", group, name, "COUNT", wanted.to_string(), "STREAMS", key, id]
    }

    /// Reads its own pending entries. One that has been deleted has no fields.
    async fn recover(&mut self, after: StreamId) -> Result<()> {
        let [entries] = self.run([self.read_command(&after.text())]).await?;
        let mut entries = packed_entries(only_stream(entries)?)?;
        self.recovers_after = entries.last().map(|entry| entry.id);
        self.handled.extend(entries.extract_if(.., |entry| entry.place.is_empty()).map(|gone| gone.id));
        self.add_again(entries, self.handled.len());
        Ok(())
    }

    /// Reads entries that no member has had, or else waits for one.
    async fn read_new(&mut self) -> Result<()> {
        let describe = self.reader.wait.stream.description_command();
        let [groups, stream, entries] =
            self.run([words!["XINFO", "GROUPS", self.key], describe, self.read_command(b">")]).await?;
        let (entries, stream) = (packed_entries(only_stream(entries)?)?, Extent::read(Ok(stream))?);
        let mut groups = items(groups)?.into_iter().flat_map(Description::new);
        let group = groups.find(|group| group.bytes("name") == self.group).ok_or_else(unexpected)?;
        if self.reader.note_break(stream) {
            self.reader.report_gap(None);
        }
        self.reader.position =
            Position { id: group.id("last-delivered-id"), count: group.number("entries-read") };
        self.last_read = (Instant::now(), coarse_ms(), entries.len());
        let has_pending = !entries.is_empty() || group.number("pending") != Some(0);
        if has_pending {
            self.last_activity_ms = coarse_ms();
        }
        if !entries.is_empty() {
            // The member that reads past a gap reports it, and no other.
            self.reader.add_new(entries, &stream);
        } else if self.reader.ready.is_empty() {
            self.quick_reads /= 2;
            let looks_for_the_gone = coarse_ms() - self.last_activity_ms <= GONE_AFTER_MS + GONE_AFTER_MS / 4;
            let longest = if has_pending {
                Some(self.sweep_interval())
            } else {
                looks_for_the_gone.then_some(IDLE_LOOK)
            };
            if self.reader.wait.wait(stream.last_id.max(self.reader.position.id), longest).await? {
                self.last_activity_ms = coarse_ms();
            }
        }
        Ok(())
    }

    fn sweep_interval(&self) -> Duration {
        Duration::from_millis((self.claim_after_ms / 4).max(10)).min(IDLE_LOOK / 2)
    }

    /// Claims idle entries, or else removes a consumer that has gone.
    async fn sweep(&mut self) -> Result<()> {
        let (idle_ms, Self { key, group, name, .. }) = (self.claim_after_ms.to_string(), &*self);
        let claim = words!["XAUTOCLAIM", key, group, name, idle_ms];
        let look = words!["XPENDING", key, group, "IDLE", idle_ms, "-", "+", "1"];
        let [consumers, idle] = self.run([words!["XINFO", "CONSUMERS", key, group], look]).await?;
        if let Some(first) = id_in(&idle) {
            let [claimed] =
                self.run([[claim, words![first.text(), "COUNT", self.wanted.to_string()]].concat()]).await?;
            let [_, entries, deleted] = items(claimed)?.try_into().map_err(|_| unexpected())?;
            self.add_again(packed_entries(entries)?, items(deleted)?.len());
        } else if let Some(gone) = self.find_gone(items(consumers)?) {
            self.remove_consumer(&gone).await?;
        } else {
            // Half the interval, so that a sweep is due after each wait, though this clock is coarse.
            self.next_sweep_ms = coarse_ms() + self.sweep_interval().as_millis() as u64 / 2;
        }
        Ok(())
    }

    /// Adds entries that had been delivered before, after a gap for those that have been deleted since.
    fn add_again(&mut self, entries: Vec<PackedEntry>, deleted: usize) {
        if deleted > 0 {
            self.reader.report_gap(Some(deleted as u64));
        }
        self.last_read = (Instant::now(), coarse_ms(), entries.len());
        self.reader.add(entries);
    }

    fn find_gone(&self, consumers: Vec<Reply>) -> Option<Vec<u8>> {
        let is_gone = |consumer: &Description| {
            consumer.bytes("name").starts_with(PREFIX.as_bytes())
                && consumer.bytes("name") != self.name
                && consumer.number("pending") == Some(0)
                && consumer.number("idle") >= Some(GONE_AFTER_MS)
        };
        consumers.into_iter().flat_map(Description::new).find(is_gone).map(|gone| gone.bytes("name").to_vec())
    }

    fn pending_command(&self, name: &[u8]) -> Words {
        words!["XPENDING", self.key, self.group, "-", "+", ALL, name]
    }

    async fn give_back_own(&mut self) -> Result<()> {
        let [pending] = self.run([self.pending_command(&self.name)]).await?;
        self.give_back(pending).await
    }

    /// It may have been given an entry since it was found to have none, which removing it would lose.
    async fn remove_consumer(&mut self, name: &[u8]) -> Result<()> {
        let remove = words!["XGROUP", "DELCONSUMER", self.key, self.group, name];
        let [pending, _] = self.run([self.pending_command(name), remove]).await?;
        self.give_back(pending).await
    }

    /// `pending` is a reply to `XPENDING`.
    async fn give_back(&mut self, pending: Reply) -> Result<()> {
        let ids: Words = items(pending)?.iter().filter_map(id_in).map(StreamId::text).collect();
        if !ids.is_empty() {
            let claim = words!["XCLAIM", self.key, self.group, NO_ONE, "0"];
            self.run([[claim, ids, words!["TIME", "1", "FORCE", "JUSTID"]].concat()]).await?;
        }
        Ok(())
    }

    async fn leave(&mut self) -> Result<()> {
        self.give_back_own().await?;
        self.remove_consumer(&self.name.clone()).await
    }

    /// Jobs that take time are taken one by one, so that none waits behind another and each is acknowledged at once.
    fn adjust_reading_ahead(&mut self) {
        let (spent, entries) = (self.last_read.0.elapsed(), mem::take(&mut self.last_read.2));
        if entries > 0 {
            let affordable = (READ_AHEAD.as_nanos() * entries as u128 / spent.as_nanos().max(1)) as usize;
            self.quick_reads = if affordable >= 16 { self.quick_reads.saturating_add(1) } else { 0 };
            let most = affordable.min(2 * entries).min(self.reader.fitting);
            self.wanted = if self.quick_reads < QUICK_RUN { 1 } else { most };
        }
    }
}

fn is_group_gone(error: &Error) -> bool {
    error.message().starts_with("NOGROUP") || error.message() == "ERR no such key"
}

impl Producer<Item> for Member {
    fn begin(&mut self) -> Work<'_> {
        Box::pin(async {
            let mut retries = Retries::at_start();
            while let Err(error) = self.start().await {
                retries.wait_out(error).await?;
            }
            Ok(())
        })
    }

    fn fill(&mut self) -> Work<'_> {
        Box::pin(async {
            let mut retries = Retries::later();
            while self.reader.ready.is_empty() {
                let outcome = match self.read().await {
                    Err(error) if is_group_gone(&error) => self.rejoin().await,
                    outcome => outcome,
                };
                let Err(error) = outcome else {
                    retries = Retries::later();
                    continue;
                };
                // The reply that was lost may have had entries.
                self.recovers_after = Some(StreamId::MIN);
                retries.wait_out(error).await?;
            }
            Ok(())
        })
    }

    fn has_item(&self) -> bool {
        self.reader.has_item()
    }

    /// Asking for an item says that the one before has been handled.
    fn take(&mut self) -> Option<Item> {
        let has_handled = self.current.take().map(|id| self.handled.push(id)).is_some();
        if has_handled
            && self.has_item()
            && coarse_ms() - self.last_read.1 >= STALE_MS.min(self.claim_after_ms / 2)
        {
            self.reader.ready.clear();
            self.has_stale_entries = true;
        }
        let next = self.reader.take()?;
        if let Followed::Entry(entry) = &next {
            self.current = Some(entry.id);
        }
        Some(next)
    }

    fn end(&mut self) -> Work<'_> {
        Box::pin(async {
            let left = if self.has_joined { self.leave().await } else { Ok(()) };
            left.or_else(|error| if is_group_gone(&error) { Ok(()) } else { Err(error) })
        })
    }
}
