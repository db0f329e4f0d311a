//! Decides whether the background thread watches the sockets.
//!
//! A waiting reader watches them too, and waking two threads for each message would halve the rate. So while
//! readers keep pulling, the background thread pauses its polling, one period at a time. It resumes when they
//! stop, and at once for a caller that will not pull.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::*},
    time::{Duration, Instant},
};

use super::timing::SHORTEST_TICK;

/// The thread pauses after a period with this many pulls. With fewer, the pause costs more than it saves.
const BUSY_PULLS: u32 = 4;

/// What callers tell the background thread.
#[derive(Default)]
pub struct BackgroundPolling {
    pulls: AtomicU32,
    is_requested: AtomicBool,
    is_paused: AtomicBool,
}

impl BackgroundPolling {
    pub fn note_pull(&self) {
        self.pulls.fetch_add(1, Relaxed);
    }

    /// Returns whether the thread had paused, and has to be woken.
    pub fn read_in_background(&self) -> bool {
        self.is_requested.store(true, SeqCst);
        self.is_paused.swap(false, SeqCst)
    }
}

/// The state that only the background thread uses.
pub struct PollSchedule {
    period_start: Instant,
}

impl PollSchedule {
    pub fn new() -> Self {
        Self { period_start: Instant::now() }
    }

    /// For how long the sockets can be left to readers, if at all.
    pub fn pause_length(
        &mut self,
        now: Instant,
        polling: &BackgroundPolling,
        is_needed: impl FnOnce() -> bool,
    ) -> Option<Duration> {
        let elapsed = now - self.period_start;
        if elapsed >= SHORTEST_TICK {
            self.period_start = now;
            let is_busy = SHORTEST_TICK * polling.pulls.swap(0, Relaxed) >= elapsed * BUSY_PULLS;
            // This is set before `is_requested` is read, so that a caller that comes in between sees it.
            polling.is_paused.store(is_busy, SeqCst);
            if polling.is_requested.swap(false, SeqCst) || (is_busy && is_needed()) {
                polling.is_paused.store(false, SeqCst);
            }
        }
        polling.is_paused.load(SeqCst).then(|| self.period_start + SHORTEST_TICK - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length of the pause after `periods` with that many pulls in all.
    fn review(
        schedule: &mut PollSchedule,
        polling: &BackgroundPolling,
        periods: u32,
        pulls: u32,
        is_needed: bool,
    ) -> Option<Duration> {
        (0..pulls).for_each(|_| polling.note_pull());
        schedule.pause_length(schedule.period_start + SHORTEST_TICK * periods, polling, || is_needed)
    }

    #[test]
    fn the_thread_pauses_only_while_readers_keep_pulling() {
        let (mut schedule, polling) = (PollSchedule::new(), BackgroundPolling::default());
        assert_eq!(review(&mut schedule, &polling, 1, BUSY_PULLS, false), Some(SHORTEST_TICK));
        assert_eq!(review(&mut schedule, &polling, 1, 0, false), None);
        assert_eq!(review(&mut schedule, &polling, 100, BUSY_PULLS, false), None);
    }

    #[test]
    fn a_caller_who_will_not_pull_keeps_it_polling() {
        let (mut schedule, polling) = (PollSchedule::new(), BackgroundPolling::default());
        assert_eq!(review(&mut schedule, &polling, 1, BUSY_PULLS, true), None);
        assert_eq!(review(&mut schedule, &polling, 1, BUSY_PULLS, false), Some(SHORTEST_TICK));
        assert!(polling.read_in_background());
        assert_eq!(review(&mut schedule, &polling, 0, 0, false), None);
        assert!(!polling.read_in_background());
        assert_eq!(review(&mut schedule, &polling, 1, BUSY_PULLS, false), None);
        assert_eq!(review(&mut schedule, &polling, 1, BUSY_PULLS, false), Some(SHORTEST_TICK));
    }
}
