//! The calls that wait for long. Each is an `async fn` over requests, which any driver can run.

mod entries;
mod follow;
mod follower;
mod jobs;
pub(crate) mod services;
mod subscriber_wait;

pub use entries::Entries;
pub use follow::{FollowOptions, Followed};
pub use follower::{FollowStream, Follower, FollowerHandle};
pub use jobs::{AsyncJob, Job, JobOptions};
#[cfg(feature = "stats")]
pub(super) use jobs::{dead_letters_of, is_absent, pending_entries, returned_and_due_command};
