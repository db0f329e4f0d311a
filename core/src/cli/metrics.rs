//! `nearcast metrics`: one report in Prometheus's text format.

use std::{fmt::Write as _, io::Write};

use super::{Outcome, terminal::is_unprintable};
use crate::{
    Client,
    snapshot::{BacklogReport, GroupSummary, Process, ProcessStatus, Snapshot, StoreMemory, hex, kind_of},
    sys::terminal::StandardStream,
};

/// A metric's name and help, and how to read its value.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const OF_A_PROCESS: [Metric<Process>; 9] = [
    ("paused", "Whether the process did not answer.", |one| {
        Some(matches!(one.status, ProcessStatus::Paused(_)).into())
    }),
    ("published_total", "Messages that it has published.", |one| one.published),
    ("unheard_total", "Messages that it has published to no subscriber.", |one| one.unheard),
    ("waited_microseconds_total", "The time that its publishes have waited for readers.", |one| {
        Some(one.waits.total_us)
    }),
    ("subscribers", "Its subscribers.", |one| Some(backlogs(one)?.subscribers)),
    ("lost_messages", "Messages that its open subscribers have lost.", |one| Some(backlogs(one)?.lost)),
    ("replaced_messages", "Messages that newer ones replaced, for its open subscribers.", |one| {
        Some(backlogs(one)?.replaced)
    }),
    ("backlog_messages", "Unread messages of its eight slowest subscribers.", |one| {
        Some(backlogs(one)?.behind.iter().map(|reader| reader.backlog.messages).sum())
    }),
    ("backlog_bytes", "Unread bytes of its eight slowest subscribers, or of a paused process.", |one| {
        match one.status {
            ProcessStatus::Paused(bytes) => Some(bytes),
            _ => Some(backlogs(one)?.behind.iter().map(|reader| reader.backlog.bytes).sum()),
        }
    }),
];

const OF_A_GROUP: [Metric<GroupSummary>; 3] = [
    ("consumers", "The group's members.", |group| Some(group.consumers)),
    ("pending", "Entries that it has read and not acknowledged.", |group| Some(group.pending)),
    ("lag", "Entries that it has not read.", |group| group.lag),
];

const OF_THE_STORE: [Metric<StoreMemory>; 4] = [
    ("keys", "Keys in all databases.", |store| Some(store.keys)),
    ("used_bytes", "What the keys count for against maxmemory.", |store| Some(store.used)),
    ("max_bytes", "The maxmemory setting, or 0 for no cap.", |store| Some(store.max)),
    ("file_bytes", "The size of the store's files.", |store| store.file_bytes),
];

fn backlogs(process: &Process) -> Option<&BacklogReport> {
    process.status.report().map(|report| &report.backlogs)
}

/// The format has escapes for only three characters, so any other odd name is in hexadecimal, under another label.
fn label(key: &str, value: impl AsRef<[u8]>) -> String {
    match str::from_utf8(value.as_ref()) {
        Ok(text) if !text.chars().any(|letter| is_unprintable(letter) && letter != '\n') => {
            format!("{key}=\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
        }
        _ => format!("{key}_hex=\"{}\"", hex(value.as_ref())),
    }
}

struct MetricsText {
    text: String,
    bus: String,
}

impl MetricsText {
    fn add(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Vec<String>, Option<u64>)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP nearcast_{name} {help}\n# TYPE nearcast_{name} {kind}");
        for (mut labels, value) in samples {
            labels.insert(0, self.bus.clone());
            value.inspect(|value| _ = writeln!(self.text, "nearcast_{name}{{{}}} {value}", labels.join(",")));
        }
    }
}

fn process_labels(prefix: &str, process: &Process) -> Vec<String> {
    // Process ids repeat across containers.
    let (id, pid) = (format!("{:016x}", process.id), process.pid.unwrap_or(0).to_string());
    let values = [("id", id.as_bytes()), ("pid", pid.as_bytes()), ("program", &process.program)];
    values.map(|(key, value)| label(&format!("{prefix}{key}"), value)).into()
}

fn render(address: &str, snapshot: &Snapshot) -> String {
    let Snapshot { processes, topics, streams, .. } = snapshot;
    let mut page = MetricsText { text: String::new(), bus: label("bus", address) };
    page.add("processes", "Processes on a host bus.", [(Vec::new(), Some(processes.len() as u64))]);
    for (name, help, read) in OF_A_PROCESS {
        let samples = processes.iter().map(|process| (process_labels("", process), read(process)));
        page.add(&format!("process_{name}"), help, samples);
    }
    let held_back = processes.iter().filter_map(|process| {
        let holder = snapshot.holder_of(process)?;
        let mut labels = [process_labels("", process), process_labels("by_", holder.process)].concat();
        labels.extend(holder.reader.map(|reader| label("by_subscription", &reader.first_name)));
        Some((labels, Some(1)))
    });
    page.add("process_held_back", "Names the reader that it last waited for, within a minute.", held_back);
    let subscriptions = topics.iter().map(|topic| {
        (vec![label("kind", kind_of(topic.scope)), label("name", &topic.name)], Some(topic.subscribers))
    });
    page.add("subscriptions", "Subscriptions to a channel or a pattern.", subscriptions);
    let services =
        snapshot.services.iter().map(|(name, one)| (vec![label("service", name)], Some(one.responders)));
    page.add("service_responders", "A service's responders.", services);
    for (name, help, read) in OF_THE_STORE {
        page.add(&format!("store_{name}"), help, snapshot.store.map(|store| (Vec::new(), read(&store))));
    }
    let held_up = snapshot.store_holder().map(|holder| (process_labels("by_", holder.process), Some(1)));
    page.add(
        "store_held_up",
        "Names the process that last stood still with the store, within a minute.",
        held_up,
    );
    let failing = snapshot.store_error.as_ref().map(|_| (Vec::new(), Some(1)));
    page.add("store_failing", "Keys cannot be read. `nearcast top` says why.", failing);
    let lengths = streams.iter().map(|stream| (vec![label("stream", &stream.name)], Some(stream.length)));
    page.add("stream_entries", "Entries in a stream.", lengths);
    let groups = streams.iter().flat_map(|stream| {
        stream
            .groups
            .iter()
            .map(|group| (vec![label("stream", &stream.name), label("group", &group.name)], group))
    });
    for (name, help, read) in OF_A_GROUP {
        page.add(&format!("group_{name}"), help, groups.clone().map(|(labels, group)| (labels, read(group))));
    }
    let jobs = groups.flat_map(|(labels, group)| {
        group.jobs().map(|(state, count)| ([&labels[..], &[label("state", state)]].concat(), count))
    });
    page.add("jobs", "A group's jobs that are waiting, running, retrying or dead.", jobs);
    page.text
}

pub(super) fn run(client: &Client) -> Outcome {
    let mut output = StandardStream::output();
    output.write_all(render(&client.address(), &client.snapshot()?.of_others()).as_bytes())?;
    Ok(output.flush()?)
}
