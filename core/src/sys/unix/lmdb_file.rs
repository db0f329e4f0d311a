//! Opens LMDB's environment, which opens its file itself, under the rules for our descriptors.

use std::{
    ffi::CString,
    io,
    os::fd::{AsRawFd, RawFd},
    path::Path,
};

use lmdb_master_sys::{MDB_env, mdb_env_close, mdb_env_get_fd, mdb_env_open};
use rustix::fs::OFlags;

use super::{descriptor::Descriptor, sharing::without_following};

/// Closes the environment when it is dropped, if its descriptor is still ours.
pub(crate) struct LmdbFile(Descriptor<Environment>);

struct Environment(*mut MDB_env, RawFd);

impl LmdbFile {
    /// A failure's raw error is LMDB's code.
    ///
    /// # Safety
    /// `env` is new from `mdb_env_create`. It is this value's from here on, even after a failure.
    pub unsafe fn open(env: *mut MDB_env, path: &Path, flags: u32) -> io::Result<Self> {
        let mut opening = Environment(env, -1);
        // SAFETY: the handle is live, and owns the descriptor, which LMDB would leave open in `exec`.
        let open = |path: &Path| unsafe {
            let path = CString::new(path.as_os_str().as_encoded_bytes())?;
            match mdb_env_open(env, path.as_ptr(), flags, 0o600) {
                0 => mdb_env_get_fd(env, &mut opening.1),
                code => return Err(io::Error::from_raw_os_error(code)),
            };
            libc::fcntl(opening.1, libc::F_SETFD, libc::FD_CLOEXEC);
            Ok(opening)
        };
        Descriptor::open(|| without_following(path, OFlags::RDWR, open)).map(Self)
    }

    /// False once the program has closed it.
    pub fn is_ours(&self) -> bool {
        self.0.is_ours()
    }
}

impl AsRawFd for Environment {
    fn as_raw_fd(&self) -> RawFd {
        self.1
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's, and its transactions borrow whatever owns this.
        unsafe { mdb_env_close(self.0) }
    }
}
