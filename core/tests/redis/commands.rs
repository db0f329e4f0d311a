//! Commands that pass through, pipelining, and other clients of the same server.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use nearcast::{
    Client, ErrorKind, Options, Publication,
    Reply::{self, Array, Integer, Nil, Status},
    Request,
    Scope::Channel,
    ServerOptions, Step,
};

use crate::{
    assert_fails, connect, connect_with,
    fixture::*,
    servers::{PATIENCE, Server, eventually},
};

#[test]
fn commands_that_are_not_modelled_pass_through() {
    let server = Server::start();
    let client = connect(&server.url());
    assert_eq!(client.execute(words("RPUSH list a b")), Ok(Integer(2)));
    assert_eq!(client.execute(words("LRANGE list 0 -1")), Ok(Array(vec![bulk("a"), bulk("b")])));
    assert_eq!(client.execute(words("TYPE list")), Ok(Status("list".into())));
    assert_eq!(client.execute(words("TTL list")), Ok(Integer(-1)));
    assert_eq!(client.execute(words("XREAD STREAMS block 0")), Ok(Nil));
    assert_fails(client.execute(words("GET list")), ErrorKind::Response, "WRONGTYPE");
    let value = numbered(3, 20 << 20);
    client.execute([&b"SET"[..], b"big", &value]).unwrap();
    assert!(client.execute(words("GET big")) == Ok(Reply::Bulk(value)));
}

#[test]
fn commands_that_would_stall_or_change_the_shared_connection_are_refused_by_name() {
    let server = Server::start();
    let client = connect(&server.url());
    let commands = "SELECT 1,multi,Watch k,WAIT 1 0,WAITAOF 1 0 0,MONITOR,HELLO 3,\
                    CLIENT reply OFF,AUTH secret,RESET,QUIT";
    for command in commands.split(',') {
        let name = command.split(' ').next().unwrap().to_lowercase();
        assert_fails(client.execute(words(command)), ErrorKind::Response, &format!("ERR '{name}"));
    }
    for command in ["SELECT 1", "EXEC", "SUBSCRIBE c"] {
        let transaction = Request::transaction(vec![words("SET k v"), words(command)]);
        assert_fails(client.run(transaction), ErrorKind::Response, "ERR '");
    }
    assert_fails(client.run(Request::transaction(vec![vec![]])), ErrorKind::Argument, "needs a name");
    assert_eq!(client.execute(words("GET k")), Ok(Nil));
}

#[test]
fn a_transaction_is_the_servers_own() {
    let server = Server::start();
    let client = connect(&server.url());
    let run = |commands: &[&str]| {
        client.run(Request::transaction(commands.iter().map(|line| words(line)).collect()))
    };
    assert_fails(run(&["SET k 1", "NOSUCH"]), ErrorKind::Response, "unknown command 'NOSUCH'");
    let failed = Reply::Error("ERR no such key".into());
    assert_eq!(run(&["RENAME k l", "BLPOP l 0", "INCR k"]), Ok(Array(vec![failed, Nil, Integer(1)])));
}

#[test]
fn each_client_keeps_to_its_database() {
    let server = Server::start();
    let by_option = Client::connect_with(&server.url(), Options { db: 2, ..Options::default() }).unwrap();
    let clients = [connect(&server.url()), connect(&format!("{}/1", server.url())), by_option];
    for (client, db) in clients.iter().zip(["0", "1", "2"]) {
        client.execute(["SET", "k", db]).unwrap();
    }
    assert_eq!(["0", "1", "2"].map(|db| server.cli(&["-n", db, "GET", "k"])), ["0", "1", "2"]);
    let absent = connect(&format!("{}/99", server.url()));
    assert_fails(absent.execute(words("DEL k")), ErrorKind::Response, "DB index is out of range");
}

