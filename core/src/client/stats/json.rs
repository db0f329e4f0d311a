//! A report as JSON. `docs/command-line.md` describes its keys.

use serde_json::{Value, json};

use crate::{
    Scope,
    snapshot::{
        Holder, Process, ProcessStatus, ServiceSummary, SlowReader, Snapshot, StreamSummary, TopicUse,
        Traffic, Unheard, hex, kind_of,
    },
};

/// Adds a name to an object. One that is not UTF-8 is in hexadecimal, under a key that ends in `_hex`.
pub(crate) fn named(key: &str, name: &[u8], mut object: Value) -> Value {
    match str::from_utf8(name) {
        Ok(text) => object[key] = text.into(),
        Err(_) => object[format!("{key}_hex")] = hex(name).into(),
    }
    object
}

pub(crate) fn to_json(address: &str, snapshot: &Snapshot) -> Value {
    json!({
        "address": address,
        "processes": Value::from_iter(snapshot.processes.iter().map(|one| process(one, snapshot))),
        "channels": Value::from_iter(snapshot.topics_by_use().into_iter().map(topic)),
        "services": Value::from_iter(snapshot.services.iter().map(|(name, one)| service(name, one))),
        "streams": Value::from_iter(snapshot.streams.iter().map(stream)),
        "streams_partial": snapshot.are_streams_partial,
        "store": snapshot.store.map(|store| json!({
            "keys": store.keys,
            "used_bytes": store.used,
            "max_bytes": store.max,
            "file_bytes": store.file_bytes,
        })),
        "store_error": snapshot.store_error,
        "store_held_up_by": snapshot.store_holder().map(holding_process),
        "unheard": Value::from_iter(snapshot.unheard.iter().map(unheard)),
    })
}

fn with_rate(rate: Option<Traffic>, mut object: Value) -> Value {
    object["messages_per_second"] = rate.map(|rate| rate.messages).into();
    object["bytes_per_second"] = rate.map(|rate| rate.bytes).into();
    object
}

fn process(process: &Process, snapshot: &Snapshot) -> Value {
    let report = process.status.report();
    let backlogs = report.map(|report| &report.backlogs);
    let object = json!({
        "id": format!("{:016x}", process.id),
        "pid": process.pid,
        "version": process.version,
        "state": process.status.word(),
        "published": process.published,
        "unheard": process.unheard,
        "waited_seconds": process.waits.total_us as f64 / 1e6,
        "held_back_by": snapshot.holder_of(process).map(holder),
        "subscribers": backlogs.map(|all| all.subscribers),
        "lost": backlogs.map(|all| all.lost),
        "replaced": backlogs.map(|all| all.replaced),
        "held_bytes": if let ProcessStatus::Paused(bytes) = process.status { Some(bytes) } else { None },
        "slow_readers": Value::from_iter(backlogs.iter().flat_map(|all| &all.behind).map(slow_reader)),
    });
    named("program", &process.program, with_rate(report.and_then(|report| report.rates.total), object))
}

fn holding_process(Holder { process, age_ms, .. }: Holder<'_>) -> Value {
    let object = json!({
        "id": format!("{:016x}", process.id),
        "pid": process.pid,
        "seconds_ago": age_ms as f64 / 1e3,
    });
    named("program", &process.program, object)
}

fn holder(holder: Holder<'_>) -> Value {
    let (reader, mut object) = (holder.reader, holding_process(holder));
    match reader {
        Some(reader) => object = named("first_subscription", &reader.first_name, object),
        None => object["first_subscription"] = Value::Null,
    }
    object
}

fn slow_reader(reader: &SlowReader) -> Value {
    let SlowReader { bucket, backlog, lost, was_overrun, subscriptions, first_name } = reader;
    let object = json!({
        "messages": backlog.messages,
        "bytes": backlog.bytes,
        "lost": lost,
        "lost_more": was_overrun,
        "subscriptions": subscriptions,
        "is_pacing": *bucket != 0,
    });
    named("first_subscription", first_name, object)
}

fn topic(topic: TopicUse<'_>) -> Value {
    let object =
        json!({ "kind": kind_of(topic.scope), "subscribers": topic.subscribers, "pids": topic.pids });
    named("name", topic.name, with_rate(topic.rate, object))
}

fn service(name: &[u8], service: &ServiceSummary) -> Value {
    let object = json!({ "responders": service.responders, "pids": service.pids });
    named("name", name, with_rate(service.rate, object))
}

fn stream(stream: &StreamSummary) -> Value {
    let groups = stream.groups.iter().map(|group| {
        let jobs = Value::from_iter(group.jobs());
        named(
            "name",
            &group.name,
            json!({ "consumers": group.consumers, "pending": group.pending, "lag": group.lag, "jobs": jobs }),
        )
    });
    named("name", &stream.name, json!({ "length": stream.length, "groups": Value::from_iter(groups) }))
}

fn unheard(unheard: &Unheard) -> Value {
    let object = json!({
        "kind": kind_of(if unheard.sharded { Scope::Shard } else { Scope::Channel }),
        "name_is_cut_short": unheard.is_cut_short,
        "seconds_ago": unheard.age_ms as f64 / 1e3,
        "pid": unheard.pid,
        "subscribers_now": unheard.subscribers_now,
    });
    named("name", &unheard.name, object)
}
