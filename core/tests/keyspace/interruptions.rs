//! A process stopped at each step of a write or an expiry, and then killed or resumed.

use nearcast::{Client, ErrorKind, FollowOptions, Followed, Queue, Request, Step, stop_at_failpoint};

use crate::{
    fixture::{Bus, Child, EXPIRED, Listener, run},
    servers::PATIENCE,
};

pub fn stopped_at(point: &str, work: impl FnOnce()) -> Child {
    let mut child = Child::fork(|| {
        stop_at_failpoint(point, 0);
        work();
    });
    child.wait_until_stopped();
    child
}

fn incr(client: &Client) -> impl FnOnce() {
    || _ = client.incr("count").unwrap()
}

#[test]
fn a_paused_writer_is_taken_over_and_delays_no_publish() {
    let bus = Bus::local();
    let client = bus.announcing("E$");
    let mut listener = Listener::new(&client, "*");
    let writer = stopped_at("keys.written", incr(&client));
    assert!(matches!(Request::command(["INCR", "count"]).attempt(&client), Ok(Step::Wait(_))));
    assert!(matches!(Request::command(["PUBLISH", "news", "1"]).attempt(&client), Ok(Step::Done(_))));
    assert_eq!(listener.arrived(), ["news 1"]);
    assert_eq!(client.incr("count"), Ok(1));
    writer.signal(libc::SIGCONT);
    writer.succeeds();
    assert_eq!(client.incr("count"), Ok(3));
    assert_eq!(listener.arrived(), ["__keyevent@0__:incrby count"; 3]);
}

#[cfg(feature = "scripts")]
#[test]
fn a_script_that_computes_for_long_is_not_taken_for_paused() {
    let bus = Bus::local();
    let client = bus.client();
    client.get("key").unwrap();
    // The store's progress word, which waiters watch.
    let progress =
        || u64::from_ne_bytes(*std::fs::read(&bus.stores()[0]).unwrap()[1048..].first_chunk().unwrap());
    let steps = |script: &str| {
        let before = progress();
        client.execute(["EVAL", script, "0"]).unwrap_err();
        progress() - before
    };
    assert!(steps("while true do end") > steps("error('at once')") + 10);
}

#[test]
fn only_a_command_that_runs_again_gets_more_time() {
    let bus = Bus::local();
    let client = bus.client();
    let extra_ms =
        || u64::from_ne_bytes(*std::fs::read(&bus.stores()[0]).unwrap()[1080..].first_chunk().unwrap());
    let writer = stopped_at("keys.written", incr(&client));
    assert_eq!((extra_ms(), client.incr("count")), (0, Ok(1)));
    writer.signal(libc::SIGCONT);
    writer.succeeds();
    assert_eq!((extra_ms(), client.incr("count"), extra_ms()), (250, Ok(3), 0));
}

#[cfg(feature = "stats")]
#[test]
fn stats_give_the_stores_memory_and_name_the_process_that_stood_still() {
    let bus = Bus::local();
    let client = bus.client();
    run(&client, "CONFIG SET maxmemory 1000").unwrap();
    assert!(client.stats().unwrap()["store_held_up_by"].is_null());
    let writer = stopped_at("keys.written", incr(&client));
    client.set("key", "1").unwrap();
    let (stats, file_bytes) = (client.stats().unwrap(), std::fs::metadata(&bus.stores()[0]).unwrap().len());
    assert_eq!(stats["store_held_up_by"]["pid"], writer.id());
    let expected =
        serde_json::json!({ "keys": 1, "used_bytes": 164, "max_bytes": 1000, "file_bytes": file_bytes });
    assert_eq!(stats["store"], expected);
}

#[cfg(feature = "stats")]
#[test]
fn stats_name_a_process_that_stood_still_while_it_synced_for_the_others() {
    let bus = Bus::on_disk();
    let client = Client::connect(&format!("{}?durable=true", bus.address)).unwrap();
    let syncer = stopped_at("journal.written", incr(&client));
    assert_eq!(client.incr("count"), Ok(2));
    assert_eq!(client.stats().unwrap()["store_held_up_by"]["pid"], syncer.id());
}

#[cfg(target_os = "linux")]
#[test]
fn the_space_of_a_file_that_was_taken_over_comes_back_though_an_idle_process_has_it_mapped() {
    use std::os::unix::fs::MetadataExt;

    let bus = Bus::local();
    let client = bus.client();
    client.set("large", vec![7; 4 << 20]).unwrap();
    let old = std::fs::File::open(&bus.stores()[0]).unwrap();
    let reader = stopped_at("keys.locked", || assert!(client.get("large") == Ok(Some(vec![7; 4 << 20]))));
    client.incr("count").unwrap();
    assert!(old.metadata().unwrap().blocks() * 512 > 4 << 20);
    reader.signal(libc::SIGCONT);
    reader.succeeds();
    assert!(old.metadata().unwrap().blocks() * 512 < 1 << 20);
}

