//! Small and full file systems, containers, other users, and files that are deleted.

use std::{
    fs::{self, File},
    io::{self, ErrorKind::StorageFull},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
};

use nearcast::{Client, limits::MAX_PAYLOAD};
use rustix::process::{Pid, geteuid};

use crate::{
    harness::{Bus, Process, QUARTER_SEGMENT, two_laps, wait_until},
    journal::UNKNOWN,
    slow_readers::{got_all, reading_at, unless_stalled},
    worker::system,
};

/// Moves the bus to a file system of `size`, which lasts as long as the process that is returned.
pub fn confine(bus: &mut Bus, size: &str) -> Process {
    let container = bus.spawn().after(&format!("mount {size}"));
    bus.folder = container.proc("root/dev/shm/bus");
    container
}

/// Takes all the space that is left, with the file that is returned.
pub fn fill(root: &Path) -> PathBuf {
    let path = root.join("dev/shm/ballast");
    let stopped = io::copy(&mut io::repeat(1), &mut File::create(&path).unwrap()).unwrap_err();
    assert_eq!(stopped.kind(), StorageFull);
    path
}

pub fn assert_is_out_of_space(outcome: Result<String, String>) {
    let error = outcome.unwrap_err();
    assert!(error.starts_with("Io: ") && error.contains("No space left"), "{error}");
}

#[test]
fn the_largest_message_crosses_a_bus_in_64_megabytes() {
    unless_stalled(|| {
        let mut bus = Bus::strict();
        let _container = confine(&mut bus, "64m");
        let mut reader = reading_at(20_000, &bus);
        assert_eq!(bus.member().publish(0, 1, MAX_PAYLOAD), 1);
        assert!(fs::metadata(bus.folder.join("arena")).unwrap().len() <= 12 << 20);
        got_all(&bus, &mut reader, 1)
    });
}

