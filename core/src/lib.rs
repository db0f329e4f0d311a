//! Redis Pub/Sub as a library: threads and processes publish and subscribe with no server.
//!
//! ```
//! use nearcast::{Client, Event};
//!
//! let client = Client::connect("memory://")?;
//! let mut subscriber = client.subscriber()?;
//! subscriber.subscribe(["prices"])?;
//! assert_eq!(client.publish("prices", "42")?, 1);
//!
//! for event in subscriber {
//!     if let Event::Message(message) = event? {
//!         assert_eq!(message.data, b"42");
//!         break;
//!     }
//! }
//! # Ok::<(), nearcast::Error>(())
//! ```
//!
//! | Address | Reach |
//! |---|---|
//! | `memory://[name]` | this process |
//! | `local://[name]`, `local:///abs/dir` | this user's processes on the host |
//! | `redis://`, `rediss://`, `valkey://`, `unix://`, `host:port` | a Redis or Valkey server |
//!
//! Async code uses [`AsyncClient`], and an event loop of your own uses [`low_level`].

#![warn(missing_docs, missing_debug_implementations)]
// The lower layers serve every feature, and have no gates of their own.
#![cfg_attr(not(all(feature = "cli", feature = "keyspace", feature = "redis")), allow(dead_code))]

/// Implements `Debug` with only the name, for types whose fields say nothing to their users.
macro_rules! debug_as_name {
    ($name:ident $(<$parameter:ident>)?) => {
        impl$(<$parameter>)? std::fmt::Debug for $name$(<$parameter>)? {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

mod address;
#[doc(hidden)]
pub mod bindings;
mod broker;
mod bus;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod commands;
mod error;
mod event;
#[cfg(feature = "keyspace")]
mod keyspace;
pub mod limits;
#[cfg(feature = "listener")]
pub mod listener;
mod loan;
mod local;
pub mod low_level;
mod memory;
mod number;
mod options;
mod packed;
mod patterns;
mod publication;
#[cfg(feature = "redis")]
mod redis;
mod reply;
mod snapshot;
mod step;
mod stream_id;
mod sys;
mod wait;

pub use client::services::{
    AsyncResponder, AsyncServiceRequest, ChannelCount, ChannelWatcher, Receiver, ReceiverStream, Responder,
    ServiceRequest,
};
pub use client::{
    AsyncClient, AsyncJob, AsyncSubscriber, AsyncSubscriberHandle, Client, EventStream, FollowOptions,
    FollowStream, Followed, Follower, FollowerHandle, Job, JobOptions, Lifetime, Request, SetOptions,
    StreamEntry, Subscriber, SubscriberHandle,
};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, Message, Scope};
pub use loan::Loan;
#[doc(hidden)]
pub use low_level::*;
pub use options::{Options, Pem, SentinelOptions, ServerOptions, Tls};
pub use publication::Publication;
pub use reply::Reply;
pub use snapshot::Backlog;
#[cfg(feature = "failpoints")]
pub use sys::stop_at_failpoint;

/// The version that the crate and every binding share.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
