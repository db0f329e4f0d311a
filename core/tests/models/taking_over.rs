//! Takers against a holder: the copy that is chosen has just the commits that the holder was told count.

use std::sync::atomic::Ordering::SeqCst;

use loom::{cell::UnsafeCell, sync::Arc, thread};

use crate::{member::explore, shared::atomics::AtomicU64, store::words::StoreWords};

/// As in LMDB, a transaction writes over the rows of the commit before the last.
#[derive(Default)]
struct File {
    words: StoreWords,
    last_commit: AtomicU64,
    /// A counter. Loom fails the model if one is written while it is copied.
    rows: [UnsafeCell<u64>; 2],
}

// SAFETY: loom fails the model if two threads do use a row at once.
unsafe impl Sync for File {}

impl File {
    fn read(&self, commit: u64) -> u64 {
        // SAFETY: as above.
        self.rows[commit as usize % 2].with(|row| unsafe { *row })
    }

    /// Commits, and does not count that yet. `None` if it may not begin.
    fn increment(&self) -> Option<u64> {
        let before = self.last_commit.load(SeqCst);
        self.words.count(before).then(|| {
            let value = self.read(before) + 1;
            // SAFETY: as above.
            self.rows[(before as usize + 1) % 2].with_mut(|row| unsafe { *row = value });
            self.last_commit.store(before + 1, SeqCst);
            before + 1
        })
    }

    /// Returns how many of `writes` were acknowledged. The holder leaves the file at the first that is not.
    fn hold(&self, writes: usize) -> u64 {
        (0..writes).take_while(|_| self.increment().is_some_and(|commit| self.words.count(commit))).count()
            as u64
    }

    /// Returns what its copy holds.
    fn take_over(&self, copy: u64) -> u64 {
        self.words.take();
        let latest = self.last_commit.load(SeqCst);
        let value = self.read(latest - u64::from(self.words.is_uncounted(latest)));
        self.words.offer(copy);
        value
    }
}

/// Runs the holder beside two takers. Gives what it returned, and what each copy holds.
fn race(file: File, holder: impl FnOnce(&File) -> u64) -> (u64, [u64; 2]) {
    let file = Arc::new(file);
    let takers = [1, 2].map(|copy| {
        let file = file.clone();
        thread::spawn(move || (file.take_over(copy), file.words.chosen()))
    });
    let acknowledged = holder(&file);
    let [(one, its_choice), (other, other_choice)] = takers.map(|taker| taker.join().unwrap());
    assert!(its_choice.is_some() && its_choice == other_choice, "the takers chose different copies");
    (acknowledged, [one, other])
}

#[test]
fn every_copy_has_each_acknowledged_write_and_no_other() {
    explore(3, || {
        let (acknowledged, copies) = race(File::default(), |file| file.hold(3));
        assert_eq!(copies, [acknowledged; 2]);
    });
}

#[test]
fn a_killed_holders_commit_is_in_every_copy_once_the_next_holder_has_seen_it() {
    explore(3, || {
        let file = File::default();
        file.increment();
        let (seen, copies) = race(file, |file| if file.words.count(1) { 1 + file.hold(2) } else { 0 });
        assert_eq!(copies, [seen; 2]);
    });
}
