//! The unread events of a subscriber that wants only the newest messages of each channel.
//!
//! Each channel has a window of its newest `depth` messages. One that leaves the window is *replaced*,
//! which is no loss. One that is missing from it is reported as a gap when the reader gets there.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    sync::Arc,
};

use foldhash::HashMap;

use super::Batch;
use crate::{Event, Message};

/// What a batch of its own and its place in the maps add to a message's weight.
const BATCH_WEIGHT: usize = 384;

/// Names a channel and the subscription that it comes by. A channel that matches two subscriptions is
/// kept for each, since a server sends it for each.
type ChannelKey = Arc<[u8]>;

/// Each message has a batch to itself, so that it can be replaced until the moment that it is read.
#[derive(Default)]
pub(super) struct Latest {
    pub depth: usize,
    last_number: u64,
    /// In the order of arrival. Those with no key hold notices.
    batches: BTreeMap<u64, (Batch, Option<ChannelKey>)>,
    windows: HashMap<ChannelKey, Window>,
    /// The numbers of the messages that are not the newest of their channel.
    superseded: BTreeSet<u64>,
    /// The number of the last batch of notices.
    last_notices: u64,
    /// The messages of the channels that were given up whole. They were older than all that is left.
    lost_at_front: u64,
    pub weight: usize,
    pub private_bytes: usize,
    pub replaced: u64,
    /// The losses that [`Latest::pop`] has reported, until the mailbox counts them.
    pub lost: u64,
}

#[derive(Default)]
struct Window {
    /// How many messages before these were given up for lack of room.
    lost: u64,
    /// The oldest first.
    numbers: VecDeque<u64>,
}

fn key(message: &Message<&[u8]>) -> ChannelKey {
    let pattern = message.pattern.unwrap_or_default();
    let kind = [message.sharded.into(), message.pattern.is_some().into()];
    [&kind, &(pattern.len() as u32).to_ne_bytes()[..], pattern, message.channel].concat().into()
}

impl Latest {
    pub fn new(depth: usize) -> Self {
        Self { depth, ..Self::default() }
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.batches.values().map(|(batch, _)| batch)
    }

    /// `batch` holds the message, or a gap in its place if its payload was lost on the way.
    pub fn push_message(&mut self, message: &Message<&[u8]>, batch: Batch) {
        let key = key(message);
        let number = self.push(batch, Some(key.clone()));
        let window = self.windows.entry(key).or_default();
        self.superseded.extend(window.numbers.back());
        window.numbers.push_back(number);
        if window.lost + window.numbers.len() as u64 > self.depth as u64 {
            self.replaced += 1;
            if window.lost > 0 {
                window.lost -= 1;
            } else if let Some(oldest) = window.numbers.pop_front() {
                self.remove(oldest);
            }
        }
    }

    pub fn push_notices(&mut self, batch: Batch) {
        self.last_notices = self.push(batch, None);
    }

    /// Gives up the oldest messages. The newest of each channel stays, unless the weight is over `hard_limit`.
    pub fn shrink_to(&mut self, limit: usize, hard_limit: usize) {
        while self.weight > limit.min(hard_limit)
            && let Some(&oldest) = self.superseded.first()
        {
            self.give_up(oldest);
        }
        while self.weight > hard_limit
            && let Some((&oldest, _)) =
                self.batches.range(..self.last_number).find(|(_, (_, key))| key.is_some())
        {
            self.give_up(oldest);
        }
    }

    pub fn pop(&mut self) -> Option<Batch> {
        let (&first, (_, key)) = self.batches.first_key_value()?;
        let window = key.as_ref().and_then(|key| self.windows.get_mut(key));
        let lost =
            window.map_or(0, |window| mem::take(&mut window.lost) + mem::take(&mut self.lost_at_front));
        if lost > 0 {
            let mut gap = Batch::default();
            gap.push_notice(Event::Gap { lost: Some(lost) });
            self.lost += lost;
            return Some(gap);
        }
        let (batch, key) = self.remove(first)?;
        if let Some(key) = key {
            self.lost += u64::from(!batch.ends_in_a_message());
            self.leave_window(&key, 0);
        }
        Some(batch)
    }

    /// Adds a loss to the last notice, if that is a gap. Otherwise gaps would pile up between replaced messages.
    pub fn widen_gap(&mut self, lost: Option<u64>) -> bool {
        self.batches.get_mut(&self.last_notices).is_some_and(|(notices, _)| notices.widen_gap(lost))
    }

    fn push(&mut self, batch: Batch, key: Option<ChannelKey>) -> u64 {
        self.last_number += 1;
        self.weight += BATCH_WEIGHT + batch.weight();
        self.private_bytes += batch.private_bytes();
        self.batches.insert(self.last_number, (batch, key));
        self.last_number
    }

    fn remove(&mut self, number: u64) -> Option<(Batch, Option<ChannelKey>)> {
        let (batch, key) = self.batches.remove(&number)?;
        self.superseded.remove(&number);
        self.weight -= BATCH_WEIGHT + batch.weight();
        self.private_bytes -= batch.private_bytes();
        Some((batch, key))
    }

    /// For the oldest message of its channel.
    fn give_up(&mut self, number: u64) {
        if let Some((_, Some(key))) = self.remove(number) {
            self.leave_window(&key, 1);
        }
    }

    /// Takes the oldest message out of a channel's window, and adds `lost` to its losses.
    fn leave_window(&mut self, key: &ChannelKey, lost: u64) {
        let Some(window) = self.windows.get_mut(key) else { return };
        window.numbers.pop_front();
        window.lost += lost;
        if window.numbers.is_empty() {
            self.lost_at_front += window.lost;
            self.windows.remove(key);
        }
    }
}
