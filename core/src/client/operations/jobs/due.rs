//! Finds the entries that are due: those whose pause is over, and those whose lease has run out.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use super::{
    group::{Group, PendingEntry, RETURNED, lease_in, pending_entries},
    options::DEFAULT_LEASE,
    worker::Worker,
};
use crate::{Result, client::operations::follow::words, stream_id::StreamId};

/// How many pending entries one question asks for.
const PAGE: usize = 64;
/// A worker that is busy, or that could not see all pending entries, looks at least this often.
const SHORT_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct DueEntries {
    /// Each with the idle time that claiming it takes.
    pub found: BTreeMap<StreamId, Duration>,
    /// Since when each of these workers has been seen to be late with a renewal.
    late: BTreeMap<Vec<u8>, Instant>,
    last_look: Instant,
    next_look: Instant,
    /// Listing a group's consumers takes time in proportion to their number. So its workers take turns at it, unless that changes.
    looks_since_listing: u64,
    listed: Option<u64>,
    /// Of the other workers' leases.
    shortest_lease: Option<Duration>,
}

impl DueEntries {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            found: BTreeMap::new(),
            late: BTreeMap::new(),
            last_look: now,
            next_look: now,
            looks_since_listing: 0,
            listed: None,
            shortest_lease: None,
        }
    }

    pub fn look_now(&mut self) {
        self.next_look = self.last_look;
    }

    /// A worker that is not blocked does not listen to the others, so it looks more often.
    pub fn until_next_look(&self, is_blocked: bool) -> Duration {
        let next =
            if is_blocked { self.next_look } else { self.next_look.min(self.last_look + SHORT_PERIOD) };
        next.saturating_duration_since(Instant::now())
    }

    /// Returns whether the group has entries that it has not read.
    pub async fn look(&mut self, worker: &Worker) -> Result<bool> {
        let (group, began) = (&worker.group, Instant::now());
        let period = self.period(group);
        // Reading none of its own entries shows that this worker is alive. Leases that are being renewed are not listed.
        let show_life = group.read_command(words!["COUNT", "1"], &StreamId::new(u64::MAX, 0).text());
        let [_, groups, pending] = worker
            .run([show_life, group.groups_command(), group.pending_command(period / 2, PAGE, None)])
            .await?;
        let (own, mut pending) = (group.find_in(groups)?, pending_entries(pending)?);
        let has_unlisted = own.number("pending") > Some(pending.len() as u64);
        let mut pause = if has_unlisted { period / 2 } else { period };
        if pending.len() == PAGE {
            pause = pause.min(SHORT_PERIOD);
            pending.extend(self.due_by_holder(worker).await?);
        }
        self.tend_consumers(group, own.number("consumers").unwrap_or(0)).await?;
        if self.period(group) < period {
            pause = Duration::ZERO;
        }

        let state = worker.state.lock();
        // After an outage, the other workers get time to renew what they could not.
        let grace = state
            .last_outage
            .map_or(Duration::ZERO, |time| (group.policy.period() / 2).saturating_sub(time.elapsed()));
        let (answered, were_late) = (Instant::now(), mem::take(&mut self.late));
        for PendingEntry { id, holder, idle, .. } in
            pending.into_iter().filter(|entry| !state.holds(entry.id))
        {
            let lease = group.lease_of(&holder);
            let (mut left, notice) = (lease.saturating_sub(idle), lease.min(DEFAULT_LEASE) / 4);
            // A store that stalls ages every lease. So the holder gets the last part of its lease from when it is seen to be late.
            if holder != RETURNED && left > notice {
                left -= notice;
            } else if holder != RETURNED {
                let seen = were_late.get(&holder).filter(|&&seen| idle > answered - seen + notice);
                let since = *self.late.entry(holder).or_insert(*seen.unwrap_or(&answered));
                left = left.max(grace).max((since + notice).saturating_duration_since(began));
            }
            match left {
                Duration::ZERO => _ = self.found.insert(id, lease),
                // The store counts whole milliseconds.
                left => pause = pause.min(left + Duration::from_millis(1)),
            }
        }
        // More may be due than were listed.
        (self.last_look, self.next_look) = (began, if self.found.is_empty() { began + pause } else { began });
        Ok(own.number("lag") > Some(0))
    }

    /// A worker looks often enough for the shortest lease in its group.
    fn period(&self, group: &Group) -> Duration {
        group.policy.period().min(self.shortest_lease.unwrap_or(Duration::MAX))
    }

    /// Removes the consumers that have gone, and learns the leases of the rest.
    async fn tend_consumers(&mut self, group: &Group, count: u64) -> Result<()> {
        self.looks_since_listing += 1;
        if self.listed == Some(count) && (count < 2 || self.looks_since_listing < count) {
            return Ok(());
        }
        let consumers = group.consumers().await?;
        group.remove_gone(&consumers).await?;
        let others = consumers.iter().map(|other| other.bytes("name")).filter(|&name| name != group.consumer);
        self.shortest_lease = others.filter_map(lease_in).min();
        let known = self.shortest_lease.unwrap_or(DEFAULT_LEASE).min(DEFAULT_LEASE);
        if self.listed.is_none() && count > 1 && lease_in(&group.consumer).is_some_and(|own| own < known) {
            group.announce().await;
        }
        (self.listed, self.looks_since_listing) = (Some(count), 0);
        Ok(())
    }

    /// Many entries that are not due could hide those that are. So this asks each holder that may have any.
    async fn due_by_holder(&self, worker: &Worker) -> Result<Vec<PendingEntry>> {
        let (group, mut found) = (&worker.group, Vec::new());
        let consumers = group.consumers().await?;
        let questions =
            consumers.iter().filter(|consumer| consumer.number("pending") > Some(0)).filter_map(|consumer| {
                let (name, silence) =
                    (consumer.bytes("name"), Duration::from_millis(consumer.number("idle")?));
                let nearly_due = group.lease_of(name).saturating_sub(SHORT_PERIOD);
                (name == RETURNED || silence >= nearly_due).then(|| {
                    [group.lease_of(name), nearly_due]
                        .map(|idle| group.pending_command(idle, PAGE, Some(name)))
                })
            });
        for reply in group.run(questions.flatten().collect()).await? {
            found.extend(pending_entries(reply)?);
        }
        Ok(found)
    }
}
