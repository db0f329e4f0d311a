//! `XGROUP`, `XACK` and `XPENDING`.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::words::{
    group_of, id, id_or_edge, id_reply, range, refusal, stream_and_group, stream_to_read, stream_to_write,
};
use crate::{
    Error, Reply, Result,
    commands::syntax::{bad_subcommand, help, integer, is, ok, syntax_error},
    keyspace::{Keys, PendingEntry, Stream, digest},
    stream_id::StreamId,
};

pub fn usage() -> Reply {
    help(
        "XGROUP",
        &[
            (
                "CREATE <key> <group> <id|$> [MKSTREAM] [ENTRIESREAD <count>]",
                "Make a group that reads on after the id.",
            ),
            ("CREATECONSUMER <key> <group> <consumer>", "Add a consumer to a group."),
            ("DELCONSUMER <key> <group> <consumer>", "Delete a consumer with its pending entries."),
            ("DESTROY <key> <group>", "Delete a group."),
            ("SETID <key> <group> <id|$> [ENTRIESREAD <count>]", "Have a group read on after the id."),
        ],
    )
}

/// `MKSTREAM` and `ENTRIESREAD`.
fn options(subcommand: &[u8], mut words: &[Vec<u8>]) -> Result<(bool, Option<u64>)> {
    let (mut makes_stream, mut entries_read) = (false, None);
    loop {
        words = match words {
            [] => return Ok((makes_stream, entries_read)),
            [option, rest @ ..] if is(subcommand, "create") && is(option, "mkstream") => {
                makes_stream = true;
                rest
            }
            [option, count, rest @ ..] if is(option, "entriesread") => {
                entries_read = match integer(count)? {
                    ..-1 => return Err(refusal("value for ENTRIESREAD must be positive or -1")),
                    count => count.try_into().ok(),
                };
                rest
            }
            _ => return Err(bad_subcommand("XGROUP", subcommand)),
        };
    }
}

fn stream<'n>(keys: &mut Keys<'_>, name: &'n [u8], may_be_missing: bool) -> Result<Stream<'n>> {
    let missing = "The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the \
                   MKSTREAM option to create an empty stream automatically.";
    Some(stream_to_write(keys, name)?)
        .filter(|stream| may_be_missing || stream.key.exists())
        .ok_or_else(|| refusal(missing))
}

pub fn create(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (makes_stream, entries_read) = options(&words[0], &words[4..])?;
    let mut stream = stream(keys, &words[1], makes_stream)?;
    if words.len() > 7 {
        return Err(bad_subcommand("XGROUP", &words[0]));
    }
    let last_id = if words[3] == b"$" { stream.state.last_id } else { id(&words[3])? };
    if keys.group(&stream, &words[2])?.is_some() {
        return Err(Error::response("BUSYGROUP Consumer Group name already exists"));
    }
    let mut group = keys.new_group(&mut stream, &words[2])?;
    (group.last_id, group.entries_read) =
        (last_id, entries_read.map(|read| read.min(stream.state.entries_added)));
    keys.notify(b't', "xgroup-create", &stream.key)?;
    keys.save_group(&mut stream, &mut group).map(|()| ok())
}

pub fn set_id(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (_, entries_read) = options(&words[0], &words[4..])?;
    let mut stream = stream(keys, &words[1], false)?;
    let mut group = group_of(keys, &stream, &words[1], &words[2])?;
    if words.len() > 6 {
        return Err(bad_subcommand("XGROUP", &words[0]));
    }
    group.last_id = if words[3] == b"$" { stream.state.last_id } else { id_or_edge(&words[3], 0)? };
    group.entries_read = entries_read.map(|read| read.min(stream.state.entries_added));
    keys.forget_returned(&stream, &group, StreamId::MAX)?;
    keys.wake_followers(&stream.key);
    keys.notify(b't', "xgroup-setid", &stream.key)?;
    keys.save_group(&mut stream, &mut group).map(|()| ok())
}

pub fn destroy(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream(keys, &words[1], false)?;
    let Some(group) = keys.group(&stream, &words[2])? else { return Ok(Reply::Integer(0)) };
    keys.delete_group(&mut stream, group)?;
    keys.notify(b't', "xgroup-destroy", &stream.key).map(|()| Reply::Integer(1))
}

