//! Takes what newer messages have replaced out of the side file of a member with `keep_latest`. So a
//! paused viewer takes little space, and its file never becomes too full for a channel's newest message.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use crate::{
    Message,
    broker::Demand,
    local::{
        log::SegmentCopy,
        members::{
            mapped_file::MappedFile,
            member::Member,
            side_file::{self, CopiedPart},
        },
        shared::{
            layout::SideFile,
            memory::SEGMENT_BYTES,
            record::{self, Record},
        },
    },
    sys::failpoint,
};

/// A file is thinned from this length on, and again each time that it has doubled.
const SHORTEST: u64 = 1 << 20;

/// `demand` gives the member's demand for a channel, which is a shard channel if its first argument says so.
pub(crate) fn thin_if_due(me: &Member, slot: usize, id: u64, demand: impl FnMut(bool, &[u8]) -> Demand) {
    let (log, words) = (me.log(), me.log().member(slot));
    let (before, thinned) = (log.side_file(slot), words.thinned_length.load(Relaxed));
    // The slot's next member starts a new generation, so with this check a commit is to this member's file.
    if thinned == 0 || [0, thinned].contains(&before.length()) || log.occupant(slot) != Some(id) {
        return;
    }
    let limit = words.copy_limit.load(Relaxed);
    let budget = if !side_file::has_space_for(me, SEGMENT_BYTES) {
        0
    } else if log.copied_bytes(slot) >= limit {
        limit / 2
    } else if before.length() >= SHORTEST.max(thinned.saturating_mul(2)) {
        u64::MAX
    } else {
        return;
    };
    let length = rewrite(me, slot, id, before, budget, demand).unwrap_or(before.length());
    let _ = words.thinned_length.compare_exchange(thinned, length, Relaxed, Relaxed);
}

/// Writes the file of the next generation, and gives its length if it has taken the place of `before`.
fn rewrite(
    me: &Member,
    slot: usize,
    id: u64,
    before: SideFile,
    budget: u64,
    demand: impl FnMut(bool, &[u8]) -> Demand,
) -> Option<u64> {
    let (log, old, new) = (me.log(), side_file::name(before, id), side_file::name(before.next(), id));
    let file = me.folder.with_file(&old, MappedFile::new).ok()?;
    let mut parts = side_file::parts(&file, before.length() as usize, log.head().ok()?.sequence)?;
    // Two publishers may have copied one segment.
    parts.dedup_by_key(|(copy, _)| copy.sequence);
    let thinned = thin(&file, &parts, budget, demand)?;
    if thinned.iter().map(|(_, part)| part.len() as u64).sum::<u64>() > before.length() / 4 * 3 {
        return None;
    }
    // Another publisher may be appending too, so each part's place is known only once it is written.
    let end = thinned.into_iter().rev().try_fold(0, |earlier_end, (copy, mut part)| {
        part.extend_from_slice(side_file::trailer(earlier_end, part.len(), copy).as_flattened());
        me.folder.append(&new, &part).ok()
    });
    failpoint("thinning.written");
    if log.occupant(slot) != Some(id) {
        me.folder.remove(&new);
    }
    let length = end.filter(|&length| length != 0 && log.replace_side_file(slot, before, length))?;
    failpoint("thinning.committed");
    // After a long pause here, the name may be that of a later file. Removing that would cost a gap.
    if log.side_file(slot).generation() == before.next().generation() {
        me.folder.remove(&old);
    }
    Some(length)
}

/// The records that are still wanted, in parts. `parts` has the newest first, and so has the result.
/// Past `budget` bytes, all but each channel's newest message are marked as lost.
fn thin(
    file: &MappedFile,
    parts: &[CopiedPart],
    mut budget: u64,
    mut demand: impl FnMut(bool, &[u8]) -> Demand,
) -> Option<Vec<(SegmentCopy, Vec<u8>)>> {
    // Each channel's demand, and how many of its messages are newer than the one at hand.
    let (mut channels, mut thinned) = (HashMap::default(), Vec::new());
    for (copy, range) in parts {
        let records: Vec<_> = side_file::records(file.bytes(range.start, range.len())?).collect();
        let mut wanted = Vec::new();
        for (number, bytes) in records.into_iter().rev() {
            let Record { message: Message { sharded, channel, .. }, is_message, .. } = Record::parse(bytes)?;
            if !is_message {
                wanted.push((number, bytes, false));
                continue;
            }
            let (demand, newer) =
                channels.entry((sharded, channel)).or_insert_with(|| (demand(sharded, channel), 0));
            match *demand {
                Demand::Latest(depth) if *newer >= depth => continue,
                Demand::Latest(_) => {
                    budget = budget.saturating_sub(bytes.len() as u64);
                    wanted.push((number, bytes, *newer > 0 && budget == 0));
                }
                Demand::Unpaced | Demand::Paced => wanted.push((number, bytes, false)),
            }
            *newer += 1;
        }
        let mut part = Vec::new();
        part.try_reserve(if wanted.is_empty() { 0 } else { range.len() }).ok()?;
        for (number, bytes, is_lost) in wanted.into_iter().rev() {
            part.extend_from_slice(&(number as u16).to_ne_bytes());
            if is_lost { record::copy_as_lost(bytes, &mut part) } else { part.extend_from_slice(bytes) }
        }
        part.shrink_to_fit();
        thinned.extend((!part.is_empty()).then_some((*copy, part)));
    }
    Some(thinned)
}
