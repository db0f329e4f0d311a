//! The operating system, behind safe types. Nothing outside this folder makes a system call.

pub(crate) mod copy;
mod deadline;
mod failpoint;
pub(crate) mod listing;
mod lock;
mod per_process;
mod unix;

#[cfg(feature = "failpoints")]
pub use self::failpoint::trap::stop_at_failpoint;
pub use self::{deadline::Deadline, unix::*};
pub(crate) use self::{failpoint::*, lock::Lock, per_process::PerProcess};
