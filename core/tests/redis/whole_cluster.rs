//! Commands, queries and key events that span a cluster's nodes.

use std::collections::BTreeSet;

use nearcast::{
    Client, ErrorKind, Event,
    Reply::{self, Array, Bulk, Integer, Nil},
    Request,
    Scope::{Channel, Pattern, Shard},
    Subscriber,
};

use crate::{
    UNKNOWN_GAP, assert_fails, connect,
    fixture::*,
    scripted::{ScriptedServer, all_slots, greeting, strings},
    servers::{PATIENCE, eventually},
    three_shards::{CHANNELS, ThreeShards, order},
};

fn keys() -> BTreeSet<Vec<u8>> {
    (0..30).map(|number| format!("key{number}").into_bytes()).collect()
}

fn set_all(client: &Client, options: &str) {
    keys()
        .into_iter()
        .for_each(|key| _ = client.execute([words("SET"), vec![key], words(options)].concat()).unwrap());
}

fn items(reply: Reply) -> Vec<Reply> {
    if let Array(items) = reply { items } else { panic!("{reply:?} is not a list") }
}

fn bytes(reply: Reply) -> Vec<u8> {
    if let Bulk(bytes) = reply { bytes } else { panic!("{reply:?} is not a string") }
}

fn sorted(reply: nearcast::Result<Reply>) -> Vec<Vec<u8>> {
    let mut names: Vec<_> = items(reply.unwrap()).into_iter().map(bytes).collect();
    names.sort();
    names
}

#[test]
fn a_cluster_is_one_bus() {
    let cluster = ThreeShards::start();
    key_commands_cover_every_shard(&cluster);
    a_scan_covers_every_shard(&cluster);
    queries_count_the_subscribers_of_every_node(&cluster);
    scripts_and_settings_reach_every_node(&cluster);
    commands_about_one_node_go_to_the_one_in_the_address(&cluster);
    keys_are_found_without_a_redirect(&cluster);
    a_user_who_may_not_list_the_nodes_gets_no_partial_answer(&cluster);
    every_command_that_the_server_calls_cluster_wide_is_accounted_for(&cluster);
    key_events_come_from_every_shard_and_publishes_only_once(&cluster);
}

fn key_commands_cover_every_shard(cluster: &ThreeShards) {
    let client = connect(&cluster.replicas[0].url());
    // The very first commands, before the client knows that this is a cluster.
    let first = keys().into_iter().map(|key| Request::command([&b"SET"[..], &key, b"v"]));
    assert_eq!(client.pipeline(first.chain([Request::command(["DBSIZE"])])).pop(), Some(Ok(Integer(30))));
    assert_eq!(sorted(client.execute(words("keys key*"))), Vec::from_iter(keys()));
    let mut drawn = BTreeSet::new();
    eventually("every key has been drawn", || {
        drawn.insert(bytes(client.execute(["RANDOMKEY"]).unwrap()));
        drawn == keys()
    });
    assert_eq!(client.execute(words("EXISTS key1 key2 key3 key4 key1 absent")), Ok(Integer(5)));
    assert_eq!(client.execute(words("DEL key1 key2 key3 key4 absent")), Ok(Integer(4)));
    let transaction = Request::transaction(vec![words("SET key1 v"), words("FLUSHDB")]);
    assert_fails(client.run(transaction), ErrorKind::Response, "'flushdb' spans a cluster's nodes");
    client.execute(["FLUSHDB"]).unwrap();
    assert_eq!(cluster.primaries.each_ref().map(|node| node.cli(&["DBSIZE"])), ["0"; 3]);
    assert_eq!(client.execute(["RANDOMKEY"]), Ok(Nil));
}

fn a_scan_covers_every_shard(cluster: &ThreeShards) {
    let clients = [&cluster.primaries[0], &cluster.primaries[2]].map(|node| connect(&node.url()));
    set_all(&clients[0], "v");
    let (mut cursor, mut found) = (b"0".to_vec(), BTreeSet::new());
    // A cursor is good in any client.
    for client in clients.iter().cycle() {
        let [next, page] =
            items(client.execute([&b"SCAN"[..], &cursor, b"COUNT", b"2"]).unwrap()).try_into().unwrap();
        found.extend(items(page).into_iter().map(bytes));
        cursor = bytes(next);
        if cursor == b"0" {
            break;
        }
    }
    assert_eq!(found, keys());
    assert_fails(clients[0].execute(words("SCAN nonsense")), ErrorKind::Response, "invalid cursor");
    clients[0].execute(["FLUSHALL"]).unwrap();
}

#[test]
fn a_scan_carries_a_nodes_cursor_of_64_bits() {
    let page = |cursor: &str, key| format!("*2\r\n${}\r\n{cursor}\r\n{}", cursor.len(), strings(&[key]));
    let server = ScriptedServer::start(move |command, port| match command {
        "HELLO 2" => greeting("cluster"),
        "CLUSTER SLOTS" => all_slots(port),
        "SCAN 0" => page("18446744073709551615", "first"),
        "SCAN 18446744073709551615" => page("0", "last"),
        _ => "-ERR unknown command\r\n".into(),
    });
    let client = connect(&server.url());
    let [cursor, keys] = items(client.execute(words("SCAN 0")).unwrap()).try_into().unwrap();
    assert_eq!(keys, Array(vec![bulk("first")]));
    let last_page = Array(vec![bulk("0"), Array(vec![bulk("last")])]);
    assert_eq!(client.execute([&b"SCAN"[..], &bytes(cursor)]), Ok(last_page));
}

