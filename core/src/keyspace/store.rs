//! The little that keys need from a store: an ordered map of bytes.

use std::{
    collections::BTreeMap,
    ops::{Bound, Deref},
};

use foldhash::HashMap;

use crate::{Error, ErrorKind, Result, stream_id::StreamId};

pub(crate) trait Store {
    /// Runs `work` as one transaction, which is undone if it fails. It may be run again, if the store had to grow
    /// or was taken over.
    fn transact(&mut self, work: &mut dyn FnMut(&mut dyn Table) -> Result<()>) -> Result<()>;

    /// Tells it whether rows that have been removed are still to be deleted.
    fn note_removal(&mut self, _is_under_way: bool) {}

    /// Whether another process has taken the store over, so that what this turn saw may be out of date.
    fn is_taken(&self) -> bool {
        false
    }

    /// Where the journal ended after this turn's last transaction, if the store is durable.
    fn journal_end(&self) -> Option<JournalEnd> {
        None
    }

    /// The size of its files, if it has any.
    fn file_bytes(&self) -> Option<u64> {
        None
    }
}

/// A place in the journal of a durable store.
#[derive(Clone, Copy)]
pub(crate) struct JournalEnd {
    /// A random number that changes whenever the store is loaded. Positions of two loads cannot be compared.
    pub load: u64,
    /// It rises by the length of each record.
    pub position: u64,
}

/// A row's id and its contents.
pub(crate) type Row<'a> = (&'a [u8], &'a [u8]);

pub(crate) trait Table {
    fn get(&self, id: &[u8]) -> Result<Option<&[u8]>>;

    fn put(&mut self, id: &[u8], contents: &[u8]) -> Result<()>;

    /// [`Table::put`] for an id that is above all others.
    fn append(&mut self, id: &[u8], contents: &[u8]) -> Result<()> {
        self.put(id, contents)
    }

    fn delete(&mut self, id: &[u8]) -> Result<()>;

    /// Visits the rows from the id `from` on, in order, while `visit` returns true.
    fn scan<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()>;

    /// Like [`Table::scan`], from `from` down.
    fn scan_back<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()>;

    /// Deletes the rows from the id `from` on, while `goes` returns true.
    fn delete_while(&mut self, from: &[u8], goes: &mut dyn FnMut(Row<'_>) -> bool) -> Result<()>;

    /// Checks that `bytes` more would still leave the room that deleting takes.
    fn reserve(&mut self, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// The size of the file system that it is on.
    fn file_system_bytes(&self) -> u64 {
        u64::MAX
    }
}

impl dyn Table + '_ {
    /// The first row from the id `from` on, if it starts with the same byte.
    pub(super) fn first(&self, from: &[u8]) -> Result<Option<Row<'_>>> {
        let mut found = None;
        self.scan(from, &mut |row| found.replace(row).is_some())?;
        Ok(found.filter(|(id, _)| id.first() == from.first()))
    }
}

/// The first byte of a row's id. Rows that most writes touch are neighbours.
pub(super) mod kind {
    pub const STATE: u8 = 0;
    pub const EVENT: u8 = 1;
    pub const BY_DEADLINE: u8 = 2;
    pub const KEY: u8 = 3;
    pub const BY_WORTH: u8 = 4;
    pub const STREAM: u8 = 5;
}

/// What follows a stream's number in a row's id. Entries come last, so that adding one appends.
pub(super) mod part {
    pub const GROUP: u8 = 0;
    pub const OF_GROUP: u8 = 1;
    pub const ENTRY: u8 = 2;
}

pub(super) const REGIONS: usize = 12;

/// Rows that one command uses in turn tend to be in different regions. Any answer is correct.
#[inline]
pub(super) fn region(id: &[u8]) -> usize {
    let byte = |at| usize::from(id.get(at).copied().unwrap_or(0));
    match id.first() {
        // After the stream's number comes a part, and after a group's number another.
        Some(&kind::STREAM) if byte(9) == usize::from(part::OF_GROUP) => 9 + byte(18) % 3,
        Some(&kind::STREAM) => 5 + byte(9) % 4,
        _ => byte(0) % 5,
    }
}

/// A row's id, or the start of many, built with no allocation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RowId {
    bytes: [u8; 56],
    length: usize,
}

