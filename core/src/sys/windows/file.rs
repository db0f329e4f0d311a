//! A file that processes share.

use std::{
    fs, io,
    os::windows::{
        fs::{FileExt, OpenOptionsExt},
        io::AsRawHandle,
    },
    path::{Path, PathBuf},
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use windows_sys::Win32::{
    Foundation::{ERROR_DISK_FULL, ERROR_LOCK_VIOLATION},
    Storage::FileSystem::{
        FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, GetDiskFreeSpaceExW, LOCKFILE_EXCLUSIVE_LOCK,
        LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFileEx,
    },
    System::IO::OVERLAPPED,
};

use super::{
    names::{self, id_of},
    outcome::{check, has_code, wide},
};
use crate::sys::status::{FileId, FileStatus, Space};

pub(crate) struct File {
    pub(super) file: fs::File,
    /// The name that it was opened by.
    path: PathBuf,
    id: OnceLock<FileId>,
    is_locked: AtomicBool,
}

impl FileStatus {
    pub fn at(path: &Path) -> io::Result<Self> {
        let file = look_at(path)?;
        Ok(Self { id: id_of(&file)?, length: file.metadata()?.len(), is_deleted: false })
    }
}

fn look_at(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    names::find(path, |path| options.open(path))
}

impl File {
    pub(super) fn new(file: fs::File, path: PathBuf) -> Self {
        Self { file, path, id: OnceLock::new(), is_locked: AtomicBool::new(false) }
    }

    pub(in crate::sys) fn as_std(&self) -> &fs::File {
        &self.file
    }

    /// No program closes handles that are not its own.
    pub fn is_ours(&self) -> bool {
        true
    }

    /// It counts as deleted once the name that it was opened by is not its own.
    pub fn status(&self) -> io::Result<FileStatus> {
        let id = match self.id.get() {
            Some(&id) => id,
            None => id_of(&self.file).inspect(|&id| _ = self.id.set(id))?,
        };
        let is_deleted = look_at(&self.path).and_then(|named| id_of(&named)).ok() != Some(id);
        Ok(FileStatus { id, length: self.file.metadata()?.len(), is_deleted })
    }

    /// `u64::MAX` where the file system states no size.
    pub fn space(&self) -> Space {
        let (mut free, mut total) = (0, 0);
        let asked = wide(self.path.with_file_name("")).and_then(|folder| {
            // SAFETY: the path ends in a zero, and the last figure may be left out.
            check(unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &mut free, &mut total, ptr::null_mut()) })
        });
        if asked.is_ok() { Space { total, free } } else { Space { total: u64::MAX, free: u64::MAX } }
    }

    /// A file is read and written whole, unless it ends or the disk is full.
    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        let is_whole = self.file.seek_read(bytes, offset)? == bytes.len();
        if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.file.seek_write(bytes, offset)? == bytes.len() { Ok(()) } else { Err(no_space()) }
    }

    pub fn set_length(&self, length: u64) -> io::Result<()> {
        self.file.set_len(length)
    }

    /// A process has no limit on the size of its files.
    pub fn check_may_reach(&self, _length: u64) -> io::Result<()> {
        Ok(())
    }

    /// A file that is not marked as sparse has the space for all of its length.
    pub fn reserve(&self, _offset: u64, _length: u64) -> io::Result<bool> {
        Ok(true)
    }

    /// For a part that may lie past the file's end. It writes, since the length of a mapped file may not be set.
    pub fn reserve_unshared(&self, offset: u64, length: u64) -> io::Result<()> {
        let end = offset + length;
        if end > self.file.metadata()?.len() { self.write_at(&[0], end - 1) } else { Ok(()) }
    }

    /// Its space comes back only with its last mapping.
    pub fn discard_contents(&self) -> io::Result<()> {
        Ok(())
    }

    #[cfg(feature = "keyspace")]
    pub fn discard_from(&self, _offset: u64) -> io::Result<()> {
        Ok(())
    }

    /// The lock lasts until the file is closed, however the process ends. False if another has it.
    pub fn try_lock(&self) -> io::Result<bool> {
        self.lock(LOCKFILE_EXCLUSIVE_LOCK)
    }

    pub fn try_lock_shared(&self) -> io::Result<bool> {
        self.lock(0)
    }

    /// As with `flock`, a new lock takes the place of the one that this handle has.
    fn lock(&self, kind: u32) -> io::Result<bool> {
        self.unlock();
        let (handle, flags) = (self.file.as_raw_handle(), kind | LOCKFILE_FAIL_IMMEDIATELY);
        // SAFETY: the handle is synchronous, so the call is done with the offset when it returns.
        match check(unsafe { LockFileEx(handle, flags, 0, 1, 0, &mut locked_byte()) }) {
            Err(cause) if has_code(&cause, ERROR_LOCK_VIOLATION) => Ok(false),
            outcome => outcome.inspect(|()| self.is_locked.store(true, Relaxed)).map(|()| true),
        }
    }

    pub fn unlock(&self) {
        if self.is_locked.swap(false, Relaxed) {
            // SAFETY: as above.
            unsafe { UnlockFileEx(self.file.as_raw_handle(), 0, 1, 0, &mut locked_byte()) };
        }
    }
}

/// A lock here keeps others from reading what it covers, so it covers one byte far past any file's end.
fn locked_byte() -> OVERLAPPED {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    place
}

/// The error of a full file system, in the system's words.
pub(crate) fn no_space() -> io::Error {
    io::Error::from_raw_os_error(ERROR_DISK_FULL as i32)
}
