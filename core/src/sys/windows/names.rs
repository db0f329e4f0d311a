//! Removes and replaces files that other processes have open and mapped, as Unix can.
//!
//! Windows may refuse to delete a mapped file, or to rename another over it. But it renames one whose
//! handles all share deletion, as ours do. So a file is removed by first renaming it out of the way.
//!
//! Replacing `NAME` takes three renames: the new file to `NAME.next`, the old one away, and `NAME.next` to
//! `NAME`. While there is no `NAME`, everyone takes `NAME.next` for it. So the second rename is the one
//! step, and a kill after it leaves nothing undone. One process at a time may call `replace` for a name.

use std::{
    fs, io,
    os::windows::{fs::OpenOptionsExt, io::AsRawHandle},
    path::{Path, PathBuf},
    ptr, thread,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::ERROR_SHARING_VIOLATION,
    Storage::FileSystem::{
        DELETE, FILE_FLAG_DELETE_ON_CLOSE, FILE_FLAG_OPEN_REPARSE_POINT, FILE_ID_INFO, FILE_READ_ATTRIBUTES,
        FILE_RENAME_INFO, FileIdInfo, FileRenameInfo, GetFileInformationByHandleEx, MoveFileExW,
        SetFileInformationByHandle,
    },
};

use super::outcome::{check, has_code, wide};
use crate::sys::{failpoint::failpoint, status::FileId};

const NEXT: &str = "next";
const REMOVED: &str = "removed";
const ATTEMPTS: u32 = 40;

fn is_missing<T>(outcome: &io::Result<T>) -> bool {
    outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
}

pub(super) fn id_of(file: &fs::File) -> io::Result<FileId> {
    let mut id = FILE_ID_INFO::default();
    let (start, size) = (ptr::from_mut(&mut id).cast(), size_of_val(&id) as u32);
    // SAFETY: `id` is of the type and size that the call fills in.
    check(unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileIdInfo, start, size) })?;
    Ok(FileId(id.VolumeSerialNumber, u128::from_ne_bytes(id.FileId.Identifier)))
}

/// Calls `access` with the path that the file has now.
pub(super) fn find<T>(path: &Path, mut access: impl FnMut(&Path) -> io::Result<T>) -> io::Result<T> {
    let mut outcome = access(path);
    if is_missing(&outcome) {
        // It may take its own name between two looks, and be replaced again before the next.
        let next = path.with_added_extension(NEXT);
        for path in [&next, path, &next, path] {
            outcome = if is_missing(&outcome) { access(path) } else { outcome };
        }
    }
    outcome
}

pub(super) fn replace(from: &Path, to: &Path) -> io::Result<()> {
    let next = to.with_added_extension(NEXT);
    // This finishes, or else takes back, what a killed process began.
    if !is_missing(&rename(&next, to)) {
        let _ = discard(&next);
    }
    rename(from, &next)?;
    failpoint("rename.staged");
    let discarded = discard(to);
    failpoint("rename.discarded");
    if discarded.is_err() && !is_missing(&discarded) {
        let _ = discard(&next);
        return discarded;
    }
    // The file is in place under either name.
    let _ = rename(&next, to);
    Ok(())
}

/// The same three renames, each of which is harmless when it comes late: no rename replaces a file, and the
/// old file is moved by its handle, so that its successor cannot be moved in its place.
pub(super) fn replace_once(from: &Path, to: &Path, old: Option<FileId>) -> io::Result<()> {
    let next = to.with_added_extension(NEXT);
    let _ = rename(&next, to);
    let staged = rename(from, &next);
    if !is_missing(&staged) {
        staged?;
    }
    failpoint("rename.staged");
    let mut options = fs::File::options();
    options.access_mode(DELETE | FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    let named = while_unshared(|| options.open(to));
    if !is_missing(&named) {
        let named = named?;
        if Some(id_of(&named)?) == old && next.try_exists()? {
            let removed = removed_name(to)?;
            rename_open(&named, &removed)?;
            let _ = delete(&removed);
        }
    }
    failpoint("rename.discarded");
    let _ = rename(&next, to);
    Ok(())
}

fn rename_open(file: &fs::File, to: &Path) -> io::Result<()> {
    let name = wide(to)?;
    let mut buffer =
        vec![FILE_RENAME_INFO::default(); 2 + size_of_val(&name[..]) / size_of::<FILE_RENAME_INFO>()];
    let (size, info) = (size_of_val(&buffer[..]) as u32, buffer.as_mut_ptr());
    // SAFETY: the name runs on past the first structure, into the rest of the buffer, which is long enough.
    check(unsafe {
        (*info).FileNameLength = 2 * (name.len() as u32 - 1);
        name.as_ptr().copy_to((&raw mut (*info).FileName).cast(), name.len());
        SetFileInformationByHandle(file.as_raw_handle(), FileRenameInfo, info.cast(), size)
    })
}

pub(super) fn link(from: &Path, to: &Path) -> io::Result<()> {
    match to.with_added_extension(NEXT).exists() {
        true => Err(io::ErrorKind::AlreadyExists.into()),
        false => find(from, |from| fs::hard_link(from, to)),
    }
}

pub(super) fn remove(path: &Path) {
    let _ = discard(&path.with_added_extension(NEXT));
    let _ = discard(path);
}

/// The name that a file in a folder's listing goes by. One that has been removed has none, and is deleted if it can be.
pub(super) fn listed(path: PathBuf) -> Option<String> {
    let name = match path.extension().and_then(|extension| extension.to_str()) {
        Some(REMOVED) => return delete(&path).ok().and(None),
        Some(NEXT) => path.file_stem(),
        _ => path.file_name(),
    };
    name?.to_str().map(str::to_owned)
}

fn removed_name(path: &Path) -> io::Result<PathBuf> {
    let number = getrandom::u64().map_err(io::Error::other)?;
    Ok(path.with_file_name(format!("{number:016x}.{REMOVED}")))
}

fn discard(path: &Path) -> io::Result<()> {
    let removed = removed_name(path)?;
    rename(path, &removed).inspect(|()| _ = delete(&removed))
}

/// It goes when its last handle is closed. Each mapping keeps one.
fn delete(path: &Path) -> io::Result<()> {
    let flags = FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT;
    fs::File::options().access_mode(DELETE).custom_flags(flags).open(path).map(drop)
}

/// Fails if `to` is taken.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (wide(from)?, wide(to)?);
    // SAFETY: both paths end in a zero.
    while_unshared(|| check(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), 0) }))
}

/// Tries again while someone has the file open and does not share it, as virus scanners do for a moment.
pub(super) fn while_unshared<T>(attempt: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(cause) if has_code(&cause, ERROR_SHARING_VIOLATION) => {
                thread::sleep(Duration::from_millis(5))
            }
            outcome => return outcome,
        }
    }
    attempt()
}
