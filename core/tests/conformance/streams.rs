//! Streams: blocking reads, transactions, and following with and without a group.

use std::{
    collections::BTreeSet,
    task::Waker,
    thread,
    time::{Duration, Instant},
};

use nearcast::{Client, ErrorKind, FollowOptions, Followed, Follower, Queue, Reply, Request, Scope};

use crate::{
    fixture::*,
    servers::{PATIENCE, eventually},
};

on_every_bus!(
    entries_are_added_listed_and_removed,
    a_blocked_read_holds_up_no_other_call_and_ends_with_an_add,
    a_blocked_read_ends_at_its_timeout_and_when_its_group_goes,
    a_transaction_is_never_seen_in_part,
    a_pipeline_that_has_multi_runs_nothing,
    a_write_can_be_read_by_whoever_hears_its_transactions_message,
    a_follower_starts_where_it_is_told_and_goes_on_live,
    a_follower_reports_what_was_trimmed_before_it_was_read,
    a_bad_start_or_option_is_refused,
    each_entry_goes_to_one_member_and_is_acknowledged,
    a_member_that_leaves_gives_back_what_it_has_not_handled,
    a_dead_members_entry_goes_to_another,
    a_named_member_gets_its_own_pending_entries_first,
    a_follower_goes_on_when_its_stream_is_deleted_and_made_again,
);
on_buses!([memory, local]: a_blocked_read_that_is_given_up_takes_no_entry);

fn run(client: &Client, line: &str) -> Reply {
    client.execute(words(line)).unwrap()
}

fn add(client: &Client, numbers: impl IntoIterator<Item = u64>) {
    let adds = numbers.into_iter().map(|number| Request::from(words(&format!("XADD s {number} n {number}"))));
    client.pipeline(adds).into_iter().for_each(|reply| _ = reply.unwrap());
}

fn follow(bus: &Bus, after: &str) -> Follower {
    bus.client().follow("s", FollowOptions { after: Some(after.into()), ..Default::default() }).unwrap()
}

fn in_group() -> FollowOptions {
    FollowOptions { after: Some("0".into()), group: Some("g".into()), ..Default::default() }
}

#[track_caller]
fn item(follower: &mut Follower) -> Followed {
    follower.receive(Some(PATIENCE)).unwrap().expect("an item in time")
}

#[track_caller]
fn number(item: Followed) -> u64 {
    let Followed::Entry(entry) = item else { panic!("expected an entry, not {item:?}") };
    let number = entry.id.strip_suffix("-0").unwrap();
    assert_eq!(entry.fields, [("n".into(), number.into())]);
    number.parse().unwrap()
}

#[track_caller]
fn assert_gets(follower: &mut Follower, numbers: impl IntoIterator<Item = u64>) {
    numbers.into_iter().for_each(|expected| assert_eq!(number(item(follower)), expected));
}

fn count(reply: Reply) -> usize {
    let Reply::Array(items) = reply else { panic!("expected an array, not {reply:?}") };
    items.len()
}

/// Waits until a read by the first consumer of the group `g` has found nothing.
fn wait_until_blocked(client: &Client) {
    eventually("it has blocked", || match client.is_embedded() {
        true => count(run(client, "XINFO CONSUMERS s g")) == 1,
        false => {
            matches!(run(client, "INFO clients"), Reply::Bulk(text) if String::from_utf8_lossy(&text).contains("\nblocked_clients:1\r"))
        }
    });
}

fn entries_are_added_listed_and_removed(bus: &Bus) {
    let client = bus.client();
    let ids = ["a", "b", "c"].map(|value| client.xadd("s", [("name", value), ("", "\0")]).unwrap());
    let all = client.xrange("s", "-", "+", None).unwrap();
    assert!(all.iter().map(|entry| &entry.id).eq(&ids));
    assert_eq!(all[1].fields, [("name".into(), "b".into()), ("".into(), "\0".into())]);
    assert_eq!(client.xrevrange("s", "+", "-", Some(1)).unwrap(), all[2..]);
    assert_eq!((client.xdel("s", [&ids[1]]), client.xtrim("s", 1), client.xlen("s")), (Ok(1), Ok(1), Ok(1)));
    (0..1_000).for_each(|_| _ = client.xadd_capped("s", 150, [("a", "b")]).unwrap());
    assert!((150..=250).contains(&client.xlen("s").unwrap()));
}

