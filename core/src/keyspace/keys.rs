//! The keys, as commands see them during one transaction.

use std::{borrow::Cow, collections::VecDeque};

use super::{
    KeyEventSink, KeyspaceSettings, ReplyBudget, StreamState, Table,
    entry::{KeyEntry, KeyId},
    eviction::EvictionOrder,
    header::StoreHeader,
    outbox,
    side_rows::Removal,
    store::{RowId, damaged, kind, pack, unpack, wrong_type},
};
use crate::{Result, broker::Signal, limits, sys::clock::unix_ms};

/// About what a key's rows take beyond its name and value.
const OVERHEAD: u64 = 160;
/// Deleting this many takes under a millisecond.
const ROWS_DELETED_AT_ONCE: u64 = 2048;

pub(crate) struct Keys<'a> {
    pub(super) table: &'a mut dyn Table,
    pub(super) sink: &'a dyn KeyEventSink,
    pub(super) state: StoreHeader,
    pub(super) db: u8,
    /// One instant for the whole command.
    pub now_ms: u64,
    /// [`KeyEventSink::listened_since`], once it has been asked.
    listened_since: Option<Option<u64>>,
    have_deadlines_changed: bool,
    /// Set once a transaction has been let in, after which `maxmemory` refuses none of its writes.
    pub(super) has_room: bool,
    /// To be given at the commit.
    changed: Vec<Signal>,
    /// The streams whose waiters have yet to be served.
    pub(super) ready: VecDeque<KeyId>,
    /// Set once this transaction has found that no read is blocked.
    pub(super) has_no_waiters: bool,
    pub(super) removal: Option<Box<Removal>>,
    /// How many more rows this transaction may delete of what it removes.
    pub(super) rows_to_delete: u64,
    /// See [`Call::packs_entries`](crate::commands::Call::packs_entries).
    pub packs_entries: bool,
    pub budget: ReplyBudget,
}

/// A name that has been looked up, whether or not it has a value.
pub(crate) struct Key<'a> {
    pub(super) name: Cow<'a, [u8]>,
    pub(super) key_id: KeyId,
    pub(super) entry: Option<KeyEntry>,
}

impl Key<'_> {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn exists(&self) -> bool {
        self.entry.is_some()
    }

    pub fn deadline(&self) -> Option<u64> {
        self.entry?.deadline
    }

    pub fn is_stream(&self) -> bool {
        self.entry.is_some_and(|entry| entry.is_stream)
    }

    /// What it would count for with no value.
    pub(super) fn bare_cost(&self) -> u64 {
        self.name.len() as u64 + OVERHEAD
    }
}

impl<'a> Keys<'a> {
    /// Also says whether the store has to be saved even if nothing changes.
    pub(super) fn begin(
        table: &'a mut dyn Table,
        sink: &'a dyn KeyEventSink,
        db: u8,
    ) -> Result<(Self, bool)> {
        let ((state, is_outdated), now_ms) = (StoreHeader::load(table)?, unix_ms());
        let (listened_since, have_deadlines_changed, has_room, changed, ready) = Default::default();
        Ok((
            Self {
                removal: Removal::load(table)?,
                rows_to_delete: ROWS_DELETED_AT_ONCE,
                table,
                sink,
                state,
                db,
                now_ms,
                listened_since,
                have_deadlines_changed,
                has_room,
                changed,
                ready,
                has_no_waiters: false,
                packs_entries: false,
                budget: ReplyBudget::default(),
            },
            is_outdated,
        ))
    }

    /// Call just before the commit.
    pub(super) fn finish(&mut self) {
        self.changed.sort_unstable();
        self.changed.dedup();
        self.changed.iter().for_each(|&signal| self.sink.wake_readers(signal));
    }

    /// Call between commands that share a transaction only to save time.
    pub(super) fn end_command(&mut self) {
        self.has_room = false;
        self.budget.forget_values();
    }

    /// Wakes the stream's followers at the commit. Its blocked reads are not served for this.
    pub fn wake_followers(&mut self, key: &Key<'_>) {
        self.signal(Signal::for_key(key.key_id.wake_hash()));
    }

