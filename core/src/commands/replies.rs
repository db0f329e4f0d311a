//! Copies values, names and entries out of the store, within the reply's budget.

use super::reply_part::{LARGE_STRING, ReplyPart};
use crate::{
    Reply, Result,
    keyspace::{Key, Keys, ReplyBudget},
    packed::Fields,
    stream_id::StreamId,
};

/// About what RESP adds to each item.
const FRAMING: usize = 8;
/// An encoded list is kept in pieces of about this size, so it is never moved and is freed as it is sent.
const PIECE_BYTES: usize = 64 << 10;

/// Fails if the key holds a stream.
pub(super) fn value_reply(keys: &mut Keys<'_>, key: &Key<'_>) -> Result<Reply> {
    let Some(value) = keys.value(key)? else { return Ok(Reply::Nil) };
    if keys.budget.listener_room.is_none() || value.len() < LARGE_STRING {
        return keys.budget.charge(1, value.len()).map(|()| Reply::Bulk(value.to_vec()));
    }
    let (number, is_first) = keys.number_value(key);
    let value = if is_first { keys.value(key)? } else { None };
    keys.budget.charge(5, value.map_or(0, <[u8]>::len))?;
    Ok(ReplyPart::Shared { number, bytes: value.map(<[u8]>::to_vec) }.into_reply())
}

/// An entry that has been deleted has no fields.
pub(super) fn entry_reply(budget: &ReplyBudget, id: StreamId, fields: Option<Fields<'_>>) -> Result<Reply> {
    let (count, bytes) = fields.map_or((0, 0), |fields| (fields.iter().count(), fields.0.len()));
    budget.charge(3 + count, bytes)?;
    let words = fields.map_or(Reply::Nil, |fields| {
        let mut words = Vec::with_capacity(count);
        words.extend(fields.iter().map(|word| Reply::Bulk(word.to_vec())));
        Reply::Array(words)
    });
    Ok(Reply::Array(vec![Reply::Bulk(id.text()), words]))
}

/// An array that may grow very long. For the listener it is built in RESP, which takes a tenth of the memory.
pub(super) struct ListReply<'a> {
    pub budget: &'a ReplyBudget,
    pub count: usize,
    /// The items, or the finished pieces of RESP.
    items: Vec<Reply>,
    piece: Vec<u8>,
}

impl<'a> ListReply<'a> {
    pub fn new(budget: &'a ReplyBudget) -> Self {
        Self { budget, count: 0, items: Vec::new(), piece: Vec::new() }
    }

    pub fn add_name(&mut self, name: &[u8]) -> Result<()> {
        if self.budget.listener_room.is_some() {
            self.make_room(name.len() + FRAMING)?;
            self.put_string(name);
        } else {
            self.budget.charge(1, name.len())?;
            self.items.push(Reply::Bulk(name.to_vec()));
        }
        self.count += 1;
        Ok(())
    }

    pub fn add_entry(&mut self, id: StreamId, fields: Fields<'_>) -> Result<()> {
        if self.budget.listener_room.is_some() {
            let words = fields.iter().count();
            id.with_text(|id| {
                self.make_room(id.len() + fields.0.len() + (3 + words) * FRAMING)?;
                self.put_header(b'*', 2);
                self.put_string(id);
                Result::<()>::Ok(())
            })?;
            self.put_header(b'*', words);
            fields.iter().for_each(|word| self.put_string(word));
        } else {
            self.items.push(entry_reply(self.budget, id, Some(fields))?);
        }
        self.count += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Reply {
        if self.piece.is_empty() {
            return Reply::Array(self.items);
        }
        self.end_piece();
        ReplyPart::Encoded { count: self.count, pieces: self.items }.into_reply()
    }

    fn make_room(&mut self, bytes: usize) -> Result<()> {
        // The first item also pays for the stand-in.
        self.budget.charge(if self.count == 0 { 5 } else { 0 }, bytes)?;
        if !self.piece.is_empty() && self.piece.len() + bytes > PIECE_BYTES {
            self.end_piece();
        }
        self.piece.reserve(bytes);
        Ok(())
    }

    fn end_piece(&mut self) {
        self.piece.shrink_to_fit();
        self.items.push(Reply::Bulk(std::mem::take(&mut self.piece)));
    }

    fn put_header(&mut self, kind: u8, length: usize) {
        self.piece.push(kind);
        self.piece.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.piece.extend_from_slice(b"\r\n");
    }

    fn put_string(&mut self, bytes: &[u8]) {
        self.put_header(b'$', bytes.len());
        self.piece.extend_from_slice(bytes);
        self.piece.extend_from_slice(b"\r\n");
    }
}

/// For a reply that the bus has built already, so that a transaction cannot keep very many of them.
pub(super) fn charge_for(budget: &ReplyBudget, reply: &Reply) -> Result<()> {
    match reply {
        Reply::Array(items) => items.iter().try_for_each(|item| charge_for(budget, item)),
        Reply::Bulk(bytes) => budget.charge(1, bytes.len()),
        _ => budget.charge(1, 0),
    }
}
