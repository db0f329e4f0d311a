//! A follower's work as a member of a group: acknowledging, claiming, and giving back what it will not handle.
//!
//! An entry is given back by moving it to a consumer that no one is, as delivered long ago. Each
//! member's next sweep then finds it idle.

use std::{
    collections::VecDeque,
    io, mem,
    time::{Duration, Instant},
};

use super::{
    options::{FollowOptions, Followed, words},
    position::{Extent, Position},
};
use crate::{
    Error, ErrorKind, Reply, Result,
    client::entry::{Description, id_in, items, only_stream, packed_entries, unexpected},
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
const LONGEST_SWEEP_INTERVAL_MS: u64 = 1_000;
/// Entries are read ahead only after this many in a row were waiting and were handled quickly, and only this far.
const QUICK_RUN: u32 = 64;
const READ_AHEAD: Duration = Duration::from_millis(2);
/// Entries that were read ahead this long ago are given back.
const STALE_MS: u64 = 100;
const ALL: &str = "1000000000";

/// What the next transaction does, after any acknowledgements.
pub(super) enum NextStep {
    Join,
    /// Reads its own pending entries after this id.
    Recover(StreamId),
    Read,
    /// Looks for idle entries, and for consumers that are gone.
    Sweep,
    Claim(StreamId),
    ListOwn,
    /// Gives entries back, and then removes a consumer if one is named.
    GiveBack {
        ids: Vec<Vec<u8>>,
        removes: Option<Vec<u8>>,
    },
    Nothing,
}

pub(super) enum Outcome {
    Nothing,
    /// Entries that had been delivered before, and how many such had been deleted.
    Again {
        entries: Vec<PackedEntry>,
        lost: u64,
    },
    New {
        entries: Vec<PackedEntry>,
        stream: Extent,
        from: Position,
    },
}

pub(super) struct Member {
    key: Vec<u8>,
    group: Vec<u8>,
    name: Vec<u8>,
    claim_after_ms: u64,
    pub next_step: NextStep,
    has_joined: bool,
    is_leaving: bool,
    /// The id of the entry that is being handled.
    current: Option<StreamId>,
    handled: Vec<StreamId>,
    next_sweep_ms: u64,
    wanted: usize,
    quick_reads: u32,
    /// When the last entries came, precisely and by the coarse clock, and how many.
    last_read: (Instant, u64, usize),
}

impl Member {
    /// `None` if the options name no group.
    pub fn new(
        key: &[u8],
        FollowOptions { group, consumer, claim_after, .. }: FollowOptions,
    ) -> Result<Option<Self>> {
        let refuse = |text: &str| Err(Error::new(ErrorKind::Argument, text));
        let Some(group) = group else {
            let has_options = consumer.is_some() || claim_after.is_some();
            return if has_options {
                refuse("a consumer's name and a time to claim after need a group")
            } else {
                Ok(None)
            };
        };
        if claim_after == Some(Duration::ZERO) {
            return refuse("the time to claim after must be above zero");
        }
        let random =
            getrandom::u64().map_err(|cause| Error::io("name the consumer", io::Error::other(cause)))?;
        let claim_after = claim_after.unwrap_or(DEFAULT_CLAIM_AFTER).min(LONGEST_CLAIM_AFTER);
        Ok(Some(Self {
            key: key.to_vec(),
            group,
            name: consumer.unwrap_or_else(|| format!("{PREFIX}{}-{random:016x}", std::process::id()).into()),
            claim_after_ms: claim_after.as_nanos().div_ceil(1_000_000) as u64,
            next_step: NextStep::Join,
            has_joined: false,
            is_leaving: false,
            current: None,
            handled: Vec::new(),
            next_sweep_ms: 0,
            wanted: 1,
            quick_reads: 0,
            last_read: (Instant::now(), 0, 0),
        }))
    }

    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    pub fn leave(&mut self) {
        (self.is_leaving, self.next_step) =
            (true, if self.has_joined { NextStep::ListOwn } else { NextStep::Nothing });
    }

    pub fn has_left(&self) -> bool {
        matches!(self.next_step, NextStep::Nothing)
    }

    fn sweep_interval_ms(&self) -> u64 {
        (self.claim_after_ms / 4).clamp(10, LONGEST_SWEEP_INTERVAL_MS)
    }

    pub fn ms_until_sweep(&self) -> u64 {
        self.next_sweep_ms.saturating_sub(coarse_ms()) + 10
    }

    #[inline]
    pub fn take(&mut self, ready: &mut VecDeque<Followed<PackedEntry>>) -> Option<Followed<PackedEntry>> {
        let has_handled = self.current.take().map(|id| self.handled.push(id)).is_some();
        if has_handled
            && !ready.is_empty()
            && coarse_ms() - self.last_read.1 >= STALE_MS.min(self.claim_after_ms / 2)
        {
            ready.clear();
            self.next_step = NextStep::ListOwn;
        }
        let next = ready.pop_front()?;
        if let Followed::Entry(entry) = &next {
            self.current = Some(entry.id);
        }
        Some(next)
    }

    /// Jobs that take time are taken one by one, so that none waits behind another and each is acknowledged at once.
    fn adjust_reading_ahead(&mut self, fitting: usize) {
        let (spent, entries) = (self.last_read.0.elapsed(), mem::take(&mut self.last_read.2));
        if entries > 0 {
            let affordable = (READ_AHEAD.as_nanos() * entries as u128 / spent.as_nanos().max(1)) as usize;
            self.quick_reads = if affordable >= 16 { self.quick_reads.saturating_add(1) } else { 0 };
            self.wanted =
                if self.quick_reads < QUICK_RUN { 1 } else { affordable.min(2 * entries).min(fitting) };
        }
    }

    pub fn commands(
        &mut self,
        position: Position,
        fitting: usize,
        describe: Vec<Vec<u8>>,
    ) -> Vec<Vec<Vec<u8>>> {
        self.adjust_reading_ahead(fitting);
        if matches!(self.next_step, NextStep::Read) && coarse_ms() >= self.next_sweep_ms {
            self.next_step = NextStep::Sweep;
        }
        let Self { key, group, name, handled, .. } = &*self;
        let (count, idle_ms) = (self.wanted.to_string(), self.claim_after_ms.to_string());
        let read = |id: &[u8]| words!["XREADGROUP", "GROUP", group, name, "COUNT", count, "STREAMS", key, id];
        let pending_of = |name: &[u8]| words!["XPENDING", key, group, "-", "+", ALL, name];
        let mut commands = Vec::from_iter((!handled.is_empty()).then(|| {
            words!["XACK", key, group].into_iter().chain(handled.iter().map(|id| id.text())).collect()
        }));
        match &self.next_step {
            NextStep::Join => {
                let count = position.count.map_or("-1".to_owned(), |count| count.to_string());
                commands.push(words![
                    "XGROUP",
                    "CREATE",
                    key,
                    group,
                    position.id.text(),
                    "MKSTREAM",
                    "ENTRIESREAD",
                    count
                ]);
            }
            NextStep::Recover(id) => commands.push(read(&id.text())),
            NextStep::Read => commands.extend([words!["XINFO", "GROUPS", key], describe, read(b">")]),
            NextStep::Sweep => commands.extend([
                words!["XINFO", "CONSUMERS", key, group],
                words!["XPENDING", key, group, "IDLE", idle_ms, "-", "+", "1"],
            ]),
            NextStep::Claim(id) => {
                commands.push(words!["XAUTOCLAIM", key, group, name, idle_ms, id.text(), "COUNT", count])
            }
            NextStep::ListOwn | NextStep::Nothing => commands.push(pending_of(name)),
            NextStep::GiveBack { ids, removes } => {
                if !ids.is_empty() {
                    let claim = words!["XCLAIM", key, group, NO_ONE, "0"];
                    commands.push([claim, ids.clone(), words!["TIME", "1", "FORCE", "JUSTID"]].concat());
                }
                // It may have been given an entry since it was found to have none, which removing it would lose.
                commands.extend(
                    removes.iter().flat_map(|gone| {
                        [pending_of(gone), words!["XGROUP", "DELCONSUMER", key, group, gone]]
                    }),
                );
            }
        }
        commands
    }

    pub fn note(&mut self, reply: Reply) -> Result<Outcome> {
        let mut replies = items(reply)?;
        let refusal =
            replies.iter().find_map(|reply| if let Reply::Error(text) = reply { Some(text) } else { None });
        let is_group_gone = |text: &&String| text.starts_with("NOGROUP") || *text == "ERR no such key";
        if refusal.is_some_and(|text| is_group_gone(&text)) {
            self.handled.clear();
            self.next_step = if self.is_leaving { NextStep::Nothing } else { NextStep::Join };
            return Ok(Outcome::Nothing);
        } else if let Some(text) = refusal.filter(|text| !text.starts_with("BUSYGROUP")) {
            return Err(Error::response(text));
        }
        self.handled.clear();
        let mut last = || replies.pop().ok_or_else(unexpected);
        let (next_step, outcome) = match &self.next_step {
            NextStep::Join => {
                self.has_joined = true;
                (NextStep::Recover(StreamId::MIN), Outcome::Nothing)
            }
            NextStep::Recover(_) => {
                let mut entries = packed_entries(only_stream(last()?)?)?;
                let next = entries.last().map(|entry| entry.id);
                self.handled
                    .extend(entries.extract_if(.., |entry| entry.place.is_empty()).map(|gone| gone.id));
                (
                    next.map_or(NextStep::Read, NextStep::Recover),
                    Outcome::Again { entries, lost: self.handled.len() as u64 },
                )
            }
            NextStep::Read => {
                let (entries, stream) = (packed_entries(only_stream(last()?)?)?, Extent::read(last())?);
                let mut groups = items(last()?)?.into_iter().flat_map(Description::new);
                let group = groups.find(|group| group.bytes("name") == self.group).ok_or_else(unexpected)?;
                let from =
                    Position { id: group.id("last-delivered-id"), count: group.number("entries-read") };
                self.quick_reads = if entries.is_empty() { self.quick_reads / 2 } else { self.quick_reads };
                (NextStep::Read, Outcome::New { entries, stream, from })
            }
            NextStep::Sweep => {
                let (idle, consumers) = (id_in(&last()?), items(last()?)?);
                let next_step = match (idle, self.find_gone(consumers)) {
                    (Some(id), _) => NextStep::Claim(id),
                    (None, removes @ Some(_)) => NextStep::GiveBack { ids: Vec::new(), removes },
                    (None, None) => {
                        self.next_sweep_ms = coarse_ms() + self.sweep_interval_ms();
                        NextStep::Read
                    }
                };
                (next_step, Outcome::Nothing)
            }
            NextStep::Claim(_) => {
                let [_, claimed, deleted] = items(last()?)?.try_into().map_err(|_| unexpected())?;
                (
                    NextStep::Sweep,
                    Outcome::Again { entries: packed_entries(claimed)?, lost: items(deleted)?.len() as u64 },
                )
            }
            NextStep::ListOwn | NextStep::Nothing => {
                let (ids, removes) = (ids_in(last()?)?, self.is_leaving.then(|| self.name.clone()));
                let has_work = !ids.is_empty() || removes.is_some();
                (
                    if has_work { NextStep::GiveBack { ids, removes } } else { NextStep::Sweep },
                    Outcome::Nothing,
                )
            }
            NextStep::GiveBack { removes, .. } => {
                let ids = if removes.is_some() { ids_in(last().and_then(|_| last())?)? } else { Vec::new() };
                let done = if self.is_leaving { NextStep::Nothing } else { NextStep::Sweep };
                (
                    if ids.is_empty() { done } else { NextStep::GiveBack { ids, removes: None } },
                    Outcome::Nothing,
                )
            }
        };
        if let Outcome::Again { entries, .. } | Outcome::New { entries, .. } = &outcome {
            self.last_read = (Instant::now(), coarse_ms(), entries.len());
        }
        self.next_step = next_step;
        Ok(outcome)
    }

    /// A live member reads at least once a second, or else has an entry.
    fn find_gone(&self, consumers: Vec<Reply>) -> Option<Vec<u8>> {
        let is_gone = |consumer: &Description| {
            consumer.bytes("name").starts_with(PREFIX.as_bytes())
                && consumer.bytes("name") != self.name
                && consumer.number("pending") == Some(0)
                && consumer.number("idle") >= Some(3 * LONGEST_SWEEP_INTERVAL_MS)
        };
        consumers.into_iter().flat_map(Description::new).find(is_gone).map(|gone| gone.bytes("name").to_vec())
    }
}

fn ids_in(pending: Reply) -> Result<Vec<Vec<u8>>> {
    Ok(items(pending)?.iter().filter_map(id_in).map(StreamId::text).collect())
}
