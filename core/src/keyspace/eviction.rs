//! `maxmemory-policy`: which key goes first when there is no room.

use super::entry::Entry;

/// An index into [`Policy::ALL`].
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Policy(usize);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    LastUse,
    LastWrite,
    Uses,
    Deadline,
    Random,
    Never,
}

impl Policy {
    /// In Redis's order, with whether keys that have no deadline may go too.
    const ALL: [(&str, Order, bool); 10] = [
        ("volatile-lru", Order::LastUse, false),
        ("volatile-lfu", Order::Uses, false),
        ("volatile-random", Order::Random, false),
        ("volatile-ttl", Order::Deadline, false),
        ("volatile-lrm", Order::LastWrite, false),
        ("allkeys-lru", Order::LastUse, true),
        ("allkeys-lfu", Order::Uses, true),
        ("allkeys-random", Order::Random, true),
        ("allkeys-lrm", Order::LastWrite, true),
        ("noeviction", Order::Never, false),
    ];
    pub(super) const NO_EVICTION: Self = Self(Self::ALL.len() - 1);

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::ALL.len()).map(Self)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self.0].0
    }

    pub(super) fn number(self) -> u64 {
        self.0 as u64
    }

    pub(super) fn order(self) -> Order {
        Self::ALL[self.0].1
    }

    /// The key that is worth least goes first. `None` for one that never goes.
    pub(super) fn worth(self, entry: &Entry) -> Option<u64> {
        let (_, order, takes_any) = Self::ALL[self.0];
        let worth = match order {
            Order::LastUse | Order::LastWrite => Some(entry.touched),
            Order::Uses => Some(entry.uses),
            Order::Deadline => entry.deadline,
            Order::Random => Some(entry.serial.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            Order::Never => None,
        };
        worth.filter(|_| takes_any || entry.deadline.is_some())
    }
}
