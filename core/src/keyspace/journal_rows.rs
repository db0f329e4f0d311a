//! The rows in which a durable store keeps its journal's records, until those are on disk.
//!
//! A record is committed with the changes that it describes, and any process may write it out later. So the
//! file only ever gets commits that counted, and a writer that comes late writes the bytes that are there already.

use twox_hash::XxHash3_64;

use super::{
    changes,
    header::StoreHeader,
    store::{JournalEnd, Table, kind, pack, unpack},
};
use crate::Result;

/// Both kinds of row start with this. They are not in the journal themselves.
const PREFIX: [u8; 2] = [kind::STATE, 0xff];
/// A record is the length of its changes, the number of the load that made it, the changes, and a checksum.
pub(crate) const RECORD_HEAD: usize = 16;
pub(crate) const CHECKSUM: usize = 8;

/// Each checksum starts from the one before, so a record is valid only after the one that it followed.
pub(crate) fn checksum(previous: u64, head_and_changes: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(previous, head_and_changes)
}

/// Gives the record after the checksum that it follows, and its own.
pub(crate) fn record(previous: u64, load: u64, changes: &[u8]) -> (Vec<u8>, u64) {
    let mut bytes = Vec::with_capacity(2 * CHECKSUM + RECORD_HEAD + changes.len());
    bytes.extend([previous, changes.len() as u64, load].map(u64::to_be_bytes).as_flattened());
    bytes.extend_from_slice(changes);
    let own = checksum(previous, &bytes[CHECKSUM..]);
    bytes.extend(own.to_be_bytes());
    (bytes, own)
}

#[derive(Clone, Copy)]
pub(crate) struct JournalState {
    pub end: JournalEnd,
    /// That of the last record.
    pub checksum: u64,
    /// While the store is being loaded: how far the file has been read.
    pub loading_at: Option<u64>,
}

/// The records that may not be on disk yet. They end where the journal does.
pub(crate) struct UnsyncedRecords {
    pub start: u64,
    pub end: u64,
    /// The checksum before `start`, and then the records.
    pub bytes: Vec<u8>,
}

impl UnsyncedRecords {
    /// The bytes from the checksum before `position` on. A record starts there, or the last one ends.
    pub fn from(&self, position: u64) -> &[u8] {
        &self.bytes[(position.clamp(self.start, self.end) - self.start) as usize..]
    }
}

impl JournalState {
    /// `None` if the store has no journal.
    pub fn load(table: &dyn Table) -> Result<Option<Self>> {
        let Some(row) = table.get(&PREFIX)? else { return Ok(None) };
        let ([load, position, checksum, offset], _) = unpack(row)?;
        Ok(Some(Self { end: JournalEnd { load, position }, checksum, loading_at: offset.checked_sub(1) }))
    }

    pub fn save(self, table: &mut dyn Table) -> Result<()> {
        let offset = self.loading_at.map_or(0, |offset| offset + 1);
        table.put(&PREFIX, &pack(&[], &[self.end.load, self.end.position, self.checksum, offset], &[]))
    }

    /// Ends a load. It fails if the rows are of a later format.
    pub fn save_as_loaded(self, table: &mut dyn Table) -> Result<()> {
        StoreHeader::load(table).and_then(|_| Self { loading_at: None, ..self }.save(table))
    }

    /// Adds a record, under the position at which it ends. Those that end by `synced` go.
    pub fn add(&mut self, table: &mut dyn Table, changes: &[u8], synced: u64) -> Result<()> {
        let last_synced = record_id(synced);
        table.delete_while(&record_id(0), &mut |(id, _)| id <= &last_synced[..])?;
        let bytes;
        (bytes, self.checksum) = record(self.checksum, self.end.load, changes);
        self.end.position += (bytes.len() - CHECKSUM) as u64;
        table.put(&record_id(self.end.position), &bytes)?;
        self.save(table)
    }

    pub fn unsynced(self, table: &dyn Table, synced: u64) -> Result<UnsyncedRecords> {
        let mut bytes = Vec::new();
        table.scan(&record_id(synced.saturating_add(1)), &mut |(id, record)| {
            let is_record = id.starts_with(&PREFIX) && record.len() >= CHECKSUM;
            is_record.then(|| bytes.extend_from_slice(&record[..record.len() - CHECKSUM])).is_some()
        })?;
        let start = self.end.position.saturating_sub(bytes.len() as u64);
        bytes.extend(self.checksum.to_be_bytes());
        Ok(UnsyncedRecords { start, end: self.end.position, bytes })
    }
}

fn record_id(end: u64) -> Vec<u8> {
    pack(&PREFIX, &[end], &[])
}

/// About `bytes` of the other rows from the id `from` on, as changes, and the id of the row after them.
pub(crate) fn rows_as_changes(
    table: &dyn Table,
    from: &[u8],
    bytes: usize,
) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
    let (mut found, mut next) = (Vec::with_capacity(bytes), None);
    table.scan(from, &mut |row| {
        if found.len() >= bytes {
            next = Some(row.0.to_vec());
        } else if !row.0.starts_with(&PREFIX) {
            changes::add_row(&mut found, row);
        }
        next.is_none()
    })?;
    Ok((found, next))
}
