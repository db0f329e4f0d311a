//! The handlers of stream commands, with the options of Redis 7.4.

pub(super) mod blocking;
pub(super) mod claim;
pub(super) mod entries;
pub(super) mod groups;
pub(super) mod info;
mod progress;
pub(super) mod read;
mod receipt;
mod words;
