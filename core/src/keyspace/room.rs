//! Expires keys that are due, and evicts others to stay under `maxmemory`.

use super::{
    entry::{KeyEntry, KeyId},
    keys::{Key, Keys},
    removal::ROWS_IN_A_STEP,
    store::{damaged, kind},
};
use crate::{Error, Result};

/// Bounds a transaction's time, and the pages that it copies.
const EXPIRIES_AT_ONCE: usize = 32;

impl Keys<'_> {
    /// Evicts others until the key can count for `cost`, or fails. It is about to be given `bytes`.
    pub(super) fn make_room(&mut self, key: &Key<'_>, cost: u64, bytes: usize) -> Result<()> {
        let (cap, old_cost) = (self.max_memory(), key.entry.map_or(0, |entry| entry.cost));
        let fits = self.has_room
            || cap == 0
            || cost <= cap
                && self.shrink_if_enough(cap.saturating_add(self.excess() + old_cost) - cost, key.key_id)?;
        if !fits && cost > old_cost {
            return Err(out_of_memory());
        }
        if cost > old_cost { self.table.reserve(bytes) } else { Ok(()) }
    }

    /// Like [`Keys::shrink_to`], but it evicts nothing if all that may go would not be enough.
    fn shrink_if_enough(&mut self, limit: u64, spared: KeyId) -> Result<bool> {
        while self.state.used > limit && (self.sweep_keys()? || self.expire_earliest()?) {}
        let mut excess = self.state.used.saturating_sub(limit);
        if excess == 0 {
            return Ok(true);
        }
        let mut outcome = Ok(());
        self.table.scan(&[kind::BY_WORTH], &mut |(id, key_id)| {
            if id[0] == kind::BY_WORTH && key_id != spared.bytes() {
                let entry = KeyId::read(key_id).and_then(|key_id| self.indexed_entry(key_id));
                outcome = entry.map(|(entry, _)| excess = excess.saturating_sub(entry.cost));
            }
            id[0] == kind::BY_WORTH && excess > 0 && outcome.is_ok()
        })?;
        Ok(outcome.map(|()| excess == 0)? && self.shrink_to(limit, Some(spared), usize::MAX)?)
    }

    /// For writes of about `bytes` that must all happen or none. As in Redis, they may take the store past its cap.
    pub fn promise_room(&mut self, bytes: usize) -> Result<()> {
        let cap = self.max_memory();
        self.has_room = self.has_room
            || cap == 0
            || bytes as u64 <= cap && self.shrink_to(cap.saturating_add(self.excess()), None, usize::MAX)?;
        if self.has_room { Ok(()) } else { Err(out_of_memory()) }
    }

    pub fn max_memory(&self) -> u64 {
        self.state.max_memory(self.table)
    }

    /// Expires some of the keys that are due, earliest first, and sweeps a little. Returns whether there was anything to do.
    pub(super) fn expire_some(&mut self) -> Result<bool> {
        let used = self.state.used;
        if (1..self.now_ms).contains(&self.state.earliest) {
            for _ in 0..EXPIRIES_AT_ONCE {
                if !self.expire_earliest()? {
                    break;
                }
            }
        }
        Ok(self.sweep(ROWS_IN_A_STEP)? || self.state.used != used)
    }

    /// Evicts a few keys, if they cost more than `limit` and the policy allows. Returns whether any went.
    pub(super) fn evict_some(&mut self, limit: u64) -> Result<bool> {
        let used = self.state.used;
        self.shrink_to(limit, None, EXPIRIES_AT_ONCE).map(|_| self.state.used != used)
    }

    fn expire_earliest(&mut self) -> Result<bool> {
        let is_due = |key: &Key<'_>| key.entry.is_some_and(|entry| entry.has_expired(self.now_ms));
        let Some(mut key) = self.first_in(kind::BY_DEADLINE, None)?.filter(is_due) else { return Ok(false) };
        self.expire(&mut key).map(|()| true)
    }

    /// A key that fell due while no one listened, or that was flushed, goes quietly: there is no history.
    pub(super) fn expire(&mut self, key: &mut Key<'_>) -> Result<()> {
        let deadline = key.deadline().filter(|&deadline| deadline >= self.state.announcing_since);
        let was_flushed = key.entry.is_some_and(|entry| self.was_flushed(key.key_id, entry.serial));
        self.replace(key, None)?;
        if !was_flushed && self.state.settings.flags.announces(b'x') && deadline >= self.listened_since()? {
            self.notify(b'x', "expired", key)?;
        }
        Ok(())
    }

    /// Expires and then evicts up to `most` keys, but not `spared`, until they cost at most `limit`.
    pub(super) fn shrink_to(&mut self, limit: u64, spared: Option<KeyId>, most: usize) -> Result<bool> {
        for _ in 0..most {
            if self.state.used <= limit {
                break;
            } else if self.sweep_keys()? || self.expire_earliest()? {
                continue;
            }
            let Some(mut key) = self.first_in(kind::BY_WORTH, spared)? else { return Ok(false) };
            self.state.least_uses = key.entry.map_or(0, |entry| entry.uses);
            self.replace(&mut key, None)?;
            self.notify(b'e', "evicted", &key)?;
        }
        Ok(self.state.used <= limit)
    }

    /// The first key in an index, other than `spared`.
    fn first_in(&self, index: u8, spared: Option<KeyId>) -> Result<Option<Key<'static>>> {
        let mut found = None;
        self.table.scan(&[index], &mut |(id, key_id)| {
            let is_spared = spared.is_some_and(|spared| spared.bytes() == key_id);
            found = (id[0] == index && !is_spared).then_some(key_id);
            id[0] == index && is_spared
        })?;
        let Some(key_id) = found.map(KeyId::read).transpose()? else { return Ok(None) };
        let (entry, name) = self.indexed_entry(key_id)?;
        Ok(Some(Key { name: name.to_vec().into(), key_id, entry: Some(entry) }))
    }

    fn indexed_entry(&self, key_id: KeyId) -> Result<(KeyEntry, &[u8])> {
        KeyEntry::read(self.table.get(&key_id.entry_id())?.ok_or_else(damaged)?)
    }
}

fn out_of_memory() -> Error {
    Error::response("OOM command not allowed when used memory > 'maxmemory'.")
}
