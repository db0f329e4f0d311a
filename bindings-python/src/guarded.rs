//! Mutual exclusion that a fork or the interpreter's exit cannot leave locked.

use std::cell::RefCell;

use pyo3::{prelude::*, sync::critical_section::with_critical_section};

use crate::protect_thread;

/// A value behind the interpreter's own lock: the GIL, or a critical section where there is none.
///
/// Python forks, and stops daemon threads, only while every other thread is running Python code or
/// is detached. [`Guarded::with`] does neither, so the value is never caught half changed.
pub struct Guarded<T> {
    lock: Py<PyAny>,
    value: RefCell<T>,
}

// SAFETY: `value` is borrowed and released only inside the critical section of `lock`.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub fn new(py: Python<'_>, value: T) -> PyResult<Self> {
        // Under the GIL a critical section does nothing, so it needs no object of its own.
        let lock = if cfg!(Py_GIL_DISABLED) { py.get_type::<PyAny>().call0()?.unbind() } else { py.None() };
        Ok(Self { lock, value: RefCell::new(value) })
    }

    /// `access` must not detach or run Python code. Making a container or an exception may, by
    /// starting the garbage collector; making `bytes`, `str` or `int` does not.
    #[inline]
    pub fn with<R>(&self, py: Python<'_>, access: impl FnOnce(&mut T) -> R) -> R {
        protect_thread();
        with_critical_section(self.lock.bind(py), || access(&mut self.value.borrow_mut()))
    }
}
