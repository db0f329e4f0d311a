//! Servers that restart, and links that break or go silent.

use std::{
    thread,
    time::{Duration, Instant},
};

use nearcast::{
    Client, ErrorKind, Publication, Request,
    Scope::{Channel, Pattern, Shard},
    ServerOptions, Step,
};

use crate::{
    UNKNOWN_GAP, assert_fails, connect, connect_with,
    fixture::*,
    relay::Relay,
    servers::{Server, eventually},
};

fn with_heartbeat(address: &str) -> Client {
    connect(&format!("{address}?health_check_interval=1"))
}

#[test]
fn after_a_restart_every_subscription_returns_with_one_gap_report() {
    let mut server = Server::start();
    let (client, binary) = (connect(&server.url()), b"\xff\0\r\n");
    let mut subscriber = listen(&client, Channel, &[&binary[..], b"left"]);
    subscriber.psubscribe([b"\xff*"]).unwrap();
    subscriber.ssubscribe([binary]).unwrap();
    subscriber.unsubscribe(["left"]).unwrap();
    drain(&mut subscriber);
    for _ in 0..3 {
        server.restart();
        assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
        let counts = [client.publish(binary, "x"), client.spublish(binary, "y"), client.publish("left", "z")];
        assert_eq!(counts, [Ok(2), Ok(1), Ok(0)]);
        let expected = [message(binary, "x"), pmessage(b"\xff*", binary, "x"), smessage(binary, "y")];
        assert_eq!(drain(&mut subscriber), expected);
    }
}

#[test]
fn while_the_server_is_down_only_unsubscribing_works() {
    let mut server = Server::start();
    let client = connect(&server.url());
    let mut subscriber = listen(&client, Channel, &["kept", "left"]);
    server.stop();
    assert_fails(client.publish("kept", "x"), ErrorKind::Connection, "cannot connect");
    assert_fails(subscriber.subscribe(["new"]), ErrorKind::Connection, "cannot connect");
    assert_fails(subscriber.ping(""), ErrorKind::Connection, "cannot connect");
    subscriber.unsubscribe(["left"]).unwrap();
    assert_eq!([(); 2].map(|()| next(&mut subscriber)), [UNKNOWN_GAP, unsubscribed(Channel, "left", 1)]);

    server.restart();
    assert_eq!(drain(&mut subscriber), [UNKNOWN_GAP]);
    assert_eq!(
        (client.channels(None), subscriber.subscriptions(Channel)),
        (Ok(words("kept")), words("kept"))
    );
}

#[test]
fn a_loop_that_retries_at_once_waits_for_each_next_attempt_to_connect() {
    let mut server = Server::start();
    let client = connect(&server.url());
    let subscriber = listen(&client, Channel, &["c"]);
    server.stop();
    let calls: [&dyn Fn() -> nearcast::Result<()>; 3] = [
        &|| client.execute(words("XREAD BLOCK 100 STREAMS s $")).map(drop),
        &|| client.publish("c", "x").map(drop),
        &|| subscriber.subscribe(["d"]).map(drop),
    ];
    for call in calls {
        // A slow machine only makes the count smaller.
        let began = Instant::now();
        let calls_made = (0..).take_while(|_| began.elapsed() < Duration::from_millis(300));
        let failures = calls_made.map(|_| assert_fails(call(), ErrorKind::Connection, "connect")).count();
        assert!(failures < 10, "{failures}");
    }
}

#[test]
fn a_long_outage_is_reported_while_it_lasts_and_when_it_ends() {
    let mut server = Server::start();
    let client = connect(&format!("{}?socket_connect_timeout=2", server.url()));
    let mut subscriber = listen(&client, Pattern, &["*"]);
    server.stop();
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    server.restart();
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    assert_eq!(client.publish("c", "x"), Ok(1));
}

#[test]
fn a_subscriber_that_holds_nothing_has_no_gap_to_report() {
    let mut server = Server::start();
    let mut subscriber = listen(&connect(&server.url()), Channel, &["c"]);
    subscriber.unsubscribe(ALL).unwrap();
    drain(&mut subscriber);
    server.restart();
    subscriber.ssubscribe(["s"]).unwrap();
    assert_eq!(drain(&mut subscriber), [subscribed(Shard, "s", 1)]);
}

