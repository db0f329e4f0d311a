//! The channels on which something was lately published to no one, for `nearcast top`.
//!
//! They lie in the arena, so they outlast their publishers. Writers take no lock: a name that two of
//! them have torn no longer has its hash, and is passed over.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use twox_hash::XxHash3_64;

use crate::{
    local::shared::memory::{UNHEARD_NAME_BYTES, UnheardWords},
    snapshot::Unheard,
    sys::clock,
};

/// How many names one process writes in a tick of the coarse clock, which bounds what a flood costs.
const NAMES_PER_TICK: u32 = 16;
const FORGOTTEN_AFTER_MS: u64 = 15 * 60 * 1_000;

#[derive(Default)]
pub(crate) struct UnheardWriter {
    tick_ms: u64,
    names_left: u32,
}

/// The shape is the channel's length, and in its lowest bit whether it is a shard channel.
fn hash(shape: u64, start_of_name: &[u8]) -> u64 {
    XxHash3_64::oneshot(start_of_name) ^ shape
}

impl UnheardWriter {
    #[inline(never)]
    pub fn note(&mut self, table: &[UnheardWords], sharded: bool, channel: &[u8], now_ms: u64) {
        if self.tick_ms != now_ms {
            *self = Self { tick_ms: now_ms, names_left: NAMES_PER_TICK };
        }
        let (shape, start) = (
            (channel.len() as u64) << 1 | u64::from(sharded),
            &channel[..channel.len().min(UNHEARD_NAME_BYTES)],
        );
        let hash = hash(shape, start);
        let places = &table[(hash >> 32) as usize % (table.len() - 3)..][..4];
        let place = match places.iter().find(|place| place.hash.load(Relaxed) == hash) {
            Some(known) if known.at_ms.load(Relaxed) == now_ms => return,
            Some(known) => known,
            None if self.names_left == 0 => return,
            None => places.iter().min_by_key(|place| place.at_ms.load(Relaxed)).unwrap_or(&places[0]),
        };
        self.names_left = self.names_left.saturating_sub(1);
        let mut name = [[0; 8]; UNHEARD_NAME_BYTES / 8];
        name.as_flattened_mut()[..start.len()].copy_from_slice(start);
        place.name.iter().zip(name).for_each(|(word, bytes)| word.store(u64::from_ne_bytes(bytes), Relaxed));
        let (UnheardWords { hash: own_hash, shape: own_shape, at_ms, pid, .. }, own_pid) =
            (place, std::process::id());
        for (word, value) in [(own_shape, shape), (pid, own_pid.into()), (at_ms, now_ms), (own_hash, hash)] {
            word.store(value, Relaxed);
        }
    }
}

/// The latest first. Their subscribers are left for the caller to count.
pub(crate) fn recent(table: &[UnheardWords]) -> Vec<Unheard> {
    let (load, now_ms) = (|word: &AtomicU64| word.load(Relaxed), clock::coarse_ms());
    let read = |place: &UnheardWords| {
        let (shape, name) = (load(&place.shape), place.name.each_ref().map(|word| load(word).to_ne_bytes()));
        let name = &name.as_flattened()[..(shape >> 1).min(UNHEARD_NAME_BYTES as u64) as usize];
        let age_ms = now_ms.abs_diff(load(&place.at_ms));
        (hash(shape, name) == load(&place.hash) && age_ms < FORGOTTEN_AFTER_MS).then(|| Unheard {
            sharded: shape & 1 == 1,
            name: name.to_vec(),
            is_cut_short: shape >> 1 > name.len() as u64,
            age_ms,
            pid: load(&place.pid) as u32,
            subscribers_now: 0,
        })
    };
    let mut all: Vec<_> = table.iter().filter_map(read).collect();
    all.sort_by(|one, other| (one.age_ms, &one.name).cmp(&(other.age_ms, &other.name)));
    all
}
