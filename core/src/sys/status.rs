//! What the system says about files, sockets and this process.

use std::time::Duration;

/// Names a file for as long as it exists: its volume, and its number there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FileId(pub(super) u64, pub(super) u128);

pub(crate) struct FileStatus {
    pub id: FileId,
    pub length: u64,
    pub is_deleted: bool,
}

/// The size of a file system, and what is left of it.
pub(crate) struct Space {
    pub total: u64,
    pub free: u64,
}

pub(crate) struct Readiness {
    pub token: usize,
    pub is_readable: bool,
    /// The end of its input is on its way.
    pub is_hung_up: bool,
}

pub(crate) struct Usage {
    pub user_time: Duration,
    pub system_time: Duration,
    pub peak_memory: u64,
    /// The peak, where the system does not say.
    pub memory: u64,
}
