//! The rows that lie just after the header, whose page most writes touch anyway.

use super::{
    Table,
    store::{Row, RowId, kind, pack, unpack},
};
use crate::{Result, limits::DATABASES};

/// Blocked reads and their answers. They are of no use once their processes have gone.
pub(super) const WAITING: [u8; 2] = [kind::STATE, 2];
/// What has been removed, and whose rows are still to be deleted. There is no such row while there is nothing.
pub(super) const REMOVAL: [u8; 2] = [kind::STATE, 3];

/// The row [`REMOVAL`]. Each row whose id begins with that is a range of ids to delete.
#[derive(Clone, Copy, Default)]
pub(super) struct Removal {
    /// When a thread was last started to delete them, or last took a turn.
    pub tended_ms: u64,
    /// For each database, the number that its last flush took, or zero. Keys with a lower serial are gone.
    pub flushes: [u64; DATABASES as usize],
    /// The place in each database up to which such keys have been deleted.
    pub places: [u64; DATABASES as usize],
    /// While keys are being evicted for a lower `maxmemory`, how far above it the cap still is.
    pub excess: u64,
}

impl Removal {
    #[inline]
    pub fn load(table: &dyn Table) -> Result<Option<Box<Self>>> {
        let Some(row) = table.get(&REMOVAL)? else { return Ok(None) };
        let ([tended_ms], row) = unpack(row)?;
        let (flushes, row) = unpack(row)?;
        let (places, row) = unpack(row)?;
        let ([excess], _) = unpack(row)?;
        Ok(Some(Box::new(Self { tended_ms, flushes, places, excess })))
    }

    pub fn save(&self, table: &mut dyn Table) -> Result<()> {
        let numbers = [&[self.tended_ms][..], &self.flushes, &self.places, &[self.excess]].concat();
        table.put(&REMOVAL, &pack(&[], &numbers, &[]))
    }
}

impl RowId {
    #[inline]
    pub(super) fn of(prefix: &[u8; 2]) -> Self {
        Self::new(prefix[0]).then(&prefix[1..])
    }
}

impl dyn Table + '_ {
    /// The first row from the id `from` on, if its id starts with `prefix`.
    pub(super) fn first_under(&self, prefix: &[u8], from: &[u8]) -> Result<Option<Row<'_>>> {
        Ok(self.first(from)?.filter(|(id, _)| id.starts_with(prefix)))
    }
}
