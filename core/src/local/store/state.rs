//! What one process keeps for the keys of a host bus.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::file::KeyFile;
use crate::{
    keyspace::{Contention, KeyEventInterest},
    local::members::member::Member,
    sys::Lock,
};

#[derive(Default)]
pub(crate) struct LocalKeys {
    /// The file, once it has been needed, and when the arena was last found in place.
    pub file: Lock<(Option<KeyFile>, u64)>,
    pub interest: KeyEventInterest,
    pub contention: Contention,
    pub is_durable: AtomicBool,
}

impl LocalKeys {
    pub fn has_its_descriptors(&self) -> bool {
        // The lock is taken only by a helper, which is about to end.
        self.file.try_lock().is_none_or(|file| file.0.as_ref().is_none_or(KeyFile::has_its_descriptors))
    }

    /// Tells the bus since when `member` has listened for key events.
    pub fn declare(&self, member: &Member) {
        self.interest.with_since(|since| {
            member.log().member(member.slot).hears_keys_since.store(since.unwrap_or(0), SeqCst);
        });
    }

    /// The alarm, or zero if it is nothing to this process.
    pub fn alarm(&self, member: &Member) -> u64 {
        self.interest.since().map_or(0, |_| member.log().memory.header().keys.alarm.load(SeqCst))
    }
}
