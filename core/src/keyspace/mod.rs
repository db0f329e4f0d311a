//! Strings and streams that expire and announce their changes, for the embedded buses.
//!
//! A bus lends a [`Store`], which one caller has at a time, and a [`KeyEventSink`] to announce on. A
//! command changes [`Keys`] and files its events in an outbox in one transaction. Whoever has the
//! store publishes the outbox, oldest first, so events keep the order of the writes and outlive a
//! writer that is killed.
//!
//! An *alarm* says when the next expiry is due. Each process that listens for key events sleeps
//! until then, and the first to get the store fires it.

mod call;
pub(crate) mod changes;
mod contention;
mod entry;
mod eviction;
mod flags;
mod group;
mod header;
mod interest;
pub(crate) mod journal_rows;
mod keys;
mod lmdb;
mod locked_store;
mod moving;
mod outbox;
pub(crate) mod progress;
mod removal;
mod reply_budget;
mod room;
#[cfg(feature = "scripts")]
mod scripts;
mod side_rows;
mod store;
mod stream;
mod stream_state;
mod sweeper;
mod trimming;
mod turns;
mod waiters;

pub(crate) use call::{ExpiryTimer, KeyCall, store_memory, wait_for_store};
pub(crate) use contention::Contention;
pub(crate) use entry::{Digest, digest, wake_hash};
pub(crate) use eviction::Policy;
pub(crate) use flags::Flags;
pub(crate) use group::{Consumer, Group, PendingEntry};
pub(crate) use header::KeyspaceSettings;
pub(crate) use interest::KeyEventInterest;
pub(crate) use keys::{Key, Keys};
pub(crate) use lmdb::{Lmdb, LmdbSnapshot};
pub(crate) use locked_store::{KeyspaceOwner, LockedStore, is_refusal};
pub(crate) use outbox::KeyEventSink;
pub(crate) use reply_budget::ReplyBudget;
pub(crate) use store::{HeapStore, JournalEnd, Store, Table};
pub(crate) use stream::Stream;
pub(crate) use stream_state::StreamState;
pub(crate) use sweeper::{start_sweeper, sweep};
pub(crate) use turns::{TurnWords, take_turn};
pub(crate) use waiters::{Waiter, WaiterCursor};
