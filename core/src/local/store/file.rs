//! The key store as a file in the bus's folder, open in this process.
//!
//! Every use is under a `flock` on a descriptor that is never mapped, so a kill releases it.
//! Whoever finds the store gone retires the arena, so that subscribers get a gap. One that is damaged
//! or left from before a reboot is deleted first, unless it is durable.

use std::{io, sync::Arc};

use super::names::{self, STEP, StoreName};
use crate::{
    Error, ErrorKind, Result,
    keyspace::{Lmdb, Store, Table},
    local::members::{folder::MemberFile, member::Member},
    sys::{self, File, FileStatus, failpoint},
};

/// Keys do not take the last of the file system, which subscribing needs.
const SPACE_LEFT_FOR_OTHERS: u64 = 2 << 20;
/// A smaller file is not worth compacting, and more rows than this would hold up other writers for too long.
const SMALLEST_COMPACTED: usize = 4 * STEP;
const MOST_COPIED: usize = 256 << 20;

pub(crate) struct KeyFile {
    pub member: Arc<Member>,
    name: StoreName,
    file: File,
    /// Opened under the lock.
    store: Option<Lmdb>,
    /// After a compaction has failed, the next waits until the rows take less than this.
    compacts_below: usize,
}

/// The file while this process has it.
pub(crate) struct LockedFile<'a>(&'a mut KeyFile);

pub(crate) enum LockOutcome<'a> {
    Granted(LockedFile<'a>),
    Busy,
    /// It is no longer the bus's store: rejoin, and open that.
    Gone,
}

impl KeyFile {
    /// `None` if the file is gone, in which case the arena has been retired.
    pub fn open(member: Arc<Member>) -> Result<Option<Self>> {
        let opened = names::open(&member)?;
        Ok(opened.map(|(name, file)| Self { member, name, file, store: None, compacts_below: MOST_COPIED }))
    }

    pub fn has_its_descriptors(&self) -> bool {
        self.member.has_its_descriptors()
            && self.file.is_ours()
            && self.store.iter().all(|store| store.file.is_ours())
    }

    pub fn lock(&mut self) -> Result<LockOutcome<'_>> {
        if !self.file.try_lock().map_err(|cause| self.error("lock", cause))? {
            return Ok(LockOutcome::Busy);
        }
        failpoint("keys.locked");
        let locked = LockedFile(self);
        match locked.0.catch_up() {
            Ok(true) => return Ok(LockOutcome::Granted(locked)),
            Ok(false) => {}
            Err(damage) if damage.kind() == ErrorKind::Format => locked.0.discard(damage)?,
            Err(error) => return Err(error),
        }
        Ok(LockOutcome::Gone)
    }

    fn has_its_name(&self, status: &FileStatus) -> bool {
        FileStatus::at(&self.name.path(&self.member)).is_ok_and(|found| found.id == status.id)
    }

    /// Maps the file as it is now. False if it has been deleted, replaced or renamed.
    fn catch_up(&mut self) -> Result<bool> {
        let status = self.file.status().map_err(|cause| self.error("inspect", cause))?;
        let size = status.length as usize;
        // LMDB opens by path, which must lead to the file that is locked.
        if status.is_deleted || self.store.is_none() && !self.has_its_name(&status) {
            return Ok(false);
        } else if size < self.store.as_ref().map_or(STEP, Lmdb::size) {
            self.store = None;
            return Err(Lmdb::cut_short());
        }
        self.store = Some(match self.store.take() {
            Some(store) if store.size() == size => store,
            Some(store) => store.resized(size)?,
            None if self.name.is_from_another_boot(&self.member) => {
                return Err(Error::new(ErrorKind::Format, "the key store is from before a restart"));
            }
            None => {
                let _ = self.member.folder.itself.try_lock_shared();
                let store = Lmdb::open(&self.name.path(&self.member), size, self.file.space().total)?;
                if self.name == StoreName::DURABLE {
                    self.name.adopt(&self.member);
                }
                store
            }
        });
        Ok(true)
    }

    fn discard(&mut self, damage: Error) -> Result<()> {
        if self.name == StoreName::DURABLE || damage == Lmdb::of_another_version() {
            return Err(self.explain(damage));
        }
        if self.file.status().is_ok_and(|status| self.has_its_name(&status)) {
            self.member.folder.remove(&self.name.to_string());
            self.member.retire_arena();
        }
        Ok(())
    }

    fn explain(&self, damage: Error) -> Error {
        let path = self.name.path(&self.member);
        let remedy = match self.name {
            StoreName::DURABLE => format!("{} is left as it is: restore it, or move it away", path.display()),
            _ => format!("delete {}, or use another bus name", path.display()),
        };
        Error::new(ErrorKind::Format, format!("{damage}; {remedy}"))
    }

    /// Space is reserved before it is mapped, so a full file system is an error and not SIGBUS.
    fn grow(&mut self, store: Lmdb) -> Result<()> {
        let size = store.size();
        let free = self.file.space().free;
        let room = usize::try_from(free.saturating_sub(SPACE_LEFT_FOR_OTHERS)).unwrap_or(usize::MAX);
        let more = (size / 4).next_multiple_of(STEP).min(room / STEP * STEP);
        let reserved = match more {
            0 => Err(sys::no_space()),
            _ => self.file.reserve_unshared(size as u64, more as u64),
        };
        failpoint("keys.reserved");
        self.store = Some(if reserved.is_ok() { store.resized(size + more)? } else { store });
        reserved.map_err(|cause| self.error("enlarge", cause))
    }

    fn error(&self, action: &str, cause: impl Into<io::Error>) -> Error {
        self.member.folder.error(action, &self.name.to_string(), cause)
    }
}

