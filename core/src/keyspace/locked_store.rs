//! One caller's turn with the store: a transaction, then its events, then the alarm.

use std::{error::Error as _, io, sync::atomic::Ordering::SeqCst, time::Duration};

use super::{Contention, JournalEnd, KeyEventSink, Keys, Store, header::StoreHeader, outbox};
use crate::{
    Error, ErrorKind, Result,
    snapshot::StoreMemory,
    sys::{clock::unix_ms, failpoint},
};

/// If a writer dies with events unpublished, a timer takes over after this long.
const TAKEOVER_MS: u64 = 500;
/// On a full file system, one write evicts up to this many times a sixteenth of the keys, before it fails.
const EVICTION_ROUNDS: usize = 8;

/// A bus that keeps its own keys.
pub(crate) trait KeyspaceOwner {
    /// Calls `visit` with the store, unless someone else has it. With `durable`, the store is made so first.
    /// It calls again if a transaction failed because the store was taken over.
    fn visit(&self, durable: bool, visit: &mut dyn FnMut(&mut LockedStore<'_>) -> Result<()>) -> Result<()>;

    fn contention(&self) -> &Contention;

    /// Blocks until the journal is on disk up to `end`.
    fn sync(&self, _end: JournalEnd) -> Result<()> {
        Ok(())
    }

    /// Who has the store, and why it cannot be taken over, if that is known.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// Whether a write waits for the disk, as far as this process has seen.
    fn is_durable(&self) -> bool {
        false
    }
}

pub(crate) struct LockedStore<'a> {
    store: &'a mut dyn Store,
    sink: &'a dyn KeyEventSink,
    /// As of this turn's transaction, if it had one.
    state: Option<StoreHeader>,
}

/// What a transaction came to.
pub(super) struct Committed<T> {
    pub result: Result<T>,
    /// The number of its last event, if it had any.
    pub last_event: Option<u64>,
}

/// Whether the error is one command's reply, rather than a failure of the store that undoes its transaction.
pub(crate) fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Response | ErrorKind::TooLarge) && !error.is_undone()
}

impl<'a> LockedStore<'a> {
    pub fn new(store: &'a mut dyn Store, sink: &'a dyn KeyEventSink) -> Self {
        Self { store, sink, state: None }
    }

    /// For a store that is older than its bus. No one there subscribed when its events were filed.
    pub fn pass_over_outbox(&mut self) -> Result<()> {
        let sink = self.sink;
        self.store.transact(&mut |table| {
            StoreHeader::load(table)
                .map(|(state, _)| _ = sink.published().fetch_max(state.events_filed, SeqCst))
        })
    }

    pub(super) fn journal_end(&self) -> Option<JournalEnd> {
        self.store.journal_end()
    }

    pub(super) fn memory(&mut self) -> Result<StoreMemory> {
        let mut memory = StoreMemory { file_bytes: self.store.file_bytes(), ..StoreMemory::default() };
        self.store.transact(&mut |table| {
            let (state, _) = StoreHeader::load(table)?;
            (memory.used, memory.max) = (state.used, state.max_memory(table));
            memory.keys = state.keys_in_database.iter().sum();
            Ok(())
        })?;
        Ok(memory)
    }

