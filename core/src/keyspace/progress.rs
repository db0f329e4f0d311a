//! Lets the thread that has the store show other processes that it is not paused.

use std::{
    cell::Cell,
    ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

thread_local! {
    static WORD: Cell<*const AtomicU64> = const { Cell::new(ptr::null()) };
}

/// Has [`show_progress`] change `word` while `work` runs.
pub(super) fn showing_in<T>(word: &AtomicU64, work: impl FnOnce() -> T) -> T {
    struct Restore(*const AtomicU64);

    impl Drop for Restore {
        fn drop(&mut self) {
            WORD.set(self.0);
        }
    }

    let _restore = Restore(WORD.replace(word));
    work()
}

/// Each use of a row does this. Long work that uses none has to call it, or the store is taken over.
#[cfg_attr(not(feature = "scripts"), expect(dead_code))]
#[inline]
pub(crate) fn show_progress() {
    // SAFETY: it is null, or `showing_in` is running on this thread and borrows the word.
    unsafe { WORD.get().as_ref() }.inspect(|word| advance(word));
}

#[inline]
pub(super) fn advance(word: &AtomicU64) {
    word.store(word.load(Relaxed).wrapping_add(1), Relaxed);
}
