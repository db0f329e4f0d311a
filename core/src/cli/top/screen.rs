//! Lays a snapshot out as lines. Names come last in a row, where a narrow terminal cuts them off.

use std::cmp::Reverse;

use super::causes::{Cause, cause};
use crate::{
    cli::terminal::Escaped,
    snapshot::{
        Process, ProcessStatus, Report, ServiceSummary, SlowReader, Snapshot, TopicUse, Traffic, Unheard,
        kind_of,
    },
};

const COLUMN: usize = 9;
const LONGEST_NAME: usize = 200;
const PIDS_LISTED: usize = 4;
const UNKNOWN: &str = "-";

struct TextTable {
    heading: String,
    rows: Vec<String>,
}

/// At most `height` lines. Only a host bus has processes to show.
pub(super) fn draw(address: &str, snapshot: &Snapshot, has_processes: bool, height: usize) -> Vec<String> {
    let Snapshot { processes, topics, .. } = snapshot;
    let subscriptions: u64 = topics.iter().map(|topic| topic.subscribers).sum();
    let members = match has_processes {
        true => format!("processes: {}", processes.len()),
        false => "(only local:// shows processes and rates)".to_owned(),
    };
    let mut lines = vec![format!("{}   subscriptions: {subscriptions}   {members}", Escaped::text(address))];
    lines.extend(
        snapshot.store_error.iter().map(|error| format!("keys cannot be read: {}", Escaped::text(error))),
    );
    let mut tables = vec![
        held_back_table(snapshot),
        store_holder_table(snapshot),
        slow_readers(processes),
        unheard_table(snapshot),
        process_table(processes),
        service_table(snapshot),
        topic_table(snapshot),
        store_table(snapshot),
        stream_table(snapshot),
    ];
    tables.retain(|table| !table.rows.is_empty());
    let mut tables_left = tables.len();
    for TextTable { heading, mut rows } in tables {
        let max_rows = (height.saturating_sub(lines.len()) / tables_left).saturating_sub(2).max(2);
        tables_left -= 1;
        if rows.len() > max_rows {
            let hidden = rows.drain(max_rows - 1..).count();
            rows.push(format!("{:>COLUMN$} and {hidden} more", "..."));
        }
        lines.extend([String::new(), heading].into_iter().chain(rows));
    }
    lines.truncate(height);
    lines
}

fn subscriptions(reader: &SlowReader) -> String {
    match reader.subscriptions {
        0 => "no subscription".to_owned(),
        1 => name(&reader.first_name),
        count => format!("{} and {} more", name(&reader.first_name), count - 1),
    }
}

fn held_back_table(snapshot: &Snapshot) -> TextTable {
    let describe = |publisher: &Process| {
        let holder = snapshot.holder_of(publisher)?;
        let detail = match (&holder.process.status, holder.reader) {
            (ProcessStatus::Paused(_), _) => "paused".to_owned(),
            (_, reader) => reader.map_or("has caught up".to_owned(), subscriptions),
        };
        let waited = format!("{:.1}s", publisher.waits.total_us as f64 / 1e6);
        let cells = [&*pid(publisher), &waited, &format!("{}s", holder.age_ms / 1_000), &pid(holder.process)];
        let programs = [publisher, holder.process].map(|process| name(&process.program));
        Some(row(cells, &format!("{}: {detail}", programs.join(" waits for "))))
    };
    TextTable {
        heading: row(["PID", "WAITED", "AGO", "BY PID"], "PUBLISHERS HELD BACK"),
        rows: snapshot.processes.iter().filter_map(describe).collect(),
    }
}

