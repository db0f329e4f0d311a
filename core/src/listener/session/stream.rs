//! A session's subscriptions, and the events on their way to its client.
//!
//! Events stay in the mailbox until the socket has room, so a client that falls behind paces
//! publishers like any other reader. RESP has no word for a gap: one ends the session.

use super::{Awaited, Host, Session, State};
use crate::{Error, Event, Request, Result, Scope, Subscriber, listener::output_limits::Class};

/// Events are written out in pieces of about this size. A larger payload is sent from where it is.
const PIECE: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Stream {
    subscriber: Option<Subscriber>,
    /// By scope, as of the last confirmation that was written.
    pub counts: [u64; 3],
    mailbox_limit: usize,
    marker: Marker,
    /// How much of the last message's payload has been sent, while that is under way.
    payload_sent: Option<usize>,
}

/// A pong of the session's own, which the next command waits for.
#[derive(Clone, Copy, Default, PartialEq)]
enum Marker {
    #[default]
    None,
    /// It follows the confirmations of the last command.
    AfterCommand,
    /// It follows the messages that must precede the next command's reply.
    BeforeCommand,
    Passed,
}

#[derive(PartialEq)]
pub(super) enum Drained {
    Empty,
    Full,
    Marker,
}

impl Stream {
    #[inline]
    pub fn is_subscribed(&self) -> bool {
        self.counts != [0; 3]
    }

    #[inline]
    pub fn awaits_marker(&self) -> bool {
        matches!(self.marker, Marker::AfterCommand | Marker::BeforeCommand)
    }

    #[inline]
    pub fn is_in_payload(&self) -> bool {
        self.payload_sent.is_some()
    }

    fn unsent_payload(&self) -> &[u8] {
        match (self.payload_sent, self.subscriber.as_ref().and_then(Subscriber::last_received)) {
            (Some(sent), Some(Event::Message(message))) => &message.data[sent..],
            _ => &[],
        }
    }
}

impl Session {
    /// The bytes to write to the socket next, in order.
    pub fn unsent(&self) -> [&[u8]; 2] {
        [self.output.buffer.unread(), self.stream.unsent_payload()]
    }

    pub fn note_sent(&mut self, length: usize) {
        let buffered = length.min(self.output.buffer.len());
        self.output.buffer.consume(buffered);
        if let Some(sent) = &mut self.stream.payload_sent {
            *sent += length - buffered;
            if self.stream.unsent_payload().is_empty() {
                self.stream.payload_sent = None;
                self.output.raw(b"\r\n");
            }
        }
    }

    /// The bytes that the client has yet to be sent, or `None` if it has lost a message.
    /// The watch is woken when more arrive.
    pub fn behind(&self) -> Option<usize> {
        let queued = match &self.stream.subscriber {
            Some(subscriber) => subscriber.oversee(self.stream.mailbox_limit, &self.watch).ok()??,
            None => 0,
        };
        Some(queued + self.unsent().iter().map(|bytes| bytes.len()).sum::<usize>())
    }

    /// Has publishers go on waiting for a client whose socket is full.
    pub fn vouch(&self) {
        self.stream.subscriber.iter().for_each(Subscriber::vouch);
    }

    /// Keeps the mailbox's limit equal to the hard limit for subscribers.
    pub(super) fn limit_mailbox(&mut self, host: &mut dyn Host) {
        let limit = host.settings().limits.of(Class::Pubsub).hard();
        if let Some(subscriber) =
            self.stream.subscriber.as_ref().filter(|_| limit != self.stream.mailbox_limit)
        {
            self.stream.mailbox_limit = limit;
            // A closed mailbox shows at the next read.
            let _ = subscriber.oversee(limit, &self.watch);
        }
    }

    /// Writes out events until there are no more, the output is full, or the marker has come.
    pub(super) fn drain(&mut self) -> Drained {
        self.write_events().unwrap_or_else(|_| {
            self.end(State::Dropped);
            Drained::Empty
        })
    }

    fn write_events(&mut self) -> Result<Drained> {
        let piece = PIECE.min(self.stream.mailbox_limit.div_ceil(2));
        let Self { stream, output, execution, watch, .. } = self;
        let awaits_marker = stream.awaits_marker();
        let Some(subscriber) = stream.subscriber.as_mut().filter(|_| execution.is_none() || awaits_marker)
        else {
            return Ok(Drained::Empty);
        };
        while stream.payload_sent.is_none() && output.buffer.len() < piece {
            let Some(event) = subscriber.poll_receive(watch)? else { return Ok(Drained::Empty) };
            let (scope, name, count) = match event {
                Event::Message(message) => {
                    if let Some(execution) = execution {
                        execution.defer(message, output.is_resp3);
                    } else if message.data.len() > PIECE {
                        output.envelope(message);
                        stream.payload_sent = Some(0);
                    } else {
                        output.message(message);
                    }
                    continue;
                }
                Event::Pong(_) => {
                    let is_before = stream.marker == Marker::BeforeCommand;
                    stream.marker = if is_before { Marker::Passed } else { Marker::None };
                    return Ok(Drained::Marker);
                }
                Event::Gap { .. } => return Err(Error::closed()),
                Event::Subscribed { scope, name, count } => (scope, Some(name), count),
                Event::Unsubscribed { scope, name, count } => (scope, name, count),
            };
            output.push(3).bulk(event.word()).bulk_or_nil(name).integer(count);
            let [channels, patterns, _] = stream.counts;
            stream.counts[scope as usize] = count.saturating_sub([patterns, channels, 0][scope as usize]);
        }
        Ok(Drained::Full)
    }

    /// Whether every message published before the next command has been written. In a flood the
    /// stream is never empty, so a marker settles it.
    #[inline]
    pub(super) fn has_caught_up(&mut self) -> bool {
        if !self.stream.is_subscribed() || std::mem::take(&mut self.stream.marker) == Marker::Passed {
            return true;
        }
        if self.drain() == Drained::Empty {
            return self.state == State::Open;
        }
        self.place_marker(Marker::BeforeCommand);
        false
    }

    fn place_marker(&mut self, marker: Marker) {
        if let Some(subscriber) = &self.stream.subscriber {
            self.queue.push(Request::ping(subscriber, b""), Awaited::Marker);
            self.stream.marker = marker;
        }
    }

    /// The six commands that change subscriptions.
    pub(super) fn change(&mut self, words: Vec<Vec<u8>>, host: &mut dyn Host) -> Result<()> {
        let is = |word: &str| words[0].eq_ignore_ascii_case(word.as_bytes());
        if is(Scope::Shard.subscribe_word()) && self.execution.is_some() {
            return Err(Error::response("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
        }
        if self.stream.subscriber.is_none() {
            self.stream.subscriber = Some(self.client.subscriber()?);
            self.limit_mailbox(host);
        }
        let subscriber = self.stream.subscriber.as_ref().ok_or_else(Error::closed)?;
        for scope in Scope::ALL {
            if is(scope.subscribe_word()) {
                self.queue.push(Request::subscribe(subscriber, scope, &words[1..]), Awaited::Change);
            } else if is(scope.unsubscribe_word()) {
                self.queue.push(Request::unsubscribe(subscriber, scope, &words[1..]), Awaited::Change);
            }
        }
        self.place_marker(Marker::AfterCommand);
        Ok(())
    }
}