#[test]
fn a_slot_that_moves_hides_no_shard() {
    const IN_SLOT_0: &str = "06S";
    let cluster = ThreeShards::start();
    let client = connect(&cluster.url());
    set_all(&client, "v");
    let mut found = BTreeSet::new();
    let mut scan = |cursor: &[u8]| {
        let [next, page] =
            items(client.execute([&b"SCAN"[..], cursor, b"COUNT", b"1000"]).unwrap()).try_into().unwrap();
        found.extend(items(page).into_iter().map(bytes));
        bytes(next)
    };
    let mut cursor = scan(b"0");
    cluster.begin_move(IN_SLOT_0, 0, 2)();
    assert_eq!(client.get(IN_SLOT_0), Ok(None));
    assert_eq!(sorted(client.execute(words("KEYS *"))), Vec::from_iter(keys()));
    // The shard that was last is now first.
    let last_shard = keys()
        .into_iter()
        .filter(|key| cluster.primaries[2].cli(&["EXISTS", str::from_utf8(key).unwrap()]) == "1");
    let last_shard = Vec::from_iter(last_shard);
    eventually("the client has the new layout", || {
        sorted(client.execute(words("SCAN 0 COUNT 1000")).map(|reply| items(reply).remove(1))) == last_shard
    });
    while cursor != b"0" {
        cursor = scan(&cursor);
    }
    assert_eq!(found, keys());
}

fn queries_count_the_subscribers_of_every_node(cluster: &ThreeShards) {
    let client = connect(&cluster.url());
    let on_each = cluster
        .primaries
        .iter()
        .zip(CHANNELS)
        .map(|(node, own)| listen(&connect(&node.url()), Channel, &["all", own]));
    let _subscribers: Vec<_> = on_each.chain([listen(&client, Shard, &CHANNELS)]).collect();
    let _stock = cluster.replicas[1].subscribe("all");
    assert_eq!(client.wait_for_subscribers("all", 4, Some(PATIENCE)), Ok(4));
    assert_eq!(
        client.execute(words("PUBSUB NUMSUB all a none")),
        Ok(Array(vec![bulk("all"), Integer(4), bulk("a"), Integer(1), bulk("none"), Integer(0)]))
    );
    assert_eq!(sorted(client.execute(words("PUBSUB CHANNELS"))), words("a all b c"));
    assert_eq!(sorted(client.execute(words("PUBSUB SHARDCHANNELS"))), words("a b c"));
    assert_eq!(
        client.execute(words("PUBSUB SHARDNUMSUB a b")),
        Ok(Array(vec![bulk("a"), Integer(1), bulk("b"), Integer(1)]))
    );
    let _elsewhere = listen(&connect(&cluster.primaries[2].url()), Pattern, &["x*"]);
    assert_eq!(client.execute(words("PUBSUB NUMPAT")), Ok(Integer(1)));
}

fn scripts_and_settings_reach_every_node(cluster: &ThreeShards) {
    let client = connect(&cluster.url());
    let hash = bytes(client.execute(["SCRIPT", "LOAD", "return KEYS[1]"]).unwrap());
    for key in CHANNELS {
        assert_eq!(client.execute([&b"EVALSHA"[..], &hash, b"1", key.as_bytes()]), Ok(bulk(key)));
    }
    order(&cluster.primaries[2], &["SCRIPT", "FLUSH"]);
    assert_eq!(client.execute([&b"SCRIPT"[..], b"EXISTS", &hash]), Ok(Array(vec![Integer(0)])));
    client.execute(words("CONFIG SET notify-keyspace-events Ex")).unwrap();
    cluster
        .nodes()
        .for_each(|node| assert!(node.cli(&["CONFIG", "GET", "notify-keyspace-events"]).ends_with("xE")));
}

fn commands_about_one_node_go_to_the_one_in_the_address(cluster: &ThreeShards) {
    for node in [&cluster.primaries[1], &cluster.replicas[2]] {
        assert_eq!(
            connect(&node.url()).execute(words("CLUSTER MYID")),
            Ok(bulk(node.cli(&["CLUSTER", "MYID"])))
        );
    }
}

fn keys_are_found_without_a_redirect(cluster: &ThreeShards) {
    let client = connect(&cluster.url());
    let redirects = || cluster.nodes().map(|node| node.statistic("errorstat_MOVED:count=")).sum::<u64>();
    let before = redirects();
    let commands = "XGROUP CREATE a g $ MKSTREAM,XREADGROUP GROUP g c NOACK COUNT 1 STREAMS a >,XINFO STREAM a,\
                    MEMORY USAGE a,EVAL return 1 a,LMPOP 1 {a}.l LEFT,BITOP NOT {a}.x {a}.y,DEL a";
    commands.split(',').for_each(|command| _ = client.execute(words(command)).unwrap());
    assert_eq!(redirects(), before);
}

