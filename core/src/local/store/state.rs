//! What one process keeps for the keys of a host bus.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use super::{
    file::{KeyFile, LockOutcome, more_patience},
    names,
    shared_file::SharedFile,
    turn::{KnownJournal, Turn},
};
use crate::{
    ErrorKind, Result,
    keyspace::{Contention, KeyEventInterest},
    local::members::member::Member,
    sys::Lock,
};

#[derive(Default)]
pub(crate) struct LocalKeys {
    pub store: Lock<OpenStore>,
    pub interest: KeyEventInterest,
    pub contention: Contention,
    pub is_durable: AtomicBool,
    /// Set while a thread syncs or rewrites the journal.
    pub is_tending: AtomicBool,
    /// After that has failed, when it is tried again.
    pub retries_at_ms: AtomicU64,
    pub is_rewrite_overdue: AtomicBool,
}

#[derive(Default)]
pub(crate) struct OpenStore {
    /// The member that counts as a user of the store. It stays until the next one does.
    user: Option<Arc<Member>>,
    /// Whether the last attempt found the store's first user clearing the folder.
    pub is_being_set_up: bool,
    /// Once it has been needed.
    pub file: Option<(KeyFile, KnownJournal)>,
    /// When the arena was last found in place.
    pub checked_ms: u64,
    extra_patience_ms: u64,
}

pub(crate) enum TurnOutcome<T> {
    Done(T),
    Busy,
    /// The file was replaced, and nothing of an unfinished transaction counts. Rejoin, and try again.
    Gone,
}

impl OpenStore {
    pub fn try_turn<T>(
        &mut self,
        member: &Arc<Member>,
        work: impl FnOnce(&mut Turn<'_>) -> Result<T>,
    ) -> Result<TurnOutcome<T>> {
        if !self.user.as_ref().is_some_and(|user| Arc::ptr_eq(user, member)) {
            self.file = None;
            self.is_being_set_up = !names::begin_use(member)?;
            if self.is_being_set_up {
                return Ok(TurnOutcome::Busy);
            }
            self.user = Some(member.clone());
        }
        if self.file.is_none() {
            self.file =
                SharedFile::open(member.clone())?.map(|file| (KeyFile::new(file), KnownJournal::default()));
        }
        let Some((file, journal)) = &mut self.file else { return Ok(TurnOutcome::Gone) };
        let (outcome, is_replaced) = match file.lock(self.extra_patience_ms)? {
            LockOutcome::Busy => (TurnOutcome::Busy, false),
            LockOutcome::Gone => (TurnOutcome::Gone, true),
            LockOutcome::Granted(locked) => {
                let done = Turn::begin(locked, journal).and_then(|mut turn| {
                    Ok((TurnOutcome::Done(work(&mut turn)?), turn.file.give_back_space()))
                });
                let is_undone = done.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted);
                self.extra_patience_ms = if is_undone { more_patience(self.extra_patience_ms) } else { 0 };
                if is_undone { (TurnOutcome::Gone, true) } else { done? }
            }
        };
        self.file.take_if(|_| is_replaced).into_iter().for_each(|(file, _)| file.free());
        Ok(outcome)
    }
}

impl LocalKeys {
    pub fn has_its_descriptors(&self) -> bool {
        let has_them = |(file, journal): &(KeyFile, KnownJournal)| {
            file.has_its_descriptors() && journal.open.iter().all(|journal| journal.file.is_ours())
        };
        // The lock is taken only by a thread that is about to end.
        self.store.try_lock().is_none_or(|store| store.file.iter().all(has_them))
    }

    /// Tells the bus since when `member` has listened for key events.
    pub fn declare(&self, member: &Member) {
        self.interest.with_since(|since| {
            member.log().member(member.slot).hears_keys_since.store(since.unwrap_or(0), SeqCst);
        });
    }

    /// The alarm, or zero if it is nothing to this process.
    pub fn alarm(&self, member: &Member) -> u64 {
        self.interest.since().map_or(0, |_| member.log().memory.header().keys.alarm.load(SeqCst))
    }
}
