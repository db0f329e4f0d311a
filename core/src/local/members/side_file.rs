//! Keeps the messages of a member that is not reading, so that the log can reuse their segments.
//!
//! Publishers append one *part* for each segment: the member's records, each after the number of
//! its index slot, and then a trailer. Trailers link each part to the one that was committed before
//! it, so the parts of publishers that died or lost a race are never read.

use std::{cmp::Reverse, io, iter, ops::Range, sync::atomic::Ordering::Relaxed};

use super::{folder::MemberFile, mapped_file::MappedFile, member::Member};
use crate::{
    broker::EVENT_WEIGHT,
    local::{
        log::{Cursor, Damaged, Read, SegmentCopy},
        shared::{
            layout::SideFile,
            memory::{SEGMENT_BYTES, SLOTS},
            record::{self, Record},
        },
    },
    sys::failpoint,
};

/// The end of the part before, the length of the records, and the two words of a [`SegmentCopy`].
type Trailer = [[u8; 8]; 4];

/// Which segment some records are from, and where they are in the file.
pub(crate) type CopiedPart = (SegmentCopy, Range<usize>);

/// Side files leave this share of the file system to the log, to subscriptions and to other programs.
const SHARE_LEFT_FREE: u64 = 8;
/// Where buses lie on a disk, as on Windows and macOS, that share is often more than is free.
const MOST_LEFT_FREE: u64 = 1 << 30;
const SAMPLES: usize = 16;
/// A member's records in a segment are worth waiting for, rather than copying, from this weight on.
const DENSE_BYTES: usize = SEGMENT_BYTES * 3 / 8;

pub(crate) fn name(side_file: SideFile, id: u64) -> String {
    MemberFile::SIDE_FILES[side_file.generation() as usize % 2].of(id)
}

/// Whether this much more may be kept for a member that is not reading.
pub(crate) fn has_space_for(me: &Member, bytes: usize) -> bool {
    let space = me.log().memory.file.space();
    space.free.saturating_sub(bytes as u64) >= MOST_LEFT_FREE.min(space.total / SHARE_LEFT_FREE)
}

/// Copies the member's segments up to sequence `last`, as far as its limit and the file system allow.
pub(crate) fn copy_through(me: &Member, slot: usize, last: u64) {
    while copy_oldest(me, slot, last) {}
}

/// Copies the member's oldest segment, if few of its records are the member's. Returns whether it did.
pub(crate) fn copy_if_sparse(me: &Member, slot: usize, last: u64) -> bool {
    let mut weight = 0;
    let weigh = |_, bytes: &[u8]| {
        let is_its_own = Record::parse(bytes).is_some_and(|record| record.recipient(slot, &mut 0).is_some());
        weight += if is_its_own { EVENT_WEIGHT + bytes.len() } else { 0 };
    };
    let oldest = me.log().oldest_held(slot, last);
    let step = oldest.and_then(|oldest| me.log().visit_sealed(me.slot, slot, oldest, Some(SAMPLES), weigh));
    step.is_some_and(|step| weight * step < DENSE_BYTES) && copy_oldest(me, slot, last)
}

fn copy_oldest(me: &Member, slot: usize, last: u64) -> bool {
    let log = me.log();
    let Some((id, _)) = log.listener(slot) else { return false };
    let before = log.side_file(slot);
    // The slot's next member starts a new generation, so with this check a commit is to this member's file.
    if log.occupant(slot) != Some(id) || log.copied_bytes(slot) >= log.member(slot).copy_limit.load(Relaxed) {
        return false;
    }
    let mut part = Vec::new();
    let mut is_whole = part.try_reserve(SEGMENT_BYTES + size_of::<Trailer>()).is_ok();
    let add = |number: usize, bytes: &[u8]| match Record::parse(bytes).filter(|_| is_whole) {
        Some(record) => record.recipient(slot, &mut 0).into_iter().for_each(|recipient| {
            part.extend_from_slice(&(number as u16).to_ne_bytes());
            record::copy_for(recipient, bytes, &mut part);
        }),
        None => is_whole = false,
    };
    let Some(copy) = log.copy_oldest(me.slot, slot, last, add).filter(|_| is_whole) else { return false };
    // After a lost race, the caller looks again rather than take the member for one that has no room.
    let commit = |length| log.commit_copy(slot, copy, before, length) || log.side_file(slot).0 != before.0;
    if part.is_empty() {
        return commit(None);
    }
    part.extend_from_slice(trailer(before.length(), part.len(), copy).as_flattened());
    if !has_space_for(me, part.len()) {
        return false;
    }
    let appended = me.folder.append(&name(before, id), &part);
    failpoint("copy.written");
    if log.occupant(slot) != Some(id) {
        me.folder.remove(&name(before, id));
    }
    appended.is_ok_and(|length| commit(Some(length)))
}

