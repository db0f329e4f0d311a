//! `CLIENT`, `CONFIG`, `INFO` and `COMMAND`, where the answers are the listener's own.

use nearcast::{Client, listener};

use crate::wire::{Served, Wire};

#[test]
fn client_list_shows_names_and_subscriptions() {
    let served = Served::start();
    let (mut reader, mut admin) = (served.connect(), served.connect());
    reader.send("HELLO 3 SETNAME reader\r\nCLIENT SETINFO LIB-NAME wire\r\nSELECT 2\r\n");
    reader.send("SUBSCRIBE a b c\r\nPSUBSCRIBE p q\r\nSSUBSCRIBE s\r\nUNSUBSCRIBE c\r\nPING\r\n");
    while reader.frame() != b"+PONG\r\n" {}
    let listed = admin.call("CLIENT LIST TYPE pubsub");
    let address = reader.socket().local_addr().unwrap().as_socket().unwrap();
    assert!(listed.contains(&format!("id=1 addr={address} ")), "{listed}");
    assert!(listed.contains(" name=reader "), "{listed}");
    let end = " flags=P db=2 sub=2 psub=2 ssub=1 multi=-1 omem=0 cmd=ping user=default resp=3 lib-name=wire lib-ver=\n\r\n";
    assert!(listed.ends_with(end), "{listed}");
    assert_eq!(admin.call("CLIENT LIST").matches("id=").count(), 2);
    assert_eq!(admin.call("CLIENT ID"), ":2\r\n");
    assert!(admin.call("CLIENT LIST ID 2 7").contains("\nid=2 "));
    assert!(admin.call("CLIENT INFO").contains(" cmd=client|info "));
}

#[test]
fn client_kill_disconnects_those_that_match_and_ends_their_subscriptions() {
    let served = Served::start();
    let (mut one, mut two, mut idle) = (served.subscriber("a"), served.subscriber("a"), served.connect());
    let mut admin = served.connect();
    assert_eq!(admin.call("CLIENT KILL TYPE pubsub"), ":2\r\n");
    assert_eq!(admin.call("PUBLISH a x"), ":0\r\n");
    assert_eq!([one.rest(), two.rest()], [b""; 2]);
    let address = idle.socket().local_addr().unwrap().as_socket().unwrap();
    assert_eq!(admin.call(&format!("CLIENT KILL {address}")), "+OK\r\n");
    assert_eq!(idle.rest(), b"");
    assert_eq!(admin.call("CLIENT KILL ID 4"), ":0\r\n");
    admin.send("CLIENT KILL ID 4 SKIPME no\r\nPING\r\n");
    assert_eq!(admin.rest(), b":1\r\n");
}

#[test]
fn sessions_with_no_port_see_only_their_own_bus() {
    let connect = |address| Wire::over(listener::connect(&Client::connect(address).unwrap()).unwrap());
    let [mut here, mut neighbour, mut elsewhere] =
        ["memory://here", "memory://here", "memory://there"].map(connect);
    assert_eq!(elsewhere.call("PING"), "+PONG\r\n");
    assert_eq!(here.call("CLIENT KILL TYPE normal"), ":1\r\n");
    assert_eq!(neighbour.rest(), b"");
    assert_eq!(elsewhere.call("PING"), "+PONG\r\n");
}

#[test]
fn the_output_limits_are_set_together_or_not_at_all() {
    let served = Served::start();
    let mut wire = served.connect();
    assert_eq!(wire.call("CONFIG SET client-output-buffer-limit 'PubSub 2MB 1k 5  normal 7 0 0'"), "+OK\r\n");
    assert!(
        wire.call("CONFIG SET client-output-buffer-limit 'normal 1 1 1 pubsub -1 1 1'").starts_with("-ERR")
    );
    assert!(wire.call("CONFIG SET client-output-buffer-limit 'normal 1 1 1' nope 1").starts_with("-ERR"));
    let expected = "\r\nnormal 7 0 0 slave 268435456 67108864 60 pubsub 2097152 1000 5\r\n";
    assert!(served.connect().call("CONFIG GET client-output-buffer-limit").ends_with(expected));
}

#[test]
fn info_gives_the_sections_that_are_asked_for() {
    let served = Served::start();
    let mut wire = served.connect();
    assert_eq!(wire.call("INFO Persistence"), "$26\r\n# Persistence\r\nloading:0\r\n\r\n");
    let port = format!("\r\ntcp_port:{}\r\n", served.listener.port().unwrap());
    assert!(wire.call("INFO").contains(&port));
}

#[test]
fn command_lists_what_can_be_run() {
    let served = Served::start();
    let mut wire = served.connect();
    let expected = "*1\r\n*10\r\n$7\r\npublish\r\n:3\r\n*0\r\n:0\r\n:0\r\n:0\r\n*0\r\n*0\r\n*0\r\n*0\r\n";
    assert_eq!(wire.call("COMMAND INFO Publish"), expected);
    let count = wire.call("COMMAND COUNT").replace(':', "*");
    assert!(wire.call("COMMAND").starts_with(&count));
    assert!(wire.call("COMMAND LIST").starts_with(&count));
    assert!(wire.call("client help").contains("\r\n+CLIENT KILL\r\n"));
}

#[test]
fn info_has_the_fields_that_tools_read() {
    let served = Served::start();
    let (_other, mut wire) = (served.subscriber("a"), served.connect());
    let info = wire.call("INFO");
    let field =
        |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).expect(name);
    assert_eq!(field("arch_bits"), usize::BITS.to_string());
    assert_eq!([field("total_connections_received"), field("total_commands_processed")], ["2", "2"]);
    assert_eq!(["uptime_in_days", "blocked_clients", "rejected_connections"].map(field), ["0"; 3]);
    assert!(field("run_id").len() == 40 && !Served::start().connect().call("INFO").contains(field("run_id")));
    assert!(
        field("used_memory").parse::<u64>().unwrap() > 1 << 20 && field("used_memory_human").ends_with('M')
    );
    assert!(["used_cpu_sys", "used_cpu_user"].map(field).iter().all(|time| time.parse::<f64>().is_ok()));
    assert!(field("os").to_lowercase().starts_with(std::env::consts::OS));
}

#[test]
fn info_counts_messages() {
    let served = Served::start();
    let (mut subscribers, mut wire) = ([(); 2].map(|()| served.subscriber("a")), served.connect());
    ["PUBLISH a 1", "SPUBLISH a 2", "MULTI", "INCR n", "PUBLISH b 3", "EXEC"]
        .iter()
        .for_each(|line| _ = wire.call(line));
    subscribers.iter_mut().for_each(|subscriber| _ = subscriber.frame());
    assert!(wire.call("INFO stats").contains("total_messages_published:3\r\ntotal_messages_delivered:2\r\n"));
}
