//! `XREAD` and `XREADGROUP`, as they run at one instant.

use std::ops::RangeInclusive;

use super::{
    progress::Progress,
    receipt::Receipt,
    words::{at_most, entries_reply, id, number, refusal, stream_and_group, stream_to_read, stream_to_write},
};
use crate::{
    Reply, Result,
    commands::{
        replies::{ListReply, entry_reply},
        syntax::{integer, is, syntax_error},
    },
    keyspace::{Group, Keys, PendingEntry, Stream, digest, is_refusal},
    packed::Fields,
    stream_id::StreamId,
};

/// A packed read stops at about this many bytes, even short of its count.
const LARGEST_RUN: usize = 1 << 20;
/// A blocked `CLAIM` is not told when an entry becomes pending, so it looks again, but no more often than this.
const CLAIM_POLL_MS: u64 = 100;

#[derive(Default)]
pub(super) struct ReadArguments<'a> {
    pub block_ms: Option<u64>,
    pub count: i64,
    /// The group and the consumer.
    pub member: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
    /// `CLAIM`: entries that have been pending for this long come first.
    pub claim_ms: Option<u64>,
    pub names: &'a [Vec<u8>],
    pub ids: &'a [Vec<u8>],
    /// Set to have each stream's entries packed in one run, of up to about this size.
    largest_run: Option<usize>,
}

#[derive(Clone, Copy)]
enum ReadFrom {
    After(StreamId),
    LastEntry,
    /// What the group has not been given yet.
    New,
}

