//! Finds the key store among the bus's files, or makes one. It outlives the arena, which only remembers its name.

use std::{fmt, io, path::PathBuf, sync::atomic::Ordering::SeqCst};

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

/// The top half tells which boot made the store. It is zero if that is not known, or the store is durable.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct StoreName(u64);

impl fmt::Display for StoreName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&folder::store_name(self.0))
    }
}

impl StoreName {
    pub const DURABLE: Self = Self(DURABLE_STORE_ID);

    fn of_this_boot() -> Self {
        Self(u64::from(sys::boot_number()) << 32 | 2)
    }

    fn boot(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The stores in the folder that are not durable.
    fn volatile(member: &Member) -> io::Result<Vec<Self>> {
        let parse = |file: String| {
            u64::from_str_radix(file.get(..16)?, 16)
                .ok()
                .map(Self)
                .filter(|name| name.0 != 0 && name.to_string() == file)
        };
        member.folder.listing().filter_map(|name| name.map(parse).transpose()).collect()
    }

    pub fn path(self, member: &Member) -> PathBuf {
        member.folder.path.join(self.to_string())
    }

    /// Such a store was never synced, so a power cut may have torn it. Some sandboxes have a boot id
    /// of their own, so one that is in use, as the lock on the folder tells, is trusted anyway.
    pub fn is_from_another_boot(self, member: &Member) -> bool {
        let folder = &member.folder.itself;
        let is_unused =
            folder::is_from_another_boot(&member.folder, self.boot()) && folder.try_lock().unwrap_or(false);
        if is_unused {
            folder.unlock();
        }
        is_unused
    }

    /// Removes every other store that is not durable: it has lost a race, or is an older name of this one.
    pub fn adopt(self, member: &Member) {
        let named = &member.log().memory.header().keys.store;
        if self == Self::DURABLE {
            named.store(self.0, SeqCst);
        }
        // They are listed before the checks, so that none can be a later arena's.
        let others = Self::volatile(member).into_iter().flatten().filter(|&other| other != self);
        if member.has_current_arena() && named.load(SeqCst) == self.0 {
            others.for_each(|other| member.folder.remove(&other.to_string()));
        }
    }
}

/// `None` if the store that the arena names is gone, in which case the arena has been retired.
pub(crate) fn open(member: &Member) -> Result<Option<(StoreName, File)>> {
    let named = &member.log().memory.header().keys.store;
    let open = |name: StoreName| match member.folder.open_file(&name.to_string()) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened
            .map(|file| Some((name, file)))
            .map_err(|cause| member.folder.error("open", &name.to_string(), cause)),
    };
    let mut opened = open(StoreName::DURABLE)?;
    if opened.is_none() {
        if named.load(SeqCst) == 0 {
            let found = StoreName::volatile(member)
                .map_err(|cause| Error::file("list", &member.folder.path, cause))?
                .into_iter()
                .max_by_key(|name| name.boot() == StoreName::of_this_boot().boot());
            let _ = named.compare_exchange(0, found.map_or_else(|| create(member), Ok)?.0, SeqCst, SeqCst);
        }
        // It may have been made durable since the first look.
        opened = open(StoreName(named.load(SeqCst)))?
            .map_or_else(|| open(StoreName::DURABLE), |opened| Ok(Some(opened)))?;
    }
    match &opened {
        // It may be any file of that name, so no other store goes until it has been read.
        Some((StoreName::DURABLE, _)) => {}
        Some((name, _)) => name.adopt(member),
        None => member.retire_arena(),
    }
    Ok(opened)
}

/// An empty store of `size` bytes, as this member's [`MemberFile::KeysDraft`].
pub(crate) fn draft(member: &Member, size: usize) -> Result<Lmdb> {
    let (folder, name) = (&member.folder, MemberFile::KeysDraft.of(member.id));
    let (file, failed) = (folder.create(&name)?, |cause| folder.error("create", &name, cause));
    file.check_may_reach(size as u64).map_err(failed)?;
    let store = Lmdb::create(&folder.path.join(&name), size)?;
    file.reserve_unshared(0, size as u64).map(|()| store).map_err(failed)
}

/// Puts an empty store in place, unless another process is quicker.
fn create(member: &Member) -> Result<StoreName> {
    let (folder, own, name) =
        (&member.folder, MemberFile::KeysDraft.of(member.id), StoreName::of_this_boot());
    let linked = draft(member, STEP).map(drop).and_then(|()| {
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
