//! A store whose writes are on disk before they are acknowledged.

use std::{fs, path::PathBuf, time::Duration};

use nearcast::{Client, ErrorKind, Options};
use tempfile::TempDir;

use crate::{
    fixture::{Bus, Child},
    servers::eventually,
    stream_kills::{add_job, assert_acknowledged_adds_are_there, harass},
};

fn durable(bus: &Bus) -> Client {
    Client::connect(&format!("{}?durable=true", bus.address)).unwrap()
}

fn store(bus: &Bus) -> PathBuf {
    bus.folder.path().join("durable.keys")
}

fn lose_the_other_files(bus: &Bus) {
    let files = fs::read_dir(bus.folder.path()).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| *file != store(bus)).for_each(|file| fs::remove_file(file).unwrap());
}

#[test]
fn every_acknowledged_write_survives_kills_and_the_loss_of_the_other_files() {
    let (bus, journals, mut entries) = (Bus::on_disk(), TempDir::new().unwrap(), 0);
    for seed in 1..=2 {
        harass(|| durable(&bus), journals.path(), seed, Duration::ZERO);
        lose_the_other_files(&bus);
        let before = std::mem::replace(
            &mut entries,
            assert_acknowledged_adds_are_there(&bus.client(), journals.path()),
        );
        assert!(entries > before);
    }
}

#[test]
fn keys_from_before_it_was_durable_are_kept() {
    let bus = Bus::on_disk();
    let earlier = bus.client();
    earlier.set("old", "1").unwrap();
    Child::fork(|| durable(&bus).set("new", "2").unwrap()).succeeds();
    assert_eq!(earlier.incr("new"), Ok(3));
    drop(earlier);
    lose_the_other_files(&bus);
    assert_eq!((bus.client().incr("old"), bus.client().incr("new")), (Ok(2), Ok(4)));
}

#[test]
fn what_cannot_be_durable_says_so() {
    let options = Options { durable: true, ..Options::default() };
    let mut addresses = vec![("memory://durable".to_owned(), "ends with the process")];
    #[cfg(feature = "redis")]
    addresses.push((format!("redis://127.0.0.1:{}", crate::servers::free_port()), "appendfsync"));
    #[cfg(target_os = "linux")]
    let in_memory = TempDir::new_in("/dev/shm").unwrap();
    #[cfg(target_os = "linux")]
    addresses.push((format!("local://{}", in_memory.path().display()), "memory"));
    for (address, cause) in addresses {
        let refusal = Client::connect_with(&address, options.clone()).unwrap_err();
        assert!(refusal.kind() == ErrorKind::Argument && refusal.message().contains(cause), "{refusal}");
    }
    assert_eq!(Client::connect("local://x?durable=maybe").unwrap_err().kind(), ErrorKind::Address);
}

#[test]
fn a_damaged_or_newer_store_is_refused_and_left_as_it_is() {
    let harms: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.fill(0xa5),
        |bytes| bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap()),
        Vec::clear,
        |bytes| {
            let marks: Vec<_> =
                (0..bytes.len() - 16).filter(|&at| bytes[at..].starts_with(b"nearkeys")).collect();
            marks.into_iter().for_each(|at| bytes[at + 15] = 99);
        },
    ];
    for harm in harms {
        let bus = Bus::on_disk();
        Child::fork(|| durable(&bus).set("key", "1").unwrap()).succeeds();
        let whole = fs::read(store(&bus)).unwrap();
        let mut harmed = whole.clone();
        harm(&mut harmed);
        fs::write(store(&bus), &harmed).unwrap();
        Child::fork(|| {
            let refusal = bus.client().set("other", "1").unwrap_err();
            assert!(
                refusal.kind() == ErrorKind::Format && refusal.message().contains("durable.keys"),
                "{refusal}"
            );
            assert_eq!(bus.client().publish("news", "1"), Ok(0));
        })
        .succeeds();
        assert!(fs::read(store(&bus)).unwrap() == harmed);
        fs::write(store(&bus), whole).unwrap();
        assert_eq!(bus.client().incr("key"), Ok(2));
    }
}

#[test]
fn the_manuals_command_keeps_the_writes_before_the_damage() {
    let bus = Bus::on_disk();
    let add = |value: &str| _ = durable(&bus).xadd("s", [("a", value)]).unwrap();
    Child::fork(|| ["first", "second", "third"].into_iter().for_each(add)).succeeds();
    let mut bytes = fs::read(store(&bus)).unwrap();
    let at = bytes.windows(6).position(|window| window == b"second").unwrap();
    bytes[at] ^= 1;
    fs::write(store(&bus), bytes).unwrap();
    Child::fork(|| assert_eq!(bus.client().xlen("s").unwrap_err().kind(), ErrorKind::Format)).succeeds();
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/keyspace.md")).unwrap();
    let command = manual.split('`').find(|part| part.contains("of=durable.keys")).unwrap();
    let ran = std::process::Command::new("sh").args(["-c", command]).current_dir(bus.folder.path()).output();
    assert!(ran.unwrap().status.success());
    // It is as long as the damaged one, so the record after it would be the third.
    Child::fork(|| add("latest")).succeeds();
    let entries = bus.client().xrange("s", "-", "+", None).unwrap();
    assert!(entries.iter().map(|entry| &entry.fields[0].1[..]).eq([&b"first"[..], b"latest"]));
}

