//! A stream's entries, as rows of the store.
//!
//! The key's value row holds a [`StreamState`]. Every other row of the stream begins with its
//! number, so that they lie together and a stream that is made anew shares none with the old one.

use std::ops::RangeInclusive;

use super::{
    Key, Keys, StreamState,
    store::{Row, RowId, part, wrong_type},
};
use crate::{Result, limits, packed::Fields, stream_id::StreamId};

/// About what an entry's row takes beyond its fields.
const ENTRY_OVERHEAD: u64 = 48;

/// A stream that has been looked up. Changes to `state` last once it is saved.
pub(crate) struct Stream<'a> {
    pub key: Key<'a>,
    pub state: StreamState,
    saved: StreamState,
}

/// The entry's id that a row's id ends with.
pub(super) fn id_in(row_id: &[u8]) -> StreamId {
    StreamId(row_id.last_chunk().copied().map_or(0, u128::from_be_bytes))
}

pub(super) fn entry_cost(row: &[u8]) -> u64 {
    row.len() as u64 + ENTRY_OVERHEAD
}

impl Stream<'_> {
    pub(super) fn entry_rows(&self) -> RowId {
        self.state.rows().then(&[part::ENTRY])
    }

    fn above_floor(&self, id: StreamId) -> StreamId {
        id.max(self.state.floor.next().unwrap_or(StreamId::MAX))
    }
}

impl Keys<'_> {
    /// Fails if the key holds a string. One that does not exist gives an empty stream, which saving creates.
    pub fn stream<'n>(&self, key: Key<'n>) -> Result<Stream<'n>> {
        let state = match key.entry {
            None => StreamState::default(),
            Some(entry) if entry.is_stream => self.stream_state(key.key_id)?,
            Some(_) => return Err(wrong_type()),
        };
        Ok(Stream { key, state, saved: state })
    }

    /// Call before adding rows of about `bytes`. It fails if they do not fit, and else creates the stream if need be.
    pub fn grow_stream(&mut self, stream: &mut Stream<'_>, bytes: usize) -> Result<()> {
        limits::check_key(&stream.key.name)?;
        self.make_room(&stream.key, stream_cost(stream) + bytes as u64 + ENTRY_OVERHEAD, bytes)?;
        if !stream.key.exists() {
            self.notify(b'n', "new", &stream.key)?;
            stream.state.number = self.next_number();
        }
        Ok(())
    }

    /// Does nothing if the state has not changed.
    pub fn save_stream(&mut self, stream: &mut Stream<'_>) -> Result<()> {
        if std::mem::replace(&mut stream.saved, stream.state) == stream.state {
            return self.touch(&mut stream.key);
        }
        self.table.put(&stream.key.key_id.value_id(), &stream.state.write())?;
        let (deadline, cost) = (stream.key.deadline(), stream_cost(stream));
        self.update(&mut stream.key, deadline, cost, true)
    }

    pub(super) fn put_entry(
        &mut self,
        stream: &mut Stream<'_>,
        id: StreamId,
        fields: &[Vec<u8>],
    ) -> Result<()> {
        let bytes = fields.iter().map(Vec::len).sum();
        limits::check_entry(bytes)?;
        let row = Fields::pack(fields);
        self.grow_stream(stream, row.len())?;
        self.table.put(&stream.entry_rows().with_id(id), &row)?;
        let state = &mut stream.state;
        (state.last_id, state.length) = (id, state.length + 1);
        (state.entries_added, state.entries_cost) =
            (state.entries_added + 1, state.entries_cost + entry_cost(&row));
        self.wake_readers(&stream.key);
        Ok(())
    }

    pub fn entry(&self, stream: &Stream<'_>, id: StreamId) -> Result<Option<Fields<'_>>> {
        Ok(self.table.get(&stream.entry_rows().with_id(id))?.filter(|_| id > stream.state.floor).map(Fields))
    }

    /// Visits the entries with these ids while `visit` returns true.
    pub fn entries(
        &self,
        stream: &Stream<'_>,
        ids: RangeInclusive<StreamId>,
        is_reversed: bool,
        mut visit: impl FnMut(StreamId, Fields<'_>) -> bool,
    ) -> Result<()> {
        let (rows, ids) = (stream.entry_rows(), stream.above_floor(*ids.start())..=*ids.end());
        let visit = &mut |(id, row): Row<'_>| {
            id.starts_with(&rows) && ids.contains(&id_in(id)) && visit(id_in(id), Fields(row))
        };
        match is_reversed {
            _ if stream.state.length == 0 => Ok(()),
            true => self.table.scan_back(&rows.with_id(*ids.end()), visit),
            false => self.table.scan(&rows.with_id(*ids.start()), visit),
        }
    }

    /// The id of the first entry, or with `is_reversed` of the last.
    pub fn edge_id(&self, stream: &Stream<'_>, is_reversed: bool) -> Result<Option<StreamId>> {
        let mut found = None;
        self.entries(stream, StreamId::MIN..=StreamId::MAX, is_reversed, |id, _| {
            found.replace(id).is_some()
        })?;
        Ok(found)
    }

    /// Deletes entries from the id `from` on, while `goes` says so.
    pub(super) fn delete_entry_rows(
        &mut self,
        stream: &mut Stream<'_>,
        from: StreamId,
        mut goes: impl FnMut(StreamId) -> bool,
    ) -> Result<()> {
        let (rows, from) = (stream.entry_rows(), stream.above_floor(from));
        let state = &mut stream.state;
        self.table.delete_while(&rows.with_id(from), &mut |(id, row)| {
            let goes = id.starts_with(&rows) && state.length > 0 && goes(id_in(id));
            if goes {
                state.length = state.length.saturating_sub(1);
                state.entries_cost = state.entries_cost.saturating_sub(entry_cost(row));
            }
            goes
        })
    }
}

fn stream_cost(stream: &Stream<'_>) -> u64 {
    stream.key.bare_cost() + stream.state.entries_cost + stream.state.groups_cost
}
