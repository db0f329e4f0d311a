//! The arena as a file: created whole under another name, and checked before it is mapped.

use std::{io, path::PathBuf, sync::atomic::Ordering::Relaxed, thread, time::Duration};

use super::folder::MemberFile;
use crate::{
    Error, ErrorKind, Result,
    local::{
        log::Log,
        shared::memory::{MAX_SEGMENTS, Memory, SEGMENT_BYTES, file_length, segment_offset},
    },
    sys::{self, File, FileId, FileStatus, Folder, clock, failpoint, test_setting},
};

pub(crate) const NAME: &str = "arena";
const MAGIC: u64 = u64::from_ne_bytes(*b"nearcast");
/// Covers the arena, its records, the subscription tables and the side files.
pub(crate) const FORMAT_VERSION: u64 = 4;
/// The number of the boot that made the arena follows its stamp, before the header's first cache line.
const BOOT_OFFSET: u64 = 16;
const MIN_SEGMENTS: usize = 8;
/// Enough to keep rolling if the file system fills up later.
const FIRST_SEGMENTS: usize = 3;
const MAX_POOL_BUDGET: u64 = 1 << 30;

pub(crate) struct Arena {
    pub log: Log,
    /// See [`Pool::budget`](crate::local::pool::files::Pool::budget).
    pub pool_budget: usize,
    path: PathBuf,
    id: FileId,
}

impl Arena {
    /// Opens the folder's arena. If there is none, drafts one as member `id`.
    pub fn open(folder: &Folder, id: u64) -> Result<Self> {
        loop {
            match folder.open_file(NAME) {
                Ok(file) => return Self::map(folder, file),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => create(folder, id)?,
                Err(cause) => return Err(folder.error("open", NAME, cause)),
            }
        }
    }

    pub fn map(folder: &Folder, file: File) -> Result<Self> {
        let path = folder.path.join(NAME);
        let status = file.status().map_err(|cause| Error::file("inspect", &path, cause))?;
        let version = format_version(&file).map_err(|cause| Error::file("read", &path, cause))?;
        let capacity =
            (MIN_SEGMENTS..=MAX_SEGMENTS).find(|&count| file_length(count) as u64 == status.length);
        let refusal = |problem: &str| {
            let remedy = "stop the processes that use it, or use another bus name";
            Error::new(ErrorKind::Format, format!("{} {problem}; {remedy}", path.display()))
        };
        if let Some(version) = version.filter(|&version| version != FORMAT_VERSION) {
            return Err(refusal(&format!(
                "has format version {version}, and this nearcast reads {FORMAT_VERSION}"
            )));
        }
        let capacity =
            capacity.filter(|_| version.is_some()).ok_or_else(|| refusal("is damaged, or is not a bus"))?;
        let pool_budget =
            test_setting("NEARCAST_TEST_POOL_BYTES").unwrap_or(MAX_POOL_BUDGET.min(file.space().total / 4));
        let memory = Memory::map(file, capacity).map_err(|cause| Error::file("map", &path, cause))?;
        let log = Log { memory };
        log.head().map_err(|_| refusal("is damaged"))?;
        Ok(Self { log, pool_budget: pool_budget as usize, path, id: status.id })
    }

    /// The boot in which it was made, or zero if that is not known.
    pub fn boot(&self) -> u32 {
        let mut word = [0; 4];
        self.log.memory.file.read_at(&mut word, BOOT_OFFSET).map_or(0, |()| u32::from_ne_bytes(word))
    }

