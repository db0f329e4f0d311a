//! The value row of a stream's key.

use super::store::{RowId, kind, pack, unpack};
use crate::{Result, stream_id::StreamId};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct StreamState {
    pub(super) number: u64,
    pub length: u64,
    /// Of all the entries that it has ever had.
    pub entries_added: u64,
    pub last_id: StreamId,
    /// The highest that `XDEL` has deleted. Trimming does not count.
    pub max_deleted_id: StreamId,
    pub groups: u64,
    /// What its entries count for against `maxmemory`.
    pub entries_cost: u64,
    /// The same for its groups.
    pub(super) groups_cost: u64,
    /// The entries up to and with this id have been trimmed, though their rows may still be there.
    pub(super) floor: StreamId,
}

impl StreamState {
    pub(super) fn read(row: &[u8]) -> Result<Self> {
        let ([number, length, entries_added, groups, entries_cost, groups_cost, a, b, c, d], rest) =
            unpack(row)?;
        let (last_id, max_deleted_id) = (StreamId::new(a, b), StreamId::new(c, d));
        // The rows of format 2 end before it.
        let floor = StreamId(rest.first_chunk().copied().map_or(0, u128::from_be_bytes));
        Ok(Self {
            number,
            length,
            entries_added,
            last_id,
            max_deleted_id,
            groups,
            entries_cost,
            groups_cost,
            floor,
        })
    }

    pub(super) fn write(&self) -> Vec<u8> {
        let Self { number, length, entries_added, groups, entries_cost, groups_cost, .. } = *self;
        let ids = [self.last_id, self.max_deleted_id, self.floor].map(|id| id.0.to_be_bytes());
        pack(&[], &[number, length, entries_added, groups, entries_cost, groups_cost], ids.as_flattened())
    }

    /// What the id of each of its other rows begins with.
    pub(super) fn rows(&self) -> RowId {
        RowId::new(kind::STREAM).then(&self.number.to_be_bytes())
    }
}
