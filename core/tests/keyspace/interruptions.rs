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
fn a_paused_writer_times_other_writers_out_and_delays_no_publish() {
    let bus = Bus::local();
    let client = bus.announcing("E$");
    let mut listener = Listener::new(&client, "*");
    let writer = stopped_at("keys.written", incr(&client));
    assert!(matches!(Request::command(["INCR", "count"]).attempt(&client), Ok(Step::Wait(_))));
    assert!(matches!(Request::command(["PUBLISH", "news", "1"]).attempt(&client), Ok(Step::Done(_))));
    assert_eq!(listener.arrived(), ["news 1"]);
    assert_eq!(client.incr("count").unwrap_err().kind(), ErrorKind::Timeout);
    writer.signal(libc::SIGCONT);
    writer.succeeds();
    assert_eq!(client.incr("count").unwrap(), 2);
    assert_eq!(listener.arrived(), ["__keyevent@0__:incrby count"; 2]);
}

/// The first item of a follower that did not wait for the store, which a writer then added `id` to.
fn first_item_after_a_busy_start(id: &str) -> Followed<String> {
    let bus = Bus::local();
    let client = bus.client();
    client.execute(["XADD", "s", "1", "added", "before"]).unwrap();
    let writer = stopped_at("keys.locked", || drop(client.execute(["XADD", "s", id, "added", "after"])));
    let follower = client.follow_items(b"s", FollowOptions::default(), false).unwrap();
    writer.signal(libc::SIGCONT);
    writer.succeeds();
    let mut wait = follower.wait();
    assert_eq!(std::iter::repeat_with(|| wait.wait_for(Some(PATIENCE))).flatten().next(), Some(Ok(true)));
    match follower.take().unwrap() {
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

#[test]
fn the_timeouts_of_commands_in_one_queue_do_not_add_up() {
    let bus = Bus::local();
    let client = bus.client();
    let _writer = stopped_at("keys.written", incr(&client));
    let mut queue = Queue::new(client);
    (0..4).for_each(|_| queue.push(Request::command(["GET", "count"]), ()));
    let mut failures = Vec::new();
    while failures.is_empty() {
        queue.advance_blocking(None, |(), reply| failures.push(reply.unwrap_err().kind()));
    }
    // The others were made at the same time, so they have waited as long.
    queue.advance_blocking(None, |(), reply| failures.push(reply.unwrap_err().kind()));
    std::thread::sleep(std::time::Duration::from_millis(20));
    queue.advance_blocking(None, |(), reply| failures.push(reply.unwrap_err().kind()));
    assert_eq!(failures, [ErrorKind::Timeout; 4]);
}
