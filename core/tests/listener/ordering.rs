//! The order of replies and messages, also when pipelines are long.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use nearcast::Event;

use crate::{
    servers::PATIENCE,
    wire::{Served, array, message},
};

#[test]
fn a_message_comes_before_the_reply_to_any_later_command() {
    let served = Served::start();
    let mut wire = served.connect();
    wire.call("HELLO 3");
    wire.call("SUBSCRIBE a");
    for round in 0..500 {
        served.client.publish("a", round.to_string()).unwrap();
        assert!(wire.call("ECHO after").ends_with(&format!("\r\n{round}\r\n")));
        assert_eq!(wire.frame(), b"$5\r\nafter\r\n");
    }
}

#[test]
fn embedded_and_resp_clients_reach_each_other() {
    let served = Served::start();
    let (mut wire, mut embedded) = (served.subscriber("a"), served.client.subscriber().unwrap());
    embedded.subscribe(["a"]).unwrap();
    embedded.try_receive().unwrap().unwrap();
    assert_eq!(served.connect().call("PUBLISH a from-resp"), ":2\r\n");
    assert_eq!(served.client.publish("a", "embedded").unwrap(), 2);
    for data in ["from-resp", "embedded"] {
        assert_eq!(wire.frame(), message("a", data));
        let event = embedded.receive(Some(PATIENCE)).unwrap();
        assert!(matches!(event, Some(Event::Message(message)) if message.data == data.as_bytes()));
    }
}

#[test]
fn a_subscriber_in_a_flood_is_still_answered() {
    let served = Served::start();
    let (mut wire, is_over) = (served.subscriber("a"), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                assert_eq!(served.client.publish("a", [0; 1000]), Ok(1));
            }
        });
        assert_eq!(wire.frame(), message("a", [0; 1000]));
        wire.send("PING\r\n");
        while wire.frame() != array(&["pong", ""]) {}
        is_over.store(true, Relaxed);
    });
}

#[test]
fn a_pipeline_may_be_sent_whole_before_any_reply_is_read() {
    let served = Served::start();
    let mut wire = served.connect();
    let text = "x".repeat(1 << 20);
    wire.send(array(&["ECHO", &text]).repeat(48));
    let reply = format!("${}\r\n{text}\r\n", text.len()).into_bytes();
    assert!((0..48).all(|_| wire.frame() == reply));
}

#[test]
fn subscriptions_may_be_sent_whole_before_any_confirmation_is_read() {
    let served = Served::start();
    let mut wire = served.connect();
    let name = |number| format!("{number:050000}");
    wire.send((1..=400).flat_map(|number| array(&["SUBSCRIBE", &name(number)])).collect::<Vec<_>>());
    for number in 1..=400 {
        assert!(wire.frame().ends_with(format!("{}\r\n:{number}\r\n", name(number)).as_bytes()));
    }
}

#[test]
fn every_one_of_many_subscribers_gets_a_pipeline_in_order() {
    let served = Served::start();
    let mut subscribers: Vec<_> = (0..50).map(|_| served.subscriber("a")).collect();
    let mut publisher = served.connect();
    publisher
        .send((0..5000).flat_map(|number| array(&["PUBLISH", "a", &number.to_string()])).collect::<Vec<_>>());
    assert!(publisher.exactly(5 * 5000) == b":50\r\n".repeat(5000));
    let expected: Vec<_> = (0..5000).flat_map(|number| message("a", number.to_string())).collect();
    assert!(subscribers.iter_mut().all(|subscriber| subscriber.exactly(expected.len()) == expected));
}
