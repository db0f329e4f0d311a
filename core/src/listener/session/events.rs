//! A session's subscriptions, and the events on their way to its client.
//!
//! Events stay in the mailbox until the socket has room, so a client that falls behind paces publishers like
//! any other reader. RESP cannot report a gap, so a gap ends the session.

use std::time::Duration;

use super::state::{LoopContext, ReplyAction, Session, SessionState};
use crate::{
    Error, Event, Reply, Result, Scope, Subscriber,
    commands::{Command, Kind},
    listener::output_limits::ClientClass,
};

/// Events are written out in pieces of about this size. A larger payload is sent from where it is.
const CHUNK_BYTES: usize = 128 << 10;

#[derive(PartialEq)]
pub(super) enum DrainOutcome {
    Empty,
    Full,
    /// A reply has come, so the next command may be able to run.
    Replied,
}

impl Session {
    fn unsent_payload(&self) -> &[u8] {
        match (self.events.payload_sent, self.connection.subscriber().and_then(Subscriber::last_received)) {
            (Some(sent), Some(Event::Message(message))) => &message.data[sent..],
            _ => &[],
        }
    }

    /// The bytes to write to the socket next, in order.
    pub fn unsent(&self) -> impl Iterator<Item = &[u8]> {
        let last = [self.output.buffer.unread(), self.unsent_payload()];
        self.output.pieces.iter().chain(last).filter(|bytes| !bytes.is_empty())
    }

    pub fn note_sent(&mut self, length: usize) {
        let length = self.output.pieces.consume(length);
        let buffered = length.min(self.output.buffer.len());
        self.output.buffer.consume(buffered);
        if let Some(sent) = &mut self.events.payload_sent {
            *sent += length - buffered;
            if self.unsent_payload().is_empty() {
                self.events.payload_sent = None;
                self.output.raw(b"\r\n");
            }
        }
    }

    /// The bytes that the client has yet to be sent, or `None` if it has lost a message.
    /// The watch is woken when more arrive.
    pub fn backlog(&self) -> Option<usize> {
        let queued = match self.connection.subscriber() {
            Some(subscriber) => subscriber.watch_unread(self.events.mailbox_limit, &self.watch).ok()??,
            None => 0,
        };
        Some(queued + self.output.len() + self.unsent_payload().len())
    }

    /// Has publishers go on waiting for a client whose socket is full.
    pub fn renew_pacing(&self, hidden: Duration) {
        self.connection.subscriber().inspect(|subscriber| subscriber.renew_pacing(hidden));
    }

    /// Keeps the mailbox's limit equal to the hard limit for subscribers.
    pub(super) fn limit_mailbox(&mut self, context: &mut dyn LoopContext) {
        let limit = context.shared().limits.of(ClientClass::Pubsub).hard();
        if let Some(subscriber) = self.connection.subscriber().filter(|_| limit != self.events.mailbox_limit)
        {
            self.events.mailbox_limit = limit;
            // A closed mailbox shows at the next read.
            let _ = subscriber.watch_unread(limit, &self.watch);
        }
    }

    /// Writes out events until there are no more, the output is full, or a reply has come.
    pub(super) fn drain(&mut self, context: &mut dyn LoopContext) -> DrainOutcome {
        // Between the commands of a transaction, only a subscription change has events to write.
        if self.connection.subscriber().is_none() || self.execution.is_some() && !self.events.awaits_reply {
            return DrainOutcome::Empty;
        }
        let chunk_bytes = CHUNK_BYTES.min(self.events.mailbox_limit.div_ceil(2));
        while self.events.payload_sent.is_none() && self.output.len() < chunk_bytes {
            let Ok(written) = self.write_event() else {
                self.end(SessionState::Dropped);
                return DrainOutcome::Empty;
            };
            if self.connection.replies() > 0 && self.write_replies(context) {
                return DrainOutcome::Replied;
            } else if written.is_none() {
                return DrainOutcome::Empty;
            }
        }
        DrainOutcome::Full
    }

    /// Fails at a gap.
    #[inline(always)]
    fn write_event(&mut self) -> Result<Option<()>> {
        let Self { connection, events, output, execution, watch, info, .. } = self;
        let write = |event: Event<&[u8]>| {
            info.uncounted.delivered += u64::from(matches!(event, Event::Message(_)));
            let mut confirm = |scope: Scope, name, count: u64| {
                output.push(3).bulk(event.word()).bulk_or_nil(name).integer(count);
                let [channels, patterns, _] = events.counts;
                events.counts[scope as usize] = count.saturating_sub([patterns, channels, 0][scope as usize]);
            };
            match event {
                Event::Message(message) if let Some(execution) = execution => {
                    execution.deferred.is_resp3 = output.is_resp3;
                    execution.deferred.message(message);
                }
                Event::Message(message) if message.data.len() > CHUNK_BYTES => {
                    output.message_header(message);
                    events.payload_sent = Some(0);
                }
                Event::Message(message) => _ = output.message(message),
                Event::Subscribed { scope, name, count } => confirm(scope, Some(name), count),
                Event::Unsubscribed { scope, name, count } => confirm(scope, name, count),
                Event::Pong(_) => {}
                Event::Gap { .. } => {
                    info.uncounted.gaps += 1;
                    return Err(Error::closed());
                }
            }
            Ok(())
        };
        connection.receive(watch, write)?.transpose()
    }

    /// Whether every message published before the next command has been written. Under heavy traffic the
    /// mailbox is never empty, so this queues a reply behind those messages and waits for that.
    #[inline]
    pub(super) fn has_caught_up(&mut self, context: &mut dyn LoopContext) -> bool {
        if !self.events.is_subscribed() || std::mem::take(&mut self.events.has_caught_up) {
            return true;
        }
        if self.drain(context) == DrainOutcome::Empty {
            return self.state == SessionState::Open;
        }
        self.events.awaits_reply =
            self.connection.reply_after_messages(Ok(Reply::Nil), ReplyAction::CaughtUp).is_ok();
        false
    }

    /// Runs one of the six commands that change subscriptions.
    pub(super) fn change_subscriptions(
        &mut self,
        command: &Command,
        words: Vec<Vec<u8>>,
        context: &mut dyn LoopContext,
    ) -> Result<()> {
        if command.kind == Kind::Subscribe(Scope::Shard) && self.execution.is_some() {
            return Err(Error::response("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
        }
        self.connection.send(words, ReplyAction::Change)?;
        self.events.awaits_reply = true;
        self.limit_mailbox(context);
        Ok(())
    }
}
