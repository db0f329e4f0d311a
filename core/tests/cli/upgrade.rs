//! Two releases share a live bus and its store, while a service is rolled forward and back.
//!
//! Each process is a `nearcast serve`, which every release has. The other release is the command that
//! `NEARCAST_TEST_OTHER_RELEASE` names, or else this build playing a later one.

use std::{
    collections::BTreeSet,
    env, fs,
    path::Path,
    process::{Command, Stdio},
    thread,
};

use nearcast::{Client, Event, Reply, Subscriber};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::{program::Running, servers::PATIENCE};

const PROCESSES: usize = 3;
const EACH: usize = 12;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Release {
    This,
    Other,
}

struct Process {
    release: Release,
    running: Running,
    client: Client,
    news: Subscriber,
}

fn other_command() -> Option<String> {
    env::var("NEARCAST_TEST_OTHER_RELEASE").ok()
}

fn subscribe(client: &Client, channel: &str) -> Subscriber {
    let mut subscriber = client.subscriber().unwrap();
    subscriber.subscribe([channel]).unwrap();
    subscriber.receive(Some(PATIENCE)).unwrap().unwrap();
    subscriber
}

fn next_message(subscriber: &mut Subscriber) -> Vec<u8> {
    match subscriber.receive(Some(PATIENCE)).unwrap() {
        Some(Event::Message(message)) => message.data.to_vec(),
        other => panic!("{other:?} came in place of a message"),
    }
}

impl Process {
    fn start(folder: &Path, release: Release) -> Self {
        let other = other_command().filter(|_| release == Release::Other);
        let mut command = Command::new(other.as_deref().unwrap_or(env!("CARGO_BIN_EXE_nearcast")));
        if release == Release::Other && other.is_none() {
            command.env("NEARCAST_TEST_LATER_RELEASE", "1");
        }
        command.args(["serve", "--port", "0", "--url", &format!("local://{}", folder.display())]);
        command.env("NEARCAST_TEST_SEGMENTS", "8").env_remove("NEARCAST_PASSWORD");
        let mut running = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        let line = running.line();
        let Some((_, url)) = line.split_once(" at ") else { panic!("{release:?}: {}", running.remark()) };
        let client = Client::connect(url).unwrap();
        Self { release, news: subscribe(&client, "news"), running, client }
    }

    /// Publishes, counts, adds jobs, and takes half as many. It returns the jobs that it took, unacknowledged.
    fn work(&self, name: &str) -> Vec<Vec<u8>> {
        let mut taken = Vec::new();
        for number in 0..EACH {
            assert!(self.client.publish("news", payload(name, number)).unwrap() >= PROCESSES as u64 - 1);
            self.client.incr("count").unwrap();
            self.client.xadd("jobs", [("name", format!("{name} {number}"))]).unwrap();
            if number % 2 == 0 {
                taken.extend(take_jobs(&self.client, "1"));
            }
        }
        taken
    }
}

/// Every third is large enough to lie in a block.
fn payload(name: &str, number: usize) -> Vec<u8> {
    format!("{name} {number};").repeat(if number.is_multiple_of(3) { 30_000 } else { 1 }).into()
}

/// Their ids.
fn take_jobs(client: &Client, most: &str) -> Vec<Vec<u8>> {
    let read = ["XREADGROUP", "GROUP", "workers", "worker", "COUNT", most, "STREAMS", "jobs", ">"];
    let item = |reply: &Reply, index: usize| match reply {
        Reply::Array(items) => items[index].clone(),
        other => panic!("{other:?}"),
    };
    let Reply::Array(entries) = item(&item(&client.execute(read).unwrap(), 0), 1) else { panic!() };
    entries.iter().map(|entry| if let Reply::Bulk(id) = item(entry, 0) { id } else { panic!() }).collect()
}

#[derive(Default)]
struct Service {
    processes: Vec<Process>,
    rounds_of_work: usize,
    pending: Vec<Vec<u8>>,
    done: BTreeSet<Vec<u8>>,
}

