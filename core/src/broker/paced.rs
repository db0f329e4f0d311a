//! The mailboxes that publishers wait for, and the subscriptions that lead to them.

use std::{collections::hash_map::Entry, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{
    Change,
    pacing::{BucketSet, MAILBOX_BUCKETS},
};
use crate::Scope;

type Subscription = (Scope, Arc<[u8]>);

/// Tells publishers in other processes. It is called under the broker's lock.
pub(crate) trait PacingReport: Send {
    fn set_until(&self, until_ms: u64);
    fn set_buckets(&self, scope: Scope, name: &[u8], buckets: BucketSet);
}

#[derive(Default)]
pub(super) struct PacedMailboxes {
    /// No mailbox is paced past this time. Zero if none is.
    pub until_ms: u64,
    /// No mailbox's time runs out before this.
    first_end_ms: u64,
    /// By mailbox: its bucket, and until when it is paced.
    paced: HashMap<u32, (usize, u64)>,
    mailboxes_on_bucket: [u32; MAILBOX_BUCKETS],
    /// The subscriptions of every mailbox.
    topics: Vec<HashSet<Subscription>>,
    counts: BucketCounts,
}

/// For each topic, how many paced mailboxes on each bucket subscribe to it.
#[derive(Default)]
struct BucketCounts {
    counts: HashMap<Subscription, [u32; MAILBOX_BUCKETS]>,
    report: Option<Box<dyn PacingReport>>,
}

impl BucketCounts {
    fn add(&mut self, topic: &Subscription, bucket: usize, step: i32) {
        let counts = self.counts.entry(topic.clone()).or_default();
        counts[bucket] = counts[bucket].saturating_add_signed(step);
        if *counts == [0; MAILBOX_BUCKETS] {
            self.counts.remove(topic);
        }
        self.report(topic);
    }

    fn report(&self, topic: &Subscription) {
        let Some(report) = &self.report else { return };
        let counts = self.counts.get(topic).into_iter().flatten().enumerate();
        report.set_buckets(
            topic.0,
            &topic.1,
            counts.map(|(bucket, &count)| u8::from(count > 0) << bucket).sum(),
        );
    }
}

impl PacedMailboxes {
    pub fn bucket_of(&self, mailbox: u32, now_ms: u64) -> BucketSet {
        self.paced.get(&mailbox).map_or(0, |&(bucket, until_ms)| u8::from(now_ms < until_ms) << bucket)
    }

    /// Has publishers wait for a mailbox until a time, or no longer.
    pub fn set(&mut self, mailbox: u32, until_ms: Option<u64>, now_ms: u64) {
        match (self.paced.entry(mailbox), until_ms) {
            (Entry::Occupied(mut paced), Some(until_ms)) => paced.get_mut().1 = until_ms,
            (Entry::Vacant(unpaced), Some(until_ms)) => {
                let bucket =
                    (0..MAILBOX_BUCKETS).min_by_key(|&bucket| self.mailboxes_on_bucket[bucket]).unwrap_or(0);
                unpaced.insert((bucket, until_ms));
                self.first_end_ms = self.first_end_ms.min(until_ms);
                self.count(mailbox, bucket, 1);
            }
            (_, None) => self.remove(mailbox),
        }
        self.refresh(until_ms.unwrap_or(0), now_ms);
    }

    /// Forgets the mailboxes whose time has run out, which would otherwise be paced for as long as another is.
    /// Pacing then lasts at least until `until_ms`, if any mailbox is left.
    pub fn refresh(&mut self, until_ms: u64, now_ms: u64) {
        if now_ms >= self.first_end_ms {
            let stalled = self.paced.iter().filter(|(_, (_, until_ms))| *until_ms <= now_ms);
            let stalled: Vec<u32> = stalled.map(|(&mailbox, _)| mailbox).collect();
            stalled.into_iter().for_each(|mailbox| self.remove(mailbox));
            self.first_end_ms = self.paced.values().map(|(_, until_ms)| *until_ms).min().unwrap_or(u64::MAX);
        }
        let before = self.until_ms;
        self.until_ms = if self.paced.is_empty() { 0 } else { before.max(until_ms) };
        if let Some(report) = self.counts.report.as_ref().filter(|_| self.until_ms != before) {
            report.set_until(self.until_ms);
        }
    }

    fn remove(&mut self, mailbox: u32) {
        if let Some((bucket, _)) = self.paced.remove(&mailbox) {
            self.count(mailbox, bucket, -1);
        }
    }

    fn count(&mut self, mailbox: u32, bucket: usize, step: i32) {
        self.mailboxes_on_bucket[bucket] = self.mailboxes_on_bucket[bucket].saturating_add_signed(step);
        let topics = self.topics.get(mailbox as usize).into_iter().flatten();
        topics.for_each(|topic| self.counts.add(topic, bucket, step));
        if self.paced.is_empty() {
            self.counts.counts = HashMap::default();
        }
    }

    pub fn apply(&mut self, change: &Change) {
        let index = change.mailbox.index;
        if self.topics.len() <= index as usize {
            self.topics.resize_with(index as usize + 1, HashSet::default);
        }
        let (topics, paced) = (&mut self.topics[index as usize], self.paced.get(&index));
        for topic in change.names.iter().map(|name| (change.scope, name.clone())) {
            let is_changed =
                if change.subscribing { topics.insert(topic.clone()) } else { topics.remove(&topic) };
            match paced {
                Some(&(bucket, _)) if is_changed => {
                    self.counts.add(&topic, bucket, if change.subscribing { 1 } else { -1 });
                }
                // The change was recorded for publishers outside this lock, with buckets that may be out of date.
                _ => self.counts.report(&topic),
            }
        }
        if topics.len() < topics.capacity() / 8 {
            topics.shrink_to(topics.len() * 2);
        }
    }

    pub fn report_to(&mut self, report: Box<dyn PacingReport>) {
        report.set_until(self.until_ms);
        self.counts.report = Some(report);
        self.counts.counts.keys().for_each(|topic| self.counts.report(topic));
    }
}
