//! A mutex that a fork cannot poison for the child.
//!
//! parking_lot parks waiters in one table for the whole process. A child forked while a thread is
//! in that table inherits its locked buckets and dangling entries, and hangs on an unrelated lock.
//! So no one here parks in it: one waiter retries, and the rest sleep in the kernel behind that one.

use std::{
    hint,
    sync::{
        self,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

const SPINS: u32 = 100;
const YIELDS: u32 = 50;
const NAP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(crate) struct Lock<T> {
    value: Mutex<T>,
    line: sync::Mutex<()>,
    /// Set while the first in line is awake. Without it, a publishing loop would starve readers.
    is_wanted: AtomicBool,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), line: sync::Mutex::new(()), is_wanted: AtomicBool::new(false) }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let unopposed = if self.is_wanted.load(Relaxed) { None } else { self.value.try_lock() };
        unopposed.unwrap_or_else(|| self.lock_fairly())
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.value.try_lock()
    }

    /// Lets those who already wait go first. For loops that would otherwise starve them.
    #[inline(never)]
    pub fn lock_fairly(&self) -> MutexGuard<'_, T> {
        let _turn = self.line.lock();
        let mut attempts = 0u32;
        loop {
            if let Some(guard) = self.value.try_lock() {
                self.is_wanted.store(false, Relaxed);
                return guard;
            }
            if attempts == 0 || attempts == SPINS + YIELDS - 1 {
                self.is_wanted.store(attempts == 0, Relaxed);
            }
            attempts = attempts.saturating_add(1);
            if attempts < SPINS {
                hint::spin_loop();
            } else if attempts < SPINS + YIELDS {
                thread::yield_now();
            } else {
                thread::sleep(NAP);
            }
        }
    }
}
