//! LMDB behind safe types: the store of `local://`.
//!
//! Its own locking is off. That waits without a timeout, tells processes apart by PID, and is
//! broken by a second open in one process; the caller holds a `flock` instead. It writes through
//! the mapping, which spares each commit its system calls, so the caller must also reserve the
//! file's space before it is mapped.

use std::{
    cell::Cell,
    ffi::{CStr, c_int},
    io,
    marker::PhantomData,
    mem::{self, MaybeUninit},
    path::Path,
    ptr, slice,
};

use lmdb_master_sys::*;

use super::store::{REGIONS, Row, Table, region};
use crate::{Error, ErrorKind, Result, sys::LmdbFile};

/// Deleting copies pages too. This much is kept free for it, or less in a small store.
const ROOM_TO_DELETE: usize = 2 << 20;

pub(crate) struct Lmdb {
    env: *mut MDB_env,
    pub file: LmdbFile,
    file_system_bytes: u64,
    /// What its rows took after this process's last transaction.
    pub used_bytes: usize,
    /// Whether a transaction of this process has freed pages.
    pub has_shrunk: bool,
    /// Whether one was to be synced.
    pub is_synced: bool,
}

// SAFETY: with its locking off, LMDB ties nothing to a thread.
unsafe impl Send for Lmdb {}

impl Lmdb {
    /// Makes an empty file an empty store of `size` bytes.
    pub fn create(path: &Path, size: usize) -> Result<Self> {
        Self::map(path, size, MDB_WRITEMAP)
    }

    /// Maps a store whose file is `size` long. One that is damaged is not changed.
    pub fn open(path: &Path, size: usize, file_system_bytes: u64) -> Result<Self> {
        // Opening it for writing would set its length.
        if Self::map(path, size, MDB_RDONLY)?.size() > size {
            return Err(Self::cut_short());
        }
        Ok(Self { file_system_bytes, ..Self::create(path, size)? })
    }

    pub fn cut_short() -> Error {
        Error::new(ErrorKind::Format, "the key store is damaged (it has been cut short)")
    }

    pub fn of_another_version() -> Error {
        Error::new(ErrorKind::Format, "the key store was made by another version of LMDB")
    }

    fn map(path: &Path, size: usize, access: u32) -> Result<Self> {
        let flags = MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOTLS | MDB_NOSYNC | access;
        let mut env = ptr::null_mut();
        // SAFETY: `env` is a place for the handle, which `file` then owns. A size is not refused before opening.
        let file = unsafe {
            check(mdb_env_create(&mut env))?;
            mdb_env_set_mapsize(env, size);
            LmdbFile::open(env, path, flags)
        };
        let explain =
            |cause: io::Error| cause.raw_os_error().map_or_else(|| Error::io("open keys", cause), failure);
        let file = file.map_err(explain)?;
        Ok(Self {
            env,
            file,
            file_system_bytes: u64::MAX,
            used_bytes: 0,
            has_shrunk: false,
            is_synced: false,
        })
    }

    /// The bytes mapped. It is more than was asked for if the store has pages beyond that.
    pub fn size(&self) -> usize {
        let mut info = MaybeUninit::zeroed();
        // SAFETY: the handle is open, and zeroes are a valid `MDB_envinfo`.
        unsafe {
            mdb_env_info(self.env, info.as_mut_ptr());
            info.assume_init().me_mapsize
        }
    }

    /// Also sets the file's length. After a failure nothing is mapped, so it takes `self`.
    pub fn resized(self, size: usize) -> Result<Self> {
        // SAFETY: the handle is live, and owning `self` rules out a transaction.
        check(unsafe { mdb_env_set_mapsize(self.env, size) }).map(|()| self)
    }

