//! Subscribers that want only the newest messages of each channel.

use nearcast::{
    Client, ErrorKind, Event, Options, Publication,
    Scope::{Channel, Pattern},
    Step,
};

use crate::fixture::*;

on_every_bus!(
    a_busy_channel_does_not_push_out_a_quiet_one,
    each_subscription_keeps_its_own_and_confirmations_keep_their_place,
    a_reader_of_large_frames_always_gets_the_newest,
    the_newest_of_each_channel_is_kept_at_any_mailbox_limit,
    a_full_mailbox_gives_up_the_oldest_and_counts_them,
    past_the_memory_limit_the_oldest_channels_are_a_counted_gap,
    random_traffic_leaves_the_newest_of_each_channel,
);
on_buses!([memory, local]: it_paces_no_one);

fn keeping(bus: &Bus, messages: usize) -> Client {
    bus.client_with(Options { keep_latest: Some(messages), ..Options::default() })
}

fn a_busy_channel_does_not_push_out_a_quiet_one(bus: &Bus) {
    let (mut subscriber, client) = (listen(&keeping(bus, 2), Channel, &["busy", "quiet"]), bus.client());
    client.publish("quiet", "only").unwrap();
    (0..1_000).for_each(|number| assert_eq!(client.publish("busy", number.to_string()), Ok(1)));
    assert_eq!(
        drain(&mut subscriber),
        [message("quiet", "only"), message("busy", "998"), message("busy", "999")]
    );
}

fn each_subscription_keeps_its_own_and_confirmations_keep_their_place(bus: &Bus) {
    let (mut subscriber, client) = (listen(&keeping(bus, 1), Pattern, &["*"]), bus.client());
    ["a", "b"].into_iter().for_each(|channel| _ = client.publish(channel, "old").unwrap());
    subscriber.subscribe(["a"]).unwrap();
    ["older", "new"].into_iter().for_each(|data| _ = client.publish("a", data).unwrap());
    let expected = [
        pmessage("*", "b", "old"),
        subscribed(Channel, "a", 2),
        message("a", "new"),
        pmessage("*", "a", "new"),
    ];
    assert_eq!(drain(&mut subscriber), expected);
}

fn a_reader_of_large_frames_always_gets_the_newest(bus: &Bus) {
    let (mut subscriber, client) = (listen(&keeping(bus, 1), Channel, &["frames"]), bus.client());
    for (round, size) in (0..).zip([10_000, 10_000, 10_000, 3 << 20, 3 << 20]) {
        (0..4).for_each(|frame| _ = client.publish("frames", numbered(10 * round + frame, size)).unwrap());
        if !client.is_embedded() {
            subscriber.ping("").unwrap();
        }
        let newest = subscriber.try_receive_with(|event| event.into_owned()).unwrap().unwrap();
        assert_eq!(number_of(newest), 10 * round + 3);
        while subscriber.try_receive().unwrap().is_some() {}
    }
}

fn the_newest_of_each_channel_is_kept_at_any_mailbox_limit(bus: &Bus) {
    let options = Options { keep_latest: Some(1), mailbox_limit: 1, ..Options::default() };
    let (mut subscriber, client) = (listen(&bus.client_with(options), Channel, &["a", "b"]), bus.client());
    for (number, channel) in (0..100).flat_map(|number| [(number, "a"), (number, "b")]) {
        client.publish(channel, numbered(number, 900 + number as usize)).unwrap();
    }
    assert_eq!(drain(&mut subscriber), ["a", "b"].map(|channel| message(channel, numbered(99, 999))));
}

fn a_full_mailbox_gives_up_the_oldest_and_counts_them(bus: &Bus) {
    let options = Options { keep_latest: Some(10), mailbox_limit: 35_000, ..Options::default() };
    let (mut subscriber, client) = (listen(&bus.client_with(options), Channel, &["a", "b"]), bus.client());
    client.publish("a", "quiet").unwrap();
    (0..50).for_each(|number| _ = client.publish("b", numbered(number, 10_000)).unwrap());
    // Of the ten that it asked for, three fit.
    let newest = (47..50).map(|number| message("b", numbered(number, 10_000)));
    let expected: Vec<_> =
        [message("a", "quiet"), Event::Gap { lost: Some(7) }].into_iter().chain(newest).collect();
    assert!(drain(&mut subscriber) == expected);
}

fn past_the_memory_limit_the_oldest_channels_are_a_counted_gap(bus: &Bus) {
    let options = Options { keep_latest: Some(1), memory_limit: Some(100_000), ..Options::default() };
    let (mut subscriber, client) = (listen(&bus.client_with(options), Pattern, &["*"]), bus.client());
    (0..200).for_each(|number| _ = client.publish(number.to_string(), numbered(number, 2_000)).unwrap());
    let mut events = drain(&mut subscriber).into_iter();
    let Some(Event::Gap { lost: Some(lost @ 150..190) }) = events.next() else { panic!("no such gap") };
    assert!(events.map(number_of).eq(lost..200));
}

fn random_traffic_leaves_the_newest_of_each_channel(bus: &Bus) {
    let (mut subscriber, client) = (listen(&keeping(bus, 3), Pattern, &["*"]), bus.client());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        let mut expected: Vec<(String, Vec<u8>)> = Vec::new();
        for number in 0..random.u64(..200) {
            let (channel, data) = (random.u8(..12).to_string(), numbered(number, random.usize(8..600)));
            client.publish(&channel, &data).unwrap();
            let earlier: Vec<_> = (0..expected.len()).filter(|&index| expected[index].0 == channel).collect();
            if earlier.len() == 3 {
                expected.remove(earlier[0]);
            }
            expected.push((channel, data));
        }
        let expected: Vec<_> =
            expected.into_iter().map(|(channel, data)| pmessage("*", channel, data)).collect();
        assert_eq!(drain(&mut subscriber), expected);
    }
}

fn it_paces_no_one(bus: &Bus) {
    let (subscriber, client) = (listen(&keeping(bus, 1), Channel, &["c"]), bus.client());
    for _ in 0..2_000 {
        let step = client.try_publish(&mut Publication::new(b"c", &[0; 60_000], false));
        assert!(matches!(step, Ok(Step::Done(1))));
        assert_eq!(subscriber.backlog().unwrap().messages, 1);
    }
}

#[test]
fn keeping_none_is_refused() {
    let refusal = Client::connect_with("memory://", Options { keep_latest: Some(0), ..Options::default() })
        .unwrap_err();
    assert_eq!((refusal.kind(), refusal.message()), (ErrorKind::Argument, "keep_latest must be at least 1"));
}
