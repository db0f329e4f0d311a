//! The one row that describes a whole store.

use super::{
    Flags, Policy, Table,
    changes::too_new,
    entry::KeyId,
    store::{damaged, kind, pack, unpack},
};
use crate::{Result, limits::DATABASES};

const MAGIC: u64 = u64::from_be_bytes(*b"nearkeys");
/// Covers every row. It follows the magic number in every version. Version 2 added streams and the end of
/// this row, and version 3 added kinds of rows. Each reads the other rows of earlier versions as they are.
/// A later release raises it only in a store that holds something which this one must not pass over.
const FORMAT_VERSION: u64 = 3;
const COUNTERS: usize = 7;
/// Version 1 stored this when `maxmemory` had not been set.
const FIRST_DEFAULT_MAX_MEMORY: u64 = 64 << 20;

/// What `CONFIG SET` sets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct KeyspaceSettings {
    pub flags: Flags,
    /// Zero is no cap. `None` until it is set.
    pub max_memory: Option<u64>,
    pub policy: Policy,
}

impl Default for KeyspaceSettings {
    fn default() -> Self {
        Self { flags: Flags::default(), max_memory: None, policy: Policy::NO_EVICTION }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct StoreHeader {
    pub settings: KeyspaceSettings,
    /// The cost of all keys.
    pub used: u64,
    pub steps: u64,
    /// The uses of the last key evicted. Others count on from here, so that old uses count for less.
    pub least_uses: u64,
    /// The earliest deadline, or zero.
    pub earliest: u64,
    /// When `expired` events were last turned on.
    pub announcing_since: u64,
    /// The outbox holds the events after the first of these numbers, up to the second.
    pub events_cleared: u64,
    pub events_filed: u64,
    pub keys_in_database: [u64; DATABASES as usize],
    /// For later releases. They are saved as they were found.
    spare: [u64; 4],
}

impl StoreHeader {
    /// Also says whether the row is of an earlier version, and should be saved.
    pub fn load(table: &dyn Table) -> Result<(Self, bool)> {
        let Some(row) = table.get(&[kind::STATE])? else { return Ok((Self::default(), false)) };
        let ([MAGIC, version], row) = unpack(row)? else { return Err(damaged()) };
        if !(1..=FORMAT_VERSION).contains(&version) {
            return Err(too_new(format_args!("format version {version}")));
        }
        let ([flags, max_memory, policy], row) = unpack(row)?;
        let policy = Policy::all().find(|known| known.number() == policy).ok_or_else(damaged)?;
        let (mut header, (numbers, row)) = (Self::default(), unpack::<COUNTERS>(row)?);
        header.counters().into_iter().zip(numbers).for_each(|(counter, number)| *counter = number);
        let mut has_max_memory = max_memory != FIRST_DEFAULT_MAX_MEMORY;
        if version == 1 {
            table.scan(&[kind::KEY], &mut |(id, _)| {
                let counted = KeyId::of_entry(id)
                    .and_then(|key| header.keys_in_database.get_mut(usize::from(key.db())));
                counted.into_iter().for_each(|count| *count += 1);
                id[0] == kind::KEY
            })?;
        } else {
            let ([_unused, is_set], row) = unpack(row)?;
            has_max_memory = is_set != 0;
            let (counts, row) = unpack(row)?;
            header.keys_in_database = counts;
            header.spare = if row.is_empty() { [0; 4] } else { unpack(row)?.0 };
        }
        header.settings = KeyspaceSettings {
            flags: Flags(flags),
            max_memory: has_max_memory.then_some(max_memory),
            policy,
        };
        Ok((header, version < FORMAT_VERSION))
    }

    pub fn save(mut self, table: &mut dyn Table) -> Result<()> {
        let KeyspaceSettings { flags, max_memory, policy } = self.settings;
        let opening = [MAGIC, FORMAT_VERSION, flags.0, max_memory.unwrap_or(0), policy.number()];
        let switches = [0, max_memory.is_some().into()];
        let counters = self.counters().map(|counter| *counter);
        let words = [&opening[..], &counters, &switches, &self.keys_in_database, &self.spare].concat();
        table.put(&[kind::STATE], &pack(&[], &words, &[]))
    }

    /// What follows the settings in the row, in order.
    fn counters(&mut self) -> [&mut u64; COUNTERS] {
        let Self {
            used, steps, least_uses, earliest, announcing_since, events_cleared, events_filed, ..
        } = self;
        [used, steps, least_uses, earliest, announcing_since, events_cleared, events_filed]
    }

    /// A store's file can be three times what its keys count for, so by default they get a quarter of the file
    /// system. With none there is no cap, as in Redis.
    pub fn max_memory(&self, table: &dyn Table) -> u64 {
        let total = table.file_system_bytes();
        self.settings.max_memory.unwrap_or(if total == u64::MAX { 0 } else { total / 4 })
    }

    /// When the next expiry must be announced. Keys that expire unannounced need no alarm.
    pub fn alarm(&self) -> Option<u64> {
        (self.earliest != 0 && self.settings.flags.announces(b'x')).then(|| self.earliest + 1)
    }
}