fn a_blocked_read_holds_up_no_other_call_and_ends_with_an_add(bus: &Bus) {
    let client = bus.client();
    run(&client, "XGROUP CREATE s g $ MKSTREAM");
    thread::scope(|scope| {
        let reader = scope.spawn(|| run(&client, "XREADGROUP GROUP g me BLOCK 0 STREAMS s >"));
        wait_until_blocked(&client);
        assert_eq!((client.publish("news", "1"), client.incr("n")), (Ok(0), Ok(1)));
        assert!(!reader.is_finished());
        add(&client, [7]);
        assert!(format!("{:?}", reader.join().unwrap()).contains(&format!("{:?}", bulk("7-0"))));
    });
}

fn a_blocked_read_ends_at_its_timeout_and_when_its_group_goes(bus: &Bus) {
    let client = bus.client();
    let began = Instant::now();
    assert_eq!(run(&client, "XREAD BLOCK 20 STREAMS s $"), Reply::Nil);
    // A slow machine only makes this truer. Redis counts from the start of the millisecond.
    assert!(began.elapsed() >= Duration::from_millis(19), "it did not block");
    run(&client, "XGROUP CREATE s g $ MKSTREAM");
    thread::scope(|scope| {
        let reader = scope.spawn(|| client.execute(words("XREADGROUP GROUP g me BLOCK 0 STREAMS s >")));
        wait_until_blocked(&client);
        run(&client, "XGROUP DESTROY s g");
        assert!(reader.join().unwrap().unwrap_err().message().starts_with("NOGROUP"));
    });
}

fn a_blocked_read_that_is_given_up_takes_no_entry(bus: &Bus) {
    let client = bus.client();
    run(&client, "XGROUP CREATE s g $ MKSTREAM");
    let mut queue = Queue::new(client.clone());
    queue.push(words("XREADGROUP GROUP g gone BLOCK 0 STREAMS s >").into(), ());
    queue.advance(Waker::noop(), |(), reply| panic!("it did not block: {reply:?}"));
    add(&client, [1]);
    drop(queue);
    assert_eq!(count(run(&client, "XREADGROUP GROUP g other STREAMS s >")), 1);
}

fn a_pipeline_that_has_multi_runs_nothing(bus: &Bus) {
    let replies = bus.client().pipeline(["INCR n", "multi", "INCR n", "EXEC"].map(|line| words(line).into()));
    assert_eq!(replies.len(), 4);
    assert!(
        replies.iter().all(|reply| reply.as_ref().is_err_and(|error| error.message().contains("'multi'")))
    );
    assert_eq!(bus.client().get("n"), Ok(None));
}

fn a_transaction_is_never_seen_in_part(bus: &Bus) {
    let both = || Request::transaction(vec![words("INCR a"), words("INCR b")]);
    thread::scope(|scope| {
        let writer = scope.spawn(|| (0..2_000).for_each(|_| _ = bus.client().run(both()).unwrap()));
        let client = bus.client();
        while !writer.is_finished() {
            let Reply::Array(values) = run(&client, "MGET a b") else { unreachable!() };
            assert_eq!(values[0], values[1]);
        }
    });
    assert_eq!(bus.client().get("b"), Ok(Some("2000".into())));
}

fn a_write_can_be_read_by_whoever_hears_its_transactions_message(bus: &Bus) {
    let (client, mut subscriber) = (bus.client(), bus.listen(Scope::Channel, &["changed"]));
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 1..=300 {
                let reply =
                    client.run(Request::transaction(vec![words("PUBLISH changed x"), words("INCR n")]));
                assert_eq!(reply, Ok(Reply::Array(vec![Reply::Integer(1), Reply::Integer(number)])));
            }
        });
        for heard in 1..=300 {
            assert_eq!(next(&mut subscriber), message("changed", "x"));
            assert!(client.incrby("n", 0).unwrap() >= heard);
        }
    });
}

fn a_follower_starts_where_it_is_told_and_goes_on_live(bus: &Bus) {
    let client = bus.client();
    let mut early = follow(bus, "$");
    add(&client, 1..=2_000);
    let mut followers = [("0", 1), (" 1500-0\r\n", 1_501), ("+", 2_000), ("$", 2_001), ("", 2_001)]
        .map(|(after, first)| (follow(bus, after), first));
    thread::scope(|scope| {
        scope.spawn(|| (2_001..=2_200).for_each(|number| add(&client, [number])));
        assert_gets(&mut early, 1..=2_200);
    });
    for (follower, first) in &mut followers {
        assert_gets(follower, *first..=2_200);
        assert_eq!(follower.receive(Some(Duration::from_millis(5))), Ok(None));
    }
}

