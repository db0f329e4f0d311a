//! `XINFO`.

use foldhash::HashMap;

use super::{
    progress::Progress,
    words::{at_most, entries_reply, group_of, id_reply, refusal, stream_to_read},
};
use crate::{
    Reply, Result,
    commands::{
        replies::entry_reply,
        syntax::{bad_subcommand, help, integer, is},
    },
    keyspace::{Consumer, Group, Keys, Stream},
    stream_id::StreamId,
};

const DEFAULT_COUNT: i64 = 10;

pub fn usage() -> Reply {
    help(
        "XINFO",
        &[
            ("CONSUMERS <key> <group>", "List a group's consumers."),
            ("GROUPS <key>", "List a stream's groups."),
            ("STREAM <key> [FULL [COUNT <count>]]", "Describe a stream."),
        ],
    )
}

fn map<'a>(pairs: impl IntoIterator<Item = (&'a str, Reply)>) -> Reply {
    Reply::Array(pairs.into_iter().flat_map(|(name, value)| [Reply::Bulk(name.into()), value]).collect())
}

fn existing<'n>(keys: &mut Keys<'_>, name: &'n [u8]) -> Result<Stream<'n>> {
    Some(stream_to_read(keys, name)?)
        .filter(|stream| stream.key.exists())
        .ok_or_else(|| refusal("no such key"))
}

fn position(progress: &Progress, group: &Group) -> [(&'static str, Reply); 3] {
    [
        ("last-delivered-id", id_reply(group.last_id)),
        ("entries-read", group.entries_read.map_or(Reply::Nil, Reply::count)),
        ("lag", progress.lag(group).map_or(Reply::Nil, Reply::Integer)),
    ]
}

pub fn consumers(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let stream = existing(keys, &words[1])?;
    let since = |time_ms: u64| {
        Reply::Integer(if time_ms == 0 { -1 } else { keys.now_ms.saturating_sub(time_ms) as i64 })
    };
    let describe = |Consumer { name, seen_ms, active_ms, pending, .. }| {
        map([
            ("name", Reply::Bulk(name)),
            ("pending", Reply::count(pending)),
            ("idle", since(seen_ms)),
            ("inactive", since(active_ms)),
        ])
    };
    let consumers = keys.consumers(&stream, &group_of(keys, &stream, &words[1], &words[2])?)?;
    Ok(Reply::Array(consumers.into_iter().map(describe).collect()))
}

pub fn groups(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let stream = existing(keys, &words[1])?;
    let progress = Progress::of(keys, &stream)?;
    let describe = |group: &Group| {
        let sizes = [("consumers", Reply::count(group.consumers)), ("pending", Reply::count(group.pending))];
        map([("name", Reply::Bulk(group.name.clone()))]
            .into_iter()
            .chain(sizes)
            .chain(position(&progress, group)))
    };
    Ok(Reply::Array(keys.groups(&stream)?.iter().map(describe).collect()))
}

pub fn stream(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let stream = existing(keys, &words[1])?;
    let most = match &words[2..] {
        [] => None,
        [full] if is(full, "full") => Some(DEFAULT_COUNT),
        [full, option, count] if is(full, "full") && is(option, "count") => {
            Some(Some(integer(count)?).filter(|&count| count >= 0).unwrap_or(DEFAULT_COUNT))
        }
        _ => return Err(bad_subcommand("XINFO", &words[0])),
    };
    let (progress, state) = (Progress::of(keys, &stream)?, stream.state);
    let mut pairs = vec![
        ("length", Reply::count(state.length)),
        // There is no radix tree, but clients expect these.
        ("radix-tree-keys", Reply::Integer(0)),
        ("radix-tree-nodes", Reply::Integer(0)),
        ("last-generated-id", id_reply(state.last_id)),
        ("max-deleted-entry-id", id_reply(state.max_deleted_id)),
        ("entries-added", Reply::count(state.entries_added)),
        ("recorded-first-entry-id", id_reply(progress.first_id)),
    ];
    keys.budget.charge(3 * pairs.len(), 0)?;
    if let Some(most) = most.map(at_most) {
        let groups = keys
            .groups(&stream)?
            .into_iter()
            .map(|group| whole_group(keys, &stream, &progress, &group, most));
        pairs.extend([
            ("entries", entries_reply(keys, &stream, StreamId::MIN..=StreamId::MAX, false, most, |_| {})?),
            ("groups", Reply::Array(groups.collect::<Result<_>>()?)),
        ]);
    } else {
        let edge = |is_last| match keys.edge_id(&stream, is_last)? {
            Some(id) => entry_reply(&keys.budget, id, keys.entry(&stream, id)?),
            None => Ok(Reply::Nil),
        };
        pairs.extend([
            ("groups", Reply::count(state.groups)),
            ("first-entry", edge(false)?),
            ("last-entry", edge(true)?),
        ]);
    }
    Ok(map(pairs))
}

fn whole_group(
    keys: &Keys<'_>,
    stream: &Stream<'_>,
    progress: &Progress,
    group: &Group,
    most: usize,
) -> Result<Reply> {
    let consumers = keys.consumers(stream, group)?;
    let names: HashMap<_, _> = consumers.iter().map(|consumer| (consumer.id, &consumer.name)).collect();
    let pending = |only: Option<&Consumer>| {
        let entries =
            keys.list_pending(stream, group, only.map(|only| only.id), StreamId::MIN..=StreamId::MAX, most)?;
        let describe = entries.into_iter().map(|entry| {
            let name = names.get(&entry.consumer).filter(|_| only.is_none());
            keys.budget.charge(4, name.map_or(0, |name| name.len()))?;
            let name = name.map(|name| Reply::Bulk(name.to_vec()));
            let figures = [entry.delivered_ms, entry.deliveries].map(Reply::count);
            Ok(Reply::Array([id_reply(entry.id)].into_iter().chain(name).chain(figures).collect()))
        });
        describe.collect::<Result<_>>().map(Reply::Array)
    };
    let describe = |consumer: &Consumer| {
        Ok(map([
            ("name", Reply::Bulk(consumer.name.clone())),
            ("seen-time", Reply::count(consumer.seen_ms)),
            (
                "active-time",
                Reply::Integer(if consumer.active_ms == 0 { -1 } else { consumer.active_ms as i64 }),
            ),
            ("pel-count", Reply::count(consumer.pending)),
            ("pending", pending(Some(consumer))?),
        ]))
    };
    let lists = [
        ("pel-count", Reply::count(group.pending)),
        ("pending", pending(None)?),
        ("consumers", Reply::Array(consumers.iter().map(describe).collect::<Result<_>>()?)),
    ];
    Ok(map([("name", Reply::Bulk(group.name.clone()))]
        .into_iter()
        .chain(position(progress, group))
        .chain(lists)))
}
