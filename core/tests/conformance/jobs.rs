//! Jobs: settling, leases, retries, dead letters and removal. The server tests run these on a cluster too.

use std::{
    collections::BTreeSet,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use nearcast::{
    AsyncClient, Client, ErrorKind, FollowOptions, Followed, Follower, Job, JobOptions, Reply, Request,
};

use crate::{
    fixture::*,
    servers::{PATIENCE, eventually},
};

on_every_bus!(
    jobs_are_settled_in_any_order_from_any_thread_and_then_removed,
    each_job_goes_to_one_of_several_workers,
    a_failed_job_waits_while_the_others_go_on,
    a_job_that_is_dropped_is_tried_again,
    a_job_moves_to_the_dead_letters_after_its_last_attempt,
    a_crash_counts_as_an_attempt,
    a_job_stays_until_the_dead_letters_take_it,
    a_short_lease_is_found_by_a_worker_with_a_long_one,
    a_lease_that_ran_out_unwatched_can_still_be_renewed,
    a_long_job_keeps_its_lease_even_after_a_close,
    a_worker_that_has_lost_its_lease_leaves_the_job_alone,
    an_expired_lease_is_found_among_many_retries,
    a_waiting_worker_gets_what_another_gives_back,
    jobs_that_were_read_ahead_go_back_behind_a_slow_one,
    a_job_that_comes_after_a_wait_was_given_up_goes_to_another,
    a_worker_that_polls_without_waiting_gets_its_jobs,
    an_entry_stays_until_every_group_has_acknowledged_it,
    finished_jobs_are_removed_behind_one_that_runs_on,
    a_new_group_misses_nothing_that_others_have_finished,
    trimmed_jobs_are_one_gap,
    a_followers_entry_is_acknowledged_after_a_close,
    an_async_worker_settles_and_closes,
    bad_options_are_refused,
);
on_buses!([memory, local, #[cfg(feature = "redis")] redis]: a_full_store_is_worked_off);

/// With this lease, a job that goes to another worker has been given back.
const HOUR: Duration = Duration::from_secs(3_600);
const NOW: Option<Duration> = Some(Duration::ZERO);

fn run(client: &Client, line: &str) -> Reply {
    client.execute(words(line)).unwrap()
}

fn add(client: &Client, numbers: impl IntoIterator<Item = u64>) {
    let adds = numbers.into_iter().map(|number| Request::from(words(&format!("XADD q {number} n {number}"))));
    client.pipeline(adds).into_iter().for_each(|reply| _ = reply.unwrap());
}

fn lasting() -> JobOptions {
    JobOptions { claim_after: Some(HOUR), ..Default::default() }
}

fn worker(bus: &Bus, options: JobOptions) -> Follower<Job> {
    bus.client().jobs("q", options).unwrap()
}

fn number(job: &Job) -> u64 {
    str::from_utf8(job.field("n").unwrap()).unwrap().parse().unwrap()
}

#[track_caller]
fn job_in<T: std::fmt::Debug>(item: Option<Followed<T>>) -> T {
    let Some(Followed::Entry(job)) = item else { panic!("expected a job, not {item:?}") };
    job
}

#[track_caller]
fn expect(worker: &mut Follower<Job>, wanted: u64, attempt: u64) -> Job {
    let job = job_in(worker.receive(Some(PATIENCE)).unwrap());
    assert_eq!((number(&job), job.id(), job.attempt()), (wanted, format!("{wanted}-0"), attempt));
    job
}

#[track_caller]
fn assert_gets_none(worker: &mut Follower<Job>, time: Duration) {
    assert!(worker.receive(Some(time)).unwrap().is_none());
}

fn rows(client: &Client, line: &str) -> Vec<Reply> {
    let Reply::Array(rows) = run(client, line) else { panic!("{line} gives an array") };
    rows
}

fn pending(client: &Client) -> usize {
    rows(client, "XPENDING q workers - + 100000").len()
}

fn stored(client: &Client) -> Vec<String> {
    client.xrange("q", "-", "+", None).unwrap().into_iter().map(|entry| entry.id).collect()
}

fn jobs_are_settled_in_any_order_from_any_thread_and_then_removed(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=8);
    let mut worker = worker(bus, JobOptions::default());
    let batch: Vec<_> = (1..=8).map(|number| expect(&mut worker, number, 1)).collect();
    assert_eq!(pending(&client), 8);
    for (left, job) in batch.into_iter().enumerate().rev() {
        // Only the first call counts.
        thread::spawn(move || job.ack().and(job.retry(NOW))).join().unwrap().unwrap();
        assert_eq!(pending(&client), left);
    }
    assert_eq!(client.xlen("q"), Ok(0));
    drop(worker);
    assert_eq!(rows(&client, "XINFO CONSUMERS q workers"), []);
}

fn each_job_goes_to_one_of_several_workers(bus: &Bus) {
    let (client, (done, results)) = (bus.client(), mpsc::channel());
    let workers = [(); 3].map(|()| worker(bus, lasting()));
    let handles = workers.each_ref().map(Follower::handle);
    let threads = workers.map(|worker| {
        let done = done.clone();
        thread::spawn(move || {
            for job in worker.map(|item| job_in(Some(item.unwrap()))) {
                job.ack().unwrap();
                done.send((number(&job), job.attempt())).unwrap();
            }
        })
    });
    (0..30).for_each(|hundreds| add(&client, hundreds * 100 + 1..=hundreds * 100 + 100));
    let handled: BTreeSet<_> = (0..3_000).map(|_| results.recv_timeout(PATIENCE).unwrap()).collect();
    handles.iter().for_each(|handle| handle.close());
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert!(handled.into_iter().eq((1..=3_000).map(|number| (number, 1))));
    assert_eq!((results.try_recv().ok(), pending(&client), client.xlen("q")), (None, 0, Ok(0)));
}

fn a_failed_job_waits_while_the_others_go_on(bus: &Bus) {
    add(&bus.client(), 1..=4);
    let (mut worker, began) = (worker(bus, lasting()), Instant::now());
    expect(&mut worker, 1, 1).retry(Some(HOUR)).unwrap();
    let second = expect(&mut worker, 2, 1);
    (3..=4).for_each(|number| expect(&mut worker, number, 1).ack().unwrap());
    second.retry(None).unwrap();
    expect(&mut worker, 2, 2).retry(NOW).unwrap();
    // A slow machine only makes this truer.
    assert!(began.elapsed() >= Duration::from_millis(999), "it did not pause");
    expect(&mut worker, 2, 3).ack().unwrap();
    assert_gets_none(&mut worker, Duration::from_millis(50));
}

fn a_job_that_is_dropped_is_tried_again(bus: &Bus) {
    add(&bus.client(), [1]);
    let mut first = worker(bus, lasting());
    drop(expect(&mut first, 1, 1));
    expect(&mut worker(bus, lasting()), 1, 2).ack().unwrap();
}

fn a_job_moves_to_the_dead_letters_after_its_last_attempt(bus: &Bus) {
    let client = bus.client();
    run(&client, "XADD q 1 n 1 also \0");
    let mut worker = worker(bus, JobOptions { max_attempts: Some(3), ..lasting() });
    (1..=3).for_each(|attempt| expect(&mut worker, 1, attempt).retry(NOW).unwrap());
    let dead = client.xrange("q:dead", "-", "+", None).unwrap().into_iter().map(|entry| entry.fields);
    assert_eq!(Vec::from_iter(dead), [[("n".into(), "1".into()), ("also".into(), "\0".into())]]);
    assert_eq!((pending(&client), client.xlen("q")), (0, Ok(0)));
}

fn a_crash_counts_as_an_attempt(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=2);
    run(&client, "XGROUP CREATE q workers 0");
    run(&client, "XREADGROUP GROUP workers crashed STREAMS q >");
    run(&client, "XCLAIM q workers crashed 0 1");
    let options =
        JobOptions { max_attempts: Some(2), claim_after: Some(Duration::from_millis(300)), ..lasting() };
    let mut worker = worker(bus, options);
    expect(&mut worker, 2, 2).ack().unwrap();
    eventually("the first is dead", || worker.receive(NOW).unwrap().is_none() && client.xlen("q") == Ok(0));
    assert_eq!(client.xlen("q:dead"), Ok(1));
}

fn a_job_stays_until_the_dead_letters_take_it(bus: &Bus) {
    let client = bus.client();
    add(&client, [1]);
    client.set("q:dead", "text").unwrap();
    let mut worker = worker(bus, JobOptions { max_attempts: Some(1), ..lasting() });
    let refusal = expect(&mut worker, 1, 1).retry(None).unwrap_err();
    assert!(
        refusal.message().starts_with("WRONGTYPE") && refusal.message().ends_with("'q:dead'"),
        "{refusal}"
    );
    assert_eq!(client.del(["q:dead"]).and(client.xlen("q")), Ok(1));
    eventually("it is dead", || worker.receive(NOW).unwrap().is_none() && client.xlen("q:dead") == Ok(1));
}

fn a_short_lease_is_found_by_a_worker_with_a_long_one(bus: &Bus) {
    let (client, mut notices) =
        (bus.client(), bus.listen(nearcast::Scope::Shard, &["nearcast:jobs:q:workers"]));
    let mut patient = worker(bus, lasting());
    run(&client, "XGROUP CREATECONSUMER q workers other");
    // One with a shorter lease than the others tells them that it has joined.
    let mut hasty = worker(bus, JobOptions { claim_after: Some(Duration::from_secs(1)), ..lasting() });
    eventually("it has joined", || {
        hasty.receive(NOW).unwrap().is_none() && notices.receive(NOW).unwrap().is_some()
    });
    drop(hasty);
    add(&client, [1]);
    run(&client, "XREADGROUP GROUP workers nearcast-1-dead-100ms STREAMS q >");
    expect(&mut patient, 1, 2).ack().unwrap();
}

/// After a stall of the store, every lease looks as if it had run out.
fn a_lease_that_ran_out_unwatched_can_still_be_renewed(bus: &Bus) {
    let (client, lease) = (bus.client(), Duration::from_secs(1));
    add(&client, [1]);
    let mut worker = worker(bus, JobOptions { claim_after: Some(lease), ..lasting() });
    run(&client, "XREADGROUP GROUP workers other STREAMS q >");
    run(&client, "XCLAIM q workers other 0 1 IDLE 60000 JUSTID");
    let began = Instant::now();
    expect(&mut worker, 1, 2).ack().unwrap();
    // A slow machine only makes this truer.
    assert!(began.elapsed() >= lease / 4, "it gave the holder no time");
}

fn a_long_job_keeps_its_lease_even_after_a_close(bus: &Bus) {
    let (client, lease) = (bus.client(), Duration::from_secs(2));
    add(&client, [1]);
    let mut busy = worker(bus, JobOptions { claim_after: Some(lease), ..lasting() });
    let job = expect(&mut busy, 1, 1);
    drop(busy);
    // It goes by the holder's lease, and not by its own.
    let mut idle = worker(bus, JobOptions { claim_after: Some(Duration::from_millis(100)), ..lasting() });
    assert_gets_none(&mut idle, lease * 3 / 2);
    drop(idle);
    job.ack().unwrap();
    assert_eq!((pending(&client), client.xlen("q")), (0, Ok(0)));
    assert_eq!(rows(&client, "XINFO CONSUMERS q workers"), []);
}

fn a_worker_that_has_lost_its_lease_leaves_the_job_alone(bus: &Bus) {
    let client = bus.client();
    add(&client, [1]);
    let mut worker = worker(bus, lasting());
    let job = expect(&mut worker, 1, 1);
    run(&client, "XCLAIM q workers other 0 1");
    job.retry(NOW).unwrap();
    assert_eq!(rows(&client, "XPENDING q workers - + 10 other").len(), 1);
}

fn an_expired_lease_is_found_among_many_retries(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=200);
    let mut worker = worker(bus, JobOptions { claim_after: Some(Duration::from_secs(2)), ..lasting() });
    (1..=200).for_each(|number| expect(&mut worker, number, 1).retry(Some(HOUR)).unwrap());
    drop(worker);
    add(&client, [201]);
    run(&client, "XREADGROUP GROUP workers crashed STREAMS q >");
    let mut worker = self::worker(bus, JobOptions { claim_after: Some(Duration::from_secs(1)), ..lasting() });
    expect(&mut worker, 201, 2).retry(NOW).unwrap();
    expect(&mut worker, 201, 3).ack().unwrap();
}

