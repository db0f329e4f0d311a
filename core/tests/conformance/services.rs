//! Requests, responders and watchers. The tests of the server back end run this on a cluster too.

use std::{
    collections::BTreeMap,
    pin::{Pin, pin},
    task::{Context, Waker},
    thread,
    time::Duration,
};

use nearcast::{
    AsyncClient, ChannelWatcher, Client, Error, ErrorKind, Options, Responder, Result, Scope, ServiceRequest,
    Subscriber,
};
use tokio::task::JoinSet;

use crate::{
    fixture::*,
    servers::{PATIENCE, eventually},
};

on_every_bus!(
    a_request_gets_its_reply_and_leaves_nothing_behind,
    no_responder_is_an_error_and_names_are_exact,
    a_request_that_is_failed_or_dropped_fails_its_caller,
    equal_responders_take_turns_and_a_busy_one_is_passed_over,
    a_reply_that_is_late_or_doubled_reaches_no_one,
    threads_that_share_a_client_get_their_own_replies,
    tasks_get_their_own_replies_though_some_are_cancelled,
    a_call_that_is_not_being_run_holds_up_no_other,
    a_responder_that_vanishes_fails_its_requests,
    a_responder_that_closes_passes_on_its_queue_and_still_answers,
    malformed_messages_are_reported_and_stop_nothing,
    loans_and_large_replies_arrive_whole,
    waiting_for_responders_counts_them,
    a_watcher_gets_the_present_counts_and_then_each_change,
);

// What does not fit in a mailbox waits in a server.
on_buses!([memory, local]:
    requests_that_a_full_mailbox_lost_fail_and_the_rest_are_answered,
    a_caller_whose_mailbox_overflows_is_told_and_recovers,
);

const WAIT: Option<Duration> = Some(PATIENCE);

#[track_caller]
fn take(responder: &Responder) -> ServiceRequest {
    responder.receive(WAIT).unwrap().expect("a request in time")
}

#[track_caller]
fn assert_error<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, text: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.message().contains(text), "{error:?}");
}

/// Makes a request on a thread of its own.
fn ask(client: &Client, data: impl Into<Vec<u8>>) -> thread::JoinHandle<Result<Vec<u8>>> {
    let (client, data) = (client.clone(), data.into());
    thread::spawn(move || client.request("job", data, WAIT))
}

/// Runs `work` beside responders that answer in upper case.
fn with_responders(bus: &Bus, count: usize, work: impl FnOnce()) {
    struct Closer<'a>(&'a [Responder]);
    impl Drop for Closer<'_> {
        fn drop(&mut self) {
            self.0.iter().for_each(Responder::close);
        }
    }
    let responders: Vec<_> = (0..count).map(|_| bus.client().requests("job").unwrap()).collect();
    thread::scope(|scope| {
        let _closer = Closer(&responders);
        for responder in &responders {
            scope.spawn(move || {
                for request in responder.map(Result::unwrap) {
                    request.reply(request.data().to_ascii_uppercase()).unwrap();
                }
            });
        }
        work();
    });
}

/// A responder that is only a subscriber, as another Redis client would be.
fn plain_responder(bus: &Bus) -> Subscriber {
    bus.listen(Scope::Shard, &["nearcast:service:job:plain"])
}

/// The channel that the next request's answer goes to, and its number.
fn return_address(responder: &mut Subscriber) -> (String, String) {
    let message = String::from_utf8(payload(next(responder))).unwrap();
    let ["request", caller, number] = message.lines().last().unwrap().split(' ').collect::<Vec<_>>()[..]
    else {
        panic!("{message:?} is no request");
    };
    (format!("nearcast:caller:{caller}"), number.into())
}

#[track_caller]
pub fn assert_nothing_is_subscribed(bus: &Bus) {
    let client = bus.client();
    eventually("every subscription has ended", || client.shard_channels(None).unwrap().is_empty());
}

