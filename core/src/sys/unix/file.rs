//! A file that processes share. Growing it is an error, never a signal, past `ulimit -f`.

use std::{fs, io, os::unix::fs::FileExt, path::Path};

use rustix::{
    fs::{FallocateFlags, Stat, fallocate, fstat, fstatvfs, lstat},
    io::{Errno, retry_on_intr},
    process::{Resource, getrlimit},
};

use super::{descriptor::Descriptor, fingerprint::file_id};
use crate::sys::status::{FileStatus, Space};

pub(crate) struct File(pub(super) Descriptor<fs::File>);

impl FileStatus {
    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(lstat(path)?.into())
    }
}

impl From<Stat> for FileStatus {
    fn from(status: Stat) -> Self {
        Self { id: file_id(&status), length: status.st_size as u64, is_deleted: status.st_nlink == 0 }
    }
}

impl File {
    pub(in crate::sys) fn as_std(&self) -> &fs::File {
        &self.0
    }

    /// False once the program has closed it.
    pub fn is_ours(&self) -> bool {
        self.0.is_ours()
    }

    pub fn status(&self) -> io::Result<FileStatus> {
        Ok(fstat(&self.0)?.into())
    }

    /// `u64::MAX` where the file system states no size.
    pub fn space(&self) -> Space {
        let system = fstatvfs(&self.0).ok().filter(|system| system.f_blocks != 0);
        let bytes = system
            .map(|system| [system.f_blocks, system.f_bavail].map(|n| n.saturating_mul(system.f_frsize)));
        let [total, free] = bytes.unwrap_or([u64::MAX; 2]);
        Space { total, free }
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(bytes, offset)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.check_may_reach(offset + bytes.len() as u64)?;
        self.0.write_all_at(bytes, offset)
    }

    pub fn set_length(&self, length: u64) -> io::Result<()> {
        self.check_may_reach(length)?;
        self.0.set_len(length)
    }

    /// Past its limit the kernel would end the process.
    pub fn check_may_reach(&self, length: u64) -> io::Result<()> {
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < length) {
            let cause = "it needs more than this process's file size limit (ulimit -f)";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        self.0.check_ours()
    }

    /// Gives a part of the file its space, so that touching it through a mapping cannot raise SIGBUS.
    /// Returns false if the file system has no way to.
    pub fn reserve(&self, offset: u64, length: u64) -> io::Result<bool> {
        self.0.check_ours()?;
        // Where it is emulated, a reservation sets the file's length, and could cut the file short.
        if !cfg!(target_os = "linux") {
            return Ok(false);
        }
        match retry_on_intr(|| fallocate(&self.0, FallocateFlags::empty(), offset, length)) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
            reserved => Ok(reserved.map(|()| true)?),
        }
    }

    /// Like [`File::reserve`] on any file system, for a part that no one else is writing to.
    /// It may lie past the file's end.
    pub fn reserve_unshared(&self, offset: u64, length: u64) -> io::Result<()> {
        const PIECE: u64 = 64 << 10;
        self.check_may_reach(offset + length)?;
        if self.reserve(offset, length)? {
            return Ok(());
        }
        (offset..offset + length).step_by(PIECE as usize).try_for_each(|start| {
            let mut bytes = vec![0; PIECE.min(offset + length - start) as usize];
            FileExt::read_at(&*self.0, &mut bytes, start).and_then(|_| self.write_at(&bytes, start))
        })
    }

    /// Gives its space back, even while others have it mapped. It is done only on Linux.
    pub fn discard_contents(&self) -> io::Result<()> {
        self.discard_from(0)
    }

    /// [`File::discard_contents`] for what lies from `offset` on.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn discard_from(&self, offset: u64) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        fallocate(
            &self.0,
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            offset,
            self.status()?.length,
        )?;
        Ok(())
    }

    /// The lock lasts until the file is closed, however the process ends. False if another has it.
    pub fn try_lock(&self) -> io::Result<bool> {
        is_granted(self.0.try_lock())
    }

    pub fn try_lock_shared(&self) -> io::Result<bool> {
        is_granted(self.0.try_lock_shared())
    }

    pub fn unlock(&self) {
        let _ = self.0.unlock();
    }
}

fn is_granted(outcome: Result<(), fs::TryLockError>) -> io::Result<bool> {
    match outcome {
        Err(fs::TryLockError::WouldBlock) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

/// The error of a full file system, in the system's words.
pub(crate) fn no_space() -> io::Error {
    Errno::NOSPC.into()
}
