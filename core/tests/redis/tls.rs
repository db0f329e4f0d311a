//! Certificates that are met in practice, and replies of every length.

use std::{env, fs, process::Command};

use nearcast::{
    AsyncClient, Client, ErrorKind, Pem,
    Scope::{Channel, Shard},
    ServerOptions,
};

use crate::{
    UNKNOWN_GAP, assert_fails,
    blocking::begin,
    certificates::Certificates,
    connect, connect_with,
    fixture::*,
    sentinels::NAME,
    servers::{PATIENCE, Server},
    three_shards::{CHANNELS, ThreeShards},
};

const ANONYMOUS: &str = "--tls-auth-clients no";
const BY_CA: &str = "-CA ca.crt -CAkey ca.key";

fn url(host: &str, server: &Server, query: &str) -> String {
    format!("rediss://{host}:{}?{query}", server.setting("--tls-port"))
}

fn trusting(files: &Certificates, file: &str) -> String {
    format!("ssl_ca_certs={}", files.path(&format!("{file}.crt")))
}

fn ping(host: &str, server: &Server, query: &str) -> nearcast::Result<()> {
    Client::connect(&url(host, server, query))?.ping()
}

/// Every short length, a fine comb through the first TLS records, and each side of every doubling up to 1 MiB.
fn lengths() -> impl Iterator<Item = usize> {
    let edges = (10..=20).flat_map(|power| (1 << power) - 16..=(1 << power) + 2);
    (1..200)
        .chain((200..70_000).step_by(251))
        .chain(edges.filter(|length| *length < 40_000 || length % 8 == 0))
}

#[tokio::test]
async fn replies_and_messages_of_any_length_arrive_blocking_or_not() {
    let files = Certificates::new();
    files.issue("server", "IP:127.0.0.1");
    let server = files.serve("server", ANONYMOUS);
    // No heartbeat comes to the rescue of a reply that is stuck.
    let address = url(
        "127.0.0.1",
        &server,
        &format!("{}&health_check_interval=3600&socket_timeout=60", trusting(&files, "ca")),
    );
    let (client, twin) = (connect(&address), AsyncClient::connect(&address).await.unwrap());
    let mut subscriber = listen(&client, Channel, &["c"]);
    let mut stream = twin.subscriber().await.unwrap();
    stream.subscribe(["c"]).await.unwrap();
    stream.receive().await.unwrap().unwrap();
    for length in lengths() {
        let data = vec![length as u8; length];
        // The buffers of a new connection are the smallest.
        let fresh = (length % 8 == 0).then(|| connect(&format!("{address}&client_name=n{length}")));
        assert!(
            fresh.as_ref().unwrap_or(&client).execute([&b"ECHO"[..], &data]) == Ok(bulk(&data)),
            "{length}"
        );
        assert!(twin.execute([&b"ECHO"[..], &data]).await == Ok(bulk(&data)), "{length}");
        assert_eq!(client.publish("c", &data), Ok(2));
        assert!(payload(next(&mut subscriber)) == data, "{length}");
        assert!(payload(stream.receive().await.unwrap().unwrap()) == data, "{length}");
        client.execute([&b"RPUSH"[..], b"l", &data]).unwrap();
        assert!(begin(&client, "BLMOVE l m LEFT LEFT 0").wait() == Ok(bulk(&data)), "{length}");
    }
}

