//! LMDB behind safe types: the store of `local://`.
//!
//! Its own locking is off. That waits without a timeout, tells processes apart by PID, and is
//! broken by a second open in one process; the caller holds a `flock` instead. It writes through
//! the mapping, which spares each commit its system calls, so the caller must also reserve the
//! file's space before it is mapped. It is never synced: a durable store has a journal for that.

use std::{
    cell::Cell,
    ffi::{CStr, c_int},
    io,
    mem::{self, MaybeUninit},
    path::Path,
    ptr, slice,
    sync::atomic::AtomicU64,
};

use lmdb_master_sys::*;

use super::{
    progress,
    store::{REGIONS, Row, Table, region},
};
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
        if Self::open_to_read(path, size, false)?.size() > size {
            return Err(Self::cut_short());
        }
        Ok(Self { file_system_bytes, ..Self::create(path, size)? })
    }

    /// LMDB keeps its last two commits. With `is_previous`, [`Lmdb::read`] shows the earlier one.
    pub fn open_to_read(path: &Path, size: usize, is_previous: bool) -> Result<Self> {
        Self::map(path, size, MDB_RDONLY | if is_previous { MDB_PREVSNAPSHOT } else { 0 })
    }

    /// Whether a file that starts with these bytes is one of LMDB's.
    pub fn is_start_of_file(bytes: &[u8]) -> bool {
        bytes
            .get(size_of::<usize>() + 8..)
            .is_some_and(|rest| rest.starts_with(&0xbeef_c0de_u32.to_ne_bytes()))
    }

    /// The size of a file that has room for rows of `used` bytes, and for deleting them.
    pub fn size_for(used: usize) -> usize {
        used + ROOM_TO_DELETE.min(3 * used + (64 << 10))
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
        Ok(Self { env, file, file_system_bytes: u64::MAX, used_bytes: 0, has_shrunk: false })
    }

    fn info(&self) -> MDB_envinfo {
        let mut info = MaybeUninit::zeroed();
        // SAFETY: the handle is open, and zeroes are a valid `MDB_envinfo`.
        unsafe {
            mdb_env_info(self.env, info.as_mut_ptr());
            info.assume_init()
        }
    }

    /// The bytes mapped. It is more than was asked for if the store has pages beyond that.
    pub fn size(&self) -> usize {
        self.info().me_mapsize
    }

    /// It rises by one with each transaction that changes something.
    pub fn last_commit(&self) -> u64 {
        self.info().me_last_txnid as u64
    }

    /// The bytes of the free pages that lie between rows. A large value needs its pages side by side.
    pub fn scattered_bytes(&mut self) -> Result<usize> {
        let (pages, progress) = (self.info().me_last_pgno + 1, AtomicU64::new(0));
        let transaction = self.begin(MDB_RDONLY, &progress)?;
        Ok((pages * transaction.stat()?.ms_psize as usize).saturating_sub(transaction.used_bytes()?))
    }

    /// Also sets the file's length. After a failure nothing is mapped, so it takes `self`.
    pub fn resized(self, size: usize) -> Result<Self> {
        // SAFETY: the handle is live, and owning `self` rules out a transaction.
        check(unsafe { mdb_env_set_mapsize(self.env, size) }).map(|()| self)
    }

    /// Commits if `work` succeeds. [`ErrorKind::Full`] means that a larger map would help.
    /// `progress` changes with each use of a row.
    pub fn transact(
        &mut self,
        progress: &AtomicU64,
        work: &mut dyn FnMut(&mut dyn Table) -> Result<()>,
    ) -> Result<()> {
        let mut transaction = self.begin(0, progress)?;
        let before = transaction.used_bytes()?;
        progress::showing_in(progress, || work(&mut transaction))?;
        let (used_bytes, txn) = (transaction.used_bytes()?, transaction.txn);
        mem::forget(transaction);
        // SAFETY: the transaction is live, and ends here whatever the result.
        check(unsafe { mdb_txn_commit(txn) })?;
        self.used_bytes = used_bytes;
        self.has_shrunk |= used_bytes < before;
        Ok(())
    }

    /// Its rows stay whole until a writer begins the second transaction after the one that made them.
    pub fn read<'a>(&'a mut self, progress: &'a AtomicU64) -> Result<LmdbSnapshot<'a>> {
        self.begin(MDB_RDONLY, progress).map(LmdbSnapshot)
    }

    fn begin<'a>(&'a mut self, flags: u32, progress: &'a AtomicU64) -> Result<LmdbTransaction<'a>> {
        let (mut txn, size, file_system_bytes) = (ptr::null_mut(), self.size(), self.file_system_bytes);
        // SAFETY: the handle is open, and `&mut self` rules out another transaction.
        check(unsafe { mdb_txn_begin(self.env, ptr::null_mut(), flags, &mut txn) })?;
        let mut transaction =
            LmdbTransaction { txn, dbi: 0, cursors: Default::default(), size, file_system_bytes, progress };
        // SAFETY: the transaction is live.
        unsafe {
            check(mdb_dbi_open(txn, ptr::null(), 0, &mut transaction.dbi))?;
            check(mdb_set_compare(txn, transaction.dbi, Some(compare)))?;
        }
        Ok(transaction)
    }
}

/// The rows as one commit left them.
pub(crate) struct LmdbSnapshot<'a>(LmdbTransaction<'a>);

impl LmdbSnapshot<'_> {
    pub fn commit(&self) -> u64 {
        // SAFETY: the transaction is live.
        unsafe { mdb_txn_id(self.0.txn) as u64 }
    }

    pub fn used_bytes(&self) -> Result<usize> {
        self.0.used_bytes()
    }

    pub fn copy_to(&self, copy: &mut dyn Table) -> Result<()> {
        let mut outcome = Ok(());
        self.0.scan(&[0], &mut |(id, contents)| {
            outcome = copy.append(id, contents);
            outcome.is_ok()
        })?;
        outcome
    }
}

/// It borrows its [`Lmdb`] for `'a`.
struct LmdbTransaction<'a> {
    txn: *mut MDB_txn,
    dbi: MDB_dbi,
    /// A cursor that is on the right page already spares a search from the root. LMDB frees them with a
    /// transaction that writes, and no other opens any.
    cursors: [Cell<*mut MDB_cursor>; REGIONS],
    size: usize,
    file_system_bytes: u64,
    progress: &'a AtomicU64,
}

impl LmdbTransaction<'_> {
    fn stat(&self) -> Result<MDB_stat> {
        let mut stat = MaybeUninit::zeroed();
        // SAFETY: the transaction is live, and zeroes are a valid `MDB_stat`.
        unsafe { check(mdb_stat(self.txn, self.dbi, stat.as_mut_ptr())).map(|()| stat.assume_init()) }
    }

    fn used_bytes(&self) -> Result<usize> {
        let stat = self.stat()?;
        Ok((stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) * stat.ms_psize as usize)
    }

    #[inline]
    fn cursor_near(&self, id: &[u8]) -> Result<*mut MDB_cursor> {
        progress::advance(self.progress);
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
                progress::advance(self.progress);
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

    fn append(&mut self, id: &[u8], contents: &[u8]) -> Result<()> {
        // SAFETY: as in `put`.
        check(unsafe {
            mdb_cursor_put(self.cursor_near(&[])?, &mut lend(id), &mut lend(contents), MDB_APPEND)
        })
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

    fn file_system_bytes(&self) -> u64 {
        self.file_system_bytes
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        let wanted = Lmdb::size_for(self.used_bytes()?) + bytes;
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
