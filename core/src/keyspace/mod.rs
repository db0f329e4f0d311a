//! Expiring string keys that announce their changes, for the embedded buses.
//!
//! A bus lends a [`Store`], which one caller has at a time, and a [`Stage`] to announce on. A
//! command changes [`Keys`] and files its events in an outbox in one transaction. Whoever has the
//! store publishes the outbox, oldest first, so events keep the order of the writes and outlive a
//! writer that is killed.
//!
//! An *alarm* says when the next expiry is due. Each process that listens for key events sleeps
//! until then, and the first to get the store fires it.

mod call;
mod entry;
mod eviction;
mod flags;
mod interest;
mod keys;
mod lmdb;
mod outbox;
mod state;
mod store;
mod turn;

use std::{
    sync::atomic::AtomicU64,
    time::{SystemTime, UNIX_EPOCH},
};

pub(crate) use call::{Call, Timekeeper};
pub(crate) use eviction::Policy;
pub(crate) use flags::Flags;
pub(crate) use interest::Interest;
pub(crate) use keys::{Key, Keys};
pub(crate) use lmdb::Lmdb;
pub(crate) use state::Settings;
pub(crate) use store::{HeapStore, Store, Table};
pub(crate) use turn::Turn;

use crate::{Publication, Result, Step};

/// A bus that keeps its own keys.
pub(crate) trait Host {
    /// Calls `visit` with the store, unless someone else has it.
    fn visit(&self, visit: &mut dyn FnMut(&mut Turn<'_>) -> Result<()>) -> Result<()>;
}

/// What all users of one store share outside it. Only the one who has the store writes here.
pub(crate) trait Stage {
    /// When a [`Timekeeper`] has work next, by [`now_ms`], or zero.
    fn alarm(&self) -> &AtomicU64;

    /// Has the timekeepers read the alarm again by `time_ms`.
    fn wake_timekeepers_by(&self, time_ms: u64) -> Result<()>;

    /// The number of the last event that was published.
    fn published(&self) -> &AtomicU64;

    /// Since when, by [`now_ms`], the oldest listener for key events has listened.
    fn audience_since(&self) -> Result<Option<u64>>;

    /// Publishes event `number`. If its last publisher died in the act, no one gets it twice.
    fn announce(&self, number: u64, publication: Publication<'_>) -> Result<Step<u64>>;
}

/// Deadlines go by the wall clock, as in Redis.
pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}
