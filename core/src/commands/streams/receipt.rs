//! What a blocked `XREADGROUP` took from one stream, so that it can be given back if the reader never gets it.

use super::words::stream_to_write;
use crate::{
    Result,
    keyspace::{Digest, Keys, PendingEntry},
    packed::Fields,
    stream_id::StreamId,
};

pub(super) struct Receipt {
    pub key: Vec<u8>,
    pub group: Vec<u8>,
    /// Tells the group from a later one of the same name.
    pub group_number: u64,
    /// `None` with `NOACK`.
    pub consumer: Option<Digest>,
    pub delivered_ms: u64,
    /// The group's `last_id` and `entries_read` before the read.
    pub before: (StreamId, Option<u64>),
    pub ids: Vec<StreamId>,
}

impl Receipt {
    pub fn write(&self) -> Vec<u8> {
        let (last_id, entries_read) = (self.before.0, self.before.1.map_or(0, |read| read + 1));
        let numbers = [self.group_number, self.delivered_ms, entries_read].map(u64::to_be_bytes).concat();
        let ids = [last_id].iter().chain(&self.ids).flat_map(|id| id.0.to_be_bytes()).collect();
        let consumer = self.consumer.map(Vec::from).unwrap_or_default();
        Fields::pack(&[self.key.clone(), self.group.clone(), consumer, numbers, ids])
    }

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let parts: Vec<_> = Fields(bytes).iter().collect();
        let [key, group, consumer, numbers, ids] = parts[..] else { return None };
        let [group_number, delivered_ms, entries_read] =
            numbers.as_chunks().0.first_chunk()?.map(u64::from_be_bytes);
        let mut ids = ids.as_chunks().0.iter().map(|&id| StreamId(u128::from_be_bytes(id)));
        let before = (ids.next()?, entries_read.checked_sub(1));
        let (key, group, consumer) = (key.to_vec(), group.to_vec(), consumer.try_into().ok());
        Some(Self { key, group, group_number, consumer, delivered_ms, before, ids: ids.collect() })
    }

    /// Makes the entries new to the group again, except those that were claimed or acknowledged meanwhile.
    pub fn give_back(&self, keys: &mut Keys<'_>) -> Result<()> {
        if !keys.find(&self.key)?.is_stream() {
            return Ok(());
        }
        let mut stream = stream_to_write(keys, &self.key)?;
        let group = keys.group(&stream, &self.group)?.filter(|group| group.number == self.group_number);
        let Some(mut group) = group else { return Ok(()) };
        let is_untouched = |entry: &PendingEntry| {
            (Some(entry.consumer), entry.delivered_ms, entry.deliveries)
                == (self.consumer, self.delivered_ms, 1)
        };
        let mut ids = Vec::new();
        for &id in &self.ids {
            match keys.pending_entry(&stream, &group, id)? {
                Some(entry) if is_untouched(&entry) => keys.remove_pending(&mut stream, &mut group, entry)?,
                None if self.consumer.is_none() => {}
                _ => continue,
            }
            ids.push(id);
        }
        // The group can simply move back, unless another member has read on since.
        if ids == self.ids && ids.last() == Some(&group.last_id) {
            (group.last_id, group.entries_read) = self.before;
        }
        ids.retain(|&id| id <= group.last_id);
        keys.return_entries(&stream, &group, &ids)?;
        keys.wake_readers(&stream.key);
        keys.save_group(&mut stream, &mut group)
    }
}
