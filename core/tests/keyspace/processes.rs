//! Many threads and processes on one store, coming and going.

use std::thread;

use nearcast::Client;

use crate::{
    fixture::{Bus, Child, EXPIRED, Listener, run},
    servers::{PATIENCE, eventually},
};

fn count_to_a_thousand(client: &Client) {
    (0..1_000).for_each(|_| _ = client.incr("count").unwrap());
}

#[test]
fn eight_processes_that_each_incr_1000_times_end_at_8000() {
    let bus = Bus::local();
    let children = [(); 8].map(|()| Child::fork(|| count_to_a_thousand(&bus.client())));
    children.into_iter().for_each(Child::succeeds);
    assert_eq!(bus.client().get("count").unwrap().unwrap(), b"8000");
    assert_eq!(bus.stores().len(), 1);
}

#[test]
fn eight_threads_that_each_incr_1000_times_end_at_8000() {
    for bus in Bus::both() {
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| count_to_a_thousand(&bus.client()))));
        assert_eq!(bus.client().get("count").unwrap().unwrap(), b"8000");
    }
}

#[test]
fn two_attachments_in_one_process_exclude_each_other() {
    let (bus, elsewhere) = (Bus::local(), Bus::local());
    let link = elsewhere.folder.path().join("link");
    std::os::unix::fs::symlink(bus.folder.path(), &link).unwrap();
    let clients = [bus.client(), Client::connect(&format!("local://{}", link.display())).unwrap()];
    thread::scope(|scope| clients.iter().for_each(|client| _ = scope.spawn(|| count_to_a_thousand(client))));
    assert_eq!(clients[0].get("count").unwrap().unwrap(), b"2000");
}

fn set_10000_keys(client: &Client) {
    (0..10_000).for_each(|index| _ = run(client, &format!("SET {index} 1 PX 300")).unwrap());
}

/// Each once and in order, and then nothing until a key that is set afterwards.
fn hear_10000_keys(client: &Client, mut listener: Listener, listeners: i64) {
    (0..10_000).for_each(|index| assert_eq!(listener.next(), index.to_string()));
    if client.incr("finished").unwrap() == listeners {
        run(client, "SET last 1 PX 50").unwrap();
    }
    assert_eq!(listener.next(), "last");
}

#[test]
fn ten_thousand_keys_fire_once_in_each_of_several_processes_after_their_setter_has_gone() {
    let bus = Bus::local();
    let client = bus.announcing("Ex");
    let listeners =
        [(); 3].map(|()| Child::fork(|| hear_10000_keys(&client, Listener::new(&client, EXPIRED), 3)));
    client.wait_for_subscribers(EXPIRED, 3, Some(PATIENCE)).unwrap();
    Child::fork(|| set_10000_keys(&client)).succeeds();
    listeners.into_iter().for_each(Child::succeeds);
    assert_eq!(client.keys("*").unwrap(), [b"finished"]);
}

#[test]
fn ten_thousand_keys_fire_once_at_each_of_several_subscribers_in_memory() {
    let [bus, _] = Bus::both();
    let client = &bus.announcing("Ex");
    thread::scope(|scope| {
        for listener in [(); 3].map(|()| Listener::new(client, EXPIRED)) {
            scope.spawn(move || hear_10000_keys(client, listener, 3));
        }
        set_10000_keys(client);
    });
}

#[test]
fn events_from_many_processes_come_in_the_order_of_the_writes() {
    let bus = Bus::local();
    let client = bus.announcing("K$g");
    let mut listener = Listener::new(&client, "__keyspace@0__:lock");
    // A `set` needs the key missing and a `del` needs it there, so they can only alternate.
    let contend = || {
        (0..500).for_each(|_| {
            ["SET lock 1 NX", "DEL lock"].iter().for_each(|command| _ = run(&client, command).unwrap())
        })
    };
    [(); 4].map(|()| Child::fork(contend)).into_iter().for_each(Child::succeeds);
    let events = listener.arrived();
    assert!(events.len() >= 1_000);
    assert!(events.chunks(2).all(|pair| pair == ["__keyspace@0__:lock set", "__keyspace@0__:lock del"]));
}

#[test]
fn a_fork_in_the_middle_of_writes_leaves_both_sides_a_working_store() {
    let bus = Bus::local();
    let client = bus.client();
    client.set("count", "0").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (0..3).for_each(|_| count_to_a_thousand(&client)));
        (0..20).for_each(|_| Child::fork(|| _ = client.incr("count").unwrap()).succeeds());
    });
    assert_eq!(client.incr("count").unwrap(), 3_021);
}

#[test]
fn writers_killed_at_any_moment_leave_one_event_for_each_write() {
    let bus = Bus::local();
    let client = bus.announcing("E$");
    let mut listener = Listener::new(&client, "__keyevent@0__:incrby");
    let mut events = 0;
    for _ in 0..25 {
        let before = client.incrby("count", 1).unwrap();
        let _killed = Child::fork(|| (0..100_000).for_each(|_| _ = client.incr("count").unwrap()));
        eventually("the child has written", || {
            events += listener.arrived().len() as i64;
            events > before
        });
    }
    assert_eq!(client.incr("count").unwrap(), events + listener.arrived().len() as i64);
}

#[test]
fn an_expiry_fires_though_other_subscribers_are_killed_or_paused() {
    let bus = Bus::local();
    let client = bus.announcing("Ex");
    let (killed, mut paused) = (Child::listening(&client), Child::listening(&client));
    let mut listener = Listener::new(&client, EXPIRED);
    client.setex("job", 1_000, "1").unwrap();
    paused.signal(libc::SIGSTOP);
    paused.wait_until_stopped();
    drop(killed);
    Child::fork(|| assert!(client.pexpire("job", 100).unwrap())).succeeds();
    assert_eq!(listener.next(), "job");
}
