//! Who waits for a reader that has fallen behind, and who does not.

use std::thread;

use nearcast::{
    Client, Event, Options, Publication,
    Scope::{self, Channel, Pattern},
    Step, Subscriber,
};

use crate::fixture::*;

on_buses!([memory, local]:
    only_the_channels_of_a_mailbox_that_is_behind_are_paced,
    no_one_waits_for_a_mailbox_that_has_overflowed_until_it_has_caught_up,
    a_worker_that_hears_its_own_results_loses_nothing,
);

const LIMIT: usize = 4 << 20;
/// One of these is more than a publisher may send without a pause.
static PAYLOAD: [u8; 60_000] = [0; 60_000];

/// On a host bus it is another member, so that it learns of pacing as another process would.
fn publisher(bus: &Bus) -> Client {
    Client::connect(&bus.alias()).unwrap()
}

fn reader(bus: &Bus, scope: Scope, names: &[impl AsRef<[u8]>]) -> Subscriber {
    listen(&bus.client_with(Options { mailbox_limit: LIMIT, ..Options::default() }), scope, names)
}

/// Brings a mailbox to this many eighths of its limit, with no pacing.
fn fill(bus: &Bus, subscriber: &Subscriber, channel: &str, eighths: usize) {
    let client = bus.client_with(Options { pacing: false, ..Options::default() });
    for _ in 0..LIMIT * eighths / 8 / PAYLOAD.len() {
        client.publish(channel, PAYLOAD).unwrap();
        subscriber.backlog().unwrap();
    }
}

/// Whether a publisher is asked to wait. A busy machine can hide that at one try, and never fake it.
fn is_paced(client: &Client, channel: &str, tries: usize, mut between: impl FnMut()) -> bool {
    (0..tries).any(|_| {
        between();
        let attempt =
            || client.try_publish(&mut Publication::new(channel.as_bytes(), &PAYLOAD, false)).unwrap();
        [attempt(), attempt(), attempt()].iter().any(|step| matches!(step, Step::Wait(_)))
    })
}

/// Shows that the reader is reading, from a thread that does not publish.
fn read_a_batch(subscriber: &mut Subscriber) {
    let read = || {
        subscriber.backlog().unwrap();
        while subscriber.try_receive().unwrap().is_some() && subscriber.buffered() > 0 {}
    };
    thread::scope(|scope| _ = scope.spawn(read));
}

fn only_the_channels_of_a_mailbox_that_is_behind_are_paced(bus: &Bus) {
    let (logs, prices): (Vec<_>, Vec<_>) =
        (0..500).map(|n| (format!("logs:{n}"), format!("prices:{n}"))).unzip();
    for (scope, names) in [(Channel, &logs[..]), (Pattern, &["logs:*".to_owned()])] {
        let (mut slow, mut quick, client) =
            (reader(bus, scope, names), reader(bus, Channel, &prices), publisher(bus));
        fill(bus, &slow, "logs:0", 6);
        // It is paced on a channel that has had no message yet.
        assert!(is_paced(&client, "logs:499", 8, || read_a_batch(&mut slow)));
        for channel in &prices[..40] {
            assert!(!is_paced(&client, channel, 1, || _ = drain(&mut quick)), "{channel}");
        }
        slow.subscribe(["later"]).unwrap();
        assert!(is_paced(&client, "later", 8, || read_a_batch(&mut slow)));
        drain(&mut slow);
        assert!(!is_paced(&client, "logs:499", 4, || _ = drain(&mut slow)));
    }
}

fn no_one_waits_for_a_mailbox_that_has_overflowed_until_it_has_caught_up(bus: &Bus) {
    let (mut slow, client) = (reader(bus, Channel, &["c"]), publisher(bus));
    fill(bus, &slow, "c", 10);
    assert!(!is_paced(&client, "c", 8, || read_a_batch(&mut slow)));
    drain(&mut slow);
    fill(bus, &slow, "c", 6);
    assert!(is_paced(&client, "c", 8, || read_a_batch(&mut slow)));
}

fn a_worker_that_hears_its_own_results_loses_nothing(bus: &Bus) {
    const JOBS: u64 = 60_000;
    let (client, mut worker) = (bus.client(), bus.listen(Channel, &["jobs", "results"]));
    thread::scope(|scope| {
        let producer = publisher(bus);
        scope.spawn(move || {
            (0..JOBS).for_each(|job| _ = producer.publish("jobs", numbered(job, 1_000)).unwrap())
        });
        let mut results = 0;
        while results < JOBS {
            match next(&mut worker) {
                Event::Message(job) if job.channel == b"jobs" => {
                    _ = client.publish("results", job.data).unwrap()
                }
                result => {
                    assert_eq!(number_of(result), results);
                    results += 1;
                }
            }
        }
    });
}
