//! A subscriber's last exchange with a cluster's node that has been replaced.
//!
//! A node gives a message to its own subscribers before it passes it on. A subscriber that went straight to
//! another node could hear that message again. So it first waits for the old node to answer one more command,
//! and for what that has written to arrive.

use std::{ops::ControlFlow, time::Instant};

use super::subscriptions::NodeCommand;
use crate::redis::net::{ANSWER_TIME, CLUSTER_LAG, ServerConnection};

/// Leaving a channel needs no right that subscribing does not, and its reply names it.
const MARKER: &str = "nearcast-departure";

pub struct Departure {
    connection: ServerConnection<NodeCommand>,
    pub deadline: Instant,
}

impl Departure {
    pub fn begin(mut connection: ServerConnection<NodeCommand>) -> Self {
        connection.push(&["UNSUBSCRIBE", MARKER], None);
        Self { connection, deadline: Instant::now() + ANSWER_TIME }
    }

    /// Throws away the messages that come meanwhile, which the gap report covers.
    pub fn is_over(&mut self) -> bool {
        let mut has_answered = false;
        let outcome = self.connection.flush().and_then(|()| {
            self.connection.receive(|connection| {
                connection.each_frame(|frame, _, _| {
                    has_answered |= frame.strings().eq([&b"unsubscribe"[..], MARKER.as_bytes()]);
                    Ok(ControlFlow::Continue(()))
                })
            })
        });
        if has_answered {
            self.deadline = Instant::now() + CLUSTER_LAG;
        }
        outcome.is_err() || self.deadline <= Instant::now()
    }
}
