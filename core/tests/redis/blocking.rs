//! Commands that block, each on a connection of its own.

use std::time::Duration;

use nearcast::{
    Client, ErrorKind, FollowOptions, Followed, Pending,
    Reply::{self, Array, Integer, Nil},
    Request, Step,
};

use crate::{
    assert_fails, connect,
    fixture::*,
    relay::Relay,
    servers::{PATIENCE, Server, eventually},
};

pub fn begin(client: &Client, command: &str) -> Pending<Reply> {
    match Request::command(words(command)).attempt(client) {
        Ok(Step::Later(answer)) => answer,
        other => panic!("a server answers later, not with {other:?}"),
    }
}

pub fn wait_until_blocked(server: &Server, clients: u64) {
    eventually("so many clients are blocked", || server.statistic("\nblocked_clients:") == clients);
}

fn popped(list: &str, item: &str) -> nearcast::Result<Reply> {
    Ok(Array(vec![bulk(list), bulk(item)]))
}

#[test]
fn blocked_commands_hold_up_neither_each_other_nor_any_other_call() {
    let server = Server::start();
    let client = connect(&format!("{}/3", server.url()));
    client.execute(words("XGROUP CREATE s streams $ MKSTREAM")).unwrap();
    let commands =
        ["BLPOP l 0", "XREAD COUNT 1 block 0 STREAMS s $", "XREADGROUP GROUP streams c BLOCK 0 STREAMS s >"];
    let [list, stream, group] = commands.map(|command| begin(&client, command));
    wait_until_blocked(&server, 3);
    assert_eq!(client.execute(words("XADD s 1-1 f v")), Ok(bulk("1-1")));
    let entries = Array(vec![Array(vec![bulk("1-1"), Array(vec![bulk("f"), bulk("v")])])]);
    let expected = Ok(Array(vec![Array(vec![bulk("s"), entries])]));
    assert_eq!((group.wait(), stream.wait()), (expected.clone(), expected));
    assert_eq!(client.execute(words("RPUSH l x")), Ok(Integer(1)));
    assert_eq!(list.wait(), popped("l", "x"));
    assert_fails(client.execute(words("BLPOP s 0")), ErrorKind::Response, "WRONGTYPE");
    assert_fails(client.execute(words("BLPOP")), ErrorKind::Response, "wrong number");
    assert_fails(client.execute(words("XREAD BLOCK")), ErrorKind::Response, "wrong number");
}

#[test]
fn a_loop_of_blocking_reads_keeps_its_connection_and_survives_a_restart() {
    let mut server = Server::start();
    let client = connect(&format!("{}?health_check_interval=3600", server.url()));
    for _ in 0..2 {
        server.cli(&[&["RPUSH", "l"][..], &["x"; 50]].concat());
        (0..50).for_each(|_| assert_eq!(client.execute(words("BLPOP l 0")), popped("l", "x")));
        // Ours, and two of redis-cli.
        assert_eq!(server.statistic("total_connections_received:"), 3);
        server.restart();
    }
}

#[test]
fn dropping_the_answer_makes_the_server_stop_waiting() {
    let server = Server::start();
    let client = connect(&server.url());
    let waiting = begin(&client, "BLPOP l 0");
    wait_until_blocked(&server, 1);
    drop(waiting);
    wait_until_blocked(&server, 0);
    drop(begin(&client, "BLPOP other 0"));
    client.execute(words("RPUSH l x")).unwrap();
    assert_eq!(client.execute(words("BLPOP l 0")), popped("l", "x"));
}

#[test]
fn a_block_outlasts_the_response_timeout_and_the_heartbeats() {
    let server = Server::start();
    let client = connect(&format!("{}?socket_timeout=1&health_check_interval=1", server.url()));
    let endless = begin(&client, "BLPOP l 0");
    assert_eq!(client.execute(words("XREAD BLOCK 4000 STREAMS s $")), Ok(Nil));
    server.cli(&["RPUSH", "l", "x"]);
    assert_eq!(endless.wait(), popped("l", "x"));
}

#[test]
fn a_frozen_demoted_or_dead_server_ends_a_block() {
    let (mut server, other) = (Server::start(), Server::start());
    let client = connect(&format!("{}?health_check_interval=1", server.url()));
    let block = |server: &Server| {
        wait_until_blocked(server, 0);
        let waiting = begin(&client, "XREAD BLOCK 0 STREAMS s $");
        wait_until_blocked(server, 1);
        waiting
    };
    let waiting = block(&server);
    server.while_paused(|| assert_fails(waiting.wait(), ErrorKind::Connection, "gone silent"));
    let waiting = block(&server);
    server.cli(&["REPLICAOF", "127.0.0.1", &other.port.to_string()]);
    assert_fails(waiting.wait(), ErrorKind::Connection, "lost the connection");
    server.restart();
    let waiting = block(&server);
    server.stop();
    assert_fails(waiting.wait(), ErrorKind::Connection, "lost the connection");
}

#[test]
fn a_block_whose_reply_is_lost_ends_though_the_server_is_well() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let waiting = begin(&connect(&format!("{}?health_check_interval=1", relay.url())), "BLPOP l 3");
    wait_until_blocked(&server, 1);
    relay.lose_replies();
    assert_fails(waiting.wait(), ErrorKind::Connection, "gone silent");
}

#[test]
fn followers_go_on_through_a_restart_with_nothing_missed() {
    let mut server = Server::start_with(&["--appendonly", "yes", "--appendfsync", "always"]);
    let client = connect(&server.url());
    let mut followers = [None, Some("g".into())]
        .map(|group| client.follow("s", FollowOptions { group, ..Default::default() }).unwrap());
    for id in ["1-0", "2-0", "3-0"] {
        for follower in &mut followers {
            assert_eq!(follower.receive(Some(Duration::from_millis(50))), Ok(None));
        }
        server.stop();
        assert_eq!(followers[0].receive(Some(Duration::from_millis(50))), Ok(None));
        server.restart();
        eventually("it has loaded its data", || server.cli(&["XADD", "s", id, "a", "b"]) == id);
        for follower in &mut followers {
            let item = follower.receive(Some(PATIENCE));
            assert!(matches!(&item, Ok(Some(Followed::Entry(entry))) if entry.id == id), "{item:?}");
        }
    }
}
