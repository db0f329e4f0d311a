//! This process's place on a bus, and clearing up after those that died.
//!
//! A member is alive for as long as it holds the `flock` on its lock file. That needs no process
//! id and no timeout, so it is right across containers and pauses.

use std::{
    collections::BTreeSet,
    io,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use super::{
    arena::Arena,
    folder::{self, MemberFile},
    signature, takeover,
};
use crate::{
    Error, ErrorKind, Result,
    address::Place,
    limits::MAX_PROCESSES,
    local::{
        log::Log,
        pool::{
            files::{self, IDLE_MS, Pool},
            table::{BlockTable, Owner},
        },
    },
    sys::{File, Folder, Generation, clock, failpoint},
};

const PROBES_PER_JOIN: u64 = 25;

pub(crate) struct Member {
    pub folder: Folder,
    pub id: u64,
    /// `usize::MAX` only while joining.
    pub slot: usize,
    pub arena: Arena,
    /// What this process's mailboxes and views keep of the pool.
    pub kept_block_bytes: AtomicUsize,
    has_retired_arena: AtomicBool,
    generation: Generation,
    lock: File,
}

impl Member {
    pub fn join(place: &Place) -> Result<Self> {
        let folder = folder::open(place)?;
        takeover::replace_earlier_arena(&folder, new_id()?)?;
        let (id, lock) = lock_new_id(&folder)?;
        signature::sign(&lock);
        let arena = Arena::open(&folder, id).inspect_err(|_| folder::remove_files_of(&folder, id))?;
        let mut member = Self {
            folder,
            id,
            slot: usize::MAX,
            arena,
            kept_block_bytes: AtomicUsize::new(0),
            has_retired_arena: AtomicBool::new(false),
            generation: Generation::now(),
            lock,
        };
        // One in so many joins looks at all members, so that the average join costs the same on any bus.
        let members = member.occupants().count();
        if members == MAX_PROCESSES || (id >> 1) % (members.max(1) as u64) < PROBES_PER_JOIN {
            member.bury_all_dead();
        }
        if member.has_retired_arena.load(Relaxed) && !member.arena.is_in_place() {
            drop(member);
            return Self::join(place);
        }
        member.slot = member.log().take_slot(id).ok_or_else(|| {
            let path = member.folder.path.display();
            Error::new(
                ErrorKind::Full,
                format!("the bus in {path} is at its limit of {MAX_PROCESSES} processes"),
            )
        })?;
        member.log().member(member.slot).hears_keys_since.store(0, Relaxed);
        let counts = member.log().memory.counts(member.slot);
        [&counts.heard, &counts.unheard].into_iter().for_each(|count| count.store(0, Relaxed));
        counts.waits.clear();
        member.free_space();
        Ok(member)
    }

    #[inline]
    pub fn log(&self) -> &Log {
        &self.arena.log
    }

    #[inline]
    pub fn pool(&self) -> Pool<'_> {
        let (table, me) = (BlockTable(self.log()), Owner::new(self.slot, self.id));
        Pool { table, folder: &self.folder, me, budget: self.arena.pool_budget }
    }

    /// False in a forked child, and once the member has been taken for dead.
    #[inline]
    pub fn is_in_its_slot(&self) -> bool {
        self.generation.is_current() && self.log().occupant(self.slot) == Some(self.id)
    }

    /// Buries those who died holding blocks or a side file, and removes the idle blocks, unless another
    /// member just has.
    pub fn free_space(&self) {
        let (pool, now_ms) = (self.pool(), clock::coarse_ms());
        if now_ms.abs_diff(pool.words().tidied_ms.load(Relaxed)) < IDLE_MS / 2 {
            return;
        }
        pool.words().tidied_ms.store(now_ms, Relaxed);
        let holders = |index| pool.table.holders(index).map(|(slot, _)| slot).chain(pool.table.owner(index));
        let slots: BTreeSet<usize> = pool.table.all().flat_map(holders).collect();
        self.occupants()
            .filter(|&(slot, _)| slots.contains(&slot) || self.log().side_file(slot).length() != 0)
            .for_each(|(slot, id)| _ = self.probe(slot, id));
        pool.remove_unused(IDLE_MS);
        pool.count();
    }

    pub fn has_its_descriptors(&self) -> bool {
        [&self.folder.itself, &self.lock, &self.log().memory.file].into_iter().all(File::is_ours)
    }

    /// False once the bus has moved to another arena. Costs a system call.
    pub fn has_current_arena(&self) -> bool {
        if !self.arena.is_whole() {
            self.retire_arena_if_cut_short();
            if !self.arena.is_in_place() {
                return false;
            }
        }
        if !self.arena.has_its_stamp() || self.log().occupant(self.slot) != Some(self.id) {
            self.retire_arena();
        }
        !self.must_rejoin()
    }

    #[inline]
    pub fn must_rejoin(&self) -> bool {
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
    pub fn probe(&self, slot: usize, id: u64) -> Result<bool> {
        if id != self.id && self.log().occupant(slot) == Some(id) {
            self.bury_if_dead(id)?;
        }
        Ok(self.log().occupant(slot) == Some(id))
    }

    /// Like [`Member::probe`], for a caller to whom one that cannot be probed is alive.
    pub fn is_gone(&self, slot: usize, id: u64) -> bool {
        self.probe(slot, id) == Ok(false)
    }

    /// The slot and id of every member, dead or alive.
    pub fn occupants(&self) -> impl Iterator<Item = (usize, u64)> {
        self.log().slots().filter_map(|slot| Some((slot, self.log().occupant(slot)?)))
    }

    pub fn probe_all(&self) -> Result<()> {
        self.occupants().try_for_each(|(slot, id)| self.probe(slot, id).map(drop))
    }

    /// Only a subscriber's helper removes blocks as they fall idle, so with none left they go now.
    fn leave_pool(&self) {
        let (log, pool) = (self.log(), self.pool());
        if self.is_in_its_slot() && !pool.table.all().is_empty() {
            pool.table.abandon(self.slot);
            let has_other_helper = log.slots().any(|slot| slot != self.slot && log.is_listening(slot));
            pool.remove_unused(if has_other_helper { IDLE_MS } else { 0 });
        }
    }

    /// Also finds those that died before they had a slot, or after they lost it.
    fn bury_all_dead(&self) {
        let in_slots = self.occupants().map(|(_, id)| id);
        let names: Vec<String> = self.folder.names().collect();
        let ids: BTreeSet<u64> =
            in_slots.chain(names.iter().filter_map(|name| MemberFile::owner(name))).collect();
        ids.into_iter().filter(|&id| id != self.id).for_each(|id| _ = self.bury_if_dead(id));
        // Checked after the listing, so that none of these is a later arena's.
        if self.arena.is_in_place() {
            let foreign = names.iter().filter(|name| files::is_of_another_arena(self.log(), name));
            foreign.for_each(|name| self.folder.remove(name));
        }
    }

    fn bury_if_dead(&self, id: u64) -> Result<()> {
        let bury = |clear: &dyn Fn(usize)| {
            self.log().slots().filter(|&slot| self.log().occupant(slot) == Some(id)).for_each(clear);
            folder::remove_files_of(&self.folder, id);
        };
        let name = MemberFile::Lock.of(id);
        let probed = self.folder.with_file(&name, |file| {
            // Shared, so that two who probe at once do not take each other for the owner. Holding it
            // keeps a process that has made the file, but not yet locked it, from using it.
            let is_dead = file.try_lock_shared()?;
            failpoint("reap.probed");
            if is_dead {
                bury(&|slot| self.log().free_slot(slot, id));
            }
            Ok(())
        });
        match probed {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                bury(&|slot| self.note_missing_file(slot, id))
            }
            probed => probed.map_err(|cause| self.folder.error("open", &name, cause))?,
        }
        Ok(())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.generation.is_current() {
            if self.slot != usize::MAX {
                self.retire_arena_if_cut_short();
                self.leave_pool();
                self.log().free_slot(self.slot, self.id);
            }
            folder::remove_files_of(&self.folder, self.id);
        }
    }
}

fn new_id() -> Result<u64> {
    let random = getrandom::u64().map_err(|cause| Error::io("make a member id", io::Error::other(cause)))?;
    Ok((random & !1).max(2))
}

fn lock_new_id(folder: &Folder) -> Result<(u64, File)> {
    loop {
        let id = new_id()?;
        let name = MemberFile::Lock.of(id);
        let file = folder.create(&name)?;
        let locked = file.try_lock().and_then(|is_locked| Ok(is_locked && !file.status()?.is_deleted));
        failpoint("join.locked");
        match locked {
            Ok(true) => return Ok((id, file)),
            // Another member found the file before it was locked, and took it for a dead member's.
            Ok(false) => folder.remove(&name),
            Err(cause) => {
                folder.remove(&name);
                return Err(folder.error("lock", &name, cause));
            }
        }
    }
}
