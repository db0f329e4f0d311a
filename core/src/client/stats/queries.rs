//! The parts of a report that Redis's own commands give.

use std::time::Duration;

use crate::{
    Reply, Request, Result, Scope,
    client::{
        Client, Queue,
        entry::{Description, bytes, items, pair},
        operations::{dead_letters_of, is_absent, pending_entries, returned_and_due_command},
    },
    snapshot::{GroupSummary, Snapshot, StreamSummary, Topic},
    sys::Deadline,
};

const CHANNELS_PER_QUERY: usize = 1024;
/// Finding streams takes a scan of all keys, which must not burden a large server.
const MOST_SCANS: usize = 100;
/// A paused process can hold the store.
const LONGEST_SEARCH: Duration = Duration::from_millis(500);

/// The channels and shard channels in order, and the patterns too unless the bus is a server, which cannot list them.
pub(super) fn topics(client: &Client) -> Result<Vec<Topic>> {
    let mut topics = Vec::new();
    let topic = |scope, name, subscribers| Topic { scope, name, subscribers, pids: Vec::new() };
    if let Some(bus) = client.bus()?.embedded() {
        for scope in Scope::ALL {
            topics.extend(bus.topics(scope)?.into_iter().map(|(name, count)| topic(scope, name, count)));
        }
        return Ok(topics);
    }
    for (scope, mut names, query) in [
        (Scope::Channel, client.channels(None)?, "NUMSUB"),
        (Scope::Shard, client.shard_channels(None)?, "SHARDNUMSUB"),
    ] {
        names.sort_unstable();
        for names in names.chunks(CHANNELS_PER_QUERY) {
            let command =
                ["PUBSUB", query].map(str::as_bytes).into_iter().chain(names.iter().map(Vec::as_slice));
            for counted in items(client.execute(command)?)?.chunks(2) {
                if let [Reply::Bulk(name), Reply::Integer(count @ 1..)] = counted {
                    topics.push(topic(scope, name.clone(), *count as u64));
                }
            }
        }
    }
    Ok(topics)
}

/// Lists the streams of the client's database. `None` if it met a limit, or the bus refused.
pub(super) fn streams(client: &Client, snapshot: &mut Snapshot) -> Option<()> {
    let Snapshot { streams: found, store_error, .. } = snapshot;
    let (deadline, mut queue) = (Deadline::after(Some(LONGEST_SEARCH)), Queue::new(client.clone()));
    let mut ask = |words: &[&[u8]]| {
        let mut answer = None;
        queue.push(Request::command(words), ());
        while answer.is_none() && !deadline.has_passed() {
            queue.advance_blocking(deadline.remaining(), |(), reply| answer = Some(reply));
        }
        answer
    };
    let mut cursor = b"0".to_vec();
    for _ in 0..MOST_SCANS {
        let scanned = ask(&[b"SCAN", &cursor, b"TYPE", b"stream", b"COUNT", b"1000"])?.and_then(pair);
        let [next, names] = scanned.map_err(|error| *store_error = Some(error.to_string())).ok()?;
        for name in items(names).ok()?.into_iter().flat_map(bytes) {
            // It may have been deleted since the scan.
            if let (Ok(Reply::Integer(length)), Ok(groups)) =
                (ask(&[b"XLEN", &name])?, ask(&[b"XINFO", b"GROUPS", &name])?.and_then(items))
                && let Err(place) = found.binary_search_by(|known| known.name.cmp(&name))
            {
                let summarize = |group| group_summary(&name, group, &mut ask);
                let groups =
                    groups.into_iter().flat_map(Description::new).map(summarize).collect::<Option<_>>()?;
                found.insert(place, StreamSummary { name, length: length as u64, groups });
            }
        }
        cursor = bytes(next).ok()?;
        if cursor == b"0" {
            return Some(());
        }
    }
    None
}

/// `None` if `ask` has run out of time.
fn group_summary(
    stream: &[u8],
    group: Description,
    ask: &mut impl FnMut(&[&[u8]]) -> Option<Result<Reply>>,
) -> Option<GroupSummary> {
    let [consumers, pending] = ["consumers", "pending"].map(|name| group.number(name).unwrap_or(0));
    let name = group.bytes("name").to_vec();
    let members = ask(&[b"XINFO", b"CONSUMERS", stream, &name])?.and_then(items).unwrap_or_default();
    let absent: Vec<_> = members.into_iter().flat_map(Description::new).filter(is_absent).collect();
    let unheld = absent.iter().filter_map(|member| member.number("pending")).sum::<u64>();
    let mut unstarted = 0;
    if unheld > 0 {
        let command = returned_and_due_command(stream, &name);
        let due = ask(&Vec::from_iter(command.iter().map(Vec::as_slice)))?.and_then(pending_entries);
        unstarted = due.iter().flatten().filter(|entry| entry.attempts == 0).count() as u64;
    }
    let dead = if let Ok(Reply::Integer(count)) = ask(&[b"XLEN", &dead_letters_of(stream)])? {
        count as u64
    } else {
        0
    };
    Some(GroupSummary {
        name,
        consumers: consumers.saturating_sub(absent.len() as u64),
        pending,
        lag: group.number("lag"),
        unstarted,
        retrying: unheld.saturating_sub(unstarted),
        dead,
    })
}