impl Service {
    /// All work at once, while `meanwhile` runs. Each must hear every message whole, in the same order.
    fn work<T>(&mut self, meanwhile: impl FnOnce() -> T) -> T {
        self.acknowledge();
        let names: Vec<_> =
            (0..self.processes.len()).map(|n| format!("w{}", self.rounds_of_work + n)).collect();
        self.rounds_of_work += names.len();
        let outcome = thread::scope(|scope| {
            let workers: Vec<_> = (self.processes.iter_mut().zip(&names))
                .map(|(process, name)| scope.spawn(move || process.work(name)))
                .collect();
            let outcome = meanwhile();
            self.pending.extend(workers.into_iter().flat_map(|worker| worker.join().unwrap()));
            outcome
        });
        let hear = |process: &mut Process| -> Vec<_> {
            (0..EACH * names.len()).map(|_| next_message(&mut process.news)).collect()
        };
        let heard: Vec<_> = self.processes.iter_mut().map(hear).collect();
        assert!(heard.iter().all(|messages| *messages == heard[0]));
        for name in &names {
            let own = heard[0].iter().filter(|message| message.starts_with(format!("{name} ").as_bytes()));
            assert!(own.cloned().eq((0..EACH).map(|number| payload(name, number))));
        }
        outcome
    }

    /// Whoever took the pending jobs, the newest process acknowledges them.
    fn acknowledge(&mut self) {
        let client = &self.processes.last().unwrap().client;
        for id in self.pending.drain(..) {
            assert_eq!(client.xack("jobs", "workers", [str::from_utf8(&id).unwrap()]), Ok(1));
            assert!(self.done.insert(id));
        }
    }

    /// Stops the oldest process and starts another, while the rest work.
    fn replace_oldest(&mut self, folder: &Path, release: Release, signal: Signal) {
        let mut old = self.processes.remove(0);
        let mut new = self.work(|| {
            old.running.signal(signal);
            old.running.status();
            Process::start(folder, release)
        });
        new.news = subscribe(&new.client, "news");
        self.processes.push(new);
        self.work(|| ());
    }

    /// The newest process laps the log, and so keeps a paused one's records in that one's side file.
    fn pause_oldest(&mut self) {
        let [paused, .., newest] = &mut self.processes[..] else { panic!() };
        let (mut few, mut flood) = (subscribe(&paused.client, "few"), subscribe(&newest.client, "flood"));
        paused.running.signal(Signal::STOP);
        for number in 0..400 {
            newest.client.publish("few", number.to_string()).unwrap();
            newest.client.publish("flood", [0; 10_000]).unwrap();
            next_message(&mut flood);
        }
        paused.running.signal(Signal::CONT);
        (0..400).for_each(|number| assert_eq!(next_message(&mut few), number.to_string().as_bytes()));
    }
}

/// The first two spare words, in which the later release counts its new records and the uses of its feature.
fn later_counts(folder: &Path) -> [u64; 2] {
    let offset: usize = include_str!("../../src/local/format.txt")
        .lines()
        .find_map(|line| line.strip_prefix("Tables.spare ")?.split(' ').next()?.parse().ok())
        .unwrap();
    let arena = fs::read(folder.join("arena")).unwrap();
    arena[offset..].as_chunks().0.first_chunk().unwrap().map(u64::from_ne_bytes)
}

fn roll(first: Release, second: Release) {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    let processes = (0..PROCESSES).map(|_| Process::start(folder, first)).collect();
    let mut service = Service { processes, ..Service::default() };
    service.processes[0].client.execute(["XGROUP", "CREATE", "jobs", "workers", "0", "MKSTREAM"]).unwrap();
    service.work(|| ());
    for release in [second, first] {
        for signal in [Signal::TERM, Signal::KILL, Signal::TERM] {
            service.replace_oldest(folder, release, signal);
            service.pause_oldest();
            if other_command().is_none() {
                let [records, uses] = later_counts(folder);
                service.work(|| ());
                let later = service.processes.iter().filter(|one| one.release == Release::Other).count();
                let [records_now, uses_now] = later_counts(folder);
                assert_eq!((records_now > records, uses_now > uses), (later > 0, later == PROCESSES));
            }
        }
    }
    let (client, total) = (service.processes[0].client.clone(), service.rounds_of_work * EACH);
    service.pending.extend(take_jobs(&client, "100000"));
    service.acknowledge();
    assert_eq!((service.done.len(), client.get("count")), (total, Ok(Some(total.to_string().into()))));
}

#[test]
fn a_service_rolls_to_the_other_release_and_back_and_loses_nothing() {
    roll(Release::This, Release::Other);
}

#[test]
fn the_same_holds_on_a_bus_that_the_other_release_made() {
    roll(Release::Other, Release::This);
}
