//! Addresses as people type them, and bad ones.

use nearcast::{Client, ErrorKind, Options, Scope::Channel};

use crate::fixture::*;

on_every_bus!(
    spellings_of_an_address_meet_on_one_bus,
    a_limit_of_zero_is_refused,
    every_setting_can_stand_in_the_query_and_wins,
    a_bad_setting_in_the_query_is_refused_by_name
);

fn spellings_of_an_address_meet_on_one_bus(bus: &Bus) {
    let _subscriber = bus.listen(Channel, &["c"]);
    let (scheme, rest) = bus.address.split_once("://").unwrap();
    let spellings = [
        format!("  {}\r\n", bus.address),
        format!("{}://{rest}", scheme.to_uppercase()),
        format!("{}/", bus.address),
    ];
    for spelling in spellings {
        assert_eq!(Client::connect(&spelling).unwrap().publish("c", "x"), Ok(1), "{spelling:?}");
    }
}

fn a_limit_of_zero_is_refused(bus: &Bus) {
    let no_mailbox = Options { mailbox_limit: 0, ..Options::default() };
    let no_memory = Options { memory_limit: Some(0), ..Options::default() };
    for options in [no_mailbox, no_memory] {
        assert_eq!(Client::connect_with(&bus.address, options).unwrap_err().kind(), ErrorKind::Argument);
    }
}

fn every_setting_can_stand_in_the_query_and_wins(bus: &Bus) {
    let in_code = Options { mailbox_limit: 1, keep_latest: Some(9), db: 1, ..Options::default() };
    for query in [
        "mailbox_limit=67108864&memory_limit=2147483648&pacing=false&keep_latest=2&durable=false&db=3",
        "mailbox_limit=64mb&memory_limit=2gb&pacing=0&keep_latest=2&durable=no&db=3&socket_timeout=60&",
        "MAILBOX_LIMIT=64MB&Memory_Limit=2GiB&PACING=False&KEEP_LATEST=2&DB=3\r\n",
        " mailbox_limit = 64 MiB & memory_limit=2%20GB & pacing = OFF & keep_latest= 2 & db = 3 ",
        "mailboxLimit=65536kb&memoryLimit=2gb&pacing=off&keep-latest=2&db=3",
    ] {
        let client = Client::connect_with(&format!("{}?{query}", bus.address), in_code.clone()).unwrap();
        let Options { mailbox_limit, memory_limit, pacing, keep_latest, db, .. } = *client.options();
        let expected = (64 << 20, Some(2 << 30), false, Some(2), 3);
        assert_eq!((mailbox_limit, memory_limit, pacing, keep_latest, db), expected, "{query}");
        let mut subscriber = listen(&client, Channel, &["c"]);
        assert_eq!(bus.client().publish("c", "x"), Ok(1));
        assert_eq!(payload(next(&mut subscriber)), b"x");
    }
}

fn a_bad_setting_in_the_query_is_refused_by_name(bus: &Bus) {
    for (query, cause) in [
        ("mailbox_limt=1", "no option \"mailbox_limt\""),
        ("mailbox_limit=lots", "mailbox_limit must be a size"),
        ("mailbox_limit=-1", "mailbox_limit must be a size"),
        ("mailbox_limit=1.5gb", "mailbox_limit must be a size"),
        ("mailbox_limit=6 4", "mailbox_limit must be a size"),
        ("memory_limit=99999999999999999999gb", "memory_limit must be a size"),
        ("memory_limit", "memory_limit must be a size"),
        ("memory_limit=0", "memory_limit must be above zero"),
        ("keep_latest=0", "keep_latest must be a whole number of at least 1"),
        ("pacing=maybe", "pacing must be true or false"),
        ("db=one", "db must be a database number"),
    ] {
        let error = Client::connect(&format!("{}?{query}", bus.address)).unwrap_err();
        assert!(error.message().contains(cause), "{query}: {error}");
    }
}

#[test]
fn different_addresses_are_different_buses() {
    let buses = [Bus::memory(), Bus::memory(), Bus::local(), Bus::local()];
    let _subscribers = buses.each_ref().map(|bus| bus.listen(Channel, &["c"]));
    for bus in &buses {
        assert_eq!(bus.client().publish("c", "x"), Ok(1));
    }
}

#[test]
fn a_bus_name_ignores_letter_case_and_may_have_a_database() {
    let client = Client::connect("memory://Mixed.Case/3").unwrap();
    assert_eq!((&*client.address(), client.options().db), ("memory://mixed.case", 3));
    assert!(client.is_embedded());
}

#[test]
fn a_bad_address_is_refused_with_its_cause_and_without_its_password() {
    let cases = [
        ("prices", "must look like"),
        ("memory:name", "must look like"),
        ("amqp://user:secret@127.0.0.1", "unknown scheme 'amqp'"),
        ("memory://user:secret@name", "takes no user, password or port"),
        ("memory://name?password=secret", "no option \"password\""),
        ("local://name#part", "%23"),
        ("local:///dir&durable=true", "settings follow a '?'"),
        ("local:///dir;keepLatest=1", "settings follow a '?'"),
        ("local://..", "a bus name is"),
        ("local://relative/folder", "local:///abs/dir"),
        ("redis://:secret@127.0.0.1:99999", "port"),
        (&format!("memory://{}", "n".repeat(101)), "up to 100"),
    ];
    for (address, cause) in cases {
        let error = Client::connect(address).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Address, "{address}");
        assert!(error.message().contains(cause) && !error.message().contains("secret"), "{address}: {error}");
    }
}

#[test]
fn an_io_error_has_the_systems_error_as_its_source() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = nearcast::Client::connect(&format!("local://{}/bus", file.path().display())).unwrap_err();
    let source = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>().unwrap();
    assert_eq!(source.kind(), std::io::ErrorKind::NotADirectory);
}

#[test]
fn debug_output_shows_no_private_key() {
    let tls = nearcast::Tls { key: Some(nearcast::Pem::Text(b"secret".to_vec())), ..Default::default() };
    assert_eq!(
        format!("{tls:?}"),
        "Tls { ca: None, certificate: None, key: Some(Text(..)), insecure: false, server_name: None }"
    );
}
