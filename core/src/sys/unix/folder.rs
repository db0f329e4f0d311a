//! A folder that only one user or one group can change, and the files in it.

use std::{
    fs::{self, DirBuilder},
    io::{self, Seek, Write},
    os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, fchmod, linkat, openat, renameat, statat, unlinkat},
    io::Errno,
};

use super::{
    descriptor::{Descriptor, above_standard, is_out_of_descriptors},
    doorbell::Doorbell,
    file::File,
    place::User,
    sharing,
};
use crate::{
    Error, Result,
    sys::{
        failpoint::failpoint,
        lock::Lock,
        refusal::{belongs_to, cannot_open, unusable},
        status::{FileId, FileStatus},
    },
};

pub(crate) struct Folder {
    pub path: PathBuf,
    /// The folder itself, which can be locked as a file can.
    pub itself: File,
    owner: User,
    /// The group that shares it, if one does.
    group: Option<u32>,
    /// Is closed to make room for [`Folder::with_file`], when the process has no descriptor left.
    spare: Lock<Option<Descriptor<fs::File>>>,
}

impl Folder {
    /// Creates the folder if need be, and checks that only this user can change it.
    /// One that an address names by its path may also be a link, or be shared by a group.
    pub fn open(path: PathBuf, is_in_address: bool) -> Result<Self> {
        let link = if is_in_address { OFlags::empty() } else { OFlags::NOFOLLOW };
        let flags = link | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open = || {
            sharing::check_links(&path)?;
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            failpoint("join.folder");
            let [itself, spare] = Descriptor::open_all(|| {
                let itself = fs::File::from(rustix::fs::open(&path, flags, Mode::empty())?);
                Ok([itself.try_clone()?, itself])
            })?;
            // A link may have been put there since the first look.
            sharing::check_links(&path)?;
            Ok((itself.metadata()?, itself, spare))
        };
        let (status, itself, spare) = open().map_err(|cause| cannot_open(&path, cause, why_denied))?;
        let (owner, is_shared) = (User(status.uid()), is_in_address && sharing::is_shared(&status));
        let refusal = match is_shared {
            true if status.mode() & 0o002 != 0 => {
                Some("any user can write to it; set its mode to 2770".into())
            }
            true => sharing::why_cannot_share(&status),
            false if owner != User::current() => Some(belongs_to(owner, User::current())),
            false if status.mode() & 0o022 == 0 => None,
            false => {
                let sharing = if is_in_address { ", or to 2770 to share it with its group" } else { "" };
                Some(format!("other users can write to it; set its mode to 700{sharing}"))
            }
        };
        if let Some(refusal) = refusal {
            return Err(unusable(&path, refusal));
        }
        let group = is_shared.then(|| status.gid());
        Ok(Self { path, itself: File(itself), owner, group, spare: Lock::new(Some(spare)) })
    }

