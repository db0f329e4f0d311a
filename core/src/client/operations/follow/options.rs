//! What a follower is asked for, and what it gives.

use std::time::Duration;

use crate::{
    Error, ErrorKind, Result, client::entry::StreamEntry, commands::syntax::quoted, packed::PackedEntry,
    stream_id::StreamId,
};

pub(super) type Words = Vec<Vec<u8>>;

/// A command's words, from values of any kind of bytes.
macro_rules! words {
    ($($word:expr),*) => { vec![$(AsRef::<[u8]>::as_ref(&$word).to_vec()),*] };
}
pub(super) use words;

/// The options of [`Client::follow`](crate::Client::follow).
#[derive(Clone, Debug, Default)]
pub struct FollowOptions {
    /// An id, `0` for all entries, or `+` for the last and all later ones. `None` is `$`: only later ones.
    /// For a group, it matters only if that has to be made.
    pub after: Option<String>,
    /// Has each entry go to one member of this group, which is made if it is missing.
    pub group: Option<Vec<u8>>,
    /// This member's name. One that is given gets the entries that were left pending under it first.
    pub consumer: Option<Vec<u8>>,
    /// An entry that a member has held for this long goes to another. `None` is five minutes.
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

impl Followed<PackedEntry> {
    pub(super) fn unpacked(self) -> Followed {
        match self {
            Self::Entry(entry) => Followed::Entry(entry.into()),
            Self::Gap { lost } => Followed::Gap { lost },
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    After(StreamId),
    LastEntry,
    Now,
}

impl FollowOptions {
    pub(super) fn start(&self) -> Result<Start> {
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