fn slow_readers(processes: &[Process]) -> TextTable {
    let mut readers = Vec::new();
    for process in processes {
        let (pid, program) = (pid(process), name(&process.program));
        match &process.status {
            ProcessStatus::Paused(held @ 1..) => {
                let bytes = format!("<{}", abbreviate(*held));
                readers.push((*held, row([&pid, "?", &bytes, "?"], &format!("{program}: paused"))));
            }
            ProcessStatus::Running(report) => readers.extend(report.backlogs.behind.iter().map(|reader| {
                let lost = abbreviate(reader.lost) + if reader.was_overrun { "+?" } else { "" };
                let cells =
                    [&*pid, &abbreviate(reader.backlog.messages), &abbreviate(reader.backlog.bytes), &lost];
                (reader.backlog.bytes, row(cells, &format!("{program}: {}", subscriptions(reader))))
            })),
            _ => {}
        }
    }
    readers.sort_by_key(|&(bytes, _)| Reverse(bytes));
    let rows = readers.into_iter().map(|(_, row)| row).collect();
    TextTable { heading: row(["PID", "BACKLOG", "BYTES", "LOST"], "SLOWEST READERS"), rows }
}

fn process_table(processes: &[Process]) -> TextTable {
    let describe = |process: &Process| {
        let (state, report) = (process.status.word(), process.status.report());
        let numbers = report.map(|Report { backlogs, rates, .. }| {
            let (messages, bytes) = rates.total.map(|total| (total.messages, total.bytes)).unzip();
            [Some(backlogs.subscribers), messages, bytes, Some(backlogs.lost)]
        });
        let [readers, messages, bytes, lost] =
            numbers.unwrap_or_default().map(|number| number.map_or(UNKNOWN.into(), abbreviate));
        let mut program = name(&process.program);
        if let Some(report) = report
            && report.backlogs.replaced > 0
        {
            program += &format!(" ({} replaced by newer)", abbreviate(report.backlogs.replaced));
        }
        let version = name(process.version.as_deref().unwrap_or("?").as_bytes());
        row([&pid(process), state, &readers, &messages, &bytes, &lost, &version], &program)
    };
    let mut processes: Vec<_> = processes.iter().collect();
    processes.sort_by_key(|process| match &process.status {
        ProcessStatus::Paused(_) => (0, process.pid),
        ProcessStatus::Running(_) => (1, process.pid),
        ProcessStatus::Publisher => (2, process.pid),
    });
    let heading = row(["PID", "STATE", "READERS", "MSG/S", "BYTES/S", "LOST", "VERSION"], "PROGRAM");
    TextTable { heading, rows: processes.into_iter().map(describe).collect() }
}

fn service_table(snapshot: &Snapshot) -> TextTable {
    let describe = |(service, summary): (&Vec<u8>, &ServiceSummary)| {
        let [requests, bytes] = rate_cells(summary.rate);
        let pids = Vec::from_iter(summary.pids.iter().copied());
        let processes = if pids.is_empty() { String::new() } else { format!(": {}", holders(&pids)) };
        row([&abbreviate(summary.responders), &requests, &bytes], &(name(service) + &processes))
    };
    TextTable {
        heading: row(["COUNT", "REQ/S", "BYTES/S"], "SERVICE: RESPONDERS"),
        rows: snapshot.services.iter().map(describe).collect(),
    }
}

fn holders(pids: &[u32]) -> String {
    let listed: Vec<_> = pids.iter().take(PIDS_LISTED).map(u32::to_string).collect();
    match pids.len() - listed.len() {
        _ if pids.is_empty() => UNKNOWN.to_owned(),
        0 => listed.join(","),
        more => format!("{}+{more}", listed.join(",")),
    }
}

fn rate_cells(rate: Option<Traffic>) -> [String; 2] {
    rate.map_or([UNKNOWN; 2].map(String::from), |traffic| [traffic.messages, traffic.bytes].map(abbreviate))
}

fn topic_table(snapshot: &Snapshot) -> TextTable {
    let topics = snapshot.topics_by_use();
    let width = topics.iter().map(|topic| holders(topic.pids).len()).fold(COLUMN, usize::max);
    let describe = |TopicUse { scope, name: topic, subscribers, pids, rate }| {
        let [messages, bytes] = rate_cells(rate);
        row(
            [
                kind_of(scope),
                &abbreviate(subscribers),
                &messages,
                &bytes,
                &format!("{:>width$}", holders(pids)),
            ],
            &name(topic),
        )
    };
    TextTable {
        heading: row(["KIND", "SUBS", "MSG/S", "BYTES/S", &format!("{:>width$}", "PIDS")], "NAME"),
        rows: topics.into_iter().map(describe).collect(),
    }
}

