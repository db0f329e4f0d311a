//! The key commands as Rust methods.

use std::time::Duration;

use nearcast::{Client, Lifetime, Reply, SetOptions};

use crate::{
    fixture::{Bus, EXPIRED, Listener, run},
    servers::Server,
};

#[test]
fn methods_convert_their_arguments_and_replies() {
    let ([memory, local], server) = (Bus::both(), Server::start());
    for client in [memory.client(), local.client(), Client::connect(&server.url()).unwrap()] {
        client.config_set("notify-keyspace-events", "Ex").unwrap();
        assert_eq!(client.config_get("notify-*").unwrap(), [("notify-keyspace-events".into(), "xE".into())]);
        let mut listener = Listener::new(&client, EXPIRED);
        let briefly = SetOptions { lifetime: Lifetime::For(Duration::from_micros(200_500)), if_exists: None };
        client.set_with("brief", "1", briefly).unwrap();
        assert_eq!(listener.next(), "brief");

        let counts = [client.incr("n"), client.incrby("n", 10), client.decr("n"), client.decrby("n", 15)];
        assert_eq!(counts.map(Result::unwrap), [1, 11, 10, -5]);
        assert_eq!([client.ttl("n"), client.pttl("missing")].map(Result::unwrap), [-1, -2]);
        let changes = [
            client.expire("n", 1_000),
            client.persist("n"),
            client.persist("n"),
            client.pexpire("missing", 1),
        ];
        assert_eq!(changes.map(Result::unwrap), [true, true, false, false]);

        let if_new =
            SetOptions { lifetime: Lifetime::For(Duration::from_secs(1_000)), if_exists: Some(false) };
        assert_eq!(
            [client.set_with("lock", "a", if_new), client.set_with("lock", "b", if_new)],
            [Ok(true), Ok(false)]
        );
        let in_place = SetOptions { lifetime: Lifetime::Unchanged, if_exists: Some(true) };
        assert_eq!(client.set_get("lock", b"\xff", in_place).unwrap().unwrap(), b"a");
        assert_eq!(client.get("lock").unwrap().unwrap(), b"\xff");
        assert!((900..=1_000).contains(&client.ttl("lock").unwrap()));
        assert!((900_000..=1_000_000).contains(&client.pttl("lock").unwrap()));

        assert_eq!(client.keys("l*").unwrap(), [b"lock"]);
        assert_eq!(
            [client.exists(["n", "n", "missing"]), client.del(["n", "n"])].map(Result::unwrap),
            [2, 1]
        );
    }
}

#[test]
fn the_help_that_errors_point_to_lists_the_subcommands() {
    for (command, usage) in [("PUBSUB HELP", "NUMPAT"), ("config help", "GET <pattern> [<pattern> ...]")] {
        let Ok(Reply::Array(lines)) = run(&Bus::local().client(), command) else { panic!("no list") };
        assert!(lines.contains(&Reply::Status(usage.to_owned())), "{lines:?}");
    }
}
