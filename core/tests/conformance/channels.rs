//! Publishing to channels and shard channels.

use nearcast::Scope::{Channel, Pattern, Shard};

use crate::{fixture::*, servers::eventually};

on_every_bus!(
    every_subscriber_gets_the_message_and_is_counted,
    a_message_with_no_subscriber_is_not_kept,
    other_channels_are_not_heard,
    names_and_payloads_are_bytes,
    a_client_hears_its_own_messages,
    nothing_arrives_after_unsubscribing,
    each_subscribe_counts_in_the_very_next_publish,
    a_dropped_subscriber_leaves_the_counts,
    database_numbers_do_not_separate_channels,
    shard_channels_have_names_of_their_own,
    large_payloads_arrive_whole_and_in_order,
    many_subscribers_each_get_a_copy,
    thousands_of_channels_are_joined_and_left_in_one_call,
);

fn every_subscriber_gets_the_message_and_is_counted(bus: &Bus) {
    let mut subscribers = [(); 3].map(|()| bus.listen(Channel, &["news"]));
    assert_eq!(bus.client().publish("news", "hello"), Ok(3));
    for subscriber in &mut subscribers {
        assert_eq!(drain(subscriber), [message("news", "hello")]);
    }
}

fn a_message_with_no_subscriber_is_not_kept(bus: &Bus) {
    assert_eq!(bus.client().publish("news", "early"), Ok(0));
    assert_eq!(drain(&mut bus.listen(Channel, &["news"])), []);
}

fn other_channels_are_not_heard(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["news", "a*"]);
    for channel in ["News", "news ", "new", "ab"] {
        assert_eq!(bus.client().publish(channel, "x"), Ok(0));
    }
    assert_eq!(drain(&mut subscriber), []);
}

fn names_and_payloads_are_bytes(bus: &Bus) {
    let every_byte: Vec<u8> = (0..=255).collect();
    let samples: [&[u8]; 4] = [b"", b"\0", b"a\r\n+OK\r\n", &every_byte];
    let mut subscriber = bus.listen(Channel, &samples);
    for channel in samples {
        for data in samples {
            assert_eq!(bus.client().publish(channel, data), Ok(1));
            assert_eq!(next(&mut subscriber), message(channel, data));
        }
    }
}

fn a_client_hears_its_own_messages(bus: &Bus) {
    let client = bus.client();
    let mut subscriber = listen(&client, Channel, &["echo"]);
    assert_eq!(client.publish("echo", "me"), Ok(1));
    assert_eq!(drain(&mut subscriber), [message("echo", "me")]);
}

fn nothing_arrives_after_unsubscribing(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["a", "b"]));
    client.publish("a", "before").unwrap();
    subscriber.unsubscribe(["a"]).unwrap();
    assert_eq!(client.publish("a", "after"), Ok(0));
    client.publish("b", "still").unwrap();
    let expected = [message("a", "before"), unsubscribed(Channel, "a", 1), message("b", "still")];
    assert_eq!(drain(&mut subscriber), expected);
}

fn each_subscribe_counts_in_the_very_next_publish(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.subscriber());
    for _ in 0..200 {
        subscriber.subscribe(["c"]).unwrap();
        assert_eq!(client.publish("c", "in"), Ok(1));
        subscriber.unsubscribe(["c"]).unwrap();
        assert_eq!(client.publish("c", "out"), Ok(0));
        let expected = [subscribed(Channel, "c", 1), message("c", "in"), unsubscribed(Channel, "c", 0)];
        assert_eq!(drain(&mut subscriber), expected);
    }
}

fn a_dropped_subscriber_leaves_the_counts(bus: &Bus) {
    let (client, subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    subscriber.psubscribe(["c*"]).unwrap();
    subscriber.ssubscribe(["c"]).unwrap();
    assert_eq!((client.publish("c", "x"), client.spublish("c", "x")), (Ok(2), Ok(1)));
    drop(subscriber);
    eventually("no one is counted", || {
        client.publish("c", "x") == Ok(0) && client.spublish("c", "x") == Ok(0)
    });
}

fn database_numbers_do_not_separate_channels(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    let elsewhere = nearcast::Client::connect(&format!("{}?db=7", bus.address)).unwrap();
    assert_eq!(elsewhere.options().db, 7);
    assert_eq!(elsewhere.publish("c", "x"), Ok(1));
    assert_eq!(next(&mut subscriber), message("c", "x"));
}

fn shard_channels_have_names_of_their_own(bus: &Bus) {
    let mut sharded = bus.listen(Shard, &["c"]);
    let mut plain = bus.listen(Channel, &["c"]);
    let mut everything = bus.listen(Pattern, &["*"]);
    assert_eq!(bus.client().spublish("c", "shard"), Ok(1));
    assert_eq!(bus.client().publish("c", "plain"), Ok(2));
    assert_eq!(drain(&mut sharded), [smessage("c", "shard")]);
    assert_eq!(drain(&mut plain), [message("c", "plain")]);
    assert_eq!(drain(&mut everything), [pmessage("*", "c", "plain")]);
}

fn large_payloads_arrive_whole_and_in_order(bus: &Bus) {
    let mut subscribers = [(); 2].map(|()| bus.listen(Channel, &["big"]));
    let mut random = fastrand::Rng::with_seed(1);
    let sizes =
        [191, 193, 16 << 10, (64 << 10) - 1, 64 << 10, (64 << 10) + 1, 1, (256 << 10) + 1, 3 << 20, 2];
    let payloads = sizes.map(|size| {
        let mut payload = vec![0; size];
        random.fill(&mut payload);
        payload
    });
    for payload in &payloads {
        assert_eq!(bus.client().publish("big", payload), Ok(2));
    }
    for subscriber in &mut subscribers {
        for sent in &payloads {
            assert!(payload(next(subscriber)) == *sent, "{} bytes came changed", sent.len());
        }
    }
}

fn many_subscribers_each_get_a_copy(bus: &Bus) {
    let mut subscribers: Vec<_> = (0..100).map(|_| bus.listen(Channel, &["c"])).collect();
    let data = numbered(7, 5_000);
    assert_eq!(bus.client().publish("c", &data), Ok(100));
    for subscriber in &mut subscribers {
        assert_eq!(next(subscriber), message("c", &data));
    }
}

fn thousands_of_channels_are_joined_and_left_in_one_call(bus: &Bus) {
    let names: Vec<_> = (0..5_000).map(|number| format!("room:{number}")).collect();
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &names));
    assert_eq!(client.publish("room:4999", "x"), Ok(1));
    subscriber.unsubscribe(ALL).unwrap();
    assert_eq!(client.channels(None), Ok(vec![]));
    assert_eq!(drain(&mut subscriber).len(), 5_001);
}
