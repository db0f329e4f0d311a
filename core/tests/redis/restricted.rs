//! Users with few rights, and servers with few commands.

use nearcast::{
    ErrorKind,
    Reply::Status,
    Scope::{Channel, Pattern, Shard},
};

use crate::{
    UNKNOWN_GAP, assert_fails, connect,
    fixture::*,
    servers::{PATIENCE, Server, eventually},
    three_shards::order,
};

fn exchange_messages(address: &str) {
    let client = connect(address);
    let [mut plain, mut pattern, mut shard] =
        [Channel, Pattern, Shard].map(|scope| listen(&client, scope, &["c"]));
    assert_eq!(client.wait_for_subscribers("c", 1, Some(PATIENCE)), Ok(1), "{address}");
    assert_eq!((client.publish("c", "x"), client.spublish("c", "y")), (Ok(2), Ok(1)), "{address}");
    assert_eq!(
        [&mut plain, &mut pattern, &mut shard].map(next),
        [message("c", "x"), pmessage("c", "c", "x"), smessage("c", "y")]
    );
    plain.unsubscribe(ALL).unwrap();
    pattern.punsubscribe(ALL).unwrap();
    shard.sunsubscribe(ALL).unwrap();
}

#[test]
fn a_user_needs_no_more_than_the_pubsub_commands() {
    let server = Server::start_with(&["--user", "app", "on", ">secret", "+@pubsub", "~*", "&*"]);
    let address = format!("redis://app:secret@127.0.0.1:{}/2?client_name=billing", server.port);
    exchange_messages(&address);

    // A key command must never land in another database.
    let client = connect(&address);
    order(&server, &["ACL", "SETUSER", "app", "+set", "+blpop"]);
    for command in ["SET k v", "BLPOP l 1"] {
        assert_fails(client.execute(words(command)), ErrorKind::Response, "'select'");
        assert_eq!(client.publish("c", "x"), Ok(0));
    }
    order(&server, &["ACL", "SETUSER", "app", "+select"]);
    assert_eq!(client.execute(words("SET k v")), Ok(Status("OK".into())));
    assert_eq!(["0", "2"].map(|db| server.cli(&["-n", db, "EXISTS", "k"])), ["0", "1"]);
}

#[test]
fn a_password_that_the_server_does_not_need_is_no_error() {
    let server = Server::start();
    exchange_messages(&format!("redis://:secret@127.0.0.1:{}?client_name=not+valid", server.port));
}

#[test]
fn a_server_may_lack_any_command_that_the_work_does_not_need() {
    for lacking in ["AUTH", "HELLO", "HELLO ROLE INFO CLIENT CLUSTER PING COMMAND CONFIG SELECT"] {
        let mut settings = vec!["--requirepass", "secret"];
        settings.extend(lacking.split(' ').flat_map(|command| ["--rename-command", command, ""]));
        let server = Server::start_with(&settings);
        exchange_messages(&format!("redis://:secret@127.0.0.1:{}/1?client_name=billing", server.port));
        assert_fails(connect(&server.url()).publish("c", "x"), ErrorKind::Authentication, "NOAUTH");
    }
}

#[test]
fn a_denied_ping_is_still_a_heartbeat() {
    let server = Server::start_with(&[
        "--rename-command",
        "HELLO",
        "",
        "--user",
        "app",
        "on",
        "nopass",
        "+@pubsub",
        "&*",
    ]);
    let client = connect(&format!("{}?username=app&health_check_interval=1", server.url()));
    let mut subscriber = listen(&client, Channel, &["c"]);
    let refusals = server.statistic("errorstat_NOPERM:count=");
    eventually("three pings have been denied", || {
        server.statistic("errorstat_NOPERM:count=") >= refusals + 3
    });
    assert_eq!(client.publish("c", "x"), Ok(1));
    assert_eq!(next(&mut subscriber), message("c", "x"));
}

#[test]
fn a_subscriber_that_is_locked_out_tells_its_reader_why_and_keeps_trying() {
    let server = Server::start_with(&["--user", "app", "on", ">secret", "+@pubsub", "&*"]);
    let mut subscriber =
        listen(&connect(&format!("redis://app:secret@127.0.0.1:{}", server.port)), Channel, &["c"]);
    let lockouts = [
        (["resetpass", ">other"], ">secret", ErrorKind::Authentication, "WRONGPASS"),
        (["off", "off"], "on", ErrorKind::Authentication, "WRONGPASS"),
        (["-subscribe", "on"], "+subscribe", ErrorKind::Response, "NOPERM"),
    ];
    for (change, repair, kind, cause) in lockouts {
        server.cli(&["PUBLISH", "c", "before"]);
        order(&server, &[&["ACL", "SETUSER", "app"][..], &change].concat());
        server.cli(&["CLIENT", "KILL", "USER", "app"]);
        assert_eq!(next(&mut subscriber), message("c", "before"));
        assert_fails(subscriber.receive(Some(PATIENCE)), kind, cause);
        order(&server, &["ACL", "SETUSER", "app", repair]);
        assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
        eventually("it is back", || server.cli(&["PUBSUB", "CHANNELS"]) == "c");
    }
}
