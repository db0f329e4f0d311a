//! The memory that one transaction's replies take. Handlers charge it before they copy, so that a reply
//! that is too large is an error and not an abort.

use std::{cell::Cell, collections::BTreeMap};

use super::entry::KeyId;
use crate::{Error, ErrorKind, Result, sys};

/// About what one item of a [`Reply`](crate::Reply) takes beyond its bytes.
const ITEM_OVERHEAD: usize = 80;
/// The system is asked whether there is memory left after this many bytes.
const BYTES_BETWEEN_CHECKS: usize = 256 << 10;

thread_local! {
    /// It runs on from one transaction to the next, since a pipeline keeps the replies of them all.
    static UNCHECKED_BYTES: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
pub(crate) struct ReplyBudget {
    /// See [`Call::listener_room`](crate::commands::Call::listener_room).
    pub listener_room: Option<usize>,
    used: Cell<usize>,
    /// The keys whose present value is in the reply already, with the number that it has there.
    copied: BTreeMap<KeyId, usize>,
    copies: usize,
}

impl ReplyBudget {
    /// Call before adding `items` that hold `bytes` between them.
    #[inline]
    pub fn charge(&self, items: usize, bytes: usize) -> Result<()> {
        let bytes = bytes + items * ITEM_OVERHEAD;
        let (used, unchecked) = (self.used.get() + bytes, UNCHECKED_BYTES.get() + bytes);
        self.used.set(used);
        UNCHECKED_BYTES.set(unchecked.min(BYTES_BETWEEN_CHECKS));
        match self.listener_room {
            // It stays used up, so the rest of a transaction fails without doing the work again.
            Some(room) if used > room => {
                Err(too_large(&format!("the {room} bytes left of the listener's memory_limit")))
            }
            _ if unchecked >= BYTES_BETWEEN_CHECKS => self.check_process(bytes),
            _ => Ok(()),
        }
    }

    /// Whether the replies so far should reach their caller before more are made.
    pub(super) fn is_worth_handing_over(&self) -> bool {
        self.used.get() >= BYTES_BETWEEN_CHECKS
    }

    /// A reply may be copied twice more on its way to the caller.
    #[cold]
    fn check_process(&self, bytes: usize) -> Result<()> {
        if sys::has_memory_for(2 * self.used.get() + bytes) {
            UNCHECKED_BYTES.set(0);
            return Ok(());
        }
        if self.listener_room.is_none() {
            self.used.set(0);
        }
        Err(too_large("this process's memory allows (ulimit -v, ulimit -d)"))
    }

    /// The number of the key's value in this reply, and whether this is its first use.
    pub(super) fn number_of(&mut self, key: KeyId) -> (usize, bool) {
        let number = *self.copied.entry(key).or_insert(self.copies);
        let is_first = number == self.copies;
        self.copies += usize::from(is_first);
        (number, is_first)
    }

    pub(super) fn note_write(&mut self, key: KeyId) {
        self.copied.remove(&key);
    }

    /// Call when later replies cannot refer to the earlier ones, which are dropped or go their own way.
    pub fn forget_values(&mut self) {
        self.copied.clear();
    }
}

#[cold]
fn too_large(limit: &str) -> Error {
    Error::new(ErrorKind::TooLarge, format!("the reply needs more than {limit}; ask for less at once"))
}
