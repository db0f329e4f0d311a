//! The sources of scripts, so that one that any process has sent can be run by its SHA-1 in all.

use super::{
    Keys, StreamState,
    store::{RowId, pack, unpack},
};
use crate::{Error, Result};

/// Scripts have this room of their own, so that a lock can be released on a store that is full.
const MOST_BYTES: usize = 16 << 20;
/// About what a script's row takes beyond its source.
const OVERHEAD: usize = 100;
/// Of those that were only sent with `EVAL`, Redis keeps this many.
const MOST_EVICTABLE: usize = 500;
/// A row starts with the time of the script's last use, or this if it was loaded and so stays.
const LOADED: u64 = u64::MAX;
/// The time of a use is only this exact, which spares most uses a write.
const USE_PRECISION_MS: u64 = 1_000;

/// No stream has the number 0. Rows there are away from those that each write touches.
fn rows() -> RowId {
    StreamState::default().rows().then(&[u8::MAX])
}

impl Keys<'_> {
    pub fn script(&self, sha: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.script_row(sha)?.map(|(_, source)| source))
    }

    fn script_row(&self, sha: &[u8]) -> Result<Option<([u64; 1], &[u8])>> {
        self.table.get(&rows().then(sha))?.map(unpack).transpose()
    }

    /// Notes a use of a script, or loads it. One that does not fit is refused only if it is to be loaded.
    pub fn keep_script(&mut self, sha: &[u8], source: &[u8], is_loaded: bool) -> Result<()> {
        let used_ms = if is_loaded { LOADED } else { self.now_ms };
        let is_wanted = match self.script_row(sha)?.map(|(last_use, _)| last_use) {
            Some([last_ms]) => used_ms > last_ms.saturating_add(USE_PRECISION_MS),
            None if self.make_room_for_script(source.len())? => true,
            None if is_loaded => {
                let most = MOST_BYTES >> 20;
                return Err(Error::response(format!(
                    "ERR loaded scripts may take {most} MiB in all; see SCRIPT FLUSH"
                )));
            }
            None => false,
        };
        if is_wanted {
            self.table.put(&rows().then(sha), &pack(&[], &[used_ms], source))?;
        }
        Ok(())
    }

    /// Forgets the scripts that have gone unused for longest. Returns whether one of `bytes` then fits.
    fn make_room_for_script(&mut self, bytes: usize) -> Result<bool> {
        let (rows, mut total, mut evictable) = (rows(), bytes + OVERHEAD, Vec::new());
        self.table.scan(&rows, &mut |(id, row)| {
            let Some(sha) = id.strip_prefix(&*rows) else { return false };
            total += row.len() + OVERHEAD;
            if let Ok(([used_ms], _)) = unpack(row)
                && used_ms != LOADED
            {
                evictable.push((used_ms, row.len() + OVERHEAD, rows.then(sha)));
            }
            true
        })?;
        let fits = total - evictable.iter().map(|(_, bytes, _)| bytes).sum::<usize>() <= MOST_BYTES;
        evictable.sort_unstable_by_key(|&(used_ms, ..)| std::cmp::Reverse(used_ms));
        while fits
            && (total > MOST_BYTES || evictable.len() >= MOST_EVICTABLE)
            && let Some((_, bytes, id)) = evictable.pop()
        {
            self.table.delete(&id)?;
            total -= bytes;
        }
        Ok(fits)
    }

    pub fn forget_scripts(&mut self) -> Result<()> {
        let rows = rows();
        self.table.delete_while(&rows, &mut |(id, _)| id.starts_with(&rows))
    }

    /// `maxmemory` refuses nothing more in this command.
    pub fn allow_any_growth(&mut self) {
        self.has_room = true;
    }
}
