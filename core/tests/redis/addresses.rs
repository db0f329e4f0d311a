//! The ways to name a server, and what happens when none is there.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use nearcast::{Client, ErrorKind, Scope::Channel};

use crate::{
    assert_fails, connect,
    fixture::*,
    servers::{Server, free_port},
};

#[test]
fn every_form_of_address_reaches_the_server() {
    let server = Server::start();
    let _subscriber = listen(&connect(&server.url()), Channel, &["c"]);
    let port = server.port;
    let addresses = [
        format!("127.0.0.1:{port}"),
        format!("127.0.0.1:{port}?mailbox_limit=1mb&client_name=a/b"),
        format!("valkey://127.0.0.1:{port}/0"),
        format!("redis://:{port}"),
        format!("redis://:secret@:{port}/0"),
        format!("redis://default@:{port}/ 1"),
        format!("redis://LocalHost:{port}, localhost:{port},"),
        format!("unix://default@{}", server.socket().display()),
        format!("unix://default:se@cret@{}", server.socket().display()),
        format!("redis://:@127.0.0.1:{port}?protocol=3&socket_keepalive=true&socket_timeout=1e9"),
        format!("unix://{}?db=1", server.socket().display()),
    ];
    for address in addresses {
        let client = connect(&address);
        assert_eq!((client.is_embedded(), client.publish("c", "x")), (false, Ok(1)), "{address}");
    }
}

#[test]
fn a_client_name_is_on_every_connection() {
    let server = Server::start();
    let client = connect(&format!("{}?client_name=billing", server.url()));
    let _subscriber = listen(&client, Channel, &["c"]);
    client.ping().unwrap();
    assert_eq!(server.cli(&["CLIENT", "LIST"]).matches("name=billing").count(), 2);
}

#[test]
fn options_that_cannot_be_honoured_are_refused() {
    let server = Server::start();
    let cases = [
        ("?ssl_check_hostname=false", "only with ssl_cert_reqs=none"),
        ("?pasword=secret", "no option \"pasword\""),
        ("?socket_timeout=-1", "number of seconds"),
        ("?ssl_cert_reqs=maybe", "required or none"),
        ("?secret@elsewhere", "%3F"),
        ("?secret=x@elsewhere", "%3F"),
        ("/secret@elsewhere", "%2F"),
        (",redis://127.0.0.1:1", "scheme only once"),
        (",127.0.0.1:secret", "port"),
        ("?password=my&secret", "%26"),
        ("#insecure", "%23"),
    ];
    for (suffix, cause) in cases {
        assert_fails(Client::connect(&format!("{}{suffix}", server.url())), ErrorKind::Address, cause);
    }
    let socket = server.socket();
    assert_fails(
        Client::connect(&format!("unix://{}?ssl_cert_reqs=none", socket.display())),
        ErrorKind::Address,
        "TLS",
    );
    assert_fails(Client::connect("unix://relative/socket"), ErrorKind::Address, "unix:///path");
}

#[test]
fn with_no_server_on_loopback_the_error_says_that_none_is_needed() {
    let folder = tempfile::tempdir().unwrap();
    for address in [
        format!("redis://:secret@127.0.0.1:{}", free_port()),
        format!("unix://{}/none", folder.path().display()),
    ] {
        let client = connect(&address);
        let subscriber = client.subscriber().unwrap();
        assert_fails(client.publish("c", "x"), ErrorKind::Connection, "needs no server");
        assert_fails(subscriber.subscribe(["c"]), ErrorKind::Connection, "needs no server");
        assert!(!subscriber.is_subscribed());
    }
}

#[test]
fn a_port_that_never_answers_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = connect(&format!("redis://{}?socket_connect_timeout=0.1", listener.local_addr().unwrap()));
    assert_fails(client.ping(), ErrorKind::Timeout, "did not answer in time");
}

#[test]
fn a_port_that_speaks_another_protocol_is_named_as_such() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = connect(&format!("redis://{}", listener.local_addr().unwrap()));
    thread::spawn(move || {
        let (mut connection, _) = listener.accept().unwrap();
        connection.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        connection.read_to_end(&mut Vec::new())
    });
    assert_fails(client.ping(), ErrorKind::Connection, "does not speak Redis's protocol");
}

#[test]
fn a_server_with_no_room_says_so() {
    let server = Server::start_with(&["--maxclients", "1"]);
    let client = connect(&server.url());
    let _subscriber = listen(&client, Channel, &["c"]);
    assert_fails(client.ping(), ErrorKind::Connection, "max number of clients");
}