impl<'a> ReadArguments<'a> {
    pub fn parse(mut words: &'a [Vec<u8>], is_for_group: bool, now_ms: u64) -> Result<Self> {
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
                [option, time, rest @ ..] if is(option, "claim") => {
                    only_for_groups("CLAIM")?;
                    let time =
                        u64::try_from(number(time, "min-idle-time is not an integer or out of range")?);
                    options.claim_ms =
                        Some(time.map_err(|_| refusal("min-idle-time must be a positive integer"))?);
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

    /// For a writer that serves a blocked read. It gives only new entries, since the reader claims for itself.
    pub fn packed(self, largest_run: usize) -> Self {
        Self { largest_run: Some(largest_run), claim_ms: None, ..self }
    }

    /// Nil if no stream has anything. A read that may block gets a receipt for what it takes from a group.
    pub fn run(&self, keys: &mut Keys<'_>, receipts: &mut Vec<Receipt>) -> Result<Reply> {
        // Every argument is checked before any stream is read.
        let starts =
            self.names.iter().zip(self.ids).map(|(name, word)| self.start(&self.open(keys, name)?.0, word));
        let starts: Vec<ReadFrom> = starts.collect::<Result<_>>()?;
        let mut streams = Vec::new();
        for (name, &start) in self.names.iter().zip(&starts) {
            let (mut stream, group) = self.open(keys, name)?;
            let entries = match (group.zip(self.member), start) {
                (None, _) => self.read_alone(keys, &mut stream, start),
                (Some((group, (_, consumer))), ReadFrom::After(id)) => {
                    self.read_pending(keys, &mut stream, group, consumer, id).map(Some)
                }
                (Some((group, (_, consumer))), _) => {
                    self.read_new(keys, &mut stream, group, consumer, receipts)
                }
            };
            match entries {
                Ok(entries) => streams
                    .extend(entries.map(|entries| Reply::Array(vec![Reply::Bulk(name.clone()), entries]))),
                // The group has been given the earlier streams' entries, so they must reach it. The rest stay unread.
                Err(error) if is_refusal(&error) && self.member.is_some() && !streams.is_empty() => break,
                Err(error) => return Err(error),
            }
        }
        Ok(if streams.is_empty() { Reply::Nil } else { Reply::Array(streams) })
    }

    /// The ids, with each `$` as what it means now.
    pub fn fixed_ids(&self, keys: &mut Keys<'_>) -> Result<Vec<Vec<u8>>> {
        let fixed = |(name, word): (&Vec<u8>, &Vec<u8>)| match &**word {
            b"$" => stream_to_write(keys, name).map(|stream| stream.state.last_id.text()),
            _ => Ok(word.clone()),
        };
        self.names.iter().zip(self.ids).map(fixed).collect()
    }

    /// The last millisecond for which a blocked read may sleep unless it is woken: one of a group's streams
    /// expires then, or has an entry to claim. Without a group, a read outlasts its stream.
    pub fn expiry_ms(&self, keys: &mut Keys<'_>) -> Result<Option<u64>> {
        let mut times = Vec::new();
        for name in self.member.iter().flat_map(|_| self.names) {
            times.extend(keys.find(name)?.deadline());
            if let Some(claim_ms) = self.claim_ms
                && let (stream, Some(group)) = self.open(keys, name)?
            {
                let oldest = oldest_pending(keys, &stream, &group, u64::MAX, 1)?.pop();
                times.extend(oldest.map(|oldest| (oldest.delivered_ms + claim_ms).saturating_sub(1)));
                times.push(keys.now_ms + claim_ms.max(CLAIM_POLL_MS));
            }
        }
        Ok(times.into_iter().min())
    }

    fn entry_list<'k>(&self, keys: &'k Keys<'_>) -> EntryList<'k> {
        let largest_run = self.largest_run.or(keys.packs_entries.then_some(LARGEST_RUN));
        EntryList::new(keys, at_most(self.count), largest_run, self.claim_ms.is_some())
    }

    fn read_alone(
        &self,
        keys: &mut Keys<'_>,
        stream: &mut Stream<'_>,
        start: ReadFrom,
    ) -> Result<Option<Reply>> {
        keys.touch(&mut stream.key)?;
        let ids = match start {
            ReadFrom::After(id) => after(id),
            _ if self.largest_run.is_some() => {
                keys.edge_id(stream, true)?.unwrap_or_default()..=StreamId::MAX
            }
            _ => {
                return entries_reply(keys, stream, StreamId::MIN..=StreamId::MAX, true, 1, |_| {})
                    .map(unless_empty);
            }
        };
        let mut entries = self.entry_list(keys);
        keys.entries(stream, ids, false, |id, fields| entries.add(id, fields))?;
        entries.finish().map(unless_empty)
    }

    fn read_pending(
        &self,
        keys: &mut Keys<'_>,
        stream: &mut Stream<'_>,
        mut group: Group,
        consumer: &[u8],
        last: StreamId,
    ) -> Result<Reply> {
        // The reply is built first, so that one that is too large changes nothing.
        let pending =
            keys.list_pending(stream, &group, Some(digest(consumer)), after(last), at_most(self.count))?;
        let entries =
            pending.iter().map(|old| entry_reply(&keys.budget, old.id, keys.entry(stream, old.id)?));
        let entries = entries.collect::<Result<_>>()?;
        keys.see_consumer(stream, &mut group, consumer)?;
        for old in pending {
            if keys.entry(stream, old.id)?.is_some() {
                let again = PendingEntry { delivered_ms: keys.now_ms, deliveries: old.deliveries + 1, ..old };
                keys.put_pending(stream, &mut group, Some(old), again, false)?;
            }
        }
        keys.save_group(stream, &mut group).map(|()| Reply::Array(entries))
    }

    fn read_new(
        &self,
        keys: &mut Keys<'_>,
        stream: &mut Stream<'_>,
        mut group: Group,
        consumer: &[u8],
        receipts: &mut Vec<Receipt>,
    ) -> Result<Option<Reply>> {
        let (mut entries, mut ids, mut last_returned, mut has_room) =
            (self.entry_list(keys), Vec::new(), None, true);
        let claimed = match self.claim_ms.and_then(|claim_ms| keys.now_ms.checked_sub(claim_ms)) {
            Some(latest_ms) => oldest_pending(keys, stream, &group, latest_ms, at_most(self.count))?,
            None => Vec::new(),
        };
        for old in &claimed {
            if has_room && let Some(fields) = keys.entry(stream, old.id)? {
                has_room =
                    entries.add_delivered(old.id, fields, [keys.now_ms - old.delivered_ms, old.deliveries]);
            }
        }
        let mut add = |id, fields: Fields<'_>| {
            ids.push(id);
            entries.add(id, fields)
        };
        for id in keys.returned_entries(stream, &group)? {
            if has_room {
                (last_returned, has_room) =
                    (Some(id), keys.entry(stream, id)?.is_none_or(|fields| add(id, fields)));
            }
        }
        if has_room && group.last_id < stream.state.last_id {
            keys.entries(stream, after(group.last_id), false, add)?;
        }
        // The reply is built first, so that one that is too large changes nothing.
        let entries = entries.finish()?;
        let consumer = keys.see_consumer(stream, &mut group, consumer)?;
        for old in claimed {
            let entry =
                PendingEntry { consumer, delivered_ms: keys.now_ms, deliveries: old.deliveries + 1, ..old };
            keys.put_pending(stream, &mut group, Some(old), entry, true)?;
        }
        last_returned.map_or(Ok(()), |last| keys.forget_returned(stream, &group, last))?;
        if !ids.is_empty() {
            let (before, delivered_ms) = ((group.last_id, group.entries_read), keys.now_ms);
            let progress = Progress::of(keys, stream)?;
            // Only a group that was moved back is given entries that are pending already.
            let last_pending =
                (group.pending > 0).then(|| keys.last_pending_id(stream, &group)).transpose()?;
            for &id in &ids {
                if id > group.last_id {
                    progress.advance(&mut group, id);
                }
                if !self.no_ack {
                    let old =
                        if Some(id) <= last_pending { keys.pending_entry(stream, &group, id)? } else { None };
                    let entry = PendingEntry { id, consumer, delivered_ms, deliveries: 1 };
                    keys.put_pending(stream, &mut group, old, entry, true)?;
                }
            }
            receipts.extend(self.block_ms.map(|_| Receipt {
                key: stream.key.name().to_vec(),
                group: group.name.clone(),
                group_number: group.number,
                consumer: (!self.no_ack).then_some(consumer),
                delivered_ms,
                before,
                ids,
            }));
        }
        keys.save_group(stream, &mut group).map(|()| unless_empty(entries))
    }
}

/// The `most` that have been pending for longest, of those that were delivered by `latest_ms` and still exist.
fn oldest_pending(
    keys: &Keys<'_>,
    stream: &Stream<'_>,
    group: &Group,
    latest_ms: u64,
    most: usize,
) -> Result<Vec<PendingEntry>> {
    let (ids, mut oldest) = (StreamId::MIN..=StreamId::MAX, Vec::new());
    let mut due = keys
        .pending_entries(stream, group, None, ids, usize::MAX, |entry| Ok(entry.delivered_ms <= latest_ms))?;
    due.sort_by_key(|entry| entry.delivered_ms);
    for entry in due {
        if oldest.len() == most {
            break;
        }
        oldest.extend(keys.entry(stream, entry.id)?.map(|_| entry));
    }
    Ok(oldest)
}

fn after(id: StreamId) -> RangeInclusive<StreamId> {
    id.next().unwrap_or(id)..=if id == StreamId::MAX { StreamId::MIN } else { StreamId::MAX }
}

fn unless_empty(entries: Reply) -> Option<Reply> {
    Some(entries).filter(|entries| !matches!(entries, Reply::Array(items) if items.is_empty()))
}

/// One stream's entries in a reply, packed in one run if the caller can read that.
struct EntryList<'a> {
    list: ListReply<'a>,
    run: Vec<u8>,
    largest_run: Option<usize>,
    /// For `CLAIM`, whose entries end with their idle time and their number of deliveries.
    with_deliveries: Option<Vec<Reply>>,
    /// How many more it may take.
    left: usize,
    outcome: Result<()>,
}

