//! Writes a new journal, which starts with a snapshot of the rows, and puts it in the old one's place.
//!
//! The rows are read in short turns while others go on writing, and the records made meanwhile follow them.
//! Only the last step is done as the syncer, so that nothing is synced to the old file and missing from the new.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use super::{
    LocalBus,
    members::folder::DURABLE_STORE,
    store::{
        drafts::{Draft, DraftKind},
        journal::{Head, Journal, SNAPSHOT_OFFSET},
        space,
        turn::{Turn, lost},
    },
};
use crate::{
    Result,
    keyspace::{
        JournalEnd,
        journal_rows::{CHECKSUM, JournalState, record, rows_as_changes},
    },
    sys::{self, Folder, Thread, clock, failpoint, test_setting},
};

const BYTES_IN_A_TURN: usize = 64 << 10;
const COPIED_AT_ONCE: u64 = 1 << 20;
/// A journal is rewritten once it is twice what the rows take, and this much more.
const SLACK: u64 = 8 << 20;
/// Commands that only read make records too, as when they expire a key. This many wait for a write.
const MOST_UNSYNCED: u64 = 1 << 20;
const PAUSE_AFTER_FAILURE_MS: u64 = 10_000;
const NEVER: u64 = u64::MAX;

/// How many times the journal is as long as it may be.
pub(super) fn excess(turn: &Turn<'_>) -> u64 {
    let slack = test_setting("NEARCAST_TEST_JOURNAL_SLACK").unwrap_or(SLACK);
    turn.journal.length / (2 * turn.file.size_and_use().1 as u64 + slack)
}

impl LocalBus {
    /// Starts a thread if the journal is too long, or if too many records wait that no writer will sync.
    pub(super) fn tend_journal(&self, turn: &Turn<'_>, end: JournalEnd) {
        let (excess, keys) = (excess(turn), &self.keys);
        keys.is_rewrite_overdue.store(excess > 1, SeqCst);
        let has_work = excess > 0 || end.position.saturating_sub(turn.synced()) > MOST_UNSYNCED;
        if let Some(bus) = self.this.upgrade().filter(|_| has_work && self.begin_tending()) {
            let tend = move || {
                let synced = bus.sync_journal(end);
                bus.end_tending(if excess > 0 {
                    synced.and_then(|()| bus.rewrite_unless_begun())
                } else {
                    synced
                });
            };
            Thread::spawn("nearcast-work", tend).map_or_else(|error| self.end_tending(Err(error)), drop);
        }
    }

    /// For a writer that has synced. Processes that live for a moment would never see their threads finish.
    pub(super) fn rewrite_if_overdue(&self) {
        if self.keys.is_rewrite_overdue.swap(false, SeqCst)
            && clock::coarse_ms() >= self.keys.retries_at_ms.load(SeqCst)
        {
            self.note_outcome(self.rewrite_unless_begun());
        }
    }

    fn begin_tending(&self) -> bool {
        clock::coarse_ms() >= self.keys.retries_at_ms.load(SeqCst) && !self.keys.is_tending.swap(true, SeqCst)
    }

    fn end_tending(&self, outcome: Result<()>) {
        self.note_outcome(outcome);
        self.keys.is_tending.store(false, SeqCst);
    }

    fn note_outcome(&self, outcome: Result<()>) {
        if outcome.is_err() {
            self.keys.retries_at_ms.store(clock::coarse_ms() + PAUSE_AFTER_FAILURE_MS, SeqCst);
        }
    }

    /// A rewrite that another process has begun is left to it, unless that seems to be paused.
    fn rewrite_unless_begun(&self) -> Result<()> {
        let is_begun = DraftKind::Journal.clear_dead(&self.member().folder);
        let excess = self.wait_for_turn(|turn| turn.read(|_, _| Ok(())).map(|()| excess(turn)))?;
        if excess > if is_begun { 2 } else { 0 } { self.rewrite_journal() } else { Ok(()) }
    }

