//! Copies this member's records from the log into its broker.

use std::sync::Arc;

use super::{
    block_reader::{self, BlockReader, KeptBlock},
    traffic::TrafficCounter,
};
use crate::{
    Message,
    broker::{
        Broker, Large, Payload, Uncounted,
        pacing::{BucketSet, Pace, RateBuckets},
    },
    local::{
        log::{Cursor, Damaged, Read},
        members::{member::Member, side_file::Copies},
        shared::record::{Addressee, LARGEST_IN_LOG, Record},
    },
};

// Small enough that a reader finds the copy still in its cache.
const BATCH_RECORDS: usize = 256;
const BATCH_BYTES: usize = 32 << 10;
/// A payload that stays in its block is not in the cache yet, and counts for this much less.
const IN_BLOCK_DISCOUNT: usize = 128;
/// A paced drain waits for at most this much at a time, or publishers would take its member for stuck.
const MOST_CHARGED: usize = 4 << 20;

/// The subscription versions that records may name.
pub(crate) struct Versions<'a> {
    /// The version that is in the broker's router.
    pub routed: u64,
    /// During a change, the version on its other side, and the subscriptions that that one lacks.
    pub other: Option<(u64, Option<&'a Uncounted<'a>>)>,
}

pub(crate) struct Drain {
    pub cursor: Cursor,
    /// These come before the log.
    copies: Option<Box<Copies>>,
    /// What is in the log has not been paced, so paced drains have buckets of their own.
    buckets: RateBuckets,
    /// Those that the last message was charged to.
    awaited: BucketSet,
    pub blocks: BlockReader,
    /// That of the last message from the outbox. Whoever takes over from a killed sender may repeat that
    /// one, and a sender that was paused may repeat an earlier one.
    last_stamp: u64,
    /// How many members the last message went to.
    pub fan_out: usize,
    /// Present while `nearcast top` is watching.
    pub traffic_counter: Option<TrafficCounter>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DrainMode {
    Plain,
    /// Ends early rather than feed a paced mailbox faster than its reader is promised.
    Paced,
}

impl Drain {
    pub fn new(cursor: Cursor) -> Self {
        let (buckets, awaited, blocks) = Default::default();
        Self {
            cursor,
            copies: None,
            buckets,
            awaited,
            blocks,
            last_stamp: 0,
            fan_out: 1,
            traffic_counter: None,
        }
    }

    pub fn has_copies(&self) -> bool {
        self.copies.is_some()
    }

    /// Whether a paced drain is ahead of its pace.
    pub fn must_pause(&self) -> bool {
        self.buckets.in_debt(self.awaited) != 0
    }

    /// Moves one batch, and says whether that was the last.
    pub fn batch(
        &mut self,
        me: &Arc<Member>,
        broker: &mut Broker,
        versions: &Versions<'_>,
        mode: DrainMode,
    ) -> Result<bool, Damaged> {
        let (mut records, mut bytes, mut place) = (0, 0, 0);
        let routed = Addressee::new(me.slot, versions.routed);
        let other = versions.other.map(|(version, skip)| (Addressee::new(me.slot, version), skip));
        let visit = |record: &[u8]| {
            let Some(record) = Record::parse(record) else {
                broker.report_unknown_gap();
                return false;
            };
            if !record.is_message {
                return true;
            }
            // Any other version is that of an earlier member in this slot.
            let skip = match (record.recipient(me.slot, &mut place), other) {
                (Some(named), _) if named == routed => None,
                (Some(named), Some((other, skip))) if named == other => skip,
                _ => return true,
            };
            match record.stamp.map(|stamp| u64::from_ne_bytes(*stamp)) {
                Some(stamp) if stamp <= self.last_stamp => return true,
                stamp => self.last_stamp = stamp.unwrap_or(self.last_stamp),
            }
            let (message, mut payload) = (&record.message, record.message.data.len());
            if let Some((block, length)) = record.block() {
                payload = length;
                if records > 0 {
                    BlockReader::look_ahead(me, block);
                }
                match self.blocks.keep(me, block, length) {
                    Some(kept) => bytes += deliver_block(me, broker, message, kept, skip, mode),
                    None => broker.report_loss(message, skip),
                }
            } else {
                bytes += payload + message.channel.len();
                broker.deliver(message, skip);
            }
            if let Some(traffic_counter) = &mut self.traffic_counter {
                traffic_counter.count(message, payload);
            }
            (records, self.fan_out) = (records + 1, record.fan_out());
            if mode == DrainMode::Paced && record.is_paced {
                let behind = broker.pace(message.sharded, message.channel, None).awaited;
                // Holding an answering reader's log back would make the others who answer wait for it.
                self.awaited = behind & !me.log().memory.buckets(me.slot).answering(behind);
                if self.awaited != 0 {
                    self.buckets.charge(Pace::of(self.awaited), payload.min(MOST_CHARGED));
                    return self.buckets.in_debt(self.awaited) == 0 && records < BATCH_RECORDS;
                }
            }
            records < BATCH_RECORDS && bytes < BATCH_BYTES
        };
        let mut read = match &mut self.copies {
            None => me.log().read(me.slot, &mut self.cursor, visit)?,
            Some(copies) => match copies.read(me, &mut self.cursor, visit) {
                Some(read) => read,
                None => {
                    self.copies = None;
                    Read::More
                }
            },
        };
        if read == Read::Copied {
            self.copies = Copies::take(me, &mut self.cursor)?.map(Box::new);
            read = if self.copies.is_some() { Read::More } else { Read::Overrun };
        }
        if read == Read::Overrun {
            broker.report_unknown_gap();
        }
        Ok(read == Read::CaughtUp)
    }
}

/// Returns what it counts for in a batch.
#[inline(never)]
fn deliver_block(
    me: &Member,
    broker: &mut Broker,
    envelope: &Message<&[u8]>,
    kept: KeptBlock,
    skip: Option<&Uncounted<'_>>,
    mode: DrainMode,
) -> usize {
    let message = Message { data: kept.as_ref(), ..*envelope };
    let (length, right_behind) = (message.data.len(), &|| block_reader::addressed_bytes(me));
    let is_small = length <= LARGEST_IN_LOG;
    // A reader that has fallen behind would keep very many small blocks.
    if !kept.may_stay(me, broker.memory_limit()) || is_small && mode == DrainMode::Paced {
        broker.deliver_large(&message, &Large { payload: None, right_behind }, skip);
        return length;
    }
    let payload: Payload = Arc::new(kept.for_the_application());
    broker.deliver_large(
        &Message { data: (*payload).as_ref(), ..*envelope },
        &Large { payload: Some(&payload), right_behind },
        skip,
    );
    length / IN_BLOCK_DISCOUNT
}
