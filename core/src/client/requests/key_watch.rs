//! Waits for a signal from the writers of an embedded bus.

use std::{error::Error as _, io, time::Duration};

use crate::{Client, Error, Result, Subscriber, broker::Signal, wait};

/// How often a process looks for itself, if the file system has no room for the files that ringing it takes.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct KeyWatch {
    /// It has no subscription. Its mailbox is how the bus wakes whoever waits.
    subscriber: Subscriber,
    signal: Signal,
    is_polling: bool,
}

impl KeyWatch {
    /// It notices each signal from now on.
    pub fn new(client: &Client, signal: Signal) -> Result<Self> {
        let subscriber = client.subscriber()?;
        let open = subscriber.open()?;
        let is_polling = match open.bus.watch_key(open.mailbox, signal, true) {
            Err(error) if is_out_of_space(&error) => true,
            outcome => outcome.map(|()| false)?,
        };
        Ok(Self { subscriber, signal, is_polling })
    }

    #[cfg_attr(not(feature = "keyspace"), expect(unused_variables))]
    pub fn of_key(client: &Client, key: &[u8]) -> Result<Self> {
        let hash = cfg_select! {
            feature = "keyspace" => crate::keyspace::wake_hash(client.options().db as u8, key),
            _ => 0,
        };
        Self::new(client, Signal::for_key(hash))
    }

    /// Whether the signal may have been given since this last said so.
    pub fn has_changed(&mut self) -> Result<bool> {
        let has_changed = self.subscriber.is_ready_at_once()?;
        while self.subscriber.buffered() > 0 {
            self.subscriber.advance();
        }
        Ok(has_changed || self.is_polling)
    }

    /// Waits until [`KeyWatch::has_changed`].
    pub async fn changed(&mut self) -> Result<()> {
        self.ready().await?;
        self.has_changed().map(drop)
    }

    /// Like [`KeyWatch::changed`], but the signal is left for that.
    pub(super) async fn ready(&mut self) -> Result<()> {
        if self.is_polling {
            return wait::sleep(POLL_INTERVAL).await;
        }
        self.subscriber.ready().await.map(drop)
    }
}

fn is_out_of_space(error: &Error) -> bool {
    let kind = error.source().and_then(|cause| cause.downcast_ref()).map(io::Error::kind);
    matches!(
        kind,
        Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge)
    )
}

impl Drop for KeyWatch {
    fn drop(&mut self) {
        if let Some(open) = self.subscriber.opened_here() {
            let _ = open.bus.watch_key(open.mailbox, self.signal, false);
        }
    }
}
