//! Looking into a bus from outside, for `nearcast top` and `nearcast buses`.

pub(crate) mod directory;
mod report;
pub(super) mod report_writer;
pub(super) mod snapshot;