impl RowId {
    pub fn new(kind: u8) -> Self {
        Self { bytes: [kind; 56], length: 1 }
    }

    fn copy_of(id: &[u8]) -> Self {
        Self { length: 0, ..Self::new(0) }.then(id)
    }

    #[inline]
    pub fn then(mut self, more: &[u8]) -> Self {
        self.bytes[self.length..][..more.len()].copy_from_slice(more);
        self.length += more.len();
        self
    }

    #[inline]
    pub fn with_id(self, id: StreamId) -> Self {
        self.then(&id.0.to_be_bytes())
    }
}

impl Deref for RowId {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// Numbers as bytes that sort as the numbers do, between a head and a tail.
#[inline]
pub(super) fn pack(head: &[u8], numbers: &[u64], tail: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(head.len() + size_of_val(numbers) + tail.len());
    bytes.extend_from_slice(head);
    numbers.iter().for_each(|number| bytes.extend_from_slice(&number.to_be_bytes()));
    bytes.extend_from_slice(tail);
    bytes
}

/// The numbers that `bytes` starts with, and the rest.
#[inline]
pub(super) fn unpack<const N: usize>(bytes: &[u8]) -> Result<([u64; N], &[u8])> {
    let words: &[[u8; 8]; N] = bytes.as_chunks().0.first_chunk().ok_or_else(damaged)?;
    let mut numbers = [0; N];
    numbers.iter_mut().zip(words).for_each(|(number, &word)| *number = u64::from_be_bytes(word));
    Ok((numbers, &bytes[8 * N..]))
}

pub(super) fn damaged() -> Error {
    Error::new(ErrorKind::Format, "the key store is damaged")
}

pub(super) fn wrong_type() -> Error {
    Error::response("WRONGTYPE Operation against a key holding the wrong kind of value")
}

/// The store of `memory://`.
#[derive(Default)]
pub(crate) struct HeapStore {
    rows: BTreeMap<Box<[u8]>, Box<[u8]>>,
    /// What the rows that this transaction has changed held before it.
    replaced: HashMap<RowId, Option<Box<[u8]>>>,
}

impl HeapStore {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl Store for HeapStore {
    fn transact(&mut self, work: &mut dyn FnMut(&mut dyn Table) -> Result<()>) -> Result<()> {
        let outcome = work(self);
        for (id, old) in self.replaced.drain().filter(|_| outcome.is_err()) {
            match old {
                Some(contents) => self.rows.insert((*id).into(), contents),
                None => self.rows.remove(&*id),
            };
        }
        self.replaced.shrink_to(64);
        outcome
    }
}

impl Table for HeapStore {
    fn get(&self, id: &[u8]) -> Result<Option<&[u8]>> {
        Ok(self.rows.get(id).map(|contents| &**contents))
    }

    fn put(&mut self, id: &[u8], contents: &[u8]) -> Result<()> {
        self.replaced.entry(RowId::copy_of(id)).or_insert(self.rows.insert(id.into(), contents.into()));
        Ok(())
    }

    fn delete(&mut self, id: &[u8]) -> Result<()> {
        self.replaced.entry(RowId::copy_of(id)).or_insert(self.rows.remove(id));
        Ok(())
    }

    fn scan<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()> {
        let mut rows = self.rows.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        rows.all(|(id, contents)| visit((id, contents)));
        Ok(())
    }

    fn scan_back<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()> {
        let rows = self.rows.range::<[u8], _>((Bound::Unbounded, Bound::Included(from)));
        rows.rev().all(|(id, contents)| visit((id, contents)));
        Ok(())
    }

    fn delete_while(&mut self, from: &[u8], goes: &mut dyn FnMut(Row<'_>) -> bool) -> Result<()> {
        let mut going: Vec<Box<[u8]>> = Vec::new();
        self.scan(from, &mut |row| goes(row).then(|| going.push(row.0.into())).is_some())?;
        going.iter().try_for_each(|id| self.delete(id))
    }
}
