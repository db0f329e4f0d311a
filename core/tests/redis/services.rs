//! Services in a cluster, and through a server's restart.

use std::thread;

use nearcast::ErrorKind;

use crate::{
    connect,
    fixture::*,
    servers::{PATIENCE, Server, eventually},
    three_shards::ThreeShards,
};

/// Making a cluster takes seconds, so the whole suite shares one.
macro_rules! on_every_bus {
    ($($test:ident),+ $(,)?) => {
        pub const TESTS: &[(&str, fn(&Bus))] = &[$((stringify!($test), $test)),+];
    };
}

macro_rules! on_buses {
    ($($embedded_only:tt)*) => {};
}

#[expect(dead_code, reason = "some of its tests are for the embedded addresses")]
#[path = "../conformance/services.rs"]
mod suite;

#[test]
fn the_suite_passes_in_a_cluster() {
    let cluster = ThreeShards::start();
    let bus = Bus::at(cluster.url(), cluster);
    for (name, test) in suite::TESTS {
        println!("{name}");
        test(&bus);
        suite::assert_nothing_is_subscribed(&bus);
    }
}

#[test]
fn a_restart_fails_what_was_under_way_and_then_everything_carries_on() {
    let mut server = Server::start();
    let client = connect(&server.url());
    let (responder, watcher) = (client.requests("job").unwrap(), client.watch_channels("*").unwrap());
    thread::scope(|scope| {
        let call = scope.spawn(|| client.request("job", "x", Some(PATIENCE)));
        let held = responder.receive(Some(PATIENCE)).unwrap().unwrap();
        server.stop();
        assert_eq!(call.join().unwrap().unwrap_err().kind(), ErrorKind::Connection);
        assert_eq!(held.reply("too late"), Ok(()));
    });
    thread::scope(|scope| {
        let change = scope.spawn(|| watcher.receive(Some(PATIENCE)));
        scope.spawn(|| {
            assert!(responder.receive(Some(PATIENCE)).unwrap_err().message().contains("may have lost"));
            responder.receive(Some(PATIENCE)).unwrap().unwrap().reply("back").unwrap();
        });
        server.restart();
        eventually("a request is answered", || {
            client.request("job", "x", Some(PATIENCE)) == Ok(b"back".into())
        });
        let _online = listen(&client, nearcast::Scope::Channel, &["ann"]);
        assert_eq!(change.join().unwrap(), Ok(Some((b"ann".into(), 1))));
    });
}
