//! Remembers each node's last attempt to connect, if that failed.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::{session::is_from_server, timing::RETRY_PAUSE};
use crate::{Error, redis::node::Node, sys::Lock};

#[derive(Default)]
pub struct FailedAttempts(Lock<HashMap<Node, (Instant, Error)>>);

impl FailedAttempts {
    /// `failure` is `None` if the attempt succeeded.
    pub fn note(&self, node: &Node, failure: Option<&Error>) {
        match failure {
            Some(error) => self.0.lock().insert(node.clone(), (Instant::now(), error.clone())),
            None => self.0.lock().remove(node),
        };
    }

    pub fn time_until_next(&self, node: &Node) -> Duration {
        self.0.lock().get(node).map_or(Duration::ZERO, |(time, _)| RETRY_PAUSE.saturating_sub(time.elapsed()))
    }

    /// Whether the last attempt reached a server that would not let it in, as one with too many clients does.
    pub fn was_turned_away(&self, node: &Node) -> bool {
        self.0.lock().get(node).is_some_and(|(_, error)| is_from_server(error))
    }
}
