//! What is particular to a server's address, against real servers on loopback.

#![cfg(feature = "redis")]

mod addresses;
mod behind_sentinel;
mod blocking;
mod certificates;
mod chaos;
mod cluster;
mod cluster_failover;
mod cluster_jobs;
mod commands;
#[cfg(feature = "cli")]
mod copy;
#[path = "../conformance/fixture.rs"]
mod fixture;
mod following;
mod like_openssl;
mod one_address;
mod passing_errors;
mod processes;
mod readers;
mod reconnection;
mod relay;
mod restricted;
mod scripted;
mod security;
mod sentinels;
#[path = "../support/servers.rs"]
mod servers;
mod services;
mod three_shards;
mod tls;
mod whole_cluster;

use nearcast::{Client, Error, ErrorKind, Event, Options, ServerOptions};

const UNKNOWN_GAP: Event = Event::Gap { lost: None };

fn connect(address: &str) -> Client {
    Client::connect(address).unwrap()
}

fn connect_with(address: &str, server: ServerOptions) -> nearcast::Result<Client> {
    Client::connect_with(address, Options { server, ..Options::default() })
}

/// Also checks that the error shows no password: all of these tests' have "secret" in them.
#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.message().contains(cause) && !error.message().contains("secret"), "{error}");
}
