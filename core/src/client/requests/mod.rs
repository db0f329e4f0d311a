//! Publishes, commands and subscription changes as values, and the orders in which they run.

#[cfg(feature = "keyspace")]
mod blocked_read;
mod connection;
mod dispatcher;
#[cfg(feature = "keyspace")]
mod key_run;
mod key_watch;
mod queue;
mod request;
#[cfg(all(test, feature = "keyspace"))]
mod tests;

pub use connection::Connection;
pub use dispatcher::Dispatcher;
pub(super) use key_watch::KeyWatch;
pub use queue::Queue;
pub use request::Request;
