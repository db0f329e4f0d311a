//! Expiring keys and their notifications, on `memory://` and `local://`.

#![cfg(feature = "keyspace")]

mod blocked_reads;
mod durable;
mod events;
mod fixture;
#[cfg(feature = "failpoints")]
mod interruptions;
#[cfg(target_os = "linux")]
mod kept;
#[cfg(all(target_os = "linux", feature = "listener"))]
mod large_replies;
mod like_redis;
mod memory_cap;
mod methods;
mod processes;
mod removal;
#[cfg(all(target_os = "linux", feature = "scripts"))]
mod scripts;
#[path = "../support/servers.rs"]
mod servers;
mod store_file;
mod stream_kills;
mod takeover;
