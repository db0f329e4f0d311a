//! The unread events of a subscriber that wants only the newest messages of each channel.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::Batch;
use crate::{Event, Message};

/// What a batch of its own and its place in the maps add to a message's weight.
const BATCH_WEIGHT: usize = 384;

/// Each message has a batch to itself, so that it can be replaced until the moment that it is read.
#[derive(Default)]
pub(super) struct Latest {
    depth: usize,
    last_number: u64,
    /// In the order of arrival.
    batches: BTreeMap<u64, Batch>,
    /// The numbers of each channel's messages, the oldest first.
    channels: HashMap<Vec<u8>, VecDeque<u64>>,
    /// The number of the last batch that holds no message.
    last_notices: u64,
    pub weight: usize,
    pub replaced: u64,
}

/// A channel that matches two subscriptions is kept for each, since a server sends it for each.
fn key(message: &Message<&[u8]>) -> Vec<u8> {
    let pattern = message.pattern.unwrap_or_default();
    let kind = [message.sharded.into(), message.pattern.is_some().into()];
    [&kind, &(pattern.len() as u32).to_ne_bytes()[..], pattern, message.channel].concat()
}

fn key_of(batch: &Batch) -> Option<Vec<u8>> {
    if let Event::Message(message) = batch.event(0) { Some(key(&message)) } else { None }
}

impl Latest {
    pub fn new(depth: usize) -> Self {
        Self { depth, ..Self::default() }
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.batches.values()
    }

    /// Takes out the message that this one replaces, if there is one, and it weighs `excess` or is no smaller.
    pub fn make_room_for(&mut self, message: &Message<&[u8]>, excess: usize) -> Option<Batch> {
        let oldest = *self.channels.get(&key(message)).filter(|kept| kept.len() >= self.depth)?.front()?;
        let old = self.batches.get(&oldest)?;
        let is_no_smaller =
            matches!(old.event(0), Event::Message(old) if old.data.len() >= message.data.len());
        if !is_no_smaller && BATCH_WEIGHT + old.weight() < excess {
            return None;
        }
        self.replaced += 1;
        self.remove(oldest)
    }

    /// `batch` holds one message, or any number of other events.
    pub fn push(&mut self, batch: Batch) {
        self.last_number += 1;
        self.weight += BATCH_WEIGHT + batch.weight();
        match key_of(&batch) {
            Some(key) => self.channels.entry(key).or_default().push_back(self.last_number),
            None => self.last_notices = self.last_number,
        }
        self.batches.insert(self.last_number, batch);
    }

    pub fn pop(&mut self) -> Option<Batch> {
        self.remove(*self.batches.first_key_value()?.0)
    }

    /// Adds a loss to the last notice, if that is a gap. Otherwise gaps would pile up between replaced messages.
    pub fn widen_gap(&mut self, lost: Option<u64>) -> bool {
        self.batches.get_mut(&self.last_notices).is_some_and(|notices| notices.widen_gap(lost))
    }

    /// A message must be the oldest of its channel.
    fn remove(&mut self, number: u64) -> Option<Batch> {
        let batch = self.batches.remove(&number)?;
        self.weight -= BATCH_WEIGHT + batch.weight();
        if let Some(key) = key_of(&batch) {
            let kept = self.channels.get_mut(&key)?;
            kept.pop_front();
            if kept.is_empty() {
                self.channels.remove(&key);
            }
        }
        Some(batch)
    }
}
