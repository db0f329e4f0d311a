//! Makes turns with the store fair. It only advises: the lock decides who has the store.
//!
//! A thread that is refused *reserves* the next turn, and the others then stay away. One that uses the store
//! now and then comes before any that uses it in a loop, and otherwise the longest wait comes first. Handing
//! over leaves the store idle until the sleeper wakes, so a looping thread then keeps it for a slice of time.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{Result, sys::clock::precise_us};

/// A thread that is refused this soon after its last turn is in a loop.
const LOOP_GAP_US: u64 = 100;
const SLICE_US: u64 = 1_000;
/// A reservation lapses this long after its thread's last attempt, since that may have left or been paused.
const RESERVATION_US: u64 = 2_000;
/// A rank is the time at which a wait began, with this bit for a thread in a loop. The lowest goes first.
const LOOPING: u64 = 1 << 62;
const NOT_WAITING: u64 = u64::MAX;

/// The rank that has reserved the next turn, or zero; when that lapses; and when the present slice ends.
pub(crate) type TurnWords = [AtomicU64; 3];

#[derive(Clone, Copy)]
struct ThreadState {
    rank: u64,
    last_attempt_us: u64,
    is_next: bool,
}

thread_local! {
    static OWN: Cell<ThreadState> =
        const { Cell::new(ThreadState { rank: NOT_WAITING, last_attempt_us: 0, is_next: false }) };
}

/// Calls `attempt`, which gives `None` if the store is busy, unless it is another thread's turn.
pub(crate) fn take_turn<T>(
    words: &TurnWords,
    attempt: impl FnOnce() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let ([next, lapses_us, slice_ends_us], own, now_us) = (words, OWN.get(), precise_us());
    // A time too far ahead is from another clock, or is damage.
    let is_ahead = |word: &AtomicU64| (now_us + 1..now_us + 2 * RESERVATION_US).contains(&word.load(Relaxed));
    let reserved = Some(next.load(Relaxed)).filter(|&rank| rank != 0 && is_ahead(lapses_us));
    let may_try =
        reserved.is_none_or(|rank| own.rank <= rank || rank & LOOPING != 0 && is_ahead(slice_ends_us));
    let outcome = if may_try { attempt() } else { Ok(None) };
    if let Ok(None) = outcome {
        let is_looping = now_us.saturating_sub(own.last_attempt_us) < LOOP_GAP_US;
        let rank =
            if own.rank == NOT_WAITING { now_us | if is_looping { LOOPING } else { 0 } } else { own.rank };
        let is_next = reserved.is_none_or(|reserved| rank <= reserved);
        if is_next {
            lapses_us.store(now_us + RESERVATION_US, Relaxed);
            next.store(rank, Relaxed);
        }
        OWN.set(ThreadState { rank, last_attempt_us: now_us, is_next });
        return outcome;
    }
    let now_us = precise_us();
    if own.is_next && next.compare_exchange(own.rank, 0, Relaxed, Relaxed).is_ok() && own.rank & LOOPING != 0
    {
        slice_ends_us.store(now_us + SLICE_US, Relaxed);
    }
    OWN.set(ThreadState { rank: NOT_WAITING, last_attempt_us: now_us, is_next: false });
    outcome
}

/// Whether others are keeping the store free for this thread, which should then try again soon.
pub(super) fn is_next() -> bool {
    OWN.get().is_next
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_free_store_is_kept_for_the_thread_that_was_refused_until_its_reservation_lapses() {
        let words = TurnWords::default();
        let newcomer_gets_it = || {
            thread::scope(|scope| scope.spawn(|| take_turn(&words, || Ok(Some(())))).join().unwrap())
                == Ok(Some(()))
        };
        // The reservation may lapse before the newcomer has started.
        assert!((0..10_000).any(|_| take_turn::<()>(&words, || Ok(None)) == Ok(None) && !newcomer_gets_it()));
        assert!(is_next());
        thread::sleep(std::time::Duration::from_micros(RESERVATION_US));
        assert!(newcomer_gets_it());
    }
}
