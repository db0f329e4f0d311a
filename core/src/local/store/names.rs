//! Finds the key store among the bus's files, or makes one. It outlives the arena, which only remembers its name.

use std::{fmt, io, path::PathBuf, sync::atomic::Ordering::SeqCst};

use super::{drafts::DraftKind, journal::Journal};
use crate::{
    Error, Result,
    keyspace::Lmdb,
    local::members::{
        folder::{self, DURABLE_STORE_ID, MemberFile},
        member::Member,
    },
    sys::{self, File, failpoint},
};

/// A store's first size, and its unit of growth.
pub(crate) const STEP: usize = 512 << 10;

/// The top half tells which boot made the store. It is zero if that is not known.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct StoreName(u64);

impl fmt::Display for StoreName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&folder::store_name(self.0))
    }
}

impl StoreName {
    fn of_this_boot() -> Self {
        Self(u64::from(sys::boot_number()) << 32 | 2)
    }

    fn boot(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn all(member: &Member) -> Result<Vec<Self>> {
        let parse = |file: String| {
            u64::from_str_radix(file.get(..16)?, 16)
                .ok()
                .map(Self)
                .filter(|name| name.0 != 0 && name.to_string() == file)
        };
        let names = member.folder.listing().filter_map(|name| name.map(parse).transpose());
        names.collect::<io::Result<_>>().map_err(|cause| Error::file("list", &member.folder.path, cause))
    }

    pub fn path(self, member: &Member) -> PathBuf {
        member.folder.path.join(self.to_string())
    }

    /// Removes every other store: it has lost a race.
    fn adopt(self, member: &Member) {
        // They are listed before the checks, so that none can be a later arena's.
        let others = Self::all(member).into_iter().flatten().filter(|&other| other != self);
        if member.has_current_arena() && member.log().memory.header().keys.store.load(SeqCst) == self.0 {
            others.for_each(|other| member.folder.remove(&other.to_string()));
        }
    }
}

/// Makes the member a user of the store, as a shared lock on the folder shows. False if it has to try again.
///
/// A store is never synced, so a power cut may have torn it. The first user therefore removes one from another
/// boot, and one that a journal can fill again. One that is in use is trusted, whatever boot a sandbox reports.
pub(crate) fn begin_use(member: &Member) -> Result<bool> {
    let (folder, named) = (&member.folder, &member.log().memory.header().keys.store);
    let failed = |cause| Error::file("lock", &folder.path, cause);
    let has_journal = Journal::open(folder)?.is_some();
    let is_suspect = |name: &StoreName| has_journal || folder::is_from_another_boot(folder, name.boot());
    // An arena of an earlier release names the durable file itself.
    let _ = named.compare_exchange(DURABLE_STORE_ID, 0, SeqCst, SeqCst);
    if StoreName::all(member)?.iter().any(is_suspect) && folder.itself.try_lock().map_err(failed)? {
        for name in
            StoreName::all(member).inspect_err(|_| folder.itself.unlock())?.into_iter().filter(is_suspect)
        {
            let _ = named.compare_exchange(name.0, 0, SeqCst, SeqCst);
            folder.remove(&name.to_string());
        }
    }
    [DraftKind::Store, DraftKind::Journal].into_iter().for_each(|kind| _ = kind.clear_dead(folder));
    folder.itself.try_lock_shared().map_err(failed)
}

/// `None` if the store that the arena names is gone, in which case the arena has been retired.
pub(crate) fn open(member: &Member) -> Result<Option<(StoreName, File)>> {
    let named = &member.log().memory.header().keys.store;
    if named.load(SeqCst) == 0 {
        let is_of_this_boot = |name: &StoreName| name.boot() == StoreName::of_this_boot().boot();
        let found = StoreName::all(member)?.into_iter().max_by_key(is_of_this_boot);
        let _ = named.compare_exchange(0, found.map_or_else(|| create(member), Ok)?.0, SeqCst, SeqCst);
    }
    let name = StoreName(named.load(SeqCst));
    match member.folder.open_file(&name.to_string()) {
        Ok(file) => {
            name.adopt(member);
            Ok(Some((name, file)))
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            member.retire_arena();
            Ok(None)
        }
        Err(cause) => Err(member.folder.error("open", &name.to_string(), cause)),
    }
}

/// Makes the empty file `name` an empty store of `size` bytes, of which the first [`STEP`] have their space.
pub(crate) fn format(member: &Member, name: &str, file: &File, size: usize) -> Result<Lmdb> {
    let failed = |cause| member.folder.error("create", name, cause);
    file.check_may_reach(size as u64).map_err(failed)?;
    let store = Lmdb::create(&member.folder.path.join(name), size)?;
    file.reserve_unshared(0, STEP as u64).map(|()| store).map_err(failed)
}

/// Puts an empty store in place, unless another process is quicker.
fn create(member: &Member) -> Result<StoreName> {
    let (folder, own, name) =
        (&member.folder, MemberFile::KeysDraft.of(member.id), StoreName::of_this_boot());
    let linked = format(member, &own, &folder.create(&own)?, STEP).map(drop).and_then(|()| {
        failpoint("keys.created");
        match folder.link(&own, &name.to_string()) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                Err(folder.error("create", &name.to_string(), cause))
            }
            _ => Ok(name),
        }
    });
    folder.remove(&own);
    linked
}
