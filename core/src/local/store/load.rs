//! Fills the store from its journal, a piece in each transaction, so that another process can go on with it.

use std::sync::atomic::Ordering::SeqCst;

use super::{
    drafts::{DraftKind, random_id},
    journal::{self, Head, Journal, SNAPSHOT_OFFSET},
    words::StoreWords,
};
use crate::{
    Error, ErrorKind, Result,
    keyspace::{
        JournalEnd, Lmdb, Table, changes,
        journal_rows::{CHECKSUM, JournalState, RECORD_HEAD},
    },
    local::members::folder::DURABLE_STORE,
    sys::{Folder, failpoint},
};

const BYTES_AT_ONCE: u64 = 1 << 20;

/// That of a store whose journal has no file yet.
pub(super) fn first_state() -> Result<JournalState> {
    Ok(JournalState { end: JournalEnd { load: random_id()?, position: 1 }, checksum: 0, loading_at: None })
}

/// Has the next piece be the first.
pub(super) fn start_again(table: &mut dyn Table) -> Result<()> {
    JournalState { loading_at: Some(0), ..first_state()? }.save(table)
}

/// Clears away the drafts of processes that used an earlier load, so that the journal stays the same file.
pub(super) fn stop_rewrites(folder: &Folder, journal: &Journal) -> Result<()> {
    DraftKind::Journal.list(folder)?.into_iter().for_each(|id| folder.remove(&DraftKind::Journal.name(id)));
    // No draft has this name. One that was half put in place is finished.
    let finished = folder.replace_once(&DraftKind::Journal.name(0), DURABLE_STORE, Some(journal.id));
    finished.map_err(|cause| folder.error("replace", DURABLE_STORE, cause))
}

pub(super) fn load_piece(
    folder: &Folder,
    journal: &Journal,
    words: &StoreWords,
    table: &mut dyn Table,
    mut state: JournalState,
) -> Result<()> {
    let length = journal.file.status().map_err(|cause| folder.error("inspect", DURABLE_STORE, cause))?.length;
    let mut offset = state.loading_at.unwrap_or(0);
    if offset == 0 {
        table.delete_while(&[0], &mut |_| true)?;
        offset = SNAPSHOT_OFFSET;
    }
    let named = |error: Error| {
        if error.kind() == ErrorKind::Format { journal::refusal(folder, &error) } else { error }
    };
    let Some(head @ Head { log_offset, .. }) = journal.head else {
        return copy_earlier_format(folder, length as usize, words, table)
            .and_then(|()| state.save_as_loaded(table))
            .map_err(named);
    };
    if offset + CHECKSUM as u64 == log_offset {
        (state.checksum, offset) = (journal.read_word(folder, offset)?, log_offset);
    }
    let bytes =
        read_piece(folder, journal, offset, if offset < log_offset { log_offset } else { length }, length)?;
    let mut rest = &bytes[..];
    while let Some((changes, checksum)) = journal::parse_record(state.checksum, rest) {
        changes::apply(changes, table).map_err(named)?;
        (state.checksum, rest) = (checksum, &rest[RECORD_HEAD + changes.len() + CHECKSUM..]);
    }
    failpoint("journal.loading");
    if rest.len() < bytes.len() {
        return JournalState { loading_at: Some(offset + (bytes.len() - rest.len()) as u64), ..state }
            .save(table);
    } else if offset < journal.marked_end(folder)?.max(head.least_end) {
        return Err(journal::damaged(folder, offset));
    }
    state.end.position = head.log_position + (offset - log_offset);
    words.synced.store(state.end.position, SeqCst);
    state.save_as_loaded(table).map_err(named)
}

/// The bytes from `offset` on, which hold all of the first record if that ends by `end`.
fn read_piece(folder: &Folder, journal: &Journal, offset: u64, end: u64, length: u64) -> Result<Vec<u8>> {
    let left = end.min(length).saturating_sub(offset);
    let mut bytes = vec![0; left.min(BYTES_AT_ONCE) as usize];
    journal.read(folder, &mut bytes, offset)?;
    if let Some(needed) =
        journal::record_length(&bytes).filter(|needed| (BYTES_AT_ONCE..=left).contains(needed))
    {
        bytes.resize(needed as usize, 0);
        journal.read(folder, &mut bytes, offset)?;
    }
    Ok(bytes)
}

/// The file stays as it is until the first sync puts a journal in its place.
fn copy_earlier_format(
    folder: &Folder,
    length: usize,
    words: &StoreWords,
    table: &mut dyn Table,
) -> Result<()> {
    let mut earlier = Lmdb::open_to_read(&folder.path.join(DURABLE_STORE), length, false)?;
    if earlier.size() > length {
        return Err(Lmdb::cut_short());
    }
    let rows = earlier.read(&words.progress)?;
    table.reserve(rows.used_bytes()?)?;
    rows.copy_to(table)
}
