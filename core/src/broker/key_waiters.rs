//! The mailboxes that stand for blocked reads of streams. A pong in one says that its stream may have changed.

use super::{Broker, MailboxId};
use crate::Event;

impl Broker {
    /// Returns whether that changed anything.
    pub fn watch_key(&mut self, id: MailboxId, signal: u64, is_on: bool) -> bool {
        let waiter = (signal, id.index, id.serial);
        if is_on { self.key_waiters.insert(waiter) } else { self.key_waiters.remove(&waiter) }
    }

    /// Each as often as it has waiters.
    pub fn awaited_keys(&self) -> impl Iterator<Item = u64> {
        self.key_waiters.iter().map(|&(signal, ..)| signal)
    }

    pub fn wake_for_key(&mut self, signal: u64) {
        self.wake_for_keys(signal, signal);
    }

    pub fn wake_for_all_keys(&mut self) {
        self.wake_for_keys(0, u64::MAX);
    }

    fn wake_for_keys(&mut self, first: u64, last: u64) {
        let waiters = self.key_waiters.range((first, 0, 0)..=(last, u32::MAX, u64::MAX));
        for id in waiters.map(|&(_, index, serial)| MailboxId { index, serial }).collect::<Vec<_>>() {
            if !self.is_readable(id) {
                self.notify(id, Event::Pong(&[]));
            }
        }
    }
}
