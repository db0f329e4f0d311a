//! Replies that mean "not now", such as `LOADING` and `BUSY`.

use std::{collections::HashMap, io::Write, net::TcpStream, time::Duration};

use nearcast::{
    Client, ErrorKind, Pending,
    Reply::{self, Array, Integer, Status},
    Request,
    Scope::Channel,
    Step,
};

use crate::{
    assert_fails,
    blocking::begin,
    connect,
    fixture::*,
    scripted::{ScriptedServer, all_slots, greeting, strings},
    servers::{Server, eventually},
};

const LOADING: &str = "-LOADING Redis is loading the dataset in memory\r\n";

/// Gives `refusal` to each command but `HELLO` the first two times that it comes.
fn refusing_twice(
    refusal: &'static str,
    mut answer: impl FnMut(&str, u16) -> String + Send + 'static,
) -> ScriptedServer {
    let mut seen = HashMap::<String, u32>::new();
    ScriptedServer::start(move |command, port| {
        let times = seen.entry(command.to_owned()).and_modify(|times| *times += 1).or_insert(1);
        if *times <= 2 && !command.starts_with("HELLO") { refusal.into() } else { answer(command, port) }
    })
}

fn start(client: &Client, mut request: Request) -> Pending<Reply> {
    let Ok(Step::Later(answer)) = request.attempt(client) else { panic!("a server answers later") };
    answer
}

#[test]
fn everything_waits_for_a_busy_script_and_then_runs_once() {
    let server = Server::start_with(&["--busy-reply-threshold", "10"]);
    let (client, newcomer) =
        (connect(&server.url()), connect(&format!("{}/2?client_name=new", server.url())));
    let (joining, mut leaving) = (client.subscriber().unwrap(), listen(&client, Channel, &["left", "kept"]));
    client.execute(words("RPUSH l x y")).unwrap();
    let mut script = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    script.write_all(b"EVAL \"while true do end\" 0\r\n").unwrap();
    eventually("the server is busy", || server.cli(&["GET", "k"]).starts_with("BUSY"));

    let mut answers = [
        begin(&client, "INCR n"),
        start(&client, Request::transaction(vec![words("INCR n")])),
        begin(&client, "EVAL return(redis.call('incr','n')) 0"),
        begin(&client, "PUBLISH kept x"),
        begin(&client, "BLPOP l 0"),
        begin(&newcomer, "CLIENT GETNAME"),
        start(&client, Request::subscribe(&joining.handle(), Channel, ["joined"])),
        start(&client, Request::unsubscribe(&leaving.handle(), Channel, ["left"])),
    ];
    for (index, answer) in answers.iter_mut().enumerate() {
        assert_eq!(answer.wait_for(Some(Duration::from_millis(50))), None, "request {index}");
    }
    assert_eq!(client.execute(words("SCRIPT KILL")), Ok(Status("OK".into())));
    let popped = Array(vec![bulk("l"), bulk("x")]);
    let expected = [
        Integer(1),
        Array(vec![Integer(2)]),
        Integer(3),
        Integer(1),
        popped,
        bulk("new"),
        Integer(1),
        Integer(1),
    ];
    assert_eq!(answers.map(Pending::wait), expected.map(Ok));
    let events = drain(&mut leaving);
    assert!(events.len() == 2 && events.contains(&message("kept", "x")), "{events:?}");
    assert_eq!(server.cli(&["PUBSUB", "NUMSUB", "left", "joined"]), "left\n0\njoined\n1");
}

#[test]
fn each_passing_error_is_waited_out_from_the_password_to_the_command() {
    let refusals =
        [LOADING, "-BUSY a module\r\n", "-TRYAGAIN x\r\n", "-CLUSTERDOWN x\r\n", "-MASTERDOWN x\r\n"];
    std::thread::scope(|scope| {
        for refusal in refusals {
            let server = refusing_twice(refusal, |command, _| match command {
                "HELLO 2" => greeting("standalone"),
                _ => ":1\r\n".into(),
            });
            let client = connect(&format!("{}/3?password=secret", server.url()));
            scope.spawn(move || {
                assert_eq!(client.execute(words("INCR n")), Ok(Integer(1)), "{refusal}");
                assert_eq!(client.publish("c", vec![b'x'; 100_000]), Ok(1), "{refusal}");
            });
        }
    });
}

#[test]
fn a_clusters_nodes_are_found_once_it_has_loaded() {
    let server = refusing_twice(LOADING, |command, port| match command {
        "HELLO 2" => greeting("cluster"),
        "CLUSTER SLOTS" => all_slots(port),
        "CLUSTER MYID" => "$2\r\nid\r\n".into(),
        _ => ":7\r\n".into(),
    });
    assert_eq!(connect(&server.url()).execute(["DBSIZE"]), Ok(Integer(7)));
}

#[test]
fn a_sentinel_is_asked_again() {
    let primary = Server::start();
    let port = primary.port.to_string();
    let sentinel = refusing_twice(LOADING, move |_, _| strings(&["127.0.0.1", &port]));
    assert_eq!(connect(&format!("redis+sentinel://127.0.0.1:{}/m", sentinel.port)).publish("c", "x"), Ok(0));
}

#[test]
fn an_error_that_does_not_pass_in_time_reaches_each_caller() {
    let server = ScriptedServer::start(|command, _| match command {
        "HELLO 2" => greeting("standalone"),
        _ => LOADING.into(),
    });
    let client = connect(&format!("{}?socket_connect_timeout=1", server.url()));
    for reply in client.pipeline((0..500).map(|_| Request::command(["GET", "k"]))) {
        assert_fails(reply, ErrorKind::Response, "LOADING");
    }
}

#[test]
fn a_refused_command_never_runs_after_a_later_one() {
    let (open, gate) = std::sync::mpsc::channel::<()>();
    let mut is_loading = true;
    let server = ScriptedServer::start(move |command, _| match command {
        "HELLO 2" => {
            let _ = gate.recv();
            greeting("standalone")
        }
        _ if std::mem::take(&mut is_loading) => LOADING.into(),
        _ => "+OK\r\n".into(),
    });
    let client = connect(&server.url());
    // Both wait for the connection, so they are sent together.
    let [first, later] = ["SET k first", "SET k later"].map(|command| begin(&client, command));
    drop(open);
    assert_fails(first.wait(), ErrorKind::Response, "LOADING");
    assert_eq!(later.wait(), Ok(Status("OK".into())));
}

#[test]
fn what_may_have_had_an_effect_is_not_sent_again() {
    let server = Server::start();
    let client = connect(&server.url());
    for (runs, code) in (1..).zip(["BUSY", "TRYAGAIN", "LOADING", "READONLY"]) {
        let script = format!("redis.call('incr', 'n') return redis.error_reply('{code} says the script')");
        assert_fails(client.execute(["EVAL", &script, "0"]), ErrorKind::Response, code);
        assert_eq!(server.cli(&["GET", "n"]), runs.to_string());
    }

    // With `MULTI` refused, the commands behind it have run by themselves.
    let mut runs = 0;
    let server = ScriptedServer::start(move |command, _| match command {
        "HELLO 2" => greeting("standalone"),
        "MULTI" => LOADING.into(),
        "EXEC" => "-ERR EXEC without MULTI\r\n".into(),
        _ => {
            runs += 1;
            format!(":{runs}\r\n")
        }
    });
    let client = connect(&server.url());
    assert_fails(client.run(Request::transaction(vec![words("INCR n")])), ErrorKind::Response, "LOADING");
    assert_eq!(client.execute(words("INCR n")), Ok(Integer(2)));
}
