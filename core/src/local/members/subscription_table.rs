//! A member's subscriptions as a hash table in a mapped file, in which publishers look channels up.
//!
//! Entries are only appended. Each holds a name's new number of subscriptions, and links to the
//! entry before it in its bucket. A *version* is the table's base plus the end of an entry, and its
//! readers pass over later entries. So every version stays readable while the owner adds more.

use std::{
    io, iter,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use foldhash::HashMap;
use twox_hash::XxHash3_64;

use super::mapped_file::MappedFile;
use crate::{
    Scope,
    broker::{Demand, pacing::BucketSet},
    limits,
    local::log::Damaged,
    sys::File,
};

/// The base in two words, the number of buckets, the end of the first entries, and the last pattern's entry.
const HEADER_WORDS: usize = 5;
const LAST_PATTERN: usize = 4 * (HEADER_WORDS - 1);
/// The entry before it in its bucket, the pattern before it, the number of subscriptions, their
/// demand above the buckets that pace it, and its scope above its name's length. The name follows.
const ENTRY_WORDS: usize = 5;
const LENGTH_BITS: u32 = 24;
const BUCKET_MASK: u32 = BucketSet::MAX as u32;
const DEMAND_SHIFT: u32 = BucketSet::BITS;
/// A table gets a bucket for each this many bytes of entries that it has room for.
const BYTES_PER_BUCKET: usize = 32;

/// A channel or pattern with its hash, which is the same in every process and release.
#[derive(Clone, Copy)]
pub(crate) struct HashedName<'a> {
    pub scope: Scope,
    pub name: &'a [u8],
    pub hash: u64,
}

impl<'a> HashedName<'a> {
    #[inline]
    pub fn new(scope: Scope, name: &'a [u8]) -> Self {
        Self { scope, name, hash: XxHash3_64::oneshot(name) }
    }

    #[inline]
    pub fn of_channel(sharded: bool, channel: &'a [u8]) -> Self {
        Self::new(if sharded { Scope::Shard } else { Scope::Channel }, channel)
    }
}

pub(crate) fn entry_bytes(name: &[u8]) -> usize {
    4 * ENTRY_WORDS + name.len().next_multiple_of(4)
}

pub(crate) struct TableEntry<'a> {
    offset: usize,
    words: &'a [AtomicU32; ENTRY_WORDS],
    pub scope: Scope,
    pub name: &'a [u8],
}

impl TableEntry<'_> {
    #[inline]
    pub fn subscriptions(&self) -> u32 {
        self.words[2].load(Relaxed)
    }

    pub fn buckets(&self) -> BucketSet {
        self.words[3].load(Relaxed) as BucketSet
    }

    pub fn demand(&self) -> Demand {
        match self.words[3].load(Relaxed) >> DEMAND_SHIFT {
            0 => Demand::Paced,
            1 => Demand::Unpaced,
            above_depth => Demand::Latest(above_depth as usize - 1),
        }
    }

    pub fn set_buckets(&self, buckets: BucketSet) {
        self.set_bits(BUCKET_MASK, buckets.into());
    }

    pub fn set_demand(&self, demand: Demand) {
        self.set_bits(!BUCKET_MASK, demand_bits(demand));
    }

    /// In the one word of an entry that changes.
    fn set_bits(&self, mask: u32, bits: u32) {
        let _ = self.words[3].fetch_update(Relaxed, Relaxed, |word| Some(word & !mask | bits));
    }
}

fn demand_bits(demand: Demand) -> u32 {
    let number = match demand {
        Demand::Paced => 0,
        Demand::Latest(depth) if depth < (u32::MAX >> DEMAND_SHIFT) as usize => depth as u32 + 1,
        Demand::Latest(_) | Demand::Unpaced => 1,
    };
    number << DEMAND_SHIFT
}

pub(crate) struct SubscriptionTable {
    file: MappedFile,
    pub base: u64,
    buckets: usize,
    /// The version that it was put in place with.
    pub first_version: u64,
}

impl SubscriptionTable {
    /// The header and empty buckets of a table with room for `room` bytes of entries, the first
    /// `first` of which will be there from the start.
    pub fn opening(base: u64, room: usize, first: usize) -> Vec<u8> {
        let buckets = (room / BYTES_PER_BUCKET).next_power_of_two();
        let length = 4 * (HEADER_WORDS + buckets);
        let header = [base as u32, (base >> 32) as u32, buckets as u32, (length + first) as u32, 0];
        let mut bytes = header.map(u32::to_ne_bytes).concat();
        bytes.resize(length, 0);
        bytes
    }

