//! One report of a bus, behind `stats()`, `nearcast top` and `nearcast metrics`.

mod json;
mod queries;

use std::{
    sync::mpsc::{self, Receiver, TryRecvError},
    time::Duration,
};

#[cfg(feature = "cli")]
pub(crate) use self::json::{named, to_json};
use super::Client;
use crate::{Error, ErrorKind, Result, Step, snapshot::Snapshot, sys::Thread};

const LOOK_AGAIN: Duration = Duration::from_millis(2);

impl Client {
    /// The bus's processes, channels, streams and unheard publishes, as `nearcast top --json` prints them.
    ///
    /// It blocks for a second if a process is paused. Rates cover the time since the last call, so the first has none.
    pub fn stats(&self) -> Result<serde_json::Value> {
        self.snapshot().map(|snapshot| json::to_json(&self.address(), &snapshot))
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        let bus = self.bus()?;
        let mut snapshot = match bus.snapshot() {
            Some(snapshot) => snapshot?,
            None => Snapshot { topics: queries::topics(self)?, ..Snapshot::default() },
        };
        if bus.embedded().is_none_or(|bus| bus.has_keys()) {
            snapshot.are_streams_partial = queries::streams(self, &mut snapshot.streams).is_none();
        }
        Ok(snapshot)
    }

    /// See [`queries::topics`].
    #[cfg(feature = "cli")]
    pub(crate) fn topics(&self) -> Result<Vec<crate::snapshot::Topic>> {
        queries::topics(self)
    }
}

/// [`Client::stats`] on a thread of its own, for a caller that must not block.
#[derive(Default)]
pub(super) struct BackgroundStats(Option<Receiver<Result<serde_json::Value>>>);

impl BackgroundStats {
    pub fn attempt(&mut self, client: &Client) -> Result<Step<serde_json::Value>> {
        let receiver = match &mut self.0 {
            Some(receiver) => receiver,
            none => {
                let (client, (sender, receiver)) = (client.clone(), mpsc::channel());
                Thread::spawn("nearcast-stats", move || {
                    let stats = client.stats();
                    // The caller may close every descriptor once it has the answer.
                    drop(client);
                    let _ = sender.send(stats);
                })?;
                none.insert(receiver)
            }
        };
        match receiver.try_recv() {
            Ok(stats) => stats.map(Step::Done),
            Err(TryRecvError::Empty) => Ok(Step::Wait(LOOK_AGAIN)),
            Err(TryRecvError::Disconnected) => {
                Err(Error::new(ErrorKind::Closed, "the report was not finished"))
            }
        }
    }
}