fn a_waiting_worker_gets_what_another_gives_back(bus: &Bus) {
    let client = bus.client();
    add(&client, [1]);
    let (mut leaving, mut waiting) = (worker(bus, lasting()), worker(bus, lasting()));
    let job = expect(&mut leaving, 1, 1);
    let mut notices = bus.listen(nearcast::Scope::Shard, &["nearcast:jobs:q:workers"]);
    assert_gets_none(&mut waiting, Duration::from_millis(50));
    thread::scope(|scope| {
        scope.spawn(|| expect(&mut waiting, 1, 2).ack().unwrap());
        job.retry(NOW).unwrap();
        assert_eq!(next(&mut notices), smessage("nearcast:jobs:q:workers", ""));
    });
}

fn jobs_that_were_read_ahead_go_back_behind_a_slow_one(bus: &Bus) {
    let (client, mut busy, mut last) = (bus.client(), worker(bus, lasting()), 0);
    // A host that is too busy reads nothing ahead, and must give the same result.
    let slow = loop {
        add(&client, last + 1..=last + 500);
        (last + 1..last + 480).for_each(|number| expect(&mut busy, number, 1).ack().unwrap());
        let slow = expect(&mut busy, last + 480, 1);
        last += 500;
        if pending(&client) > 1 || last == 3_000 {
            break slow;
        }
        slow.ack().unwrap();
        (last - 19..=last).for_each(|number| expect(&mut busy, number, 1).ack().unwrap());
    };
    let mut idle = worker(bus, lasting());
    let rest: Vec<_> = (0..20).map(|_| job_in(idle.receive(Some(PATIENCE)).unwrap())).collect();
    let rest = BTreeSet::from_iter(rest.iter().map(|job| (number(job), job.attempt())));
    assert!(rest.into_iter().eq((last - 19..=last).map(|number| (number, 1))));
    slow.ack().unwrap();
}

