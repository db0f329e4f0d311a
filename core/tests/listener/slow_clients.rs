//! Clients that fall behind.

use std::{thread, time::Duration};

use nearcast::{Event, Options, listener::Config};

use crate::{
    servers::eventually,
    wire::{Served, Wire, array, message},
};

fn numbered(number: usize) -> Vec<u8> {
    let mut payload = number.to_string().into_bytes();
    payload.resize(4000, b'.');
    payload
}

fn omem(admin: &mut Wire) -> Option<usize> {
    admin.call("CLIENT LIST TYPE pubsub").split_once(" omem=")?.1.split(' ').next()?.parse().ok()
}

/// Publishes to a subscriber that does not read, until it is `bytes` behind.
fn leave_behind(served: &Served, admin: &mut Wire, bytes: usize) {
    while omem(admin).unwrap() < bytes {
        assert_eq!(served.client.publish("a", [0; 100_000]).unwrap(), 1);
    }
}

#[test]
fn a_client_that_keeps_reading_loses_nothing_in_a_burst_past_its_limit() {
    const COUNT: usize = 25_000;
    let served = Served::start();
    let mut wire = served.subscriber("a");
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..COUNT).for_each(|number| assert_eq!(served.client.publish("a", numbered(number)), Ok(1)))
        });
        for number in 0..COUNT {
            assert!(wire.frame() == message("a", numbered(number)), "message {number}");
            if number % 2500 == 0 {
                thread::sleep(Duration::from_millis(30));
            }
        }
    });
}

#[test]
fn a_tcp_client_is_waited_for_as_long_as_its_kernel_could_hide_its_reading() {
    const COUNT: usize = 300_000;
    let served = Served::start();
    let mut wire = served.subscriber("a");
    for _ in 0..32 {
        served.client.publish("a", vec![0; 1 << 20]).unwrap();
        wire.frame();
    }
    let expected = message("a", [0; 300]).repeat(1000);
    thread::scope(|scope| {
        scope.spawn(|| (0..COUNT).for_each(|_| assert_eq!(served.client.publish("a", [0; 300]), Ok(1))));
        let mut admin = served.connect();
        eventually("the client is far behind", || omem(&mut admin).unwrap() > 16 << 20);
        thread::sleep(Duration::from_secs(1));
        assert!((0..COUNT / 1000).all(|_| wire.exactly(expected.len()) == expected));
    });
}

#[test]
fn a_client_that_stops_reading_is_disconnected_with_no_hole_in_what_it_got() {
    let served = Served::with(Options { mailbox_limit: 1 << 20, ..Options::default() }, Config::default());
    let mut stuck = served.subscriber("a");
    let sent = (0..).take_while(|&number| served.client.publish("a", numbered(number)) == Ok(1)).count();
    let received = stuck.rest();
    let length = message("a", numbered(0)).len();
    assert!(received.len() < sent * length);
    for (number, frame) in received.chunks(length).enumerate() {
        assert!(message("a", numbered(number)).starts_with(frame), "message {number}");
    }
}

#[test]
fn lowering_the_hard_limit_disconnects_a_client_that_is_past_it() {
    let served = Served::start();
    let (_stuck, mut admin) = (served.subscriber("a"), served.connect());
    leave_behind(&served, &mut admin, 8 << 20);
    assert_eq!(admin.call("CONFIG SET client-output-buffer-limit 'pubsub 1mb 0 0'"), "+OK\r\n");
    eventually("the client is gone", || omem(&mut admin).is_none());
}

#[test]
fn with_no_limit_a_client_may_fall_far_behind() {
    let served = Served::with(Options { mailbox_limit: 1 << 20, ..Options::default() }, Config::default());
    let (mut late, mut admin) = (served.subscriber("a"), served.connect());
    assert_eq!(admin.call("CONFIG SET client-output-buffer-limit 'pubsub 0 0 0'"), "+OK\r\n");
    leave_behind(&served, &mut admin, 8 << 20);
    served.client.publish("a", "last").unwrap();
    while late.frame() != message("a", "last") {}
}

#[test]
fn the_soft_limit_disconnects_only_after_its_time() {
    let served = Served::start();
    let (_stuck, mut admin) = (served.subscriber("a"), served.connect());
    assert_eq!(admin.call("CONFIG SET client-output-buffer-limit 'pubsub 0 1mb 3600'"), "+OK\r\n");
    leave_behind(&served, &mut admin, 8 << 20);
    assert_eq!(admin.call("CONFIG SET client-output-buffer-limit 'pubsub 0 1mb 1'"), "+OK\r\n");
    eventually("the client is gone", || omem(&mut admin).is_none());
}

#[test]
fn a_paced_publisher_waits_alone_and_nothing_is_lost() {
    // All of it fits in the mailbox, which holds the publisher back from half full.
    const COUNT: usize = 8000;
    let served = Served::start();
    let mut reader = served.client.subscriber().unwrap();
    reader.subscribe(["a"]).unwrap();
    reader.try_receive().unwrap();
    let (mut publisher, mut bystander) = (served.connect(), served.connect());
    let pipeline: Vec<_> =
        (0..COUNT).map(|number| array(&[&b"PUBLISH"[..], b"a", &numbered(number)])).collect();
    // On a loaded machine this thread can sleep through the time that the publisher is held.
    eventually("another client is answered while the publisher is held", || {
        thread::scope(|scope| {
            scope.spawn(|| {
                publisher.send(pipeline.concat());
                assert!(publisher.exactly(4 * COUNT) == b":1\r\n".repeat(COUNT));
            });
            eventually("the reader is behind", || reader.backlog().unwrap().bytes >= 17 << 20);
            assert_eq!(bystander.call("PUBLISH b x"), ":0\r\n");
            let was_held = reader.backlog().unwrap().messages < COUNT as u64;
            for (number, event) in reader.by_ref().take(COUNT).enumerate() {
                assert!(matches!(event, Ok(Event::Message(message)) if message.data == numbered(number)));
            }
            was_held
        })
    });
}

#[test]
fn a_gap_in_the_bus_disconnects_subscribers_and_no_one_else() {
    let served = Served::start();
    let (mut subscriber, mut publisher) = (served.subscriber("a"), served.connect());
    std::fs::remove_dir_all(served.client.address().trim_start_matches("local://")).unwrap();
    served.client.numpat().unwrap();
    assert_eq!(subscriber.rest(), b"");
    assert_eq!(publisher.call("PUBLISH a x"), ":0\r\n");
}
