//! The folder that a bus lives in, and the names of its files.

use std::{
    fs::{self, DirBuilder},
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, fstat, open, openat, unlinkat},
    io::Errno,
    process::geteuid,
};

use crate::{
    Error, ErrorKind, Result,
    address::Place,
    sys::{failpoint, fork::PrivateFd, place},
};

/// The files of one member. They are deleted in this order, so the lock outlasts the rest.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MemberFile {
    /// An arena, a subscription file or a report that is not in place yet.
    Draft,
    Subscriptions,
    Bell,
    HelperBell,
    /// The last answer to `nearcast top`.
    Report,
    Lock,
}

impl MemberFile {
    const ALL: [Self; 6] =
        [Self::Draft, Self::Subscriptions, Self::Bell, Self::HelperBell, Self::Report, Self::Lock];

    pub fn of(self, id: u64) -> String {
        let extension = ["draft", "subscriptions", "bell", "helper", "report", "lock"][self as usize];
        format!("{id:016x}.{extension}")
    }

    fn owner(name: &str) -> Option<u64> {
        let id = u64::from_str_radix(name.get(..16)?, 16).ok()?;
        Self::ALL.iter().any(|file| file.of(id) == name).then_some(id)
    }
}

pub(super) struct Folder {
    pub path: PathBuf,
    descriptor: PrivateFd,
}

impl Folder {
    /// Creates the folder if need be, and checks that only this user can change it.
    pub fn open(place: &Place) -> Result<Self> {
        match place {
            Place::Folder(path) => Self::open_own(path.clone(), OFlags::empty()),
            Place::Named(name) => {
                // Anyone can make this name first, so it must not be a link to somewhere else.
                let parent = Self::open_own(place::user_folder(), OFlags::NOFOLLOW)?;
                Self::open_own(parent.path.join(name), OFlags::NOFOLLOW)
            }
        }
    }

    fn open_own(path: PathBuf, flags: OFlags) -> Result<Self> {
        let flags = flags | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| {
            failpoint("join.folder");
            let descriptor = PrivateFd::open(|| open(&path, flags, Mode::empty()))?;
            Ok((fstat(&descriptor)?, descriptor))
        });
        let (status, descriptor) = opened.map_err(|cause| explain_refusal(&path, cause))?;
        if status.st_uid != geteuid().as_raw() {
            return Err(unusable(&path, &belongs_to(status.st_uid)));
        }
        if status.st_mode & 0o022 != 0 {
            return Err(unusable(&path, "other users can write to it; set its mode to 700"));
        }
        Ok(Self { path, descriptor })
    }

    /// For a descriptor that is closed again at once.
    pub fn open_briefly(&self, name: &str, flags: OFlags) -> Result<OwnedFd, Errno> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        openat(self, name, flags, Mode::RUSR | Mode::WUSR)
    }

    /// Opens for reading and writing, which also spares a FIFO's writer SIGPIPE.
    pub fn open_file(&self, name: &str, flags: OFlags) -> Result<PrivateFd, Errno> {
        PrivateFd::open(|| self.open_briefly(name, flags | OFlags::RDWR))
    }

    /// Creates a file under a name that is this member's alone.
    pub fn create(&self, name: &str) -> Result<PrivateFd> {
        let created = self.open_file(name, OFlags::CREATE | OFlags::TRUNC);
        failpoint("file.created");
        created.map_err(|cause| self.error("create", name, cause))
    }

    pub fn create_fifo(&self, name: &str) -> Result<PrivateFd> {
        self.remove(name);
        place::make_fifo(self.as_fd(), name).map_err(|cause| self.error("create", name, cause))?;
        failpoint("fifo.created");
        self.open_file(name, OFlags::empty()).map_err(|cause| self.error("open", name, cause))
    }

    pub fn remove(&self, name: &str) {
        let _ = unlinkat(self, name, AtFlags::empty());
    }

    pub fn remove_files_of(&self, id: u64) {
        for file in MemberFile::ALL {
            self.remove(&file.of(id));
            failpoint("reap.removed");
        }
    }

    /// The ids that have a file here.
    pub fn owners(&self) -> Vec<u64> {
        let entries = Dir::read_from(self).into_iter().flatten().map_while(Result::ok);
        entries.filter_map(|entry| MemberFile::owner(entry.file_name().to_str().ok()?)).collect()
    }

    pub fn error(&self, action: &str, name: &str, cause: impl Into<io::Error>) -> Error {
        Error::file(action, &self.path.join(name), cause)
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// When permission is denied, what helps is whose folder is in the way.
fn explain_refusal(path: &Path, cause: io::Error) -> Error {
    let nearest = path.ancestors().find_map(|folder| Some((folder, fs::metadata(folder).ok()?)));
    match nearest {
        Some((file, status)) if !status.is_dir() => {
            unusable(path, &format!("{} is not a folder", file.display()))
        }
        Some((folder, status))
            if cause.kind() == io::ErrorKind::PermissionDenied && status.uid() != geteuid().as_raw() =>
        {
            unusable(path, &format!("{cause}; at {}, {}", folder.display(), belongs_to(status.uid())))
        }
        _ => unusable(path, &cause.to_string()),
    }
}

fn belongs_to(owner: u32) -> String {
    format!("its owner is user {owner}, and this process runs as user {}", geteuid().as_raw())
}

fn unusable(path: &Path, cause: &str) -> Error {
    Error::new(ErrorKind::Io, format!("cannot use the bus folder {}: {cause}", path.display()))
}