    /// Damage is `InvalidData` or `UnexpectedEof`.
    pub fn open(file: &File) -> io::Result<Self> {
        let file = MappedFile::new(file)?;
        let header = file.words::<HEADER_WORDS>(0).ok_or(io::ErrorKind::UnexpectedEof)?;
        let [low, high, buckets, first_end, _] = header.each_ref().map(|word| u64::from(word.load(Relaxed)));
        let base = high << 32 | low;
        let table =
            Self { file, base, buckets: buckets as usize, first_version: base.wrapping_add(first_end) };
        let is_sound = buckets.is_power_of_two() && table.has(table.first_version);
        if is_sound { Ok(table) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    fn first_entry(&self) -> usize {
        4 * (HEADER_WORDS + self.buckets)
    }

    pub fn length(&self) -> usize {
        self.file.len()
    }

    pub fn has(&self, version: u64) -> bool {
        (self.first_entry()..=self.file.len()).contains(&self.end_of(version))
    }

    /// The base of the table that replaces this one, so that no version is in both.
    pub fn next_base(&self) -> u64 {
        self.base + self.file.len() as u64
    }

    #[inline]
    pub fn end_of(&self, version: u64) -> usize {
        version.wrapping_sub(self.base) as usize
    }

    #[inline]
    fn word(&self, offset: usize) -> &AtomicU32 {
        &self.file.words::<1>(offset).expect("the offset has been checked")[0]
    }

    #[inline]
    fn bucket(&self, topic: HashedName<'_>) -> &AtomicU32 {
        self.word(4 * (HEADER_WORDS + (topic.hash as usize & (self.buckets - 1))))
    }

    #[inline]
    fn entry(&self, offset: usize) -> Result<TableEntry<'_>, Damaged> {
        let words = self.file.words::<ENTRY_WORDS>(offset).ok_or(Damaged)?;
        let kind = words[4].load(Relaxed) as usize;
        let name =
            self.file.bytes(offset + 4 * ENTRY_WORDS, kind & ((1 << LENGTH_BITS) - 1)).ok_or(Damaged)?;
        Ok(TableEntry { offset, words, scope: *Scope::ALL.get(kind >> LENGTH_BITS).ok_or(Damaged)?, name })
    }

    /// Follows the links in word `link` of each entry. They lead backwards, so even damaged ones end.
    #[inline]
    fn chain(&self, start: &AtomicU32, link: usize) -> impl Iterator<Item = Result<TableEntry<'_>, Damaged>> {
        let (mut next, mut last) = (start.load(Acquire) as usize, usize::MAX);
        iter::from_fn(move || {
            let offset = std::mem::take(&mut next);
            let entry = (offset != 0).then(|| {
                self.entry(offset).and_then(|entry| (offset < last).then_some(entry).ok_or(Damaged))
            })?;
            (next, last) =
                (entry.as_ref().map_or(0, |entry| entry.words[link].load(Relaxed) as usize), offset);
            Some(entry)
        })
    }

    /// The topic's entry as of `version`, or its newest.
    #[inline]
    pub fn find(
        &self,
        topic: HashedName<'_>,
        version: Option<u64>,
    ) -> Result<Option<TableEntry<'_>>, Damaged> {
        let end = version.map_or(usize::MAX, |version| self.end_of(version));
        for entry in self.chain(self.bucket(topic), 0) {
            let entry = entry?;
            if entry.offset < end && entry.scope == topic.scope && entry.name == topic.name {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    #[inline]
    pub fn subscriptions(&self, topic: HashedName<'_>, version: u64) -> Result<u32, Damaged> {
        Ok(self.find(topic, Some(version))?.map_or(0, |entry| entry.subscriptions()))
    }

    /// The entries for patterns that lead from one version to another, the newest first.
    pub fn patterns(&self, from: u64, to: u64) -> Result<Vec<TableEntry<'_>>, Damaged> {
        let (start, end, mut entries) = (self.end_of(from), self.end_of(to), Vec::new());
        for entry in self.chain(self.word(LAST_PATTERN), 1) {
            let entry = entry?;
            limits::check_name(Scope::Pattern, entry.name).map_err(|_| Damaged)?;
            if entry.offset < start {
                break;
            }
            entries.extend((entry.offset < end).then_some(entry));
        }
        Ok(entries)
    }

    /// Every name of one scope that has a subscription as of `version`, with their number.
    pub fn topics(&self, scope: Scope, version: u64) -> Result<HashMap<&[u8], u32>, Damaged> {
        let (mut topics, mut offset) = (HashMap::default(), self.first_entry());
        while offset < self.end_of(version) {
            let entry = self.entry(offset)?;
            offset += entry_bytes(entry.name);
            if entry.scope == scope {
                topics.insert(entry.name, entry.subscriptions());
            }
        }
        topics.retain(|_, subscriptions| *subscriptions > 0);
        Ok(topics)
    }

    /// Adds an entry's bytes, for the owner to pass to [`Self::write`] and then to [`Self::link_in`].
    pub fn encode(
        bytes: &mut Vec<u8>,
        topic: HashedName<'_>,
        subscriptions: u32,
        demand: Demand,
        buckets: BucketSet,
    ) {
        let kind = (topic.scope as u32) << LENGTH_BITS | topic.name.len() as u32;
        bytes.extend_from_slice(
            [0, 0, subscriptions, demand_bits(demand) | u32::from(buckets), kind]
                .map(u32::to_ne_bytes)
                .as_flattened(),
        );
        bytes.extend_from_slice(topic.name);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
    }

    /// The file must have its space there.
    pub fn write(&self, offset: usize, entries: &[u8]) {
        for (offset, bytes) in (offset..).step_by(4).zip(entries.as_chunks().0) {
            self.word(offset).store(u32::from_ne_bytes(*bytes), Relaxed);
        }
    }

    /// Lets readers find the entries that have been written between two offsets.
    pub fn link_in(&self, mut offset: usize, end: usize) -> Result<(), Damaged> {
        while offset < end {
            let entry = self.entry(offset)?;
            let patterns = (entry.scope == Scope::Pattern).then(|| self.word(LAST_PATTERN));
            let heads = iter::once(self.bucket(HashedName::new(entry.scope, entry.name))).chain(patterns);
            for (head, earlier) in heads.zip(entry.words) {
                earlier.store(head.load(Relaxed), Relaxed);
                // Release: whoever finds the entry finds it whole.
                head.store(offset as u32, Release);
            }
            offset += entry_bytes(entry.name);
        }
        Ok(())
    }
}
