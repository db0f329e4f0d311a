//! Oversized, malformed and half-sent input.

use std::{io::Write, net::Shutdown};

use nearcast::{Options, limits::MAX_PAYLOAD, listener::Config};

use crate::{
    servers::eventually,
    wire::{Served, array, message},
};

#[test]
fn a_bad_line_behind_a_write_is_refused_and_nothing_of_it_runs() {
    let served = Served::start();
    for request in ["SET k v\r\nSET a \"x\r\n", "SET k v\r\nMSET a 1 \"x\r\ny\"\r\n"] {
        let mut wire = served.connect();
        wire.send(request);
        assert_eq!(wire.rest_as_text(), "+OK\r\n-ERR Protocol error: unbalanced quotes in request\r\n");
    }
    assert_eq!(served.connect().call("DBSIZE"), ":1\r\n");
}

#[test]
fn a_frame_over_a_limit_is_refused_from_its_header_alone() {
    let served = Served::start();
    let mut bystander = served.subscriber("a");
    let over = "invalid bulk length: 33554433 bytes is over the limit of 32 MiB";
    for (request, cause) in [
        ("*3\r\n$7\r\nPUBLISH\r\n$1\r\na\r\n$33554433\r\n".to_owned(), over),
        ("*1048577\r\n".to_owned(), "invalid multibulk length: the limit is 1048576 arguments"),
        (format!("*{}", "1".repeat(22)), "invalid multibulk length"),
        (format!("*1\r\n${}", "1".repeat(22)), "invalid bulk length"),
        ("a".repeat(65_536), "too big inline request"),
        ("*1\r\n$3\r\nPING\r\n".to_owned(), "a bulk string is longer than its length says"),
        ("*1\r\n\x1b".to_owned(), "expected '$', got '\\x1b'"),
    ] {
        let mut wire = served.connect();
        wire.send(request);
        assert_eq!(wire.rest_as_text(), format!("-ERR Protocol error: {cause}\r\n"));
    }
    assert_eq!(served.connect().call("PUBLISH a still-here"), ":1\r\n");
    assert_eq!(bystander.frame(), message("a", "still-here"));
}

#[test]
fn a_client_that_sends_all_of_an_oversized_payload_still_reads_why_it_was_refused() {
    let served = Served::start();
    let mut wire = served.connect();
    wire.send(array(&[&b"PUBLISH"[..], b"a", &vec![0; MAX_PAYLOAD + 1]]));
    assert!(wire.rest_as_text().ends_with("is over the limit of 32 MiB\r\n"));
}

#[test]
fn the_words_of_one_command_are_bounded_together() {
    let served = Served::start();
    let mut wire = served.connect();
    wire.send(format!("*3\r\n${MAX_PAYLOAD}\r\n{}\r\n${MAX_PAYLOAD}\r\n", "x".repeat(MAX_PAYLOAD)));
    assert_eq!(wire.rest_as_text(), "-ERR Protocol error: the command is over the limit of 64 MiB\r\n");
}

#[test]
fn the_largest_payload_arrives_whole_between_its_neighbours() {
    let served = Served::start();
    let (mut subscriber, mut publisher) = (served.subscriber("a"), served.connect());
    let payload = b"0123456789abcdefghijklmnopqrstuv".repeat(MAX_PAYLOAD / 32);
    assert_eq!(publisher.call("PUBLISH a before"), ":1\r\n");
    publisher.send(array(&[&b"PUBLISH"[..], b"a", &payload]));
    publisher.send("PUBLISH a after\r\n");
    assert_eq!(subscriber.frame(), message("a", "before"));
    assert!(subscriber.frame() == message("a", &payload));
    assert_eq!(subscriber.frame(), message("a", "after"));
}

#[test]
fn a_name_over_its_limit_is_an_error_that_keeps_the_connection() {
    let served = Served::start();
    let mut wire = served.connect();
    wire.send(array(&["SUBSCRIBE", "a", &"x".repeat(65_537)]));
    assert_eq!(wire.frame(), b"-ERR channel name of 65537 bytes is over the limit of 64 KiB\r\n");
    assert_eq!(wire.call("PING"), "+PONG\r\n");
}

#[test]
fn a_command_may_arrive_a_byte_at_a_time_while_others_are_served() {
    let served = Served::start();
    let (mut slow, mut other) = (served.connect(), served.connect());
    for byte in [&array(&["ECHO", "a\r\nb"])[..], b"echo \"c d\"\r\n"].concat() {
        slow.send([byte]);
        assert_eq!(other.call("PING"), "+PONG\r\n");
    }
    assert_eq!([slow.frame(), slow.frame()].concat(), b"$4\r\na\r\nb\r\n$3\r\nc d\r\n");
}

#[test]
fn a_client_that_hangs_up_has_its_whole_commands_run_and_no_other() {
    let served = Served::start();
    let (mut subscriber, mut wire) = (served.subscriber("a"), served.connect());
    wire.send("PUBLISH a whole\r\n*3\r\n$7\r\nPUBLISH\r\n$1\r\na\r\n$4\r\nhal");
    wire.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(wire.rest(), b":1\r\n");
    served.client.publish("a", "last").unwrap();
    assert_eq!([subscriber.frame(), subscriber.frame()], [message("a", "whole"), message("a", "last")]);
}

#[test]
fn past_the_memory_limit_the_client_that_holds_most_is_disconnected() {
    let served = Served::with(Options::default(), Config { memory_limit: 4 << 20, ..Config::default() });
    let mut modest = served.connect();
    modest.send("*2\r\n$4\r\nECHO\r\n$2\r\no");
    let half_frame = [&b"*1\r\n$30000000\r\n"[..], &vec![0; 5 << 20]].concat();
    let endless_transaction =
        [b"MULTI\r\n".to_vec(), array(&["ECHO", &"x".repeat(1 << 20)]).repeat(5)].concat();
    let unread_replies = array(&["ECHO", &"x".repeat(1 << 20)]).repeat(64);
    for hoard in [half_frame, endless_transaction, unread_replies] {
        let mut greedy = served.connect();
        assert_eq!(greedy.call("CLIENT SETNAME greedy"), "+OK\r\n");
        // The listener may hang up in the middle of this.
        let _ = greedy.socket().write_all(&hoard);
        eventually("the client is gone", || !served.connect().call("CLIENT LIST").contains("greedy"));
    }
    assert_eq!(modest.call("k"), "$2\r\nok\r\n");
}

#[test]
fn a_web_request_is_dropped_before_its_body_runs() {
    let served = Served::start();
    let mut subscriber = served.subscriber("a");
    for start in ["POST / HTTP/1.1", "GET /x HTTP/1.1", "PUT / HTTP/1.0", "OPTIONS * HTTP/1.1"] {
        let mut browser = served.connect();
        browser.send(format!("{start}\r\n\r\nPUBLISH a from-the-web\r\n"));
        assert_eq!(browser.rest(), b"");
    }
    served.client.publish("a", "first").unwrap();
    assert_eq!(subscriber.frame(), message("a", "first"));
}

#[test]
fn a_line_break_in_a_name_cannot_forge_a_reply() {
    let served = Served::start();
    let mut wire = served.connect();
    assert_eq!(wire.call("\"a\\r\\n+OK\""), "-ERR unknown command 'a  +OK'\r\n");
    assert_eq!(wire.call("CLIENT \"\\n:1\""), "-ERR unknown subcommand ' :1'. Try CLIENT HELP.\r\n");
}
