//! How far a group has read, by Redis's rules for when that can be known.

use crate::{
    Result,
    keyspace::{Group, Keys, Stream, StreamState},
    stream_id::StreamId,
};

pub struct Progress {
    state: StreamState,
    pub first_id: StreamId,
}

impl Progress {
    pub fn of(keys: &Keys<'_>, stream: &Stream<'_>) -> Result<Self> {
        Ok(Self { state: stream.state, first_id: keys.edge_id(stream, false)?.unwrap_or_default() })
    }

    fn has_deletions_from(&self, id: StreamId) -> bool {
        self.state.length > 0 && self.state.max_deleted_id != StreamId::MIN && id <= self.state.max_deleted_id
    }

    /// How many entries have ever been added, up to and with this id.
    fn added_through(&self, id: StreamId) -> Option<u64> {
        let StreamState { length, entries_added, last_id, max_deleted_id, .. } = self.state;
        let is_whole = max_deleted_id == StreamId::MIN || max_deleted_id < self.first_id;
        if entries_added == 0 || length == 0 && id <= last_id {
            Some(entries_added)
        } else if id != StreamId::MIN && id < max_deleted_id {
            None
        } else if id >= last_id {
            (id == last_id).then_some(entries_added)
        } else {
            (is_whole && id <= self.first_id)
                .then(|| entries_added.saturating_sub(length) + u64::from(id == self.first_id))
        }
    }

    /// Moves the group on to the entry after its last.
    pub fn advance(&self, group: &mut Group, id: StreamId) {
        let follows = group.last_id >= self.first_id && !self.has_deletions_from(group.last_id);
        group.entries_read = match group.entries_read {
            Some(read) if follows => Some(read + 1),
            unchanged if self.state.entries_added == 0 => unchanged,
            _ => self.added_through(id),
        };
        group.last_id = id;
    }

    /// How many entries the group has yet to be given.
    pub fn lag(&self, group: &Group) -> Option<i64> {
        let StreamState { length, entries_added, max_deleted_id, .. } = self.state;
        if entries_added == 0 || length == 0 {
            return Some(0);
        } else if group.last_id < self.first_id && max_deleted_id < self.first_id {
            return Some(length as i64);
        }
        let counted = group.entries_read.filter(|_| !self.has_deletions_from(group.last_id));
        counted.or_else(|| self.added_through(group.last_id)).map(|read| entries_added as i64 - read as i64)
    }
}
