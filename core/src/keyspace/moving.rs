//! Gives one key's value to another name, in this database or another.

use std::collections::BTreeSet;

use super::{
    Key, Keys, StreamState,
    store::{RowId, damaged, part},
    stream::id_in,
};
use crate::{Error, Result, limits};

/// About the most bytes of a stream that are held in memory while it is copied.
const BYTES_AT_ONCE: usize = 1 << 20;

impl Keys<'_> {
    pub fn db(&self) -> i64 {
        self.db.into()
    }

    /// The caller must go back to its own database before its command ends.
    pub fn select(&mut self, db: i64) -> Result<()> {
        let db = u8::try_from(db).ok().filter(|&db| db < limits::DATABASES);
        db.map(|db| self.db = db).ok_or_else(|| Error::response("ERR DB index is out of range"))
    }

    /// A stream's rows stay where they are, since only its value row names them.
    pub fn rename(&mut self, source: &mut Key<'_>, target: &mut Key<'_>) -> Result<()> {
        let value = self.value_to_give(source, target)?;
        self.give(source, target, &value)?;
        if source.is_stream() {
            let empty = StreamState { number: self.next_number(), ..StreamState::default() };
            self.table.put(&source.key_id.value_id(), &empty.write())?;
        }
        self.replace(source, None)
    }

    /// Call [`Keys::promise_room`] before looking the keys up.
    pub fn copy(&mut self, source: &Key<'_>, target: &mut Key<'_>) -> Result<()> {
        let mut value = self.value_to_give(source, target)?;
        if source.is_stream() {
            let old = StreamState::read(&value)?;
            let new = StreamState { number: self.next_number(), ..old };
            self.copy_rows(&old, new.rows())?;
            value = new.write();
        }
        self.table.reserve(value.len())?;
        self.give(source, target, &value)
    }

    fn value_to_give(&self, source: &Key<'_>, target: &Key<'_>) -> Result<Vec<u8>> {
        limits::check_key(&target.name)?;
        limits::copy(self.table.get(&source.key_id.value_id())?.ok_or_else(damaged)?)
    }

    fn give(&mut self, source: &Key<'_>, target: &mut Key<'_>, value: &[u8]) -> Result<()> {
        if target.exists() {
            self.replace(target, None)?;
        }
        self.notify(b'n', "new", target)?;
        self.table.put(&target.key_id.value_id(), value)?;
        self.budget.note_write(target.key_id);
        let cost = source.entry.map_or(0, |entry| entry.cost).saturating_sub(source.bare_cost())
            + target.bare_cost();
        self.update(target, source.deadline(), cost, source.is_stream())?;
        if source.is_stream() {
            self.wake_readers(target);
        }
        Ok(())
    }

    /// Leaves out the rows that are only waiting to be deleted: those of trimmed entries and of destroyed groups.
    /// Summaries are left out too, which only makes a large trim slower.
    fn copy_rows(&mut self, stream: &StreamState, to: RowId) -> Result<()> {
        let (from, mut groups) = (stream.rows(), BTreeSet::new());
        let mut is_live = |rest: &[u8], row: &[u8]| match rest {
            [part::GROUP, ..] => groups.insert(row.first_chunk::<8>().copied()),
            [part::OF_GROUP, number @ ..] => groups.contains(&number.first_chunk().copied()),
            _ => id_in(rest) > stream.floor,
        };
        let mut next = Some(from);
        while let Some(first) = next.take() {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            self.table.scan(&first, &mut |(id, row)| {
                match id.strip_prefix(&*from) {
                    Some(rest) if bytes < BYTES_AT_ONCE => {
                        rows.extend(is_live(rest, row).then(|| (to.then(rest), row.to_vec())))
                    }
                    rest => next = rest.map(|rest| from.then(rest)),
                }
                bytes += id.len() + row.len();
                id.starts_with(&from) && next.is_none()
            })?;
            self.table.reserve(bytes)?;
            rows.iter().try_for_each(|(id, row)| self.table.put(id, row))?;
        }
        Ok(())
    }
}
