//! Addresses that name Sentinels.

use nearcast::{Client, ErrorKind, Reply::Status, Scope::Channel};

use crate::{
    UNKNOWN_GAP, assert_fails,
    blocking::{begin, wait_until_blocked},
    connect,
    fixture::*,
    sentinels::{NAME, Sentinels, start_replica, start_sentinel},
    servers::{PATIENCE, Server, eventually, free_port},
};

#[test]
fn every_form_of_address_reaches_the_primary() {
    let primary = Server::start();
    let (sentinel, frozen) = (start_sentinel(&primary, 1, &[]), start_sentinel(&primary, 1, &[]));
    let _subscriber = listen(&connect(&primary.url()), Channel, &["c"]);
    let (port, closed) = (sentinel.port, free_port());
    let addresses = [
        format!("redis+sentinel://127.0.0.1:{port}/{NAME}"),
        format!(" Valkey+Sentinel://:{port}/{NAME}/ "),
        format!(
            "redis+sentinel://127.0.0.1:{closed}, 127.0.0.1:{} ,LOCALHOST:{port},/{NAME}/0",
            primary.port
        ),
        format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{port}/{NAME}", frozen.port),
    ];
    frozen.while_paused(|| {
        addresses
            .iter()
            .for_each(|address| assert_eq!(connect(address).publish("c", "x"), Ok(1), "{address}"));
    });
    connect(&format!("redis+sentinel://127.0.0.1:{port}/{NAME}/3")).execute(words("SET k v")).unwrap();
    assert_eq!(primary.cli(&["-n", "3", "GET", "k"]), "v");
}

#[test]
fn each_way_to_get_it_wrong_has_its_own_error() {
    let primary = Server::start();
    let sentinel = start_sentinel(&primary, 1, &[]);
    let at = |port: u16, rest: &str| format!("redis+sentinel://127.0.0.1:{port}{rest}");
    let ping = |address: &str| connect(address).ping();
    assert_fails(ping(&at(sentinel.port, "/other")), ErrorKind::Connection, "knows no primary named 'other'");
    assert_fails(ping(&at(primary.port, "/Main")), ErrorKind::Connection, "is not a Sentinel");
    let closed = free_port();
    assert_fails(
        ping(&at(closed, "/Main")),
        ErrorKind::Connection,
        &format!("cannot connect to 127.0.0.1:{closed}"),
    );
    let several = format!("redis://127.0.0.1:{},127.0.0.1:{closed}", sentinel.port);
    assert_fails(ping(&several), ErrorKind::Connection, "for Sentinels, write redis+sentinel://");
    let refused = [
        (at(sentinel.port, ""), "name the primary"),
        (at(sentinel.port, "/Main/one"), "database number"),
        (format!("redis+sentinel://:1/secret@127.0.0.1:{closed}"), "%2F"),
        (format!("{}?sentinel_password=secret", primary.url()), "needs an address like redis+sentinel://"),
    ];
    for (address, cause) in refused {
        assert_fails(Client::connect(&address), ErrorKind::Address, cause);
    }
}

#[test]
fn sentinels_and_their_primary_have_passwords_of_their_own() {
    let primary = Server::start_with(&[
        "--user", "default", "off", "--user", "app", "on", ">secret1", "+@pubsub", "&*",
    ]);
    let watcher = ["--user", "watcher", "on", ">secret3", "+sentinel|get-master-addr-by-name"];
    let sentinel = start_sentinel(&primary, 1, &[&["--requirepass", "secret2"][..], &watcher].concat());
    let with = |password: &str, query: &str| {
        connect(&format!("redis+sentinel://app:{password}@127.0.0.1:{}/{NAME}?{query}", sentinel.port))
    };
    for query in ["sentinel_password=secret2", "sentinel_username=watcher&sentinel_password=secret3"] {
        let client = with("secret1", query);
        let _subscriber = listen(&client, Channel, &[query]);
        assert_eq!(client.publish(query, "x"), Ok(1));
        assert_eq!(client.address(), format!("redis+sentinel://127.0.0.1:{}/{NAME}", sentinel.port));
    }
    for query in ["", "sentinel_password=secret1"] {
        assert_fails(with("secret1", query).ping(), ErrorKind::Authentication, "goes in sentinel_password");
    }
    assert_fails(with("secret2", "sentinel_password=secret2").ping(), ErrorKind::Authentication, "WRONGPASS");
}

#[test]
fn a_subscriber_that_the_sentinels_lock_out_tells_its_reader_once_it_needs_them() {
    let mut primary = Server::start();
    let sentinel = start_sentinel(&primary, 1, &[]);
    let address = format!("redis+sentinel://127.0.0.1:{}/{NAME}?socket_connect_timeout=60", sentinel.port);
    let mut subscriber = listen(&connect(&address), Channel, &["c"]);
    sentinel.cli(&["ACL", "SETUSER", "default", "-sentinel"]);
    primary.stop();
    assert_fails(subscriber.receive(Some(PATIENCE)), ErrorKind::Response, "NOPERM");
}

#[test]
fn a_replica_that_a_sentinel_takes_for_the_primary_is_not_used() {
    let primary = Server::start();
    let replica = start_replica(&primary, &[]);
    let sentinel =
        Server::start_sentinel(&format!("sentinel monitor {NAME} 127.0.0.1 {} 2\n", replica.port), &[]);
    let client =
        connect(&format!("redis+sentinel://127.0.0.1:{}/{NAME}?socket_connect_timeout=3", sentinel.port));
    assert_fails(client.publish("c", "x"), ErrorKind::Connection, "but it is a replica");
}

#[test]
fn a_failover_is_followed_though_the_only_sentinel_in_the_address_has_gone() {
    let mut all = Sentinels::start();
    let client = connect(&format!("redis+sentinel://127.0.0.1:{}/{NAME}", all.sentinels[0].port));
    let mut subscriber = listen(&client, Channel, &["c"]);
    let waiting = begin(&client, "BLPOP l 0");
    wait_until_blocked(&all.servers[0], 1);
    all.sentinels[0].stop();
    all.fail_over();

    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    assert_fails(waiting.wait(), ErrorKind::Connection, "lost the connection");
    let primary = &all.servers[all.primary()];
    eventually("the subscriber is on the new primary", || primary.cli(&["PUBSUB", "CHANNELS", "c"]) == "c");
    assert_eq!(
        (client.publish("c", "x"), client.execute(words("SET k v"))),
        (Ok(1), Ok(Status("OK".into())))
    );
    assert_eq!(primary.cli(&["GET", "k"]), "v");
    assert_eq!(drain(&mut subscriber).pop(), Some(message("c", "x")));

    // With no Sentinel left, the last known primary still serves.
    let port = primary.port;
    all.sentinels.iter_mut().for_each(Server::stop);
    let _later = listen(&client, Channel, &["later"]);
    assert_eq!(connect(&format!("127.0.0.1:{port}")).publish("later", "x"), Ok(1));
}
