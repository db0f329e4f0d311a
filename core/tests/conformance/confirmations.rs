//! Confirmations, their counts, and pongs.

use nearcast::{
    ErrorKind, Event,
    Scope::{self, Channel, Pattern, Shard},
};

use crate::fixture::*;

on_every_bus!(
    channels_and_patterns_share_a_count_and_shards_have_their_own,
    subscribing_twice_is_confirmed_twice_and_delivers_once,
    leaving_what_is_not_held_is_confirmed,
    leaving_all_with_none_held_is_confirmed_without_a_name,
    leaving_all_counts_down_within_its_scope,
    subscribing_to_nothing_is_refused,
    a_subscriber_knows_what_it_holds,
    a_pong_follows_the_messages_before_it,
    a_ping_needs_no_subscription,
);

fn channels_and_patterns_share_a_count_and_shards_have_their_own(bus: &Bus) {
    let mut subscriber = bus.subscriber();
    subscriber.subscribe(["a", "b"]).unwrap();
    subscriber.ssubscribe(["s", "t"]).unwrap();
    subscriber.psubscribe(["p*"]).unwrap();
    subscriber.unsubscribe(["a"]).unwrap();
    subscriber.sunsubscribe(["t"]).unwrap();
    subscriber.punsubscribe(["p*"]).unwrap();
    let expected = [
        subscribed(Channel, "a", 1),
        subscribed(Channel, "b", 2),
        subscribed(Shard, "s", 1),
        subscribed(Shard, "t", 2),
        subscribed(Pattern, "p*", 3),
        unsubscribed(Channel, "a", 2),
        unsubscribed(Shard, "t", 1),
        unsubscribed(Pattern, "p*", 1),
    ];
    assert_eq!(drain(&mut subscriber), expected);
}

fn subscribing_twice_is_confirmed_twice_and_delivers_once(bus: &Bus) {
    let mut subscriber = bus.subscriber();
    subscriber.subscribe(["a", "a"]).unwrap();
    subscriber.subscribe(["a"]).unwrap();
    assert_eq!(bus.client().publish("a", "x"), Ok(1));
    let again = subscribed(Channel, "a", 1);
    assert_eq!(drain(&mut subscriber), [again.clone(), again.clone(), again, message("a", "x")]);
}

fn leaving_what_is_not_held_is_confirmed(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["a"]);
    subscriber.unsubscribe(["b"]).unwrap();
    subscriber.punsubscribe(["a"]).unwrap();
    subscriber.sunsubscribe(["a"]).unwrap();
    let expected =
        [unsubscribed(Channel, "b", 1), unsubscribed(Pattern, "a", 1), unsubscribed(Shard, "a", 0)];
    assert_eq!(drain(&mut subscriber), expected);
}

fn leaving_all_with_none_held_is_confirmed_without_a_name(bus: &Bus) {
    let nameless = |scope, count| Event::Unsubscribed { scope, name: None, count };
    let mut subscriber = bus.subscriber();
    subscriber.unsubscribe(ALL).unwrap();
    subscriber.subscribe(["a"]).unwrap();
    subscriber.punsubscribe(ALL).unwrap();
    subscriber.sunsubscribe(ALL).unwrap();
    let expected =
        [nameless(Channel, 0), subscribed(Channel, "a", 1), nameless(Pattern, 1), nameless(Shard, 0)];
    assert_eq!(drain(&mut subscriber), expected);
}

fn leaving_all_counts_down_within_its_scope(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["a", "b"]);
    subscriber.psubscribe(["p*"]).unwrap();
    subscriber.unsubscribe(ALL).unwrap();
    let expected =
        [subscribed(Pattern, "p*", 3), unsubscribed(Channel, "a", 2), unsubscribed(Channel, "b", 1)];
    assert_eq!(drain(&mut subscriber), expected);
    assert_eq!(bus.client().publish("px", "x"), Ok(1));
}

fn subscribing_to_nothing_is_refused(bus: &Bus) {
    let mut subscriber = bus.subscriber();
    let error = subscriber.psubscribe(ALL).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Response);
    assert_eq!(error.message(), "ERR wrong number of arguments for 'psubscribe' command");
    assert_eq!(drain(&mut subscriber), []);
}

fn a_subscriber_knows_what_it_holds(bus: &Bus) {
    let subscriber = bus.subscriber();
    assert!(!subscriber.is_subscribed());
    subscriber.subscribe(["a", "b"]).unwrap();
    subscriber.ssubscribe(["s"]).unwrap();
    assert_eq!(Scope::ALL.map(|scope| subscriber.subscriptions(scope)), [words("a b"), vec![], words("s")]);
    subscriber.unsubscribe(ALL).unwrap();
    assert!(subscriber.is_subscribed());
    subscriber.sunsubscribe(ALL).unwrap();
    assert!(!subscriber.is_subscribed());
}

fn a_pong_follows_the_messages_before_it(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    client.publish("c", "1").unwrap();
    subscriber.ping(b"\xff\r\n").unwrap();
    client.publish("c", "2").unwrap();
    subscriber.ping("").unwrap();
    assert_eq!(drain(&mut subscriber), [message("c", "1"), pong(b"\xff\r\n"), message("c", "2"), pong("")]);
}

fn a_ping_needs_no_subscription(bus: &Bus) {
    let mut subscriber = bus.subscriber();
    subscriber.ping("anyone").unwrap();
    assert_eq!(next(&mut subscriber), pong("anyone"));
}
