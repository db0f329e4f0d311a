//! Survives `fork`.
//!
//! A child inherits locks that dead threads hold, and descriptors that would keep its parent
//! "alive" on a bus. Its handler closes those descriptors and raises a generation; state from an
//! earlier generation is never locked or dropped again, only replaced.

use std::{
    cell::Cell,
    collections::BTreeSet,
    marker::PhantomData,
    mem::ManuallyDrop,
    ops::Deref,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd},
    ptr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::*},
    },
};

type Gate = MutexGuard<'static, BTreeSet<RawFd>>;

static GENERATION: AtomicU64 = AtomicU64::new(0);
/// The descriptors that a child closes. A fork waits while this is locked.
static GATE: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

thread_local! {
    static HELD_ACROSS_FORK: Cell<Option<ManuallyDrop<Gate>>> = const { Cell::new(None) };
}

fn gate() -> Gate {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

// Threads that race to install these may each do so, hence each handler can run twice in a fork.
extern "C" fn before_fork() {
    let held = HELD_ACROSS_FORK.take().unwrap_or_else(|| ManuallyDrop::new(gate()));
    HELD_ACROSS_FORK.set(Some(held));
}

extern "C" fn in_parent() {
    drop(HELD_ACROSS_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some(mut descriptors) = HELD_ACROSS_FORK.take().map(ManuallyDrop::into_inner) else {
        return;
    };
    for &descriptor in descriptors.iter() {
        // SAFETY: its `PrivateFd` is of an older generation from here on, and never closes it.
        unsafe { libc::close(descriptor) };
    }
    // Forgotten rather than freed: a fork handler must stay away from the allocator.
    std::mem::forget(std::mem::take(&mut *descriptors));
    GENERATION.fetch_add(1, Relaxed);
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

/// A value that no fork can catch half changed, so the child may read it.
#[derive(Default)]
pub(crate) struct Heritable<T>(Mutex<T>);

impl<T> Heritable<T> {
    /// Forks wait for `access`, so it must be short and must not open or drop a [`PrivateFd`].
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        let _no_fork = gate();
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A descriptor that a forked child does not keep.
pub(crate) struct PrivateFd {
    descriptor: ManuallyDrop<OwnedFd>,
    generation: Generation,
}

impl PrivateFd {
    /// Runs `open` with forks held off, so that no child gets the descriptor unlisted.
    pub fn open<E>(open: impl FnOnce() -> Result<OwnedFd, E>) -> Result<Self, E> {
        let generation = Generation::now();
        let mut descriptors = gate();
        let descriptor = open()?;
        descriptors.insert(descriptor.as_raw_fd());
        Ok(Self { descriptor: ManuallyDrop::new(descriptor), generation })
    }
}

impl AsFd for PrivateFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for PrivateFd {
    fn drop(&mut self) {
        if self.generation.is_current() {
            let mut descriptors = gate();
            descriptors.remove(&self.descriptor.as_raw_fd());
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.descriptor) };
        }
    }
}

/// A value that each process makes for itself on first use. An inherited one is leaked.
pub(crate) struct PerProcess<T> {
    latest: AtomicPtr<Stamped<T>>,
    owns: PhantomData<std::sync::Arc<T>>,
}

struct Stamped<T> {
    generation: Generation,
    value: T,
}

impl<T> Deref for Stamped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { latest: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    #[inline]
    fn latest(&self) -> Option<&Stamped<T>> {
        // SAFETY: the pointer is null or from `Box::into_raw`, and is freed only by `drop`.
        unsafe { self.latest.load(Acquire).as_ref() }
    }

    /// The value, if this process has made it.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.latest().filter(|stamped| stamped.generation.is_current()).map(Deref::deref)
    }

    /// `make` is given the inherited value, if any, and must not wait for that value's locks.
    #[inline]
    pub fn get_or_make<E>(&self, make: impl FnOnce(Option<&T>) -> Result<T, E>) -> Result<&T, E> {
        self.get().map_or_else(|| self.replace(make), Ok)
    }

    #[cold]
    fn replace<E>(&self, make: impl FnOnce(Option<&T>) -> Result<T, E>) -> Result<&T, E> {
        let generation = Generation::now();
        let inherited = self.latest();
        if let Some(made_meanwhile) = inherited.filter(|stamped| stamped.generation == generation) {
            return Ok(made_meanwhile);
        }
        let value = make(inherited.map(Deref::deref))?;
        let made = Box::into_raw(Box::new(Stamped { generation, value }));
        let expected = inherited.map_or(ptr::null_mut(), |old| ptr::from_ref(old).cast_mut());
        let winner = match self.latest.compare_exchange(expected, made, AcqRel, Acquire) {
            Ok(_) => made,
            Err(winner) => {
                // SAFETY: `made` lost the race, so no one else has seen it.
                drop(unsafe { Box::from_raw(made) });
                winner
            }
        };
        // SAFETY: as in `latest`, and only non-null pointers are ever stored.
        Ok(unsafe { &(*winner).value })
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the pointer is from `Box::into_raw`, and `&mut self` rules out borrowers.
            drop(unsafe { Box::from_raw(*self.latest.get_mut()) });
        }
    }
}