fn a_job_that_comes_after_a_wait_was_given_up_goes_to_another(bus: &Bus) {
    let mut away = worker(bus, lasting());
    assert_gets_none(&mut away, Duration::from_millis(50));
    add(&bus.client(), [1]);
    expect(&mut worker(bus, lasting()), 1, 1).ack().unwrap();
    assert_gets_none(&mut away, Duration::from_millis(50));
}

fn a_worker_that_polls_without_waiting_gets_its_jobs(bus: &Bus) {
    let mut worker = worker(bus, lasting());
    assert_gets_none(&mut worker, Duration::ZERO);
    add(&bus.client(), [1]);
    eventually("it has the job", || {
        thread::sleep(Duration::from_millis(200));
        worker.receive(NOW).unwrap().is_some_and(|item| job_in(Some(item)).attempt() == 1)
    });
}

fn an_entry_stays_until_every_group_has_acknowledged_it(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=3);
    let named = |group: &str, keep| worker(bus, JobOptions { group: Some(group.into()), keep, ..lasting() });
    let (mut first, mut second) = (named("first", false), named("second", false));
    (1..=3).for_each(|number| expect(&mut first, number, 1).ack().unwrap());
    assert_eq!(client.xlen("q"), Ok(3));
    let [one, two, three] = [1, 2, 3].map(|number| expect(&mut second, number, 1));
    two.ack().unwrap();
    assert_eq!(stored(&client), ["1-0", "3-0"]);
    one.ack().and(three.ack()).unwrap();
    assert_eq!(client.xlen("q"), Ok(0));

    add(&client, [4]);
    expect(&mut first, 4, 1).ack().unwrap();
    expect(&mut named("second", true), 4, 1).ack().unwrap();
    assert_eq!(stored(&client), ["4-0"]);
}

