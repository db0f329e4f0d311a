//! Replaces an arena that no one uses and that cannot be trusted: one of another format, a damaged one,
//! or one from before a restart. The arena is never synced, and holds nothing that has to last.

use std::{io, sync::atomic::Ordering::Relaxed, thread, time::Duration};

use super::{
    arena::{self, Arena, FORMAT_VERSION},
    folder::{self, MemberFile},
};
use crate::{
    Error, ErrorKind, Result,
    limits::LONGEST_WAIT,
    local::{
        log::Log,
        shared::{
            atomics::MEMBERS,
            layout::{SegmentState, entry},
            memory::DATA_BYTES,
        },
    },
    sys::{Deadline, File, Folder, failpoint},
};

/// Where every format so far has the id of its key store.
const STORE_ID_OFFSET: u64 = 192;

/// Call before making a lock file, so that every lock that is held here is another member's.
pub(crate) fn replace_earlier_arena(folder: &Folder, draft_id: u64) -> Result<()> {
    let deadline = Deadline::after(Some(LONGEST_WAIT));
    let failed = |cause: io::Error| folder.error("take over", arena::NAME, cause);
    let is_to_go = || users(folder).next().is_none() && !is_sound(folder);
    // What cannot be opened, or is damaged and in use, is reported when the arena is opened.
    while let Ok(file) = folder.open_file(arena::NAME) {
        if !is_to_go() {
            return refuse_earlier_format(folder, &file);
        }
        // The lock lets one of several newcomers do it, and a kill releases it.
        if file.try_lock().map_err(failed)? && !file.status().map_err(failed)?.is_deleted {
            failpoint("takeover.locked");
            if is_to_go() {
                return arena::replace(folder, draft_id, named_store(folder, &file).unwrap_or(0));
            }
        } else if deadline.has_passed() {
            return Err(failed(io::Error::other("another process, which may be paused, is taking it over")));
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Has an item for each live member. Whatever cannot be looked at counts as one.
fn users(folder: &Folder) -> impl Iterator {
    let is_held = |name: &String| match folder.with_file(name, File::try_lock_shared) {
        Ok(is_free) => !is_free,
        Err(cause) => cause.kind() != io::ErrorKind::NotFound,
    };
    folder
        .listing()
        .filter(move |name| name.as_ref().map_or(true, |name| MemberFile::is_lock(name) && is_held(name)))
}

/// The id of the key store that the arena names, or zero. `None` if there is no such store.
fn named_store(folder: &Folder, arena: &File) -> Option<u64> {
    let mut word = [0; 8];
    arena.read_at(&mut word, STORE_ID_OFFSET).ok()?;
    Some(u64::from_ne_bytes(word)).filter(|&id| id == 0 || folder.status_of(&folder::store_name(id)).is_ok())
}

/// False only if the arena is known to be of no use. A failure to look is not that.
fn is_sound(folder: &Folder) -> bool {
    match folder.open_file(arena::NAME).map(|file| Arena::map(folder, file)) {
        Ok(Ok(arena)) => {
            !folder::is_from_another_boot(folder, arena.boot())
                && named_store(folder, &arena.log.memory.file).is_some()
                && is_consistent(&arena.log)
        }
        Ok(Err(refusal)) => refusal.kind() != ErrorKind::Format,
        Err(_) => true,
    }
}

/// Whether members could have left the log like this, even by being killed. It is for a log at rest.
fn is_consistent(log: &Log) -> bool {
    let (memory, header) = (&log.memory, log.memory.header());
    let (last, reserved) = (header.last_sequence.load(Relaxed), header.reserved.load(Relaxed) as usize);
    let state = |index| SegmentState(memory.segment(index).state.load(Relaxed));
    let is_segment_consistent = |index| match index < reserved {
        true => {
            let slots = memory.slots(index).iter().map(|slot| slot.load(Relaxed));
            state(index)
                .sequence()
                .is_none_or(|sequence| sequence <= last && state(index).used() <= DATA_BYTES)
                && slots.skip_while(|&slot| slot != entry::EMPTY).all(|slot| slot == entry::EMPTY)
        }
        false => state(index).0 == 0,
    };
    let is_slot_consistent = |slot| {
        let member = log.member(slot);
        (log.slots().contains(&slot) || member.id.load(Relaxed) == 0)
            && member.overrun.load(Relaxed).max(member.copied_through.load(Relaxed)) <= last
    };
    log.head().is_ok_and(|head| state(head.index).sequence() == Some(head.sequence))
        && reserved <= memory.capacity()
        && (0..memory.capacity()).all(is_segment_consistent)
        && (0..MEMBERS).all(is_slot_consistent)
}

fn refuse_earlier_format(folder: &Folder, arena: &File) -> Result<()> {
    let Ok(Some(version @ 1..FORMAT_VERSION)) = arena::format_version(arena) else { return Ok(()) };
    let processes = users(folder).count();
    // If it has just been replaced, they are the new arena's members.
    if arena.status().is_ok_and(|status| status.is_deleted) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Format,
        format!(
            "the bus in {} is in use by {processes} process{} with an earlier nearcast (format version {version}, \
             and this one reads {FORMAT_VERSION}); stop or upgrade them all, or use another bus name",
            folder.path.display(),
            if processes == 1 { "" } else { "es" },
        ),
    ))
}
