//! The key store's file and its journal, and waking the reads that are blocked on it.
//! `docs/keyspace.md` explains the whole.

#[cfg(feature = "keyspace")]
pub(super) mod drafts;
#[cfg(feature = "keyspace")]
pub(super) mod file;
#[cfg(feature = "keyspace")]
pub(super) mod journal;
#[cfg(feature = "keyspace")]
mod load;
#[cfg(feature = "keyspace")]
mod names;
#[cfg(feature = "keyspace")]
pub(super) mod shared_file;
#[cfg(feature = "keyspace")]
pub(super) mod space;
#[cfg(feature = "keyspace")]
pub(super) mod state;
#[cfg(feature = "keyspace")]
pub(super) mod turn;
pub(super) mod watch;
#[cfg(feature = "keyspace")]
mod words;
