//! What the stream commands share: their arguments, their errors and the parts of their replies.

use std::ops::RangeInclusive;

use crate::{
    Error, Reply, Result,
    commands::{
        replies::ListReply,
        syntax::{integer, quoted},
    },
    keyspace::{Group, Keys, Stream},
    stream_id::StreamId,
};

pub fn refusal(text: &str) -> Error {
    Error::response(format!("ERR {text}"))
}

/// Like [`integer`], with another error.
pub fn number(word: &[u8], complaint: &str) -> Result<i64> {
    integer(word).map_err(|_| refusal(complaint))
}

pub fn invalid_id() -> Error {
    refusal("Invalid stream ID specified as stream command argument")
}

pub fn id(word: &[u8]) -> Result<StreamId> {
    StreamId::parse(word, 0).ok_or_else(invalid_id)
}

/// An id, or `-` or `+`.
pub fn id_or_edge(word: &[u8], sequence: u64) -> Result<StreamId> {
    match word {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => StreamId::parse(word, sequence).ok_or_else(invalid_id),
    }
}

pub fn range_start(word: &[u8]) -> Result<StreamId> {
    match word {
        [b'(', rest @ ..] if !rest.is_empty() => {
            id(rest)?.next().ok_or_else(|| refusal("invalid start ID for the interval"))
        }
        _ => id_or_edge(word, 0),
    }
}

pub fn range(start: &[u8], end: &[u8]) -> Result<RangeInclusive<StreamId>> {
    Ok(range_start(start)?..=match end {
        [b'(', rest @ ..] if !rest.is_empty() => {
            let excluded = StreamId::parse(rest, u64::MAX).ok_or_else(invalid_id)?;
            excluded.previous().ok_or_else(|| refusal("invalid end ID for the interval"))?
        }
        _ => id_or_edge(end, u64::MAX)?,
    })
}

/// Zero or less is no limit.
pub fn at_most(count: i64) -> usize {
    usize::try_from(count).ok().filter(|&count| count > 0).unwrap_or(usize::MAX)
}

pub fn stream_to_read<'n>(keys: &mut Keys<'_>, name: &'n [u8]) -> Result<Stream<'n>> {
    keys.find_to_read(name).and_then(|key| keys.stream(key))
}

pub fn stream_to_write<'n>(keys: &mut Keys<'_>, name: &'n [u8]) -> Result<Stream<'n>> {
    keys.find(name).and_then(|key| keys.stream(key))
}

/// Fails if either is missing. `context` ends the error.
pub fn stream_and_group<'n>(
    keys: &mut Keys<'_>,
    name: &'n [u8],
    group: &[u8],
    context: &str,
) -> Result<(Stream<'n>, Group)> {
    let stream = stream_to_read(keys, name)?;
    let missing = || {
        Error::response(format!(
            "NOGROUP No such key '{}' or consumer group '{}'{context}",
            quoted(name),
            quoted(group)
        ))
    };
    keys.group(&stream, group)?.map(|group| (stream, group)).ok_or_else(missing)
}

/// Of a stream that exists.
pub fn group_of(keys: &Keys<'_>, stream: &Stream<'_>, key: &[u8], group: &[u8]) -> Result<Group> {
    keys.group(stream, group)?.ok_or_else(|| {
        Error::response(format!(
            "NOGROUP No such consumer group '{}' for key name '{}'",
            quoted(group),
            quoted(key)
        ))
    })
}

pub fn id_reply(id: StreamId) -> Reply {
    Reply::Bulk(id.text())
}

/// The first `most` entries with these ids. `note` is shown each id.
pub fn entries_reply(
    keys: &Keys<'_>,
    stream: &Stream<'_>,
    ids: RangeInclusive<StreamId>,
    is_reversed: bool,
    most: usize,
    mut note: impl FnMut(StreamId),
) -> Result<Reply> {
    let (mut entries, mut outcome) = (ListReply::new(&keys.budget), Ok(()));
    keys.entries(stream, ids, is_reversed, |id, fields| {
        note(id);
        outcome = entries.add_entry(id, fields);
        outcome.is_ok() && entries.count < most
    })?;
    outcome.map(|()| entries.finish())
}
