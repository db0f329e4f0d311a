//! What a follower is asked for, and what it gives.

use std::time::Duration;

use crate::{
    Error, ErrorKind, Result, client::entry::StreamEntry, commands::syntax::quoted, stream_id::StreamId,
};

pub(crate) type Words = Vec<Vec<u8>>;

/// A command's words, from values of any kind of bytes.
macro_rules! words {
    ($($word:expr),*) => { vec![$(AsRef::<[u8]>::as_ref(&$word).to_vec()),*] };
}
pub(crate) use words;

/// The options of [`Client::follow`](crate::Client::follow).
#[derive(Clone, Debug, Default)]
pub struct FollowOptions {
    /// An id, `0` for all entries, or `+` for the last and all later ones. `None` is `$`: only later ones.
    /// For a group, it matters only if that has to be made.
    pub after: Option<String>,
    /// Has each entry go to one member of this group, which is made if it is missing.
    pub group: Option<Vec<u8>>,
    /// This member's name, which no other live member may have. It first gets what was left pending under it.
    pub consumer: Option<Vec<u8>>,
    /// How long after this member dies or freezes its entry goes to another. `None` is ten seconds.
    pub claim_after: Option<Duration>,
}

/// One item of a stream that is being followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Followed<Entry = StreamEntry> {
    /// The next entry.
    Entry(Entry),
    /// Entries were trimmed before they were read.
    Gap {
        /// How many, or `None` if that is unknown, in which case there may have been none.
        lost: Option<u64>,
    },
}

impl<Entry> Followed<Entry> {
    /// Converts the entry, and leaves a gap as it is.
    #[inline]
    pub fn map<Other>(self, convert: impl FnOnce(Entry) -> Other) -> Followed<Other> {
        match self {
            Self::Entry(entry) => Followed::Entry(convert(entry)),
            Self::Gap { lost } => Followed::Gap { lost },
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    After(StreamId),
    LastEntry,
    Now,
}

impl FollowOptions {
    pub(crate) fn start(&self) -> Result<Start> {
        match self.after.as_deref().map_or("", str::trim) {
            // A browser that has seen no event sends an empty `Last-Event-ID`.
            "" | "$" => Ok(Start::Now),
            "+" => Ok(Start::LastEntry),
            text => StreamId::parse(text.as_bytes(), 0).map(Start::After).ok_or_else(|| {
                let text = quoted(text.as_bytes());
                Error::new(
                    ErrorKind::Argument,
                    format!("`after` must be an entry's id, 0, + or $, not '{text}'"),
                )
            }),
        }
    }
}
