//! `XREAD` and `XREADGROUP`. One that finds nothing says what it would wait for, and its caller does the waiting.

use std::{ops::RangeInclusive, time::Duration};

use super::{
    progress::Progress,
    words::{at_most, entries_reply, id, number, refusal, stream_and_group, stream_to_read},
};
use crate::{
    Reply, Result,
    commands::{
        replies::entry_reply,
        syntax::{integer, is, syntax_error},
    },
    keyspace::{Blocked, Group, Keys, PendingEntry, Stream, digest, is_refusal},
    stream_id::StreamId,
};

/// A packed read stops at about this many bytes, even short of its count.
const LARGEST_RUN: usize = 1 << 20;

#[derive(Default)]
struct ReadArguments<'a> {
    block_ms: Option<u64>,
    count: i64,
    /// The group and the consumer.
    member: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
    names: &'a [Vec<u8>],
    ids: &'a [Vec<u8>],
}

#[derive(Clone, Copy)]
enum ReadFrom {
    After(StreamId),
    LastEntry,
    /// What the group has not been given yet.
    New,
}

impl<'a> ReadArguments<'a> {
    fn parse(mut words: &'a [Vec<u8>], is_for_group: bool, now_ms: u64) -> Result<Self> {
        let mut options = Self::default();
        let only_for_groups = |option: &str| match is_for_group {
            true => Ok(()),
            false => Err(refusal(&format!(
                "The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))),
        };
        while options.names.is_empty() {
            words = match words {
                [option, time, rest @ ..] if is(option, "block") => {
                    options.block_ms =
                        Some(match number(time, "timeout is not an integer or out of range")? {
                            ..0 => return Err(refusal("timeout is negative")),
                            time if time.checked_add_unsigned(now_ms).is_none() => {
                                return Err(refusal("timeout is out of range"));
                            }
                            time => time as u64,
                        });
                    rest
                }
                [option, count, rest @ ..] if is(option, "count") => {
                    options.count = integer(count)?;
                    rest
                }
                [option, rest @ ..] if is(option, "streams") && rest.len() % 2 == 1 => {
                    let (command, id) = if is_for_group {
                        ("xreadgroup", "an ID or '>'")
                    } else {
                        ("xread", "an ID, '+', or '$'")
                    };
                    return Err(refusal(&format!(
                        "Unbalanced '{command}' list of streams: for each stream key {id} must be specified."
                    )));
                }
                [option, rest @ ..] if is(option, "streams") && !rest.is_empty() => {
                    (options.names, options.ids) = rest.split_at(rest.len() / 2);
                    &[]
                }
                [option, group, consumer, rest @ ..] if is(option, "group") => {
                    options.member = only_for_groups("GROUP").map(|()| Some((&**group, &**consumer)))?;
                    rest
                }
                [option, rest @ ..] if is(option, "noack") => {
                    options.no_ack = only_for_groups("NOACK").map(|()| true)?;
                    rest
                }
                _ => return Err(syntax_error()),
            };
        }
        if is_for_group && options.member.is_none() {
            return Err(refusal("Missing GROUP option for XREADGROUP"));
        }
        Ok(options)
    }

    fn open<'n>(&self, keys: &mut Keys<'_>, name: &'n [u8]) -> Result<(Stream<'n>, Option<Group>)> {
        match self.member {
            Some((group, _)) => stream_and_group(keys, name, group, " in XREADGROUP with GROUP option")
                .map(|(stream, group)| (stream, Some(group))),
            None => stream_to_read(keys, name).map(|stream| (stream, None)),
        }
    }

    fn start(&self, stream: &Stream<'_>, word: &[u8]) -> Result<ReadFrom> {
        Ok(match (word, self.member) {
            ([sign @ (b'$' | b'+')], Some(_)) => {
                let sign = char::from(*sign);
                return Err(refusal(&format!(
                    "The {sign} ID is meaningless in the context of XREADGROUP: you want to read the history of this \
                     consumer by specifying a proper ID, or use the > ID to get new messages. The {sign} ID would just \
                     return an empty result set."
                )));
            }
            (b">", None) => {
                return Err(refusal(
                    "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
                ));
            }
            (b"$", None) => ReadFrom::After(stream.state.last_id),
            (b"+", None) => ReadFrom::LastEntry,
            (b">", Some(_)) => ReadFrom::New,
            (_, member) => match id(word)? {
                StreamId::MAX if member.is_some() => ReadFrom::New,
                id => ReadFrom::After(id),
            },
        })
    }

    /// `None` if the stream has no place in the reply.
    fn read(
        &self,
        keys: &mut Keys<'_>,
        stream: &mut Stream<'_>,
        group: Option<Group>,
        start: ReadFrom,
    ) -> Result<Option<Reply>> {
        let (most, now_ms) = (at_most(self.count), keys.now_ms);
        let after = |id: StreamId| {
            id.next().unwrap_or(id)..=if id == StreamId::MAX { StreamId::MIN } else { StreamId::MAX }
        };
        let Some((mut group, (_, consumer))) = group.zip(self.member) else {
            keys.touch(&mut stream.key)?;
            let entries = match start {
                ReadFrom::After(id) => new_entries(keys, stream, after(id), most, |_| {}),
                _ => entries_reply(keys, stream, StreamId::MIN..=StreamId::MAX, true, 1, |_| {}),
            };
            return entries.map(unless_empty);
        };
        // The reply is built first, so that one that is too large changes nothing.
        let entries = if let ReadFrom::After(id) = start {
            let pending = keys.list_pending(stream, &group, Some(digest(consumer)), after(id), most)?;
            let entries =
                pending.iter().map(|old| entry_reply(&keys.budget, old.id, keys.entry(stream, old.id)?));
            let entries = entries.collect::<Result<_>>()?;
            keys.see_consumer(stream, &mut group, consumer)?;
            for old in pending {
                if keys.entry(stream, old.id)?.is_some() {
                    let again = PendingEntry { delivered_ms: now_ms, deliveries: old.deliveries + 1, ..old };
                    keys.put_pending(stream, &mut group, Some(old), again, false)?;
                }
            }
            Some(Reply::Array(entries))
        } else {
            let mut ids = Vec::new();
            let entries = new_entries(keys, stream, after(group.last_id), most, |id| ids.push(id))?;
            let consumer = keys.see_consumer(stream, &mut group, consumer)?;
            let progress = Progress::of(keys, stream)?;
            // Only a group that was moved back is given entries that are pending already.
            let last_pending = (group.pending > 0 && !ids.is_empty())
                .then(|| keys.last_pending_id(stream, &group))
                .transpose()?;
            for id in ids {
                progress.advance(&mut group, id);
                if !self.no_ack {
                    let old =
                        if Some(id) <= last_pending { keys.pending_entry(stream, &group, id)? } else { None };
                    let entry = PendingEntry { id, consumer, delivered_ms: now_ms, deliveries: 1 };
                    keys.put_pending(stream, &mut group, old, entry, true)?;
                }
            }
            unless_empty(entries)
        };
        keys.save_group(stream, &mut group).map(|()| entries)
    }
}

fn unless_empty(entries: Reply) -> Option<Reply> {
    Some(entries).filter(|entries| !matches!(entries, Reply::Array(items) if items.is_empty()))
}

/// Like [`entries_reply`], but packed if the caller can read that.
fn new_entries(
    keys: &Keys<'_>,
    stream: &Stream<'_>,
    ids: RangeInclusive<StreamId>,
    most: usize,
    mut note: impl FnMut(StreamId),
) -> Result<Reply> {
    if !keys.packs_entries {
        return entries_reply(keys, stream, ids, false, most, note);
    }
    let (mut run, mut count, mut outcome) = (Vec::new(), 0, Ok(()));
    keys.entries(stream, ids, false, |id, fields| {
        note(id);
        if count == 0 {
            run.reserve(most.saturating_mul(fields.0.len() + 24).min(LARGEST_RUN / 16));
        }
        count += 1;
        outcome = keys.budget.charge(0, fields.0.len() + 24).map(|()| fields.add_to(&mut run, id));
        outcome.is_ok() && count < most && run.len() < LARGEST_RUN
    })?;
    outcome.map(|()| Reply::Array(Vec::from_iter((count > 0).then_some(Reply::Bulk(run)))))
}

pub fn read(keys: &mut Keys<'_>, words: &[Vec<u8>], is_for_group: bool) -> Result<Reply> {
    let options = ReadArguments::parse(words, is_for_group, keys.now_ms)?;
    // Every argument is checked before any stream is read.
    let starts = options
        .names
        .iter()
        .zip(options.ids)
        .map(|(name, word)| options.start(&options.open(keys, name)?.0, word));
    let starts: Vec<ReadFrom> = starts.collect::<Result<_>>()?;
    let (mut streams, mut signals) = (Vec::new(), Vec::new());
    for (name, &start) in options.names.iter().zip(&starts) {
        let (mut stream, group) = options.open(keys, name)?;
        signals.push(stream.key.wake_hash());
        match options.read(keys, &mut stream, group, start) {
            Ok(entries) => {
                streams.extend(entries.map(|entries| Reply::Array(vec![Reply::Bulk(name.clone()), entries])))
            }
            // The group has been given the earlier streams' entries, so they must reach it. The rest stay unread.
            Err(error) if is_refusal(&error) && is_for_group && !streams.is_empty() => break,
            Err(error) => return Err(error),
        }
    }
    if let Some(block_ms) = options.block_ms.filter(|_| streams.is_empty()) {
        let fixed = |(start, word): (&ReadFrom, &Vec<u8>)| {
            if let ReadFrom::After(id) = start { id.text() } else { word.clone() }
        };
        let ids = starts.iter().zip(options.ids).map(fixed).collect();
        keys.blocked =
            Some(Blocked { timeout: (block_ms != 0).then(|| Duration::from_millis(block_ms)), signals, ids });
    }
    Ok(if streams.is_empty() { Reply::Nil } else { Reply::Array(streams) })
}