fn finished_jobs_are_removed_behind_one_that_runs_on(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=500);
    let mut worker = worker(bus, lasting());
    let long = expect(&mut worker, 1, 1);
    (2..=500).for_each(|number| expect(&mut worker, number, 1).ack().unwrap());
    eventually("the finished are removed", || stored(&client) == ["1-0", "500-0"]);
    add(&client, 501..=503);
    let Reply::Array(group) = &rows(&client, "XINFO GROUPS q")[0] else { panic!("a group is an array") };
    assert_eq!(group[10..12], [bulk("lag"), Reply::Integer(3)]);
    long.ack().unwrap();
    (501..=503).for_each(|number| expect(&mut worker, number, 1).ack().unwrap());
    eventually("all are removed", || client.xlen("q") == Ok(0));
}

fn a_new_group_misses_nothing_that_others_have_finished(bus: &Bus) {
    add(&bus.client(), 1..=3);
    let mut first = worker(bus, lasting());
    (1..=2).for_each(|number| expect(&mut first, number, 1).ack().unwrap());
    drop(first);
    let mut second = worker(bus, JobOptions { group: Some("second".into()), ..lasting() });
    expect(&mut second, 3, 1).ack().unwrap();
}

fn trimmed_jobs_are_one_gap(bus: &Bus) {
    let (client, mut worker) = (bus.client(), worker(bus, lasting()));
    add(&client, 1..=5);
    client.xtrim("q", 2).unwrap();
    assert!(matches!(worker.receive(Some(PATIENCE)), Ok(Some(Followed::Gap { lost: Some(3) }))));
    (4..=5).for_each(|number| expect(&mut worker, number, 1).ack().unwrap());
    add(&client, 6..=7);
    expect(&mut worker, 6, 1).retry(NOW).unwrap();
    client.xdel("q", ["6"]).unwrap();
    assert!(matches!(worker.receive(Some(PATIENCE)), Ok(Some(Followed::Gap { lost: Some(1) }))));
}

