//! The handlers of stream commands.

pub(super) mod blocking;
pub(super) mod claim;
pub(super) mod deletion;
pub(super) mod entries;
pub(super) mod groups;
pub(super) mod info;
mod progress;
pub(super) mod read;
mod receipt;
mod words;
