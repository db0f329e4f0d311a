//! The key store as a file in the bus's folder, open in this process: locking it, or taking it over.
//!
//! Every use is under a `flock`, which a kill releases. Whoever finds the store gone retires the arena, so that
//! subscribers get a gap. One that is damaged is deleted first, and a journal then fills the next.

use std::{
    io,
    sync::atomic::Ordering::{Relaxed, SeqCst},
};

use super::{names::STEP, shared_file::SharedFile, space};
use crate::{
    Error, ErrorKind, Result,
    keyspace::{Lmdb, Table},
    sys::{Thread, clock, failpoint, test_setting},
};

/// How long a holder may stand still before the store is taken from it. A larger store adds about half the time
/// that its copy takes.
const PATIENCE_MS: u64 = 200;
const BYTES_FOR_EACH_MS: u64 = 4 << 20;
/// One call in a script can take long and show no progress, and would be taken over without end. So each rerun
/// in a row doubles the extra time. A process that is paused in its first two still holds no one up for a second.
const FIRST_EXTRA_PATIENCE_MS: u64 = 250;
const MOST_EXTRA_PATIENCE_MS: u64 = 16_000;
/// Others wait while space is reserved, so growth stops after about this long. Every process then maps the
/// file again, so it does not stop sooner.
const GROWTH_US: u64 = 4_000;
const RESERVED_AT_ONCE: usize = 4 * STEP;
/// A smaller file is not worth compacting, and more rows than this would hold up others for too long.
const SMALLEST_COMPACTED: usize = 4 * STEP;
const MOST_COMPACTED: usize = 256 << 20;
/// More rows than this are compacted only after a while, since they may be about to go too.
const MOST_COMPACTED_AT_ONCE: usize = 4 << 20;
const COMPACTION_DELAY_MS: u64 = 2_000;
/// Freeing this much takes a few milliseconds.
const MOST_FREED_IN_PLACE: usize = 32 << 20;

pub(crate) struct KeyFile {
    pub shared: SharedFile,
    /// Opened under the lock.
    store: Option<Lmdb>,
    /// The holder's progress when this process last saw it change, and when that was.
    watched: Option<(u64, u64)>,
    /// Why the store could not be taken from the holder that is being watched.
    pub obstacle: Option<Error>,
    /// After a compaction has failed, the next waits until the rows take less than this.
    compacts_below: usize,
    sparse_since_ms: Option<u64>,
    is_compaction_put_off: bool,
}

/// The file while this process has it.
pub(crate) struct LockedFile<'a>(&'a mut KeyFile);

pub(crate) enum LockOutcome<'a> {
    Granted(LockedFile<'a>),
    Busy,
    /// It is no longer the bus's store: rejoin, and open that.
    Gone,
}

/// The error of a transaction that did not count, and has to run again on the file's successor.
pub(crate) fn replaced() -> Error {
    Error::new(ErrorKind::Interrupted, "the key store was replaced")
}

/// What a holder asks for when it runs a transaction again, after one with `last_ms`.
pub(crate) fn more_patience(last_ms: u64) -> u64 {
    (2 * last_ms).clamp(FIRST_EXTRA_PATIENCE_MS, MOST_EXTRA_PATIENCE_MS)
}

impl KeyFile {
    pub fn new(shared: SharedFile) -> Self {
        let (store, watched, obstacle, sparse_since_ms, is_compaction_put_off) = Default::default();
        Self {
            shared,
            store,
            watched,
            obstacle,
            compacts_below: MOST_COMPACTED,
            sparse_since_ms,
            is_compaction_put_off,
        }
    }

    /// For a file that has been replaced. A thread frees a large one, unless the next write may need its room.
    pub fn free(self) {
        let size = self.store.as_ref().map_or(0, Lmdb::size);
        if size > MOST_FREED_IN_PLACE && space::room_to_grow(&self.shared.member) > size as u64 {
            let _ = Thread::spawn("nearcast-free", move || {
                self.shared.free_if_unused();
                drop(self);
            });
        } else {
            self.shared.free_if_unused();
        }
    }

