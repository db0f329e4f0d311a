//! A store whose writes are on disk before they are acknowledged.

use std::{fs, path::PathBuf, time::Duration};

use nearcast::{Client, ErrorKind, Options};
use tempfile::TempDir;

use crate::{
    fixture::{Bus, Child},
    stream_kills::{assert_acknowledged_adds_are_there, harass},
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
    assert_eq!(bus.stores(), [store(&bus)]);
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
        |bytes| bytes.truncate(10_000),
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
    drop(stopped_at("keys.linked", || drop(durable(&bus))));
    Child::fork(|| durable(&bus).set("large", vec![7; 8 << 20]).unwrap()).succeeds();
    drop(stopped_at("keys.compacted", || _ = bus.client().del(["large"])));
    assert_eq!((bus.client().keys("*").unwrap(), bus.stores()), (vec![b"kept".to_vec()], vec![store(&bus)]));
}

/// LMDB is linked into this program, so it calls this in place of the C library's function.
#[cfg(target_os = "linux")]
mod syncs {
    use std::{cell::Cell, sync::Mutex, task::Waker, thread};

    use nearcast::{Publication, Queue, Reply, Request};

    use super::*;
    use crate::{fixture::Listener, servers::eventually};

    /// The syncs of the library's own threads, which wait while a test holds it.
    static SYNCS_OFF_THE_LOOP: Mutex<u32> = Mutex::new(0);

    thread_local! {
        static SYNCS: Cell<u32> = const { Cell::new(0) };
        static FAILURES: Cell<u32> = const { Cell::new(0) };
    }

    #[unsafe(no_mangle)]
    extern "C" fn msync(start: *mut u8, length: usize, flags: libc::c_int) -> libc::c_int {
        SYNCS.set(SYNCS.get() + u32::from(flags == libc::MS_SYNC));
        if thread::current().name() == Some("nearcast-work") {
            *SYNCS_OFF_THE_LOOP.lock().unwrap() += 1;
        }
        let fails = FAILURES.replace(FAILURES.get().saturating_sub(1)) > 0;
        // SAFETY: it changes no memory. Flags of -1 make it fail.
        unsafe {
            libc::syscall(libc::SYS_msync, start, length, if fails { -1 } else { flags }) as libc::c_int
        }
    }

    #[test]
    fn the_sync_comes_before_the_reply_for_every_client_of_the_folder() {
        let bus = Bus::on_disk();
        let plain = bus.client();
        plain.incr("n").unwrap();
        assert_eq!(SYNCS.take(), 0);
        Child::fork(|| drop(durable(&bus))).succeeds();
        for client in [plain, durable(&bus)] {
            client.get("n").unwrap();
            SYNCS.take();
            client.xadd("s", [("a", "b")]).unwrap();
            assert_eq!(SYNCS.take(), 2, "one for the rows, and one for the page that points to them");
            let length = client.xlen("s").unwrap();
            assert_eq!(SYNCS.take(), 0);
            FAILURES.set(u32::MAX);
            assert_eq!(client.xadd("s", [("a", "b")]).unwrap_err().kind(), ErrorKind::Io);
            FAILURES.set(0);
            assert_eq!(client.xlen("s"), Ok(length));
        }
    }

    #[test]
    fn a_sync_that_fails_is_not_tried_again_and_evicts_nothing() {
        let bus = Bus::on_disk();
        let client = durable(&bus);
        client.config_set("maxmemory-policy", "allkeys-lru").unwrap();
        client.set("kept", "1").unwrap();
        FAILURES.set(2);
        assert_eq!(client.incr("n").unwrap_err().kind(), ErrorKind::Io);
        assert_eq!(FAILURES.take(), 1);
        assert_eq!(client.keys("*").unwrap(), [b"kept"]);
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
        drop(slow_disk);
        assert_eq!(replies(&mut queue), [0, 1, 2, 1].map(Reply::Integer));
        assert_eq!(listener.arrived(), ["news beside", "news after"]);
        assert_eq!(*SYNCS_OFF_THE_LOOP.lock().unwrap(), 2, "they shared a commit");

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
