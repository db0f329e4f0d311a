//! The native half of the npm package. `lib/engine` is its only caller.
//!
//! Everything runs on the event loop's thread: one [`reactor::Reactor`] watches core's poller, and
//! each client has a [`connection::NativeConnection`] that JavaScript reads a batch at a time.

mod batch;
mod connection;
mod driver;
mod follow;
mod options;
mod publish;
mod reactor;
mod serve;
mod services;
mod task;
mod values;

use napi_derive::napi;
// napi registers nothing in a test build, where these would count as unused.
pub use {
    options::{check_setting, describe_address, find_misspelt, sentinel_address, server_address, uses_tls},
    serve::run_command,
    services::NativeServices,
};

/// Counts a call that did not wait. After `true`, let the event loop turn.
#[napi]
pub fn is_time_slice_over() -> bool {
    nearcast::bindings::is_time_slice_over()
}

/// The version of core that was built in.
#[napi]
pub const VERSION: &str = nearcast::VERSION;
