//! Tells a descriptor of ours from one that the program opened under the same number, after it
//! closed ours as daemons do.

use std::{
    os::fd::{AsRawFd, BorrowedFd, RawFd},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use rustix::fs::{FileType, OFlags, Stat, fcntl_getfl, fcntl_setfl, fstat};

use crate::sys::status::FileId;

pub(super) fn file_id(status: &Stat) -> FileId {
    FileId(status.st_dev as _, status.st_ino.into())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fingerprint {
    /// Differs between two descriptors of ours for the same file.
    serial: u64,
    traits: Option<(FileId, OFlags)>,
}

impl Fingerprint {
    pub fn take(descriptor: BorrowedFd<'_>) -> Self {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { serial: LAST_SERIAL.fetch_add(1, Relaxed), traits: traits(descriptor.as_raw_fd()) }
    }

    /// A fork handler may call this.
    pub fn matches(&self, number: RawFd) -> bool {
        self.traits.is_some() && traits(number) == self.traits
    }
}

/// All selectors share one inode, and on macOS all TCP sockets do, so ours get a flag that no other has a use for.
pub(super) fn mark(descriptor: BorrowedFd<'_>) {
    let _ = fcntl_setfl(descriptor, fcntl_getfl(descriptor).unwrap_or(OFlags::empty()) | OFlags::APPEND);
}

fn traits(number: RawFd) -> Option<(FileId, OFlags)> {
    const CHOSEN: OFlags = OFlags::RWMODE
        .union(OFlags::APPEND)
        .union(OFlags::NONBLOCK)
        .union(OFlags::NOFOLLOW)
        .union(OFlags::DIRECTORY);
    // SAFETY: both calls only look, and fail if the number is not open.
    let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
    let status = fstat(descriptor).ok()?;
    let flags = match FileType::from_raw_mode(status.st_mode) {
        // Its other flags change.
        FileType::Socket => fcntl_getfl(descriptor).ok()? & OFlags::APPEND,
        // macOS adds flags of its own once a file has been written to or locked.
        _ => fcntl_getfl(descriptor).ok()? & CHOSEN,
    };
    // An event loop may change the other flags of a selector that it watches.
    Some((file_id(&status), if flags.contains(OFlags::APPEND) { OFlags::APPEND } else { flags }))
}