    /// Also has its blocked reads served after this command.
    pub fn wake_readers(&mut self, key: &Key<'_>) {
        self.mark_ready(key.key_id);
    }

    pub(super) fn mark_ready(&mut self, key_id: KeyId) {
        self.signal(Signal::for_key(key_id.wake_hash()));
        if !self.has_no_waiters && self.ready.back() != Some(&key_id) {
            self.ready.push_back(key_id);
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.changed.last() != Some(&signal) {
            self.changed.push(signal);
        }
    }

    /// One that the store has never given.
    pub(super) fn next_number(&mut self) -> u64 {
        self.state.steps += 1;
        self.state.steps
    }

    pub(super) fn save(&mut self, published: u64) -> Result<()> {
        if self.have_deadlines_changed {
            let first = self.table.first(&[kind::BY_DEADLINE])?;
            [self.state.earliest] =
                first.map_or(Ok([0]), |(id, _)| unpack(&id[1..]).map(|(rank, _)| rank))?;
        }
        outbox::clear(self.table, &mut self.state, published)?;
        self.state.save(self.table)
    }

    /// Looks a name up, and expires the key if it is past its deadline.
    pub fn find<'n>(&mut self, name: &'n [u8]) -> Result<Key<'n>> {
        let key_id = KeyId::new(self.db, name);
        let entry =
            self.table.get(&key_id.entry_id())?.map(KeyEntry::read).transpose()?.map(|(entry, _)| entry);
        let mut key = Key { name: name.into(), key_id, entry };
        if entry.is_some_and(|entry| !self.is_live(key_id, entry)) {
            self.expire(&mut key)?;
        }
        Ok(key)
    }

    fn is_live(&self, key_id: KeyId, entry: KeyEntry) -> bool {
        !entry.has_expired(self.now_ms) && !self.was_flushed(key_id, entry.serial)
    }

    pub(super) fn was_flushed(&self, key_id: KeyId, serial: u64) -> bool {
        self.removal
            .as_ref()
            .is_some_and(|removal| Some(&serial) < removal.flushes.get(usize::from(key_id.db())))
    }

    /// [`Keys::find`] for a command that reads, which announces a miss.
    pub fn find_to_read<'n>(&mut self, name: &'n [u8]) -> Result<Key<'n>> {
        let key = self.find(name)?;
        if !key.exists() && limits::check_key(name).is_ok() {
            self.notify(b'm', "keymiss", &key)?;
        }
        Ok(key)
    }

    /// Fails if the key holds a stream.
    pub fn value(&self, key: &Key<'_>) -> Result<Option<&[u8]>> {
        key.entry
            .map(|entry| if entry.is_stream { Err(wrong_type()) } else { self.value_row(key.key_id) })
            .transpose()
    }

    /// The number of the key's value in this reply, and whether this is its first use there.
    pub fn number_value(&mut self, key: &Key<'_>) -> (usize, bool) {
        self.budget.number_of(key.key_id)
    }

    fn value_row(&self, key_id: KeyId) -> Result<&[u8]> {
        self.table.get(&key_id.value_id())?.ok_or_else(damaged)
    }

    pub(super) fn stream_state(&self, key_id: KeyId) -> Result<StreamState> {
        StreamState::read(self.value_row(key_id)?)
    }

    /// Notes a read, for the policies that go by reads.
    pub fn touch(&mut self, key: &mut Key<'_>) -> Result<()> {
        match (key.entry, self.state.settings.policy.order()) {
            (Some(entry), EvictionOrder::LastUse | EvictionOrder::Uses) => {
                self.update(key, entry.deadline, entry.cost, entry.is_stream)
            }
            _ => Ok(()),
        }
    }

    /// Stores a value, evicting others or failing if it does not fit.
    pub fn write(&mut self, key: &mut Key<'_>, value: &[u8], deadline: Option<u64>) -> Result<()> {
        limits::check_key(&key.name)?;
        limits::check_value(value)?;
        let cost = key.bare_cost() + value.len() as u64;
        self.make_room(key, cost, key.name.len() + value.len())?;
        if !key.exists() {
            self.notify(b'n', "new", key)?;
        } else if key.is_stream() {
            self.delete_stream_rows(key.key_id)?;
        }
        self.table.put(&key.key_id.value_id(), value)?;
        self.budget.note_write(key.key_id);
        self.update(key, deadline, cost, false)
    }

    pub fn set_deadline(&mut self, key: &mut Key<'_>, deadline: Option<u64>) -> Result<()> {
        key.entry.map_or(Ok(()), |entry| self.update(key, deadline, entry.cost, entry.is_stream))
    }

    /// Deletes a key and announces that, if it exists.
    pub fn delete(&mut self, key: &mut Key<'_>) -> Result<bool> {
        let exists = key.exists();
        if exists {
            self.replace(key, None)?;
            self.notify(b'g', "del", key)?;
        }
        Ok(exists)
    }

    /// Announces `event` if the flags include its class.
    pub fn notify(&mut self, class: u8, event: &str, key: &Key<'_>) -> Result<()> {
        if self.state.settings.flags.announces(class) && self.listened_since()?.is_some() {
            outbox::file_event(self.table, &mut self.state, key.key_id.db(), event, &key.name)?;
        }
        Ok(())
    }

    /// Has a message published after the commit, and returns its number in the outbox.
    pub fn publish(&mut self, channel: &[u8], data: &[u8], sharded: bool) -> Result<u64> {
        self.table.reserve(channel.len() + data.len())?;
        outbox::file(self.table, &mut self.state, &[channel], data, sharded).map(|()| self.state.events_filed)
    }

    /// Visits this database's live keys from a place on, while `visit` returns true. It is given each one's
    /// place, its name and whether it is a stream.
    pub fn for_each_name(&self, from: u64, mut visit: impl FnMut(u64, &[u8], bool) -> bool) -> Result<()> {
        let prefix = RowId::new(kind::KEY).then(&[self.db]);
        self.for_each(&prefix, &prefix.then(&from.to_be_bytes()), |key_id, entry, name| {
            !self.is_live(key_id, entry) || visit(key_id.place(), name, entry.is_stream)
        })
    }

    /// This database's live keys. Those that are due are removed only by writes, a few at a time.
    pub fn count(&self) -> Result<u64> {
        let mut count = self.state.keys_in_database[usize::from(self.db)];
        let first_live = pack(&[kind::BY_DEADLINE], &[self.now_ms], &[]);
        self.table.scan(&[kind::BY_DEADLINE], &mut |(id, key_id)| {
            let is_due = id < &first_live[..];
            let serial = id.last_chunk().copied().map_or(0, u64::from_be_bytes);
            let is_counted = |key_id: KeyId| key_id.db() == self.db && !self.was_flushed(key_id, serial);
            count -= u64::from(is_due && KeyId::read(key_id).is_ok_and(is_counted)).min(count);
            is_due
        })?;
        Ok(count)
    }

    pub fn settings(&self) -> KeyspaceSettings {
        self.state.settings
    }

    pub fn configure(&mut self, new: KeyspaceSettings) -> Result<()> {
        let old = std::mem::replace(&mut self.state.settings, new);
        if new.flags.announces(b'x') && !old.flags.announces(b'x') {
            self.state.announcing_since = self.now_ms;
        }
        if new.policy != old.policy {
            self.table.delete_while(&[kind::BY_WORTH], &mut |(id, _)| id[0] == kind::BY_WORTH)?;
            for (key_id, entry) in self.keys_under(&[kind::KEY])? {
                if let Some(place) = entry.place_in(kind::BY_WORTH, new.policy) {
                    self.table.put(&pack(&[kind::BY_WORTH], &place, &[]), key_id.bytes())?;
                }
            }
        }
        self.apply_cap()
    }

    pub(super) fn update(
        &mut self,
        key: &mut Key<'_>,
        deadline: Option<u64>,
        cost: u64,
        is_stream: bool,
    ) -> Result<()> {
        let touched = self.next_number();
        let serial = key.entry.filter(|old| old.deadline == deadline).map_or(touched, |old| old.serial);
        let uses = key.entry.map_or(0, |old| old.uses).max(self.state.least_uses) + 1;
        self.replace(key, Some(KeyEntry { deadline, serial, touched, uses, cost, is_stream }))
    }

    /// Changes an entry, and the indexes and the total with it.
    pub(super) fn replace(&mut self, key: &mut Key<'_>, new: Option<KeyEntry>) -> Result<()> {
        let old = std::mem::replace(&mut key.entry, new);
        let last_ms = |entry: KeyEntry| entry.deadline.unwrap_or(u64::MAX);
        if old.zip(new).is_some_and(|(old, new)| old.is_stream && last_ms(new) < last_ms(old)) {
            self.wake_members(key.key_id)?;
        }
        let policy = self.state.settings.policy;
        for index in [kind::BY_DEADLINE, kind::BY_WORTH] {
            let place = |entry: &Option<KeyEntry>| entry.as_ref()?.place_in(index, policy);
            let (old_place, new_place) = (place(&old), place(&new));
            if old_place != new_place {
                self.have_deadlines_changed |= index == kind::BY_DEADLINE;
                old_place.map_or(Ok(()), |place| self.table.delete(&pack(&[index], &place, &[])))?;
                new_place.map_or(Ok(()), |place| {
                    self.table.put(&pack(&[index], &place, &[]), key.key_id.bytes())
                })?;
            }
        }
        let cost = |entry: Option<KeyEntry>| entry.map_or(0, |entry| entry.cost);
        self.state.used = self.state.used.saturating_sub(cost(old)) + cost(new);
        if old.is_none() {
            self.state.keys_in_database[usize::from(self.db)] += 1;
        }
        match new {
            Some(entry) => self.table.put(&key.key_id.entry_id(), &entry.write(&key.name)),
            None => self.delete_rows(key.key_id, old.unwrap_or_default()),
        }
    }

    fn delete_rows(&mut self, key_id: KeyId, entry: KeyEntry) -> Result<()> {
        if entry.is_stream {
            self.delete_stream_rows(key_id)?;
        }
        let is_counted = !self.was_flushed(key_id, entry.serial);
        let count = self.state.keys_in_database.get_mut(usize::from(key_id.db())).ok_or_else(damaged)?;
        *count = count.saturating_sub(is_counted.into());
        [key_id.entry_id(), key_id.value_id()].iter().try_for_each(|id| self.table.delete(id))
    }

    fn delete_stream_rows(&mut self, key_id: KeyId) -> Result<()> {
        self.mark_ready(key_id);
        self.wake_members(key_id)?;
        self.remove_under(self.stream_state(key_id)?.rows())
    }

    fn keys_under(&self, prefix: &[u8]) -> Result<Vec<(KeyId, KeyEntry)>> {
        let mut entries = Vec::new();
        self.for_each(prefix, prefix, |key_id, entry, _| {
            entries.push((key_id, entry));
            true
        })?;
        Ok(entries)
    }

    pub(super) fn for_each(
        &self,
        prefix: &[u8],
        from: &[u8],
        mut visit: impl FnMut(KeyId, KeyEntry, &[u8]) -> bool,
    ) -> Result<()> {
        let mut goes_on = Ok(true);
        self.table.scan(from, &mut |(id, row)| {
            if let Some(key_id) = KeyId::of_entry(id).filter(|_| id.starts_with(prefix)) {
                goes_on = KeyEntry::read(row).map(|(entry, name)| visit(key_id, entry, name));
            }
            id.starts_with(prefix) && goes_on == Ok(true)
        })?;
        goes_on.map(drop)
    }

    pub(super) fn listened_since(&mut self) -> Result<Option<u64>> {
        let since = self.listened_since.map_or_else(|| self.sink.listened_since(), Ok)?;
        self.listened_since = Some(since);
        Ok(since)
    }
}
