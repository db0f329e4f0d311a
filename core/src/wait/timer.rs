//! Keeps time for executors that are not our drivers, on a thread that exists only while it is needed.

use std::{
    collections::BTreeMap,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    task::Waker,
    time::{Duration, Instant},
};

use super::time_slice::end_time_slice;
use crate::{
    Result,
    sys::{Generation, PerProcess, Thread},
};

/// A thread of this module ends after this long with nothing to do.
pub(super) const LONGEST_IDLE: Duration = Duration::from_secs(1);

static TIMER: PerProcess<Timer> = PerProcess::new();

#[derive(Default)]
struct Timer {
    entries: Mutex<Entries>,
    changed: Condvar,
}

#[derive(Default)]
struct Entries {
    wakers: BTreeMap<(Instant, u64), Waker>,
    added: u64,
    has_thread: bool,
    /// When the thread's sleep ends. Most entries are cancelled, so it is woken only for one that is earlier.
    wakes_at: Option<Instant>,
}

/// Dropping it cancels the wake-up.
pub(super) struct TimerEntry((Instant, u64), Generation);

impl TimerEntry {
    pub fn new(time: Instant, waker: &Waker) -> Result<Self> {
        let timer = TIMER.get_or_default();
        let mut entries = timer.lock();
        if !entries.has_thread {
            Thread::spawn("nearcast-timer", || timer.run())?;
            entries.has_thread = true;
        }
        if entries.wakes_at.take_if(|wakes_at| time < *wakes_at).is_some() {
            timer.changed.notify_one();
        }
        entries.added += 1;
        let key = (time, entries.added);
        entries.wakers.insert(key, waker.clone());
        end_time_slice();
        Ok(Self(key, Generation::now()))
    }
}

impl Drop for TimerEntry {
    fn drop(&mut self) {
        if self.1.is_current() {
            // Dropping a waker may drop its task, and so another entry. The lock is released first.
            let waker = TIMER.get_or_default().lock().wakers.remove(&self.0);
            drop(waker);
        }
    }
}

impl Timer {
    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self) {
        let mut entries = self.lock();
        while entries.has_thread {
            let now = Instant::now();
            let next = entries.wakers.first_key_value().map_or(now + LONGEST_IDLE, |((time, _), _)| *time);
            if next <= now {
                let due = entries.wakers.pop_first();
                drop(entries);
                due.into_iter().for_each(|(_, waker)| waker.wake());
                entries = self.lock();
            } else {
                entries.wakes_at = Some(next);
                let waited = self.changed.wait_timeout(entries, next - now);
                entries = waited.unwrap_or_else(PoisonError::into_inner).0;
                entries.has_thread = !entries.wakers.is_empty();
            }
        }
    }
}
