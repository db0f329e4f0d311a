//! A failover behind one address, as a managed service's name or a proxy gives it.

use std::{thread, time::Duration};

use nearcast::{
    ErrorKind,
    Reply::{Integer, Status},
    Request,
    Scope::Channel,
};

use crate::{
    UNKNOWN_GAP, assert_fails,
    blocking::begin,
    connect,
    fixture::*,
    relay::Relay,
    sentinels::{is_in_step, start_replica},
    servers::{Server, eventually},
    three_shards::order,
};

struct Pair {
    old: Server,
    new: Server,
    relay: Relay,
}

impl Pair {
    fn start(more: &str) -> Self {
        let settings = format!("--user narrow on nopass +@pubsub &* {more}");
        let settings: Vec<_> = settings.trim().split(' ').map(|word| word.trim_matches('"')).collect();
        let old = Server::start_with(&[&["--repl-diskless-sync-delay", "0"], &settings[..]].concat());
        let new = start_replica(&old, &settings);
        eventually("the replica follows", || is_in_step(&new));
        Self { relay: Relay::to(&old), old, new }
    }

    fn swap_roles(&self) {
        eventually("the failover has begun", || self.old.cli(&["FAILOVER"]) == "OK");
        eventually("the old primary follows the new", || is_in_step(&self.old));
    }
}

/// A connection trusts what it knows of its server's role for a tenth of a second.
fn let_the_role_go_stale() {
    thread::sleep(Duration::from_millis(150));
}

#[test]
fn the_first_command_after_a_failover_reaches_the_new_primary() {
    let pair = Pair::start("");
    let address = |query: &str| format!("{}?health_check_interval=3600&{query}", pair.relay.url());
    let queries = ["username=narrow", "client_name=writer", "client_name=blocker"];
    let old_clients = queries.map(|query| connect(&address(query)));
    assert_eq!(old_clients[0].publish("c", "x"), Ok(0));
    old_clients[1].execute(words("RPUSH l 1 2")).unwrap();
    old_clients[2].execute(words("BLPOP l 0")).unwrap();
    pair.swap_roles();
    pair.relay.switch_to(&pair.new);
    let mut subscriber = listen(&connect(&pair.new.url()), Channel, &["c"]);
    let_the_role_go_stale();

    // A new client shares the old one's connection.
    let [publisher, writer, blocker] = queries.map(|query| connect(&address(query)));
    assert_eq!(publisher.publish("c", "after"), Ok(1));
    assert_eq!(writer.execute(words("SET k v")), Ok(Status("OK".into())));
    assert_eq!(blocker.execute(words("BLPOP l 0")), Ok(nearcast::Reply::Array(vec![bulk("l"), bulk("2")])));
    assert_eq!(drain(&mut subscriber), [message("c", "after")]);
}

#[test]
fn a_whole_pipeline_of_publishes_after_a_failover_reaches_the_new_primary_in_order() {
    let pair = Pair::start("");
    let client = connect(&format!("{}?health_check_interval=3600", pair.relay.url()));
    client.ping().unwrap();
    pair.swap_roles();
    pair.relay.switch_to(&pair.new);
    let mut subscriber = listen(&connect(&pair.new.url()), Channel, &["c"]);
    let_the_role_go_stale();
    let size = |number| if number % 5 == 4 { 200_000 } else { 8 };
    let publishes =
        (0..10).map(|number| Request::command([&b"PUBLISH"[..], b"c", &numbered(number, size(number))]));
    assert_eq!(client.pipeline(publishes), vec![Ok(Integer(1)); 10]);
    assert!(drain(&mut subscriber).into_iter().map(number_of).eq(0..10));
}

#[test]
fn commands_wait_for_an_address_that_moves_after_the_roles_have_changed() {
    let pair = Pair::start("");
    let client = connect(&format!("{}?socket_connect_timeout=60", pair.relay.url()));
    client.execute(words("RPUSH l x")).unwrap();
    pair.swap_roles();
    let _subscriber = listen(&connect(&pair.new.url()), Channel, &["c"]);
    let_the_role_go_stale();
    let answers = ["INCR n", "PUBLISH c x"].map(|command| begin(&client, command));
    eventually("the replica has refused again", || pair.old.statistic("errorstat_READONLY:count=") >= 2);
    let blocking = begin(&client, "BLMOVE l m LEFT LEFT 0");
    pair.relay.switch_to(&pair.new);
    assert_eq!(answers.map(|answer| answer.wait()), [Ok(Integer(1)), Ok(Integer(1))]);
    assert_eq!(blocking.wait(), Ok(bulk("x")));
}

#[test]
fn a_client_that_only_subscribes_leaves_a_demoted_server_once_the_address_does() {
    let pair = Pair::start("");
    let client = connect(&format!("{}?username=narrow&health_check_interval=1", pair.relay.url()));
    let mut subscriber = listen(&client, Channel, &["c"]);
    pair.swap_roles();
    let links = pair.relay.links();
    eventually("the address has been tried again", || pair.relay.links() > links + 1);
    assert_eq!(subscriber.try_receive(), Ok(None));

    pair.relay.switch_to(&pair.new);
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    assert_eq!(pair.new.cli(&["PUBLISH", "c", "after"]), "1");
    assert_eq!(next(&mut subscriber), message("c", "after"));
}

#[test]
fn a_client_that_starts_before_the_address_has_moved_follows_it() {
    let pair = Pair::start("");
    pair.swap_roles();
    let client = connect(&pair.relay.url());
    let _subscriber = listen(&connect(&pair.new.url()), Channel, &["c"]);
    assert_fails(client.execute(words("SET k v")), ErrorKind::Response, "READONLY");
    pair.relay.switch_to(&pair.new);
    eventually("a publish is counted", || client.publish("c", "x") == Ok(1));
    assert_eq!(client.execute(words("SET k v")), Ok(Status("OK".into())));
}

#[test]
fn a_server_that_cannot_be_asked_its_role_is_left_when_it_refuses_a_write() {
    let pair = Pair::start(r#"--rename-command HELLO "" --rename-command ROLE """#);
    let client = connect(&pair.relay.url());
    client.ping().unwrap();
    pair.swap_roles();
    pair.relay.switch_to(&pair.new);
    assert_eq!(client.execute(words("SET k v")), Ok(Status("OK".into())));
    assert_eq!(pair.old.statistic("errorstat_READONLY:count="), 1);
}

#[test]
fn a_replica_that_is_addressed_on_purpose_is_used() {
    let pair = Pair::start("");
    let client = connect(&pair.new.url());
    let mut subscriber = listen(&client, Channel, &["c"]);
    order(&pair.old, &["SET", "k", "v"]);
    pair.old.cli(&["PUBLISH", "c", "replicated"]);
    assert_eq!(next(&mut subscriber), message("c", "replicated"));
    let_the_role_go_stale();
    assert_fails(client.execute(words("SET k w")), ErrorKind::Response, "READONLY");
    assert_eq!((client.execute(words("GET k")), client.publish("c", "own")), (Ok(bulk("v")), Ok(1)));
    assert_eq!(drain(&mut subscriber), [message("c", "own")]);
}
