//! The calls that wait for long. Each is an `async fn` over requests, which any driver can run.

mod follow;
mod subscriber_wait;

pub use follow::{FollowOptions, FollowStream, Followed, Follower};
