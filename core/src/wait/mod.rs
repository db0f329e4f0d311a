//! What an operation waits with. An operation is an ordinary `async fn`, and needs no runtime.
//!
//! A *driver* polls it inside [`current::polled_by`], and learns there what it waits for besides its waker: a
//! deadline, and a [`Source`] that the driver can read itself. A thread drives with [`block_once`], and
//! an event loop with its `Watch`. Under any other executor, background threads stand in for both.

mod current;
mod notifier;
mod sleep;
pub(crate) mod spin;
mod thread;
mod time_slice;
mod timer;
mod worker;

#[cfg(feature = "redis")]
pub(crate) use current::polled_by;
pub use time_slice::is_time_slice_over;
pub(crate) use worker::Worker;
pub(crate) use {
    current::{Source, ThreadWaker, listen_to, may_block, poll_for_loop, read_in_place},
    notifier::{Listener, Notifier},
    sleep::{Sleep, once, sleep, unless, until},
    thread::{block_on, block_once},
    time_slice::{end_time_slice, poll_time_slice},
};
