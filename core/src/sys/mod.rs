//! The operating system, behind safe types. Calls here exist on Linux and on macOS.

pub(crate) mod clock;
pub(crate) mod copy;
mod failpoint;
pub(crate) mod fork;
mod lock;
mod parker;
pub(crate) mod pipe;
pub(crate) mod place;
mod selector;
mod thread;

#[cfg(feature = "failpoints")]
pub use failpoint::trap::stop_at_failpoint;
pub(crate) use failpoint::{failpoint, test_setting};
pub(crate) use lock::Lock;
pub(crate) use parker::Parker;
pub(crate) use selector::Selector;
pub(crate) use thread::spawn_background;