fn a_request_gets_its_reply_and_leaves_nothing_behind(bus: &Bus) {
    let client = bus.client_with(Options { keep_latest: Some(1), ..Options::default() });
    with_responders(bus, 1, || {
        for data in [&b"hello"[..], b"", b"\n", b" a\r\n", b"\xff\0", b"x\ndispatch", b"x\nreply 1"] {
            assert_eq!(client.request("job", data, WAIT), Ok(data.to_ascii_uppercase()));
        }
        assert_eq!(client.channels(None), Ok(vec![]));
    });
    drop(client);
    assert_nothing_is_subscribed(bus);
}

fn no_responder_is_an_error_and_names_are_exact(bus: &Bus) {
    let client = bus.client();
    let _others = ["job:more", "jo", "j*"].map(|name| client.requests(name).unwrap());
    assert_error(client.request("job", "x", None), ErrorKind::NoResponder, "'job' has no responder");
    assert_error(client.dispatch("j?", "x"), ErrorKind::NoResponder, "'j?'");
    let responder = client.requests("job").unwrap();
    client.dispatch("job", "x").unwrap();
    assert_eq!(take(&responder).data(), b"x");
    drop(responder);
    assert_error(client.request("job", "x", None), ErrorKind::NoResponder, "no responder");
    assert_error(client.request("", "x", None), ErrorKind::Argument, "empty");
    assert_error(client.requests([b'x'; 1025]), ErrorKind::TooLarge, "1 KiB");
}

fn a_request_that_is_failed_or_dropped_fails_its_caller(bus: &Bus) {
    let (client, responder) = (bus.client(), bus.client().requests("job").unwrap());
    let (call, request) = (ask(&client, "x"), take(&responder));
    request.fail("no such user").unwrap();
    assert_error(request.reply("late"), ErrorKind::Argument, "answered already");
    request.fail("only the first answer counts").unwrap();
    assert_eq!(call.join().unwrap(), Err(Error::new(ErrorKind::Responder, "no such user")));

    let call = ask(&client, "x");
    drop(take(&responder));
    assert_error(call.join().unwrap(), ErrorKind::Responder, "dropped");

    let call = ask(&client, "x");
    assert_error(
        take(&responder).reply(vec![0; nearcast::limits::MAX_PAYLOAD]),
        ErrorKind::TooLarge,
        "32 MiB",
    );
    assert_error(call.join().unwrap(), ErrorKind::Responder, "could not send its reply");
}

fn equal_responders_take_turns_and_a_busy_one_is_passed_over(bus: &Bus) {
    let (client, busy) = (bus.client(), bus.client().requests("job").unwrap());
    let (call, held) = (ask(&client, "slow"), take(&busy));
    let idle = [(); 2].map(|()| bus.client().requests("job").unwrap());
    assert_eq!(client.wait_for_responders("job", 3, WAIT), Ok(3));
    (0..6).for_each(|number| client.dispatch("job", [number]).unwrap());
    let mut shares = idle.each_ref().map(|responder| [(); 3].map(|()| take(responder).data()[0]));
    shares.sort_unstable();
    assert_eq!(shares, [[0, 2, 4], [1, 3, 5]]);
    held.reply("done").unwrap();
    assert_eq!(call.join().unwrap(), Ok(b"done".into()));
    client.dispatch("job", "its turn").unwrap();
    assert_eq!(take(&busy).data(), b"its turn");
}

