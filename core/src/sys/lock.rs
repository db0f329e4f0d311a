//! A mutex that a fork cannot poison for the child.
//!
//! parking_lot parks waiters in one table for the whole process. A child forked while a thread is
//! in that table inherits its locked buckets and dangling entries, and hangs on an unrelated lock.
//! So no one here parks in it: one waiter retries, and the rest sleep in the kernel behind that one.

use std::{hint, sync, thread, time::Duration};

use parking_lot::{Mutex, MutexGuard};

const SPINS: u32 = 100;
const YIELDS: u32 = 50;
const NAP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(crate) struct Lock<T> {
    value: Mutex<T>,
    line: sync::Mutex<()>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), line: sync::Mutex::new(()) }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.try_lock().unwrap_or_else(|| self.lock_in_turn())
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.value.try_lock()
    }

    /// Lets those who already wait go first. For loops that would otherwise starve them.
    #[inline(never)]
    pub fn lock_in_turn(&self) -> MutexGuard<'_, T> {
        let _turn = self.line.lock();
        let mut attempts = 0u32;
        loop {
            if let Some(guard) = self.value.try_lock() {
                return guard;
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
