//! The operating system, behind safe types. Nothing outside this folder makes a system call.
//!
//! `unix` and `windows` export the same names. What is the same on both is written once, beside them.

pub(crate) mod clock;
pub(crate) mod copy;
mod deadline;
mod failpoint;
pub(crate) mod listing;
mod lock;
mod mapping;
mod per_process;
pub(crate) mod prefetch;
mod refusal;
mod relay;
mod selectable;
mod status;
#[cfg(any(feature = "redis", feature = "listener"))]
mod tcp;
mod thread;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(feature = "failpoints")]
pub use self::failpoint::trap::stop_at_failpoint;
#[cfg(unix)]
use self::unix as os;
#[cfg(windows)]
use self::windows as os;
pub use self::{deadline::Deadline, os::*, relay::Relay, selectable::Selectable};
pub(crate) use self::{
    failpoint::*, lock::Lock, mapping::Mapping, per_process::PerProcess, status::*, thread::Thread,
};
