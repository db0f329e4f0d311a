//! What every bus does, through the public API. Each test runs on each kind of address, on a bus
//! of its own. `embedded` holds what only `memory://` and `local://` promise.

/// Makes a test of each function for each of the given kinds of bus.
macro_rules! on_buses {
    ($kinds:tt: $($test:ident),+ $(,)?) => { $(on_buses!(@one $test $kinds);)+ };
    (@one $test:ident [$($(#[$only:meta])* $kind:ident),+]) => {
        mod $test {
            $(
                $(#[$only])*
                #[test]
                fn $kind() {
                    super::$test(&crate::fixture::Bus::$kind());
                }
            )+
        }
    };
}

macro_rules! on_every_bus {
    ($($test:ident),+ $(,)?) => { on_buses!([memory, local, #[cfg(feature = "redis")] redis]: $($test),+); };
}

mod addresses;
mod async_client;
mod channels;
mod commands;
mod confirmations;
mod embedded;
mod event_loops;
mod fixture;
#[cfg(feature = "keyspace")]
mod follow_gaps;
#[cfg(feature = "keyspace")]
mod jobs;
mod keep_latest;
mod limits;
mod loans;
mod mailboxes;
mod pacing;
mod patterns;
#[cfg(feature = "scripts")]
mod scripts;
#[path = "../support/servers.rs"]
mod servers;
mod services;
#[cfg(feature = "keyspace")]
mod streams;
mod threads;
