//! The host bus under kills, pauses, forks, damage and slow readers, with real processes.
//!
//! Tests drive [`worker`]s through the [`harness`]. Each worker keeps a [`journal`], and one
//! checker, [`history`], holds the journals to the promises.

#![cfg(any(target_os = "linux", windows))]
// The harness and the workers also serve the tests that only Linux runs.
#![cfg_attr(windows, allow(dead_code))]

mod harness;
mod history;
mod journal;
mod worker;

mod chaos;
mod checker;
mod failpoints;
mod paused;
mod races;
mod store;

// These fork, mount file systems, change user or read `/proc`.
cfg_select! {
    target_os = "linux" => {
        #[path = "../support/servers.rs"]
        mod servers;
        mod vandal;

        mod crowds;
        mod damage;
        mod descriptors;
        mod forks;
        mod groups;
        mod guest;
        mod limits;
        mod ordering;
        mod places;
        mod pool;
        mod resources;
        mod slow_readers;
        mod viewers;
    }
    _ => {}
}