fn unheard_table(snapshot: &Snapshot) -> TextTable {
    let describe = |unheard: &Unheard| {
        let why = match cause(unheard, &snapshot.topics) {
            Cause::LateSubscriber => "its subscriber came later".to_owned(),
            Cause::NearMiss(topic) => {
                format!("no subscriber, but the {} '{}' has one", kind_of(topic.scope), name(&topic.name))
            }
            Cause::NoSubscriber if unheard.is_cut_short => "no subscriber at the time".to_owned(),
            Cause::NoSubscriber => "no subscriber".to_owned(),
        };
        let (kind, more) =
            (if unheard.sharded { "shard " } else { "" }, if unheard.is_cut_short { "..." } else { "" });
        row(
            [&unheard.pid.to_string(), &format!("{}s", unheard.age_ms / 1_000)],
            &format!("{kind}'{}{more}': {why}", name(&unheard.name)),
        )
    };
    TextTable {
        heading: row(["PID", "AGO"], "PUBLISHES THAT NO ONE HEARD"),
        rows: snapshot.unheard.iter().map(describe).collect(),
    }
}

fn store_holder_table(snapshot: &Snapshot) -> TextTable {
    let rows = snapshot.store_holder().map(|holder| {
        row([&pid(holder.process), &format!("{}s", holder.age_ms / 1_000)], &name(&holder.process.program))
    });
    TextTable { heading: row(["PID", "AGO"], "STOOD STILL WITH THE KEY STORE"), rows: Vec::from_iter(rows) }
}

fn store_table(snapshot: &Snapshot) -> TextTable {
    let rows = snapshot.store.map(|store| {
        let [max, files] = [Some(store.max).filter(|&max| max != 0), store.file_bytes]
            .map(|bytes| bytes.map_or(UNKNOWN.into(), abbreviate));
        row([&abbreviate(store.keys), &abbreviate(store.used), &max, &files], "all databases")
    });
    TextTable { heading: row(["KEYS", "USED", "MAX", "FILES"], "KEY STORE"), rows: Vec::from_iter(rows) }
}

fn stream_table(snapshot: &Snapshot) -> TextTable {
    let mut rows = Vec::new();
    for stream in &snapshot.streams {
        let (length, own) = (abbreviate(stream.length), name(&stream.name));
        rows.extend(
            stream
                .groups
                .is_empty()
                .then(|| row([&length, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN], &own)),
        );
        for group in &stream.groups {
            let [waiting, running, retrying, dead] =
                group.jobs().map(|(_, count)| count.map_or("?".to_owned(), abbreviate));
            rows.push(row(
                [&length, &abbreviate(group.consumers), &waiting, &running, &retrying, &dead],
                &format!("{own}: {}", name(&group.name)),
            ));
        }
    }
    rows.extend(
        snapshot
            .are_streams_partial
            .then(|| format!("{:>COLUMN$} the search for streams did not finish", "...")),
    );
    TextTable {
        heading: row(["ENTRIES", "MEMBERS", "WAITING", "RUNNING", "RETRYING", "DEAD"], "STREAM: GROUP"),
        rows,
    }
}

fn row<const N: usize>(cells: [&str; N], name: &str) -> String {
    cells.iter().map(|cell| format!("{cell:>COLUMN$} ")).collect::<String>() + " " + name
}

fn pid(process: &Process) -> String {
    process.pid.map_or("?".to_owned(), |pid| pid.to_string())
}

fn name(bytes: &[u8]) -> String {
    let more = if bytes.len() > LONGEST_NAME { "..." } else { "" };
    format!("{}{more}", Escaped(&bytes[..bytes.len().min(LONGEST_NAME)]))
}

fn abbreviate(number: u64) -> String {
    match number {
        0..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1}M", number as f64 / 1e6),
        _ => format!("{:.1}G", number as f64 / 1e9),
    }
}