impl LockedFile<'_> {
    /// Whether it has the name that keeps it through a restart of the host.
    pub fn is_durable(&self) -> bool {
        self.0.name == StoreName::DURABLE
    }

    /// Like [`LockedFile::is_durable`], but also if another process made it so after this one opened it.
    pub fn syncs(&self) -> bool {
        self.is_durable() || self.0.store.as_ref().is_some_and(|store| store.is_synced)
    }

    /// Call once all of it is on disk.
    pub fn name_as_durable(&mut self) -> Result<()> {
        let file = &mut *self.0;
        let (folder, durable) = (&file.member.folder, StoreName::DURABLE.to_string());
        let is_this = |found: FileStatus| file.file.status().is_ok_and(|own| own.id == found.id);
        // A link never replaces a store, as a rename would.
        let linked = match folder.link(&file.name.to_string(), &durable) {
            Err(_) if folder.status_of(&durable).is_ok_and(is_this) => Ok(()),
            linked => linked,
        };
        failpoint("keys.linked");
        linked.and_then(|()| folder.sync()).map_err(|cause| folder.error("create", &durable, cause))?;
        file.name = StoreName::DURABLE;
        file.name.adopt(&file.member);
        Ok(())
    }

    /// Replaces a file that is mostly free pages by a copy of its rows. The store is not to be used after this.
    pub fn give_back_space(mut self) {
        let is_worth_it = self.0.store.as_ref().is_some_and(|store| {
            let used = store.used_bytes;
            store.has_shrunk
                && store.size() >= SMALLEST_COMPACTED
                && used < self.0.compacts_below.min(store.size() / 8)
        });
        // Someone else may have made it durable, and may have died before giving it that name.
        if !is_worth_it || self.syncs() && !self.is_durable() && self.name_as_durable().is_err() {
            return;
        }
        let file = &mut *self.0;
        let Some(store) = &mut file.store else { return };
        let (member, draft) = (&file.member, MemberFile::KeysDraft.of(file.member.id));
        let (name, used) = (file.name, store.used_bytes);
        let copied = names::draft(member, (2 * used).next_multiple_of(STEP).max(STEP))
            .and_then(|mut copy| store.copy_to(&mut copy));
        failpoint("keys.compacted");
        name.adopt(member);
        let is_synced = store.is_synced;
        if copied.is_ok() && member.folder.replace(&draft, &name.to_string()).is_ok() {
            // Others may keep it mapped for long, and use it no more. A durable one is needed until the new name is on disk.
            // One that still has a name is someone's backup.
            let is_deleted = file.file.status().is_ok_and(|status| status.is_deleted);
            if (!is_synced || member.folder.sync().is_ok()) && is_deleted {
                let _ = file.file.discard_contents();
            }
            file.store = None;
        } else {
            member.folder.remove(&draft);
            file.compacts_below = used / 2;
        }
    }
}

impl Store for LockedFile<'_> {
    fn transact(&mut self, work: &mut dyn FnMut(&mut dyn Table) -> Result<()>) -> Result<()> {
        let file = &mut *self.0;
        while let Some(mut store) = file.store.take() {
            let outcome = store.transact(work);
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Full) {
                file.grow(store)?;
                continue;
            }
            file.store = Some(store);
            return outcome.map_err(|error| {
                if error.kind() == ErrorKind::Format { file.explain(error) } else { error }
            });
        }
        Err(file.error("map", io::ErrorKind::OutOfMemory))
    }
}

impl Drop for LockedFile<'_> {
    fn drop(&mut self) {
        self.0.file.unlock();
    }
}
