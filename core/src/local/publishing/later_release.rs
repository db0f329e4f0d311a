//! For tests: has this build play a later release, when `NEARCAST_TEST_LATER_RELEASE` is 1.
//!
//! It does all that the format allows such a release. It claims a feature, fills spare words, and follows
//! each message with a record of a new kind.

use std::sync::{
    LazyLock,
    atomic::Ordering::{Acquire, Relaxed, Release},
};

use super::peers::Peers;
use crate::{
    local::{
        log::{Commit, Hint},
        members::member::Member,
        shared::record::KIND_SHIFT,
    },
    sys::test_setting,
};

static IS_PLAYING: LazyLock<bool> = LazyLock::new(|| test_setting("NEARCAST_TEST_LATER_RELEASE") == Some(1));
const FEATURE: u64 = 1 << 31;
const KIND: u32 = 15;

pub(super) fn after_message(me: &Member, peers: &Peers, hint: &mut Hint) {
    if !*IS_PLAYING {
        return;
    }
    let (log, spare) = (me.log(), me.log().memory.spare());
    let claim = |id: u64| id >> 32 << 32 | FEATURE;
    spare.members[me.slot].words.iter().for_each(|word| word.store(u64::MAX, Relaxed));
    spare.members[me.slot].features.store(claim(me.id), Release);
    // The test reads these two counts from the file.
    let [records, uses_of_feature, rest @ ..] = &spare.bus;
    rest.iter().for_each(|word| word.store(u64::MAX, Relaxed));
    if me.occupants().all(|(slot, id)| spare.members[slot].features.load(Acquire) == claim(id)) {
        uses_of_feature.fetch_add(1, Relaxed);
    }
    let (data, route) = (b"not a message", &peers.route);
    let parts = [&(KIND << KIND_SHIFT | data.len() as u32).to_ne_bytes()[..], &route.envelope, data];
    let append = |head| log.append(me.slot, head, hint, route.epoch, &route.slots, parts);
    if log.head().and_then(append) == Ok(Commit::Done) {
        records.fetch_add(1, Relaxed);
    }
}