/// The first item of a follower that did not wait for the store, which a writer then added `id` to.
fn first_item_after_a_busy_start(id: &str) -> Followed<String> {
    let bus = Bus::local();
    let client = bus.client();
    client.execute(["XADD", "s", "1", "added", "before"]).unwrap();
    let writer = stopped_at("keys.locked", || drop(client.execute(["XADD", "s", id, "added", "after"])));
    let follower = client.follow_entries(b"s", FollowOptions::default(), false).unwrap();
    writer.signal(libc::SIGCONT);
    writer.succeeds();
    let mut wait = follower.wait();
    assert_eq!(std::iter::repeat_with(|| wait.wait_for(Some(PATIENCE))).flatten().next(), Some(Ok(true)));
    match follower.take_entry().unwrap() {
        Followed::Entry(entry) => {
            Followed::Entry(entry.fields().map(|(_, value)| value.escape_ascii().to_string()).collect())
        }
        Followed::Gap { lost } => Followed::Gap { lost },
    }
}

#[test]
fn a_follower_whose_start_could_not_be_fixed_at_once_begins_with_a_gap() {
    assert_eq!(first_item_after_a_busy_start("2"), Followed::Gap { lost: None });
}

#[test]
fn a_follower_whose_start_was_late_finds_it_by_the_stores_own_ids() {
    assert_eq!(first_item_after_a_busy_start("*"), Followed::Entry("after".into()));
}

#[test]
fn a_killed_writer_leaves_its_write_and_its_events_whole_or_not_at_all() {
    for (point, writes) in
        [("keys.locked", 0), ("keys.written", 0), ("keys.committed", 1), ("keys.announced", 1)]
    {
        let bus = Bus::local();
        let client = bus.announcing("KE$");
        let mut listener = Listener::new(&client, "*");
        drop(stopped_at(point, incr(&client)));
        assert_eq!(client.incr("count").unwrap(), writes as i64 + 1, "{point}");
        let events = ["__keyspace@0__:count incrby", "__keyevent@0__:incrby count"];
        assert_eq!(listener.arrived(), events.repeat(writes + 1), "{point}");
    }
}

#[test]
fn a_killed_writers_events_arrive_with_no_further_command() {
    let bus = Bus::local();
    let client = bus.announcing("E$");
    let mut listener = Listener::new(&client, "*");
    drop(stopped_at("keys.committed", incr(&client)));
    assert_eq!(listener.next(), "count");
}

#[test]
fn a_kill_while_the_store_is_made_or_enlarged_harms_no_one() {
    for point in ["keys.created", "keys.reserved"] {
        let bus = Bus::local();
        let (client, value) = (bus.client(), vec![7; 1 << 20]);
        drop(stopped_at(point, || client.set("large", &value).unwrap()));
        client.set("large", &value).unwrap();
        assert!(client.get("large").unwrap().unwrap() == value);
        assert_eq!(bus.stores().len(), 1);
    }
}

#[test]
fn an_expiry_fires_once_though_the_process_that_fires_it_is_killed() {
    for point in ["keys.locked", "keys.written", "keys.committed", "keys.announced"] {
        let bus = Bus::local();
        let client = bus.announcing("Ex");
        let mut survivor = Child::fork(|| {
            let mut listener = Listener::new(&client, EXPIRED);
            // SAFETY: it has no preconditions. The pause leaves the expiry to the other child.
            unsafe { libc::raise(libc::SIGSTOP) };
            assert_eq!(listener.next(), "job");
            run(&client, "SET last 1 PX 1").unwrap();
            assert_eq!(listener.next(), "last");
        });
        survivor.wait_until_stopped();
        client.setex("job", 1_000, "1").unwrap();
        let mut firer = Child::fork(|| {
            stop_at_failpoint(point, 0);
            Listener::new(&client, EXPIRED).next();
            std::thread::sleep(PATIENCE);
        });
        client.wait_for_subscribers(EXPIRED, 2, Some(PATIENCE)).unwrap();
        client.pexpire("job", 10).unwrap();
        firer.wait_until_stopped();
        survivor.signal(libc::SIGCONT);
        drop(firer);
        survivor.succeeds();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_room_for_a_copy_commands_time_out_together_and_name_the_holder() {
    let bus = Bus::local();
    Child::fork(|| {
        crate::kept::enter_own_mounts();
        crate::kept::mount("tmpfs", bus.folder.path(), 0, "size=16m,mode=700");
        let client = bus.client();
        let writer = stopped_at("keys.written", incr(&client));
        std::fs::write(bus.folder.path().join("filler"), vec![0; 16 << 20]).unwrap_err();
        let mut queue = Queue::new(client.clone());
        (0..4).for_each(|_| queue.push(Request::command(["GET", "count"]), ()));
        let mut failures = Vec::new();
        while failures.is_empty() {
            queue.advance_blocking(None, |(), reply| failures.push(reply.unwrap_err()));
        }
        // The others were made at the same time, so they have waited as long.
        queue.advance_blocking(None, |(), reply| failures.push(reply.unwrap_err()));
        std::thread::sleep(std::time::Duration::from_millis(20));
        queue.advance_blocking(None, |(), reply| failures.push(reply.unwrap_err()));
        assert_eq!(failures.iter().map(|error| error.kind()).collect::<Vec<_>>(), [ErrorKind::Timeout; 4]);
        let text = failures[0].message();
        assert!(text.contains(&format!("process {} ", writer.id())) && text.contains("No space"), "{text}");
        writer.signal(libc::SIGCONT);
        writer.succeeds();
        assert_eq!(client.incr("count"), Ok(2));
    })
    .succeeds();
}
