//! How much of the file system the store's files may take.

use std::sync::atomic::Ordering::Relaxed;

use crate::{
    Error,
    limits::MAX_PAYLOAD,
    local::{members::member::Member, shared::memory::segment_offset},
    sys,
};

/// For the small files that joining and subscribing make.
const MOST_LEFT_FOR_MEMBERS: u64 = 2 << 20;

/// Refuses a write as Redis does when it is full, since that is what programs are ready for.
pub(crate) fn refusal(member: &Member) -> Error {
    let (path, cause) = (member.folder.path.display(), sys::no_space());
    Error::response(format!("OOM command not allowed when the key store in {path} cannot grow: {cause}"))
        .caused_by(cause)
}

/// For a copy, which gives its space back, and for what deleting keys needs.
pub(crate) fn room_to_borrow(member: &Member) -> u64 {
    let space = member.log().memory.file.space();
    space.free.saturating_sub(MOST_LEFT_FOR_MEMBERS.min(space.total / 32))
}

/// What is left once the log has all of its segments, and the pool has the largest payload or half of the
/// file system.
pub(crate) fn room_to_grow(member: &Member) -> u64 {
    let (memory, header) = (&member.log().memory, member.log().memory.header());
    let reserved = (header.reserved.load(Relaxed) as usize).min(memory.capacity());
    let for_log = (segment_offset(memory.capacity()) - segment_offset(reserved)) as u64;
    let payload = (MAX_PAYLOAD as u64).min(memory.file.space().total / 2);
    room_to_borrow(member).saturating_sub(for_log + payload.saturating_sub(header.pool.bytes.load(Relaxed)))
}
