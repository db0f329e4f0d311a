//! What a subscriber reads.

/// The three kinds of subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// One channel, by its exact name.
    Channel,
    /// Every channel that matches a glob.
    Pattern,
    /// One shard channel. Shard channels have their own names, which patterns never match.
    Shard,
}

impl Scope {
    /// All three, in the order of their discriminants.
    pub const ALL: [Scope; 3] = [Scope::Channel, Scope::Pattern, Scope::Shard];

    /// Redis's word for subscribing: `subscribe`, `psubscribe` or `ssubscribe`.
    pub fn subscribe_word(self) -> &'static str {
        ["subscribe", "psubscribe", "ssubscribe"][self as usize]
    }

    /// Redis's word for unsubscribing: `unsubscribe`, `punsubscribe` or `sunsubscribe`.
    pub fn unsubscribe_word(self) -> &'static str {
        ["unsubscribe", "punsubscribe", "sunsubscribe"][self as usize]
    }
}

/// A published message. `B` is `Vec<u8>`, or `&[u8]` when it is borrowed from the subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<B = Vec<u8>> {
    /// The channel that it was published to.
    pub channel: B,
    /// The payload.
    pub data: B,
    /// The pattern that matched, when a pattern subscription delivered it.
    pub pattern: Option<B>,
    /// Whether the channel is a shard channel.
    pub sharded: bool,
}

/// One item of a subscriber's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<B = Vec<u8>> {
    /// A message that matched one subscription.
    Message(Message<B>),
    /// A subscription began.
    Subscribed {
        /// Its kind.
        scope: Scope,
        /// The channel or pattern.
        name: B,
        /// Subscriptions held now. Channels and patterns share a count; shard channels have their own.
        count: u64,
    },
    /// A subscription ended.
    Unsubscribed {
        /// Its kind.
        scope: Scope,
        /// The channel or pattern, or `None` when asked to leave all and there were none.
        name: Option<B>,
        /// Subscriptions still held, counted as in [`Event::Subscribed`].
        count: u64,
    },
    /// The answer to a ping, with the ping's payload.
    Pong(B),
    /// Messages were lost at this point of the stream.
    Gap {
        /// How many, or `None` when that is unknown.
        lost: Option<u64>,
    },
}

impl<B> Event<B> {
    /// Redis's word for the event (`message`, `pmessage`, `subscribe`, `pong`, ...), or `gap`.
    pub fn word(&self) -> &'static str {
        match self {
            Event::Message(Message { pattern: Some(_), .. }) => "pmessage",
            Event::Message(Message { sharded: true, .. }) => "smessage",
            Event::Message(_) => "message",
            Event::Subscribed { scope, .. } => scope.subscribe_word(),
            Event::Unsubscribed { scope, .. } => scope.unsubscribe_word(),
            Event::Pong(_) => "pong",
            Event::Gap { .. } => "gap",
        }
    }
}

impl Event<&[u8]> {
    /// Copies the bytes, so that the event outlives the next receive.
    pub fn into_owned(self) -> Event {
        match self {
            Event::Message(Message { channel, data, pattern, sharded }) => Event::Message(Message {
                channel: channel.into(),
                data: data.into(),
                pattern: pattern.map(Vec::from),
                sharded,
            }),
            Event::Subscribed { scope, name, count } => Event::Subscribed { scope, name: name.into(), count },
            Event::Unsubscribed { scope, name, count } => {
                Event::Unsubscribed { scope, name: name.map(Vec::from), count }
            }
            Event::Pong(data) => Event::Pong(data.into()),
            Event::Gap { lost } => Event::Gap { lost },
        }
    }
}
