//! The times that several parts share. Those that a user can set are in the settings.

use std::time::Duration;

/// How long a healthy server may take to answer: before another is asked, after it has been replaced, and
/// after a block's timeout, at which it looks as seldom as once a second.
pub const ANSWER_TIME: Duration = Duration::from_secs(1);
/// The pause before a command is sent again, and between a failed attempt to connect and the next.
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How often Sentinels are asked for the primary. The old one of a planned failover goes on taking writes,
/// which are lost, so this is short. A cluster that is failing over is asked twice as often.
pub const REVIEW_PERIOD: Duration = Duration::from_secs(1);
/// A search that keeps failing, for a primary or for a cluster's layout, slows down to one in so many heartbeats.
pub const MOST_HEARTBEATS_PER_REVIEW: u32 = 6;
/// How long what a cluster's node has written may take to reach the others. Redis leaves Nagle's algorithm
/// on between nodes, so a message can wait for a delayed acknowledgement, of up to 200 ms.
pub const CLUSTER_LAG: Duration = Duration::from_millis(250);
/// The background thread wakes by its own timers no more often than this.
pub const SHORTEST_TICK: Duration = Duration::from_millis(10);
/// A tick is half a heartbeat.
pub const PING_AFTER_TICKS: u32 = 2;
pub const DEAD_AFTER_TICKS: u32 = 4;