impl<'a> EntryList<'a> {
    fn new(keys: &'a Keys<'_>, most: usize, largest_run: Option<usize>, is_for_claim: bool) -> Self {
        let (list, with_deliveries) = (ListReply::new(&keys.budget), is_for_claim.then(Vec::new));
        Self { list, run: Vec::new(), largest_run, with_deliveries, left: most, outcome: Ok(()) }
    }

    /// Returns whether it can take another.
    fn add(&mut self, id: StreamId, fields: Fields<'_>) -> bool {
        self.add_delivered(id, fields, [0, 0])
    }

    fn add_delivered(&mut self, id: StreamId, fields: Fields<'_>, deliveries: [u64; 2]) -> bool {
        let bytes = fields.0.len() + 24;
        self.outcome = if let Some(entries) = &mut self.with_deliveries {
            entry_reply(self.list.budget, id, Some(fields)).and_then(|mut entry| {
                if let Reply::Array(items) = &mut entry {
                    items.extend(deliveries.map(Reply::count));
                }
                entries.push(entry);
                self.list.budget.charge(deliveries.len(), 0)
            })
        } else if self.largest_run.is_some() {
            if self.run.is_empty() {
                self.run.reserve(self.left.saturating_mul(bytes).min(LARGEST_RUN / 16));
            }
            self.list.budget.charge(0, bytes).map(|()| fields.add_to(&mut self.run, id))
        } else {
            self.list.add_entry(id, fields)
        };
        self.left -= 1;
        self.outcome.is_ok()
            && self.left > 0
            && self.largest_run.is_none_or(|largest| self.run.len() < largest)
    }

    fn finish(self) -> Result<Reply> {
        self.outcome?;
        Ok(match self.with_deliveries {
            Some(entries) => Reply::Array(entries),
            None if self.run.is_empty() => self.list.finish(),
            None => Reply::Array(vec![Reply::Bulk(self.run)]),
        })
    }
}

/// The entries of a run, as this command's caller takes them.
pub(super) fn unpack_entries(keys: &Keys<'_>, run: &[u8], is_for_claim: bool) -> Result<Reply> {
    let mut entries =
        EntryList::new(keys, usize::MAX, keys.packs_entries.then_some(usize::MAX), is_for_claim);
    Fields::all_in(run).all(|(id, fields)| entries.add(id, fields));
    entries.finish()
}

/// Whether the reads that are blocked on this key, in this group or in none, are worth running. As in Redis, a
/// group's are told when the stream or the group has gone, and the others wait for a new stream.
pub(super) fn is_worth_serving(keys: &mut Keys<'_>, name: &[u8], group: Option<&[u8]>) -> Result<bool> {
    let key = keys.find(name)?;
    let Some(group) = group.filter(|_| key.is_stream()) else {
        return Ok(key.is_stream() || group.is_some());
    };
    let stream = keys.stream(key)?;
    let Some(group) = keys.group(&stream, group)? else { return Ok(true) };
    Ok(group.last_id < stream.state.last_id || !keys.returned_entries(&stream, &group)?.is_empty())
}

/// It does not block, as is right in a transaction.
pub fn read(keys: &mut Keys<'_>, words: &[Vec<u8>], is_for_group: bool) -> Result<Reply> {
    ReadArguments::parse(words, is_for_group, keys.now_ms)?.run(keys, &mut Vec::new())
}
