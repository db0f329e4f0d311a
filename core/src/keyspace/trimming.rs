//! Trims a stream in a time that hardly depends on how much goes.
//!
//! A trim must know how many entries go and what they cost. A long stream therefore has a *summary* of each few
//! thousand entries. One whose entries have changed is dropped, and those are then counted one by one.

use super::{
    Keys, Stream,
    store::{RowId, pack, part, unpack},
    stream::{entry_cost, id_in},
};
use crate::{Result, stream_id::StreamId};

const ENTRIES_IN_A_SUMMARY: u64 = 4096;

/// Entries that follow each other.
#[derive(Clone, Copy, Default)]
struct Summary {
    first: StreamId,
    last: StreamId,
    count: u64,
    cost: u64,
}

impl Summary {
    fn read(row_id: &[u8], row: &[u8]) -> Result<Self> {
        let ([count, cost], first) = unpack(row)?;
        Ok(Self { first: id_in(first), last: id_in(row_id), count, cost })
    }

    fn add(&mut self, next: Self) {
        let first = if self.count == 0 { next.first } else { self.first };
        *self = Self { first, last: next.last, count: self.count + next.count, cost: self.cost + next.cost };
    }
}

/// No group has the number zero. Each row's id ends with the last id that it covers.
fn summary_rows(stream: &Stream<'_>) -> RowId {
    stream.state.rows().then(&[part::OF_GROUP]).then(&[0; 8])
}

impl Keys<'_> {
    /// The entries after the id `after`, up to and with `last`, but no more than `most`.
    fn measure(&self, stream: &Stream<'_>, after: StreamId, last: StreamId, most: u64) -> Result<Summary> {
        let (rows, mut total) = (summary_rows(stream), Summary { last: after, ..Summary::default() });
        while let Some(from) = total.last.next().filter(|_| total.count < most) {
            let row = self.table.first_under(&rows, &rows.with_id(from))?;
            let next = row.map(|(id, row)| Summary::read(id, row)).transpose()?;
            let fits = |next: &Summary| next.last <= last && next.count <= most - total.count;
            if let Some(next) = next.filter(|next| next.first == from && fits(next)) {
                total.add(next);
                continue;
            }
            // Up to the summary, or through one that cannot be used.
            let end = next.map_or(StreamId::MAX, |next| {
                next.first.previous().filter(|&before| before >= from).unwrap_or(next.last)
            });
            self.entries(stream, from..=end.min(last), false, |id, fields| {
                total.add(Summary { first: id, last: id, count: 1, cost: entry_cost(fields.0) });
                total.count < most
            })?;
            if end >= last || total.count == most {
                break;
            }
            total.last = end;
        }
        Ok(total)
    }

    /// How many entries have an id below `least`, up to `most`.
    pub fn count_below(&self, stream: &Stream<'_>, least: StreamId, most: u64) -> Result<u64> {
        Ok(self.measure(stream, stream.state.floor, least.previous().unwrap_or_default(), most)?.count)
    }

    /// Removes the first `count` entries, which the stream must have.
    pub fn trim(&mut self, stream: &mut Stream<'_>, count: u64) -> Result<()> {
        if count <= self.rows_to_delete {
            let (mut left, mut floor) = (count, stream.state.floor);
            self.delete_entry_rows(stream, StreamId::MIN, |id| {
                left.checked_sub(1).map(|fewer| (left, floor) = (fewer, id)).is_some()
            })?;
            (stream.state.floor, self.rows_to_delete) = (floor, self.rows_to_delete - count);
            return Ok(());
        }
        let (gone, rows) =
            (self.measure(stream, stream.state.floor, StreamId::MAX, count)?, stream.entry_rows());
        let state = &mut stream.state;
        (state.floor, state.length) = (gone.last, state.length.saturating_sub(gone.count));
        state.entries_cost = state.entries_cost.saturating_sub(gone.cost);
        self.delete_later(rows, rows.with_id(gone.last))
    }

    /// Deletes entries from the id `from` on, while `goes` says so. Returns how many.
    pub fn delete_entries(
        &mut self,
        stream: &mut Stream<'_>,
        from: StreamId,
        mut goes: impl FnMut(StreamId) -> bool,
    ) -> Result<u64> {
        let (length, mut last) = (stream.state.length, None);
        self.delete_entry_rows(stream, from, |id| goes(id).then(|| last = Some(id)).is_some())?;
        last.map_or(Ok(()), |last| self.drop_summaries(stream, from, last))?;
        Ok(length - stream.state.length)
    }

    /// Those that cover any of these ids.
    fn drop_summaries(&mut self, stream: &Stream<'_>, from: StreamId, to: StreamId) -> Result<()> {
        let rows = summary_rows(stream);
        self.table
            .delete_while(&rows.with_id(from), &mut |(id, row)| id.starts_with(&rows) && id_in(row) <= to)
    }

    /// `id` is above the stream's last.
    pub fn add_entry(&mut self, stream: &mut Stream<'_>, id: StreamId, fields: &[Vec<u8>]) -> Result<()> {
        // Only `XSETID` can take a stream back to ids that were trimmed.
        if id <= stream.state.floor {
            self.delete_now(stream.entry_rows(), stream.entry_rows().with_id(stream.state.floor))?;
            self.drop_summaries(stream, StreamId::MIN, StreamId::MAX)?;
            stream.state.floor = StreamId::MIN;
        }
        self.put_entry(stream, id, fields)?;
        let state = stream.state;
        if state.length < ENTRIES_IN_A_SUMMARY || !state.entries_added.is_multiple_of(ENTRIES_IN_A_SUMMARY) {
            return Ok(());
        }
        self.drop_summaries(stream, StreamId::MIN, state.floor)?;
        let (rows, mut earlier) = (summary_rows(stream), StreamId::MIN);
        self.table.scan_back(&rows.with_id(id), &mut |(row_id, _)| {
            row_id.starts_with(&rows).then(|| earlier = id_in(row_id));
            false
        })?;
        let mut new = Summary { last: id, ..Summary::default() };
        self.entries(stream, earlier.next().unwrap_or(id)..=id, true, |id, fields| {
            (new.first, new.count, new.cost) = (id, new.count + 1, new.cost + entry_cost(fields.0));
            new.count < ENTRIES_IN_A_SUMMARY
        })?;
        self.table.put(&rows.with_id(id), &pack(&[], &[new.count, new.cost], &new.first.0.to_be_bytes()))
    }
}