#[test]
fn a_stray_file_under_the_durable_name_costs_the_other_store_no_key() {
    let bus = Bus::on_disk();
    Child::fork(|| bus.client().set("kept", "1").unwrap()).succeeds();
    fs::write(store(&bus), "").unwrap();
    Child::fork(|| assert_eq!(bus.client().get("kept").unwrap_err().kind(), ErrorKind::Format)).succeeds();
    fs::remove_file(store(&bus)).unwrap();
    assert_eq!(bus.client().incr("kept"), Ok(2));
}

#[cfg(feature = "failpoints")]
#[test]
fn a_kill_while_the_store_is_made_durable_or_compacted_costs_no_key() {
    use crate::interruptions::stopped_at;

    let bus = Bus::on_disk();
    Child::fork(|| bus.client().set("kept", "1").unwrap()).succeeds();
    for point in ["journal.begun", "journal.snapshot", "journal.placing", "journal.placed"] {
        drop(stopped_at(point, || drop(durable(&bus))));
    }
    Child::fork(|| durable(&bus).set("large", vec![7; 8 << 20]).unwrap()).succeeds();
    drop(stopped_at("taking.filled", || {
        let client = bus.client();
        client.del(["large"]).unwrap();
        client.set("kept", "2").unwrap();
        client.set("kept", "3").unwrap();
    }));
    assert_eq!(bus.client().exists(["kept"]), Ok(1));
}

#[test]
fn a_first_user_that_stands_still_while_it_clears_the_folder_gives_others_an_error_that_says_so() {
    let bus = Bus::on_disk();
    Child::fork(|| durable(&bus).set("kept", "1").unwrap()).succeeds();
    let (client, folder) = (bus.client(), fs::File::open(bus.folder.path()).unwrap());
    folder.lock().unwrap();
    let refusal = client.incr("kept").unwrap_err();
    assert!(refusal.kind() == ErrorKind::Timeout && refusal.message().contains("setting it up"), "{refusal}");
    folder.unlock().unwrap();
    assert_eq!(client.incr("kept"), Ok(2));
}

#[test]
fn a_copy_made_while_it_is_written_is_a_whole_backup() {
    let (bus, journals) = (Bus::on_disk(), TempDir::new().unwrap());
    let (client, mut journal) = (durable(&bus), fs::File::create(journals.path().join("own")).unwrap());
    let _writer = Child::fork(|| {
        let mut journal = tempfile::tempfile().unwrap();
        for number in 0.. {
            add_job(&bus.client(), &mut journal, 1, number).unwrap();
        }
    });
    // The second is what the manual of earlier releases gave.
    let commands = [
        "cp durable.keys \"$0\"",
        "(flock 9 && [ durable.keys -ef /dev/fd/9 ] && cat <&9 >\"$0\") 9<durable.keys",
    ];
    for (number, command) in
        (0..10).zip(commands[..1 + usize::from(cfg!(target_os = "linux"))].iter().cycle())
    {
        let restored = Bus::on_disk();
        add_job(&client, &mut journal, 0, number).unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", command]).arg(store(&restored)).current_dir(bus.folder.path());
        eventually("it is copied", || shell.status().unwrap().success());
        assert_acknowledged_adds_are_there(&restored.client(), journals.path());
    }
}

#[test]
fn the_journal_is_rewritten_and_deleting_it_deletes_the_keys() {
    let bus = Bus::on_disk();
    let client = durable(&bus);
    (0..40).for_each(|number| client.set("large", vec![number; 1 << 20]).unwrap());
    eventually("it is shorter than what was written", || {
        client.incr("n").unwrap();
        fs::metadata(store(&bus)).unwrap().len() < 20 << 20
    });
    fs::remove_file(store(&bus)).unwrap();
    assert_eq!((client.incr("n"), client.keys("*").unwrap().len()), (Ok(1), 1));
    assert!(store(&bus).exists());
}

#[cfg(target_os = "linux")]
mod syncs {
    use std::task::Waker;

    use nearcast::{Publication, Queue, Reply, Request};

    use super::*;
    use crate::{
        fixture::{Listener, run},
        syncs::{FAILURES, SYNCS, SYNCS_OFF_THE_LOOP, WATCHED_FOLDER},
    };

