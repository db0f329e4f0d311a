//! Starting and stopping.

use nearcast::{
    Client,
    listener::{self, Config, Listener},
};

use crate::{
    servers::eventually,
    wire::{Served, Wire, message},
};

#[test]
fn dropping_a_listener_closes_its_connections_and_frees_its_port() {
    let served = Served::start();
    let (mut wire, port) = (served.subscriber("a"), served.listener.port().unwrap());
    drop(served.listener);
    assert_eq!(served.client.publish("a", "x"), Ok(0));
    assert_eq!(wire.rest(), b"");
    // A child that another test is starting may hold the socket for a moment.
    eventually("the port is free", || {
        Listener::start(&served.client, Config { port, ..Config::default() }).is_ok()
    });
}

#[test]
fn a_session_with_no_port_is_on_the_bus_until_it_is_closed() {
    let client = Client::connect("memory://portless").unwrap();
    let mut wire = Wire::over(listener::connect(&client).unwrap());
    assert_eq!(wire.call("SUBSCRIBE a"), "*3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n");
    assert_eq!(client.publish("a", "x"), Ok(1));
    assert_eq!(wire.frame(), message("a", "x"));
    drop(wire);
    eventually("the subscription has ended", || client.numsub("a") == Ok(0));
}
