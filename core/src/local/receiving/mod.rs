//! A member's subscribing side: moving its records from the log into its broker.

pub(super) mod block_reader;
pub(super) mod drain;
pub(super) mod receiver;
pub(super) mod traffic;
