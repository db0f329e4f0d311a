//! `nearcast copy`, between host buses, a server and a cluster.

use std::process::{Command, Output, Stdio};

use nearcast::{Client, Reply, Request};
use tempfile::TempDir;

use crate::{
    connect,
    servers::{Server, eventually},
    three_shards::ThreeShards,
};

const FAR_OFF: &str = "4102444800000";

fn host_bus() -> (TempDir, String, Client) {
    let folder = TempDir::new().unwrap();
    let url = format!("local://{}", folder.path().display());
    let client = connect(&url);
    client.config_set("maxmemory", "0").unwrap();
    (folder, url, client)
}

fn copy_command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nearcast"));
    command.arg("copy").args(arguments);
    command
}

#[track_caller]
fn ending(output: Output, code: i32) -> String {
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{text}");
    text
}

#[track_caller]
fn copy(arguments: &[&str], code: i32) -> String {
    ending(copy_command(arguments).output().unwrap(), code)
}

#[track_caller]
fn run(client: &Client, commands: &str) -> Reply {
    commands.split("; ").map(|command| client.execute(command.split(' ')).unwrap()).last().unwrap()
}

fn add_entries(client: &Client, key: &str, count: u64, value: &[u8]) {
    for start in (0..count).step_by(1000) {
        let add = |n: u64| {
            Request::command([
                b"XADD",
                key.as_bytes(),
                format!("{}-{}", n / 3 + 1, n % 3).as_bytes(),
                b"n",
                value,
            ])
        };
        assert!(client.pipeline((start..count.min(start + 1000)).map(add)).iter().all(Result::is_ok));
    }
}

fn list(reply: Reply) -> Vec<Reply> {
    let Reply::Array(items) = reply else { panic!("{reply:?}") };
    items
}

/// Everything that the commands show of a key, but for times since an event and the shape of Redis's tree.
fn contents(client: &Client, key: &[u8]) -> Vec<Reply> {
    let ask = |before: &str, after: &[&[u8]]| {
        let words = before.split(' ').map(str::as_bytes).chain([key]).chain(after.iter().copied());
        client.execute(words).unwrap()
    };
    let pick = |reply: Reply, names: &str| -> Vec<Reply> {
        let items = list(reply);
        let value =
            |name: &str| items.chunks(2).find(|pair| pair[0] == Reply::Bulk(name.into())).unwrap()[1].clone();
        names.split(' ').map(value).collect()
    };
    let mut all = vec![ask("PEXPIRETIME", &[])];
    if ask("TYPE", &[]) == Reply::Status("string".into()) {
        return [all, vec![ask("GET", &[])]].concat();
    }
    all.push(ask("XRANGE", &[b"-", b"+"]));
    all.extend(pick(
        ask("XINFO STREAM", &[]),
        "length last-generated-id max-deleted-entry-id entries-added groups",
    ));
    for group in list(ask("XINFO GROUPS", &[])) {
        let group = pick(group, "name consumers pending last-delivered-id entries-read");
        let Reply::Bulk(name) = &group[0] else { panic!() };
        all.extend(
            list(ask("XINFO CONSUMERS", &[name])).into_iter().flat_map(|one| pick(one, "name pending")),
        );
        for pending in list(ask("XPENDING", &[name, b"-", b"+", b"10000000"])) {
            let [id, consumer, _, deliveries] = list(pending).try_into().unwrap();
            all.extend([id, consumer, deliveries]);
        }
        all.extend(group);
    }
    all
}

#[track_caller]
fn assert_same(one: &Client, other: &Client) {
    let [keys, others] = [one, other].map(|client| {
        let mut keys = client.keys("*").unwrap();
        keys.sort();
        keys
    });
    assert!(!keys.is_empty());
    assert_eq!(keys, others);
    for key in keys {
        assert!(contents(one, &key) == contents(other, &key), "{} differs", key.escape_ascii());
    }
}

