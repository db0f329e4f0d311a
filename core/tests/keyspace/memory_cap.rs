//! `maxmemory`, eviction and the limits.

use std::{thread, time::Duration};

use nearcast::{Client, ErrorKind, Options, Reply, Request, limits};

use crate::fixture::{Bus, Listener, run};

const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'.";
const VALUE: [u8; 10_000] = [7; 10_000];

/// A bus with room for four values.
fn capped(bus: &Bus, policy: &str) -> (Client, Listener) {
    let client = bus.announcing("Ee");
    run(&client, &format!("CONFIG SET maxmemory 45000 maxmemory-policy {policy}")).unwrap();
    let evictions = Listener::new(&client, "__keyevent@*__:evicted");
    (client, evictions)
}

#[test]
fn by_default_a_write_past_the_cap_fails_and_changes_nothing() {
    for bus in Bus::both() {
        let (client, system) = (bus.client(), rustix::fs::statvfs(bus.folder.path()).unwrap());
        let cap = if bus.address.starts_with("memory") { 0 } else { system.f_blocks * system.f_frsize / 4 };
        let defaults = [("maxmemory", &*cap.to_string()), ("maxmemory-policy", "noeviction")];
        assert_eq!(
            client.config_get("max*").unwrap(),
            defaults.map(|(name, value)| (name.into(), value.into()))
        );
        client.config_set("maxmemory", "45000").unwrap();
        ["a", "b", "c", "d"].iter().for_each(|key| client.set(key, VALUE).unwrap());
        assert_eq!(client.set("e", VALUE).unwrap_err().message(), OOM);
        assert_eq!(client.set("a", [0; 20_000]).unwrap_err().message(), OOM);
        assert_eq!((client.get("a").unwrap().unwrap(), client.get("e").unwrap()), (VALUE.to_vec(), None));
        client.set("a", VALUE).unwrap();
        client.del(["a"]).unwrap();
        client.set("e", VALUE).unwrap();
        client.pexpire("e", 1).unwrap();
        thread::sleep(Duration::from_millis(5));
        client.set("f", VALUE).unwrap();
        client.flushdb().unwrap();
        client.set("g", [0; 44_000]).unwrap();
    }
}

#[test]
fn each_policy_evicts_its_own_choice() {
    let choices = [
        ("allkeys-lru", "lasting"),
        ("allkeys-lrm", "first"),
        ("allkeys-lfu", "lasting"),
        ("volatile-lru", "popular"),
        ("volatile-lrm", "first"),
        ("volatile-lfu", "soonest"),
        ("volatile-ttl", "soonest"),
    ];
    for (policy, victim) in choices {
        for bus in Bus::both() {
            let (client, mut evictions) = capped(&bus, policy);
            client.setex("first", 2_000, VALUE).unwrap();
            client.set("lasting", VALUE).unwrap();
            client.setex("popular", 3_000, VALUE).unwrap();
            client.setex("soonest", 1_000, VALUE).unwrap();
            for key in ["popular", "popular", "popular", "soonest", "first", "first"] {
                client.get(key).unwrap();
            }
            client.set("new", VALUE).unwrap();
            assert_eq!(evictions.arrived(), [format!("__keyevent@0__:evicted {victim}")], "{policy}");
            assert_eq!((client.get(victim).unwrap(), client.keys("*").unwrap().len()), (None, 4));
        }
    }
}

#[test]
fn a_volatile_policy_spares_keys_with_no_deadline() {
    for bus in Bus::both() {
        let (client, mut evictions) = capped(&bus, "volatile-random");
        client.setex("brief", 1_000, VALUE).unwrap();
        ["a", "b", "c", "d"].iter().for_each(|key| client.set(key, VALUE).unwrap());
        assert_eq!(client.set("e", VALUE).unwrap_err().message(), OOM);
        assert_eq!(evictions.arrived(), ["__keyevent@0__:evicted brief"]);
    }
}

#[test]
fn nothing_is_evicted_for_a_value_that_cannot_fit_nor_is_the_key_being_written() {
    for bus in Bus::both() {
        let (client, mut evictions) = capped(&bus, "allkeys-lru");
        ["a", "b"].iter().for_each(|key| client.set(key, VALUE).unwrap());
        assert_eq!(client.set("c", [0; 50_000]).unwrap_err().message(), OOM);
        client.set("a", [0; 40_000]).unwrap();
        assert_eq!(evictions.arrived(), ["__keyevent@0__:evicted b"]);
    }
}