#[test]
fn the_default_bus_on_a_full_file_system_is_an_error_until_there_is_space() {
    let bus = Bus::strict().with("NEARCAST_URL", "");
    let mut process = bus.spawn().after("mount 8m");
    let ballast = fill(&process.proc("root"));
    assert_is_out_of_space(process.attempt("join"));
    fs::remove_file(ballast).unwrap();
    process.run("subscribe 0");
    assert_eq!(process.publish(0, 1, 100), 1);
    let folder = process.proc(&format!("root/dev/shm/nearcast-{}", geteuid().as_raw()));
    assert_eq!(fs::metadata(folder).unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_bus_carries_on_when_its_file_system_fills_up() {
    let mut bus = Bus::strict();
    let container = confine(&mut bus, "16m");
    let (mut reader, mut frozen, mut publisher) = (bus.listener(0), bus.listener(0), bus.member());
    let ballast = fill(&container.proc("root"));
    // The log wants to grow for the frozen reader, and cannot.
    frozen.pause();
    for _ in 0..30 {
        publisher.publish(0, 1, QUARTER_SEGMENT);
        reader.await_last_of(&publisher);
    }
    frozen.resume();
    frozen.run("await-gap");
    assert_is_out_of_space(reader.attempt("bloat"));
    let mut newcomer = bus.member();
    assert_is_out_of_space(newcomer.attempt("bloat"));
    assert_eq!(newcomer.publish(0, 1, 100), 2);

    fs::remove_file(ballast).unwrap();
    newcomer.run("subscribe 0");
    newcomer.run("listen");
    two_laps(&mut publisher, &mut [&mut reader, &mut newcomer, &mut frozen]);
    assert_eq!(bus.check_whole([&mut reader, &mut newcomer]).gaps[&frozen.number], [UNKNOWN]);
}

#[test]
fn unsubscribing_works_on_a_full_file_system_and_the_count_follows_once_there_is_space() {
    Bus::stock().with("NEARCAST_URL", "").spawn().run("solo unsubscribe_with_no_space");
}

pub fn unsubscribe_with_no_space() {
    system::mount_own_shm("8m");
    let (client, name) = (Client::connect("").unwrap(), vec![b'x'; 20 << 10]);
    let mut subscriber = client.subscriber().unwrap();
    subscriber.subscribe([&name[..], b"kept"]).unwrap();
    let ballast = fill("/".as_ref());
    subscriber.unsubscribe([&name]).unwrap();
    client.publish(&name, "unwanted").unwrap();
    assert_eq!(client.publish("kept", "wanted"), Ok(1));
    fs::remove_file(ballast).unwrap();
    wait_until("it is no longer counted", || client.numsub(&name) == Ok(0));
    assert_eq!(client.publish("kept", "wanted"), Ok(1));
    let words: Vec<_> = std::iter::from_fn(|| Some(subscriber.try_receive().unwrap()?.word())).collect();
    assert_eq!(words, ["subscribe", "subscribe", "unsubscribe", "message", "message"]);
}

#[test]
fn two_processes_that_are_both_pid_1_share_a_bus_and_see_each_other_die() {
    let bus = Bus::small();
    let [mut first, mut second] = [(); 2].map(|()| {
        let mut container = bus.spawn();
        container.pid = Pid::from_raw(container.run("become-pid-1")[0] as i32).unwrap();
        container.after("subscribe 0").after("listen")
    });
    assert_eq!(first.publish(0, 1, 100), 2);
    second.await_last_of(&first);
    first.kill();
    assert_eq!(second.run("numsub 0"), [1]);
    assert_eq!(second.publish(0, 1, 100), 1);
    bus.check_whole([&mut second]);
}

#[test]
fn another_user_is_told_the_path_and_its_owner() {
    let mut bus = Bus::strict();
    let _owner = bus.listener(0);
    let mut stranger = if geteuid().is_root() {
        bus.spawn().after("become 65534")
    } else {
        // With no way to become someone else, this user is the stranger, in a folder of root's.
        bus.folder = "/usr".into();
        bus.spawn()
    };
    let error = stranger.attempt("join").unwrap_err();
    assert!(error.contains(bus.folder.to_str().unwrap()) && error.contains("owner is user 0"), "{error}");
}

/// Waits for all who subscribe to be on one bus again, and for those who moved to be told.
pub fn assert_reunited(publisher: &mut Process, moved: &mut Process, newcomer: &mut Process) {
    wait_until("both are counted", || publisher.run("numsub 0") == [2]);
    moved.run("await-gap");
    assert_eq!(publisher.publish(0, 1, 100), 2);
    moved.await_last_of(publisher);
    newcomer.await_last_of(publisher);
}

#[test]
fn deleting_any_of_its_files_leaves_one_bus_again_and_a_gap_report() {
    let delete = |what: &str| {
        let bus = Bus::stock();
        let mut elder = bus.spawn().after("subscribe 0");
        match what {
            "folder" => fs::remove_dir_all(&bus.folder),
            "arena" => fs::remove_file(bus.folder.join("arena")),
            extension => fs::remove_file(&bus.files(extension)[0]),
        }
        .unwrap();
        // Enough for the elder's helper to be called.
        let mut publisher = bus.member();
        publisher.publish(0, 100, QUARTER_SEGMENT);
        elder.run("listen");
        assert_reunited(&mut publisher, &mut elder, &mut bus.listener(0));
    };
    thread::scope(|scope| {
        for what in ["folder", "arena", "lock", "subscriptions", "bell", "helper"] {
            thread::Builder::new().name(what.into()).spawn_scoped(scope, move || delete(what)).unwrap();
        }
    });
}

#[test]
fn a_subscriber_that_joins_right_after_a_deletion_misses_nothing() {
    let bus = Bus::stock();
    let mut publisher = bus.member();
    for _ in 0..20 {
        let mut newcomer = bus.spawn().after("mailbox 1000000");
        publisher.publish(0, 1, 100);
        fs::remove_dir_all(&bus.folder).unwrap();
        newcomer.run("subscribe 0");
        assert_eq!(publisher.publish(0, 1, 100), 1);
    }
}
