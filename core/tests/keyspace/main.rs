//! Expiring keys and their notifications, on `memory://` and `local://`.

#![cfg(feature = "keyspace")]

mod blocked_reads;
mod durable;
mod events;
mod fixture;
mod idle;
#[cfg(feature = "failpoints")]
mod interruptions;
#[cfg(target_os = "linux")]
mod kept;
#[cfg(all(target_os = "linux", feature = "listener"))]
mod large_replies;
#[cfg(feature = "failpoints")]
mod later_release;
mod like_redis;
mod memory_cap;
mod methods;
#[cfg(all(target_os = "linux", feature = "failpoints"))]
mod power_cuts;
mod processes;
mod removal;
#[cfg(all(target_os = "linux", feature = "scripts"))]
mod scripts;
#[path = "../support/servers.rs"]
mod servers;
#[cfg(feature = "failpoints")]
mod stalls;
mod store_file;
mod stream_kills;
#[cfg(target_os = "linux")]
mod syncs;
mod takeover;