/// `NEARCAST_COPY_ENTRIES` sets the size of the main stream.
#[test]
fn keys_and_streams_go_to_a_server_then_a_cluster_and_back_unchanged() {
    let entries = std::env::var("NEARCAST_COPY_ENTRIES").map_or(5_000, |count| count.parse().unwrap());
    let ((_a, first_url, first), (_b, last_url, last)) = (host_bus(), host_bus());
    let (server, cluster) = (Server::start(), ThreeShards::start());
    add_entries(&first, "jobs", entries, b"\xff\r\n");
    run(
        &first,
        "XDEL jobs 2-0; XTRIM jobs MINID 1-1; XGROUP CREATE jobs workers 0; XGROUP CREATE jobs late $",
    );
    run(&first, &format!("XREADGROUP GROUP workers one COUNT {} STREAMS jobs >", entries / 10));
    run(&first, "XREADGROUP GROUP workers two COUNT 300 STREAMS jobs >; XACK jobs workers 3-0 4-1");
    run(
        &first,
        "XCLAIM jobs workers two 0 5-0 IDLE 500000 RETRYCOUNT 7; XGROUP CREATECONSUMER jobs late idle",
    );
    run(&first, "XGROUP CREATE never-used g $ MKSTREAM; XADD emptied 9-9 a b; XDEL emptied 9-9");
    run(
        &first,
        &format!("XADD a}}b{{ 1-1 a b a c; PEXPIREAT a}}b{{ {FAR_OFF}; SET session x PXAT {FAR_OFF}"),
    );
    first.set(b"\0\xff", "").unwrap();
    first.set("large", vec![7; 5 << 20]).unwrap();
    (0..1_200).for_each(|n| first.set(format!("key:{n}"), n.to_string()).unwrap());

    for [from, to] in
        [[&first_url, &server.url()], [&server.url(), &cluster.url()], [&cluster.url(), &last_url]]
    {
        let said = copy(&[from, to], 0);
        assert_eq!(
            said,
            format!("keys copied: 1207   stream entries: {}   keys already there: 0\n", entries - 1)
        );
        assert_same(&first, &connect(to));
    }
    let long_idle = list(run(&last, "XPENDING jobs workers IDLE 500000 - + 10"));
    assert_eq!(list(long_idle[0].clone())[0], Reply::Bulk("5-0".into()));
    assert_eq!(
        copy(&[&first_url, &cluster.url()], 0),
        "keys copied: 0   stream entries: 0   keys already there: 1207\n"
    );

    first.in_database(3).set("third", "x").unwrap();
    let said = copy(&[&first_url, &cluster.url(), "--match", "th*"], 1);
    assert!(
        said.contains("'third' of database 3 was not copied") && said.contains("has no database 3"),
        "{said}"
    );
}

#[test]
fn every_database_is_copied_unless_an_address_names_one() {
    let ((_folder, url, bus), server) = (host_bus(), Server::start());
    let target = connect(&server.url());
    [0, 4, 15].into_iter().for_each(|db| bus.in_database(db).set("key", db.to_string()).unwrap());
    copy(&[&url, &server.url()], 0);
    [0, 4, 15].into_iter().for_each(|db| assert_same(&bus.in_database(db), &target.in_database(db)));
    assert!(
        copy(&[&format!("{}/4", server.url()), &format!("{}/9", server.url())], 0)
            .starts_with("keys copied: 1 ")
    );
    assert_same(&bus.in_database(4), &target.in_database(9));
    let said = copy(&[&url, &format!("{}/7", server.url())], 1);
    assert!(
        said.contains("'key' of database 15 was not copied") && said.ends_with("not copied: 2\n"),
        "{said}"
    );
    assert_same(&bus, &target.in_database(7));
}