#[test]
fn a_certificate_that_the_user_names_is_trusted_for_its_own_names_while_it_lasts() {
    let files = Certificates::new();
    files.self_signed("named", "other", "-addext subjectAltName=DNS:localhost");
    files.self_signed("plain", "localhost", "");
    files.first_version("first", "localhost", "");
    files.self_signed("signed", "leaf", &format!("{BY_CA} -addext subjectAltName=DNS:localhost"));
    for file in ["named", "plain", "first", "signed"] {
        let server = files.serve(file, ANONYMOUS);
        assert_eq!(ping("localhost", &server, &trusting(&files, file)), Ok(()), "{file}");
        assert_fails(
            ping("127.0.0.1", &server, &trusting(&files, file)),
            ErrorKind::Connection,
            "certificate",
        );
        // The same subject with another key.
        files.self_signed("twin", "localhost", "");
        assert_fails(
            ping("localhost", &server, &trusting(&files, "twin")),
            ErrorKind::Connection,
            "certificate",
        );
    }
    files.expired("expired", "localhost");
    files.self_signed("client", "localhost", "-addext extendedKeyUsage=clientAuth");
    for (file, cause) in [("expired", "Expired"), ("client", "InvalidPurpose")] {
        let server = files.serve(file, ANONYMOUS);
        assert_fails(ping("localhost", &server, &trusting(&files, file)), ErrorKind::Connection, cause);
    }
}

#[test]
fn version_one_serves_as_a_clients_certificate_and_as_an_unverified_servers() {
    let files = Certificates::new();
    files.first_version("first", "localhost", BY_CA);
    let identity =
        format!("ssl_certfile={}&ssl_keyfile={}", files.path("first.crt"), files.path("first.key"));
    for version in ["TLSv1.2", "TLSv1.3"] {
        let server = files.serve("first", &format!("--tls-protocols {version}"));
        assert_eq!(
            ping("localhost", &server, &format!("{identity}&ssl_cert_reqs=none")),
            Ok(()),
            "{version}"
        );
    }
}

#[test]
fn what_stays_refused_says_what_to_do() {
    let files = Certificates::new();
    files.first_version("first", "localhost", BY_CA);
    files.self_signed("nameless", "localhost", &format!("{BY_CA} -addext basicConstraints=CA:FALSE"));
    files.self_signed("marked", "leaf", &format!("{BY_CA} -addext subjectAltName=DNS:localhost"));
    files.self_signed("own", "localhost", "");
    files.issue("elsewhere", "DNS:cache.invalid");
    let cases = [
        ("first", "no subject alternative name: issue it again with one for localhost"),
        ("nameless", "no subject alternative name"),
        ("marked", "issue it again with CA:FALSE"),
        ("own", "self-signed: to trust it, name it in ssl_ca_certs"),
        ("elsewhere", "give one in ssl_server_name"),
    ];
    for (file, advice) in cases {
        assert_fails(
            ping("localhost", &files.serve(file, ANONYMOUS), &trusting(&files, "ca")),
            ErrorKind::Connection,
            advice,
        );
    }
}

#[test]
fn a_server_name_takes_the_place_of_the_host() {
    let files = Certificates::new();
    files.issue("server", "DNS:cache.invalid,IP:127.0.0.1");
    let server = files.serve("server", ANONYMOUS);
    let as_named =
        |name| ping("127.0.0.1", &server, &format!("{}&ssl_server_name={name}", trusting(&files, "ca")));
    assert_eq!(as_named("Cache.Invalid"), Ok(()));
    assert_fails(as_named("other.invalid"), ErrorKind::Connection, "not valid for name");
    assert_fails(as_named("not+a+name"), ErrorKind::Argument, "not a host name");
}