fn a_follower_reports_what_was_trimmed_before_it_was_read(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=10);
    let (mut live, mut member) = (follow(bus, "$"), client.follow("s", in_group()).unwrap());
    add(&client, 11..=20);
    client.xtrim("s", 4).unwrap();
    let (resumed, whole) = (follow(bus, "5"), follow(bus, "17"));
    assert_eq!(item(&mut live), Followed::Gap { lost: Some(6) });
    assert_eq!(item(&mut member), Followed::Gap { lost: Some(16) });
    [live, member].iter_mut().for_each(|follower| assert_gets(follower, 17..=20));
    assert_eq!(resumed.map(Result::unwrap).next(), Some(Followed::Gap { lost: None }));
    assert_gets(&mut { whole }, 18..=20);
}

fn a_bad_start_or_option_is_refused(bus: &Bus) {
    let client = bus.client();
    for options in [
        FollowOptions { after: Some("yesterday".into()), ..Default::default() },
        FollowOptions { consumer: Some("me".into()), ..Default::default() },
        FollowOptions { claim_after: Some(Duration::ZERO), ..in_group() },
    ] {
        assert_eq!(client.follow("s", options).unwrap_err().kind(), ErrorKind::Argument);
    }
    client.set("s", "text").unwrap();
    assert!(client.follow("s", in_group()).unwrap_err().message().starts_with("WRONGTYPE"));
}

fn each_entry_goes_to_one_member_and_is_acknowledged(bus: &Bus) {
    let client = bus.client();
    let work = || {
        let (mut member, mut numbers) = (client.follow("s", in_group()).unwrap(), Vec::new());
        while client.incrby("handled", 0).unwrap() < 3_000 {
            if let Some(item) = member.receive(Some(Duration::from_millis(20))).unwrap() {
                numbers.push(number(item));
                client.incr("handled").unwrap();
            }
        }
        // Asking for the next acknowledges the last.
        assert_eq!(member.receive(Some(Duration::ZERO)), Ok(None));
        numbers
    };
    let handled = thread::scope(|scope| {
        let members = [(); 3].map(|()| scope.spawn(work));
        add(&client, 1..=3_000);
        members.map(|member| member.join().unwrap()).concat()
    });
    assert_eq!((handled.len(), BTreeSet::from_iter(handled).len()), (3_000, 3_000));
    assert_eq!(count(run(&client, "XPENDING s g - + 10")), 0);
    assert_eq!(count(run(&client, "XINFO CONSUMERS s g")), 0);
}

fn a_member_that_leaves_gives_back_what_it_has_not_handled(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=1_000);
    let member =
        || client.follow("s", FollowOptions { claim_after: Some(Duration::MAX), ..in_group() }).unwrap();
    assert_gets(&mut member(), 1..=500);
    // The last that it was given counts as not handled.
    assert_gets(&mut member(), 500..=1_000);
}

fn a_dead_members_entry_goes_to_another(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=2);
    run(&client, "XGROUP CREATE s g 0");
    run(&client, "XREADGROUP GROUP g dead COUNT 1 STREAMS s >");
    let options = FollowOptions { claim_after: Some(Duration::from_millis(100)), ..in_group() };
    let others = client.follow("s", options).unwrap().take(2).map(|item| number(item.unwrap()));
    assert_eq!(BTreeSet::from_iter(others), [1, 2].into());
}

fn a_named_member_gets_its_own_pending_entries_first(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=4);
    run(&client, "XGROUP CREATE s g 0");
    run(&client, "XREADGROUP GROUP g other COUNT 1 STREAMS s >");
    run(&client, "XREADGROUP GROUP g me COUNT 2 STREAMS s >");
    assert_gets(
        &mut client.follow("s", FollowOptions { consumer: Some("me".into()), ..in_group() }).unwrap(),
        2..=4,
    );
}

fn a_follower_goes_on_when_its_stream_is_deleted_and_made_again(bus: &Bus) {
    let client = bus.client();
    add(&client, 1..=3);
    let mut followers = [follow(bus, "0"), client.follow("s", in_group()).unwrap()];
    followers.iter_mut().for_each(|follower| assert_gets(follower, 1..=3));
    client.del(["s"]).unwrap();
    add(&client, [4]);
    for follower in followers {
        let mut entries = follower.map(Result::unwrap).filter(|item| matches!(item, Followed::Entry(_)));
        assert_eq!(number(entries.next().unwrap()), 4);
    }
}
