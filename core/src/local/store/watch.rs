//! Passes [signals](Signal) between processes.
//!
//! Each signal has a place, which is one bit of a member's words. A writer sets that bit and rings the
//! member. It does so before its commit, so that being killed cannot lose the wake-up.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use foldhash::HashMap;

use crate::{
    broker::{SharedBroker, Signal},
    local::members::{folder::MemberFile, member::Member},
};

fn bit(words: &[AtomicU64; Signal::PLACES / 64], signal: Signal) -> (&AtomicU64, u64) {
    (&words[signal.place() / 64], 1 << (signal.place() % 64))
}

/// For whoever has the store.
pub(crate) fn signal(me: &Member, signal: Signal) {
    let log = me.log();
    let is_meant = |&slot: &usize| match signal.slot() {
        Some(only) => slot == only,
        None => {
            let (word, bit) = bit(&log.member(slot).awaited_keys, signal);
            word.load(SeqCst) & bit != 0
        }
    };
    for slot in log.slots().filter(is_meant).filter(|&slot| log.is_listening(slot)) {
        let (word, bit) = bit(&log.member(slot).signals, signal);
        word.fetch_or(bit, SeqCst);
        log.member(slot).bell.ring(|| {
            log.occupant(slot).is_some_and(|id| me.folder.ring(&MemberFile::Bell.of(id), 0).unwrap_or(false))
        });
    }
}

/// The signals that this member waits for.
#[derive(Default)]
pub(crate) struct AwaitedKeys {
    /// How many watches of keys have each place.
    counts: HashMap<usize, usize>,
    watches: usize,
}

impl AwaitedKeys {
    /// Call before listening.
    pub fn start(me: &Member, broker: &SharedBroker) -> Self {
        me.log().member(me.slot).awaited_keys.iter().for_each(|word| word.store(0, SeqCst));
        let mut watch = Self::default();
        broker.lock().awaited_keys().for_each(|signal| watch.count(me, signal, true));
        watch
    }

    pub fn count(&mut self, me: &Member, signal: Signal, is_added: bool) {
        let change = if is_added { 1 } else { -1 };
        self.watches = self.watches.saturating_add_signed(change);
        if signal.slot().is_none() {
            let (word, bit) = bit(&me.log().member(me.slot).awaited_keys, signal);
            let count = self.counts.entry(signal.place()).or_default();
            *count = count.saturating_add_signed(change);
            _ = if *count == 0 { word.fetch_and(!bit, SeqCst) } else { word.fetch_or(bit, SeqCst) };
        }
    }

    #[inline]
    pub fn wake_signalled(&self, me: &Member, broker: &SharedBroker) {
        if self.watches > 0 {
            take_signals(me, broker);
        }
    }
}

#[inline(never)]
fn take_signals(me: &Member, broker: &SharedBroker) {
    let words = me.log().member(me.slot).signals.iter().enumerate();
    for (index, word) in words.filter(|(_, word)| word.load(SeqCst) != 0) {
        let (bits, mut broker) = (word.swap(0, SeqCst), broker.lock());
        (0..64).filter(|bit| bits >> bit & 1 != 0).for_each(|bit| broker.wake_place(64 * index + bit));
    }
}
