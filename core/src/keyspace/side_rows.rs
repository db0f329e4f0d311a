//! The rows that lie just after the header, whose page most writes touch anyway.

use super::{
    Table,
    store::{Row, RowId, kind},
};
use crate::Result;

/// Blocked reads and their answers. They are of no use once their processes have gone.
pub(super) const WAITING: [u8; 2] = [kind::STATE, 2];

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
