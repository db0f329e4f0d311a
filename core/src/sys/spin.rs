//! Decides whether a short wait may spin, giving way to other threads between looks, or has to sleep.
//!
//! A thread that gives way to a busy one is not run again for milliseconds, whereas one that is woken from
//! sleep goes first. So when giving way turns out to be slow, this process stops spinning for a while.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use super::clock;

/// Longer than a reader or a server takes for a batch, and shorter than a scheduler's time slice.
const SLOW_YIELD_US: u64 = 500;
/// About the processor time that it takes to wake a thread and to put it back to sleep.
const WAKE_UP_US: u64 = 10;
const SHORTEST_PAUSE_US: u64 = 4_000;
const LONGEST_PAUSE_US: u64 = 2_000_000;
/// This many quick yields have saved more time than a slow one costs.
const QUICK_RUN: u64 = 20_000;

static HISTORY: YieldHistory = YieldHistory::new();

/// Whether giving way has been quick of late.
pub(crate) fn is_worthwhile() -> bool {
    HISTORY.allows(clock::precise_us())
}

/// Lets another thread have this core, as whoever is awaited may need it. False means: stop spinning and sleep.
pub(crate) fn give_way() -> bool {
    try_to_give_way().inspect_err(|slow| slow.iter().for_each(|slow| slow.count(0))).is_ok()
}

/// Like [`give_way`], but the caller counts a slow yield, once it knows what that spared.
pub(crate) fn try_to_give_way() -> Result<(), Option<SlowYield>> {
    let began_us = clock::precise_us();
    if !HISTORY.allows(began_us) {
        return Err(None);
    }
    thread::yield_now();
    match clock::precise_us() {
        ended_us if ended_us >= began_us + SLOW_YIELD_US => Err(Some(SlowYield { began_us, ended_us })),
        _ => {
            HISTORY.note_quick_yield();
            Ok(())
        }
    }
}

pub(crate) struct SlowYield {
    began_us: u64,
    ended_us: u64,
}

impl SlowYield {
    /// Counts it against spinning, unless the wake-ups that it spared would have taken as long.
    pub fn count(&self, spared_wake_ups: u64) {
        if spared_wake_ups.saturating_mul(WAKE_UP_US) < self.ended_us - self.began_us {
            HISTORY.note_slow_yield(self);
        }
    }
}

/// Threads may overwrite each other's updates, which only makes a pause a little longer or shorter.
struct YieldHistory {
    quick_yields: AtomicU64,
    pause_us: AtomicU64,
    paused_until_us: AtomicU64,
}

impl YieldHistory {
    const fn new() -> Self {
        let (quick_yields, pause_us) = (AtomicU64::new(0), AtomicU64::new(0));
        Self { quick_yields, pause_us, paused_until_us: AtomicU64::new(0) }
    }

    fn allows(&self, now_us: u64) -> bool {
        now_us >= self.paused_until_us.load(Relaxed)
    }

    fn note_quick_yield(&self) {
        self.quick_yields.fetch_add(1, Relaxed);
    }

    fn note_slow_yield(&self, &SlowYield { began_us, ended_us }: &SlowYield) {
        // Threads that were held up at the same time count once.
        if self.allows(began_us) {
            let was_rare = self.quick_yields.swap(0, Relaxed) >= QUICK_RUN;
            let longer_us = if was_rare { 0 } else { 4 * self.pause_us.load(Relaxed) };
            let pause_us = longer_us.clamp(SHORTEST_PAUSE_US, LONGEST_PAUSE_US);
            self.pause_us.store(pause_us, Relaxed);
            self.paused_until_us.store(ended_us + pause_us, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME_SLICE_US: u64 = 3_000;

    /// Waits every 20 µs from `start_us` for a second. Returns the share of waits that spun, and of time that was lost.
    fn run(history: &YieldHistory, start_us: u64, is_slow: impl Fn(u64) -> bool) -> (f64, f64) {
        let (mut now_us, mut waits, mut yields, mut lost_us) = (start_us, 0, 0, 0);
        while now_us < start_us + 1_000_000 {
            if history.allows(now_us) {
                yields += 1;
                if is_slow(yields) {
                    history
                        .note_slow_yield(&SlowYield { began_us: now_us, ended_us: now_us + TIME_SLICE_US });
                    (now_us, lost_us) = (now_us + TIME_SLICE_US, lost_us + TIME_SLICE_US);
                } else {
                    history.note_quick_yield();
                }
            }
            (now_us, waits) = (now_us + 20, waits + 1);
        }
        (yields as f64 / waits as f64, lost_us as f64 / 1e6)
    }

    #[test]
    fn a_busy_host_costs_little_however_often_a_yield_is_slow() {
        for one_in in [1, 2, 10, 100, 1_000, 10_000] {
            let (_, lost) = run(&YieldHistory::new(), 0, |yields| yields % one_in == 0);
            assert!(lost < 0.02, "{lost} of the time was lost when one yield in {one_in} was slow");
        }
    }

    #[test]
    fn a_rare_slow_yield_hardly_stops_the_spinning() {
        let (spun, _) = run(&YieldHistory::new(), 0, |yields| yields % 24_000 == 0);
        assert!(spun > 0.95, "only {spun} of the waits spun");
    }

    #[test]
    fn spinning_comes_back_once_the_host_is_quiet() {
        let history = YieldHistory::new();
        (0..60).for_each(|second| _ = run(&history, second * 1_010_000, |_| true));
        assert_eq!(run(&history, 61_000_000 + LONGEST_PAUSE_US, |_| false), (1.0, 0.0));
    }

    #[test]
    fn threads_that_were_held_up_together_count_once() {
        let history = YieldHistory::new();
        (0..8).for_each(|began_us| history.note_slow_yield(&SlowYield { began_us, ended_us: TIME_SLICE_US }));
        assert!(!history.allows(TIME_SLICE_US) && history.allows(TIME_SLICE_US + SHORTEST_PAUSE_US));
    }
}