fn a_followers_entry_is_acknowledged_after_a_close(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=2);
    let options =
        FollowOptions { after: Some("0".into()), group: Some("workers".into()), ..Default::default() };
    let mut follower = client.follow("q", options).unwrap();
    assert_eq!(job_in(follower.next().transpose().unwrap()).id, "1-0");
    follower.handle().close();
    assert_eq!(pending(&client), 1);
    assert_eq!(follower.next(), None);
    assert_eq!((pending(&client), client.xlen("q")), (0, Ok(2)));
}

fn an_async_worker_settles_and_closes(bus: &Bus) {
    let client = AsyncClient::from(bus.client());
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let mut worker = client.jobs("q", lasting()).await.unwrap();
        assert!(tokio::time::timeout(Duration::from_millis(20), worker.receive()).await.is_err());
        add(&bus.client(), [1]);
        job_in(worker.receive().await.transpose().unwrap()).retry(NOW).await.unwrap();
        let job = job_in(worker.receive().await.transpose().unwrap());
        assert_eq!((job.id(), job.field("n"), job.attempt()), ("1-0".into(), Some(&b"1"[..]), 2));
        worker.handle().close();
        assert!(worker.receive().await.is_none());
        worker.close().await.unwrap();
        job.ack().await.unwrap();
    });
    assert_eq!((pending(&bus.client()), bus.client().xlen("q")), (0, Ok(0)));
}

fn bad_options_are_refused(bus: &Bus) {
    let client = bus.client();
    for options in [
        JobOptions { max_attempts: Some(0), ..lasting() },
        JobOptions { claim_after: Some(Duration::from_millis(10)), ..lasting() },
        JobOptions { consumer: Some("nearcast-returned".into()), ..lasting() },
    ] {
        assert_eq!(client.jobs("q", options).unwrap_err().kind(), ErrorKind::Argument);
    }
    client.set("q", "text").unwrap();
    assert!(client.jobs("q", lasting()).unwrap_err().message().starts_with("WRONGTYPE"));
}

fn a_full_store_is_worked_off(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=20);
    client.config_set("maxmemory", "1").unwrap();
    assert!(client.set("more", "x").unwrap_err().message().starts_with("OOM"));
    let mut follower =
        client.follow("q", FollowOptions { after: Some("0".into()), ..Default::default() }).unwrap();
    assert_eq!(job_in(follower.receive(Some(PATIENCE)).unwrap()).id, "1-0");
    // The first makes the group, and the second finds it.
    drop(worker(bus, lasting()));
    let mut worker = worker(bus, JobOptions { max_attempts: Some(2), ..lasting() });
    (1..=2).for_each(|attempt| expect(&mut worker, 1, attempt).retry(NOW).unwrap());
    (2..=20).for_each(|number| expect(&mut worker, number, 1).ack().unwrap());
    eventually("all are removed", || client.xlen("q") == Ok(0));
    assert_eq!(client.xlen("q:dead"), Ok(1));
}