fn a_reply_that_is_late_or_doubled_reaches_no_one(bus: &Bus) {
    let (client, mut responder) = (bus.client(), plain_responder(bus));
    let answer = |(channel, number): &(String, String), text: &str| {
        assert_eq!(client.spublish(channel, format!("{text} {number}")), Ok(1));
    };
    let (call, first) = (ask(&client, "x"), return_address(&mut responder));
    ["one\nreply", "again\nreply", "\nretry"].into_iter().for_each(|text| answer(&first, text));
    assert_eq!(call.join().unwrap(), Ok(b"one".into()));

    // A server may be slow to take the request, and then it is asked again.
    eventually("a request has been sent and has timed out", || {
        let outcome = client.request("job", "x", Some(Duration::from_millis(50)));
        assert_error(outcome, ErrorKind::Timeout, "service 'job'");
        responder.is_ready().unwrap()
    });
    let late = return_address(&mut responder);
    client.ping().unwrap();
    drain(&mut responder);
    let (call, last) = (ask(&client, "x"), return_address(&mut responder));
    answer(&late, "late\nreply");
    answer(&first, "again\nerror");
    answer(&last, "own\nreply");
    assert_eq!(call.join().unwrap(), Ok(b"own".into()));
}

fn threads_that_share_a_client_get_their_own_replies(bus: &Bus) {
    let client = bus.client();
    let ask_many = |thread| {
        for data in (0..200).map(|number| format!("t{thread} n{number}")) {
            assert_eq!(client.request("job", &data, WAIT), Ok(data.to_uppercase().into()));
        }
    };
    with_responders(bus, 3, || {
        thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || ask_many(thread))))
    });
}

fn on_tokio(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work);
}

fn tasks_get_their_own_replies_though_some_are_cancelled(bus: &Bus) {
    let client = AsyncClient::from(bus.client());
    on_tokio(async {
        let (mut responder, mut calls) = (client.requests("job").await.unwrap(), JoinSet::new());
        let spawn = |number: u8| {
            let client = client.clone();
            calls.spawn(async move { (number, client.request("job", [number], WAIT).await) })
        };
        let handles: Vec<_> = (0..200).map(spawn).collect();
        let mut requests = Vec::new();
        while requests.len() < handles.len() {
            requests.push(responder.receive().await.unwrap().unwrap());
        }
        // The first of them is the one that reads for the rest.
        handles.iter().step_by(2).for_each(|call| call.abort());
        for request in requests.into_iter().rev() {
            request.reply(request.data()).await.unwrap();
        }
        let mut replies = BTreeMap::new();
        while let Some(joined) = calls.join_next().await {
            replies.extend(joined);
        }
        assert!(replies.into_iter().eq((1..200).step_by(2).map(|number| (number, Ok(vec![number])))));
    });
}

/// Runs a call only until its request has come.
fn run_until_taken(mut call: Pin<&mut impl Future>, responder: &Responder) -> ServiceRequest {
    let mut poll = || assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let mut request = None;
    eventually("the request has come", || {
        poll();
        request = responder.receive(Some(Duration::ZERO)).unwrap();
        request.is_some()
    });
    poll();
    request.unwrap()
}

fn a_call_that_is_not_being_run_holds_up_no_other(bus: &Bus) {
    let (client, silent) = (bus.client(), bus.client().requests("silent").unwrap());
    let async_client = AsyncClient::from(client.clone());
    let mut stalled = pin!(async_client.request("silent", "x", None));
    let _held = run_until_taken(stalled.as_mut(), &silent);
    with_responders(bus, 1, || assert_eq!(client.request("job", "a", WAIT), Ok(b"A".into())));
}

fn a_responder_that_vanishes_fails_its_requests(bus: &Bus) {
    let (client, mut responder) = (bus.client(), plain_responder(bus));
    let (answered, (channel, number)) = (ask(&client, "x"), return_address(&mut responder));
    let unanswered = [(); 3].map(|()| ask(&client, "x"));
    unanswered.iter().for_each(|_| _ = return_address(&mut responder));
    client.spublish(channel, format!("last words\nreply {number}")).unwrap();
    drop(responder);
    assert_eq!(answered.join().unwrap(), Ok(b"last words".into()));
    for call in unanswered {
        assert_error(call.join().unwrap(), ErrorKind::Responder, "'job' died");
    }
}

/// Waits until a check for dead responders has been made, by giving it one to find.
fn let_a_check_pass(bus: &Bus, client: &Client) {
    let mut doomed = bus.listen(Scope::Shard, &["nearcast:service:doomed:1"]);
    thread::scope(|scope| {
        scope.spawn(move || next(&mut doomed));
        assert_error(client.request("doomed", "x", WAIT), ErrorKind::Responder, "died");
    });
}

