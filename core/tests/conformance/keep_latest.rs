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
    channels_past_the_mailbox_limit_are_a_counted_gap,
    a_full_mailbox_keeps_one_message_of_a_channel_that_it_has,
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
        let newest = subscriber.receive_under_lock(None, |event| event.into_owned()).unwrap().unwrap();
        assert_eq!(number_of(newest), 10 * round + 3);
        while subscriber.try_receive().unwrap().is_some() {}
    }
}

fn channels_past_the_mailbox_limit_are_a_counted_gap(bus: &Bus) {
    let options = Options { keep_latest: Some(1), mailbox_limit: 1_000, ..Options::default() };
    let (mut subscriber, client) = (listen(&bus.client_with(options), Channel, &["a", "b"]), bus.client());
    for number in 0..100 {
        ["a", "b"]
            .into_iter()
            .for_each(|channel| _ = client.publish(channel, numbered(number, 900)).unwrap());
    }
    assert_eq!(drain(&mut subscriber), [Event::Gap { lost: Some(100) }, message("a", numbered(99, 900))]);
}

fn a_full_mailbox_keeps_one_message_of_a_channel_that_it_has(bus: &Bus) {
    let options = Options { keep_latest: Some(1), mailbox_limit: 10_000, ..Options::default() };
    let (mut subscriber, client) = (listen(&bus.client_with(options), Channel, &["a", "b"]), bus.client());
    let large = numbered(0, 20_000);
    for (channel, data) in [("a", &b"old"[..]), ("b", &large), ("a", b"new"), ("a", &large)] {
        client.publish(channel, data).unwrap();
    }
    let expected = [message("b", large), message("a", "new"), Event::Gap { lost: Some(1) }];
    assert_eq!(drain(&mut subscriber), expected);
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
