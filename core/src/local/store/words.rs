//! The words that the users of one store file share, and how they decide which commits count.
//! It does no I/O, and the loom models compile it.
//!
//! A commit counts once its holder has put its number in `state`. A *taker* sets a bit in the same word, after
//! which that fails. So the taker and the holder agree on the last commit, whichever is paused when. The
//! holder begins no transaction after one that did not count, so the rows of that last commit stay whole.

use std::sync::atomic::Ordering::SeqCst;

use super::super::shared::atomics::AtomicU64;

const TAKEN: u64 = 1;

#[derive(Default)]
#[repr(C)]
pub(crate) struct StoreWords {
    /// Twice one more than the last commit that counts, or zero if none has been counted; and [`TAKEN`].
    state: AtomicU64,
    /// The id of the copy that is to take the file's place, or zero.
    successor: AtomicU64,
    /// The id of the member that last locked the file, or began to copy it.
    pub holder: AtomicU64,
    /// It changes for as long as that member works.
    pub progress: AtomicU64,
    /// Not zero once the store has, or is about to get, a journal.
    pub is_durable: AtomicU64,
    /// How far the journal is on disk. Zero until its file has been made.
    pub synced: AtomicU64,
    /// A number that the process that is syncing the journal chose, or zero.
    pub syncer: AtomicU64,
    /// How much longer than usual the holder may show no progress.
    pub extra_patience_ms: AtomicU64,
    /// The id of the member that chose `syncer`.
    pub syncing_member: AtomicU64,
    /// For later releases. They are zero in a new store, and a copy gets them as they are.
    spare: [AtomicU64; 23],
}

impl StoreWords {
    /// For the holder, both before a transaction and after a commit. False if the file has been taken.
    /// The first call also counts the commit of a holder that was killed before it could.
    #[inline]
    pub fn count(&self, last_commit: u64) -> bool {
        let (state, counted) = (self.state.load(SeqCst), last_commit.wrapping_add(1) << 1);
        state == counted
            || state & TAKEN == 0 && self.state.compare_exchange(state, counted, SeqCst, SeqCst).is_ok()
    }

    #[inline]
    pub fn is_taken(&self) -> bool {
        self.state.load(SeqCst) & TAKEN != 0
    }

    /// It cannot be undone, and any number of takers may do it.
    pub fn take(&self) {
        self.state.fetch_or(TAKEN, SeqCst);
    }

    /// Whether the file's latest commit is one that has not been counted, so that a copy is of the one before.
    pub fn is_uncounted(&self, latest_commit: u64) -> bool {
        latest_commit != 0 && self.state.load(SeqCst) >> 1 == latest_commit
    }

    /// Gives the words of a copy what outlasts a file. Call after [`StoreWords::take`].
    pub fn pass_to(&self, copy: &Self) {
        let [own, theirs] = [self, copy].map(|words| {
            [&words.is_durable, &words.synced, &words.syncer, &words.syncing_member]
                .into_iter()
                .chain(&words.spare)
        });
        own.zip(theirs).for_each(|(own, theirs)| theirs.store(own.load(SeqCst), SeqCst));
    }

    /// Offers a whole copy. The first is chosen, and anyone may then put it in place.
    pub fn offer(&self, copy: u64) {
        let _ = self.successor.compare_exchange(0, copy, SeqCst, SeqCst);
    }

    pub fn chosen(&self) -> Option<u64> {
        Some(self.successor.load(SeqCst)).filter(|&copy| copy != 0)
    }

    /// For a chosen copy that was deleted before it was in place.
    pub fn withdraw(&self, copy: u64) {
        let _ = self.successor.compare_exchange(copy, 0, SeqCst, SeqCst);
    }
}
