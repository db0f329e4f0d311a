//! What can be seen of a bus from outside, as `nearcast top` shows it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    env,
    ops::Add,
    path::Path,
};

use foldhash::HashMap;

use crate::Scope;

/// How many of a process's subscribers a report describes.
pub(crate) const READERS_LISTED: usize = 8;

/// What a subscriber has not read yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Unread messages.
    pub messages: u64,
    /// The bytes of their payloads.
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Snapshot {
    /// None for a server.
    pub processes: Vec<Process>,
    pub topics: Vec<Topic>,
    pub services: BTreeMap<Vec<u8>, ServiceSummary>,
    pub streams: Vec<StreamSummary>,
    pub are_streams_partial: bool,
    /// Why the search for streams was refused, as it is by a damaged store.
    pub store_error: Option<String>,
    pub unheard: Vec<Unheard>,
    /// `None` for a server, and if there is no key store or it is busy.
    pub store: Option<StoreMemory>,
    pub store_holdup: Option<StoreHoldup>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct StoreMemory {
    pub keys: u64,
    /// What they count for, and `maxmemory`, which is zero for no cap.
    pub used: u64,
    pub max: u64,
    pub file_bytes: Option<u64>,
}

/// The process that last stood still while it had the key store, if that was recent.
pub(crate) struct StoreHoldup {
    pub process: u64,
    pub age_ms: u64,
}

/// A channel or a pattern that has subscribers.
pub(crate) struct Topic {
    pub scope: Scope,
    pub name: Vec<u8>,
    pub subscribers: u64,
    /// Those of the processes that hold it.
    pub pids: Vec<u32>,
}

/// A topic, or a channel that is heard only through patterns, with its rate if any process reported one.
pub(crate) struct TopicUse<'a> {
    pub scope: Scope,
    pub name: &'a [u8],
    pub subscribers: u64,
    pub pids: &'a [u32],
    pub rate: Option<Traffic>,
}

impl Snapshot {
    /// Leaves out the process that is looking.
    pub fn of_others(mut self) -> Self {
        self.processes.retain(|process| !process.is_this_one);
        self
    }

    pub fn holder_of(&self, publisher: &Process) -> Option<Holder<'_>> {
        let wait = publisher.waits.last.as_ref()?;
        let process = self.processes.iter().find(|process| process.id == wait.process)?;
        let readers = process.status.report().map_or(&[][..], |report| &report.backlogs.behind);
        // A wait for a whole process is put down to the reader that is furthest behind.
        let reader = readers.iter().find(|reader| reader.bucket & wait.buckets != 0).or(readers.first());
        Some(Holder { process, reader, age_ms: wait.age_ms })
    }

    pub fn store_holder(&self) -> Option<Holder<'_>> {
        let holdup = self.store_holdup.as_ref()?;
        let process = self.processes.iter().find(|process| process.id == holdup.process)?;
        Some(Holder { process, reader: None, age_ms: holdup.age_ms })
    }

    /// The busiest first.
    pub fn topics_by_use(&self) -> Vec<TopicUse<'_>> {
        let mut all = HashMap::default();
        for Topic { scope, name, subscribers, pids } in &self.topics {
            all.insert(
                (*scope, &name[..]),
                TopicUse { scope: *scope, name, subscribers: *subscribers, pids, rate: None },
            );
        }
        let reports = self.processes.iter().filter_map(|process| process.status.report());
        for (sharded, name, traffic) in reports.flat_map(|report| &report.rates.channels) {
            let scope = if *sharded { Scope::Shard } else { Scope::Channel };
            let topic = all.entry((scope, name)).or_insert(TopicUse {
                scope,
                name,
                subscribers: 0,
                pids: &[],
                rate: None,
            });
            // Every process that gets a channel gets all of it, so rates are not added up.
            topic.rate = topic.rate.max(Some(*traffic));
        }
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_unstable_by_key(|topic| {
            (Reverse((topic.rate, topic.subscribers)), topic.name, topic.scope as u8)
        });
        all
    }
}

/// The name of this process's program, and of its script or subcommand.
pub(crate) fn own_program() -> String {
    // A second word that is not a plain path could be a secret.
    let is_plain = |word: &String| {
        !word.starts_with('-')
            && word.chars().all(|letter| letter.is_alphanumeric() || "._-/".contains(letter))
    };
    let mut words = env::args_os().map(|word| word.to_string_lossy().into_owned());
    let last_part = |word: String| -> String {
        Path::new(&word).file_name().unwrap_or_default().to_string_lossy().chars().take(64).collect()
    };
    words.next().into_iter().chain(words.next().filter(is_plain)).map(last_part).collect::<Vec<_>>().join(" ")
}

pub(crate) fn kind_of(scope: Scope) -> &'static str {
    ["channel", "pattern", "shard"][scope as usize]
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

