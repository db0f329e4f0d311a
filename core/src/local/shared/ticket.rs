//! Decides when a sleeping member must be woken.
//!
//! Once armed, either the ticket is odd or a byte is in the member's FIFO, whoever dies when.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::atomics::{AtomicU64, failpoint, fence};

/// Odd while its owner wants to be rung.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Ticket(AtomicU64);

impl Ticket {
    /// The owner must look at the log after this, and only then sleep.
    pub fn arm(&self, empty_fifo: impl FnOnce()) {
        empty_fifo();
        failpoint("bell.emptied");
        // A new value, so that a ringer of the last sleep cannot clear this one.
        self.0.swap(self.0.load(Relaxed).wrapping_add(2) | 1, SeqCst);
        // Pairs with the fence after a commit: the owner sees the record, or the ringer the ticket.
        fence(SeqCst);
        failpoint("bell.armed");
    }

    /// `write_fifo` says whether it succeeded.
    #[inline]
    pub fn ring(&self, write_fifo: impl FnOnce() -> bool) {
        let ticket = self.0.load(SeqCst);
        // The byte goes first: a ringer killed after clearing the ticket would leave the owner deaf.
        if ticket % 2 == 1 && write_fifo() {
            failpoint("bell.written");
            let _ = self.0.compare_exchange(ticket, ticket.wrapping_add(1), SeqCst, Relaxed);
            failpoint("bell.cleared");
        }
    }
}
