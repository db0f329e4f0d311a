//! Where a reader is in a stream, and whether entries beyond that were trimmed before it read them.

use crate::{Reply, Result, client::entry::Description, stream_id::StreamId};

/// What `XINFO STREAM` says. A stream that does not exist is an empty one.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub added: u64,
    removed: u64,
    pub last_id: StreamId,
    max_deleted_id: StreamId,
    /// Those of its first and last entries.
    pub edges: Option<(StreamId, StreamId)>,
}

impl Extent {
    pub fn read(reply: Result<Reply>) -> Result<Self> {
        let stream = match reply.and_then(Description::new) {
            Err(error) if error.message() == "ERR no such key" => return Ok(Self::default()),
            stream => stream?,
        };
        let (length, added) =
            (stream.number("length").unwrap_or(0), stream.number("entries-added").unwrap_or(0));
        Ok(Self {
            added,
            removed: added.saturating_sub(length),
            last_id: stream.id("last-generated-id"),
            max_deleted_id: stream.id("max-deleted-entry-id"),
            edges: (length > 0).then(|| (stream.id("first-entry"), stream.id("last-entry"))),
        })
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// The last that has been read.
    pub id: StreamId,
    /// How many entries were added up to that one, if that is known.
    pub count: Option<u64>,
}

impl Position {
    pub fn after(id: StreamId, stream: &Extent) -> Self {
        let count =
            if id == stream.last_id { Some(stream.added) } else { (id == StreamId::MIN).then_some(0) };
        Self { id, count }
    }

    /// Moves past what has been trimmed. If entries may have been lost there, gives their number if that is known.
    pub fn pass_trimmed(&mut self, stream: &Extent) -> Option<Option<u64>> {
        if self.count.take_if(|count| *count > stream.added).is_some() {
            // It has been deleted, and perhaps made anew.
            *self = Self { id: self.id.min(stream.last_id), count: (stream.added == 0).then_some(0) };
            self.pass_trimmed(stream);
            return Some(None);
        }
        let last_trimmed = stream.edges.map_or(Some(stream.last_id), |(first, _)| first.previous());
        let last_trimmed = last_trimmed.filter(|&last| last >= self.id)?;
        let has_deletions_ahead = stream.max_deleted_id > self.id;
        let lost = self.count.map(|count| stream.removed.saturating_sub(count));
        let is_whole = last_trimmed == self.id || stream.removed == 0 || lost == Some(0);
        *self = Self {
            id: last_trimmed,
            count: (stream.max_deleted_id <= last_trimmed).then_some(stream.removed),
        };
        (!is_whole).then_some(lost.filter(|_| !has_deletions_ahead))
    }

    /// Moves on over `entries` that end with `last`.
    pub fn advance(&mut self, last: StreamId, entries: usize, stream: &Extent) {
        let counted =
            self.count.filter(|_| stream.max_deleted_id <= self.id).map(|count| count + entries as u64);
        *self = Self { id: last, count: Self::after(last, stream).count.or(counted) };
    }
}