#[test]
fn only_replace_overwrites_and_what_is_left_behind_is_named() {
    let ((_folder, url, bus), server) = (host_bus(), Server::start());
    let source = connect(&server.url());
    run(&source, "MSET text new same 1 timed 1 was-stream 1 free 1; XADD log 1-1 a b; XADD was-text 1-1 a b");
    run(&bus, &format!("MSET text old same 1 was-text 1; SET timed 1 PXAT {FAR_OFF}"));
    run(&bus, "XADD log 1-1 a c; XADD was-stream 1-1 a b");
    run(
        &source,
        "XADD held 1-1 a b; XGROUP CREATE held g 0; XREADGROUP GROUP g c STREAMS held >; XDEL held 1-1",
    );
    source.execute(["HSET", "hash\x1b", "a", "b"]).unwrap();
    source.set("huge", vec![0; 33 << 20]).unwrap();
    source.xadd("wide", [("a", vec![0; 33 << 20])]).unwrap();
    let taken = ["text", "timed", "was-stream", "log", "was-text"];
    let before = taken.map(|key| contents(&bus, key.as_bytes()));

    let said = copy(&[&server.url(), &url], 1);
    for key in taken {
        assert!(said.contains(&format!("'{key}' was not copied: the target has a different one")), "{said}");
    }
    assert!(said.contains("'hash\\x1b' was not copied: it is a hash"), "{said}");
    assert!(said.contains("'huge' was not copied") && said.contains("'wide' was not copied"), "{said}");
    assert!(said.contains("'held' has pending entries that were deleted from it; left out: 1"), "{said}");
    assert!(said.contains("keys copied: 2 ") && said.ends_with("keys not copied: 8\n"), "{said}");
    assert_eq!(taken.map(|key| contents(&bus, key.as_bytes())), before);

    source.del(["hash\x1b", "huge", "wide"]).unwrap();
    let said = copy(&[&server.url(), &url, "--replace"], 0);
    assert!(said.contains("keys copied: 5 ") && said.ends_with("already there: 3\n"), "{said}");
    run(&source, "XACK held g 1-1");
    assert_same(&source, &bus);
}

#[test]
fn what_the_target_evicts_and_settings_that_it_lacks_are_named() {
    let ((_a, from, source), (_b, to, target)) = (host_bus(), host_bus());
    (0..300).for_each(|n| source.set(n.to_string(), [0; 1000]).unwrap());
    run(&source, "CONFIG SET notify-keyspace-events Ex");
    run(&target, "CONFIG SET maxmemory 100kb maxmemory-policy allkeys-lru");
    let said = copy(&[&from, &to], 1);
    let missing = 300 - target.keys("*").unwrap().len();
    assert!(missing > 0 && said.ends_with(&format!("keys not copied: {missing}\n")), "{said}");
    assert!(
        said.contains("it was evicted there") && said.contains("has notify-keyspace-events xE"),
        "{said}"
    );
    run(&target, "CONFIG SET maxmemory 0 notify-keyspace-events Ex");
    assert!(copy(&[&from, &to], 0).starts_with(&format!("keys copied: {missing} ")));
}

#[test]
fn a_mistake_in_the_addresses_names_the_side() {
    let (folder, url, _bus) = host_bus();
    let path = folder.path().to_str().unwrap();
    assert!(copy(&[path, &url], 1).contains("the source: invalid address: it must look like"));
    assert!(
        copy(&[&url, &format!("{url}/b&durable=true")], 1).contains("the target: invalid address: settings")
    );
    assert!(copy(&[&url, "memory://"], 1).contains("would end with this command"));
    assert!(copy(&[&url, &url, "--url", &url], 1).contains("without --url"));
}

#[test]
fn a_store_is_not_copied_onto_itself_by_another_address() {
    let server = Server::start();
    let client = connect(&server.url());
    run(&client, "XADD jobs 1-1 a b");
    let said = copy(&[&server.url(), &format!("unix://{}", server.socket().display()), "--replace"], 1);
    assert!(said.contains("are the same store"), "{said}");
    assert_eq!((client.keys("*").unwrap().len(), client.xlen("jobs")), (1, Ok(1)));
    let missing = TempDir::new().unwrap();
    assert!(
        copy(&[&format!("local://{}", missing.path().display()), &server.url()], 1)
            .contains("there is no bus")
    );
}

