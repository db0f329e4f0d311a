//! Opens LMDB's environment, which opens its file itself, so that the file can still be removed and replaced.

use std::{
    ffi::CString,
    fs, io, mem,
    os::windows::{
        fs::OpenOptionsExt,
        io::{FromRawHandle, IntoRawHandle, OwnedHandle},
    },
    path::Path,
    ptr,
};

use lmdb_master_sys::{MDB_RDONLY, MDB_WRITEMAP, MDB_env, mdb_env_close, mdb_env_get_fd, mdb_env_open};
use windows_sys::Win32::{
    Foundation::{GENERIC_READ, GENERIC_WRITE, HANDLE, INVALID_HANDLE_VALUE},
    Storage::FileSystem::{
        FILE_FLAG_OVERLAPPED, FILE_FLAG_WRITE_THROUGH, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE,
        ReOpenFile,
    },
};

use super::{names, outcome::owned};

/// Closes the environment when it is dropped.
pub(crate) struct LmdbFile(*mut MDB_env);

/// How `struct MDB_env` begins, in the one version of LMDB that the manifest allows.
#[repr(C)]
struct Handles {
    data: HANDLE,
    lock: HANDLE,
    meta: HANDLE,
    write_through: HANDLE,
}

impl LmdbFile {
    /// A failure's raw error is LMDB's code.
    ///
    /// # Safety
    /// `env` is new from `mdb_env_create`. It is this value's from here on, even after a failure.
    pub unsafe fn open(env: *mut MDB_env, path: &Path, flags: u32) -> io::Result<Self> {
        let file = Self(env);
        // LMDB would create a file that it does not find, and fail on one that is being renamed. This keeps it in place.
        let mut options = fs::File::options();
        options.read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE);
        let (_held, path) =
            names::find(path, |path| names::while_unshared(|| Ok((options.open(path)?, path.to_owned()))))?;
        let name = CString::new(path.to_str().ok_or(io::ErrorKind::InvalidFilename)?)?;
        // Here LMDB cannot sync a commit that was written through the mapping: it has no handle for the meta page.
        let flags = flags & !MDB_WRITEMAP;
        // SAFETY: the handle is live.
        match unsafe { mdb_env_open(env, name.as_ptr(), flags, 0) } {
            0 => file.share_deletion(flags & MDB_RDONLY == 0).map(|()| file),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    /// LMDB's handles keep anyone from renaming or deleting the file, and it has no option for that.
    /// So each is exchanged for one that differs in nothing else.
    fn share_deletion(&self, is_writable: bool) -> io::Result<()> {
        let mut data = ptr::null_mut();
        // SAFETY: the environment is open and idle, and longer than `Handles`.
        let handles = unsafe {
            mdb_env_get_fd(self.0, &mut data);
            &mut *self.0.cast::<Handles>()
        };
        if handles.data != data || handles.lock != INVALID_HANDLE_VALUE {
            return Err(io::Error::other("this build's LMDB is not the version that nearcast needs"));
        }
        let exchange = |handle: &mut HANDLE, rights, flags| {
            let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
            // SAFETY: LMDB owned the old handle, and closes the new one in its place.
            unsafe {
                let shared = owned(ReOpenFile(*handle, rights, sharing, flags))?;
                drop(OwnedHandle::from_raw_handle(mem::replace(handle, shared.into_raw_handle())));
            }
            io::Result::Ok(())
        };
        exchange(&mut handles.data, GENERIC_READ | if is_writable { GENERIC_WRITE } else { 0 }, 0)?;
        if is_writable {
            exchange(&mut handles.meta, GENERIC_WRITE, FILE_FLAG_WRITE_THROUGH)?;
        }
        exchange(&mut handles.write_through, GENERIC_WRITE, FILE_FLAG_OVERLAPPED | FILE_FLAG_WRITE_THROUGH)
    }

    pub fn is_ours(&self) -> bool {
        true
    }
}

impl Drop for LmdbFile {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's, and its transactions borrow whatever owns this.
        unsafe { mdb_env_close(self.0) }
    }
}
