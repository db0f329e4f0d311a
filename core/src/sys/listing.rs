//! Reads folders that may be another user's, and changes nothing in them.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

/// The names and paths of the folders, or of the plain files, in `folder`, in order. Links are left out.
pub(crate) fn entries(folder: &Path, wants_folders: bool) -> io::Result<Vec<(String, PathBuf)>> {
    let is_wanted = |kind: fs::FileType| if wants_folders { kind.is_dir() } else { kind.is_file() };
    let wanted = fs::read_dir(folder)?.flatten().filter(|entry| entry.file_type().is_ok_and(is_wanted));
    let mut all: Vec<_> =
        wanted.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    all.sort_unstable();
    Ok(all)
}

/// The start of a file on which some process holds a lock.
pub(crate) fn read_if_locked(path: &Path, most: u64) -> Option<Vec<u8>> {
    let mut options = fs::File::options();
    // Its owner may have put a link or a FIFO in its place since it was listed.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let (file, mut bytes) = (options.read(true).open(path).ok()?, Vec::new());
    matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)).then_some(())?;
    // If the read fails, the process is listed with no id or program.
    let _ = file.take(most).read_to_end(&mut bytes);
    Some(bytes)
}
