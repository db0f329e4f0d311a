//! The key store's file, and waking the reads that are blocked on it.

#[cfg(feature = "keyspace")]
pub(super) mod file;
#[cfg(feature = "keyspace")]
pub(super) mod names;
#[cfg(feature = "keyspace")]
pub(super) mod state;
pub(super) mod watch;
