//! Bounded mailboxes, gap reports and backlog.

use std::thread;

use nearcast::{Backlog, Event, Options, Scope::Channel, Subscriber};

use crate::fixture::*;

on_every_bus!(
    backlog_counts_unread_messages_and_bytes,
    a_full_mailbox_reports_exactly_what_it_lost,
    a_gap_is_reported_with_no_later_message,
    any_message_fits_a_mailbox_that_is_below_its_limit,
    confirmations_reach_a_full_mailbox,
    the_memory_limit_bounds_all_mailboxes_together,
    a_burst_loses_nothing_for_a_reader_that_keeps_reading,
);

const SIZE: usize = 1_000;

fn small_mailbox(bus: &Bus, mailbox_limit: usize) -> Subscriber {
    listen(&bus.client_with(Options { mailbox_limit, ..Options::default() }), Channel, &["c"])
}

fn flood(bus: &Bus, messages: u64, subscribers: u64) {
    let client = bus.client();
    (0..messages).for_each(|number| assert_eq!(client.publish("c", numbered(number, SIZE)), Ok(subscribers)));
}

/// Checks that messages and gaps account for all that was `sent`, and returns how many were kept.
#[track_caller]
fn account_for(events: Vec<Event>, sent: u64) -> u64 {
    let (mut expected, mut kept) = (0, 0);
    for event in events {
        if let Event::Gap { lost } = event {
            expected += lost.expect("an exact count");
        } else {
            assert_eq!(number_of(event), expected);
            (expected, kept) = (expected + 1, kept + 1);
        }
    }
    assert_eq!(expected, sent);
    kept
}

fn backlog_counts_unread_messages_and_bytes(bus: &Bus) {
    let mut subscriber = bus.listen(Channel, &["c"]);
    assert_eq!(subscriber.backlog(), Ok(Backlog::default()));
    for data in ["a", "bb", "ccc"] {
        bus.client().publish("c", data).unwrap();
    }
    subscriber.ping("not a message").unwrap();
    assert_eq!(subscriber.backlog(), Ok(Backlog { messages: 3, bytes: 6 }));
    next(&mut subscriber);
    assert_eq!(subscriber.backlog(), Ok(Backlog { messages: 2, bytes: 5 }));
    drain(&mut subscriber);
    assert_eq!(subscriber.backlog(), Ok(Backlog::default()));
}

fn a_full_mailbox_reports_exactly_what_it_lost(bus: &Bus) {
    let (mut stalled, mut roomy) = (small_mailbox(bus, 20 * SIZE), bus.listen(Channel, &["c"]));
    flood(bus, 200, 2);
    let kept = account_for(drain(&mut stalled), 200);
    assert!((15..25).contains(&kept), "kept {kept}");
    assert_eq!(account_for(drain(&mut roomy), 200), 200);

    bus.client().publish("c", "still subscribed").unwrap();
    assert_eq!(drain(&mut stalled), [message("c", "still subscribed")]);
}

fn a_gap_is_reported_with_no_later_message(bus: &Bus) {
    let options = Options { mailbox_limit: 1, pacing: false, ..Options::default() };
    let mut subscriber = listen(&bus.client_with(options), Channel, &["c"]);
    flood(bus, 5, 1);
    let mut accounted = 0;
    while accounted < 5 {
        accounted += match next(&mut subscriber) {
            Event::Gap { lost } => lost.expect("an exact count"),
            event => u64::from(number_of(event) == accounted),
        };
    }
    assert_eq!(accounted, 5);
}

fn any_message_fits_a_mailbox_that_is_below_its_limit(bus: &Bus) {
    let mut subscriber = small_mailbox(bus, 100);
    let data = numbered(1, 1 << 20);
    bus.client().publish("c", &data).unwrap();
    assert!(payload(next(&mut subscriber)) == data);
}

fn confirmations_reach_a_full_mailbox(bus: &Bus) {
    let mut subscriber = small_mailbox(bus, SIZE);
    flood(bus, 10, 1);
    subscriber.unsubscribe(ALL).unwrap();
    let mut events = drain(&mut subscriber);
    assert_eq!(events.pop(), Some(unsubscribed(Channel, "c", 0)));
    assert!(account_for(events, 10) < 10);
}

fn the_memory_limit_bounds_all_mailboxes_together(bus: &Bus) {
    let client = bus.client_with(Options { memory_limit: Some(200 * SIZE), ..Options::default() });
    let mut subscribers = ["a", "b", "c", "d"].map(|channel| (channel, listen(&client, Channel, &[channel])));
    for (channel, subscriber) in &subscribers {
        (0..300).for_each(|number| assert_eq!(client.publish(channel, numbered(number, SIZE)), Ok(1)));
        subscriber.ping("").unwrap();
    }
    let kept = subscribers.each_mut().map(|(_, subscriber)| {
        account_for(drain(subscriber).into_iter().filter(|event| *event != pong("")).collect(), 300)
    });
    assert!(kept.iter().sum::<u64>() <= 200, "kept {kept:?}");
    assert!(kept.iter().all(|&kept| kept >= 20), "a subscriber was starved: {kept:?}");
}

fn a_burst_loses_nothing_for_a_reader_that_keeps_reading(bus: &Bus) {
    let mut subscriber = small_mailbox(bus, 8 << 20);
    thread::scope(|scope| {
        scope.spawn(|| flood(bus, 20_000, 1));
        (0..20_000).for_each(|number| assert_eq!(number_of(next(&mut subscriber)), number));
    });
}
