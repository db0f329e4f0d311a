//! Drives one client's connection on the event loop, and packs what it gives into batches.

use std::{cell::RefCell, rc::Rc, time::Duration};

use nearcast::{
    Client, ErrorKind, Event, Message, Publication, Reply, Result, Watch,
    bindings::{self, Task},
};

use crate::{
    batch::{BatchWriter, EntryKind, NextRead},
    values::{Value, write_json},
};

/// Empty once the connection is closed.
pub type SharedDriver = Rc<RefCell<Option<ConnectionDriver>>>;

pub const CLOSED: &str = "the client is closed";

pub struct ConnectionDriver {
    /// Each request's tag says whether the strings of its reply become Buffers.
    pub core: bindings::Connection<bool>,
    watch: Watch,
    names: SentNames,
    keeps_latest: bool,
    /// Whether the later key commands of a burst wait for the next read, so that they share a transaction.
    pub gathers: bool,
}

/// The last channel and pattern sent to JavaScript. It keeps them, so they are sent only on a change.
#[derive(Default)]
struct SentNames {
    channel: Vec<u8>,
    pattern: Vec<u8>,
}

impl ConnectionDriver {
    pub fn new(client: Client, watch: Watch) -> Self {
        let keeps_latest = client.options().keep_latest.is_some();
        Self {
            core: bindings::Connection::new(client),
            watch,
            names: SentNames::default(),
            keeps_latest,
            gathers: false,
        }
    }

    /// `None` means that the reply will come in the stream.
    #[inline]
    pub fn publish(&mut self, publication: Publication<'_>) -> Option<Result<u64>> {
        let outcome = self.core.publish(publication, || false);
        match self.core.unanswered() {
            0 => {}
            // Advancing now would send each publish of a burst in its own write, so leave it to the loop.
            2.. if self.core.pause().is_none() => self.wake(),
            _ => self.start(),
        }
        outcome
    }

    pub fn send(&mut self, command: Vec<Vec<u8>>, binary: bool, starts: bool) -> Result<Option<Task<Reply>>> {
        let task = self.core.send_shared(command, binary)?;
        // Events may come before the reply, and only a read registers the waker, so schedule one.
        self.core.subscriber().inspect(|_| self.wake());
        if starts && !(self.gathers && self.core.replies() > 0 && self.core.is_gathering()) {
            self.start();
        }
        Ok(task)
    }

    pub fn wake(&self) {
        self.watch.waker().wake_by_ref();
    }

    /// Starts what has been added. A read then collects the replies, and sets the timer for any pause.
    pub fn start(&mut self) {
        if self.core.start(&self.watch).is_some() || self.core.replies() > 0 {
            self.wake();
        }
    }

    /// Fills a batch and moves the queue on. Returns when to read again, and the queue's pause.
    pub fn read(&mut self, batch: &mut BatchWriter) -> napi::Result<(NextRead, Option<Duration>)> {
        // Read first: that marks this reader as alive, so that the publishes below wait for it.
        let mut next = self.fill(batch)?;
        if self.core.replies() == 0 || self.core.pause().is_some() {
            self.core.advance(&self.watch);
        }
        if matches!(next, NextRead::WhenWoken) && self.core.replies() > 0 {
            next = NextRead::Now;
        }
        Ok((next, self.core.pause()))
    }

    fn fill(&mut self, batch: &mut BatchWriter) -> napi::Result<NextRead> {
        while batch.reserve() {
            let was_at_a_reply = self.core.is_at_a_reply();
            if let Some((binary, reply)) = self.core.next_reply() {
                let mut json = Vec::new();
                match reply {
                    Ok(reply @ Reply::Array(_)) if !binary && write_json(&reply, &mut json) => {
                        batch.push_json(&json)?
                    }
                    Ok(reply) => batch.push_value(EntryKind::Reply, Value::Reply { reply, binary }),
                    Err(error) => batch.push_value(EntryKind::Reply, Value::Error(error)),
                }
                if was_at_a_reply && self.core.replies() == 0 {
                    return Ok(NextRead::AfterPromises);
                }
                continue;
            }
            let pack = |event: Event<&[u8]>| {
                match event {
                    Event::Message(message) => {
                        // A message that waited in the batch for a slow listener would go stale.
                        if self.keeps_latest {
                            batch.end();
                        }
                        return self.names.pack(message, batch);
                    }
                    Event::Gap { lost } => batch.push_value(EntryKind::Gap, Value::count(lost)),
                    _ => {}
                }
                Ok(())
            };
            match self.core.receive(&self.watch, pack) {
                Ok(Some(packed)) => packed?,
                Ok(None) if self.core.replies() > 0 => {}
                Ok(None) => return Ok(NextRead::WhenWoken),
                Err(error) => {
                    // A server's refusal comes once, and the stream goes on after it.
                    let goes_on = matches!(
                        error.kind(),
                        ErrorKind::Authentication | ErrorKind::Response | ErrorKind::Connection
                    );
                    batch.push_value(EntryKind::Failure, Value::Error(error));
                    return Ok(if goes_on { NextRead::Now } else { NextRead::WhenWoken });
                }
            }
        }
        Ok(NextRead::Now)
    }
}

impl SentNames {
    #[inline]
    fn pack(&mut self, message: Message<&[u8]>, batch: &mut BatchWriter) -> napi::Result<()> {
        let mut push_if_changed = |kind, known: &mut Vec<u8>, name: &[u8]| {
            if known == name {
                return Ok(());
            }
            name.clone_into(known);
            batch.push_bytes(kind, name)
        };
        push_if_changed(EntryKind::Channel, &mut self.channel, message.channel)?;
        let kind = match message.pattern {
            Some(pattern) => push_if_changed(EntryKind::Pattern, &mut self.pattern, pattern)
                .map(|()| EntryKind::PatternMessage)?,
            None if message.sharded => EntryKind::ShardMessage,
            None => EntryKind::Message,
        };
        batch.push_bytes(kind, message.data)
    }
}