#[test]
fn a_copy_that_was_killed_or_ran_out_of_memory_is_finished_by_the_next() {
    let ((_folder, url, bus), server) = (host_bus(), Server::start());
    let target = connect(&server.url());
    add_entries(&bus, "jobs", 20_000, &[b'x'; 500]);
    run(
        &bus,
        "XGROUP CREATE jobs workers 0; XREADGROUP GROUP workers one COUNT 5 STREAMS jobs >; SET key value",
    );
    target.config_set("maxmemory", "5mb").unwrap();
    assert!(copy(&[&url, &server.url()], 1).contains("stopped at 'jobs', since the target is full: OOM"));
    assert!((1..20_000).contains(&target.xlen("jobs").unwrap()));
    let (_other_folder, other_url, _) = host_bus();
    assert!(copy(&[&server.url(), &other_url], 1).contains("a copy that did not finish"));
    target.config_set("maxmemory", "0").unwrap();

    let mut events = target.subscriber().unwrap();
    target.config_set("notify-keyspace-events", "Eg").unwrap();
    events.psubscribe(["__keyevent@0__:del"]).unwrap();
    let mut child = copy_command(&[&url, &server.url()]).spawn().unwrap();
    eventually("the stream is begun again", || {
        let event = events.try_receive().unwrap();
        matches!(event, Some(nearcast::Event::Message(message)) if message.data == b"jobs")
    });
    child.kill().unwrap();
    child.wait().unwrap();
    copy(&[&url, &server.url()], 0);
    assert_same(&bus, &target);

    // An entry that a program has added to an unfinished copy is not the copy's to delete.
    run(&target, "XGROUP CREATE jobs nearcast-copy-unfinished 0; XADD jobs * by program");
    assert!(copy(&[&url, &server.url()], 1).contains("'jobs' was not copied"));
    assert_eq!(target.xlen("jobs"), Ok(20_001));
}

/// Runs `meanwhile` while a copy of the stream `jobs` is paused after its first entries.
#[cfg(unix)]
fn copy_with_a_pause(from: &str, to: &Server, meanwhile: impl FnOnce()) -> Output {
    use rustix::process::{Pid, Signal, kill_process};
    let target = connect(&to.url());
    loop {
        target.del(["jobs"]).unwrap();
        let child =
            copy_command(&[from, &to.url()]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let signal = |signal| kill_process(Pid::from_child(&child), signal).unwrap();
        target.execute(["XREAD", "BLOCK", "60000", "STREAMS", "jobs", "1-0"]).unwrap();
        signal(Signal::STOP);
        if target.xlen("jobs").unwrap() < 10_000 {
            meanwhile();
            signal(Signal::CONT);
            return child.wait_with_output().unwrap();
        }
        signal(Signal::CONT);
        child.wait_with_output().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_copy_says_when_another_has_begun_its_stream_or_the_source_has_trimmed_it() {
    let (source, server) = (Server::start(), Server::start());
    let (url, target) = (source.url(), connect(&server.url()));
    add_entries(&connect(&url), "jobs", 20_000, b"x");
    let overtaken = copy_with_a_pause(&url, &server, || {
        let begin_again = ["UNLINK jobs", "XGROUP CREATE jobs nearcast-copy-unfinished:1 0 MKSTREAM"];
        target
            .run(Request::transaction(
                begin_again.map(|command| command.split(' ').map(Vec::from).collect()).into(),
            ))
            .unwrap();
    });
    assert!(ending(overtaken, 1).contains("another copy has begun it again"));
    copy(&[&url, &server.url()], 0);
    assert_same(&connect(&url), &target);

    let trimmed = copy_with_a_pause(&url, &server, || _ = run(&connect(&url), "XTRIM jobs MAXLEN 100"));
    let missing = 20_000 - target.xlen("jobs").unwrap();
    assert!(ending(trimmed, 0).contains(&format!("while it was copied; left out: {missing}\n")));
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_data() {
    let servers = [Server::start(), Server::start()];
    let [source, target] = servers.each_ref().map(|server| connect(&server.url()));
    (0..150).for_each(|n| source.set(n.to_string(), vec![1; 1 << 20]).unwrap());
    (0..150).for_each(|_| _ = source.xadd("frames", [("frame", vec![2; 1 << 20])]).unwrap());
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -d 100000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_nearcast"), "copy"]);
    ending(limited.args(servers.each_ref().map(Server::url)).output().unwrap(), 0);
    assert_eq!((target.keys("*").unwrap().len(), target.xlen("frames")), (151, Ok(150)));
}
