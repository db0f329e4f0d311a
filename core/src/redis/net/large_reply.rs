//! Decodes a large reply as its bytes come, so that it is never held twice and takes no long step.
//! One that outgrows its room is read to its end and thrown away.

use std::{
    cell::Cell,
    mem,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::lines::{line, number};
use crate::{Error, ErrorKind, Reply, Result, limits};

/// About what an allocation takes beyond its bytes.
const OVERHEAD: usize = 32;
/// Replies are dropped and written by recursion.
const DEEPEST: usize = 100;

/// What the unfinished replies of all connections hold. It counts against the room of each.
static HELD: AtomicUsize = AtomicUsize::new(0);

pub struct LargeReply {
    room: usize,
    held: usize,
    values_left: usize,
    /// The arrays that have begun, each with its full length.
    open: Vec<(Vec<Reply>, usize)>,
    /// The string that has begun, and how many bytes it lacks, with its line end.
    string: (Vec<u8>, usize),
    refusal: Option<Error>,
    pub outcome: Cell<Option<Result<Reply>>>,
}

impl LargeReply {
    pub fn new(room: usize) -> Self {
        let (open, string, refusal, outcome) = Default::default();
        Self { room, held: 0, values_left: 1, open, string, refusal, outcome }
    }

    /// Takes what it can off the front of `bytes`, and says whether it is whole. `None` if they are not RESP2.
    pub fn take_from(&mut self, bytes: &mut &[u8]) -> Option<bool> {
        while self.values_left > 0 {
            if let (string, lacking @ 1..) = &mut self.string {
                let part = bytes.split_off(..bytes.len().min(*lacking))?;
                if self.refusal.is_none() {
                    string.extend_from_slice(&part[..part.len().min(lacking.saturating_sub(2))]);
                }
                *lacking -= part.len();
                if *lacking > 0 {
                    return Some(false);
                }
                let string = mem::take(string);
                self.add(Reply::Bulk(string));
                continue;
            }
            let Some((kind, text, rest)) = line(bytes) else { return Some(false) };
            *bytes = rest;
            match (kind, text) {
                (b'$' | b'*', b"-1") => self.add(Reply::Nil),
                (b'*', b"0") => self.add(Reply::Array(Vec::new())),
                (b'$', _) => self.string = (self.allocate(number(text)?), number(text)?.checked_add(2)?),
                (b'*', _) if self.open.len() < DEEPEST => {
                    let (length, items) = (number(text)?, self.allocate(number(text)?));
                    self.values_left = (self.values_left - 1).checked_add(length)?;
                    self.open.extend(self.refusal.is_none().then_some((items, length)));
                }
                (b':', _) => self.add(Reply::Integer(str::from_utf8(text).ok()?.parse().ok()?)),
                (b'+' | b'-', _) => {
                    self.charge(text.len());
                    let text = String::from_utf8_lossy(text).into_owned();
                    self.add(if kind == b'+' { Reply::Status(text) } else { Reply::Error(text) });
                }
                _ => return None,
            }
        }
        Some(true)
    }

    fn allocate<T>(&mut self, length: usize) -> Vec<T> {
        self.charge(length.saturating_mul(size_of::<T>()));
        Vec::with_capacity(if self.refusal.is_none() { length } else { 0 })
    }

    fn charge(&mut self, bytes: usize) {
        if self.refusal.is_some() {
            return;
        }
        let (room, bytes) = (self.room, bytes.saturating_add(OVERHEAD));
        if bytes > room.saturating_sub(HELD.load(Relaxed)) {
            let text = format!(
                "the reply needs more than the {room} bytes left of the listener's memory_limit; ask for less at once"
            );
            self.refusal = Some(Error::new(ErrorKind::TooLarge, text));
        } else if self.held >> 20 != (self.held + bytes) >> 20 {
            self.refusal = limits::check_memory(bytes + (2 << 20)).err();
        }
        if self.refusal.is_some() {
            self.open.clear();
            HELD.fetch_sub(mem::take(&mut self.held), Relaxed);
        } else {
            self.held += bytes;
            HELD.fetch_add(bytes, Relaxed);
        }
    }

    fn add(&mut self, mut value: Reply) {
        self.values_left -= 1;
        while let Some((items, length)) = self.open.last_mut() {
            items.push(value);
            if items.len() < *length {
                return;
            }
            value = Reply::Array(mem::take(items));
            self.open.pop();
        }
        if self.values_left == 0 {
            self.outcome.set(Some(match (self.refusal.take(), value) {
                (Some(refusal), _) => Err(refusal),
                (None, Reply::Error(text)) => Err(Error::response(text)),
                (None, value) => Ok(value),
            }));
        }
    }
}

impl Drop for LargeReply {
    fn drop(&mut self) {
        HELD.fetch_sub(self.held, Relaxed);
    }
}
