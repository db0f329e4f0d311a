//! The sizes past which a call is refused, and the times that several parts share.

use std::time::Duration;

use crate::{Error, ErrorKind, Result, Scope, sys};

/// The largest payload, or value of a key, in bytes.
pub const MAX_PAYLOAD: usize = 32 << 20;
/// The longest channel or shard channel name, in bytes.
pub const MAX_CHANNEL: usize = 64 << 10;
/// The longest pattern, in bytes.
pub const MAX_PATTERN: usize = 16 << 10;
/// The longest key, in bytes. It has to fit in a channel name.
pub const MAX_KEY: usize = 32 << 10;
/// The most processes that one host bus holds.
pub const MAX_PROCESSES: usize = 1024;

/// The databases of an embedded bus or a listener.
pub(crate) const DATABASES: u8 = 16;
/// How long a reader may go without reading before publishers stop waiting for it: the two seconds
/// that it may stall, and the time that it spends on one batch.
pub(crate) const STALL_LIMIT_MS: u64 = 2_200;
/// How long anything waits for another process that may never go on, before it gives up.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// A process that has nothing to do wakes no more often than this.
pub(crate) const IDLE_INTERVAL: Duration = Duration::from_secs(2);
/// A longer time that a user gives is cut to this, so that adding it to the clock cannot overflow.
pub(crate) const LONGEST_DURATION: Duration = Duration::from_secs(10 * 365 * 86_400);

#[inline]
pub(crate) fn check_payload(data: &[u8]) -> Result<()> {
    check_payload_length(data.len())
}

#[inline]
pub(crate) fn check_payload_length(length: usize) -> Result<()> {
    check("payload", length, MAX_PAYLOAD, "32 MiB")
}

#[inline]
pub(crate) fn check_name(scope: Scope, name: &[u8]) -> Result<()> {
    match scope {
        Scope::Pattern => check("pattern", name.len(), MAX_PATTERN, "16 KiB"),
        Scope::Channel | Scope::Shard => check("channel name", name.len(), MAX_CHANNEL, "64 KiB"),
    }
}

pub(crate) fn check_key(name: &[u8]) -> Result<()> {
    check("key", name.len(), MAX_KEY, "32 KiB")
}

pub(crate) fn check_group_name(name: &[u8]) -> Result<()> {
    check("group or consumer name", name.len(), MAX_KEY, "32 KiB")
}

pub(crate) fn check_entry(bytes: usize) -> Result<()> {
    check("stream entry", bytes, MAX_PAYLOAD, "32 MiB").and_then(|()| check_memory(bytes))
}

pub(crate) fn check_value(value: &[u8]) -> Result<()> {
    check_value_length(value.len())
}

pub(crate) fn check_value_length(length: usize) -> Result<()> {
    check("value", length, MAX_PAYLOAD, "32 MiB").and_then(|()| check_memory(length))
}

/// Call before copying a value, which may be copied twice more on its way.
#[inline]
pub(crate) fn check_memory(bytes: usize) -> Result<()> {
    if bytes < 256 << 10 || sys::has_memory_for(3 * bytes) {
        return Ok(());
    }
    Err(too_large("a value", bytes, "this process's memory (ulimit -v, ulimit -d)"))
}

/// Copies one of a command's words, unless there is no memory for that.
#[inline]
pub(crate) fn copy(word: &[u8]) -> Result<Vec<u8>> {
    check_memory(word.len()).map(|()| word.to_vec())
}

#[inline]
fn check(what: &str, size: usize, limit: usize, limit_text: &str) -> Result<()> {
    if size <= limit { Ok(()) } else { Err(too_large(what, size, limit_text)) }
}

#[cold]
fn too_large(what: &str, size: usize, limit: &str) -> Error {
    Error::new(ErrorKind::TooLarge, format!("{what} of {size} bytes is over the limit of {limit}"))
}