fn a_responder_that_closes_passes_on_its_queue_and_still_answers(bus: &Bus) {
    let (client, closing) = (bus.client(), bus.client().requests("job").unwrap());
    let (running, held) = (ask(&client, "running"), take(&closing));
    let channel = client.shard_channels(Some(b"nearcast:service:*")).unwrap().remove(0);
    let mut spy = bus.listen(Scope::Shard, &[channel]);
    let queued = ask(&client, "queued");
    next(&mut spy);
    drop(spy);
    client.dispatch("job", "dispatched").unwrap();

    let other = bus.client().requests("job").unwrap();
    drop(closing);
    let mut moved = [(); 2].map(|()| take(&other));
    moved.sort_by(|one, other| one.data().cmp(other.data()));
    assert_eq!(moved.each_ref().map(ServiceRequest::data), [&b"dispatched"[..], b"queued"]);
    moved.iter().for_each(|request| request.reply("from the other").unwrap());
    assert_eq!(queued.join().unwrap(), Ok(b"from the other".into()));

    let_a_check_pass(bus, &client);
    held.reply("finished").unwrap();
    assert_eq!(running.join().unwrap(), Ok(b"finished".into()));
    drop((client, other));
    assert_nothing_is_subscribed(bus);
}

fn small_mailboxes(bus: &Bus) -> Client {
    bus.client_with(Options { mailbox_limit: 4 << 10, pacing: false, ..Options::default() })
}

const FILLS_A_SMALL_MAILBOX: [u8; 5 << 10] = [0; _];

fn requests_that_a_full_mailbox_lost_fail_and_the_rest_are_answered(bus: &Bus) {
    let (client, responder) = (bus.client(), small_mailboxes(bus).requests("job").unwrap());
    let channel = client.shard_channels(None).unwrap();
    let mut spy = bus.listen(Scope::Shard, &channel);
    let [kept, lost] = [(); 2].map(|()| (ask(&client, FILLS_A_SMALL_MAILBOX), next(&mut spy)).0);
    drop(spy);
    let held = take(&responder);
    assert_error(responder.receive(WAIT), ErrorKind::Responder, "lost 1 of its requests");
    let_a_check_pass(bus, &client);
    held.reply("answered").unwrap();
    assert_eq!(kept.join().unwrap(), Ok(b"answered".into()));
    assert_error(lost.join().unwrap(), ErrorKind::Responder, "lost the request");
    client.dispatch("job", "later").unwrap();
    assert_eq!(take(&responder).data(), b"later");
}

fn a_caller_whose_mailbox_overflows_is_told_and_recovers(bus: &Bus) {
    let (client, responder) =
        (AsyncClient::from(small_mailboxes(bus)), bus.client().requests("job").unwrap());
    on_tokio(async {
        let mut calls = [(); 2].map(|()| Box::pin(client.request("job", "x", WAIT)));
        let requests = calls.each_mut().map(|call| run_until_taken(call.as_mut(), &responder));
        requests.iter().for_each(|request| request.reply(FILLS_A_SMALL_MAILBOX).unwrap());
        drain(&mut bus.subscriber());
        let [kept, lost] = calls;
        assert_eq!(kept.await, Ok(FILLS_A_SMALL_MAILBOX.into()));
        assert_error(lost.await, ErrorKind::Connection, "overflowed");
    });
    drop(responder);
    with_responders(bus, 1, || {
        on_tokio(async { assert_eq!(client.request("job", "a", WAIT).await, Ok(b"A".into())) })
    });
    drop(client);
    assert_nothing_is_subscribed(bus);
}