    /// Runs `work` and commits. A refused command commits too: it may have expired keys.
    /// With `expires_due_keys`, due keys expire first, unless the outbox is backed up.
    pub(super) fn run<T>(
        &mut self,
        db: u8,
        expires_due_keys: bool,
        work: impl Fn(&mut Keys<'_>) -> Result<T>,
    ) -> Result<Committed<T>> {
        let mut outcome = self.commit(db, expires_due_keys, &work);
        // Keys that are due may hold the room. Live ones go only for a full disk, never for one process's limit.
        if expires_due_keys
            && (is_disk_full(&outcome) || io_failure(&outcome) == Some(io::ErrorKind::FileTooLarge))
        {
            while self.commit(db, false, |keys| keys.expire_some())?.result? {}
            outcome = self.commit(db, false, &work);
            for _ in 0..EVICTION_ROUNDS {
                if !is_disk_full(&outcome) || !self.evict_a_sixteenth()? {
                    break;
                }
                outcome = self.commit(db, false, &work);
            }
        }
        outcome
    }

    /// In small transactions, since each needs free pages for its copies. Returns whether any key went.
    fn evict_a_sixteenth(&mut self) -> Result<bool> {
        let used = self.state.map_or(0, |state| state.used);
        while self.commit(0, false, |keys| keys.evict_some(used - used.div_ceil(16)))?.result? {}
        Ok(self.state.is_some_and(|state| state.used < used))
    }

    fn commit<T>(
        &mut self,
        db: u8,
        expires_due_keys: bool,
        work: impl Fn(&mut Keys<'_>) -> Result<T>,
    ) -> Result<Committed<T>> {
        let (sink, mut outcome) = (self.sink, None);
        let published = sink.published().load(SeqCst);
        self.store.transact(&mut |table| {
            let (mut keys, is_outdated) = Keys::begin(table, sink, db)?;
            // A store that was put back from a backup is behind the bus, and its next events would be passed over.
            if published > keys.state.events_filed {
                outbox::clear(keys.table, &mut keys.state, published)?;
                (keys.state.events_cleared, keys.state.events_filed) = (published, published);
                keys.save(published)?;
            }
            let before = keys.state;
            if expires_due_keys && before.events_filed <= published {
                keys.expire_some()?;
            }
            let mut result = match work(&mut keys) {
                Err(fault) if !is_refusal(&fault) => return Err(fault),
                result => result,
            };
            if keys.state != before || is_outdated {
                keys.save(published)?;
                // The write stands, as not every store can undo it, but its caller must know.
                result = advance_alarm(sink, &before, &keys.state).and(result);
                failpoint("keys.written");
            }
            keys.finish();
            let last_event = Some(keys.state.events_filed).filter(|&last| last != before.events_filed);
            outcome = Some((keys.state, keys.removal.is_some(), Committed { result, last_event }));
            Ok(())
        })?;
        failpoint("keys.committed");
        let (state, is_removing, outcome) = outcome.expect("a transaction that succeeds has run");
        self.state = Some(state);
        self.store.note_removal(is_removing);
        Ok(outcome)
    }

    /// Publishes the outbox and sets the alarm. Gives the time to wait if events are left.
    /// `note` is shown the number of each that it publishes, and its deliveries.
    pub(super) fn settle(&mut self, paced: bool, note: &mut dyn FnMut(u64, u64)) -> Result<Option<Duration>> {
        let (sink, mut pause) = (self.sink, None);
        let mut state = self.state.filter(|state| state.events_filed <= sink.published().load(SeqCst));
        if state.is_none() {
            self.store.transact(&mut |table| {
                state = Some(StoreHeader::load(table)?.0);
                pause = outbox::publish(table, sink, paced, note)?;
                Ok(())
            })?;
        }
        let alarm = if pause.is_some() { Some(unix_ms()) } else { state.and_then(|state| state.alarm()) };
        let (alarm, standing) = (alarm.unwrap_or(0), sink.alarm().load(SeqCst));
        // Compared first: publishers read the same cache line. Once the store is taken, the alarm is the taker's.
        if standing != alarm && !self.store.is_taken() {
            let _ = sink.alarm().compare_exchange(standing, alarm, SeqCst, SeqCst);
        }
        Ok(pause)
    }

    pub(super) fn has_published(&self, event: u64) -> bool {
        self.sink.published().load(SeqCst) >= event
    }

    /// For a caller that leaves events behind, and may never come back for them.
    pub(super) fn hand_over(&self) -> Result<()> {
        self.sink.wake_timers_by(unix_ms())
    }
}

fn io_failure<T>(outcome: &Result<T>) -> Option<io::ErrorKind> {
    outcome.as_ref().err()?.source()?.downcast_ref().map(io::Error::kind)
}

fn is_disk_full<T>(outcome: &Result<T>) -> bool {
    matches!(io_failure(outcome), Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

/// The alarm moves earlier before the commit and later only after it, so a kill never delays it.
fn advance_alarm(sink: &dyn KeyEventSink, before: &StoreHeader, after: &StoreHeader) -> Result<()> {
    let takeover = (after.events_filed != before.events_filed).then(|| unix_ms() + TAKEOVER_MS);
    if let Some(alarm) = after.alarm().into_iter().chain(takeover).min() {
        let earlier = |standing| (standing == 0 || alarm < standing).then_some(alarm);
        let _ = sink.alarm().try_update(SeqCst, SeqCst, earlier);
    }
    match after.alarm() {
        Some(alarm) if before.alarm().is_none_or(|old| alarm < old) => sink.wake_timers_by(alarm),
        _ => Ok(()),
    }
}
