//! The mailboxes that stand for waits on streams. A pong in one says that its signal may have been given.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Broker, MailboxId};
use crate::Event;

/// What a write wakes: all who follow a key, or one blocked read. Its top bits are its place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Signal(pub u64);

#[cfg_attr(not(feature = "keyspace"), allow(dead_code))]
impl Signal {
    /// Between processes, signals that have the same place cannot be told apart.
    pub const PLACES: usize = 512;
    const PLACE_SHIFT: u32 = u64::BITS - Self::PLACES.ilog2();
    const IS_FOR_ONE_READ: u64 = 1 << 16;

    pub fn for_key(hash: u64) -> Self {
        Self(hash & !Self::IS_FOR_ONE_READ)
    }

    /// The reads of a process take the places in turn, so that few share one.
    pub fn for_new_read() -> Self {
        static READS: AtomicU64 = AtomicU64::new(0);
        let number = READS.fetch_add(1, Relaxed);
        let below_place = (number << 17) % (1 << Self::PLACE_SHIFT);
        Self(number << Self::PLACE_SHIFT | below_place | Self::IS_FOR_ONE_READ)
    }

    /// A read's signal, as the other members of a host bus give it.
    pub fn to_slot(self, slot: usize) -> Self {
        Self(self.0 | slot as u64)
    }

    /// `None` for a key's signal, which is for every member.
    pub fn slot(self) -> Option<usize> {
        (self.0 & Self::IS_FOR_ONE_READ != 0).then_some(usize::from(self.0 as u16))
    }

    pub fn place(self) -> usize {
        (self.0 >> Self::PLACE_SHIFT) as usize
    }
}

impl Broker {
    /// Returns whether that changed anything.
    pub fn watch_key(&mut self, id: MailboxId, signal: Signal, is_on: bool) -> bool {
        let waiter = (signal.0, id.index, id.serial);
        if is_on { self.key_waiters.insert(waiter) } else { self.key_waiters.remove(&waiter) }
    }

    /// Each as often as it has waiters.
    pub fn awaited_keys(&self) -> impl Iterator<Item = Signal> {
        self.key_waiters.iter().map(|&(signal, ..)| Signal(signal))
    }

    #[cfg(feature = "keyspace")]
    pub fn wake_for_key(&mut self, signal: Signal) {
        self.wake_for_keys(signal.0, signal.0);
    }

    pub fn wake_place(&mut self, place: usize) {
        let first = (place as u64) << Signal::PLACE_SHIFT;
        self.wake_for_keys(first, first | ((1 << Signal::PLACE_SHIFT) - 1));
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
