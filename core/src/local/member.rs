//! This process's place on a bus, and clearing up after those that died.
//!
//! A member is alive for as long as it holds the `flock` on its lock file. That needs no process
//! id and no timeout, so it is right across containers and pauses.

use std::{
    collections::BTreeSet,
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::{
    fs::{FlockOperation, OFlags, flock, fstat},
    io::Errno,
};

use super::{
    arena::Arena,
    folder::{Folder, MemberFile},
    inspect,
    log::Log,
};
use crate::{
    Error, ErrorKind, Result,
    address::Place,
    limits::MAX_PROCESSES,
    sys::{
        failpoint,
        fork::{Generation, PrivateFd},
    },
};

pub(super) struct Member {
    pub folder: Folder,
    pub id: u64,
    /// `usize::MAX` only while joining.
    pub slot: usize,
    arena: Arena,
    has_retired_arena: AtomicBool,
    generation: Generation,
    _lock: PrivateFd,
}

enum Pulse {
    Alive,
    /// Holding this keeps a process that has made the file, but not yet locked it, from using it.
    Dead(#[expect(dead_code, reason = "held for its lock")] OwnedFd),
    NoLockFile,
}

impl Member {
    pub fn join(place: &Place) -> Result<Self> {
        let folder = Folder::open(place)?;
        let (id, lock) = lock_new_id(&folder)?;
        inspect::sign(&lock);
        let arena = Arena::open(&folder, id).inspect_err(|_| folder.remove_files_of(id))?;
        let mut member = Self {
            folder,
            id,
            slot: usize::MAX,
            arena,
            has_retired_arena: AtomicBool::new(false),
            generation: Generation::now(),
            _lock: lock,
        };
        member.sweep();
        if member.has_retired_arena.load(Relaxed) && !member.arena.is_in_place() {
            drop(member);
            return Self::join(place);
        }
        member.slot = member.log().enrol(id).ok_or_else(|| {
            let path = member.folder.path.display();
            Error::new(
                ErrorKind::Full,
                format!("the bus in {path} is at its limit of {MAX_PROCESSES} processes"),
            )
        })?;
        member.log().member(member.slot).hears_keys_since.store(0, Relaxed);
        Ok(member)
    }

    #[inline]
    pub fn log(&self) -> &Log {
        &self.arena.log
    }

    /// False once the bus has moved to another arena. Costs two system calls.
    pub fn is_at_home(&self) -> bool {
        self.retire_arena_if_cut_short();
        if !self.arena.is_in_place() {
            return false;
        }
        if !self.arena.has_its_stamp() || self.log().occupant(self.slot) != Some(self.id) {
            self.retire_arena();
        }
        !self.knows_it_must_move()
    }

    #[inline]
    pub fn knows_it_must_move(&self) -> bool {
        self.has_retired_arena.load(Relaxed)
    }

    fn retire_arena_if_cut_short(&self) {
        if self.log().memory.restore_length() {
            self.retire_arena();
        }
    }

    pub fn retire_arena(&self) {
        self.arena.retire(&self.folder);
        self.has_retired_arena.store(true, Relaxed);
    }

    /// Has the bus start afresh, and gives the error for the call that met the damage.
    #[cold]
    pub fn report_damage(&self) -> Error {
        self.retire_arena();
        let path = self.folder.path.display();
        Error::new(ErrorKind::Format, format!("the bus in {path} was damaged, and is being set up afresh"))
    }

    /// Call on finding a member's file missing. A slot is freed before its files are deleted, so
    /// if the member is still there, someone outside the bus deleted them.
    pub fn note_missing_file(&self, slot: usize, id: u64) {
        if self.log().occupant(slot) == Some(id) {
            self.retire_arena();
        }
    }

    /// Whether the member is still in `slot` and alive. Clears up after it if it has died.
    pub fn probe(&self, slot: usize, id: u64) -> bool {
        if id != self.id && self.log().occupant(slot) == Some(id) {
            self.bury_if_dead(id);
        }
        self.log().occupant(slot) == Some(id)
    }

    pub fn probe_all(&self) {
        for slot in self.log().slots() {
            self.log().occupant(slot).inspect(|&id| _ = self.probe(slot, id));
        }
    }

    /// Also finds those that died before they had a slot, or after they lost it.
    fn sweep(&self) {
        let enrolled = self.log().slots().filter_map(|slot| self.log().occupant(slot));
        let ids: BTreeSet<u64> = enrolled.chain(self.folder.owners()).collect();
        ids.into_iter().filter(|&id| id != self.id).for_each(|id| self.bury_if_dead(id));
    }

    fn bury_if_dead(&self, id: u64) {
        let pulse = self.pulse(id);
        failpoint("reap.probed");
        let slots = self.log().slots().filter(|&slot| self.log().occupant(slot) == Some(id));
        match &pulse {
            Pulse::Alive => return,
            Pulse::Dead(_) => slots.for_each(|slot| self.log().expel(slot, id)),
            Pulse::NoLockFile => slots.for_each(|slot| self.note_missing_file(slot, id)),
        }
        self.folder.remove_files_of(id);
    }

    fn pulse(&self, id: u64) -> Pulse {
        match self.folder.open_briefly(&MemberFile::Lock.of(id), OFlags::RDONLY) {
            // Shared, so that two who probe at once do not take each other for the owner.
            Ok(file) if flock(&file, FlockOperation::NonBlockingLockShared).is_ok() => Pulse::Dead(file),
            Err(Errno::NOENT) => Pulse::NoLockFile,
            _ => Pulse::Alive,
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.generation.is_current() {
            if self.slot != usize::MAX {
                self.retire_arena_if_cut_short();
                self.log().expel(self.slot, self.id);
            }
            self.folder.remove_files_of(self.id);
        }
    }
}

fn lock_new_id(folder: &Folder) -> Result<(u64, PrivateFd)> {
    loop {
        let random =
            getrandom::u64().map_err(|cause| Error::io("make a member id", std::io::Error::other(cause)))?;
        let id = (random & !1).max(2);
        let name = MemberFile::Lock.of(id);
        let file = folder.create(&name)?;
        let locked = flock(&file, FlockOperation::NonBlockingLockExclusive).and_then(|()| fstat(&file));
        failpoint("join.locked");
        match locked {
            Ok(status) if status.st_nlink > 0 => return Ok((id, file)),
            // A sweep found the file before it was locked, and took it for a dead member's.
            Ok(_) | Err(Errno::WOULDBLOCK) => folder.remove(&name),
            Err(cause) => {
                folder.remove(&name);
                return Err(folder.error("lock", &name, cause));
            }
        }
    }
}
