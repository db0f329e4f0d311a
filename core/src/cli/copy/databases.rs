//! The two sides of a copy, and what strings and streams both ask of them.

use crate::{Client, Reply, Request, Result};

/// About this much data is in memory at a time.
pub(super) const BATCH_BYTES: usize = 4 << 20;

/// One database on each side.
pub(super) struct Databases {
    pub from: Client,
    pub to: Client,
    pub may_replace: bool,
    /// Tells this copy from another that runs at the same time.
    pub run_id: u64,
}

pub(super) fn ask_of_each(client: &Client, command: &str, keys: &[impl AsRef<[u8]>]) -> Vec<Result<Reply>> {
    client.pipeline(keys.iter().map(|key| Request::command([command.as_bytes(), key.as_ref()])))
}

/// What `PEXPIRETIME` says of a key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expiry {
    Gone,
    Never,
    At(i64),
}

impl From<Reply> for Expiry {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Integer(-1) => Self::Never,
            Reply::Integer(unix_ms @ 0..) => Self::At(unix_ms),
            _ => Self::Gone,
        }
    }
}