#[test]
fn a_silent_link_is_noticed_with_the_default_settings() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let client = connect(&relay.url());
    let mut subscriber = listen(&client, Channel, &["c"]);
    client.ping().unwrap();
    relay.go_silent();
    assert_fails(client.publish("c", "lost"), ErrorKind::Connection, "gone silent");
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    client.publish("c", "heard").unwrap();
    assert_eq!(drain(&mut subscriber), [message("c", "heard")]);
}

#[test]
fn heartbeats_keep_a_quiet_link_and_never_reach_the_user() {
    let server = Server::start();
    let client = with_heartbeat(&server.url());
    let mut subscriber = listen(&client, Channel, &["c"]);
    let connection = client.execute(["CLIENT", "ID"]);
    eventually("both links have had three heartbeats since their greeting", || {
        thread::sleep(Duration::from_millis(100));
        server.statistic("cmdstat_hello:calls=") >= 2 + 6
    });
    assert_eq!(client.execute(["CLIENT", "ID"]), connection);
    assert_eq!(drain(&mut subscriber), []);
}

#[test]
fn a_publish_whose_reply_was_lost_is_not_sent_again() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let (client, mut subscriber) = (connect(&relay.url()), listen(&connect(&server.url()), Channel, &["c"]));
    client.ping().unwrap();
    relay.lose_replies();
    let answers = ["1", "2"].map(|data| {
        match client.try_publish(&mut Publication::new(b"c", data.as_bytes(), false)) {
            Ok(Step::Later(answer)) => answer,
            _ => panic!("a server answers later"),
        }
    });
    assert_eq!([(); 2].map(|()| next(&mut subscriber)), [message("c", "1"), message("c", "2")]);
    relay.cut();
    for answer in answers {
        assert_fails(answer.wait(), ErrorKind::Connection, "lost the connection");
    }
    assert_eq!(client.publish("c", "3"), Ok(1));
    assert_eq!(drain(&mut subscriber), [message("c", "3")]);
}

#[test]
fn a_late_reply_times_out_and_is_not_taken_for_the_next() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let options =
        ServerOptions { response_timeout: Some(Duration::from_secs(2)), ..ServerOptions::default() };
    let client = connect_with(&relay.url(), options).unwrap();
    let subscriber = listen(&client, Channel, &["c"]);
    client.ping().unwrap();
    relay.lose_replies();
    thread::scope(|scope| {
        let handle = subscriber.handle();
        scope.spawn(move || assert_fails(handle.subscribe(["d"]), ErrorKind::Timeout, "did not reply"));
        assert_fails(client.execute(["ECHO", "first"]), ErrorKind::Timeout, "did not reply");
    });
    assert_eq!(client.execute(["ECHO", "second"]), Ok(bulk("second")));
}

#[test]
fn closing_ends_a_subscribe_that_the_server_has_not_confirmed() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let subscriber = listen(&connect(&relay.url()), Channel, &["c"]);
    relay.lose_replies();
    let handle = subscriber.handle();
    let subscribing = thread::spawn(move || handle.subscribe(["d"]));
    eventually("the server has the command", || server.cli(&["PUBSUB", "CHANNELS", "d"]) == "d");
    subscriber.close();
    assert_fails(subscribing.join().unwrap(), ErrorKind::Closed, "closed");
}

#[test]
fn a_subscriber_that_the_server_cuts_off_comes_back() {
    let server = Server::start_with(&["--client-output-buffer-limit", "pubsub", "100kb", "0", "0"]);
    let client = connect(&server.url());
    let mut subscriber = listen(&client, Channel, &["c"]);
    // A transaction, so that the server cannot send any of it before it has queued it all.
    client.run(Request::transaction(vec![words("PUBLISH c payload"); 10_000])).unwrap();
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    assert_eq!(client.publish("c", "x"), Ok(1));
    assert_eq!(drain(&mut subscriber), [message("c", "x")]);
}
