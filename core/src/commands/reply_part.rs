//! Stand-ins for the parts of a reply that are large or have a type of RESP3, which only the listener's commands are given.
//!
//! Each travels as an array that starts with an error that no server can send.

use crate::Reply;

const ENCODED: &str = "\nencoded";
const SHARED: &str = "\nshared";
const TYPED: &str = "\ntyped";

/// From this size on, a string is worth sharing, and worth a write of its own.
pub(crate) const LARGE_STRING: usize = 16 << 10;

pub(crate) enum ReplyPart {
    /// An array of `count` items that are in RESP already, in pieces that are each a [`Reply::Bulk`].
    Encoded { count: usize, pieces: Vec<Reply> },
    /// A string that the reply may have many times. Only the first with its number has the bytes.
    Shared { number: usize, bytes: Option<Vec<u8>> },
    /// A script's value, with the byte that starts its type in RESP3.
    Typed { kind: u8, reply: Reply },
}

impl ReplyPart {
    #[cfg(feature = "keyspace")]
    pub(super) fn into_reply(self) -> Reply {
        let (mark, number, contents) = match self {
            Self::Encoded { count, pieces } => (ENCODED, count, Reply::Array(pieces)),
            Self::Shared { number, bytes } => (SHARED, number, bytes.map_or(Reply::Nil, Reply::Bulk)),
            Self::Typed { kind, reply } => (TYPED, kind.into(), reply),
        };
        Reply::Array(vec![Reply::Error(mark.to_owned()), Reply::count(number as u64), contents])
    }

    /// Takes the contents out of an array's items, if it is a stand-in.
    #[cfg(feature = "listener")]
    pub fn take_from(items: &mut [Reply]) -> Option<Self> {
        let [Reply::Error(mark), Reply::Integer(number), contents] = items else { return None };
        let number = *number as usize;
        match (mark.as_str(), contents) {
            (ENCODED, Reply::Array(pieces)) => {
                Some(Self::Encoded { count: number, pieces: std::mem::take(pieces) })
            }
            (SHARED, Reply::Bulk(bytes)) => Some(Self::Shared { number, bytes: Some(std::mem::take(bytes)) }),
            (SHARED, _) => Some(Self::Shared { number, bytes: None }),
            (TYPED, reply) => {
                Some(Self::Typed { kind: number as u8, reply: std::mem::replace(reply, Reply::Nil) })
            }
            _ => None,
        }
    }
}
