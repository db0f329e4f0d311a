//! Users, and where their buses live.

use std::{ffi::OsString, fmt, os::unix::ffi::OsStringExt, path::PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct User(pub(super) u32);

impl User {
    pub fn current() -> Self {
        Self(rustix::process::geteuid().as_raw())
    }

    pub(super) fn is_root(self) -> bool {
        self.0 == 0
    }

    /// Whether this user can do whatever `other` can.
    pub fn can_act_as(self, other: User) -> bool {
        self == other || self.is_root()
    }

    /// Where the user's buses live. No login variable is read, so cron and a shell agree.
    pub fn folder(self) -> PathBuf {
        shared_root().join(format!("nearcast-{}", self.0))
    }
}

impl fmt::Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "user {}", self.0)
    }
}

/// A path as C or an address spells it.
pub fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// Whether what follows `local://` is a folder that starts with its drive. There are none here.
pub(crate) fn starts_with_drive(_: &str) -> bool {
    false
}

#[cfg(not(target_os = "macos"))]
fn shared_root() -> PathBuf {
    let in_memory = PathBuf::from("/dev/shm");
    if in_memory.is_dir() { in_memory } else { PathBuf::from("/tmp") }
}

#[cfg(target_os = "macos")]
fn shared_root() -> PathBuf {
    let mut path = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the buffer is as long as the call is told.
    let length =
        unsafe { libc::confstr(libc::_CS_DARWIN_USER_TEMP_DIR, path.as_mut_ptr().cast(), path.len()) };
    let found = length.checked_sub(1).and_then(|length| path.get(..length));
    found.map_or_else(|| PathBuf::from("/tmp"), |path| path_from_bytes(path.to_vec()))
}

/// Whether `folder` is where named buses live, and so where the system removes old files: on macOS that is all
/// of the user's temporary folder.
#[cfg(feature = "keyspace")]
pub(crate) fn is_temporary(folder: &std::path::Path) -> bool {
    let cleaned = if cfg!(target_os = "macos") { shared_root() } else { User::current().folder() };
    folder
        .canonicalize()
        .is_ok_and(|folder| cleaned.canonicalize().is_ok_and(|cleaned| folder.starts_with(cleaned)))
}

/// Differs from one boot to the next. Zero where the kernel does not say.
pub(crate) fn boot_number() -> u32 {
    #[cfg(not(target_os = "macos"))]
    let id = {
        const PATH: &str = "/proc/sys/kernel/random/boot_id";
        // Some containers mount a file with an id of their own over it, which says nothing of the host.
        let is_the_kernels =
            rustix::fs::statfs(PATH).is_ok_and(|system| system.f_type == rustix::fs::PROC_SUPER_MAGIC);
        std::fs::read(PATH).ok().filter(|_| is_the_kernels).unwrap_or_default()
    };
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
