//! The few file system facts that differ between systems.

use std::{
    ffi::CString,
    io,
    os::fd::{AsRawFd, BorrowedFd},
    path::PathBuf,
};

/// Where this user's buses live. No login variable is read, so cron and a shell agree.
pub(crate) fn user_folder() -> PathBuf {
    shared_root().join(format!("nearcast-{}", rustix::process::geteuid().as_raw()))
}

#[cfg(not(target_os = "macos"))]
fn shared_root() -> PathBuf {
    let in_memory = PathBuf::from("/dev/shm");
    if in_memory.is_dir() { in_memory } else { PathBuf::from("/tmp") }
}

#[cfg(target_os = "macos")]
fn shared_root() -> PathBuf {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let mut path = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the buffer is as long as the call is told.
    let length =
        unsafe { libc::confstr(libc::_CS_DARWIN_USER_TEMP_DIR, path.as_mut_ptr().cast(), path.len()) };
    let found = length.checked_sub(1).and_then(|length| path.get(..length));
    found.map_or_else(|| PathBuf::from("/tmp"), |path| OsStr::from_bytes(path).into())
}

/// Differs from one boot to the next. Zero where the system does not say.
#[cfg(feature = "keyspace")]
pub(crate) fn boot_number() -> u32 {
    #[cfg(not(target_os = "macos"))]
    let id = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    #[cfg(target_os = "macos")]
    let id = {
        let (mut id, mut length) = ([0u8; 64], 64);
        let name = c"kern.bootsessionuuid".as_ptr();
        // SAFETY: the buffer is as long as the call is told.
        unsafe { libc::sysctlbyname(name, id.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0) };
        id
    };
    id.get(..8).and_then(|digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()).unwrap_or(0)
}

/// rustix has no `mkfifoat` on macOS.
pub(crate) fn make_fifo(folder: BorrowedFd<'_>, name: &str) -> io::Result<()> {
    let name = CString::new(name)?;
    // SAFETY: `name` is a C string that outlives the call.
    match unsafe { libc::mkfifoat(folder.as_raw_fd(), name.as_ptr(), 0o600) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
