//! Buses that earlier releases left behind.
//!
//! Each archive is the folder of such a bus, whose one member was killed. Commit 90f58e8 wrote `format-1`, and
//! 636c6bf those of format 2. That member had run the commands that `assert_keys_are_whole` checks, and in format 2
//! those of `assert_stream_is_whole`. `format-3-durable` is only the journal that 0.3.0 made of the same keys.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
};

use nearcast::{Client, ErrorKind, Options, Reply};

use crate::fixture::{Bus, Child, Listener, run};

/// Where every format names the key store.
const STORE_ID_OFFSET: u64 = 192;

fn unpacked(name: &str) -> Bus {
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/keyspace/{name}.tar.gz"));
    let bus = Bus::on_disk();
    let unpacked = Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(bus.folder.path()).status();
    assert!(unpacked.unwrap().success());
    bus
}

fn left_by_the_release() -> Bus {
    left_in_this_boot("format-1")
}

fn left_in_this_boot(name: &str) -> Bus {
    let bus = unpacked(name);
    // The top half of a store's id tells the boot, and keys last only until the next one.
    let id_of =
        |bus: &Bus| u64::from_str_radix(bus.stores()[0].file_stem().unwrap().to_str().unwrap(), 16).unwrap();
    let today = Bus::local();
    today.client().get("key").unwrap();
    let id = id_of(&today) >> 32 << 32 | id_of(&bus) & u64::from(u32::MAX);
    fs::rename(&bus.stores()[0], bus.folder.path().join(format!("{id:016x}.keys"))).unwrap();
    let arena = File::options().write(true).open(bus.folder.path().join("arena")).unwrap();
    arena.write_all_at(&id.to_ne_bytes(), STORE_ID_OFFSET).unwrap();
    bus
}

fn lock_files(bus: &Bus) -> Vec<PathBuf> {
    let files = fs::read_dir(bus.folder.path()).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "lock")).collect()
}

fn assert_keys_are_whole(bus: &Bus) {
    let (client, third) = (bus.client(), bus.client_with(Options { db: 3, ..Options::default() }));
    assert_eq!(client.keys("*").unwrap().len() - client.exists(["jobs"]).unwrap() as usize, 203);
    (0..200).for_each(|n| assert_eq!(client.get(format!("key:{n}")), Ok(Some(format!("value {n}").into()))));
    assert_eq!(client.get(b"\0binary\xff"), Ok(Some((0..=255).collect())));
    assert!(client.get("large") == Ok(Some(vec![b'x'; 700_000])));
    assert!(client.ttl("expiring").unwrap() > 86_400 && client.ttl("large") == Ok(-1));
    assert_eq!(third.get("counter"), Ok(Some(b"7".into())));
    assert_eq!(client.config_get("notify-keyspace-events").unwrap()[0].1, "$E");
}

fn assert_stream_is_whole(bus: &Bus) {
    let client = bus.client();
    let entries = client.xrange("jobs", "-", "+", None).unwrap();
    let expected = (1..=300).filter(|&n| n != 100).map(|n| (format!("{n}-0"), n.to_string().into_bytes()));
    assert!(entries.into_iter().map(|entry| (entry.id, entry.fields[0].1.clone())).eq(expected));
    assert_eq!(client.xlen("jobs"), Ok(299));
    let Ok(Reply::Array(pending)) = run(&client, "XPENDING jobs g") else { panic!("there is no group") };
    assert_eq!(pending[..3], [Reply::Integer(3), Reply::Bulk(b"3-0".into()), Reply::Bulk(b"5-0".into())]);
}

#[test]
fn format_2_opens_whole() {
    let bus = left_in_this_boot("format-2");
    assert_keys_are_whole(&bus);
    assert_stream_is_whole(&bus);
}

#[test]
fn a_durable_store_of_format_2_opens_whole_and_stays_durable_wherever_its_first_write_is_killed() {
    let points =
        ["journal.begun", "journal.snapshot", "journal.drafted", "journal.placing", "journal.placed"];
    let bus = unpacked("format-2-durable");
    let third = || bus.client_with(Options { db: 3, ..Options::default() });
    let check = || {
        assert_keys_are_whole(&bus);
        assert_stream_is_whole(&bus);
    };
    for _point in points {
        #[cfg(feature = "failpoints")]
        drop(crate::interruptions::stopped_at(_point, || third().set("lost", "1").unwrap()));
        Child::fork(check).succeeds();
    }
    Child::fork(|| third().set("new", "1").unwrap()).succeeds();
    assert_eq!(third().incr("new"), Ok(2));
    check();
}

#[test]
fn a_journal_of_format_3_opens_whole() {
    let bus = unpacked("format-3-durable");
    assert_keys_are_whole(&bus);
    assert_stream_is_whole(&bus);
    let client = bus.client_with(Options { db: 3, ..Options::default() });
    assert_eq!(client.keys("*").unwrap().len(), 2);
    assert_eq!(client.xrange("trimmed", "-", "+", None).unwrap()[0].id, "5-0");
}

#[test]
fn it_is_taken_over_with_its_keys() {
    let bus = left_by_the_release();
    assert_keys_are_whole(&bus);
    let client = bus.client();
    let mut listener = Listener::new(&client, "*");
    assert_eq!(client.publish("news", "1"), Ok(1));
    client.set("new", "1").unwrap();
    assert_eq!(listener.arrived(), ["news 1", "__keyevent@0__:set new"]);
    assert_eq!((lock_files(&bus).len(), bus.stores().len()), (1, 1));
}

#[test]
fn many_newcomers_at_once_end_up_on_one_bus() {
    let bus = left_by_the_release();
    let join = || {
        let client = bus.client();
        let mut listener = Listener::new(&client, "all");
        assert_eq!(listener.next(), "together");
    };
    let newcomers = [(); 8].map(|()| Child::fork(join));
    bus.client().wait_for_subscribers("all", 8, Some(crate::servers::PATIENCE)).unwrap();
    assert_eq!(bus.client().publish("all", "together"), Ok(8));
    newcomers.into_iter().for_each(Child::succeeds);
    assert_keys_are_whole(&bus);
}

#[test]
fn it_is_refused_and_left_alone_while_a_member_lives() {
    let bus = left_by_the_release();
    // Holding this lock is what makes a member alive. A child does, since other tests fork.
    let mut member = Child::fork(|| {
        let lock = File::open(&lock_files(&bus)[0]).unwrap();
        lock.lock().unwrap();
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(libc::SIGSTOP) };
    });
    member.wait_until_stopped();
    let before = fs::read(bus.folder.path().join("arena")).unwrap();
    let refusal = Client::connect(&bus.address).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Format);
    assert!(refusal.message().contains("in use by 1 process with an earlier nearcast"), "{refusal}");
    assert!(fs::read(bus.folder.path().join("arena")).unwrap() == before);
    drop(member);
    assert_keys_are_whole(&bus);
}

#[cfg(feature = "failpoints")]
#[test]
fn a_kill_during_the_takeover_costs_no_key() {
    for point in ["takeover.locked", "file.created", "arena.reserved", "arena.formatted", "takeover.replaced"]
    {
        let bus = left_by_the_release();
        drop(crate::interruptions::stopped_at(point, || drop(bus.client())));
        assert_keys_are_whole(&bus);
        assert_eq!(fs::read_dir(bus.folder.path()).unwrap().count(), 3, "{point}");
    }
}
