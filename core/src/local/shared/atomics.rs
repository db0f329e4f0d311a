//! What the log and its words are built from. The loom models have their own version of this file.

use std::sync::atomic::Ordering::SeqCst;
pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, fence};

pub(crate) use crate::{limits::MAX_PROCESSES as MEMBERS, sys::failpoint};

/// A sequentially consistent fence next to a compare-and-swap, which on x86 already is one.
#[inline]
pub(crate) fn fence_beside_swap() {
    if cfg!(target_arch = "x86_64") { std::sync::atomic::compiler_fence(SeqCst) } else { fence(SeqCst) }
}
