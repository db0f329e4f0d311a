//! The patterns that share one key.

use std::collections::BTreeSet;

/// Most keys have one pattern, which is kept without allocating.
#[derive(Default)]
pub(super) struct Ids {
    first: Option<usize>,
    others: BTreeSet<usize>,
}

impl Ids {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(super) fn insert(&mut self, id: usize) {
        if self.first.is_none() {
            self.first = Some(id);
        } else {
            self.others.insert(id);
        }
    }

    pub(super) fn remove(&mut self, id: usize) {
        if self.first == Some(id) {
            self.first = self.others.pop_first();
        } else {
            self.others.remove(&id);
        }
        if self.others.is_empty() {
            self.others = BTreeSet::new();
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.first.into_iter().chain(self.others.iter().copied())
    }
}
