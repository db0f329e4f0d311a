//! Subscribes to a stream, by Redis's own commands, so that it works on every kind of bus.

mod follower;
mod member;
mod options;
mod position;
mod reader;
mod sharing;
mod stream_wait;

pub use follower::{FollowStream, Follower};
pub use options::{FollowOptions, Followed};