/// For a part with `length` bytes of records. `earlier_end` is where the part before it ends, or zero.
pub(crate) fn trailer(earlier_end: u64, length: usize, copy: SegmentCopy) -> Trailer {
    [earlier_end, length as u64, copy.sequence, copy.overrun].map(u64::to_ne_bytes)
}

/// The committed parts of a file, the oldest last. `None` if it is damaged.
pub(crate) fn parts(file: &MappedFile, mut end: usize, head: u64) -> Option<Vec<CopiedPart>> {
    let mut parts = Vec::new();
    while end != 0 {
        let trailer = end.checked_sub(size_of::<Trailer>())?;
        let words: Trailer = file.bytes(trailer, size_of::<Trailer>())?.as_chunks().0.try_into().ok()?;
        let [earlier, length, sequence, overrun] = words.map(u64::from_ne_bytes);
        let start = trailer.checked_sub(length as usize)?;
        parts.push((SegmentCopy { sequence, overrun }, start..trailer));
        end = (earlier <= start as u64 && sequence.max(overrun) < head).then_some(earlier as usize)?;
    }
    parts.sort_by_key(|(copy, _)| Reverse(copy.sequence));
    Some(parts)
}

/// The records of a part, each with the number of its index slot.
pub(crate) fn records(mut part: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    iter::from_fn(move || {
        let number = u16::from_ne_bytes(*part.split_off(..2)?.first_chunk()?);
        // A record that damage has cut short is shown as it is, and fails to parse.
        let length = record::length(part).min(part.len());
        Some((usize::from(number).min(SLOTS), part.split_off(..length)?))
    })
}

/// A side file that its member has taken, and is reading.
pub(crate) struct Copies {
    file: MappedFile,
    /// The oldest last.
    parts: Vec<CopiedPart>,
    unread_bytes: usize,
}

impl Copies {
    /// `None` if the file cannot be read, in which case the cursor has moved past all that it may have held.
    pub fn take(me: &Member, cursor: &mut Cursor) -> Result<Option<Self>, Damaged> {
        let taken = me.log().take_side_file(me.slot);
        let (name, head) = (name(taken, me.id), me.log().head()?.sequence);
        let mapped: io::Result<_> = me.folder.with_file(&name, MappedFile::new);
        me.folder.remove(&name);
        let copies = mapped.ok().and_then(|file| Self::index(file, taken.length() as usize, head));
        if copies.is_none() && cursor.sequence < head {
            me.log().skip_to(me.slot, cursor, head);
        }
        Ok(copies)
    }

    fn index(file: MappedFile, end: usize, head: u64) -> Option<Self> {
        let parts = parts(&file, end, head)?;
        let unread_bytes = parts.iter().map(|(_, range)| range.len()).sum();
        Some(Self { file, parts, unread_bytes })
    }

    /// Like [`Log::read`](crate::local::log::Log::read). `None` once every part has been read.
    pub fn read(
        &mut self,
        me: &Member,
        cursor: &mut Cursor,
        visit: impl FnMut(&[u8]) -> bool,
    ) -> Option<Read> {
        while let Some((_, range)) = self.parts.pop_if(|(copy, _)| copy.sequence < cursor.sequence) {
            self.unread_bytes -= range.len();
        }
        me.log().member(me.slot).unread_copies.store(self.unread_bytes as u64, Relaxed);
        let (copy, range) = self.parts.last()?;
        let records = records(self.file.bytes(range.start, range.len())?);
        Some(me.log().read_copy(me.slot, cursor, *copy, records, visit))
    }
}
