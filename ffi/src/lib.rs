//! The C ABI. The doc comments of the exported items become `include/nearcast.h`.
//!
//! Handles and outputs cross as `Option<&T>` and `Option<Box<T>>`, which have the layout of a
//! pointer. All other pointers are read in `boundary`, and "the header" in a safety comment
//! means the rules at the top of `nearcast.h`, which the C caller has agreed to.

#![allow(clippy::enum_variant_names, reason = "a variant is named as its C constant is")]

mod boundary;
mod client;
mod follow;
mod listener;
mod loan;
mod message;
mod options;
mod pipeline;
mod queries;
mod readiness;
mod reply;
mod services;
mod status;
mod subscriber;
mod subscriptions;
mod transaction;

use std::ffi::c_char;

/// The version of the library, such as "0.3.0".
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// C may use these from many threads at once, so check at compile time that they are `Sync`.
const _: () = {
    const fn is_shareable<T: Sync>() {}
    is_shareable::<client::Client>();
    is_shareable::<follow::Entry>();
    is_shareable::<follow::Follower>();
    is_shareable::<listener::Listener>();
    is_shareable::<reply::Reply>();
    is_shareable::<services::Incoming>();
    is_shareable::<services::Responder>();
    is_shareable::<services::Watcher>();
    is_shareable::<subscriber::Subscriber>();
};
