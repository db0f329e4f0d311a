//! A folder that only one user can change, and the files in it.

use std::{
    ffi::OsString,
    fs,
    io::{self, Seek, Write},
    os::windows::fs::OpenOptionsExt,
    path::{self, Component, Path, PathBuf, Prefix},
    ptr,
};

use windows_sys::Win32::{
    Foundation::{GENERIC_READ, GENERIC_WRITE},
    Storage::FileSystem::{
        CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_APPEND_DATA, FILE_ATTRIBUTE_NORMAL,
        FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
        FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, OPEN_ALWAYS, OPEN_EXISTING, READ_CONTROL,
    },
};

use super::{
    access::{self, Permissions},
    doorbell::Doorbell,
    file::{File, no_space},
    names,
    outcome::{check, owned, wide},
    user::User,
};
use crate::{
    Error, Result,
    sys::{
        failpoint::failpoint,
        refusal::{belongs_to, cannot_open, unusable},
        status::{FileId, FileStatus},
    },
};

/// No bus can have this name.
const ITSELF: &str = ".folder";
const READ_WRITE: u32 = GENERIC_READ | GENERIC_WRITE;

pub(crate) struct Folder {
    /// It starts with `\\?\`, so it may be of any length, and a bus may be called `con`.
    pub path: PathBuf,
    /// A file in it, since a folder cannot be locked. While that is open, no folder above it can be renamed.
    pub itself: File,
}

impl Folder {
    /// Creates the folder if need be, and checks that only this user can change it.
    /// It may be a link, since a user's own buses lie where no one else can make a name.
    pub fn open(given: PathBuf, _is_in_address: bool) -> Result<Self> {
        let open = || {
            let path = verbatim(&given)?;
            create_private_folder(&path)?;
            failpoint("join.folder");
            Ok((Permissions::to(&open_folder(&path, READ_CONTROL)?)?, path))
        };
        let (access, path) = open().map_err(|cause| cannot_open(&given, cause, |_| None))?;
        let user = User::current();
        let stranger = match (access.owner, access.writers) {
            (Some(owner), _) if !owner.can_act_as(user) => {
                return Err(unusable(&given, belongs_to(owner, user)));
            }
            (_, Some(writers)) => {
                writers.into_iter().find(|writer| !writer.admits_only(user)).map(User::identifier)
            }
            (_, None) => Some("everyone".to_owned()),
        };
        if let Some(stranger) = stranger {
            let remedy = "name a folder that does not exist yet, which is then made private";
            return Err(unusable(&given, format_args!("other users can write to it ({stranger}); {remedy}")));
        }
        let itself = open_at(&path.join(ITSELF), READ_WRITE, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL);
        Ok(Self { path, itself: itself.map_err(|cause| cannot_open(&given, cause, |_| None))? })
    }

    pub fn open_file(&self, name: &str) -> io::Result<File> {
        let path = self.path.join(name);
        let found =
            names::find(&path, |path| open_at(path, READ_WRITE, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL))?;
        Ok(File::new(found.file, path))
    }

    /// Opens a file for as long as `access` runs.
    pub fn with_file<R>(&self, name: &str, access: impl FnOnce(&File) -> io::Result<R>) -> io::Result<R> {
        access(&self.open_file(name)?)
    }

    /// Like [`Folder::with_file`], for a new file. One that had the name stays as it is for those who have it open.
    pub fn with_new_file<R>(&self, name: &str, access: impl FnOnce(&File) -> io::Result<R>) -> io::Result<R> {
        access(&self.create_with(name, FILE_ATTRIBUTE_TEMPORARY)?)
    }

    /// Adds `bytes` in one piece to the end of a file that others may be adding to, and says where they end.
    pub fn append(&self, name: &str, bytes: &[u8]) -> io::Result<u64> {
        let mut file =
            open_at(&self.path.join(name), FILE_APPEND_DATA, OPEN_ALWAYS, FILE_ATTRIBUTE_TEMPORARY)?.file;
        if file.write(bytes)? == bytes.len() { file.stream_position() } else { Err(no_space()) }
    }

    /// Adds zeros to the end of a file, and so overwrites nothing that others write meanwhile.
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    pub fn extend(&self, name: &str, length: usize) -> io::Result<()> {
        let open = |path: &Path| open_at(path, FILE_APPEND_DATA, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL);
        names::find(&self.path.join(name), open)?.file.write_all(&vec![0; length])
    }

    /// Gives `open` a path to the file `id`, or returns `None` if `name` is no longer that file's.
    /// Here LMDB changes no file by opening it, so a check afterwards is enough.
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    pub fn with_path_of<R>(
        &self,
        name: &str,
        id: FileId,
        _spare: &str,
        open: impl FnOnce(&Path) -> R,
    ) -> io::Result<Option<R>> {
        let opened = open(&self.path.join(name));
        match self.status_of(name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            found => Ok((found?.id == id).then_some(opened)),
        }
    }