    /// It also succeeds if another process has replaced the journal first.
    pub(super) fn rewrite_journal(&self) -> Result<()> {
        let member = self.member();
        let (folder, draft) = (&member.folder, Draft::create(&member.folder, DraftKind::Journal)?);
        let (start, old, used) = self.wait_for_turn(|turn| {
            Ok((turn.read(|_, state| Ok(state))?, turn.journal.open.clone(), turn.file.size_and_use().1))
        })?;
        if used as u64 > space::room_to_borrow(&member) {
            return Err(draft.error(sys::no_space()));
        }
        let log_offset = self.write_snapshot(&draft, start)?;
        let mut head = Head { log_offset, log_position: start.end.position, least_end: 0 };
        let synced = self.wait_for_turn(|turn| Ok(turn.synced()))?;
        let is_the_old =
            |now: &Option<Arc<Journal>>| now.as_ref().map(|now| now.id) == old.as_ref().map(|old| old.id);
        // Most of the waiting for the disk comes before other writers have to wait too.
        if !self.wait_for_turn(|turn| Ok(is_the_old(&turn.journal.open)))? {
            return Ok(());
        }
        let copied = copy_log(folder, old.as_deref(), &draft, head, head.log_position, synced)?;
        draft.file.sync().map_err(|cause| draft.error(cause))?;
        failpoint("journal.drafted");
        let Some(batch) = self.become_syncer(JournalEnd { position: NEVER, ..start.end }, draft.id)? else {
            return Ok(());
        };
        if !is_the_old(&batch.journal) {
            batch.give_up();
            return Ok(());
        }
        // After a failure from here on it stays the syncer, so that the next one sees to the draft.
        let copied = copy_log(folder, old.as_deref(), &draft, head, copied, batch.records.start)?;
        head.least_end = head.offset_of(batch.records.end);
        let place = || {
            draft.file.write_at(&batch.records.from(copied)[CHECKSUM..], head.offset_of(copied))?;
            head.write(&draft)?;
            draft.file.sync()?;
            failpoint("journal.placing");
            folder.replace_once(&draft.name, DURABLE_STORE, old.as_ref().map(|old| old.id))?;
            failpoint("journal.placed");
            // Another syncer may have removed the draft.
            let id = draft.file.status()?.id;
            folder.sync().map(|()| folder.status_of(DURABLE_STORE).is_ok_and(|named| named.id == id))
        };
        if place().map_err(|cause| draft.error(cause))? {
            batch.finish()
        } else {
            batch.give_up()
        };
        Ok(())
    }

    /// Returns where the log starts.
    fn write_snapshot(&self, draft: &Draft<'_>, start: JournalState) -> Result<u64> {
        let (mut next, mut offset, mut checksum) = (Some(vec![0]), SNAPSHOT_OFFSET, 0);
        let mut append = |bytes: &[u8]| {
            draft.file.write_at(bytes, offset).map_err(|cause| draft.error(cause))?;
            offset += bytes.len() as u64;
            Ok(offset)
        };
        while let Some(from) = next {
            let (changes, bytes);
            (changes, next) = self.wait_for_turn(|turn| {
                turn.read(|table, state| match state.end.load == start.end.load {
                    true => rows_as_changes(table, &from, BYTES_IN_A_TURN),
                    false => Err(lost()),
                })
            })?;
            (bytes, checksum) = record(checksum, start.end.load, &changes);
            append(&bytes[CHECKSUM..])?;
            failpoint("journal.snapshot");
        }
        append(&start.checksum.to_be_bytes())
    }
}

/// Copies the records between two positions, and returns the position that the draft then reaches.
fn copy_log(
    folder: &Folder,
    old: Option<&Journal>,
    draft: &Draft<'_>,
    head: Head,
    from: u64,
    to: u64,
) -> Result<u64> {
    for start in (from..to).step_by(COPIED_AT_ONCE as usize) {
        let (old, old_head) = old.and_then(|old| Some((old, old.head?))).ok_or_else(lost)?;
        let mut bytes = vec![0; COPIED_AT_ONCE.min(to - start) as usize];
        old.read(folder, &mut bytes, old_head.offset_of(start))?;
        draft.file.write_at(&bytes, head.offset_of(start)).map_err(|cause| draft.error(cause))?;
    }
    Ok(from.max(to))
}
