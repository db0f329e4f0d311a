//! An event, as C reads it.

use std::{ffi::c_char, ptr};

use nearcast::{Event, Scope};

/// A gap's `count` when it is not known how many messages were lost.
pub const NEARCAST_LOST_UNKNOWN: u64 = 0xFFFF_FFFF_FFFF_FFFF;

/// What a nearcast_message is.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Kind {
    /// A message, with `channel` and `data`.
    NearcastKindMessage = 0,
    /// A message that matched a pattern, with `channel`, `pattern` and `data`.
    NearcastKindPmessage = 1,
    /// A shard channel's message, with `channel` and `data`.
    NearcastKindSmessage = 2,
    /// This and the next five confirm a change. `channel` is the channel or pattern, or NULL
    /// when there was none to leave. `count` is how many subscriptions are held: channels and
    /// patterns share a count, and shard channels have their own.
    NearcastKindSubscribe = 3,
    NearcastKindPsubscribe = 4,
    NearcastKindSsubscribe = 5,
    NearcastKindUnsubscribe = 6,
    NearcastKindPunsubscribe = 7,
    NearcastKindSunsubscribe = 8,
    /// The answer to nearcast_subscriber_ping(), with its `data`.
    NearcastKindPong = 9,
    /// Messages were lost at this point. `count` is how many, or NEARCAST_LOST_UNKNOWN.
    NearcastKindGap = 10,
}

/// One item of a subscriber's stream. A field that its kind does not use is NULL or 0.
///
/// The bytes do not end in NUL, and a message's `data` is aligned to 8 bytes. They are valid until the
/// subscriber's next nearcast_receive(), or until it is freed.
#[repr(C)]
pub struct Message {
    pub kind: Kind,
    pub count: u64,
    pub channel: *const c_char,
    pub channel_len: usize,
    pub pattern: *const c_char,
    pub pattern_len: usize,
    pub data: *const c_char,
    pub data_len: usize,
}

impl From<Event<&[u8]>> for Message {
    #[inline]
    fn from(event: Event<&[u8]>) -> Self {
        use Kind::*;
        let by_scope = |scope: Scope, kinds: [Kind; 3]| kinds[scope as usize];
        let (kind, count, channel, pattern, data) = match event {
            Event::Message(nearcast::Message { channel, data, pattern, sharded }) => {
                let kind = match (pattern, sharded) {
                    (Some(_), _) => NearcastKindPmessage,
                    (None, true) => NearcastKindSmessage,
                    (None, false) => NearcastKindMessage,
                };
                (kind, 0, Some(channel), pattern, Some(data))
            }
            Event::Subscribed { scope, name, count } => {
                let kinds = [NearcastKindSubscribe, NearcastKindPsubscribe, NearcastKindSsubscribe];
                (by_scope(scope, kinds), count, Some(name), None, None)
            }
            Event::Unsubscribed { scope, name, count } => {
                let kinds = [NearcastKindUnsubscribe, NearcastKindPunsubscribe, NearcastKindSunsubscribe];
                (by_scope(scope, kinds), count, name, None, None)
            }
            Event::Pong(data) => (NearcastKindPong, 0, None, None, Some(data)),
            Event::Gap { lost } => (NearcastKindGap, lost.unwrap_or(NEARCAST_LOST_UNKNOWN), None, None, None),
        };
        let [(channel, channel_len), (pattern, pattern_len), (data, data_len)] =
            [pointer_and_len(channel), pointer_and_len(pattern), pointer_and_len(data)];
        Self { kind, count, channel, channel_len, pattern, pattern_len, data, data_len }
    }
}

#[inline]
pub fn pointer_and_len(bytes: Option<&[u8]>) -> (*const c_char, usize) {
    match bytes {
        None => (ptr::null(), 0),
        // An empty slice may point at nothing, which C's string functions do not allow.
        Some([]) => (c"".as_ptr(), 0),
        Some(bytes) => (bytes.as_ptr().cast(), bytes.len()),
    }
}
