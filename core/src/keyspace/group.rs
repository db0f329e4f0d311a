//! A stream's consumer groups: their consumers, and the entries that those have not acknowledged.

use std::ops::RangeInclusive;

use super::{
    Keys, Stream,
    entry::{Digest, digest},
    store::{RowId, damaged, pack, part, unpack},
    stream::id_in,
};
use crate::{Result, limits, stream_id::StreamId};

/// About what the row of a group or a consumer takes beyond its name.
const NAMED_OVERHEAD: u64 = 112;
/// About what the two rows of a pending entry take.
const PENDING_COST: u64 = 160;
/// About how many items `XINFO` has for a group or a consumer.
const DESCRIPTION_ITEMS: usize = 16;

/// What follows a group's number in a row's id.
const CONSUMER: u8 = 0;
const PENDING: u8 = 1;
const PENDING_BY_CONSUMER: u8 = 2;
/// An entry that a cancelled read gave back after the group had moved past it. The next read gets it first.
const RETURNED: u8 = 3;

/// Changes last once it is saved.
pub(crate) struct Group {
    pub name: Vec<u8>,
    pub number: u64,
    pub last_id: StreamId,
    /// How many of all the entries that were ever added it has been given, if that is known.
    pub entries_read: Option<u64>,
    pub pending: u64,
    pub consumers: u64,
    cost: u64,
    /// Those that have been looked up since it was last saved.
    open: Vec<Consumer>,
}

#[derive(Clone)]
pub(crate) struct Consumer {
    pub name: Vec<u8>,
    pub id: Digest,
    /// When it last asked for entries.
    pub seen_ms: u64,
    /// When it was last given one, or zero.
    pub active_ms: u64,
    pub pending: u64,
}

/// An entry that a consumer has been given and has not acknowledged.
#[derive(Clone, Copy)]
pub(crate) struct PendingEntry {
    pub id: StreamId,
    pub consumer: Digest,
    pub delivered_ms: u64,
    pub deliveries: u64,
}

impl Group {
    fn read(row: &[u8]) -> Result<Self> {
        let ([number, ms, sequence, entries_read, pending, consumers, cost], name) = unpack(row)?;
        let (name, last_id, entries_read) =
            (name.to_vec(), StreamId::new(ms, sequence), entries_read.checked_sub(1));
        Ok(Self { name, number, last_id, entries_read, pending, consumers, cost, open: Vec::new() })
    }

    fn write(&self) -> Vec<u8> {
        let (id, entries_read) = (self.last_id, self.entries_read.map_or(0, |read| read + 1));
        let numbers =
            [self.number, id.ms(), id.sequence(), entries_read, self.pending, self.consumers, self.cost];
        pack(&[], &numbers, &self.name)
    }

    fn rows(&self, stream: &Stream<'_>) -> RowId {
        stream.state.rows().then(&[part::OF_GROUP]).then(&self.number.to_be_bytes())
    }

    fn add_cost(&mut self, stream: &mut Stream<'_>, cost: i64) {
        self.cost = self.cost.saturating_add_signed(cost);
        stream.state.groups_cost = stream.state.groups_cost.saturating_add_signed(cost);
    }
}

impl Consumer {
    fn read(row: &[u8]) -> Result<Self> {
        let ([seen_ms, active_ms, pending], name) = unpack(row)?;
        Ok(Self { name: name.to_vec(), id: digest(name), seen_ms, active_ms, pending })
    }
}

impl PendingEntry {
    fn read(id: StreamId, row: &[u8]) -> Result<Self> {
        let ([delivered_ms, deliveries], consumer) = unpack(row)?;
        Ok(Self { id, consumer: consumer.try_into().map_err(|_| damaged())?, delivered_ms, deliveries })
    }
}

fn group_row(stream: &Stream<'_>, name: &[u8]) -> RowId {
    stream.state.rows().then(&[part::GROUP]).then(&digest(name))
}

fn named_cost(name: &[u8]) -> i64 {
    name.len() as i64 + NAMED_OVERHEAD as i64
}