    pub fn has_its_descriptors(&self) -> bool {
        self.shared.member.has_its_descriptors()
            && self.shared.file.is_ours()
            && self.store.iter().all(|store| store.file.is_ours())
    }

    pub fn lock(&mut self, extra_patience_ms: u64) -> Result<LockOutcome<'_>> {
        let shared = &self.shared;
        let is_locked = shared.file.try_lock().map_err(|cause| shared.error("lock", cause))?;
        let status = shared.status().inspect_err(|_| shared.file.unlock())?;
        let size = status.length as usize;
        // Garbage may look like a file that has been taken, and then cannot be copied.
        let is_damaged = size < self.store.as_ref().map_or(STEP, Lmdb::size)
            || is_locked && self.obstacle.is_some() && shared.is_unreadable(size);
        if status.is_deleted || is_damaged {
            is_damaged.then(|| shared.discard());
            shared.file.unlock();
            return Ok(LockOutcome::Gone);
        } else if !is_locked || shared.words.is_taken() {
            is_locked.then(|| shared.file.unlock());
            return Ok(if self.watch_holder(status.length)? { LockOutcome::Gone } else { LockOutcome::Busy });
        }
        shared.words.holder.store(shared.member.id, Relaxed);
        shared.words.extra_patience_ms.store(extra_patience_ms, Relaxed);
        shared.words.progress.fetch_add(1, Relaxed);
        (self.watched, self.obstacle) = (None, None);
        failpoint("keys.locked");
        let locked = LockedFile(self);
        match locked.0.map(size) {
            Ok(true) => return Ok(LockOutcome::Granted(locked)),
            Ok(false) => {}
            Err(damage) if damage == Lmdb::of_another_version() => return Err(locked.explain(&damage)),
            Err(damage) if damage.kind() == ErrorKind::Format => locked.0.shared.discard(),
            Err(error) => return Err(error),
        }
        Ok(LockOutcome::Gone)
    }

    /// Takes the store over if its holder, or its taker, has stood still. Returns whether it has been replaced.
    fn watch_holder(&mut self, size: u64) -> Result<bool> {
        let (shared, words, now_ms) = (&self.shared, &self.shared.words, clock::coarse_ms());
        if words.is_taken() && shared.finish_replacing()? {
            return Ok(true);
        }
        let progress = words.progress.load(SeqCst);
        let since_ms =
            self.watched.filter(|watched| watched.0 == progress).map_or(now_ms, |watched| watched.1);
        self.watched = Some((progress, since_ms));
        // More than any holder asks for is damage.
        let extra_ms = Some(words.extra_patience_ms.load(Relaxed)).filter(|&ms| ms <= MOST_EXTRA_PATIENCE_MS);
        let patience_ms = test_setting("NEARCAST_TEST_PATIENCE_MS").unwrap_or(PATIENCE_MS)
            + size / BYTES_FOR_EACH_MS
            + extra_ms.unwrap_or(0);
        // The swap shows progress, so that other waiters leave the copying to this one.
        if now_ms.saturating_sub(since_ms) < patience_ms
            || words.progress.compare_exchange(progress, progress.wrapping_add(1), SeqCst, SeqCst).is_err()
        {
            return Ok(false);
        }
        shared.blame(words.holder.load(Relaxed));
        self.obstacle = shared.replace(0).err();
        Ok(self.obstacle.is_none())
    }

    /// Maps the file as it is now. False if it has been deleted, replaced or renamed.
    fn map(&mut self, size: usize) -> Result<bool> {
        self.store = match self.store.take() {
            Some(store) if store.size() == size => Some(store),
            Some(store) => Some(store.resized(size)?),
            None => self.shared.open_lmdb(|path| Lmdb::open(path, size, self.shared.file.space().total))?,
        };
        Ok(self.store.is_some())
    }

    /// Adds `least` bytes, and up to a quarter while that is quick, as far as there is room. Space is reserved
    /// before it is mapped, so a full file system is an error and not SIGBUS.
    fn grow(&mut self, mut store: Lmdb, least: usize) -> Result<()> {
        let (shared, size, began_us) = (&self.shared, store.size(), clock::precise_us());
        let room = usize::try_from(space::room_to_grow(&shared.member)).unwrap_or(usize::MAX);
        let most = least.max(size / 4).min(room) / STEP * STEP;
        // A copy has its free pages side by side, and so may have room where this file has none.
        if most == 0 && store.scattered_bytes()? > (size / 8).max(STEP) && shared.replace(size).is_ok() {
            return Err(replaced());
        }
        let (mut more, mut failure) = (0, None);
        while failure.is_none() && more < most && (more < least || clock::precise_us() < began_us + GROWTH_US)
        {
            let piece = RESERVED_AT_ONCE.min(most - more);
            match shared.file.reserve_unshared((size + more) as u64, piece as u64) {
                Ok(()) => more += piece,
                Err(cause) => failure = Some(shared.error("enlarge", cause)),
            }
            shared.words.progress.fetch_add(1, Relaxed);
        }
        failpoint("keys.reserved");
        if more == 0 {
            self.store = Some(store);
            return Err(failure.unwrap_or_else(|| space::refusal(&shared.member)));
        }
        store.resized(size + more).map(|store| self.store = Some(store))
    }
}

