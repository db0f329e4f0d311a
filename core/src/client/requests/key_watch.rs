//! Waits for streams of an embedded bus to change.

use crate::{Client, Result, Subscriber};

pub(crate) struct KeyWatch {
    /// It has no subscription. Its mailbox is how the bus wakes whoever waits.
    subscriber: Subscriber,
    hashes: Vec<u64>,
}

impl KeyWatch {
    /// It notices each change from now on. The keys are given by their wake hashes.
    pub fn new(client: &Client, hashes: Vec<u64>) -> Result<Self> {
        let watch = Self { subscriber: client.subscriber()?, hashes };
        let open = watch.subscriber.open()?;
        open.bus.watch_keys(open.mailbox, &watch.hashes, true).map(|()| watch)
    }

    #[cfg_attr(not(feature = "keyspace"), expect(unused_variables))]
    pub fn of_key(client: &Client, key: &[u8]) -> Result<Self> {
        let hashes = cfg_select! {
            feature = "keyspace" => vec![crate::keyspace::wake_hash(client.options().db as u8, key)],
            _ => Vec::new(),
        };
        Self::new(client, hashes)
    }

    /// Whether a key may have changed since this last said so.
    pub fn has_changed(&mut self) -> Result<bool> {
        let has_changed = self.subscriber.is_ready_at_once()?;
        while self.subscriber.buffered() > 0 {
            self.subscriber.advance();
        }
        Ok(has_changed)
    }

    /// Waits until [`KeyWatch::has_changed`].
    pub async fn changed(&mut self) -> Result<()> {
        self.subscriber.ready().await?;
        self.has_changed().map(drop)
    }
}

impl Drop for KeyWatch {
    fn drop(&mut self) {
        if let Some(open) = self.subscriber.opened_here() {
            let _ = open.bus.watch_keys(open.mailbox, &self.hashes, false);
        }
    }
}