impl Keys<'_> {
    pub fn group(&self, stream: &Stream<'_>, name: &[u8]) -> Result<Option<Group>> {
        let row = if stream.state.groups == 0 { None } else { self.table.get(&group_row(stream, name))? };
        row.map(Group::read).transpose()
    }

    /// In the order of their names.
    pub fn groups(&self, stream: &Stream<'_>) -> Result<Vec<Group>> {
        let mut groups = self.rows_to_describe(&stream.state.rows().then(&[part::GROUP]), Group::read)?;
        groups.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(groups)
    }

    /// In no order, and not for a reply.
    pub fn all_groups(&self, stream: &Stream<'_>) -> Result<Vec<Group>> {
        self.rows_under(&stream.state.rows().then(&[part::GROUP]), Group::read)
    }

    /// The reply is charged for a description of each.
    fn rows_to_describe<T>(&self, prefix: &[u8], read: fn(&[u8]) -> Result<T>) -> Result<Vec<T>> {
        self.rows_under(prefix, |row| {
            self.budget.charge(DESCRIPTION_ITEMS, 2 * row.len()).and_then(|()| read(row))
        })
    }

    /// Every row whose id begins with `prefix`.
    fn rows_under<T>(&self, prefix: &[u8], read: impl Fn(&[u8]) -> Result<T>) -> Result<Vec<T>> {
        let (mut all, mut outcome) = (Vec::new(), Ok(()));
        self.table.scan(prefix, &mut |(id, row)| {
            if id.starts_with(prefix) {
                outcome = read(row).map(|one| all.push(one));
            }
            id.starts_with(prefix) && outcome.is_ok()
        })?;
        outcome.map(|()| all)
    }

    /// For a name that the stream does not have yet.
    pub fn new_group(&mut self, stream: &mut Stream<'_>, name: &[u8]) -> Result<Group> {
        limits::check_group_name(name)?;
        self.grow_stream(stream, name.len())?;
        let (number, last_id, open) = (self.next_number(), StreamId::MIN, Vec::new());
        let mut group = Group {
            name: name.to_vec(),
            number,
            last_id,
            entries_read: None,
            pending: 0,
            consumers: 0,
            cost: 0,
            open,
        };
        stream.state.groups += 1;
        group.add_cost(stream, named_cost(name));
        Ok(group)
    }

    /// Saves its consumers and its stream too.
    pub fn save_group(&mut self, stream: &mut Stream<'_>, group: &mut Group) -> Result<()> {
        self.save_consumers(stream, group)?;
        self.table.put(&group_row(stream, &group.name), &group.write())?;
        self.save_stream(stream)
    }

    fn save_consumers(&mut self, stream: &Stream<'_>, group: &mut Group) -> Result<()> {
        let rows = group.rows(stream).then(&[CONSUMER]);
        group.open.drain(..).try_for_each(|Consumer { name, id, seen_ms, active_ms, pending }| {
            self.table.put(&rows.then(&id), &pack(&[], &[seen_ms, active_ms, pending], &name))
        })
    }

    pub fn delete_group(&mut self, stream: &mut Stream<'_>, group: Group) -> Result<()> {
        self.remove_under(group.rows(stream))?;
        self.table.delete(&group_row(stream, &group.name))?;
        stream.state.groups -= 1;
        stream.state.groups_cost = stream.state.groups_cost.saturating_sub(group.cost);
        self.wake_readers(&stream.key);
        self.save_stream(stream)
    }

    /// In the order of their names.
    pub fn consumers(&self, stream: &Stream<'_>, group: &Group) -> Result<Vec<Consumer>> {
        let mut consumers = self.rows_to_describe(&group.rows(stream).then(&[CONSUMER]), Consumer::read)?;
        consumers.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(consumers)
    }

    pub fn consumer(&self, stream: &Stream<'_>, group: &Group, id: Digest) -> Result<Option<Consumer>> {
        self.table.get(&group.rows(stream).then(&[CONSUMER]).then(&id))?.map(Consumer::read).transpose()
    }

    /// A consumer whose changes are saved with the group.
    fn open_consumer<'g>(
        &mut self,
        stream: &Stream<'_>,
        group: &'g mut Group,
        id: Digest,
    ) -> Result<Option<&'g mut Consumer>> {
        if let Some(index) = group.open.iter().rposition(|open| open.id == id) {
            return Ok(group.open.get_mut(index));
        }
        // So that a command that touches very many consumers does not search them all each time.
        if group.open.len() > 16 {
            self.save_consumers(stream, group)?;
        }
        Ok(self.consumer(stream, group, id)?.map(|consumer| group.open.push_mut(consumer)))
    }

    /// Notes that the consumer has been seen now, and creates it if need be.
    pub fn see_consumer(
        &mut self,
        stream: &mut Stream<'_>,
        group: &mut Group,
        name: &[u8],
    ) -> Result<Digest> {
        let (id, seen_ms) = (digest(name), self.now_ms);
        if let Some(known) = self.open_consumer(stream, group, id)? {
            known.seen_ms = seen_ms;
            return Ok(id);
        }
        limits::check_group_name(name)?;
        group.open.push(Consumer { name: name.to_vec(), id, seen_ms, active_ms: 0, pending: 0 });
        group.consumers += 1;
        group.add_cost(stream, named_cost(name));
        // A follower that joins tells the live members from the gone by who reads next.
        self.wake_followers(&stream.key);
        self.notify(b't', "xgroup-createconsumer", &stream.key).map(|()| id)
    }

    /// Its pending entries go with it.
    pub fn delete_consumer(
        &mut self,
        stream: &mut Stream<'_>,
        group: &mut Group,
        consumer: &Consumer,
    ) -> Result<()> {
        let (rows, mut ids) = (group.rows(stream), Vec::new());
        let own = rows.then(&[PENDING_BY_CONSUMER]).then(&consumer.id);
        self.table
            .delete_while(&own, &mut |(id, _)| id.starts_with(&own).then(|| ids.push(id_in(id))).is_some())?;
        // The last row of a page is the quickest to delete.
        ids.iter().rev().try_for_each(|&id| self.table.delete(&rows.then(&[PENDING]).with_id(id)))?;
        group.pending = group.pending.saturating_sub(ids.len() as u64);
        group.add_cost(stream, -(PENDING_COST as i64) * ids.len() as i64);
        group.open.retain(|open| open.id != consumer.id);
        group.consumers -= 1;
        group.add_cost(stream, -named_cost(&consumer.name));
        self.table.delete(&group.rows(stream).then(&[CONSUMER]).then(&consumer.id))
    }

    pub fn return_entries(&mut self, stream: &Stream<'_>, group: &Group, ids: &[StreamId]) -> Result<()> {
        ids.iter().try_for_each(|&id| self.table.put(&group.rows(stream).then(&[RETURNED]).with_id(id), &[]))
    }

    pub fn returned_entries(&self, stream: &Stream<'_>, group: &Group) -> Result<Vec<StreamId>> {
        let (rows, mut ids) = (group.rows(stream).then(&[RETURNED]), Vec::new());
        self.table
            .scan(&rows, &mut |(id, _)| id.starts_with(&rows).then(|| ids.push(id_in(id))).is_some())?;
        Ok(ids)
    }

    /// Those up to and with `last`.
    pub fn forget_returned(&mut self, stream: &Stream<'_>, group: &Group, last: StreamId) -> Result<()> {
        let rows = group.rows(stream).then(&[RETURNED]);
        self.table.delete_while(&rows, &mut |(id, _)| id.starts_with(&rows) && id_in(id) <= last)
    }

    pub fn pending_entry(
        &self,
        stream: &Stream<'_>,
        group: &Group,
        id: StreamId,
    ) -> Result<Option<PendingEntry>> {
        let row = if group.pending == 0 {
            None
        } else {
            self.table.get(&group.rows(stream).then(&[PENDING]).with_id(id))?
        };
        row.map(|row| PendingEntry::read(id, row)).transpose()
    }

    /// The first `most` with these ids that are `wanted`: the group's, or one consumer's.
    pub fn pending_entries(
        &self,
        stream: &Stream<'_>,
        group: &Group,
        consumer: Option<Digest>,
        ids: RangeInclusive<StreamId>,
        most: usize,
        mut wanted: impl FnMut(&PendingEntry) -> Result<bool>,
    ) -> Result<Vec<PendingEntry>> {
        let rows = match consumer {
            Some(consumer) => group.rows(stream).then(&[PENDING_BY_CONSUMER]).then(&consumer),
            None => group.rows(stream).then(&[PENDING]),
        };
        let (mut found, mut outcome) = (Vec::new(), Ok(()));
        self.table.scan(&rows.with_id(*ids.start()), &mut |(row_id, row)| {
            let id = id_in(row_id);
            if found.len() == most || !row_id.starts_with(&rows) || !ids.contains(&id) {
                return false;
            }
            let entry = match consumer {
                Some(_) => self.pending_entry(stream, group, id).and_then(|entry| entry.ok_or_else(damaged)),
                None => PendingEntry::read(id, row),
            };
            outcome = entry
                .and_then(|entry| wanted(&entry).map(|is_wanted| found.extend(is_wanted.then_some(entry))));
            outcome.is_ok()
        })?;
        outcome.map(|()| found)
    }

    /// [`Keys::pending_entries`] for a reply, which is charged for each.
    pub fn list_pending(
        &self,
        stream: &Stream<'_>,
        group: &Group,
        consumer: Option<Digest>,
        ids: RangeInclusive<StreamId>,
        most: usize,
    ) -> Result<Vec<PendingEntry>> {
        self.pending_entries(stream, group, consumer, ids, most, |_| self.budget.charge(1, 0).map(|()| true))
    }

    /// The id of the group's last pending entry, which it must have.
    pub fn last_pending_id(&self, stream: &Stream<'_>, group: &Group) -> Result<StreamId> {
        let mut last = None;
        let end = group.rows(stream).then(&[PENDING]).with_id(StreamId::MAX);
        self.table.scan_back(&end, &mut |(id, _)| last.replace(id_in(id)).is_some())?;
        last.ok_or_else(damaged)
    }

    /// Makes `entry` pending, in the place of `old`. With `is_activity`, its consumer counts as active now.
    pub fn put_pending(
        &mut self,
        stream: &mut Stream<'_>,
        group: &mut Group,
        old: Option<PendingEntry>,
        entry: PendingEntry,
        is_activity: bool,
    ) -> Result<()> {
        let (rows, now_ms) = (group.rows(stream), self.now_ms);
        let is_new_here = old.is_none_or(|old| old.consumer != entry.consumer);
        if is_new_here {
            old.map_or(Ok(()), |old| self.remove_pending(stream, group, old))?;
            self.table
                .put(&rows.then(&[PENDING_BY_CONSUMER]).then(&entry.consumer).with_id(entry.id), &[])?;
            group.pending += 1;
            group.add_cost(stream, PENDING_COST as i64);
        }
        let consumer = self.open_consumer(stream, group, entry.consumer)?.ok_or_else(damaged)?;
        consumer.pending += u64::from(is_new_here);
        consumer.active_ms = if is_activity { now_ms } else { consumer.active_ms };
        let row = pack(&[], &[entry.delivered_ms, entry.deliveries], &entry.consumer);
        self.table.put(&rows.then(&[PENDING]).with_id(entry.id), &row)
    }

    pub fn remove_pending(
        &mut self,
        stream: &mut Stream<'_>,
        group: &mut Group,
        entry: PendingEntry,
    ) -> Result<()> {
        let rows = group.rows(stream);
        self.table.delete(&rows.then(&[PENDING]).with_id(entry.id))?;
        self.table.delete(&rows.then(&[PENDING_BY_CONSUMER]).then(&entry.consumer).with_id(entry.id))?;
        let consumer = self.open_consumer(stream, group, entry.consumer)?.ok_or_else(damaged)?;
        consumer.pending = consumer.pending.saturating_sub(1);
        group.pending = group.pending.saturating_sub(1);
        group.add_cost(stream, -(PENDING_COST as i64));
        Ok(())
    }
}