impl LockedFile<'_> {
    pub fn shared(&self) -> &SharedFile {
        &self.0.shared
    }

    /// The length of the file, and what its rows took after this process's last transaction.
    pub fn size_and_use(&self) -> (usize, usize) {
        self.0.store.as_ref().map_or((0, 0), |store| (store.size(), store.used_bytes))
    }

    pub fn explain(&self, damage: &Error) -> Error {
        let path = self.shared().name.path(&self.shared().member);
        Error::new(
            ErrorKind::Format,
            format!("{damage}; to do without {}, delete it or use another bus name", path.display()),
        )
    }

    /// Runs `work` and commits, or fails with [`replaced`] if that did not count.
    pub fn transact(&mut self, work: &mut dyn FnMut(&mut dyn Table) -> Result<()>) -> Result<()> {
        let (file, mut growth) = (&mut *self.0, STEP);
        while let Some(mut store) = file.store.take() {
            let (words, before) = (&file.shared.words, store.last_commit());
            if !words.count(before) {
                return Err(replaced());
            }
            let outcome = store.transact(&words.progress, work);
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Full) {
                file.grow(store, growth)?;
                growth *= 2;
                continue;
            }
            // What was only read stands even if the file has been taken since: it was true when this began.
            let after = file.store.insert(store).last_commit();
            if after != before {
                failpoint("keys.uncounted");
                if !words.count(after) {
                    return Err(replaced());
                }
            }
            return outcome;
        }
        Err(file.shared.error("map", io::ErrorKind::OutOfMemory))
    }

    /// So that rows which are about to be deleted are not copied first.
    pub fn put_off_compaction(&mut self, is_put_off: bool) {
        self.0.is_compaction_put_off = is_put_off;
    }

    /// Replaces a file that is mostly free pages by a copy of its rows, and says whether it did.
    pub fn give_back_space(self) -> bool {
        let ((size, used), file) = (self.size_and_use(), &mut *self.0);
        let has_shrunk = file.store.as_ref().is_some_and(|store| store.has_shrunk);
        if !has_shrunk || size < SMALLEST_COMPACTED || used >= file.compacts_below.min(size / 8) {
            file.sparse_since_ms = None;
            return false;
        }
        let now_ms = clock::coarse_ms();
        if file.is_compaction_put_off
            || used > MOST_COMPACTED_AT_ONCE
                && now_ms - *file.sparse_since_ms.get_or_insert(now_ms) < COMPACTION_DELAY_MS
        {
            return false;
        }
        file.compacts_below = used / 2;
        file.shared.replace(0).is_ok()
    }
}

impl Drop for LockedFile<'_> {
    fn drop(&mut self) {
        let shared = &self.0.shared;
        shared.words.progress.fetch_add(1, Relaxed);
        shared.file.unlock();
    }
}
