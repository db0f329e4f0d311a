//! Removes what is large at once, and deletes its rows later, a few in each transaction.
//!
//! A stream's or a group's rows begin with a number that is never given again, so nothing finds them meanwhile.
//! Trimmed entries lie below their stream's floor, and flushed keys have a serial below their database's flush.
//! A lower `maxmemory` takes effect in the same steps, as keys are evicted.

use super::{
    Key, Keys,
    side_rows::REMOVAL,
    store::{RowId, kind},
};
use crate::Result;

/// The rows that every write deletes in passing.
pub(super) const ROWS_IN_A_STEP: u64 = 128;
/// Each may copy two pages of the indexes, and a store that is full has little room for that.
const KEYS_IN_A_STEP: usize = 32;
/// With no turn for this long, the thread's process has ended, and the next writer starts another.
const UNTENDED_MS: u64 = 1000;

impl Keys<'_> {
    /// Removes every row of a stream or a group.
    pub(super) fn remove_under(&mut self, prefix: RowId) -> Result<()> {
        let last = prefix.then(&[u8::MAX]);
        self.rows_to_delete -= self.delete_range(&prefix, &last, self.rows_to_delete)?;
        if self.rows_to_delete == 0 { self.delete_later(prefix, last) } else { Ok(()) }
    }

    pub(super) fn delete_later(&mut self, first: RowId, last: RowId) -> Result<()> {
        self.table.put(&RowId::of(&REMOVAL).then(&first), &last)?;
        self.removal.get_or_insert_default().save(self.table)?;
        self.tend()
    }

    /// Deletes all that is left of a range, for one who needs its ids again.
    pub(super) fn delete_now(&mut self, first: RowId, last: RowId) -> Result<()> {
        self.table.delete(&RowId::of(&REMOVAL).then(&first))?;
        self.delete_range(&first, &last, u64::MAX).map(drop)
    }

    /// Returns how many rows went.
    fn delete_range(&mut self, first: &[u8], last: &[u8], most: u64) -> Result<u64> {
        let mut gone = 0;
        self.table
            .delete_while(first, &mut |(id, _)| (gone < most && id <= last).then(|| gone += 1).is_some())?;
        Ok(gone)
    }

    /// Empties this database, or all of them, with no events.
    pub fn flush(&mut self, all: bool) -> Result<()> {
        let number = self.next_number();
        let removal = self.removal.get_or_insert_default();
        for (db, count) in self.state.keys_in_database.iter_mut().enumerate() {
            if *count > 0 && (all || db == usize::from(self.db)) {
                (*count, removal.flushes[db], removal.places[db]) = (0, number, 0);
            }
        }
        removal.save(self.table)?;
        self.mark_awaited_keys_ready()?;
        self.sweep(ROWS_IN_A_STEP).map(drop)
    }

    /// Deletes some of what has been removed. Returns whether there was any.
    #[inline]
    pub(super) fn sweep(&mut self, rows: u64) -> Result<bool> {
        if self.removal.is_none() {
            return Ok(false);
        }
        let has_keys_left = self.sweep_keys()? && self.flushed_database().is_some();
        let has_excess = self.evict_excess()?;
        if self.sweep_ranges(rows)? || has_keys_left || has_excess {
            self.tend()?;
        } else {
            self.removal = None;
            self.table.delete(&REMOVAL)?;
        }
        Ok(true)
    }

    /// Starts to evict what is over the cap. Meanwhile a write makes room only for itself.
    pub(super) fn apply_cap(&mut self) -> Result<()> {
        let cap = self.max_memory();
        let excess = if cap == 0 { 0 } else { self.state.used.saturating_sub(cap) };
        if excess > 0 || self.removal.is_some() {
            self.removal.get_or_insert_default().excess = excess;
            self.removal.iter().try_for_each(|removal| removal.save(self.table))?;
        }
        self.sweep(ROWS_IN_A_STEP).map(drop)
    }

    pub(super) fn excess(&self) -> u64 {
        self.removal.as_ref().map_or(0, |removal| removal.excess)
    }

    /// Returns whether there is more to evict.
    fn evict_excess(&mut self) -> Result<bool> {
        let (excess, used) = (self.excess(), self.state.used);
        if excess == 0 {
            return Ok(false);
        }
        let is_done = self.shrink_to(self.max_memory(), None, KEYS_IN_A_STEP)? || self.state.used == used;
        let removal = self.removal.get_or_insert_default();
        removal.excess = if is_done { 0 } else { excess.saturating_sub(used - self.state.used) };
        removal.save(self.table).map(|()| removal.excess > 0)
    }

    /// Returns whether any may be left.
    fn sweep_ranges(&mut self, mut rows: u64) -> Result<bool> {
        while rows > 0 {
            let found = self.table.first_under(&REMOVAL, &RowId::of(&REMOVAL).then(&[kind::STREAM]))?;
            let Some((id, last)) = found.map(|(id, last)| (id.to_vec(), last.to_vec())) else {
                return Ok(false);
            };
            rows -= self.delete_range(&id[REMOVAL.len()..], &last, rows)?;
            if rows > 0 {
                self.table.delete(&id)?;
                rows -= 1;
            }
        }
        Ok(true)
    }

    fn flushed_database(&self) -> Option<usize> {
        self.removal.as_ref()?.flushes.iter().position(|&number| number != 0)
    }

    /// Deletes a few keys that were flushed, which still count against `maxmemory`. False if there are none.
    pub(super) fn sweep_keys(&mut self) -> Result<bool> {
        let Some((db, mut removal)) = self.flushed_database().zip(self.removal.clone()) else {
            return Ok(false);
        };
        let (prefix, mut keys, mut next) = (RowId::new(kind::KEY).then(&[db as u8]), Vec::new(), None);
        self.for_each(&prefix, &prefix.then(&removal.places[db].to_be_bytes()), |key_id, entry, _| {
            match keys.len() {
                KEYS_IN_A_STEP => next = Some(key_id.place()),
                _ => keys.push(Key { name: Default::default(), key_id, entry: Some(entry) }),
            }
            next.is_none()
        })?;
        keys.retain(|key| key.entry.is_some_and(|entry| self.was_flushed(key.key_id, entry.serial)));
        keys.iter_mut().try_for_each(|key| self.replace(key, None))?;
        // Deleting a stream may have started a thread, and noted the time.
        removal.tended_ms = self.removal.as_ref().map_or(0, |latest| latest.tended_ms);
        match next {
            Some(place) => removal.places[db] = place,
            None => removal.flushes[db] = 0,
        }
        self.removal.insert(removal).save(self.table).map(|()| true)
    }

    /// Starts a thread to sweep, unless some process has one at work.
    fn tend(&mut self) -> Result<()> {
        let now_ms = self.now_ms;
        if self.removal.as_ref().is_some_and(|removal| now_ms.abs_diff(removal.tended_ms) > UNTENDED_MS) {
            self.sink.start_sweeper();
            self.note_sweeper()?;
        }
        Ok(())
    }

    pub(super) fn note_sweeper(&mut self) -> Result<()> {
        let Some(removal) = &mut self.removal else { return Ok(()) };
        removal.tended_ms = self.now_ms;
        removal.save(self.table)
    }
}
