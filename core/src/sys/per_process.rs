//! State that a forked child replaces, since its locks may be held by threads that the child lacks.

use std::{
    convert::Infallible,
    marker::PhantomData,
    ptr,
    sync::atomic::{AtomicPtr, Ordering::*},
};

use super::os::Generation;

/// A value that each process makes for itself on first use. An inherited one is leaked.
pub(crate) struct PerProcess<T> {
    latest: AtomicPtr<Stamped<T>>,
    owns: PhantomData<std::sync::Arc<T>>,
}

struct Stamped<T> {
    generation: Generation,
    value: T,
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
        self.latest().filter(|stamped| stamped.generation.is_current()).map(|stamped| &stamped.value)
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
            return Ok(&made_meanwhile.value);
        }
        let value = make(inherited.map(|stamped| &stamped.value))?;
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

impl<T: Default> PerProcess<T> {
    pub fn get_or_default(&self) -> &T {
        let Ok(value) = self.get_or_make(|_| Ok::<_, Infallible>(T::default()));
        value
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