#[test]
fn threads_that_share_a_connection_each_get_their_own_replies() {
    let server = Server::start();
    thread::scope(|scope| {
        for thread in 0..6 {
            let client = connect(&server.url());
            scope.spawn(move || {
                for text in (0..500).map(|number| format!("{thread}:{number}")) {
                    assert_eq!(client.execute(["ECHO", &text]), Ok(bulk(text)));
                }
            });
        }
    });
    // Ours, and that of redis-cli.
    assert_eq!(server.statistic("total_connections_received:"), 2);
}

#[test]
fn publishes_that_no_one_awaits_are_sent_in_order() {
    let server = Server::start();
    let client = connect(&server.url());
    let mut subscriber = listen(&client, Channel, &["c"]);
    for number in 0..5_000 {
        assert!(matches!(
            client.try_publish(&mut Publication::new(b"c", &numbered(number, 8), false)),
            Ok(Step::Later(_))
        ));
    }
    drop(client);
    (0..5_000).for_each(|number| assert_eq!(number_of(next(&mut subscriber)), number));
}

#[test]
fn a_pipeline_reaches_the_server_in_large_writes() {
    let server = Server::start();
    let client = connect(&server.url());
    client.ping().unwrap();
    let replies = client.pipeline((0..20_000).map(|_| Request::command(["PUBLISH", "c", "x"])));
    assert_eq!(replies, vec![Ok(Integer(0)); 20_000]);
    let reads = server.statistic("total_reads_processed:");
    assert!((1..4_000).contains(&reads), "the server read {reads} times");
}

#[test]
fn publishers_wait_rather_than_pile_up_before_a_busy_server() {
    let server = Server::start();
    let client = connect(&server.url());
    client.ping().unwrap();
    let data = vec![0; 1 << 20];
    let publish = || client.try_publish(&mut Publication::new(b"c", &data, false)).unwrap();
    server.while_paused(|| assert!((0..100).any(|_| matches!(publish(), Step::Wait(_)))));
    assert_eq!(client.publish("c", "x"), Ok(0));
}

#[test]
fn transactions_wait_rather_than_pile_up_before_a_busy_server() {
    let server = Server::start();
    let client = connect(&server.url());
    client.ping().unwrap();
    let set = vec![b"SET".to_vec(), b"k".to_vec(), vec![0; 1 << 20]];
    let transact = || Request::transaction(vec![set.clone()]).attempt(&client).unwrap();
    server.while_paused(|| assert!((0..100).any(|_| matches!(transact(), Step::Wait(_)))));
    assert_eq!(client.execute(words("STRLEN k")), Ok(Integer(1 << 20)));
}

#[test]
fn another_client_and_ours_hear_each_other() {
    let server = Server::start();
    let client = connect(&server.url());
    let mut subscriber = listen(&client, Channel, &["ours"]);
    assert_eq!(server.cli(&["PUBLISH", "ours", "hello"]), "1");
    assert_eq!(next(&mut subscriber), message("ours", "hello"));

    let arguments = ["-h", "127.0.0.1", "-p", &server.port.to_string(), "SUBSCRIBE", "theirs"];
    let mut theirs = Command::new("redis-cli").args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    eventually("they have subscribed", || client.publish("theirs", "hello") == Ok(1));
    let lines = BufReader::new(theirs.stdout.take().unwrap()).lines();
    let heard: Vec<_> = lines.skip(3).take(3).map(Result::unwrap).collect();
    theirs.kill().unwrap();
    theirs.wait().unwrap();
    assert_eq!(heard, ["message", "theirs", "hello"]);
}

#[test]
fn waiting_for_subscribers_times_out_while_the_server_is_silent() {
    let server = Server::start();
    let heartbeat = Some(Duration::from_secs(3_600));
    let client =
        connect_with(&server.url(), ServerOptions { heartbeat, ..ServerOptions::default() }).unwrap();
    client.ping().unwrap();
    let (done, finished) = std::sync::mpsc::channel();
    server.while_paused(|| {
        std::thread::spawn(move || {
            done.send(client.wait_for_subscribers("c", 1, Some(Duration::from_millis(50))))
        });
        assert_fails(
            finished.recv_timeout(PATIENCE).unwrap(),
            ErrorKind::Timeout,
            "the server has not answered",
        );
    });
}