    /// Opens for writing too, which spares a doorbell's ringer SIGPIPE.
    fn open_at(&self, name: &str, flags: OFlags) -> io::Result<fs::File> {
        let flags = flags | OFlags::RDWR | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let open = |flags| openat(&self.itself.0, name, flags, Mode::RUSR | Mode::WUSR);
        if !flags.contains(OFlags::CREATE) {
            return Ok(open(flags)?.into());
        } else if self.group.is_none() {
            // On macOS, the loser of a race to create a name may be told that it does not exist.
            return Ok(open(flags)
                .or_else(|cause| if cause == Errno::NOENT { open(flags) } else { Err(cause) })?
                .into());
        }
        loop {
            if !flags.contains(OFlags::EXCL) {
                match open(flags - OFlags::CREATE) {
                    Err(Errno::NOENT) => {}
                    opened => return Ok(opened?.into()),
                }
            }
            match sharing::create(&self.itself.0, name, flags) {
                Err(cause)
                    if cause.kind() == io::ErrorKind::AlreadyExists && !flags.contains(OFlags::EXCL) => {}
                created => return created.map(Into::into),
            }
        }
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

    /// Adds zeros to the end of a file, and so overwrites nothing that others write meanwhile.
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    pub fn extend(&self, name: &str, length: usize) -> io::Result<()> {
        self.open_briefly(name, OFlags::APPEND, |file| {
            file.check_may_reach(file.status()?.length + length as u64)?;
            (&*file.0).write_all(&vec![0; length])
        })
    }

    /// Gives `open` a path to the file `id`, or returns `None` if `name` is no longer that file's. LMDB sets the
    /// length of what it opens, so the path must not lead to a successor: it is a link named `spare`.
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    pub fn with_path_of<R>(
        &self,
        name: &str,
        id: FileId,
        spare: &str,
        open: impl FnOnce(&Path) -> R,
    ) -> io::Result<Option<R>> {
        self.remove(spare);
        let opened = match self.link(name, spare).and_then(|()| self.status_of(spare)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            linked => linked.map(|found| (found.id == id).then(|| open(&self.path.join(spare)))),
        };
        self.remove(spare);
        opened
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

    /// Creates an empty file, in the place of any that has the name.
    pub fn create(&self, name: &str) -> Result<File> {
        self.remove(name);
        let created = Descriptor::open(|| self.open_at(name, OFlags::CREATE | OFlags::EXCL));
        failpoint("file.created");
        created.map(File).map_err(|cause| self.error("create", name, cause))
    }

    /// Makes a doorbell that other processes can ring by its name.
    pub fn create_doorbell(&self, name: &str) -> Result<Doorbell> {
        self.remove(name);
        self.make_fifo(name).map_err(|cause| self.error("create", name, cause))?;
        failpoint("fifo.created");
        // No one rings it yet, so its mode can come after its name.
        let share = |fifo: File| {
            if self.group.is_some() && fifo.0.metadata()?.file_type().is_fifo() {
                fchmod(&fifo.0, sharing::FILE_MODE)?;
            }
            Ok(Doorbell::named(fifo.0))
        };
        self.open_file(name).and_then(share).map_err(|cause| self.error("open", name, cause))
    }

    fn make_fifo(&self, name: &str) -> io::Result<()> {
        cfg_select! {
            // macOS has had `mkfifoat` only since version 13.
            target_vendor = "apple" => {
                let path = std::ffi::CString::new(self.path.join(name).as_os_str().as_encoded_bytes())?;
                // SAFETY: `path` is a C string that outlives the call.
                if unsafe { libc::mkfifo(path.as_ptr(), 0o600) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
            }
            _ => Ok(rustix::fs::mkfifoat(&self.itself.0, name, Mode::RUSR | Mode::WUSR)?),
        }
    }

    pub fn open_doorbell(&self, name: &str) -> io::Result<Doorbell> {
        self.open_file(name).map(|fifo| Doorbell::named(fifo.0))
    }

    /// Rings a doorbell that is not open, with `bits` for [`Doorbell::clear`]. Returns whether it rang.
    pub fn ring(&self, name: &str, bits: u8) -> io::Result<bool> {
        self.with_file(name, |fifo| Ok(Doorbell::write(&fifo.0, bits)))
    }

    pub fn status_of(&self, name: &str) -> io::Result<FileStatus> {
        Ok(statat(&self.itself.0, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }

    /// Puts the file `from` in the place of `to`, in one step.
    pub fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(renameat(&self.itself.0, from, &self.itself.0, to)?)
    }

    /// Like [`Folder::replace`], for a name `from` that is never used again, and a file `old` that has the name `to`.
    /// Any number of processes may call it, however late. It does nothing once `from` has been moved or removed.
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    pub fn replace_once(&self, from: &str, to: &str, _old: Option<FileId>) -> io::Result<()> {
        match self.replace(from, to) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            replaced => replaced,
        }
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
        #[allow(clippy::unnecessary_cast, reason = "its type differs between systems")]
        let kind = rustix::fs::fstatfs(&self.itself.0).map(|system| system.f_type as u32);
        cfg!(target_os = "linux") && kind.is_ok_and(|kind| TMPFS_AND_RAMFS.contains(&kind))
    }

    pub fn remove(&self, name: &str) {
        let _ = unlinkat(&self.itself.0, name, AtFlags::empty());
    }

    /// The names in [`Folder::listing`], as far as they can be read.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.listing().map_while(Result::ok)
    }

    /// It also clears away the files that a killed process had not named yet.
    pub fn listing(&self) -> impl Iterator<Item = io::Result<String>> {
        let (entries, failure) = match above_standard(|| Ok(Dir::read_from(&self.itself.0)?)) {
            Ok(entries) => (Some(entries), None),
            Err(cause) => (None, Some(Err(cause))),
        };
        let names =
            entries.into_iter().flatten().map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.chain(failure).filter(|name| match name {
            Ok(name) if name.ends_with(sharing::UNNAMED) => {
                self.remove(name);
                false
            }
            _ => true,
        })
    }

    /// The error for a file in here. A process that has changed user is told so.
    pub fn error(&self, action: &str, name: &str, cause: impl Into<io::Error>) -> Error {
        let mut cause = cause.into();
        let reason = match self.group {
            _ if cause.kind() != io::ErrorKind::PermissionDenied => None,
            Some(group) => why_denied(&self.path).or_else(|| {
                Some(format!("a file from before the folder was shared needs group {group} and mode 660"))
            }),
            None => (self.owner != User::current()).then(|| belongs_to(self.owner, User::current())),
        };
        if let Some(reason) = reason {
            cause = io::Error::new(cause.kind(), format!("{cause}; {reason}"));
        }
        Error::file(action, &self.path.join(name), cause)
    }
}

/// When permission is denied, what helps is whose folder is in the way.
fn why_denied(folder: &Path) -> Option<String> {
    let status = fs::metadata(folder).ok()?;
    let (owner, user) = (User(status.uid()), User::current());
    if sharing::is_shared(&status) {
        sharing::why_cannot_share(&status)
    } else {
        (owner != user).then(|| belongs_to(owner, user))
    }
}
