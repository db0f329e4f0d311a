//! The `nearcast` command, run as a user runs it.

mod messages;
mod program;
mod serve;
#[path = "../support/servers.rs"]
mod servers;
mod top;
#[cfg(feature = "failpoints")]
mod upgrade;
