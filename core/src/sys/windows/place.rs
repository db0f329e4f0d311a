//! Where a user's buses live, and how paths are spelled.

use std::{
    ffi::OsString,
    os::windows::{ffi::OsStringExt, io::AsRawHandle},
    path::PathBuf,
};

use windows_sys::Win32::{System::Threading::GetCurrentProcess, UI::Shell::GetUserProfileDirectoryW};

use super::{
    outcome::check,
    user::{User, token_of},
};

impl User {
    /// Where the user's buses live. No variable is read, so a service and a shell agree. It is not under
    /// `AppData`, of which a program from the Microsoft Store, such as its Python, has a copy of its own.
    pub fn folder(self) -> PathBuf {
        let for_one_with_no_profile = || std::env::temp_dir().join(format!("nearcast-{}", self.identifier()));
        profile().map_or_else(for_one_with_no_profile, |profile| profile.join(".nearcast"))
    }
}

fn profile() -> Option<PathBuf> {
    let (mut path, mut length) = ([0; 1024], 1024);
    // SAFETY: the buffer is as long as the call is told.
    unsafe {
        let token = token_of(GetCurrentProcess())?;
        check(GetUserProfileDirectoryW(token.as_raw_handle(), path.as_mut_ptr(), &mut length)).ok()?;
    }
    path.split(|&unit| unit == 0).next().map(|path| OsString::from_wide(path).into())
}

/// A path as C or an address spells it: in UTF-8, and perhaps with a slash before its drive.
pub fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    let text = String::from_utf8_lossy(&bytes);
    text.strip_prefix('/').filter(|rest| starts_with_drive(rest)).unwrap_or(&text).into()
}

/// Whether what follows `local://` is a folder that starts with its drive.
pub(crate) fn starts_with_drive(text: &str) -> bool {
    matches!(text.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

/// Whether `folder` is where named buses live and the system removes old files, as it is for a user with no profile.
#[cfg(feature = "keyspace")]
pub(crate) fn is_temporary(folder: &std::path::Path) -> bool {
    let is_within = |cleaned: PathBuf| folder.canonicalize().is_ok_and(|folder| folder.starts_with(cleaned));
    profile().is_none() && User::current().folder().canonicalize().is_ok_and(is_within)
}

/// Differs from one boot to the next.
pub(crate) fn boot_number() -> u32 {
    /// `BootId` in `KUSER_SHARED_DATA`.
    const ADDRESS: usize = 0x7ffe_0000 + 0x2c4;
    // SAFETY: Windows maps that structure, read-only, at this address in every process.
    unsafe { std::ptr::with_exposed_provenance::<u32>(ADDRESS).read_volatile() }
}
