//! One store file and its words, and how a copy takes its place.
//!
//! That is how a store is compacted, and how it is taken from a holder that stands still. The holder may wake at
//! any moment and write on, so the others need a file of their own. Takers may race, and be paused or killed at
//! any step: each makes a whole copy of the same commit, and the first that is offered is renamed into place.

use std::{
    io,
    mem::offset_of,
    ops::Deref,
    path::Path,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use super::{
    drafts::{Draft, DraftKind},
    names::{self, STEP, StoreName},
    space,
    words::StoreWords,
};
use crate::{
    Error, ErrorKind, Result,
    keyspace::{Lmdb, LmdbSnapshot},
    local::members::{folder::MemberFile, member::Member},
    sys::{self, File, FileId, FileStatus, Mapping, clock, failpoint},
};

/// LMDB uses only the start of its first page, which is at least 4 KiB.
const WORDS_OFFSET: usize = 1024;
/// Covers LMDB's two first pages on any system.
const HEAD_BYTES: u64 = 128 << 10;
/// Between two of these, a taker shows progress.
const RESERVED_AT_ONCE: usize = 16 * STEP;

// Released processes rely on these places.
const _: () = assert!(matches!(
    [
        offset_of!(StoreWords, holder),
        offset_of!(StoreWords, progress),
        offset_of!(StoreWords, is_durable),
        offset_of!(StoreWords, synced),
        offset_of!(StoreWords, syncer),
        offset_of!(StoreWords, extra_patience_ms),
        offset_of!(StoreWords, syncing_member),
        size_of::<StoreWords>(),
    ],
    [16, 24, 32, 40, 48, 56, 64, 256]
));

pub(crate) struct MappedWords(Mapping);

impl MappedWords {
    /// For a file that is at least [`STEP`] long.
    fn new(file: &File) -> io::Result<Self> {
        file.map(WORDS_OFFSET + size_of::<StoreWords>()).map(Self)
    }
}

impl Deref for MappedWords {
    type Target = StoreWords;

    #[inline]
    fn deref(&self) -> &StoreWords {
        // SAFETY: the words are in the mapping and aligned, and any bits are a valid value.
        unsafe { &*self.0.as_ptr().add(WORDS_OFFSET).cast() }
    }
}

pub(crate) struct SharedFile {
    pub member: Arc<Member>,
    pub name: StoreName,
    /// It is locked and never mapped, so that a kill releases the lock whatever children live on.
    pub file: File,
    id: FileId,
    /// Not to be touched while the file is shorter than [`STEP`].
    pub words: Arc<MappedWords>,
}

impl SharedFile {
    /// `None` if the file is gone, in which case the arena has been retired, or has just been replaced.
    pub fn open(member: Arc<Member>) -> Result<Option<Self>> {
        let Some((name, file)) = names::open(&member)? else { return Ok(None) };
        let map = |again: &File| {
            let status = again.status()?;
            // Windows would lengthen a file to map it, or refuse.
            let is_cut_short = status.length < STEP as u64;
            let words = (status.id == file.status()?.id && !is_cut_short).then(|| MappedWords::new(again));
            Ok((status.id, is_cut_short, words.transpose()?))
        };
        let mapped = member.folder.with_file(&name.to_string(), map);
        let (id, is_cut_short, words) =
            mapped.map_err(|cause| member.folder.error("map", &name.to_string(), cause))?;
        if is_cut_short {
            discard(&member, name, id);
        }
        Ok(words.map(|words| Self { member, name, file, id, words: Arc::new(words) }))
    }

    pub fn status(&self) -> Result<FileStatus> {
        self.file.status().map_err(|cause| self.error("inspect", cause))
    }

    pub fn error(&self, action: &str, cause: impl Into<io::Error>) -> Error {
        self.member.folder.error(action, &self.name.to_string(), cause)
    }

    /// Has `top` name the member that has stood still.
    pub fn blame(&self, member: u64) {
        let keys = &self.member.log().memory.header().keys;
        keys.stalled_member.store(member, SeqCst);
        keys.stalled_ms.store(clock::coarse_ms(), SeqCst);
    }

    /// Deletes it and retires the arena, so that subscribers get a gap.
    pub fn discard(&self) {
        discard(&self.member, self.name, self.id);
    }

    fn has_its_name(&self) -> Result<bool> {
        match self.member.folder.status_of(&self.name.to_string()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            found => Ok(found.map_err(|cause| self.error("inspect", cause))?.id == self.id),
        }
    }

    /// `None` if it is no longer the bus's store.
    pub fn open_lmdb(&self, open: impl FnOnce(&Path) -> Result<Lmdb>) -> Result<Option<Lmdb>> {
        let (name, spare) = (self.name.to_string(), MemberFile::KeysDraft.of(self.member.id));
        let opened = self.member.folder.with_path_of(&name, self.id, &spare, |path| {
            failpoint("keys.opening");
            open(path)
        });
        opened.map_err(|cause| self.error("open", cause))?.transpose()
    }

    /// For whoever has the lock.
    pub fn is_unreadable(&self, size: usize) -> bool {
        let opened = self.open_lmdb(|path| Lmdb::open_to_read(path, size, false));
        opened.is_err_and(|error| error.kind() == ErrorKind::Format && error != Lmdb::of_another_version())
    }

    /// Shows `visit` the last commit that counts. `None` if the file is no longer the bus's store.
    fn read_counted<T>(&self, visit: impl FnOnce(&LmdbSnapshot<'_>) -> Result<T>) -> Result<Option<T>> {
        let (size, progress) = (self.status()?.length as usize, &self.words.progress);
        let open = |is_previous| self.open_lmdb(|path| Lmdb::open_to_read(path, size, is_previous));
        let Some(mut latest) = open(false)? else { return Ok(None) };
        let rows = latest.read(progress)?;
        if !self.words.is_uncounted(rows.commit()) {
            return visit(&rows).map(Some);
        }
        open(true)?.map(|mut previous| visit(&previous.read(progress)?)).transpose()
    }

    /// Copies the rows and puts the copy in place, unless another process is quicker. The copy has room for
    /// `least_size` bytes. If there is no room for it, the file is not taken.
    pub fn replace(&self, least_size: usize) -> Result<()> {
        let (member, words) = (&*self.member, &**self.words);
        DraftKind::Store.clear_dead(&member.folder);
        // This comes before the rows are opened, so that they are not freed while they are read.
        let draft = Draft::create(&member.folder, DraftKind::Store)?;
        let Some(used) = self.read_counted(|rows| rows.used_bytes())? else { return Ok(()) };
        let size = Lmdb::size_for(used + used / 16).max(least_size).next_multiple_of(STEP);
        if size as u64 > space::room_to_borrow(member) {
            return Err(self.error("copy", sys::no_space()));
        }
        let mut copy = names::format(member, &draft.name, &draft.file, size)?;
        for start in (0..size).step_by(RESERVED_AT_ONCE) {
            let reserved =
                draft.file.reserve_unshared(start as u64, RESERVED_AT_ONCE.min(size - start) as u64);
            reserved.map_err(|cause| draft.error(cause))?;
            words.progress.fetch_add(1, SeqCst);
        }
        failpoint("taking.reserved");
        words.take();
        words.holder.store(member.id, SeqCst);
        failpoint("taking.taken");
        let fill = |rows: &LmdbSnapshot<'_>| {
            failpoint("taking.reading");
            copy.transact(&words.progress, &mut |table| rows.copy_to(table))
        };
        if self.read_counted(fill)?.is_some() {
            let new_words = member.folder.with_file(&draft.name, MappedWords::new);
            words.pass_to(&*new_words.map_err(|cause| draft.error(cause))?);
            failpoint("taking.filled");
            words.offer(draft.id);
            failpoint("taking.offered");
            self.finish_replacing()?;
            failpoint("taking.placed");
        }
        Ok(())
    }

    /// Puts the chosen copy in place, if there is one. Returns whether this file is no longer the bus's store.
    pub fn finish_replacing(&self) -> Result<bool> {
        let chosen = self.words.chosen();
        if !self.has_its_name()? {
            return Ok(true);
        }
        let Some(copy) = chosen else { return Ok(false) };
        failpoint("taking.placing");
        let replaced = self.member.folder.replace_once(
            &DraftKind::Store.name(copy),
            &self.name.to_string(),
            Some(self.id),
        );
        replaced.map_err(|cause| self.error("replace", cause))?;
        let is_replaced = !self.has_its_name()?;
        if !is_replaced {
            self.words.withdraw(copy);
        }
        Ok(is_replaced)
    }

    /// Frees the space of a file that has been replaced, since idle processes may keep it mapped for long.
    /// That is left to a holder or a taker that may still read it. One that still has a name is someone's backup.
    pub fn free_if_unused(&self) {
        if self.status().is_ok_and(|status| status.is_deleted && status.length >= STEP as u64)
            && self.words.is_taken()
            && self.file.try_lock().unwrap_or(false)
            && !DraftKind::Store.clear_dead(&self.member.folder)
        {
            let _ = self.file.discard_from(HEAD_BYTES);
        }
        self.file.unlock();
    }
}

fn discard(member: &Member, name: StoreName, id: FileId) {
    if member.folder.status_of(&name.to_string()).is_ok_and(|found| found.id == id) {
        member.folder.remove(&name.to_string());
        member.retire_arena();
    }
}
