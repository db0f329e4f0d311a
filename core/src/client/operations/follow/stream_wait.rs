//! The commands that read one stream without a group, and the waits for it to change.

use std::time::Duration;

use super::{
    options::{Words, words},
    position::{Batch, Extent},
    sharing::{ReadName, share},
};
use crate::{
    AsyncClient, Error, Request, Result,
    client::{
        entry::{only_stream, packed_entries, pair},
        requests::KeyWatch,
    },
    stream_id::StreamId,
};

/// A server ends no blocked read when the stream is made again with lower ids, so an idle follower looks this often.
const IDLE_LOOK: Duration = Duration::from_secs(2);

pub(crate) fn is_full(error: &Error) -> bool {
    error.message().trim_start_matches("EXECABORT Transaction discarded because of: ").starts_with("OOM")
}

#[derive(Clone)]
pub(crate) struct StreamCommands {
    pub client: AsyncClient,
    pub key: Vec<u8>,
}

impl StreamCommands {
    pub fn description_command(&self) -> Words {
        words!["XINFO", "STREAM", self.key]
    }

    pub async fn describe(&self) -> Result<Extent> {
        Extent::read(self.client.run(self.description_command().into()).await)
    }

    pub async fn read(&self, after: StreamId, count: usize) -> Result<Batch> {
        let read = words!["XREAD", "COUNT", count.to_string(), "STREAMS", self.key, after.text()];
        let both = Request::transaction(vec![read.clone(), self.description_command()]).packing_entries();
        let [entries, stream] = match self.client.run(both).await {
            Err(error) if is_full(&error) => return self.read_from_full(read).await,
            replies => pair(replies?)?,
        };
        Ok(Batch { entries: packed_entries(only_stream(entries)?)?, stream: Extent::read(Ok(stream))? })
    }

    /// A server that is full refuses a transaction. A read between two equal descriptions is as good.
    async fn read_from_full(&self, read: Words) -> Result<Batch> {
        loop {
            let commands = [self.description_command(), read.clone(), self.description_command()];
            let replies = self.client.pipeline(commands.map(Request::from)).await;
            let [before, entries, after] = replies.try_into().expect("each command has a reply");
            let stream = Extent::read(after)?;
            if Extent::read(before)? == stream {
                return Ok(Batch { entries: packed_entries(only_stream(entries?)?)?, stream });
            }
        }
    }

    async fn block(&self, after: StreamId, block_ms: u64) -> Result<()> {
        let read =
            words!["XREAD", "COUNT", "1", "BLOCK", block_ms.to_string(), "STREAMS", self.key, after.text()];
        self.client.run(read.into()).await.map(drop)
    }
}

/// An embedded bus says when a stream changes. A server is sent a blocked read, which a process's followers share.
pub(crate) struct StreamWait {
    pub stream: StreamCommands,
    watch: Option<KeyWatch>,
}

impl StreamWait {
    pub fn new(stream: StreamCommands) -> Self {
        Self { stream, watch: None }
    }

    /// Waits until the stream may differ from `known`, and then reads it.
    pub async fn read_news(&mut self, after: StreamId, count: usize, known: Extent) -> Result<Batch> {
        if self.stream.client.is_embedded() {
            self.changed().await?;
            return self.stream.read(after, count).await;
        }
        let (stream, block_ms) = (self.stream.clone(), IDLE_LOOK.as_millis() as u64);
        let name = ReadName { key: stream.key.clone(), after, known };
        let news = async move {
            loop {
                stream.block(after, block_ms).await?;
                let batch = stream.read(after, count).await?;
                if !batch.entries.is_empty() || batch.stream != known {
                    return Ok(batch);
                }
            }
        };
        share(&self.stream.client.0, name, news).await
    }

    /// The first call only begins to watch, since the stream may have changed already.
    async fn changed(&mut self) -> Result<()> {
        match &mut self.watch {
            Some(watch) => watch.changed().await,
            None => self.watch().map(drop),
        }
    }

    /// Only for an embedded bus.
    pub fn watch(&mut self) -> Result<&mut KeyWatch> {
        let StreamCommands { client, key } = &self.stream;
        let watch = self.watch.take().map_or_else(|| KeyWatch::of_key(&client.0, key), Ok)?;
        Ok(self.watch.insert(watch))
    }
}