#[derive(Default)]
pub(crate) struct ServiceSummary {
    pub responders: u64,
    /// Those of the responders' processes.
    pub pids: BTreeSet<u32>,
    /// The requests that they got, if any process reported a rate.
    pub rate: Option<Traffic>,
}

pub(crate) struct StreamSummary {
    pub name: Vec<u8>,
    pub length: u64,
    pub groups: Vec<GroupSummary>,
}

pub(crate) struct GroupSummary {
    pub name: Vec<u8>,
    pub consumers: u64,
    pub pending: u64,
    pub lag: Option<u64>,
    /// Those of the pending entries that a worker read ahead and gave back.
    pub unstarted: u64,
    /// Those of the pending entries that wait for another attempt.
    pub retrying: u64,
    /// The length of the stream's dead letters, which its groups share.
    pub dead: u64,
}

impl GroupSummary {
    /// How many jobs are in each state.
    pub fn jobs(&self) -> [(&'static str, Option<u64>); 4] {
        let running = self.pending.saturating_sub(self.retrying + self.unstarted);
        [
            ("waiting", self.lag.map(|lag| lag + self.unstarted)),
            ("running", Some(running)),
            ("retrying", Some(self.retrying)),
            ("dead", Some(self.dead)),
        ]
    }
}

/// The last publish on a channel that had no subscriber then.
pub(crate) struct Unheard {
    pub sharded: bool,
    pub name: Vec<u8>,
    pub is_cut_short: bool,
    pub age_ms: u64,
    pub pid: u32,
    pub subscribers_now: u64,
}

/// What `nearcast buses` shows.
#[derive(Default)]
pub(crate) struct Directory {
    pub buses: Vec<BusListing>,
    pub unreadable_users: Vec<String>,
}

pub(crate) struct BusListing {
    pub address: String,
    /// Its user's id, unless that is this user.
    pub user: Option<String>,
    /// Each one's process id and program.
    pub members: Vec<(Option<u32>, Vec<u8>)>,
}

pub(crate) struct Process {
    /// Unique on the bus.
    pub id: u64,
    /// As the process sees it, which differs in another container.
    pub pid: Option<u32>,
    pub program: Vec<u8>,
    /// The release of nearcast that it runs.
    pub version: Option<String>,
    pub is_this_one: bool,
    /// Only a host bus counts these two.
    pub published: Option<u64>,
    pub unheard: Option<u64>,
    pub waits: Waits,
    pub status: ProcessStatus,
}

/// How a process's publishes have waited for readers.
pub(crate) struct Waits {
    pub total_us: u64,
    /// `None` unless it was recent.
    pub last: Option<LastWait>,
}

pub(crate) struct LastWait {
    /// The id of the reader's process.
    pub process: u64,
    /// The rate buckets that it was for. See [`SlowReader::bucket`].
    pub buckets: u8,
    pub age_ms: u64,
}

/// The reader that a publisher last waited for, or the process that key commands did.
pub(crate) struct Holder<'a> {
    pub process: &'a Process,
    /// `None` if the process is paused, or has caught up.
    pub reader: Option<&'a SlowReader>,
    pub age_ms: u64,
}

pub(crate) enum ProcessStatus {
    /// It has never subscribed, so it has no thread to answer.
    Publisher,
    Running(Report),
    /// With the bytes of the log and of its side file that hold its unread messages.
    Paused(u64),
}

impl ProcessStatus {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Publisher => "publisher",
            Self::Running(_) => "running",
            Self::Paused(_) => "paused",
        }
    }

    pub fn report(&self) -> Option<&Report> {
        if let Self::Running(report) = self { Some(report) } else { None }
    }
}

/// A process's own account of itself.
#[derive(Default)]
pub(crate) struct Report {
    /// When it was written, by the host's clock.
    pub at_us: u64,
    pub backlogs: BacklogReport,
    pub rates: Rates,
}

#[derive(Default)]
pub(crate) struct BacklogReport {
    pub subscribers: u64,
    pub lost: u64,
    /// Messages that newer ones took the place of, as `keep_latest` asks.
    pub replaced: u64,
    /// The worst first.
    pub behind: Vec<SlowReader>,
}

/// A subscriber that has unread messages, or has lost some.
#[derive(Default)]
pub(crate) struct SlowReader {
    /// The bit of its rate bucket, or zero if it paces no one now.
    pub bucket: u8,
    pub backlog: Backlog,
    pub lost: u64,
    /// It also lost messages that could not be counted.
    pub was_overrun: bool,
    pub subscriptions: u64,
    /// The first of its channels and patterns, in the order of their bytes.
    pub first_name: Vec<u8>,
}

/// Messages and their bytes: a count, or a count each second.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

impl Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { messages: self.messages + other.messages, bytes: self.bytes + other.bytes }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Rates {
    /// `None` until a window of time has been counted.
    pub total: Option<Traffic>,
    /// The busiest channels, each with whether it is a shard channel.
    pub channels: Vec<(bool, Vec<u8>, Traffic)>,
}
