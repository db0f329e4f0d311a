//! Work as a member of a group, by Redis's own commands. `jobs` and `follow` with a group both run on it.
//!
//! The group's list of pending entries is the whole record of a job:
//!
//! - A job that is running is pending under its worker's name. Its idle time is the age of its lease.
//! - A job that waits for another attempt is pending under `nearcast-returned`, with an idle time that tells when it is due.
//! - The count of deliveries is the count of attempts.
//!
//! The `intake` takes entries while the application waits for one. The `keeper`, a thread, does all that cannot
//! wait for the application: it renews leases and gives entries back. What they share is the `worker`.

mod due;
mod group;
mod intake;
mod job;
mod keeper;
mod options;
mod removal;
mod worker;

#[cfg(feature = "stats")]
pub(crate) use group::{dead_letters_of, is_absent, pending_entries, returned_and_due_command};
pub use job::{AsyncJob, Job};
pub use options::JobOptions;
pub(crate) use {intake::Intake, options::Policy, worker::Worker};