    /// Commits if `work` succeeds. [`ErrorKind::Full`] means that a larger map would help.
    pub fn transact(&mut self, work: &mut dyn FnMut(&mut dyn Table) -> Result<()>) -> Result<()> {
        let (mut txn, size) = (ptr::null_mut(), self.size());
        // SAFETY: the handle is open, and `&mut self` rules out another transaction.
        check(unsafe { mdb_txn_begin(self.env, ptr::null_mut(), 0, &mut txn) })?;
        let (file_system_bytes, env) = (self.file_system_bytes, self.env);
        let mut transaction = LmdbTransaction {
            txn,
            dbi: 0,
            cursors: Default::default(),
            size,
            file_system_bytes,
            is_synced: false,
            env: PhantomData,
        };
        // SAFETY: the transaction is live.
        unsafe {
            check(mdb_dbi_open(txn, ptr::null(), 0, &mut transaction.dbi))?;
            check(mdb_set_compare(txn, transaction.dbi, Some(compare)))?;
        }
        let before = transaction.used_bytes()?;
        work(&mut transaction)?;
        let (used_bytes, is_synced) = (transaction.used_bytes()?, transaction.is_synced);
        if is_synced && !self.is_synced {
            // SAFETY: the handle is open. On Windows a synced commit puts only its own pages on disk.
            check(unsafe { mdb_env_sync(env, 1) })?;
        }
        mem::forget(transaction);
        // SAFETY: the handle is open. The transaction is live, and ends here whatever the result.
        check(unsafe {
            mdb_env_set_flags(env, MDB_NOSYNC, (!is_synced).into());
            mdb_txn_commit(txn)
        })?;
        if is_synced && cfg!(target_vendor = "apple") {
            // SAFETY: the handle is open. There, LMDB leaves the page that commits in the drive's cache.
            check(unsafe { mdb_env_sync(env, 1) })?;
        }
        (self.used_bytes, self.is_synced) = (used_bytes, self.is_synced || is_synced);
        self.has_shrunk |= used_bytes < before;
        Ok(())
    }

    /// Fills an empty store with this one's rows.
    pub fn copy_to(&mut self, copy: &mut Self) -> Result<()> {
        let is_synced = self.is_synced;
        self.transact(&mut |rows| {
            copy.transact(&mut |copies| {
                let mut outcome = Ok(());
                rows.scan(&[0], &mut |(id, contents)| {
                    outcome = copies.put(id, contents);
                    outcome.is_ok()
                })?;
                if is_synced {
                    copies.sync_at_commit();
                }
                outcome
            })
        })
    }
}

struct LmdbTransaction<'a> {
    txn: *mut MDB_txn,
    dbi: MDB_dbi,
    /// A cursor that is on the right page already spares a search from the root. LMDB frees them with the transaction.
    cursors: [Cell<*mut MDB_cursor>; REGIONS],
    size: usize,
    file_system_bytes: u64,
    is_synced: bool,
    env: PhantomData<&'a mut Lmdb>,
}

impl LmdbTransaction<'_> {
    fn used_bytes(&self) -> Result<usize> {
        let mut stat = MaybeUninit::zeroed();
        // SAFETY: the transaction is live, and zeroes are a valid `MDB_stat`.
        let stat = unsafe {
            check(mdb_stat(self.txn, self.dbi, stat.as_mut_ptr()))?;
            stat.assume_init()
        };
        Ok((stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) * stat.ms_psize as usize)
    }

    #[inline]
    fn cursor_near(&self, id: &[u8]) -> Result<*mut MDB_cursor> {
        let cursor = &self.cursors[region(id)];
        if cursor.get().is_null() {
            // SAFETY: the transaction is live.
            check(unsafe { mdb_cursor_open(self.txn, self.dbi, cursor.as_ptr()) })?;
        }
        Ok(cursor.get())
    }

    /// Shows `visit` the rows from `from` on, going by `step`, while it returns success. A row lasts until the next write.
    fn walk<'a>(
        &'a self,
        from: &[u8],
        step: MDB_cursor_op,
        mut visit: impl FnMut(*mut MDB_cursor, Row<'a>) -> c_int,
    ) -> Result<()> {
        let (mut cursor, mut id, mut contents) = (ptr::null_mut(), lend(from), lend(&[]));
        // SAFETY: the transaction is live, the cursor is used only between its open and its close,
        // and a row is read only once LMDB has filled it in.
        unsafe {
            check(mdb_cursor_open(self.txn, self.dbi, &mut cursor))?;
            let mut status = mdb_cursor_get(cursor, &mut id, &mut contents, MDB_SET_RANGE);
            if step == MDB_PREV && (status == MDB_NOTFOUND || status == MDB_SUCCESS && self.bytes(&id) > from)
            {
                status = mdb_cursor_get(
                    cursor,
                    &mut id,
                    &mut contents,
                    if status == MDB_NOTFOUND { MDB_LAST } else { step },
                );
            }
            while status == MDB_SUCCESS {
                status = visit(cursor, (self.bytes(&id), self.bytes(&contents)));
                if status == MDB_SUCCESS {
                    status = mdb_cursor_get(cursor, &mut id, &mut contents, step);
                }
            }
            mdb_cursor_close(cursor);
            found(status).map(drop)
        }
    }

    /// # Safety
    /// LMDB must have filled `value` in during this transaction, with no write since.
    unsafe fn bytes(&self, value: &MDB_val) -> &[u8] {
        // SAFETY: it points into the mapping until the next write, which needs `&mut self`.
        unsafe { slice::from_raw_parts(value.mv_data.cast(), value.mv_size) }
    }
}

