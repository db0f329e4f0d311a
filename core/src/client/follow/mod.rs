//! Subscribes to a stream, by Redis's own commands, so that it works on every kind of bus.

mod follower;
mod member;
mod options;
mod plan;
mod position;

pub use follower::{FollowDriver, FollowStream, Follower, Goal};
pub use options::{FollowOptions, Followed};