    #[test]
    fn one_sync_comes_before_the_reply_for_every_client_of_the_folder() {
        let bus = Bus::on_disk();
        let plain = bus.client();
        plain.incr("n").unwrap();
        assert_eq!(SYNCS.take(), 0);
        Child::fork(|| drop(durable(&bus))).succeeds();
        for client in [plain, durable(&bus)] {
            run(&client, "SET brief 1 PX 1").unwrap();
            assert_eq!(SYNCS.take(), 1);
            eventually("a read has expired it", || client.get("brief") == Ok(None));
            client.run(Request::transaction(vec![vec![b"DBSIZE".to_vec()]])).unwrap();
            assert_eq!(SYNCS.take(), 0);
        }
    }

    #[test]
    fn a_sync_that_fails_is_an_error_and_evicts_nothing_and_the_next_writes_its_record_again() {
        let bus = Bus::on_disk();
        Child::fork(|| {
            let client = durable(&bus);
            client.config_set("maxmemory-policy", "allkeys-lru").unwrap();
            client.set("kept", "1").unwrap();
            let synced = fs::read(store(&bus)).unwrap();
            FAILURES.set(2);
            assert_eq!(client.incr("n").unwrap_err().kind(), ErrorKind::Io);
            assert_eq!(FAILURES.take(), 1);
            // Linux drops what it could not write.
            fs::write(store(&bus), synced).unwrap();
            assert_eq!(client.incr("n"), Ok(2));
        })
        .succeeds();
        assert_eq!((bus.client().incr("n"), bus.client().incr("kept")), (Ok(3), Ok(2)));
    }

    fn replies(queue: &mut Queue<()>) -> Vec<Reply> {
        let mut replies = Vec::new();
        eventually("every request has its reply", || {
            queue.advance(Waker::noop(), |(), reply| replies.push(reply.unwrap()));
            queue.is_empty()
        });
        replies
    }

    #[test]
    fn an_event_loop_does_not_wait_for_the_disk_and_its_requests_keep_their_order() {
        let bus = Bus::on_disk();
        let client = durable(&bus);
        WATCHED_FOLDER.set(bus.folder.path().canonicalize().unwrap()).unwrap();
        let (mut queue, mut listener) = (Queue::new(client.clone()), Listener::new(&client, "news"));
        let command = |line: &str| Request::command(line.split(' '));
        let unanswered = |(), reply| panic!("{reply:?} came before the sync");
        client.execute("XGROUP CREATE s g $ MKSTREAM".split(' ')).unwrap();
        SYNCS.take();

        let slow_disk = SYNCS_OFF_THE_LOOP.lock().unwrap();
        ["EXISTS n", "INCR n", "INCR n"].into_iter().for_each(|line| queue.push(command(line), ()));
        queue.advance(Waker::noop(), unanswered);
        assert_eq!(queue.publish(Publication::new(b"news", b"after", false), || ()), None);
        queue.advance(Waker::noop(), unanswered);
        assert_eq!(client.publish("news", "beside"), Ok(1));
        eventually("a reader gets past the sync", || bus.client().get("n") == Ok(Some(b"2".to_vec())));
        drop(slow_disk);
        assert_eq!(replies(&mut queue), [0, 1, 2, 1].map(Reply::Integer));
        assert_eq!(listener.arrived(), ["news beside", "news after"]);
        assert_eq!(*SYNCS_OFF_THE_LOOP.lock().unwrap(), 1, "they shared a commit");

        queue.push(Request::transaction(vec![vec![b"INCR".to_vec(), b"n".to_vec()]]), ());
        assert_eq!(replies(&mut queue), [Reply::Array(vec![Reply::Integer(3)])]);
        queue.push(command("XREADGROUP GROUP g me BLOCK 20 STREAMS s >"), ());
        assert_eq!(replies(&mut queue), [Reply::Nil]);
        queue.push(command("XREADGROUP GROUP g late BLOCK 0 STREAMS s >"), ());
        eventually("it has found nothing", || {
            queue.advance(Waker::noop(), unanswered);
            let consumers = client.execute("XINFO CONSUMERS s g".split(' ')).unwrap();
            matches!(consumers, Reply::Array(consumers) if consumers.len() == 2)
        });
        Child::fork(|| drop(bus.client().xadd("s", [("a", "b")]).unwrap())).succeeds();
        assert!(matches!(&replies(&mut queue)[..], [Reply::Array(streams)] if streams.len() == 1));

        queue.push(command("INCR n"), ());
        queue.advance(Waker::noop(), |(), _| {});
        drop(queue);
        assert_eq!(client.get("n"), Ok(Some(b"4".to_vec())));
        assert_eq!(SYNCS.take(), 0);
    }
}
