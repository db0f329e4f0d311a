//! One report of a bus, behind `stats()`, `nearcast top` and `nearcast metrics`.

mod json;
mod queries;
mod services;

#[cfg(feature = "cli")]
pub(crate) use self::json::{named, to_json};
use super::{AsyncClient, Client, Request, entry};
use crate::{Reply, Result, snapshot::Snapshot};

impl Client {
    /// The bus's processes, channels, services, streams and unheard publishes, as `nearcast top --json` prints them.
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
        services::summarize(&mut snapshot);
        if bus.embedded().is_none_or(|bus| bus.has_store()) {
            snapshot.are_streams_partial = queries::streams(self, &mut snapshot).is_none();
            #[cfg(feature = "keyspace")]
            if let Some(bus) = bus.embedded() {
                snapshot.store = crate::keyspace::store_memory(bus.keyspace());
            }
        }
        Ok(snapshot)
    }

    /// See [`queries::topics`].
    #[cfg(feature = "cli")]
    pub(crate) fn topics(&self) -> Result<Vec<crate::snapshot::Topic>> {
        queries::topics(self)
    }
}

impl Request {
    /// [`Client::stats`] as JSON text, made on a short-lived thread. Give it a queue of its own.
    pub fn stats() -> Self {
        Self::in_background(|client| Ok(Reply::Bulk(client.stats()?.to_string().into())))
    }
}

impl AsyncClient {
    /// See [`Client::stats`].
    pub async fn stats(&self) -> Result<serde_json::Value> {
        let text = entry::bytes(self.run(Request::stats()).await?)?;
        serde_json::from_slice(&text).map_err(|_| entry::unexpected())
    }
}
