//! Follows a stream without a group. A member of a group builds on it.

use std::{collections::VecDeque, future::poll_fn, pin::pin, task::Poll, time::Duration};

use super::{
    options::{Followed, Start},
    position::{Batch, Extent, Position},
    stream_wait::{StreamCommands, StreamWait},
};
use crate::{Error, ErrorKind, Result, packed::PackedEntry, stream_id::StreamId, sys::clock::unix_ms, wait};

/// One read brings about this many bytes, and at most this many entries.
const BYTES_AT_ONCE: usize = 1 << 20;
const ENTRIES_AT_ONCE: usize = 256;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Reader {
    pub wait: StreamWait,
    start: Start,
    /// When the call was made, if it does not wait for the start to be fixed.
    called_ms: Option<u64>,
    pub position: Position,
    /// The stream as it was last seen.
    pub known: Extent,
    is_caught_up: bool,
    pub ready: VecDeque<Followed<PackedEntry>>,
    /// How many entries of the size of the last ones to ask for.
    pub fitting: usize,
}

impl Reader {
    pub fn new(stream: StreamCommands, start: Start, is_start_awaited: bool) -> Self {
        let (wait, called_ms) = (StreamWait::new(stream), (!is_start_awaited).then(unix_ms));
        let (position, known, is_caught_up, ready) = Default::default();
        Self { wait, start, called_ms, position, known, is_caught_up, ready, fitting: 16 }
    }

    /// Finds where to start. Returns whether entries may have been lost before that.
    pub async fn locate(&mut self) -> Result<bool> {
        let (stream, changed_since_ms) = self.describe_at_call().await?;
        self.known = stream;
        let (id, is_whole) = match (self.start, changed_since_ms) {
            (Start::After(id), _) => stream.resume_after(id),
            // The store's own ids tell which entries came after the call.
            (Start::Now, Some(called_ms)) if (called_ms..=unix_ms()).contains(&stream.last_id.ms()) => {
                (StreamId::new(called_ms, 0).previous().unwrap_or_default(), true)
            }
            (Start::Now, _) => (stream.last_id, changed_since_ms.is_none()),
            (Start::LastEntry, _) => (stream.before_last_entry(), changed_since_ms.is_none()),
        };
        self.position = Position::after(id, &stream);
        Ok(!is_whole)
    }

    /// If the key store was busy, and the stream has changed since a call that did not wait, it also gives that call's time.
    async fn describe_at_call(&mut self) -> Result<(Extent, Option<u64>)> {
        let stream = self.wait.stream.clone();
        let mut describing = pin!(stream.describe());
        match poll_fn(|context| Poll::Ready(describing.as_mut().poll(context))).await {
            Poll::Ready(described) => Ok((described?, None)),
            Poll::Pending if self.called_ms.is_some() && stream.client.is_embedded() => {
                let watch = self.wait.watch()?;
                let described = describing.await?;
                let has_changed = watch.has_changed()?;
                Ok((described, self.called_ms.filter(|_| has_changed)))
            }
            // On a server, the command is already ahead of the caller's next.
            Poll::Pending => Ok((describing.await?, None)),
        }
    }

    async fn read(&mut self) -> Result<()> {
        let Batch { entries, stream } = match std::mem::take(&mut self.is_caught_up) {
            true => self.wait.read_news(self.position.id, self.fitting, self.known).await?,
            false => self.wait.stream.read(self.position.id, self.fitting).await?,
        };
        if self.note_break(stream) {
            self.report_gap(None);
            return Ok(());
        }
        self.pass(&entries, &stream);
        self.ready.extend(entries.into_iter().map(Followed::Entry));
        self.is_caught_up = stream.ends_by(self.position.id);
        Ok(())
    }

    /// Returns whether the stream has been deleted, or has lost its end, since it was last seen. It then moves the position.
    pub fn note_break(&mut self, stream: Extent) -> bool {
        let earlier = std::mem::replace(&mut self.known, stream);
        let is_broken = !stream.continues(&earlier);
        if is_broken {
            self.position = Position::after(stream.restart_after(self.position.id, &earlier), &stream);
        }
        is_broken
    }

    pub fn report_gap(&mut self, lost: Option<u64>) {
        self.ready.push_back(Followed::Gap { lost });
    }

    /// Moves past the entries that follow the position, and reports a gap if some before them have been trimmed.
    pub fn pass(&mut self, entries: &[PackedEntry], stream: &Extent) {
        if let Some(lost) = self.position.pass_trimmed(stream) {
            self.report_gap(lost);
        }
        if let Some(last) = entries.last() {
            self.position.advance(last.id, entries.len(), stream);
            let bytes: usize = entries.iter().map(|entry| entry.place.len()).sum();
            self.fitting = (BYTES_AT_ONCE * entries.len() / bytes.max(1)).clamp(1, ENTRIES_AT_ONCE);
        }
    }

    pub async fn start(&mut self) -> Result<()> {
        let mut retries = Retries::at_start();
        loop {
            match self.locate().await {
                Ok(has_lost) => break self.ready.extend(has_lost.then_some(Followed::Gap { lost: None })),
                Err(error) => retries.wait_out(error).await?,
            }
        }
        Ok(())
    }

    /// Waits until an item is ready.
    pub async fn read_some(&mut self) -> Result<()> {
        let mut retries = Retries::later();
        while self.ready.is_empty() {
            match self.read().await {
                Ok(()) => retries = Retries::later(),
                Err(error) => retries.wait_out(error).await?,
            }
        }
        Ok(())
    }
}

/// Whether an error is one of a server's restart or failover.
pub(crate) fn may_pass(error: &Error) -> bool {
    error.is_passing() || matches!(error.kind(), ErrorKind::Connection | ErrorKind::Timeout)
}

/// Carries a follower through a server's restart or failover.
pub(crate) struct Retries {
    pause: Duration,
    outlasts_connection: bool,
}

impl Retries {
    /// A server that cannot be reached at the start is an error, as its address may be wrong.
    pub fn at_start() -> Self {
        Self { pause: SHORTEST_PAUSE, outlasts_connection: false }
    }

    pub fn later() -> Self {
        Self { pause: SHORTEST_PAUSE, outlasts_connection: true }
    }

    /// Fails with an error that trying again would not cure.
    pub async fn wait_out(&mut self, error: Error) -> Result<()> {
        if !(error.is_passing() || may_pass(&error) && self.outlasts_connection) {
            return Err(error);
        }
        let pause = self.pause;
        self.pause = (pause * 2).min(LONGEST_PAUSE);
        wait::sleep(pause).await
    }
}
