//! The arena as a file: created whole under another name, and checked before it is mapped.

use std::{io, path::PathBuf};

use rustix::{
    fs::{AtFlags, OFlags, Stat, fstat, fstatvfs, ftruncate, linkat, stat, statat},
    io::{Errno, pread},
    process::{Resource, getrlimit},
};

use super::{
    folder::{Folder, MemberFile},
    log::Log,
    memory::{MAX_SEGMENTS, Memory, SEGMENT_BYTES, TABLES_BYTES, file_length, reserve_space},
};
use crate::{
    Error, ErrorKind, Result,
    sys::{failpoint, fork::PrivateFd, test_setting},
};

const NAME: &str = "arena";
const MAGIC: u64 = u64::from_ne_bytes(*b"nearcast");
/// Covers the arena, its records and the subscription files.
const FORMAT_VERSION: u64 = 1;
const MIN_SEGMENTS: usize = 8;
/// Enough to keep rolling if the file system fills up later.
const FIRST_SEGMENTS: usize = 3;

pub(super) struct Arena {
    pub log: Log,
    path: PathBuf,
    status: Stat,
}

impl Arena {
    /// Opens the folder's arena. If there is none, drafts one as member `id`.
    pub fn open(folder: &Folder, id: u64) -> Result<Self> {
        loop {
            match folder.open_file(NAME, OFlags::empty()) {
                Ok(file) => return Self::map(folder, file),
                Err(Errno::NOENT) => create(folder, id)?,
                Err(cause) => return Err(folder.error("open", NAME, cause)),
            }
        }
    }

    fn map(folder: &Folder, file: PrivateFd) -> Result<Self> {
        let path = folder.path.join(NAME);
        let status = fstat(&file).map_err(|cause| Error::file("inspect", &path, cause))?;
        let mut stamp = [[0; 8]; 2];
        pread(&file, stamp.as_flattened_mut(), 0).map_err(|cause| Error::file("read", &path, cause))?;
        let [magic, version] = stamp.map(u64::from_ne_bytes);
        let capacity =
            (MIN_SEGMENTS..=MAX_SEGMENTS).find(|&count| file_length(count) as i64 == status.st_size);
        let refusal = |problem: &str| {
            let remedy = "stop the processes that use it and delete it, or use another bus name";
            Error::new(ErrorKind::Format, format!("{} {problem}; {remedy}", path.display()))
        };
        if magic == MAGIC && version != FORMAT_VERSION {
            return Err(refusal(&format!(
                "has format version {version}, and this nearcast reads {FORMAT_VERSION}"
            )));
        }
        let capacity =
            capacity.filter(|_| magic == MAGIC).ok_or_else(|| refusal("is damaged, or is not a bus"))?;
        let memory = Memory::map(file, capacity).map_err(|cause| Error::file("map", &path, cause))?;
        let log = Log { memory };
        log.head().map_err(|_| refusal("is damaged"))?;
        Ok(Self { log, path, status })
    }

    /// Whether a newcomer would open this very arena.
    pub fn is_in_place(&self) -> bool {
        match stat(&self.path) {
            Ok(status) => self.is_same_file(&status),
            Err(cause) => !matches!(cause, Errno::NOENT | Errno::NOTDIR),
        }
    }

    pub fn has_its_stamp(&self) -> bool {
        self.log.memory.stamp() == [MAGIC, FORMAT_VERSION]
    }

    /// Deletes the arena, which has every member move to a new one.
    pub fn retire(&self, folder: &Folder) {
        if statat(folder, NAME, AtFlags::empty()).is_ok_and(|status| self.is_same_file(&status)) {
            folder.remove(NAME);
            failpoint("arena.retired");
        }
    }

    fn is_same_file(&self, other: &Stat) -> bool {
        (other.st_dev, other.st_ino) == (self.status.st_dev, self.status.st_ino)
    }
}

/// Puts an arena in place, unless another process is quicker.
fn create(folder: &Folder, id: u64) -> Result<()> {
    let draft = MemberFile::Draft.of(id);
    let linked = format(folder.create(&draft)?).and_then(|()| {
        match linkat(folder, &draft, folder, NAME, AtFlags::empty()) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    });
    failpoint("arena.linked");
    folder.remove(&draft);
    linked.map_err(|cause| folder.error("create", NAME, cause))
}

fn format(file: PrivateFd) -> io::Result<()> {
    let capacity = capacity_for(&file)?;
    // Past this limit the kernel would answer with a signal.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < file_length(capacity) as u64) {
        return Err(io::Error::other("it needs more than this process's file size limit (ulimit -f)"));
    }
    ftruncate(&file, file_length(capacity) as u64)?;
    reserve_space(&file, 0, file_length(FIRST_SEGMENTS))?;
    failpoint("arena.reserved");
    let log = Log { memory: Memory::map(file, capacity)? };
    log.format(FIRST_SEGMENTS);
    log.memory.set_stamp([MAGIC, FORMAT_VERSION]);
    failpoint("arena.formatted");
    Ok(())
}

/// At most half of the file system, so that a container's 64 MB has room for others.
fn capacity_for(file: &PrivateFd) -> io::Result<usize> {
    let system = fstatvfs(file)?;
    let half = match system.f_blocks.saturating_mul(system.f_frsize) {
        0 => usize::MAX,
        bytes => usize::try_from(bytes / 2).unwrap_or(usize::MAX),
    };
    let fitting = half.saturating_sub(TABLES_BYTES) / SEGMENT_BYTES;
    let wanted = test_setting("NEARCAST_TEST_SEGMENTS").map_or(fitting, |segments| segments as usize);
    Ok(wanted.clamp(MIN_SEGMENTS, MAX_SEGMENTS))
}
