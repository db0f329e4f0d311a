//! Writers and a group's members, killed and paused at random.
//!
//! Each process appends what it knows to a file of its own, which a kill does not undo.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Write,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use nearcast::{Client, FollowOptions, Followed, Reply, Request};
use tempfile::TempDir;

use crate::{
    fixture::{Bus, Child, text},
    servers::eventually,
};

pub fn words(line: &str) -> Vec<Vec<u8>> {
    line.split(' ').map(Vec::from).collect()
}

pub fn note(journal: &mut File, line: &str) {
    journal.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// One transaction adds an entry to two streams, and counts it.
pub fn add_job(client: &Client, journal: &mut File, name: u32, number: u64) -> nearcast::Result<()> {
    let add = |key| words(&format!("XADD {key} * job {name}:{number}"));
    let reply = client.run(Request::transaction(vec![add("jobs"), words("INCR count"), add("copies")]))?;
    let Reply::Array(replies) = &reply else { panic!("{reply:?}") };
    let Reply::Bulk(id) = &replies[0] else { panic!("{replies:?}") };
    note(journal, &format!("added {} {name}:{number}", text(id)));
    Ok(())
}

fn write(client: &Client, mut journal: File, name: u32) {
    for number in 0.. {
        add_job(client, &mut journal, name, number).unwrap();
        thread::sleep(Duration::from_micros(200));
    }
}

fn work(client: &Client, mut journal: File) {
    let (after, group, claim_after) = (Some("0".into()), Some("g".into()), Some(Duration::from_millis(300)));
    for item in client.follow("jobs", FollowOptions { after, group, claim_after, consumer: None }).unwrap() {
        match item {
            Ok(Followed::Entry(entry)) => note(&mut journal, &format!("handled {} -", entry.id)),
            other => note(&mut journal, &format!("failed - {other:?}")),
        }
    }
}

/// The id and the rest of each whole line that starts with `kind`.
pub fn noted(journals: &Path, kind: &str) -> BTreeMap<String, String> {
    let texts = fs::read_dir(journals).unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let text: String =
        texts.map(|text| text[..text.rfind('\n').map_or(0, |end| end + 1)].to_owned()).collect();
    let lines = text.lines().filter_map(|line| line.strip_prefix(kind)?.trim().split_once(' '));
    lines.map(|(id, rest)| (id.to_owned(), rest.to_owned())).collect()
}

/// Returns how many entries there are, having checked them against what the writers were told.
pub fn assert_acknowledged_adds_are_there(client: &Client, journals: &Path) -> usize {
    let jobs = |key| {
        client
            .xrange(key, "-", "+", None)
            .unwrap()
            .into_iter()
            .map(|entry| (entry.id, text(&entry.fields[0].1)))
    };
    let stored: Vec<_> = jobs("jobs").collect();
    assert!(jobs("copies").map(|(_, job)| job).eq(stored.iter().map(|(_, job)| job.clone())));
    assert_eq!(client.incrby("count", 0), Ok(stored.len() as i64));
    let mut last_of_writer = BTreeMap::new();
    for (name, number) in stored.iter().map(|(_, job)| job.split_once(':').unwrap()) {
        let number: u64 = number.parse().unwrap();
        assert!(
            last_of_writer.insert(name, number) < Some(number),
            "{name}:{number} is doubled or out of order"
        );
    }
    let by_id = BTreeMap::from_iter(stored);
    noted(journals, "added").iter().for_each(|(id, job)| assert_eq!(by_id.get(id), Some(job)));
    by_id.len()
}

/// Runs two writers and three members, and returns how many were killed and how many paused.
pub fn harass(connect: impl Fn() -> Client, journals: &Path, seed: u64, time: Duration) -> (u32, u32) {
    let (mut random, mut names, began, client) = (Rng::with_seed(seed), 0.., Instant::now(), connect());
    let mut start = |role: usize| {
        let name = names.next().unwrap();
        let journal = File::create(journals.join(format!("{seed}-{name}"))).unwrap();
        let name = name + 1_000_000 * seed as u32;
        Child::fork(|| if role < 2 { write(&connect(), journal, name) } else { work(&connect(), journal) })
    };
    let (mut children, mut kills, mut pauses) = ([0, 1, 2, 3, 4].map(&mut start), 0, 0);
    while began.elapsed() < time || kills < 20 {
        thread::sleep(Duration::from_millis(random.u64(..30)));
        let role = random.usize(..children.len());
        if random.bool() {
            (children[role], kills) = (start(role), kills + 1);
        } else {
            children[role].signal(libc::SIGSTOP);
            thread::sleep(Duration::from_millis(random.u64(..40)));
            children[role].signal(libc::SIGCONT);
            pauses += 1;
        }
        let look = ["XLEN jobs", "INCRBY count 0", "XLEN copies"].map(words).into();
        let Ok(Reply::Array(counts)) = client.run(Request::transaction(look)) else {
            panic!("it cannot read")
        };
        assert!(counts[0] == counts[1] && counts[1] == counts[2], "part of a transaction: {counts:?}");
    }
    (kills, pauses)
}

#[test]
fn every_acknowledged_add_is_there_once_and_is_handled() {
    let seconds = std::env::var("NEARCAST_CHAOS_SECONDS").map_or(4, |seconds| seconds.parse().unwrap());
    let (bus, journals) = (Bus::local(), TempDir::new().unwrap());
    let client = bus.client();
    client.config_set("maxmemory", "0").unwrap();
    let (kills, pauses) = harass(|| bus.client(), journals.path(), 16, Duration::from_secs(seconds));
    let entries = assert_acknowledged_adds_are_there(&client, journals.path());
    let _last = Child::fork(|| work(&bus.client(), File::create(journals.path().join("last")).unwrap()));
    let ids =
        BTreeSet::from_iter(client.xrange("jobs", "-", "+", None).unwrap().into_iter().map(|entry| entry.id));
    eventually("every entry has been handled", || noted(journals.path(), "handled").keys().eq(&ids));
    let count = |command: &str| match client.execute(words(command)) {
        Ok(Reply::Array(items)) => items.len(),
        other => panic!("{other:?}"),
    };
    eventually("nothing is pending", || count("XPENDING jobs g - + 1") == 0);
    eventually("the names of the killed are gone", || count("XINFO CONSUMERS jobs g") <= 1);
    assert_eq!(noted(journals.path(), "failed"), BTreeMap::new());
    assert!(entries > 100);
    println!("{entries} entries, {kills} kills, {pauses} pauses");
}
