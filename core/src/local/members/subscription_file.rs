//! The owner's side of a [`SubscriptionTable`]. It appends, or replaces the file by renaming.

use std::{io, sync::Arc};

use super::{
    folder::MemberFile,
    subscription_table::{HashedName, SubscriptionTable, entry_bytes},
};
use crate::{
    Result,
    broker::{Broker, Change, Demand},
    sys::{File, Folder, failpoint},
};

/// A file's entries may take this much more than twice the live ones.
const SLACK_BYTES: usize = 16 << 10;
const PAGE_BYTES: usize = 4 << 10;

pub(crate) struct SubscriptionFile {
    pub version: u64,
    pub table: Arc<SubscriptionTable>,
    file: File,
    /// The file has its space up to this offset.
    reserved: usize,
    entry_bytes: usize,
    live_bytes: usize,
}

impl SubscriptionFile {
    /// Puts in place a file that holds `snapshot`, from [`snapshot`], and has room for `more` bytes.
    pub fn write(folder: &Folder, id: u64, base: u64, snapshot: &[u8], more: usize) -> Result<Self> {
        let (draft, name) = (MemberFile::Draft.of(id), MemberFile::Subscriptions.of(id));
        let room = 2 * (snapshot.len() + more) + SLACK_BYTES;
        let opening = SubscriptionTable::opening(base, room, snapshot.len());
        let fill = |file: File| {
            let length = u32::try_from(opening.len() + room).map_err(|_| io::ErrorKind::FileTooLarge)?;
            // The room takes no space until it is written to, and no one reads it before that.
            file.set_length(length.into())?;
            file.write_at(&opening, 0)?;
            let table = Arc::new(SubscriptionTable::open(&file)?);
            let version = base + opening.len() as u64;
            let mut written = Self {
                version,
                table,
                file,
                reserved: opening.len(),
                entry_bytes: 0,
                live_bytes: snapshot.len(),
            };
            written.add(snapshot)?;
            folder.replace(&draft, &name)?;
            failpoint("subscriptions.replaced");
            io::Result::Ok(written)
        };
        let written = fill(folder.create(&draft)?).inspect_err(|_| folder.remove(&draft));
        written.map_err(|cause| folder.error("write", &name, cause))
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.table.has(self.version + bytes as u64)
    }

    /// On failure the version stays, so no one reads what was half written.
    pub fn append(&mut self, change: &Change) -> io::Result<()> {
        let (mut bytes, mut live_bytes) = (Vec::new(), self.live_bytes);
        for topic in change.names.iter().map(|name| HashedName::new(change.scope, name)) {
            let old = self.table.find(topic, None).map_err(|_| io::ErrorKind::InvalidData)?;
            let (before, buckets) = old.map_or((0, 0), |old| (old.subscriptions(), old.buckets()));
            let after = before.saturating_add_signed(if change.subscribing { 1 } else { -1 });
            let bytes_if_live = |subscriptions| if subscriptions > 0 { entry_bytes(topic.name) } else { 0 };
            live_bytes = (live_bytes + bytes_if_live(after)).saturating_sub(bytes_if_live(before));
            // The most demanding, until the broker has the change and can tell.
            SubscriptionTable::encode(&mut bytes, topic, after, Demand::Paced, buckets);
        }
        self.add(&bytes).map(|()| self.live_bytes = live_bytes)
    }

    fn add(&mut self, entries: &[u8]) -> io::Result<()> {
        if entries.is_empty() {
            return Ok(());
        } else if !self.has_room_for(entries.len()) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let offset = self.table.end_of(self.version);
        let end = offset + entries.len();
        // Some ahead, so that most changes need no system call.
        if end > self.reserved {
            let more = end.next_multiple_of(PAGE_BYTES).min(self.table.length()) - self.reserved;
            self.file.reserve_unshared(self.reserved as u64, more as u64)?;
            self.reserved += more;
        }
        self.table.write(offset, entries);
        failpoint("subscriptions.written");
        self.table.link_in(offset, end).map_err(|_| io::ErrorKind::InvalidData)?;
        failpoint("subscriptions.linked");
        self.version += entries.len() as u64;
        self.entry_bytes += entries.len();
        Ok(())
    }

    pub fn is_bloated(&self) -> bool {
        self.entry_bytes > 2 * self.live_bytes + SLACK_BYTES
    }
}

pub(crate) fn snapshot(broker: &Broker) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (scope, name, subscriptions, demand) in broker.subscriptions() {
        SubscriptionTable::encode(&mut bytes, HashedName::new(scope, name), subscriptions as u32, demand, 0);
    }
    bytes
}