#[test]
fn the_systems_roots_may_be_missing_and_may_be_added_to() {
    let files = Certificates::new();
    files.issue("server", "IP:127.0.0.1");
    let server = files.serve("server", ANONYMOUS);
    let address = url("127.0.0.1", &server, "");
    let extra_roots = Some(Pem::File(files.path("ca.crt").into()));
    assert_eq!(
        connect_with(&address, ServerOptions { extra_roots, ..ServerOptions::default() }).unwrap().ping(),
        Ok(())
    );

    let publish = |roots: &str| {
        let mut program = Command::new(env!("CARGO_BIN_EXE_nearcast"));
        program
            .args(["publish", "c", "x"])
            .env("NEARCAST_URL", &address)
            .env("SSL_CERT_FILE", roots)
            .env_remove("SSL_CERT_DIR");
        let output = program.output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    assert_eq!(publish(&files.path("ca.crt")), (true, String::new()));
    let (has_succeeded, error) = publish(&files.path("absent"));
    assert!(!has_succeeded && error.contains("no root certificates: install them"), "{error}");
}

#[test]
fn files_that_were_replaced_are_read_again_and_files_that_are_gone_are_not_missed() {
    let (files, renewed) = (Certificates::new(), Certificates::new());
    for all in [&files, &renewed] {
        all.issue("both", "IP:127.0.0.1");
    }
    let mut server = files.serve("both", "");
    let query = format!(
        "{}&ssl_certfile={}&ssl_keyfile={}",
        trusting(&files, "ca"),
        files.path("both.crt"),
        files.path("both.key")
    );
    let client = connect(&url("127.0.0.1", &server, &query));
    let mut subscriber = listen(&client, Channel, &["c"]);
    let names = ["ca.crt", "both.crt", "both.key"];
    names.iter().for_each(|name| files.copy(&renewed, name));
    server.restart();
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
    assert_eq!(connect(&url("127.0.0.1", &server, &query)).publish("c", "x"), Ok(1));

    names.iter().for_each(|name| fs::remove_file(files.path(name)).unwrap());
    let _later = listen(&client, Channel, &["c"]);
}

#[test]
fn a_subscriber_that_a_certificate_keeps_out_tells_its_reader() {
    let (files, servers_own, renewed) = (Certificates::new(), Certificates::new(), Certificates::new());
    for all in [&files, &renewed] {
        all.issue("both", "IP:127.0.0.1");
    }
    let names = ["ca.crt", "both.crt", "both.key"];
    names.iter().for_each(|name| servers_own.copy(&files, name));
    let mut server = servers_own.serve("both", ANONYMOUS);
    let mut subscriber =
        listen(&connect(&url("127.0.0.1", &server, &trusting(&files, "ca"))), Channel, &["c"]);
    names.iter().for_each(|name| servers_own.copy(&renewed, name));
    server.restart();
    assert_fails(subscriber.receive(Some(PATIENCE)), ErrorKind::Connection, "invalid peer certificate");
    files.copy(&renewed, "ca.crt");
    assert_eq!(next(&mut subscriber), UNKNOWN_GAP);
}

#[test]
fn nodes_that_announce_ip_addresses_may_show_a_certificate_for_the_host_in_the_address() {
    let files = Certificates::new();
    files.issue("node", "DNS:localhost");
    let cluster = ThreeShards::start_with(
        &files.settings("node", &format!("{ANONYMOUS} --tls-cluster yes --tls-replication yes")),
    );
    let client = connect(&url("localhost", &cluster.primaries[0], &trusting(&files, "ca")));
    let mut subscriber = listen(&client, Shard, &CHANNELS);
    for channel in CHANNELS {
        assert_eq!(client.spublish(channel, "x"), Ok(1));
        assert_eq!(next(&mut subscriber), smessage(channel, "x"));
    }
    assert_fails(
        ping("127.0.0.1", &cluster.primaries[0], &trusting(&files, "ca")),
        ErrorKind::Connection,
        "not valid for name",
    );
}

#[test]
fn sentinels_may_have_tls_or_leave_it_to_their_primary() {
    let files = Certificates::new();
    files.issue("node", "DNS:localhost");
    let primary = files.serve("node", ANONYMOUS);
    let settings = files.settings("node", &format!("{ANONYMOUS} --tls-replication yes"));
    let sentinel = Server::start_sentinel(
        &format!("sentinel monitor {NAME} 127.0.0.1 {} 2\n", primary.setting("--tls-port")),
        &settings.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let _subscriber = listen(&connect(&primary.url()), Channel, &["c"]);
    for (scheme, port) in [("rediss", sentinel.setting("--tls-port")), ("redis", &sentinel.port.to_string())]
    {
        let address = format!("{scheme}+sentinel://localhost:{port}/{NAME}?{}", trusting(&files, "ca"));
        assert_eq!(connect(&address).publish("c", "x"), Ok(1), "{scheme}");
    }
}
