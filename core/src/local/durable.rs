//! Puts a durable store's records on disk, outside the store's lock.
//!
//! One process at a time is the *syncer*: it writes every record that is waiting, whoever made it, so one sync
//! serves them all. If it stands still, another takes its place. That is harmless, since both write the same bytes.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    thread,
    time::Duration,
};

use super::{
    LocalBus,
    members::{folder::DURABLE_STORE, member::Member},
    store::{
        drafts::{DraftKind, random_id},
        journal::Journal,
        shared_file::MappedWords,
        turn::{Turn, lost},
    },
};
use crate::{
    Result,
    keyspace::{JournalEnd, journal_rows::UnsyncedRecords},
    sys::{Deadline, failpoint, test_setting},
};

/// How long a syncer may take before another takes its place.
const PATIENCE_MS: u64 = 250;
const PAUSE: Duration = Duration::from_micros(50);

/// What a syncer has to do.
pub(super) struct Batch {
    pub member: Arc<Member>,
    words: Arc<MappedWords>,
    token: u64,
    /// The file that has the journal's name, and will keep it unless this syncer replaces it.
    pub journal: Option<Arc<Journal>>,
    pub records: UnsyncedRecords,
}

impl Batch {
    /// Call once the records are on disk.
    pub fn finish(self) {
        self.words.synced.fetch_max(self.records.end, SeqCst);
        self.give_up();
    }

    pub fn give_up(self) {
        let _ = self.words.syncer.compare_exchange(self.token, 0, SeqCst, SeqCst);
    }
}

enum Attempt {
    Synced,
    Syncer(Batch),
    Follower(Arc<MappedWords>, u64),
}

impl LocalBus {
    /// Blocks until the journal is on disk up to `end`.
    pub(super) fn sync_journal(&self, end: JournalEnd) -> Result<()> {
        while let Some(batch) = self.become_syncer(end, random_id()?)? {
            let Some((journal, head)) =
                batch.journal.clone().and_then(|file| Some((file.clone(), file.head?)))
            else {
                batch.give_up();
                self.rewrite_journal()?;
                continue;
            };
            let written = journal.write(&batch.member.folder, head, &batch.records);
            if written.is_ok() {
                batch.finish()
            } else {
                batch.give_up()
            };
            return written;
        }
        Ok(())
    }

    /// Waits until this process is the syncer, or else until another has synced up to `end`.
    pub(super) fn become_syncer(&self, end: JournalEnd, token: u64) -> Result<Option<Batch>> {
        let patience =
            Duration::from_millis(test_setting("NEARCAST_TEST_PATIENCE_MS").unwrap_or(PATIENCE_MS));
        let mut overdue = 0;
        loop {
            let (words, syncer) = match self.wait_for_turn(|turn| attempt(turn, end, token, overdue))? {
                Attempt::Synced => return Ok(None),
                Attempt::Syncer(batch) => return Ok(Some(batch)),
                Attempt::Follower(words, syncer) => (words, syncer),
            };
            let deadline = Deadline::after(Some(patience));
            while words.syncer.load(SeqCst) == syncer && !words.is_taken() && !deadline.has_passed() {
                thread::sleep(PAUSE);
            }
            if words.synced.load(SeqCst) >= end.position {
                return Ok(None);
            }
            overdue = if deadline.has_passed() { syncer } else { 0 };
        }
    }
}

fn attempt(turn: &mut Turn<'_>, end: JournalEnd, token: u64, overdue: u64) -> Result<Attempt> {
    let (member, words) = (turn.file.shared().member.clone(), turn.file.shared().words.clone());
    if turn.read(|_, state| Ok(state.end.load))? != end.load {
        return Err(lost());
    } else if turn.synced() >= end.position {
        return Ok(Attempt::Synced);
    }
    let syncer = words.syncer.load(SeqCst);
    if ![0, token, overdue].contains(&syncer) {
        return Ok(Attempt::Follower(words, syncer));
    } else if ![0, token].contains(&syncer) {
        turn.file.shared().blame(words.syncing_member.load(SeqCst));
        // It may be about to put a new journal in place, which would lack what is synced from now on.
        let (folder, draft) = (&member.folder, DraftKind::Journal.name(syncer));
        folder.remove(&draft);
        let finished =
            folder.replace_once(&draft, DURABLE_STORE, turn.journal.open.as_ref().map(|old| old.id));
        finished.map_err(|cause| folder.error("replace", DURABLE_STORE, cause))?;
    }
    words.syncing_member.store(member.id, SeqCst);
    words.syncer.store(token, SeqCst);
    failpoint("journal.leading");
    // This fails if the store has been taken. So every later syncer sees the token, and has these records too.
    let synced = turn.synced();
    let records = turn.read(|table, state| state.unsynced(table, synced))?;
    turn.find_journal()?;
    Ok(Attempt::Syncer(Batch { member, words, token, journal: turn.journal.open.clone(), records }))
}