    /// Whether a newcomer would open this very arena.
    pub fn is_in_place(&self) -> bool {
        match FileStatus::at(&self.path) {
            Ok(status) => status.id == self.id,
            Err(cause) => !matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }

    /// Whether it is in place and has its length, by one system call.
    pub fn is_whole(&self) -> bool {
        let length = file_length(self.log.memory.capacity()) as u64;
        FileStatus::at(&self.path).is_ok_and(|status| (status.id, status.length) == (self.id, length))
    }

    /// A publisher checks once in each tick of the clock that its arena is in place. So once the
    /// tick in which this one was made is over, no publish begins in one that it has replaced.
    pub fn wait_until_all_use_it(&self) {
        while clock::coarse_ms() == self.log.memory.header().made_ms.load(Relaxed) {
            thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn has_its_stamp(&self) -> bool {
        self.log.memory.stamp() == [MAGIC, FORMAT_VERSION]
    }

    /// Deletes the arena, which has every member move to a new one.
    pub fn retire(&self, folder: &Folder) {
        if folder.status_of(NAME).is_ok_and(|status| status.id == self.id) {
            folder.remove(NAME);
            failpoint("arena.retired");
        }
    }
}

/// `None` if the file is not an arena.
pub(crate) fn format_version(file: &File) -> io::Result<Option<u64>> {
    let mut stamp = [[0; 8]; 2];
    if file.status()?.length >= size_of_val(&stamp) as u64 {
        file.read_at(stamp.as_flattened_mut(), 0)?;
    }
    let [magic, version] = stamp.map(u64::from_ne_bytes);
    Ok((magic == MAGIC).then_some(version))
}

/// Puts a new arena in the place of one that no one uses, with the id of its key store.
pub(crate) fn replace(folder: &Folder, id: u64, store: u64) -> Result<()> {
    let draft = MemberFile::Draft.of(id);
    let replaced =
        format(folder, folder.create(&draft)?, id, store).and_then(|()| folder.replace(&draft, NAME));
    failpoint("takeover.replaced");
    replaced.inspect_err(|_| folder.remove(&draft)).map_err(|cause| folder.error("replace", NAME, cause))
}

/// Puts an arena in place, unless another process is quicker.
fn create(folder: &Folder, id: u64) -> Result<()> {
    let draft = MemberFile::Draft.of(id);
    let linked =
        format(folder, folder.create(&draft)?, id, 0).and_then(|()| match folder.link(&draft, NAME) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        });
    failpoint("arena.linked");
    folder.remove(&draft);
    linked.map_err(|cause| folder.error("create", NAME, cause))
}

fn format(folder: &Folder, file: File, id: u64, store: u64) -> io::Result<()> {
    let capacity = capacity_for(&file);
    file.set_length(file_length(capacity) as u64)?;
    // Where space cannot be reserved later, it is all taken now, unless the file system has no size.
    if !file.reserve(0, segment_offset(FIRST_SEGMENTS) as u64)? && file.space().total != u64::MAX {
        file.reserve_unshared(0, file_length(capacity) as u64)?;
    }
    failpoint("arena.reserved");
    file.write_at(&sys::boot_number().to_ne_bytes(), BOOT_OFFSET)?;
    let log = Log { memory: Memory::map(file, capacity)? };
    log.format(FIRST_SEGMENTS);
    log.memory.header().made_ms.store(clock::coarse_ms(), Relaxed);
    log.memory.header().pool.name.store(id, Relaxed);
    let keys = &log.memory.header().keys;
    keys.store.store(store, Relaxed);
    // Keys that are older than the arena may be due, so the first timer has a look.
    keys.alarm.store(folder.names().any(|name| name.ends_with(".keys")).into(), Relaxed);
    log.memory.set_stamp([MAGIC, FORMAT_VERSION]);
    failpoint("arena.formatted");
    Ok(())
}

/// At most an eighth of the file system, so that a container's 64 MB has room for the largest payload.
fn capacity_for(file: &File) -> usize {
    let fitting = usize::try_from(file.space().total / 8).unwrap_or(usize::MAX) / SEGMENT_BYTES;
    let wanted = test_setting("NEARCAST_TEST_SEGMENTS").map_or(fitting, |segments| segments as usize);
    wanted.clamp(MIN_SEGMENTS, MAX_SEGMENTS)
}
