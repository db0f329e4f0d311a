//! A file that is being made to take the place of the store or of its journal.
//!
//! Its name is never used twice, so renaming it succeeds once at most, and never after it has been removed.
//! Its maker keeps it locked, which tells others whether that process is alive.

use std::io;

use crate::{
    Error, Result,
    sys::{File, Folder},
};

#[derive(Clone, Copy)]
pub(crate) enum DraftKind {
    Store,
    Journal,
}

impl DraftKind {
    pub fn name(self, id: u64) -> String {
        format!("{id:016x}.{}", ["keyscopy", "journalcopy"][self as usize])
    }

    /// The ids of the folder's drafts of this kind.
    pub fn list(self, folder: &Folder) -> Result<Vec<u64>> {
        let parse =
            |name: String| u64::from_str_radix(name.get(..16)?, 16).ok().filter(|&id| self.name(id) == name);
        let ids = folder.listing().filter_map(|name| name.map(parse).transpose());
        ids.collect::<io::Result<_>>().map_err(|cause| Error::file("list", &folder.path, cause))
    }

    /// Removes those whose makers have died, and says whether any may be left.
    pub fn clear_dead(self, folder: &Folder) -> bool {
        let is_live = |&id: &u64| {
            let name = self.name(id);
            let remove_if_dead = |file: &File| Ok(file.try_lock_shared()?.then(|| folder.remove(&name)));
            folder.with_file(&name, remove_if_dead).map_or(true, |removed| removed.is_none())
        };
        self.list(folder).map_or(true, |ids| ids.into_iter().filter(is_live).count() > 0)
    }
}

/// Dropping it removes it, unless it has been put in place.
pub(crate) struct Draft<'a> {
    folder: &'a Folder,
    pub id: u64,
    pub name: String,
    pub file: File,
}

impl<'a> Draft<'a> {
    pub fn create(folder: &'a Folder, kind: DraftKind) -> Result<Self> {
        loop {
            let id = random_id()?;
            let draft = Self { folder, id, name: kind.name(id), file: folder.create(&kind.name(id))? };
            // Another process may find the file before it is locked, and take it for a dead one's.
            let locked =
                draft.file.try_lock().and_then(|is_locked| Ok(is_locked && !draft.file.status()?.is_deleted));
            if locked.map_err(|cause| draft.error(cause))? {
                return Ok(draft);
            }
        }
    }

    pub fn error(&self, cause: io::Error) -> Error {
        self.folder.error("write", &self.name, cause)
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.folder.remove(&self.name);
        // A mapping would keep the lock.
        self.file.unlock();
    }
}

/// It is never zero.
pub(crate) fn random_id() -> Result<u64> {
    getrandom::u64().map(|id| id | 1).map_err(|cause| Error::io("make an id", io::Error::other(cause)))
}
