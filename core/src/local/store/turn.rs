//! One turn with the store. If that is durable, the turn loads it first, and adds a record to each commit.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use super::{
    file::{LockedFile, replaced},
    journal::Journal,
    load, space,
};
use crate::{
    Error, ErrorKind, Result,
    keyspace::{
        JournalEnd, Store, Table,
        changes::RecordingTable,
        journal_rows::{JournalState, RECORD_HEAD},
    },
    local::members::{folder::DURABLE_STORE, member::Member},
    sys::failpoint,
};

/// The journal's file grows by this much more than a record needs.
const JOURNAL_STEP: u64 = 256 << 10;

/// What a process knows of the journal of the store file that it has open.
#[derive(Default)]
pub(crate) struct KnownJournal {
    has_looked: bool,
    /// Set once the rows have been found loaded, and keeping a journal.
    is_ready: bool,
    pub open: Option<Arc<Journal>>,
    pub length: u64,
}

pub(crate) struct Turn<'a> {
    pub file: LockedFile<'a>,
    pub journal: &'a mut KnownJournal,
    end: Option<JournalEnd>,
}

impl<'a> Turn<'a> {
    pub fn begin(file: LockedFile<'a>, journal: &'a mut KnownJournal) -> Result<Self> {
        let mut turn = Self { file, journal, end: None };
        if !turn.journal.has_looked || turn.is_durable() {
            turn.find_journal()?;
            if turn.journal.open.is_some() || turn.is_durable() {
                turn.make_durable()?;
            }
            turn.journal.has_looked = true;
        }
        Ok(turn)
    }

    pub fn is_durable(&self) -> bool {
        self.file.shared().words.is_durable.load(SeqCst) != 0
    }

    /// How far the journal is on disk. Zero until it has a file.
    pub fn synced(&self) -> u64 {
        self.file.shared().words.synced.load(SeqCst)
    }

    /// Opens the file that has the journal's name now. If that has been deleted, the keys go with it.
    pub fn find_journal(&mut self) -> Result<()> {
        let (had_file, folder) = (self.synced() != 0, &self.file.shared().member.folder);
        let status = |journal: &Arc<Journal>| journal.file.status();
        let mut found = self.journal.open.as_ref().map(status);
        // A backup by a hard link keeps a replaced file from showing as deleted.
        let is_named = |id| folder.status_of(DURABLE_STORE).is_ok_and(|named| named.id == id);
        if !matches!(&found, Some(Ok(status)) if is_named(status.id)) {
            self.journal.open = Journal::open(folder)?.map(Arc::new);
            found = self.journal.open.as_ref().map(status);
        }
        let found = found.transpose().map_err(|cause| folder.error("inspect", DURABLE_STORE, cause))?;
        self.journal.length = found.as_ref().map_or(0, |status| status.length);
        if found.is_none() && had_file { Err(self.start_afresh()) } else { Ok(()) }
    }

    fn start_afresh(&self) -> Error {
        self.file.shared().discard();
        replaced()
    }

    /// Has every commit from now on make a record, whoever makes it. A journal that exists is loaded first.
    pub fn make_durable(&mut self) -> Result<()> {
        while !self.journal.is_ready {
            self.file.shared().words.is_durable.store(1, SeqCst);
            let mut state = None;
            self.file.transact(&mut |table| JournalState::load(table).map(|found| state = found))?;
            match (state, self.journal.open.clone()) {
                (Some(JournalState { loading_at: None, .. }), _) => self.journal.is_ready = true,
                (Some(state), Some(journal)) => self.load_piece(&journal, state)?,
                (Some(_), None) => return Err(self.start_afresh()),
                (None, None) => self.file.transact(&mut |table| load::first_state()?.save(table))?,
                (None, Some(journal)) => {
                    load::stop_rewrites(&self.file.shared().member.folder, &journal)?;
                    self.file.transact(&mut load::start_again)?;
                    self.find_journal()?;
                }
            }
            failpoint("journal.begun");
        }
        Ok(())
    }

    fn load_piece(&mut self, journal: &Journal, state: JournalState) -> Result<()> {
        let (member, words) = (self.file.shared().member.clone(), self.file.shared().words.clone());
        let loaded =
            self.file.transact(&mut |table| load::load_piece(&member.folder, journal, &words, table, state));
        // The file may be restored before the next attempt.
        if loaded.as_ref().is_err_and(|error| error.kind() == ErrorKind::Format) {
            self.file.transact(&mut load::start_again)?;
        }
        loaded
    }

    /// Runs `work` on the rows as they are, and makes no record.
    pub fn read<T>(&mut self, work: impl Fn(&dyn Table, JournalState) -> Result<T>) -> Result<T> {
        let mut outcome = None;
        self.file.transact(&mut |table| {
            JournalState::load(table)?
                .map(|state| work(table, state))
                .transpose()
                .map(|found| outcome = found)
        })?;
        outcome.ok_or_else(lost)
    }

    fn transact_with_record(&mut self, work: &mut dyn FnMut(&mut dyn Table) -> Result<()>) -> Result<()> {
        let (member, synced, mut end) = (self.file.shared().member.clone(), self.synced(), None);
        self.file.transact(&mut |table| {
            let mut state = JournalState::load(table)?.ok_or_else(lost)?;
            let mut recording = RecordingTable::new(table);
            work(&mut recording)?;
            let RecordingTable { changes, has_grown, .. } = recording;
            if !changes.is_empty() {
                state.add(table, &changes, synced)?;
                self.journal.reserve(&member, state.end.position, has_grown)?;
            }
            end = Some(state.end);
            Ok(())
        })?;
        self.end = end;
        Ok(())
    }
}

impl KnownJournal {
    /// Gives the file its space before the commit, so that a full disk refuses a write and does not lose it.
    fn reserve(&mut self, member: &Member, position: u64, has_grown: bool) -> Result<()> {
        let head = self.open.as_ref().and_then(|journal| journal.head);
        let end = head.map_or(0, |head| head.offset_of(position) + RECORD_HEAD as u64);
        if end > self.length {
            let more = end - self.length + JOURNAL_STEP;
            let room = if has_grown { space::room_to_grow(member) } else { space::room_to_borrow(member) };
            if more > room {
                return Err(space::refusal(member));
            }
            let extended = member.folder.extend(DURABLE_STORE, more as usize);
            extended.map_err(|cause| member.folder.error("enlarge", DURABLE_STORE, cause))?;
            self.length += more;
        }
        Ok(())
    }
}

/// For a write whose store was deleted or damaged before the write was on disk.
pub(crate) fn lost() -> Error {
    Error::new(
        ErrorKind::Io,
        "the key store was deleted or set up afresh, and the write may not have been kept",
    )
}

impl Store for Turn<'_> {
    fn transact(&mut self, work: &mut dyn FnMut(&mut dyn Table) -> Result<()>) -> Result<()> {
        let outcome =
            if self.journal.is_ready { self.transact_with_record(work) } else { self.file.transact(work) };
        outcome.map_err(
            |error| if error.kind() == ErrorKind::Format { self.file.explain(&error) } else { error },
        )
    }

    fn note_removal(&mut self, is_under_way: bool) {
        self.file.put_off_compaction(is_under_way);
    }

    fn is_taken(&self) -> bool {
        self.file.shared().words.is_taken()
    }

    fn journal_end(&self) -> Option<JournalEnd> {
        self.end
    }

    fn file_bytes(&self) -> Option<u64> {
        Some(self.file.size_and_use().0 as u64 + self.journal.length)
    }
}