fn malformed_messages_are_reported_and_stop_nothing(bus: &Bus) {
    let (client, responder) = (bus.client(), bus.client().requests("job").unwrap());
    let channel = client.shard_channels(Some(b"nearcast:service:*")).unwrap().remove(0);
    for message in ["", "bare", "x\nrequest", "x\nrequest a", "x\nrequest a 1 2", "x\ndispatch now"] {
        client.spublish(&channel, message).unwrap();
        assert_error(responder.receive(WAIT), ErrorKind::Responder, "malformed");
    }
    let mut caller = bus.listen(Scope::Shard, &["nearcast:caller:me"]);
    client.spublish(&channel, "typed\nREQUEST  me first\r\n").unwrap();
    let request = take(&responder);
    request.reply(request.data()).unwrap();
    assert_eq!(payload(next(&mut caller)), b"typed\nreply first");
    drop(responder);

    let mut responder = plain_responder(bus);
    let (call, (channel, number)) = (ask(&client, "x"), return_address(&mut responder));
    client.spublish(&channel, "bare").unwrap();
    client.spublish(&channel, format!("x\nanswer {number}")).unwrap();
    assert_error(call.join().unwrap(), ErrorKind::Responder, "malformed");
    assert_error(
        client.request("job", "x", Some(Duration::ZERO)),
        ErrorKind::Timeout,
        "a malformed message came",
    );
}

fn loans_and_large_replies_arrive_whole(bus: &Bus) {
    let (client, responder) = (bus.client(), bus.client().requests("job").unwrap());
    for length in [0, 100, 64 << 10, (1 << 20) - 1] {
        let data: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
        let loan = || client.loan(length).map(|mut loan| (loan.copy_from_slice(&data), loan).1).unwrap();
        client.dispatch_loan("job", loan()).unwrap();
        assert!(take(&responder).data() == data);
        thread::scope(|scope| {
            let call = scope.spawn(|| client.request_loan("job", loan(), WAIT));
            let request = take(&responder);
            assert!(request.data() == data);
            request.reply_loan(loan()).unwrap();
            assert!(call.join().unwrap().unwrap() == data);
        });
    }
}

fn waiting_for_responders_counts_them(bus: &Bus) {
    let (client, _first) = (bus.client(), bus.client().requests("job").unwrap());
    assert_eq!(client.wait_for_responders("job", 1, WAIT), Ok(1));
    assert_error(
        client.wait_for_responders("job", 2, Some(Duration::ZERO)),
        ErrorKind::Timeout,
        "responders",
    );
    thread::scope(|scope| {
        let waiting = scope.spawn(|| client.wait_for_responders("job", 2, WAIT));
        let _second = bus.client().requests("job").unwrap();
        assert_eq!(waiting.join().unwrap(), Ok(2));
    });
}

fn a_watcher_gets_the_present_counts_and_then_each_change(bus: &Bus) {
    let change = |watcher: &ChannelWatcher| {
        let (channel, count) = watcher.receive(WAIT).unwrap().expect("a change in time");
        format!("{} {count}", channel.escape_ascii())
    };
    let ann = bus.listen(Scope::Channel, &["online:ann", "other"]);
    let watchers = [(); 2].map(|()| bus.client().watch_channels("online:*").unwrap());
    let all_hear = |expected: &str| watchers.iter().for_each(|watcher| assert_eq!(change(watcher), expected));
    all_hear("online:ann 1");
    let _unwatched = (bus.listen(Scope::Pattern, &["online:*"]), bus.listen(Scope::Shard, &["online:eve"]));
    let again = bus.listen(Scope::Channel, &["online:ann"]);
    all_hear("online:ann 2");
    let _bob = bus.listen(Scope::Channel, &["online:bob"]);
    all_hear("online:bob 1");
    drop(ann);
    all_hear("online:ann 1");
    again.unsubscribe_all().unwrap();
    all_hear("online:ann 0");
    assert_eq!(change(&bus.client().watch_channels("online:*").unwrap()), "online:bob 1");
    watchers[0].close();
    assert_error(watchers[0].receive(None), ErrorKind::Closed, "closed");
}
