//! A folder that only one user can change, and the files in it.

use std::{
    ffi::CString,
    fs::{self, DirBuilder},
    io::{self, Seek, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, Dir, Mode, OFlags, fstat, linkat, openat, renameat, statat, unlinkat};

use super::{
    descriptor::{Descriptor, above_standard, is_out_of_descriptors},
    doorbell::Doorbell,
    file::{File, FileStatus},
    place::User,
};
use crate::{
    Error, ErrorKind, Result,
    sys::{failpoint::failpoint, lock::Lock},
};

pub(crate) struct Folder {
    pub path: PathBuf,
    /// The folder itself, which can be locked as a file can.
    pub itself: File,
    owner: User,
    /// Is closed to make room for [`Folder::with_file`], when the process has no descriptor left.
    spare: Lock<Option<Descriptor<fs::File>>>,
}

impl Folder {
    /// Creates the folder if need be, and checks that only this user can change it.
    pub fn open(path: PathBuf, follows_link: bool) -> Result<Self> {
        let link = if follows_link { OFlags::empty() } else { OFlags::NOFOLLOW };
        let flags = link | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| {
            failpoint("join.folder");
            let [itself, spare] = Descriptor::open_all(|| {
                let itself = fs::File::from(rustix::fs::open(&path, flags, Mode::empty())?);
                Ok([itself.try_clone()?, itself])
            })?;
            Ok((fstat(&itself)?, itself, spare))
        });
        let (status, itself, spare) = opened.map_err(|cause| explain_refusal(&path, cause))?;
        let owner = User(status.st_uid);
        if owner != User::current() {
            return Err(unusable(&path, &belongs_to(owner)));
        }
        if status.st_mode & 0o022 != 0 {
            return Err(unusable(&path, "other users can write to it; set its mode to 700"));
        }
        Ok(Self { path, itself: File(itself), owner, spare: Lock::new(Some(spare)) })
    }

    /// Opens for writing too, which spares a doorbell's ringer SIGPIPE.
    fn open_at(&self, name: &str, flags: OFlags) -> io::Result<fs::File> {
        let flags = flags | OFlags::RDWR | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        Ok(openat(&self.itself.0, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    pub fn open_file(&self, name: &str) -> io::Result<File> {
        Descriptor::open(|| self.open_at(name, OFlags::empty())).map(File)
    }

    /// Opens a file for as long as `access` runs. That works at the limit on descriptors too.
    pub fn with_file<R>(&self, name: &str, access: impl FnOnce(&File) -> io::Result<R>) -> io::Result<R> {
        self.open_briefly(name, OFlags::empty(), access)
    }

    /// Like [`Folder::with_file`], for a new file. One that had the name stays as it is for those who have it open.
    pub fn with_new_file<R>(&self, name: &str, access: impl FnOnce(&File) -> io::Result<R>) -> io::Result<R> {
        self.remove(name);
        self.open_briefly(name, OFlags::CREATE | OFlags::EXCL, access)
    }

    /// Adds `bytes` in one piece to the end of a file that others may be adding to, and says where they end.
    pub fn append(&self, name: &str, bytes: &[u8]) -> io::Result<u64> {
        self.open_briefly(name, OFlags::CREATE | OFlags::APPEND, |file| {
            // With room for what others add meanwhile.
            file.check_may_reach(2 * (file.status()?.length + bytes.len() as u64))?;
            match (&*file.0).write(bytes)? == bytes.len() {
                true => (&*file.0).stream_position(),
                false => Err(io::ErrorKind::StorageFull.into()),
            }
        })
    }

    fn open_briefly<R>(
        &self,
        name: &str,
        flags: OFlags,
        access: impl FnOnce(&File) -> io::Result<R>,
    ) -> io::Result<R> {
        let open = || Descriptor::open_briefly(|| self.open_at(name, flags)).map(File);
        let mut opened = open();
        let mut spare = self.spare.lock();
        if opened.as_ref().is_err_and(is_out_of_descriptors) {
            *spare = None;
            opened = open();
        }
        if spare.is_some() {
            drop(spare);
            return access(&opened?);
        }
        let outcome = opened.and_then(|file| access(&file));
        *spare = Descriptor::open(|| self.itself.0.try_clone()).ok();
        outcome
    }

    /// Creates a file, or empties it.
    pub fn create(&self, name: &str) -> Result<File> {
        let created = Descriptor::open(|| self.open_at(name, OFlags::CREATE | OFlags::TRUNC));
        failpoint("file.created");
        created.map(File).map_err(|cause| self.error("create", name, cause))
    }

    /// Makes a doorbell that other processes can ring by its name.
    pub fn create_doorbell(&self, name: &str) -> Result<Doorbell> {
        self.remove(name);
        let make = || {
            let name = CString::new(name)?;
            // SAFETY: `name` is a C string that outlives the call. rustix lacks this call on macOS.
            match unsafe { libc::mkfifoat(self.itself.0.as_raw_fd(), name.as_ptr(), 0o600) } {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        };
        make().map_err(|cause| self.error("create", name, cause))?;
        failpoint("fifo.created");
        self.open_doorbell(name).map_err(|cause| self.error("open", name, cause))
    }

    pub fn open_doorbell(&self, name: &str) -> io::Result<Doorbell> {
        self.open_file(name).map(|fifo| Doorbell::named(fifo.0))
    }

    /// Rings a doorbell that is not open, with `bits` for [`Doorbell::clear`]. Returns whether it rang.
    pub fn ring(&self, name: &str, bits: u8) -> io::Result<bool> {
        self.with_file(name, |fifo| Ok(Doorbell::write(&fifo.0, bits)))
    }

    pub fn status_of(&self, name: &str) -> io::Result<FileStatus> {
        Ok(statat(&self.itself.0, name, AtFlags::empty())?.into())
    }

    /// Puts the file `from` in the place of `to`, in one step.
    pub fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(renameat(&self.itself.0, from, &self.itself.0, to)?)
    }

    /// Gives the file `from` a second name, unless that is taken.
    pub fn link(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(linkat(&self.itself.0, from, &self.itself.0, to, AtFlags::empty())?)
    }

    /// Puts its names on disk, and its own name in each folder above it that may be opened.
    pub fn sync(&self) -> io::Result<()> {
        for above in self.path.ancestors().skip(1) {
            let _ = above_standard(|| fs::File::open(above)).and_then(|above| above.sync_all());
        }
        self.itself.0.sync_all()
    }

    /// Whether its files end with the host's power, as on tmpfs.
    pub fn is_in_memory(&self) -> bool {
        const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
        let kind = rustix::fs::fstatfs(&self.itself.0).map(|system| system.f_type as u32);
        cfg!(target_os = "linux") && kind.is_ok_and(|kind| TMPFS_AND_RAMFS.contains(&kind))
    }

    pub fn remove(&self, name: &str) {
        let _ = unlinkat(&self.itself.0, name, AtFlags::empty());
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let listing = above_standard(|| Ok(Dir::read_from(&self.itself.0)?));
        let entries = listing.into_iter().flatten().map_while(Result::ok);
        entries.filter_map(|entry| entry.file_name().to_str().ok().map(str::to_owned))
    }

    /// The error for a file in here. A process that has changed user is told so.
    pub fn error(&self, action: &str, name: &str, cause: impl Into<io::Error>) -> Error {
        let mut cause = cause.into();
        if cause.kind() == io::ErrorKind::PermissionDenied && self.owner != User::current() {
            cause = io::Error::new(cause.kind(), format!("{cause}; {}", belongs_to(self.owner)));
        }
        Error::file(action, &self.path.join(name), cause)
    }
}

/// When permission is denied, what helps is whose folder is in the way.
fn explain_refusal(path: &Path, cause: io::Error) -> Error {
    let nearest = path.ancestors().find_map(|folder| Some((folder, fs::metadata(folder).ok()?)));
    let text = match nearest {
        Some((file, status)) if !status.is_dir() => format!("{} is not a folder", file.display()),
        Some((folder, status))
            if cause.kind() == io::ErrorKind::PermissionDenied && User(status.uid()) != User::current() =>
        {
            format!("{cause}; at {}, {}", folder.display(), belongs_to(User(status.uid())))
        }
        _ => cause.to_string(),
    };
    unusable(path, &text).caused_by(cause)
}

fn belongs_to(owner: User) -> String {
    format!("its owner is {owner}, and this process runs as {}", User::current())
}

fn unusable(path: &Path, cause: &str) -> Error {
    Error::new(ErrorKind::Io, format!("cannot use the bus folder {}: {cause}", path.display()))
}
