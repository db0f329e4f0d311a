//! Who waits for a reader that has fallen behind, and who does not.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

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
    a_reader_that_sleeps_for_a_second_in_a_burst_loses_nothing,
    workers_that_hear_each_others_large_results_lose_nothing,
    workers_that_are_both_behind_do_not_wait_for_each_other,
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

fn a_reader_that_sleeps_for_a_second_in_a_burst_loses_nothing(bus: &Bus) {
    const MESSAGES: u64 = 100_000;
    // The second limit holds only a third of the burst.
    for mailbox_limit in [Options::default().mailbox_limit, 32 << 20] {
        let client = bus.client_with(Options { mailbox_limit, ..Options::default() });
        let (mut subscriber, publisher) = (listen(&client, Channel, &["c"]), publisher(bus));
        thread::scope(|scope| {
            scope.spawn(|| {
                (0..MESSAGES).for_each(|n| _ = publisher.publish("c", numbered(n, 1_000)).unwrap())
            });
            assert_eq!(number_of(next(&mut subscriber)), 0);
            let began = Instant::now();
            thread::sleep(Duration::from_secs(1));
            println!("the reader slept for {:?}", began.elapsed());
            (1..MESSAGES).for_each(|number| assert_eq!(number_of(next(&mut subscriber)), number));
        });
    }
}

fn workers_that_hear_each_others_large_results_lose_nothing(bus: &Bus) {
    const JOBS: usize = 1_500;
    let workers = [(); 4].map(|()| bus.listen(Channel, &["jobs", "results"]));
    // Every result then waits behind all the jobs.
    let client = publisher(bus);
    (0..JOBS).for_each(|_| assert_eq!(client.publish("jobs", "job"), Ok(4)));
    thread::scope(|scope| {
        for mut worker in workers {
            scope.spawn(move || {
                for _ in 0..5 * JOBS {
                    if payload(next(&mut worker)) == b"job" {
                        worker.client().publish("results", [0; 16_000]).unwrap();
                    }
                }
            });
        }
    });
}

/// Each could catch up only as fast as the other lets it answer, so neither ever would.
fn workers_that_are_both_behind_do_not_wait_for_each_other(bus: &Bus) {
    let client_at = |address: &str| {
        Client::connect_with(address, Options { mailbox_limit: 8 * LIMIT, ..Options::default() }).unwrap()
    };
    let mut workers = [&bus.address, &bus.alias()].map(|at| listen(&client_at(at), Channel, &["c"]));
    (0..5).for_each(|_| workers.iter().for_each(|worker| fill(bus, worker, "c", 4)));
    let [first, second] = &mut workers;
    // Reads a message, and says whether the worker may then answer thrice with no wait.
    let answers_at_once = |worker: &mut Subscriber| {
        next(worker);
        let mut answer = Publication::new(b"c", &PAYLOAD, false).blocking();
        (0..3).all(|_| matches!(worker.client().try_publish(&mut answer), Ok(Step::Done(2))))
    };
    let ((to_second, from_first), (to_first, from_second)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            for () in from_first {
                to_first.send(answers_at_once(second)).unwrap();
            }
        });
        // A busy machine can make a worker seem to have stopped answering.
        assert!((0..20).any(move |_| {
            thread::sleep(Duration::from_millis(2));
            answers_at_once(first);
            to_second.send(()).unwrap();
            from_second.recv().unwrap() && answers_at_once(first)
        }));
    });
}
