//! Tells the monitor's thread when to work.

use std::{
    mem,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use super::timing::RETRY_PAUSE;

#[derive(Default)]
pub struct MonitorControl {
    state: Mutex<MonitorState>,
    changed: Condvar,
}

#[derive(Default)]
struct MonitorState {
    is_running: bool,
    needs_refresh: bool,
    is_paused: bool,
    has_ended: bool,
}

impl MonitorControl {
    /// `start` starts the thread if there is none, and says whether it could.
    pub fn wake(&self, needs_refresh: bool, start: impl FnOnce() -> bool) {
        self.update(|state| {
            state.needs_refresh |= needs_refresh;
            state.is_running = state.is_running || !state.has_ended && start();
        });
    }

    /// While there is no client, only a request that is still under way makes it work.
    pub fn set_paused(&self, is_paused: bool) {
        self.update(|state| state.is_paused = is_paused);
    }

    pub fn end(&self) {
        self.update(|state| state.has_ended = true);
    }

    fn update(&self, change: impl FnOnce(&mut MonitorState)) {
        let mut state = self.state();
        change(&mut state);
        if state.is_running {
            self.changed.notify_one();
        }
    }

    fn state(&self) -> MutexGuard<'_, MonitorState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until it is time to work, and says whether a refresh was asked for. `None` means to end.
    pub fn wait(&self, last_review: Option<Instant>, pause: Option<Duration>) -> Option<bool> {
        let (began, mut state) = (Instant::now(), self.state());
        while !state.has_ended {
            // However many connections fail, the servers are not asked again without a pause.
            let due = match state.needs_refresh {
                true => Some(last_review.map_or(began, |time| time + RETRY_PAUSE)),
                false => pause.filter(|_| !state.is_paused).map(|pause| began + pause.max(RETRY_PAUSE)),
            };
            state = match due.map(|time| time.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return Some(mem::take(&mut state.needs_refresh)),
                Some(left) => {
                    self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
                None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
        None
    }
}
