//! Clients that fall behind.

use std::{
    thread,
    time::{Duration, Instant},
};

use nearcast::{Event, Options, Publication, Step, listener::Config};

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

/// Returns false if the bus asks the publisher to wait.
fn offer(served: &Served, payload: &[u8]) -> bool {
    match served.client.try_publish(&mut Publication::new(b"a", payload, false)).unwrap() {
        Step::Done(count) => assert_eq!(count, 1),
        Step::Wait(_) => return false,
        Step::Later(_) => unreachable!("there is no server"),
    }
    true
}

/// Publishes ten times as fast as it reads, unless it is held back. One thread does both, so a busy
/// machine cannot stall the reader alone.
fn outrun(served: &Served, wire: &mut Wire, mut sent: usize, count: usize, payload: fn(usize) -> Vec<u8>) {
    let mut read = 0;
    while read < count {
        sent += (sent..count).take(200).take_while(|&number| offer(served, &payload(number))).count();
        for number in (read..sent).take(20) {
            assert!(wire.frame() == message("a", payload(number)), "message {number}");
            read += 1;
        }
    }
}

#[test]
fn a_client_that_keeps_reading_loses_nothing_in_a_burst_past_its_limit() {
    let served = Served::with(Options { mailbox_limit: 32 << 20, ..Options::default() }, Config::default());
    outrun(&served, &mut served.subscriber("a"), 0, 25_000, numbered);
}

#[test]
fn a_client_that_sleeps_for_a_second_in_a_burst_loses_nothing() {
    let served = Served::start();
    let (mut wire, began, mut sent) = (served.subscriber("a"), Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(1) {
        sent += usize::from(offer(&served, &numbered(sent)));
    }
    outrun(&served, &mut wire, sent, sent + 1_000, numbered);
}

#[test]
fn a_tcp_client_is_waited_for_as_long_as_its_kernel_could_hide_its_reading() {
    let served = Served::with(Options { mailbox_limit: 32 << 20, ..Options::default() }, Config::default());
    let (mut wire, mut admin) = (served.subscriber("a"), served.connect());
    for _ in 0..32 {
        served.client.publish("a", vec![0; 1 << 20]).unwrap();
        wire.frame();
    }
    let mut sent = 0;
    let mut publish = || sent += (0..1000).take_while(|_| offer(&served, &[0; 300])).count();
    while omem(&mut admin).unwrap() <= 4 << 20 {
        publish();
    }
    let far_behind = Instant::now();
    while far_behind.elapsed() < Duration::from_secs(1) {
        publish();
    }
    outrun(&served, &mut wire, sent, 300_000, |_| vec![0; 300]);
}

#[test]
fn a_client_may_send_a_long_pipeline_before_it_reads_any_reply() {
    let (served, value) = (Served::start(), "x".repeat(100_000));
    let mut wire = served.connect();
    let pair = [array(&["SET", "key", &value]), array(&["GET", "key"])].concat();
    (0..2_000).for_each(|_| wire.send(&pair));
    let replies = format!("+OK\r\n$100000\r\n{value}\r\n");
    assert!((0..2_000).all(|_| wire.exactly(replies.len()) == replies.as_bytes()));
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
    // All of it fits in the mailbox, which holds the publisher back from 16 MiB.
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