    /// Creates an empty file, in the place of any that has the name.
    pub fn create(&self, name: &str) -> Result<File> {
        let created = self.create_with(name, FILE_ATTRIBUTE_NORMAL);
        failpoint("file.created");
        created.map_err(|cause| self.error("create", name, cause))
    }

    fn create_with(&self, name: &str, attributes: u32) -> io::Result<File> {
        let create = || open_at(&self.path.join(name), READ_WRITE, CREATE_NEW, attributes);
        match create() {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                self.remove(name);
                create()
            }
            created => created,
        }
    }

    /// Makes a doorbell that other processes can ring by its name.
    pub fn create_doorbell(&self, name: &str) -> Result<Doorbell> {
        let created = self.with_new_file(name, |file| Doorbell::create(name, file));
        failpoint("fifo.created");
        created.map_err(|cause| self.error("create", name, cause))
    }

    pub fn open_doorbell(&self, name: &str) -> io::Result<Doorbell> {
        Doorbell::open(name)
    }

    /// Rings a doorbell that is not open, with `bits` for [`Doorbell::clear`]. Returns whether it rang.
    pub fn ring(&self, name: &str, bits: u8) -> io::Result<bool> {
        if bits != 0 {
            self.with_file(name, |file| Doorbell::leave_bits(file, bits))?;
        }
        match Doorbell::open(name) {
            // An event ends with its process, which is no sign that the bus's files were deleted.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            opened => Ok(opened?.ring()),
        }
    }

    pub fn status_of(&self, name: &str) -> io::Result<FileStatus> {
        FileStatus::at(&self.path.join(name))
    }

    /// Puts the file `from` in the place of `to`, in one step.
    pub fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        names::replace(&self.path.join(from), &self.path.join(to))
    }

    /// Like [`Folder::replace`], for a name `from` that is never used again, and a file `old` that has the name `to`.
    /// Any number of processes may call it, however late. Once `from` has been moved, it finishes what that began.
    #[cfg_attr(not(feature = "keyspace"), expect(dead_code))]
    pub fn replace_once(&self, from: &str, to: &str, old: Option<FileId>) -> io::Result<()> {
        names::replace_once(&self.path.join(from), &self.path.join(to), old)
    }

    /// Gives the file `from` a second name, unless that is taken.
    pub fn link(&self, from: &str, to: &str) -> io::Result<()> {
        names::link(&self.path.join(from), &self.path.join(to))
    }

    /// Puts its names on disk, and its own name in each folder above it that may be opened.
    pub fn sync(&self) -> io::Result<()> {
        let sync = |folder| open_folder(folder, GENERIC_WRITE)?.sync_all();
        self.path.ancestors().skip(1).for_each(|above| _ = sync(above));
        sync(&self.path)
    }

    /// Windows has no such file system, and takes a RAM disk for any other.
    pub fn is_in_memory(&self) -> bool {
        false
    }

    pub fn remove(&self, name: &str) {
        names::remove(&self.path.join(name));
    }

    /// The names in [`Folder::listing`], as far as they can be read.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.listing().map_while(Result::ok)
    }

    /// It also deletes the removed files that could not be deleted at the time.
    pub fn listing(&self) -> impl Iterator<Item = io::Result<String>> {
        let (entries, failure) = match fs::read_dir(&self.path) {
            Ok(entries) => (Some(entries), None),
            Err(cause) => (None, Some(Err(cause))),
        };
        let listed = |entry: fs::DirEntry| names::listed(entry.path()).filter(|name| name != ITSELF);
        entries.into_iter().flatten().filter_map(move |entry| entry.map(listed).transpose()).chain(failure)
    }

    /// The error for a file in here.
    pub fn error(&self, action: &str, name: &str, cause: impl Into<io::Error>) -> Error {
        Error::file(action, &self.path.join(name), cause)
    }
}

fn open_at(path: &Path, rights: u32, disposition: u32, attributes: u32) -> io::Result<File> {
    let (name, access, flags) = (wide(path)?, access::private()?, attributes | FILE_FLAG_OPEN_REPARSE_POINT);
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: the path ends in a zero, and the handle is new.
    let handle = unsafe {
        owned(CreateFileW(name.as_ptr(), rights, sharing, &access, disposition, flags, ptr::null_mut()))
    }?;
    Ok(File::new(handle.into(), path.to_owned()))
}

fn open_folder(path: &Path, rights: u32) -> io::Result<fs::File> {
    fs::File::options().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_private_folder)?;
    let (name, access) = (wide(path)?, access::private()?);
    // SAFETY: the path ends in a zero.
    let created = check(unsafe { CreateDirectoryW(name.as_ptr(), &access) });
    created.or_else(|cause| if path.is_dir() { Ok(()) } else { Err(cause) })
}

fn verbatim(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    match path.components().next() {
        Some(Component::Prefix(prefix)) if prefix.kind().is_verbatim() => Ok(path),
        Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::Disk(_)) => {
            Ok(OsString::from_iter([r"\\?\".as_ref(), path.as_os_str()]).into())
        }
        _ => Err(io::Error::other("it must be on one of this computer's drives")),
    }
}