fn a_user_who_may_not_list_the_nodes_gets_no_partial_answer(cluster: &ThreeShards) {
    connect(&cluster.url()).execute(words("ACL SETUSER blind on nopass +@all -cluster ~* &*")).unwrap();
    let client = connect(&format!("{}?username=blind", cluster.url()));
    for command in ["KEYS *", "DBSIZE", "SCAN 0", "FLUSHDB"] {
        assert_fails(
            client.execute(words(command)),
            ErrorKind::Response,
            "'cluster|slots' command, which a command that spans",
        );
    }
    let _far = listen(&connect(&cluster.primaries[2].url()), Channel, &["far"]);
    assert_eq!(client.numsub("far"), Ok(1));
}

/// Servers mark the commands that a cluster's client has to send to more than one node.
fn every_command_that_the_server_calls_cluster_wide_is_accounted_for(cluster: &ThreeShards) {
    const ABOUT_ONE_NODE: [&str; 11] = [
        "info",
        "ping",
        "latency|",
        "slowlog|",
        "commandlog|",
        "memory|",
        "client|",
        "cluster|",
        "function|stats",
        "hotkeys",
        "module|",
    ];
    const REFUSED: [&str; 8] = ["wait", "waitaof", "mget", "mset", "msetnx", "msetex", "watch", "unwatch"];
    const COVERED: &str = "dbsize keys randomkey scan clusterscan flushall flushdb del unlink exists touch config|set config|rewrite \
        config|resetstat acl|setuser acl|deluser acl|save script|load script|flush script|exists script|kill \
        function|load function|delete function|flush function|restore function|kill";
    let mut commands = items(connect(&cluster.url()).execute(["COMMAND"]).unwrap());
    let (mut wide, mut unknown) = (0, Vec::new());
    while let Some(command) = commands.pop() {
        let fields = items(command);
        commands.extend(items(fields[9].clone()));
        let name = String::from_utf8(bytes(fields[0].clone())).unwrap();
        if format!("{:?}", items(fields[7].clone()).into_iter().map(text).collect::<Vec<_>>())
            .contains("request_policy")
        {
            wide += 1;
            let is_known = COVERED.split(' ').chain(REFUSED).any(|known| known == name)
                || ABOUT_ONE_NODE.iter().any(|start| name.starts_with(start));
            unknown.extend((!is_known).then_some(name));
        }
    }
    assert!(wide > 30 && unknown.is_empty(), "of {wide}: {unknown:?}");
}

fn text(reply: Reply) -> String {
    if let Reply::Status(text) = reply { text } else { String::from_utf8(bytes(reply)).unwrap() }
}

fn expiries(subscriber: &mut Subscriber) -> BTreeSet<Vec<u8>> {
    let events = std::iter::repeat_with(|| next(subscriber)).filter(|event| *event != UNKNOWN_GAP);
    events.take(30).map(payload).collect()
}

fn key_events_come_from_every_shard_and_publishes_only_once(cluster: &ThreeShards) {
    let (client, blind) =
        (connect(&cluster.url()), connect(&format!("{}?username=blind", cluster.primaries[1].url())));
    const EXPIRED: &str = "__keyevent@0__:expired";
    let first_use = connect(&format!("{}?client_name=new&health_check_interval=2", cluster.url()));
    let mut subscribers = [
        listen(&first_use, Channel, &[EXPIRED]),
        listen(&client, Pattern, &["__key*__:*"]),
        listen(&blind, Channel, &[EXPIRED]),
        listen(&client, Pattern, &["*"]),
    ];
    set_all(&client, "v PX 1");
    subscribers.iter_mut().for_each(|subscriber| assert_eq!(expiries(subscriber), keys()));
    // Each node has passed the first publish on by the time that its own key expires.
    client.publish("news", "once").unwrap();
    set_all(&client, "v PX 200");
    let events: Vec<_> = (0..31).map(|_| next(&mut subscribers[3])).collect();
    assert_eq!(events.iter().filter(|&event| *event == pmessage("*", "news", "once")).count(), 1);
    assert_eq!(drain(&mut subscribers[3]), []);

    let [mut subscriber, others @ ..] = subscribers;
    assert_eq!(expiries(&mut subscriber), keys());
    drop(others);
    cluster.promote(&cluster.replicas[2]);
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    eventually("it hears the new primary", || cluster.replicas[2].cli(&["PUBSUB", "CHANNELS"]) == EXPIRED);
    set_all(&client, "v PX 1");
    assert_eq!(expiries(&mut subscriber), keys());

    subscriber.unsubscribe(ALL).unwrap();
    assert!(drain(&mut subscriber).iter().all(|event| !matches!(event, Event::Message(_))));
    eventually("no node has the subscription", || client.numsub(EXPIRED) == Ok(0));
}
