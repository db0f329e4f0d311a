//! Windows has no `fork`, so nothing is ever inherited.

use std::sync::{Mutex, PoisonError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation;

impl Generation {
    pub fn now() -> Self {
        Self
    }

    pub fn is_current(self) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Forks;

impl Forks {
    pub fn now() -> Self {
        Self
    }

    pub fn has_forked_since(self) -> bool {
        false
    }
}

#[derive(Default)]
pub(crate) struct ForkSafeMutex<T>(Mutex<T>);

impl<T> ForkSafeMutex<T> {
    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        access(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
