//! Slows publishers to what a reader that has fallen behind is promised: 10,000 messages, or
//! 40 MB, a second.
//!
//! Each message for such a reader adds to the debt in its *rate bucket*. Time pays the debt off, and
//! publishers wait while it is a millisecond or more.

use std::{
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::sys::clock;

const UNIT_BYTES: usize = 4 << 10;
/// What a reader at the promised pace spends on one unit.
pub(super) const UNIT_US: u64 = 100;
/// Debts are waited off this much at a time, so that a reader that catches up is noticed.
pub(crate) const PAUSE: Duration = Duration::from_millis(1);
const LARGEST_DEBT_US: u64 = 1_000_000;
/// No pacing is asked for further ahead than this, unless the word was damaged or is from another boot.
const HORIZON_MS: u64 = 10_000;
/// A reader counts as answering for this long after it published into its own mailbox.
const ANSWERING_MS: u32 = 50;

/// Each mailbox that is behind has a bucket of its own, until a process has more of them than this.
pub(super) const MAILBOX_BUCKETS: usize = 7;
const BUCKETS: usize = MAILBOX_BUCKETS + 1;
/// The bucket of a process that has not even moved its messages into its mailboxes.
pub(crate) const PROCESS_BUCKET: BucketSet = 1 << MAILBOX_BUCKETS;

/// A bit for each bucket.
pub(crate) type BucketSet = u8;

/// The unread bytes from which a reader with this limit paces. With the default limit, the rest
/// holds all that paced publishers can send in the longest stall.
#[inline]
pub(crate) fn threshold(limit: usize) -> usize {
    limit / 8
}

/// What a payload costs: one unit for each started 4 KiB.
#[inline]
pub(crate) fn units(payload: usize) -> u64 {
    payload.div_ceil(UNIT_BYTES).max(1) as u64
}

/// Whether pacing that was asked for until `until_ms` still applies.
#[inline]
pub(crate) fn is_on(until_ms: u64, now_ms: u64) -> bool {
    now_ms < until_ms && until_ms - now_ms < HORIZON_MS
}

/// A message that this very thread is publishing. It does not wait for a mailbox that it reads.
#[derive(Clone, Copy)]
pub(crate) struct OwnPublish {
    pub payload: usize,
    pub caller_may_block: bool,
}

/// The buckets of the mailboxes that one message would fill, in one process.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    /// Those that the publisher waits for.
    pub awaited: BucketSet,
    /// Those of the mailboxes that the publishing thread reads itself.
    pub own: BucketSet,
}

impl Pace {
    pub fn of(buckets: BucketSet) -> Self {
        Self { awaited: buckets, own: 0 }
    }

    #[inline]
    pub fn is_none(self) -> bool {
        self.awaited | self.own == 0
    }
}

/// The buckets of one process.
#[derive(Default)]
#[repr(C)]
pub(crate) struct RateBuckets {
    /// When each one's debt will have been paid.
    paid_at_us: [AtomicU64; BUCKETS],
    /// When each one's reader last published into its own mailbox, by the low bits of the clock.
    answered_ms: [AtomicU32; BUCKETS],
}

impl RateBuckets {
    /// Those of `set` that a publisher has to wait for.
    pub fn in_debt(&self, set: BucketSet) -> BucketSet {
        filter(set, |index| {
            debt_us(self.paid_at_us[index].load(Relaxed), clock::precise_us()) >= PAUSE.as_micros() as u64
        })
    }

    /// Those of `set` whose readers are behind, and are publishing on a channel that they hear.
    ///
    /// Such readers do not wait for each other: each could catch up only as fast as the others let it
    /// answer, so none ever would. They all pace whoever gives them their work.
    pub fn answering(&self, set: BucketSet) -> BucketSet {
        filter(set, |index| {
            (clock::coarse_ms() as u32).wrapping_sub(self.answered_ms[index].load(Relaxed)) < ANSWERING_MS
        })
    }

    pub fn charge(&self, pace: Pace, payload: usize) {
        for index in indexes(pace.awaited | pace.own) {
            let now_us = clock::precise_us();
            let charged = |time| LARGEST_DEBT_US.min(debt_us(time, now_us) + units(payload) * UNIT_US);
            let _ =
                self.paid_at_us[index].fetch_update(Relaxed, Relaxed, |time| Some(now_us + charged(time)));
        }
        indexes(pace.own).for_each(|index| self.answered_ms[index].store(clock::coarse_ms() as u32, Relaxed));
    }
}

fn indexes(set: BucketSet) -> impl Iterator<Item = usize> {
    (0..BUCKETS).filter(move |index| set >> index & 1 != 0)
}

fn filter(set: BucketSet, is_wanted: impl Fn(usize) -> bool) -> BucketSet {
    indexes(set).filter(|&index| is_wanted(index)).map(|index| 1 << index).sum()
}

/// A time that is far ahead was damaged, or is from another boot.
fn debt_us(paid_at_us: u64, now_us: u64) -> u64 {
    Some(paid_at_us.saturating_sub(now_us)).filter(|&debt| debt < 2 * LARGEST_DEBT_US).unwrap_or(0)
}
