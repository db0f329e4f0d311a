//! `durable.keys`: everything that a durable store needs after a restart, in one file.
//!
//! | Part | Holds |
//! |---|---|
//! | Head | The format, where the log starts, and a checksum. It never changes. The rest of its sector is spare, and zero. |
//! | Mark | How far the file is known to have been on disk. |
//! | Snapshot | Records that put every row. They were read while the store changed, which the log makes up for. |
//! | Log | The checksum that its first record follows, and then a record for each commit. |
//! | Zeros | They spare a sync the work of enlarging the file. |
//!
//! A bad record before the mark is damage. One after it is a write that a power cut interrupted, and ends the
//! log. The mark is written after a sync and lies before the records, so a copy of the file is whole at any time.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::drafts::Draft;
use crate::{
    Error, ErrorKind, Result,
    keyspace::{
        Lmdb,
        changes::too_new,
        journal_rows::{CHECKSUM, RECORD_HEAD, UnsyncedRecords, checksum},
    },
    local::members::folder::DURABLE_STORE,
    sys::{File, FileId, Folder, failpoint},
};

const MAGIC: u64 = u64::from_be_bytes(*b"nearjrnl");
const FORMAT_VERSION: u64 = 1;
/// In a sector of its own, which a drive writes whole or not at all.
const MARK_OFFSET: u64 = 512;
/// The mark is one word: an offset, and above that a check of it.
const MARK_BITS: u32 = 44;
pub(crate) const SNAPSHOT_OFFSET: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Head {
    /// Where the log's first record is, and its position in the journal.
    pub log_offset: u64,
    pub log_position: u64,
    /// The snapshot is right only with the log up to this offset.
    pub least_end: u64,
}

impl Head {
    pub fn offset_of(self, position: u64) -> u64 {
        self.log_offset + position.saturating_sub(self.log_position)
    }

    pub fn write(self, draft: &Draft<'_>) -> io::Result<()> {
        let words =
            [MAGIC, FORMAT_VERSION, self.log_offset, self.log_position, self.least_end].map(u64::to_be_bytes);
        let check = checksum(0, words.as_flattened()).to_be_bytes();
        draft.file.write_at(&[words.as_flattened(), &check].concat(), 0)?;
        draft.file.write_at(&mark(self.least_end), MARK_OFFSET)
    }
}

fn mark(offset: u64) -> [u8; 8] {
    (checksum(0, &offset.to_be_bytes()) << MARK_BITS | offset).to_be_bytes()
}

pub(crate) struct Journal {
    pub file: File,
    pub id: FileId,
    /// `None` for the LMDB file that releases before the journal kept under this name.
    pub head: Option<Head>,
    /// Whoever gave it its name may have died before that was on disk.
    is_name_synced: AtomicBool,
}

impl Journal {
    /// `None` if the folder has none.
    pub fn open(folder: &Folder) -> Result<Option<Self>> {
        let file = match folder.open_file(DURABLE_STORE) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(|cause| folder.error("open", DURABLE_STORE, cause))?,
        };
        let id = file.status().map_err(|cause| folder.error("inspect", DURABLE_STORE, cause))?.id;
        let (journal, mut words) = (Self { file, id, head: None, is_name_synced: false.into() }, [[0; 8]; 6]);
        journal.read(folder, words.as_flattened_mut(), 0)?;
        let [magic, version, log_offset, log_position, least_end, check] = words.map(u64::from_be_bytes);
        if Lmdb::is_start_of_file(words.as_flattened()) {
            Ok(Some(journal))
        } else if magic == MAGIC && version != FORMAT_VERSION {
            Err(refusal(folder, &too_new(format_args!("a journal of version {version}"))))
        } else if check != checksum(0, words[..5].as_flattened()) {
            Err(damaged(folder, 0))
        } else {
            Ok(Some(Self { head: Some(Head { log_offset, log_position, least_end }), ..journal }))
        }
    }

    /// A file that ends too early is damaged.
    pub fn read(&self, folder: &Folder, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_at(bytes, offset).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => refusal(folder, &Lmdb::cut_short()),
            _ => folder.error("read", DURABLE_STORE, cause),
        })
    }

    pub fn read_word(&self, folder: &Folder, offset: u64) -> Result<u64> {
        let mut word = [0; 8];
        self.read(folder, &mut word, offset).map(|()| u64::from_be_bytes(word))
    }

    /// Every record that starts before this offset must be whole.
    pub fn marked_end(&self, folder: &Folder) -> Result<u64> {
        let word = self.read_word(folder, MARK_OFFSET)?;
        let offset = word & ((1 << MARK_BITS) - 1);
        if word.to_be_bytes() == mark(offset) { Ok(offset) } else { Err(damaged(folder, MARK_OFFSET)) }
    }

    /// Puts records on disk. Others may be writing the same ones.
    pub fn write(&self, folder: &Folder, head: Head, records: &UnsyncedRecords) -> Result<()> {
        let start = records.start.max(head.log_position);
        let (offset, (previous, bytes)) = (head.offset_of(start), records.from(start).split_at(CHECKSUM));
        let is_in_snapshot = records.end <= head.log_position;
        if !is_in_snapshot && self.read_word(folder, offset - CHECKSUM as u64)?.to_be_bytes() != previous {
            let path = folder.path.join(DURABLE_STORE);
            let text =
                format!("{} was changed while in use; stop every process that uses it", path.display());
            return Err(Error::new(ErrorKind::Format, text));
        }
        let write = || {
            if !self.is_name_synced.load(Relaxed) {
                folder.sync().map(|()| self.is_name_synced.store(true, Relaxed))?;
            }
            self.file.write_at(bytes, offset)?;
            failpoint("journal.written");
            self.file.sync()?;
            failpoint("journal.synced");
            self.file.write_at(&mark(head.offset_of(records.end)), MARK_OFFSET)
        };
        write().map_err(|cause| folder.error("write", DURABLE_STORE, cause))
    }
}

/// The changes of the record that `bytes` start with and its checksum, if it is whole and follows `previous`.
pub(crate) fn parse_record(previous: u64, bytes: &[u8]) -> Option<(&[u8], u64)> {
    let (record, found) = bytes.get(..usize::try_from(record_length(bytes)?).ok()?)?.split_last_chunk()?;
    Some((&record[RECORD_HEAD..], checksum(previous, record))).filter(|(_, own)| own.to_be_bytes() == *found)
}

pub(crate) fn record_length(bytes: &[u8]) -> Option<u64> {
    u64::from_be_bytes(*bytes.first_chunk()?).checked_add((RECORD_HEAD + CHECKSUM) as u64)
}

pub(crate) fn damaged(folder: &Folder, offset: u64) -> Error {
    refusal(folder, &format_args!("the key store is damaged at byte {offset}"))
}

pub(crate) fn refusal(folder: &Folder, cause: &dyn std::fmt::Display) -> Error {
    let path = folder.path.join(DURABLE_STORE);
    Error::new(
        ErrorKind::Format,
        format!(
            "{cause}; {} is left as it is: to do without it, restore a backup or move it away",
            path.display()
        ),
    )
}