#[test]
fn a_write_that_is_refused_evicts_nothing() {
    for bus in Bus::both() {
        let (client, mut evictions) = capped(&bus, "volatile-lru");
        ["a", "b", "c"].iter().for_each(|key| client.set(key, VALUE).unwrap());
        client.setex("brief", 1_000, VALUE).unwrap();
        assert_eq!(client.set("large", [0; 20_000]).unwrap_err().message(), OOM);
        assert_eq!((client.exists(["brief"]), evictions.arrived()), (Ok(1), vec![]));
    }
}

#[test]
fn a_transaction_evicts_none_of_its_own_writes() {
    for bus in Bus::both() {
        let (client, mut evictions) = capped(&bus, "volatile-ttl");
        ["a", "b", "c", "d"].iter().for_each(|key| client.setex(key, 1_000, VALUE).unwrap());
        let commands: [&[&[u8]]; 3] =
            [&[b"SETEX", b"lock", b"500", b"me"], &[b"SET", b"e", &VALUE], &[b"GET", b"lock"]];
        let commands = commands.map(|words| words.iter().map(|word| word.to_vec()).collect());
        let Ok(Reply::Array(replies)) = client.run(Request::transaction(commands.into())) else { panic!() };
        assert_eq!((&replies[2], evictions.arrived()), (&Reply::Bulk(b"me".to_vec()), vec![]));
        client.set("next", "1").unwrap();
        assert_eq!([evictions.next(), evictions.next()], ["lock", "a"]);
    }
}

#[test]
fn keys_that_are_due_are_not_counted() {
    for bus in Bus::both() {
        let (client, other) = (bus.client(), bus.client().in_database(1));
        client.setex("lasting", 1_000, "1").unwrap();
        other.set("lasting", "1").unwrap();
        let brief = (0..100).map(|key| Request::command(["SET", &key.to_string(), "1", "PX", "20"]));
        assert!(client.pipeline(brief).iter().all(Result::is_ok));
        thread::sleep(Duration::from_millis(30));
        assert_eq!(
            [&client, &other].map(|client| run(client, "DBSIZE").unwrap()),
            [1, 1].map(Reply::Integer)
        );
    }
}

#[test]
fn a_new_policy_and_a_lower_cap_apply_to_the_keys_of_every_database() {
    for bus in Bus::both() {
        let (client, mut evictions) = capped(&bus, "allkeys-random");
        bus.client_with(Options { db: 3, ..Options::default() }).set("a", VALUE).unwrap();
        ["b", "c"].iter().for_each(|key| client.set(key, VALUE).unwrap());
        run(&client, "CONFIG SET maxmemory 15000 maxmemory-policy allkeys-lru").unwrap();
        assert_eq!(evictions.arrived(), ["__keyevent@3__:evicted a", "__keyevent@0__:evicted b"]);
    }
}

#[test]
fn the_largest_key_and_value_work_and_larger_ones_are_refused() {
    for bus in Bus::both() {
        let client = bus.announcing("K$m");
        let mut listener = Listener::new(&client, "__keyspace*");
        let (key, value) = (vec![b'k'; limits::MAX_KEY + 1], vec![b'v'; limits::MAX_PAYLOAD + 1]);
        for (refused, limit) in [(client.set(&key, ""), "32 KiB"), (client.set("key", &value), "32 MiB")] {
            let error = refused.unwrap_err();
            assert!(error.kind() == ErrorKind::TooLarge && error.message().contains(limit), "{error}");
        }
        assert_eq!(client.get(&key).unwrap(), None);
        client.set(&key[1..], &value[1..]).unwrap();
        assert!(client.get(&key[1..]).unwrap().unwrap() == value[1..]);
        assert_eq!(listener.next(), "set");
        let beyond = bus.client_with(Options { db: 16, ..Options::default() });
        assert_eq!(beyond.get("key").unwrap_err().message(), "ERR DB index is out of range");
    }
}