pub fn create_consumer(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream(keys, &words[1], false)?;
    let mut group = group_of(keys, &stream, &words[1], &words[2])?;
    if keys.consumer(&stream, &group, digest(&words[3]))?.is_some() {
        return Ok(Reply::Integer(0));
    }
    keys.grow_stream(&mut stream, words[3].len())?;
    keys.see_consumer(&mut stream, &mut group, &words[3])?;
    keys.save_group(&mut stream, &mut group).map(|()| Reply::Integer(1))
}

pub fn delete_consumer(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream(keys, &words[1], false)?;
    let mut group = group_of(keys, &stream, &words[1], &words[2])?;
    let Some(consumer) = keys.consumer(&stream, &group, digest(&words[3]))? else {
        return Ok(Reply::Integer(0));
    };
    keys.delete_consumer(&mut stream, &mut group, &consumer)?;
    keys.notify(b't', "xgroup-delconsumer", &stream.key)?;
    keys.save_group(&mut stream, &mut group).map(|()| Reply::count(consumer.pending))
}

pub fn acknowledge(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut stream = stream_to_read(keys, &words[0])?;
    let Some(mut group) = keys.group(&stream, &words[1])? else { return Ok(Reply::Integer(0)) };
    let before = group.pending;
    // The row that was added last is the quickest to delete.
    for id in words[2..].iter().rev().map(|word| id(word)).collect::<Result<Vec<_>>>()? {
        if let Some(entry) = keys.pending_entry(&stream, &group, id)? {
            keys.remove_pending(&mut stream, &mut group, entry)?;
        }
    }
    if group.pending != before {
        keys.save_group(&mut stream, &mut group)?;
    }
    Ok(Reply::count(before - group.pending))
}

pub fn pending(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (least_idle_ms, rest) = match &words[2..] {
        [] => return summary(keys, words),
        rest if !(3..=6).contains(&rest.len()) => return Err(syntax_error()),
        [option, time, rest @ ..] if is(option, "idle") => (integer(time)?, rest),
        rest => (0, rest),
    };
    let [start, end, count, consumer @ ..] = rest else { return Err(syntax_error()) };
    let (most, ids) = (integer(count)?.try_into().unwrap_or(0), range(start, end)?);
    let (stream, group) = stream_and_group(keys, &words[0], &words[1], "")?;
    let idle_ms = |entry: &PendingEntry| keys.now_ms.saturating_sub(entry.delivered_ms) as i64;
    let consumer = consumer.first().map(|name| digest(name));
    let entries = keys.pending_entries(&stream, &group, consumer, ids, most, |entry| {
        if idle_ms(entry) >= least_idle_ms { keys.budget.charge(5, 0).map(|()| true) } else { Ok(false) }
    })?;
    let mut names = HashMap::default();
    let describe = |entry: PendingEntry| {
        if let Entry::Vacant(place) = names.entry(entry.consumer) {
            place.insert(keys.consumer(&stream, &group, entry.consumer)?.map(|consumer| consumer.name));
        }
        keys.budget.charge(0, names[&entry.consumer].as_ref().map_or(0, Vec::len))?;
        let name = names[&entry.consumer].clone().map_or(Reply::Nil, Reply::Bulk);
        Ok(Reply::Array(vec![
            id_reply(entry.id),
            name,
            Reply::Integer(idle_ms(&entry)),
            Reply::count(entry.deliveries),
        ]))
    };
    entries.into_iter().map(describe).collect::<Result<_>>().map(Reply::Array)
}

fn summary(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (stream, group) = stream_and_group(keys, &words[0], &words[1], "")?;
    let Some(first) = keys.list_pending(&stream, &group, None, StreamId::MIN..=StreamId::MAX, 1)?.pop()
    else {
        return Ok(Reply::Array(vec![Reply::Integer(0), Reply::Nil, Reply::Nil, Reply::Nil]));
    };
    let busy = keys.consumers(&stream, &group)?.into_iter().filter(|consumer| consumer.pending > 0);
    let busy = busy.map(|consumer| {
        Reply::Array([consumer.name, consumer.pending.to_string().into()].map(Reply::Bulk).into())
    });
    let last = keys.last_pending_id(&stream, &group)?;
    Ok(Reply::Array(vec![
        Reply::count(group.pending),
        id_reply(first.id),
        id_reply(last),
        Reply::Array(busy.collect()),
    ]))
}
