//! The rows of one key. Its value has a row to itself, so a new deadline does not copy it.

use sha2::{Digest as _, Sha256};

use super::{
    eviction::{EvictionOrder, Policy},
    store::{damaged, kind, pack, unpack},
};
use crate::Result;

/// In the top bit of an entry's cost.
const IS_STREAM: u64 = 1 << 63;

/// Stands for a name in a row's id, since LMDB's ids are too short for names.
pub(crate) type Digest = [u8; 16];

pub(crate) fn digest(name: &[u8]) -> Digest {
    Sha256::digest(name).first_chunk().copied().unwrap_or_default()
}

/// What the followers of this key wait for.
pub(crate) fn wake_hash(db: u8, name: &[u8]) -> u64 {
    KeyId::new(db, name).wake_hash()
}

/// A key's database and the digest of its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeyId([u8; 17]);

impl KeyId {
    pub fn new(db: u8, name: &[u8]) -> Self {
        let mut key_id = [db; 17];
        key_id[1..].copy_from_slice(&digest(name));
        Self(key_id)
    }

    pub fn read(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).map_err(|_| damaged())
    }

    /// The key whose entry has this id. `None` for any other row.
    pub fn of_entry(id: &[u8]) -> Option<Self> {
        Self::read(id.strip_prefix(&[kind::KEY])?.strip_suffix(&[0])?).ok()
    }

    pub fn db(self) -> u8 {
        self.0[0]
    }

    /// The start of the digest, by which a database's keys are in order.
    pub fn place(self) -> u64 {
        self.0[1..].first_chunk().copied().map_or(0, u64::from_be_bytes)
    }

    /// Wakes the followers of this key, and hardly any other.
    pub fn wake_hash(self) -> u64 {
        self.place() ^ u64::from(self.db())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn entry_id(self) -> [u8; 19] {
        self.id(0)
    }

    pub fn value_id(self) -> [u8; 19] {
        self.id(1)
    }

    fn id(self, part: u8) -> [u8; 19] {
        let mut id = [kind::KEY; 19];
        id[1..18].copy_from_slice(&self.0);
        id[18] = part;
        id
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct KeyEntry {
    /// The last millisecond of the key's life.
    pub deadline: Option<u64>,
    /// Unique, and rises with each new deadline, so that equal deadlines fire as they were set.
    pub serial: u64,
    /// The store's count of steps when the key was last written, or read if the policy cares.
    pub touched: u64,
    pub uses: u64,
    /// What it counts for against `maxmemory`.
    pub cost: u64,
    pub is_stream: bool,
}

impl KeyEntry {
    /// The entry, and the key's name.
    pub fn read(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let ([deadline, serial, touched, uses, cost], name) = unpack(bytes)?;
        let (deadline, is_stream) = ((deadline != 0).then_some(deadline), cost & IS_STREAM != 0);
        Ok((Self { deadline, serial, touched, uses, cost: cost & !IS_STREAM, is_stream }, name))
    }

    pub fn write(&self, name: &[u8]) -> Vec<u8> {
        let cost = self.cost | if self.is_stream { IS_STREAM } else { 0 };
        pack(&[], &[self.deadline.unwrap_or(0), self.serial, self.touched, self.uses, cost], name)
    }

    pub fn has_expired(&self, now_ms: u64) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now_ms)
    }

    /// What follows the kind in the id of its row in one of the two indexes. That row holds its [`KeyId`].
    #[inline]
    pub fn place_in(&self, index: u8, policy: Policy) -> Option<[u64; 2]> {
        Some([if index == kind::BY_DEADLINE { self.deadline } else { self.worth(policy) }?, self.serial])
    }

    /// The key that is worth least goes first. `None` for one that never goes.
    fn worth(&self, policy: Policy) -> Option<u64> {
        let worth = match policy.order() {
            EvictionOrder::LastUse | EvictionOrder::LastWrite => Some(self.touched),
            EvictionOrder::Uses => Some(self.uses),
            EvictionOrder::Deadline => self.deadline,
            EvictionOrder::Random => Some(self.serial.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            EvictionOrder::Never => None,
        };
        worth.filter(|_| policy.takes_any_key() || self.deadline.is_some())
    }
}
