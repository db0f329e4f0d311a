//! The host bus under kills, pauses, forks, damage and slow readers, with real processes.
//!
//! Tests drive [`worker`]s through the [`harness`]. Each worker keeps a [`journal`], and one
//! checker, [`history`], holds the journals to the promises.

#![cfg(target_os = "linux")]

mod harness;
mod history;
mod journal;
#[path = "../support/servers.rs"]
mod servers;
mod vandal;
mod worker;

mod chaos;
mod checker;
mod crowds;
mod damage;
mod descriptors;
mod failpoints;
mod forks;
mod guest;
mod limits;
mod ordering;
mod paused;
mod places;
mod pool;
mod races;
mod resources;
mod slow_readers;
