//! Reads a stream in order and notices its gaps, by Redis's own commands, so that it works on every kind of bus.

mod options;
mod position;
mod reader;
mod sharing;
mod stream_wait;

pub use options::{FollowOptions, Followed};
pub(super) use {
    options::{Words, words},
    position::{Extent, Position},
    reader::{Reader, Retries, may_pass},
    stream_wait::{StreamCommands, is_full},
};
