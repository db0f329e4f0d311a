//! Where a reader is in a stream, and whether entries beyond that were lost before it read them.

use std::hash::Hasher;

use crate::{Reply, Result, client::entry::Description, packed::PackedEntry, stream_id::StreamId};

/// An id below this, which as a time is in 2001, comes from a counter.
const EARLIEST_TIME_MS: u64 = 1_000_000_000_000;

/// Entries, and their stream at the moment when they were read.
#[derive(Clone, Default)]
pub(crate) struct Batch {
    pub entries: Vec<PackedEntry>,
    pub stream: Extent,
}

/// What `XINFO STREAM` says. A stream that does not exist is an empty one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    added: u64,
    removed: u64,
    pub last_id: StreamId,
    max_deleted_id: StreamId,
    /// The id of its first entry, and a hash of that entry.
    first: Option<(StreamId, u64)>,
    last_entry_id: Option<StreamId>,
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
            first: stream
                .get("first-entry")
                .filter(|_| length > 0)
                .map(|entry| (stream.id("first-entry"), hash(entry))),
            last_entry_id: (length > 0).then(|| stream.id("last-entry")),
        })
    }

    /// Whether it has no entry after `id`.
    pub fn ends_by(&self, id: StreamId) -> bool {
        self.last_entry_id.is_none_or(|last| last <= id)
    }

    pub fn before_last_entry(&self) -> StreamId {
        self.last_entry_id.map_or(self.last_id, |last| last.previous().unwrap_or_default())
    }

    /// Whether adding and removing entries could have made this of `earlier`. Redis gives a stream no identity.
    pub fn continues(&self, earlier: &Self) -> bool {
        let has_grown =
            self.added >= earlier.added && self.removed >= earlier.removed && self.last_id >= earlier.last_id;
        has_grown
            && match (earlier.first, self.first) {
                (_, None) => true,
                (_, Some((first, _))) if first > earlier.last_id => self.removed >= earlier.added,
                (Some((was_first, _)), Some((first, _))) if first > was_first => {
                    self.removed > earlier.removed
                }
                (was_first, first) => was_first == first,
            }
    }

    /// Where a reader that was at `id` goes on, when this does not continue `earlier`. A stream that has only
    /// lost its end, as in a failover, is not read again from its start.
    pub fn restart_after(&self, id: StreamId, earlier: &Self) -> StreamId {
        if self.removed == 0 && self.first != earlier.first { StreamId::MIN } else { id.min(self.last_id) }
    }

    /// Where a reader goes on that says it has seen `id`, and whether that can have been in this stream.
    pub fn resume_after(&self, id: StreamId) -> (StreamId, bool) {
        if id > self.last_id {
            // A counter has started again. The entries before a time stay before it.
            return (if id.ms() < EARLIEST_TIME_MS { StreamId::MIN } else { id }, false);
        }
        let is_before_the_stream = self.removed == 0 && self.first.is_some_and(|(first, _)| first > id);
        (id, id == StreamId::MIN || !is_before_the_stream)
    }
}

fn hash(entry: &Reply) -> u64 {
    fn add(hasher: &mut impl Hasher, reply: &Reply) {
        match reply {
            Reply::Bulk(bytes) => hasher.write(bytes),
            Reply::Array(items) => items.iter().for_each(|item| add(hasher, item)),
            _ => {}
        }
    }
    let mut hasher = std::hash::BuildHasher::build_hasher(&foldhash::quality::FixedState::default());
    add(&mut hasher, entry);
    hasher.finish()
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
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
        let last_trimmed = stream.first.map_or(Some(stream.last_id), |(first, _)| first.previous());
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
