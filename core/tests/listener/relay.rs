//! A listener whose own bus is a Redis server.

use nearcast::{
    Client, ErrorKind,
    listener::{Config, Listener},
};

use crate::{
    servers::{Server, free_port},
    wire::{Wire, array, message},
};

fn relay(redis: &Server) -> (Listener, [Wire; 2]) {
    let client = Client::connect(&redis.url()).unwrap();
    let listener = Listener::start(&client, Config { port: 0, ..Config::default() }).unwrap();
    let wires = [(); 2].map(|()| Wire::to_port(listener.port().unwrap()));
    (listener, wires)
}

#[test]
fn a_pipeline_keeps_its_order_through_a_server() {
    let redis = Server::start();
    let (_listener, [mut subscriber, mut publisher]) = relay(&redis);
    subscriber.call("SUBSCRIBE a");
    let publishes: String = (0..3000).map(|number| format!("PUBLISH a {number}\r\n")).collect();
    publisher
        .send(publishes + "PING\r\nSELECT 3\r\nMULTI\r\nSET k v\r\nPUBLISH b x\r\nEXEC\r\nSAVE\r\nQUIT\r\n");
    let end = "+PONG\r\n+OK\r\n+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n:0\r\n-ERR unknown command 'SAVE'\r\n+OK\r\n";
    assert_eq!(publisher.rest_as_text(), ":1\r\n".repeat(3000) + end);
    (0..3000).for_each(|number| assert_eq!(subscriber.frame(), message("a", number.to_string())));
    assert_eq!(subscriber.call("UNSUBSCRIBE"), "*3\r\n$11\r\nunsubscribe\r\n$1\r\na\r\n:0\r\n");
    assert_eq!(subscriber.call("CONFIG GET save").into_bytes(), array(&["save", ""]));
    assert_eq!(redis.cli(&["-n", "3", "get", "k"]), "v");
}

#[test]
fn a_restart_of_the_server_disconnects_subscribers() {
    let mut redis = Server::start();
    let (_listener, [mut subscriber, mut other]) = relay(&redis);
    subscriber.call("SUBSCRIBE a");
    redis.restart();
    assert_eq!(subscriber.rest(), b"");
    assert_eq!(other.call("PING"), "+PONG\r\n");
}

#[test]
fn a_listener_refuses_to_be_its_own_server() {
    let port = free_port();
    let client = Client::connect(&format!("redis://localhost:{port}/0")).unwrap();
    let error = Listener::start(&client, Config { port, ..Config::default() }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument, "{error}");
}
