//! Pattern subscriptions.

use nearcast::Scope::{Channel, Pattern};

use crate::fixture::*;

on_every_bus!(
    a_message_names_the_pattern_that_matched,
    a_subscriber_that_matches_twice_counts_twice,
    patterns_follow_the_rules_of_redis,
    leaving_a_pattern_leaves_a_channel_of_the_same_name,
    a_shared_pattern_outlives_one_of_its_subscribers,
);

fn a_message_names_the_pattern_that_matched(bus: &Bus) {
    let mut subscriber = bus.listen(Pattern, &["orders:*", "users:?"]);
    for (channel, count) in [("orders:1", 1), ("users:12", 0), ("users:1", 1)] {
        assert_eq!(bus.client().publish(channel, "x"), Ok(count));
    }
    let expected = [pmessage("orders:*", "orders:1", "x"), pmessage("users:?", "users:1", "x")];
    assert_eq!(drain(&mut subscriber), expected);
}

fn a_subscriber_that_matches_twice_counts_twice(bus: &Bus) {
    let mut subscriber = bus.listen(Pattern, &["a*", "*b"]);
    subscriber.subscribe(["ab"]).unwrap();
    assert_eq!(next(&mut subscriber), subscribed(Channel, "ab", 3));
    assert_eq!(bus.client().publish("ab", "x"), Ok(3));
    // The channel comes first. Redis gives the patterns in no particular order.
    let events = drain(&mut subscriber);
    assert_eq!((events.len(), &events[0]), (3, &message("ab", "x")));
    assert!(events.contains(&pmessage("a*", "ab", "x")) && events.contains(&pmessage("*b", "ab", "x")));
}

fn patterns_follow_the_rules_of_redis(bus: &Bus) {
    let cases = [
        ("*", "a/b.c\n", true),
        ("*", "", false),
        ("", "", true),
        ("?", "é", false),
        ("??", "é", true),
        ("{a,b}", "a", false),
        ("{a,b}", "{a,b}", true),
        ("[^a]", "b", true),
        ("[!a]", "b", false),
        ("[c-a]", "b", true),
        ("[abc", "c", true),
        ("[]", "]", false),
        ("[^]", "x", true),
        ("\\*", "*", true),
        ("\\*", "a", false),
        ("a\\", "a\\", true),
        ("A*", "a", false),
    ];
    let client = bus.client();
    for (pattern, channel, matches) in cases {
        let mut subscriber = listen(&client, Pattern, &[pattern]);
        assert_eq!(client.publish(channel, "x"), Ok(matches.into()), "{pattern:?} on {channel:?}");
        let expected = Vec::from_iter(matches.then(|| pmessage(pattern, channel, "x")));
        assert_eq!(drain(&mut subscriber), expected);
        subscriber.punsubscribe(ALL).unwrap();
    }
}

fn leaving_a_pattern_leaves_a_channel_of_the_same_name(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["a"]);
    subscriber.psubscribe(["a"]).unwrap();
    subscriber.punsubscribe(["a"]).unwrap();
    assert_eq!(bus.client().publish("a", "x"), Ok(1));
    let expected = [subscribed(Pattern, "a", 2), unsubscribed(Pattern, "a", 1), message("a", "x")];
    assert_eq!(drain(&mut subscriber), expected);
}

fn a_shared_pattern_outlives_one_of_its_subscribers(bus: &Bus) {
    let (leaving, mut staying) = (bus.listen(Pattern, &["a*"]), bus.listen(Pattern, &["a*"]));
    leaving.punsubscribe(ALL).unwrap();
    assert_eq!(bus.client().publish("ab", "x"), Ok(1));
    assert_eq!(drain(&mut staying), [pmessage("a*", "ab", "x")]);
}