impl Table for LmdbTransaction<'_> {
    fn get(&self, id: &[u8]) -> Result<Option<&[u8]>> {
        let mut contents = lend(&[]);
        // SAFETY: the transaction is live, and `contents` is read only once LMDB has filled it in.
        unsafe {
            Ok(found(mdb_cursor_get(self.cursor_near(id)?, &mut lend(id), &mut contents, MDB_SET))?
                .then(|| self.bytes(&contents)))
        }
    }

    fn put(&mut self, id: &[u8], contents: &[u8]) -> Result<()> {
        // SAFETY: the transaction is live, and LMDB only reads what is lent.
        check(unsafe { mdb_cursor_put(self.cursor_near(id)?, &mut lend(id), &mut lend(contents), 0) })
    }

    fn delete(&mut self, id: &[u8]) -> Result<()> {
        if self.get(id)?.is_none() {
            return Ok(());
        }
        // SAFETY: the transaction is live, and `get` has left the cursor at the row.
        check(unsafe { mdb_cursor_del(self.cursor_near(id)?, 0) })
    }

    fn scan<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()> {
        self.walk(from, MDB_NEXT, |_, row| if visit(row) { MDB_SUCCESS } else { MDB_NOTFOUND })
    }

    fn scan_back<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()> {
        self.walk(from, MDB_PREV, |_, row| if visit(row) { MDB_SUCCESS } else { MDB_NOTFOUND })
    }

    fn delete_while(&mut self, from: &[u8], goes: &mut dyn FnMut(Row<'_>) -> bool) -> Result<()> {
        self.walk(from, MDB_NEXT, |cursor, row| match goes(row) {
            // SAFETY: the cursor is at the row, which `goes` cannot keep. The next step gives the row after it.
            true => unsafe { mdb_cursor_del(cursor, 0) },
            false => MDB_NOTFOUND,
        })
    }

    fn sync_at_commit(&mut self) {
        self.is_synced = true;
    }

    fn file_system_bytes(&self) -> u64 {
        self.file_system_bytes
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        let used = self.used_bytes()?;
        let wanted = used + bytes + ROOM_TO_DELETE.min(3 * used + (64 << 10));
        check(if wanted <= self.size { MDB_SUCCESS } else { MDB_MAP_FULL })
    }
}

impl Drop for LmdbTransaction<'_> {
    fn drop(&mut self) {
        // SAFETY: a transaction that was committed is forgotten, so this one is live.
        unsafe { mdb_txn_abort(self.txn) }
    }
}

/// LMDB's own order, which is that of the bytes, without a call to `memcmp`.
unsafe extern "C" fn compare(one: *const MDB_val, other: *const MDB_val) -> c_int {
    // SAFETY: LMDB passes two ids, which are never empty.
    let [mut one, mut other] =
        [one, other].map(|id| unsafe { slice::from_raw_parts((*id).mv_data.cast::<u8>(), (*id).mv_size) });
    while let (Some((own, rest)), Some((theirs, their_rest))) =
        (one.split_first_chunk(), other.split_first_chunk())
    {
        if own != theirs {
            return u64::from_be_bytes(*own).cmp(&u64::from_be_bytes(*theirs)) as c_int;
        }
        (one, other) = (rest, their_rest);
    }
    one.iter().cmp(other) as c_int
}

fn lend(bytes: &[u8]) -> MDB_val {
    MDB_val { mv_size: bytes.len(), mv_data: bytes.as_ptr().cast_mut().cast() }
}

fn found(status: c_int) -> Result<bool> {
    if status == MDB_NOTFOUND { Ok(false) } else { check(status).map(|()| true) }
}

fn check(status: c_int) -> Result<()> {
    if status == MDB_SUCCESS { Ok(()) } else { Err(failure(status)) }
}

fn failure(status: c_int) -> Error {
    match status {
        MDB_MAP_FULL => Error::new(ErrorKind::Full, "the key store is full"),
        MDB_VERSION_MISMATCH => Lmdb::of_another_version(),
        1.. => Error::io("use the key store", io::Error::from_raw_os_error(status)),
        _ => {
            // SAFETY: LMDB's own codes have static texts.
            let cause = unsafe { CStr::from_ptr(mdb_strerror(status)) }.to_string_lossy();
            Error::new(ErrorKind::Format, format!("the key store is damaged ({cause})"))
        }
    }
}
