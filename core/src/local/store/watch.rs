//! Wakes the processes that are blocked reading a stream.
//!
//! A reader sets its key's bit in its member's words, and then reads the stream. A writer, who has
//! the store meanwhile, leaves the key's signal in a ring and rings each member that has the bit.
//! It does so before its commit, so that being killed cannot lose the wake-up.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use foldhash::HashMap;

use crate::{
    broker::SharedBroker,
    local::{
        members::{folder::MemberFile, member::Member},
        shared::layout::MemberWords,
    },
};

fn bit(words: &MemberWords, signal: u64) -> (&AtomicU64, u64) {
    (&words.awaited_keys[(signal / 64) as usize % words.awaited_keys.len()], 1 << (signal % 64))
}

/// For whoever has the store.
pub(crate) fn signal(me: &Member, signal: u64) {
    let log = me.log();
    let is_waiting = |&slot: &usize| {
        let (word, bit) = bit(log.member(slot), signal);
        word.load(SeqCst) & bit != 0 && log.is_listening(slot)
    };
    let (mut waiting, ring_words) = (log.slots().filter(is_waiting).peekable(), &log.memory.header().signals);
    if waiting.peek().is_some() {
        let count = ring_words.count.load(SeqCst);
        ring_words.latest[count as usize % ring_words.latest.len()].store(signal, SeqCst);
        ring_words.count.store(count.wrapping_add(1), SeqCst);
        waiting.for_each(|slot| ring(me, slot));
    }
}

fn ring(me: &Member, slot: usize) {
    me.log().member(slot).bell.ring(|| {
        me.log().occupant(slot).is_some_and(|id| me.folder.ring(&MemberFile::Bell.of(id), 0).unwrap_or(false))
    });
}

/// The keys that this member's blocked reads wait for.
#[derive(Default)]
pub(crate) struct AwaitedKeys {
    /// By a bit's place: how many of them have it.
    counts: HashMap<u64, usize>,
    seen: u64,
}

impl AwaitedKeys {
    /// Call before listening.
    pub fn start(me: &Member, broker: &SharedBroker) -> Self {
        me.log().member(me.slot).awaited_keys.iter().for_each(|word| word.store(0, SeqCst));
        let mut watch = Self::default();
        broker.lock().awaited_keys().for_each(|signal| watch.count(me, signal, true));
        watch
    }

    pub fn count(&mut self, me: &Member, signal: u64, is_added: bool) {
        if self.counts.is_empty() {
            self.seen = me.log().memory.header().signals.count.load(SeqCst);
        }
        let words = me.log().member(me.slot);
        let (place, (word, bit)) = (signal % (64 * words.awaited_keys.len() as u64), bit(words, signal));
        let count = self.counts.entry(place).or_default();
        *count = if is_added { *count + 1 } else { count.saturating_sub(1) };
        if *count == 0 {
            self.counts.remove(&place);
            word.fetch_and(!bit, SeqCst);
        } else {
            word.fetch_or(bit, SeqCst);
        }
    }

    #[inline]
    pub fn wake_signalled(&mut self, me: &Member, broker: &SharedBroker) {
        if !self.counts.is_empty() {
            self.read_ring(me, broker);
        }
    }

    #[inline(never)]
    fn read_ring(&mut self, me: &Member, broker: &SharedBroker) {
        let ring = &me.log().memory.header().signals;
        let (length, count) = (ring.latest.len() as u64, ring.count.load(SeqCst));
        let first = std::mem::replace(&mut self.seen, count);
        if first != count {
            let mut broker = broker.lock();
            for number in (first..count).take(length as usize) {
                broker.wake_for_key(ring.latest[(number % length) as usize].load(SeqCst));
            }
            // Checked afterwards, since signals may have been overwritten while they were read.
            if ring.count.load(SeqCst).wrapping_sub(first) >= length {
                broker.wake_for_all_keys();
            }
        }
    }
}
