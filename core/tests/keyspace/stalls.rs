//! Processes stop at every failpoint of the store, in random order, and are resumed or killed some time later.
//! Others count and work on a stream meanwhile, and must get on while those are still stopped.

use std::{
    collections::{BTreeSet, VecDeque},
    fs::{self, File},
    path::Path,
    time::{Duration, Instant},
};

use fastrand::Rng;
use nearcast::{Client, Reply, Request, stop_at_failpoint};
use tempfile::TempDir;

use crate::{
    fixture::{Bus, Child, Listener, run, set_test_setting},
    servers::eventually,
    stream_kills::{add_job, assert_acknowledged_adds_are_there, note, noted, words},
};

const POINTS: &str = "keys.opening keys.locked keys.written keys.uncounted keys.committed keys.announced \
    keys.reserved taking.reserved taking.taken taking.reading taking.filled taking.offered taking.placing taking.placed";
const DURABLE_POINTS: &str = "journal.begun journal.leading journal.written journal.synced journal.snapshot \
    journal.drafted journal.placing journal.placed";
/// No one else uses the store at these, which have tests of their own.
const FIRST_USERS_POINTS: &str = "keys.created journal.loading";

struct Run {
    bus: Bus,
    options: &'static str,
    journals: TempDir,
    /// A process ends when a file of its name appears here.
    orders: TempDir,
}

impl Run {
    fn connect(&self) -> Client {
        Client::connect(&format!("{}{}", self.bus.address, self.options)).unwrap()
    }

    /// Works until it is told to end. Every reply must be the one that a store of its own would give.
    fn work(&self, name: u32, value_bytes: usize) {
        let (client, mut journal) =
            (self.connect(), File::create(self.journals.path().join(name.to_string())).unwrap());
        let mut longest = Duration::ZERO;
        for number in (1..).take_while(|_| !self.orders.path().join(name.to_string()).exists()) {
            let mut timed = |command: &mut dyn FnMut()| {
                let began = Instant::now();
                command();
                longest = longest.max(began.elapsed());
            };
            timed(&mut || assert_eq!(client.incr(format!("own:{name}")), Ok(number)));
            timed(&mut || add_job(&client, &mut journal, name, number as u64).unwrap());
            timed(&mut || {
                let read = words(&format!("XREADGROUP GROUP g {name} COUNT 2 STREAMS jobs >"));
                let count = [words("INCR published"), words(&format!("PUBLISH news {name}:{number}"))];
                assert!(matches!(
                    client.run(Request::transaction([&[read], &count[..]].concat())),
                    Ok(Reply::Array(_))
                ));
            });
            timed(&mut || client.set("large", vec![7; value_bytes * (number as usize % 16)]).unwrap());
            note(&mut journal, &format!("reached {name} {number}"));
            std::thread::sleep(Duration::from_millis(2));
        }
        note(&mut journal, &format!("waited {name} {}", longest.as_millis()));
    }

    fn end(&self, name: u32, child: Child) {
        File::create(self.orders.path().join(name.to_string())).unwrap();
        child.signal(libc::SIGCONT);
        child.succeeds();
    }

    /// It may have to stop others first, so that the victim has a store to take over.
    fn stop_one_at(&self, point: &str, passes: u32, name: u32) -> Child {
        let mut victim = Child::fork(|| {
            point.starts_with("taking.").then(|| set_test_setting(c"NEARCAST_TEST_PATIENCE_MS", c"20"));
            point.starts_with("journal.").then(|| set_test_setting(c"NEARCAST_TEST_JOURNAL_SLACK", c"1"));
            stop_at_failpoint(point, passes);
            self.work(name, if point == "keys.reserved" { 1 << 20 } else { 20_000 });
        });
        let mut holder = None;
        eventually(point, || {
            if point.starts_with("taking.")
                && holder
                    .as_mut()
                    .is_none_or(|(_, since): &mut (_, Instant)| since.elapsed().as_millis() > 300)
            {
                let hold = || _ = self.bus.client().incr("held");
                holder = Some((crate::interruptions::stopped_at("keys.uncounted", hold), Instant::now()));
            }
            victim.has_stopped()
        });
        victim
    }
}

