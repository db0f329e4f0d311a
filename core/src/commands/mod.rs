//! Redis's commands: the one [`table`] of them, and how the embedded buses answer them.
//! Replies and errors are Redis's own.

mod call;
#[cfg(feature = "keyspace")]
mod keys;
mod pubsub;
#[cfg(feature = "keyspace")]
mod replies;
#[cfg(any(feature = "keyspace", feature = "listener"))]
#[cfg_attr(not(all(feature = "keyspace", feature = "listener")), allow(dead_code))]
pub(crate) mod reply_part;
#[cfg(feature = "scripts")]
mod scripts;
#[cfg(any(feature = "scripts", feature = "listener"))]
mod shape;
pub(crate) mod spare_words;
#[cfg(feature = "keyspace")]
mod streams;
pub(crate) mod syntax;
mod table;
#[cfg(feature = "keyspace")]
mod transaction;

pub(crate) use call::Call;
pub use call::may_block;
#[cfg(feature = "redis")]
pub(crate) use call::{block_option, stream_options};
pub(crate) use pubsub::Embedded;
#[cfg(any(feature = "scripts", feature = "listener"))]
pub(crate) use shape::Shape;
#[cfg(feature = "keyspace")]
pub(crate) use streams::blocking::{BlockedRead, serve_waiters};
pub(crate) use table::{Access, Command, Handler, Kind};
#[cfg(feature = "keyspace")]
pub(crate) use transaction::{Transaction, run_ahead};
