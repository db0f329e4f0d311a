//! The sizes past which a call is refused.

use nearcast::{
    Error, ErrorKind, Reply, Request,
    Scope::{Channel, Pattern},
    limits::{MAX_CHANNEL, MAX_PATTERN, MAX_PAYLOAD},
};

use crate::fixture::*;

on_every_bus!(
    the_longest_names_work,
    what_is_over_a_limit_is_refused_with_the_limit,
    a_refused_subscribe_changes_nothing,
    a_transaction_sends_nothing_that_is_over_a_limit,
);

#[track_caller]
fn assert_too_large<T: std::fmt::Debug>(outcome: Result<T, Error>, limit: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.message().contains(limit), "{error}");
}

fn the_longest_names_work(bus: &Bus) {
    let channel = "c".repeat(MAX_CHANNEL);
    let pattern = "c".repeat(MAX_PATTERN - 1) + "*";
    let (mut exact, mut matching) = (bus.listen(Channel, &[&channel]), bus.listen(Pattern, &[&pattern]));
    assert_eq!(bus.client().publish(&channel, "x"), Ok(2));
    assert!(next(&mut exact) == message(&channel, "x"));
    assert!(next(&mut matching) == pmessage(&pattern, &channel, "x"));
}

fn what_is_over_a_limit_is_refused_with_the_limit(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    let huge = vec![0; MAX_PAYLOAD + 1];
    assert_too_large(client.publish("c", &huge), "32 MiB");
    assert_too_large(client.execute([&b"PUBLISH"[..], b"c", &huge]), "32 MiB");
    assert_too_large(subscriber.ping(&huge), "32 MiB");
    assert_too_large(client.spublish(&huge[..=MAX_CHANNEL], "x"), "64 KiB");
    assert_too_large(subscriber.ssubscribe([&huge[..=MAX_CHANNEL]]), "64 KiB");
    assert_too_large(subscriber.psubscribe([&huge[..=MAX_PATTERN]]), "16 KiB");
    assert_eq!(drain(&mut subscriber), []);
}

fn a_refused_subscribe_changes_nothing(bus: &Bus) {
    let mut subscriber = bus.subscriber();
    assert_too_large(subscriber.subscribe(["fine", &"c".repeat(MAX_CHANNEL + 1)]), "64 KiB");
    assert!(!subscriber.is_subscribed());
    assert_eq!(bus.client().publish("fine", "x"), Ok(0));
    assert_eq!(drain(&mut subscriber), []);
}

fn a_transaction_sends_nothing_that_is_over_a_limit(bus: &Bus) {
    let mut subscriber = bus.listen(Pattern, &["*"]);
    let publish = vec![b"PUBLISH".to_vec(), vec![b'c'; MAX_CHANNEL + 1], b"x".to_vec()];
    let refusal = match bus.client().run(Request::transaction(vec![publish])) {
        Ok(Reply::Array(replies)) => format!("{replies:?}"),
        outcome => outcome.unwrap_err().to_string(),
    };
    assert!(refusal.contains("64 KiB"), "{refusal}");
    assert_eq!(drain(&mut subscriber), []);
}
