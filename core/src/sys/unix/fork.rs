//! Survives `fork`.
//!
//! A child inherits locks that dead threads hold, and descriptors that would keep its parent
//! "alive" on a bus. Its handler closes those descriptors and raises a generation; state from an
//! earlier generation is never locked or dropped again, only replaced.

use std::{
    cell::Cell,
    collections::BTreeMap,
    mem::ManuallyDrop,
    os::fd::RawFd,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::*},
    },
};

use super::fingerprint::Fingerprint;

type Gate = MutexGuard<'static, BTreeMap<RawFd, Fingerprint>>;

static GENERATION: AtomicU64 = AtomicU64::new(0);
/// Odd during a fork.
static FORKS: AtomicU64 = AtomicU64::new(0);
/// Every descriptor that the library keeps. A fork waits while this is locked.
static GATE: Mutex<BTreeMap<RawFd, Fingerprint>> = Mutex::new(BTreeMap::new());

thread_local! {
    static HELD_ACROSS_FORK: Cell<Option<ManuallyDrop<Gate>>> = const { Cell::new(None) };
}

pub(super) fn gate() -> Gate {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

// Threads that race to install these may each do so, hence each handler can run twice in a fork.
extern "C" fn before_fork() {
    let held = HELD_ACROSS_FORK.take().unwrap_or_else(|| ManuallyDrop::new(gate()));
    HELD_ACROSS_FORK.set(Some(held));
    FORKS.fetch_or(1, SeqCst);
}

extern "C" fn in_parent() {
    if let Some(_gate) = HELD_ACROSS_FORK.take().map(ManuallyDrop::into_inner) {
        FORKS.fetch_add(1, SeqCst);
    }
}

extern "C" fn in_child() {
    let Some(mut descriptors) = HELD_ACROSS_FORK.take().map(ManuallyDrop::into_inner) else {
        return;
    };
    for (&descriptor, _) in descriptors.iter().filter(|(number, known)| known.matches(**number)) {
        // SAFETY: its `Descriptor` is of an older generation from here on, and never closes it.
        unsafe { libc::close(descriptor) };
    }
    // Forgotten rather than freed: a fork handler must stay away from the allocator.
    std::mem::forget(std::mem::take(&mut *descriptors));
    GENERATION.fetch_add(1, Relaxed);
    FORKS.fetch_add(1, SeqCst);
}

/// No `Once`: a fork in the middle of one would leave it running for ever in the child.
fn install_handlers() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if !INSTALLED.load(Acquire) {
        // SAFETY: the handlers are plain functions that touch only the statics above.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        INSTALLED.store(true, Release);
    }
}

/// Tells the process that made a thing from that process's children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation(u64);

impl Generation {
    pub fn now() -> Self {
        install_handlers();
        Self(GENERATION.load(Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == GENERATION.load(Relaxed)
    }
}

/// A moment, of which to ask later whether there has been a fork since.
#[derive(Clone, Copy)]
pub(crate) struct Forks(u64);

impl Forks {
    #[inline]
    pub fn now() -> Self {
        Self(FORKS.load(SeqCst) & !1)
    }

    /// True in the parent as well as in the child.
    #[inline]
    pub fn has_forked_since(self) -> bool {
        FORKS.load(SeqCst) != self.0
    }
}

/// A value that no fork can catch half changed, so the child may read it.
#[derive(Default)]
pub(crate) struct ForkSafeMutex<T>(Mutex<T>);

impl<T> ForkSafeMutex<T> {
    /// Forks wait for `access`, so it must be short and must not open or close a descriptor.
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        let _no_fork = gate();
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
