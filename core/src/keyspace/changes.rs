//! What a transaction did to the rows, as bytes that can do it again.
//!
//! A change is its kind, two lengths, a row's id, and the row's contents or the last id of a range. Each sets
//! rows whatever they held, so changes may be applied to rows that already show some of them.

use super::{
    side_rows::WAITING,
    store::{Row, Table, damaged},
};
use crate::{Error, ErrorKind, Result};

const PUT: u8 = 1;
const DELETE: u8 = 2;
const DELETE_THROUGH: u8 = 3;
/// Kinds from this one on are for later releases' notes. They change no row, and end with the next snapshot.
const FIRST_NOTE: u8 = 0x80;

/// The refusal of a store that has `what`.
pub(crate) fn too_new(what: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::Format, format!("the key store has {what}, which needs a later nearcast"))
}

fn add(changes: &mut Vec<u8>, kind: u8, id: &[u8], more: &[u8]) {
    // Blocked reads do not outlast their processes.
    if id.starts_with(&WAITING) {
        return;
    }
    changes.push(kind);
    changes.extend_from_slice(&(id.len() as u16).to_le_bytes());
    changes.extend_from_slice(&(more.len() as u32).to_le_bytes());
    changes.extend_from_slice(id);
    changes.extend_from_slice(more);
}

pub(super) fn add_row(changes: &mut Vec<u8>, (id, contents): Row<'_>) {
    add(changes, PUT, id, contents);
}

pub(crate) fn apply(mut changes: &[u8], table: &mut dyn Table) -> Result<()> {
    while let Some((&[kind, a, b, c, d, e, f], rest)) = changes.split_first_chunk() {
        let (id, rest) = rest.split_at_checked(u16::from_le_bytes([a, b]).into()).ok_or_else(damaged)?;
        let more;
        (more, changes) =
            rest.split_at_checked(u32::from_le_bytes([c, d, e, f]) as usize).ok_or_else(damaged)?;
        match kind {
            PUT => table.put(id, more),
            DELETE => table.delete(id),
            DELETE_THROUGH => table.delete_while(id, &mut |(id, _)| id <= more),
            FIRST_NOTE.. => Ok(()),
            _ => Err(too_new(format_args!("a change of kind {kind}"))),
        }?;
    }
    if changes.is_empty() { Ok(()) } else { Err(damaged()) }
}

/// A table that notes what is done to it.
pub(crate) struct RecordingTable<'a> {
    table: &'a mut dyn Table,
    pub changes: Vec<u8>,
    /// Whether the transaction asked for room, as one that only deletes does not.
    pub has_grown: bool,
}

impl<'a> RecordingTable<'a> {
    pub fn new(table: &'a mut dyn Table) -> Self {
        Self { table, changes: Vec::new(), has_grown: false }
    }
}

impl Table for RecordingTable<'_> {
    fn get(&self, id: &[u8]) -> Result<Option<&[u8]>> {
        self.table.get(id)
    }

    fn put(&mut self, id: &[u8], contents: &[u8]) -> Result<()> {
        add(&mut self.changes, PUT, id, contents);
        self.table.put(id, contents)
    }

    fn delete(&mut self, id: &[u8]) -> Result<()> {
        add(&mut self.changes, DELETE, id, &[]);
        self.table.delete(id)
    }

    fn scan<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()> {
        self.table.scan(from, visit)
    }

    fn scan_back<'a>(&'a self, from: &[u8], visit: &mut dyn FnMut(Row<'a>) -> bool) -> Result<()> {
        self.table.scan_back(from, visit)
    }

    fn delete_while(&mut self, from: &[u8], goes: &mut dyn FnMut(Row<'_>) -> bool) -> Result<()> {
        let mut last = Vec::new();
        self.table.delete_while(from, &mut |row| goes(row).then(|| row.0.clone_into(&mut last)).is_some())?;
        if !last.is_empty() {
            add(&mut self.changes, DELETE_THROUGH, from, &last);
        }
        Ok(())
    }

    /// The changes become a row too.
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.has_grown = true;
        self.table.reserve(2 * bytes + self.changes.len())
    }

    fn file_system_bytes(&self) -> u64 {
        self.table.file_system_bytes()
    }
}
