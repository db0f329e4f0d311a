//! What `memory://` and `local://` promise, and a server cannot.

use nearcast::{
    Client, ErrorKind, Event, Options, Publication, Scope::Channel, ServerOptions, Step, Tls,
    limits::MAX_PAYLOAD,
};

use crate::fixture::*;

on_buses!(
    [memory, local]:
    the_very_next_poll_finds_the_message,
    a_closed_subscriber_leaves_the_counts_at_once,
    the_largest_payload_arrives,
    publishers_are_asked_to_wait_for_a_reader_that_is_behind,
    publishers_are_asked_to_wait_before_a_small_mailbox_overflows,
    a_stuck_reader_stops_no_one,
    a_reader_that_copies_gets_the_same_stream_as_any_other,
    security_settings_are_refused,
);

fn the_very_next_poll_finds_the_message(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Channel, &["c"]));
    for number in 0..3_000 {
        client.publish("c", numbered(number, 200)).unwrap();
        assert_eq!(number_of(subscriber.try_receive().unwrap().unwrap().into_owned()), number);
    }
}

fn a_closed_subscriber_leaves_the_counts_at_once(bus: &Bus) {
    drop(bus.listen(Channel, &["c"]));
    assert_eq!((bus.client().publish("c", "x"), bus.client().numsub("c")), (Ok(0), Ok(0)));
}

// A server's own limit on a subscriber's output is 32 MB too, so it cuts this off.
fn the_largest_payload_arrives(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    let data = numbered(9, MAX_PAYLOAD);
    assert_eq!(bus.client().publish("c", &data), Ok(1));
    assert!(payload(next(&mut subscriber)) == data);
}

fn publishers_are_asked_to_wait_for_a_reader_that_is_behind(bus: &Bus) {
    // At the paced rate one of these takes 50 ms, so the loop is faster even where files are slow.
    let data = vec![0; 2 << 20];
    let is_asked_to_wait = |pacing| {
        let client = bus.client_with(Options { mailbox_limit: 24 << 20, pacing, ..Options::default() });
        let subscriber = listen(&client, Channel, &["c"]);
        (0..20).any(|_| {
            subscriber.backlog().unwrap();
            matches!(client.try_publish(&mut Publication::new(b"c", &data, false)), Ok(Step::Wait(_)))
        })
    };
    assert!(!is_asked_to_wait(false));
    // On a busy machine the loop itself can be slower than the pace.
    crate::servers::eventually("a paced publisher is asked to wait", || is_asked_to_wait(true));
}

fn publishers_are_asked_to_wait_before_a_small_mailbox_overflows(bus: &Bus) {
    let client = bus.client_with(Options { mailbox_limit: 2 << 20, ..Options::default() });
    let (mut subscriber, data) = (listen(&client, Channel, &["c"]), vec![0; 60 << 10]);
    for _ in 0..20 {
        let is_sent = |_: &u64| {
            matches!(client.try_publish(&mut Publication::new(b"c", &data, false)), Ok(Step::Done(1)))
        };
        let sent = (0..200).take_while(is_sent).count() as u64;
        assert_eq!(subscriber.backlog().unwrap().messages, sent);
        drain(&mut subscriber);
    }
}

fn a_reader_that_copies_gets_the_same_stream_as_any_other(bus: &Bus) {
    let (client, mut random) = (bus.client(), fastrand::Rng::with_seed(1));
    let (mut copying, mut other) =
        (bus.listen(Channel, &["own", "both", "twice"]), bus.listen(Channel, &["both", "other"]));
    copying.psubscribe(["t*"]).unwrap();
    drain(&mut copying);
    for round in 0..100 {
        let (mut for_copying, mut for_other) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(1..12) {
            let channel =
                random.choice(["own", "own", "own", "the pattern", "twice", "both", "other"]).unwrap();
            let data = numbered(round, random.choice([8, 20_000, 20_000, 20_000, 70_000]).unwrap());
            client.publish(channel, &data).unwrap();
            for_copying.extend(["own", "both", "twice"].contains(&channel).then(|| message(channel, &data)));
            for_copying.extend(channel.starts_with('t').then(|| pmessage("t*", channel, &data)));
            for_other.extend(["both", "other"].contains(&channel).then(|| message(channel, &data)));
        }
        let copied = std::iter::from_fn(|| copying.try_receive_with(|event| event.into_owned()).unwrap());
        assert!(copied.eq(for_copying) && drain(&mut other) == for_other, "round {round}");
    }
}

fn a_stuck_reader_stops_no_one(bus: &Bus) {
    let (client, mut stuck) = (bus.client(), bus.listen(Channel, &["c"]));
    let mut reading = bus.listen(Channel, &["c"]);
    for number in 0..3_000 {
        assert_eq!(client.publish("c", numbered(number, 50_000)), Ok(2));
        assert_eq!(number_of(next(&mut reading)), number);
    }
    let mut kept = drain(&mut stuck);
    assert_eq!(kept.pop(), Some(Event::Gap { lost: Some(3_000 - kept.len() as u64) }));
}

fn security_settings_are_refused(bus: &Bus) {
    let settings = [
        ServerOptions { password: Some("secret".into()), ..ServerOptions::default() },
        ServerOptions { username: Some("user".into()), ..ServerOptions::default() },
        ServerOptions { tls: Some(Tls::default()), ..ServerOptions::default() },
    ];
    for server in settings {
        let error = Client::connect_with(&bus.address, Options { server, ..Options::default() }).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Argument);
    }
}