fn harass(bus: Bus, options: &'static str, points: &str) {
    let rounds = std::env::var("NEARCAST_CHAOS_ROUNDS").ok().map(|rounds| rounds.parse::<u64>().unwrap());
    let chaos = Run { bus, options, journals: TempDir::new().unwrap(), orders: TempDir::new().unwrap() };
    let (client, journals, mut random) = (chaos.connect(), chaos.journals.path(), Rng::with_seed(27));
    let (mut listener, mut heard) = (Listener::new(&client, "news"), Vec::new());
    run(&client, "XGROUP CREATE jobs g 0 MKSTREAM").unwrap();
    let steady = [0, 1].map(|name| (name, Child::fork(|| chaos.work(name, 0))));
    let reached = || ["0", "1"].map(|name| fs::metadata(journals.join(name)).map_or(0, |file| file.len()));
    let mut order: Vec<_> = (0..rounds.unwrap_or(1)).flat_map(|_| points.split_whitespace()).collect();
    random.shuffle(&mut order);
    let mut stopped = VecDeque::new();
    for (name, point) in (2..).zip(&order) {
        let is_frequent = ["keys.locked", "keys.written", "keys.uncounted", "keys.committed"].contains(point);
        stopped
            .push_back((name, chaos.stop_one_at(point, if is_frequent { random.u32(..8) } else { 0 }, name)));
        let before = reached();
        eventually("the others get on", || {
            reached().iter().zip(before).all(|(&now, before)| now > before + 200)
        });
        while stopped.len() > random.usize(..4) {
            let (name, child) = stopped.pop_front().unwrap();
            random.bool().then(|| chaos.end(name, child));
        }
        heard.extend(listener.arrived());
    }
    stopped.into_iter().chain(steady).for_each(|(name, child)| chaos.end(name, child));
    let published = client.incrby("published", 0).unwrap() as usize;
    heard.extend(listener.arrived());
    assert_eq!((heard.len(), BTreeSet::from_iter(&heard).len()), (published, published));
    let entries = assert_acknowledged_adds_are_there(&client, journals);
    let Ok(Reply::Array(pending)) = run(&client, "XPENDING jobs g - + 1000000") else {
        panic!("no pending entries")
    };
    assert!(
        !pending.is_empty()
            && pending.iter().all(|one| matches!(one, Reply::Array(one) if one[3] == Reply::Integer(1)))
    );
    if !options.is_empty() {
        let restored = Bus::on_disk();
        fs::copy(chaos.bus.folder.path().join("durable.keys"), restored.folder.path().join("durable.keys"))
            .unwrap();
        assert_eq!(assert_acknowledged_adds_are_there(&restored.client(), journals), entries);
    }
    let waits = noted(journals, "waited");
    let longest_ms = ["0", "1"].map(|name| waits[name].parse::<u64>().unwrap()).into_iter().max().unwrap();
    println!("{} stops, {entries} entries, longest wait {longest_ms} ms", order.len());
    // Only the long form has the machine to itself.
    assert!(rounds.is_none() || longest_ms < 1_000);
}

#[test]
fn no_acknowledged_write_is_lost_or_doubled() {
    harass(Bus::local(), "", POINTS);
}

#[test]
fn no_acknowledged_write_is_lost_or_doubled_in_a_durable_store() {
    harass(Bus::on_disk(), "?durable=true", &format!("{POINTS} {DURABLE_POINTS}"));
}

#[test]
fn every_point_of_the_store_is_listed() {
    fn search(path: &Path) -> Vec<String> {
        match fs::read_dir(path) {
            Ok(entries) => entries.flat_map(|entry| search(&entry.unwrap().path())).collect(),
            Err(_) => {
                let source = fs::read_to_string(path).unwrap();
                source
                    .split("failpoint(\"")
                    .skip(1)
                    .map(|rest| rest.split('"').next().unwrap().into())
                    .collect()
            }
        }
    }
    let mut found = BTreeSet::from_iter(search(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")));
    found.retain(|point| ["keys.", "taking.", "journal."].iter().any(|part| point.starts_with(part)));
    let listed = [POINTS, DURABLE_POINTS, FIRST_USERS_POINTS].into_iter().flat_map(str::split_whitespace);
    assert_eq!(found, listed.map(String::from).collect());
}
