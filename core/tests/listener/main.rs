//! The RESP listener, as its clients see it on the wire.

mod access;
mod administration;
mod blocking;
mod comparison;
mod fork;
mod frames;
mod lifecycle;
mod ordering;
mod relay;
#[cfg(feature = "scripts")]
mod script_comparison;
#[path = "../support/servers.rs"]
mod servers;
mod slow_clients;
mod stream_comparison;
mod wire;
