//! One subscriber's unread events, and those who wait for more.

use std::{collections::VecDeque, mem, task::Waker};

use super::{
    Batch,
    batch::{EVENT_WEIGHT, RunKey},
    latest::Latest,
    memory::MailboxMemory,
    pacing,
    pressure::Pressure,
};
use crate::{Backlog, Error, Event, Message, sys::clock};

/// Names a mailbox. It never names another one after that is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MailboxId {
    pub(super) index: u32,
    pub(super) serial: u64,
}

pub(super) struct Mailbox {
    pub serial: u64,
    pub limit: usize,
    pub paces: bool,
    filled: VecDeque<Batch>,
    filled_weight: usize,
    filling: Batch,
    /// The last message offered, and whether it was admitted: a second match goes the same way.
    pub last_offer: (u64, bool),
    pub pressure: Option<Box<Pressure>>,
    /// With `keep_latest`, this holds all but the notices in `filling`.
    pub latest: Option<Box<Latest>>,
    /// The thread that last took messages, and how many of their units it has not yet answered with its own.
    pub reader: (usize, u64),
    /// Rises with each event, so that a waiter can tell whether it missed one.
    pub arrivals: u64,
    pub lost: u64,
    /// It has had a gap of unknown size.
    pub was_overrun: bool,
    /// An error for the reader, and how many batches come before it.
    pub failure: Option<(Error, usize)>,
    pub wakers: Vec<Waker>,
    /// Whether a waiter relies on someone else to bring its messages in.
    pub has_passive_waiter: bool,
}

impl Mailbox {
    pub fn new(serial: u64, limit: usize, paces: bool) -> Self {
        Self {
            serial,
            limit,
            paces,
            filled: VecDeque::new(),
            filled_weight: 0,
            filling: Batch::default(),
            last_offer: (0, false),
            pressure: None,
            latest: None,
            reader: (0, 0),
            arrivals: 0,
            lost: 0,
            was_overrun: false,
            failure: None,
            wakers: Vec::new(),
            has_passive_waiter: false,
        }
    }

    #[inline]
    pub fn weight(&self) -> usize {
        self.filled_weight + self.filling.weight()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.filling.is_empty() && self.filled_weight == 0
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.filled
            .iter()
            .chain(self.latest.iter().flat_map(|latest| latest.batches()))
            .chain([&self.filling])
    }

    /// Whether `more` leaves the mailbox below the point where it paces, by its limit and by its `share` of memory.
    #[inline]
    pub fn has_ample_room(&self, more: usize, share: usize) -> bool {
        self.weight() + more <= pacing::threshold(self.limit.min(share))
    }

    #[inline]
    pub fn is_full_but_read(&self, share: usize) -> bool {
        self.weight() >= self.limit.min(share)
            && self
                .pressure
                .as_ref()
                .is_some_and(|pressure| self.paces && pressure.is_read(clock::coarse_ms()))
    }

    /// Decides on a message that takes the mailbox past that point. Also says whether that begins or ends pacing.
    pub fn admits(&mut self, weight: usize, share: usize, now_ms: u64) -> (bool, bool) {
        let (held, is_new) = (self.weight(), self.pressure.is_none());
        let pressure = self.pressure.get_or_insert_with(|| Box::new(Pressure::new(now_ms)));
        // Pacing starts only after a huge message is in, so that one does not count against a reader.
        let allowance = if self.paces && pressure.is_read(now_ms) { pressure.heaviest } else { 0 };
        if held >= self.limit.min(share).saturating_add(allowance) {
            return (false, pressure.give_up());
        }
        pressure.heaviest = pressure.heaviest.max(weight);
        (true, is_new)
    }

    /// Until when publishers are to wait for this mailbox, if they are.
    pub fn paces_until(&self, now_ms: u64) -> Option<u64> {
        self.pressure.as_ref().filter(|_| self.paces)?.paces_until(now_ms)
    }

    /// With `keep_latest`: adds a batch of one message, or of a gap in its place, and makes room for it.
    pub fn push_latest(
        &mut self,
        memory: &mut MailboxMemory,
        message: &Message<&[u8]>,
        share: usize,
        add: impl FnOnce(&mut Batch),
    ) {
        let Some(latest) = &mut self.latest else { return };
        memory.private_bytes -= latest.private_bytes + self.filling.private_bytes();
        if !self.filling.is_empty() {
            latest.push_notices(mem::take(&mut self.filling));
        }
        let mut batch = Batch::default();
        add(&mut batch);
        latest.push_message(message, batch);
        latest.shrink_to(self.limit, share);
        memory.private_bytes += latest.private_bytes;
        self.filled_weight = latest.weight;
        self.arrivals += 1;
    }

    /// Reports one message as lost. With `keep_latest`, a newer one may yet make up for it.
    pub fn push_loss(&mut self, memory: &mut MailboxMemory, message: &Message<&[u8]>, share: usize) {
        let gap = Event::Gap { lost: Some(1) };
        match self.latest {
            Some(_) => self.push_latest(memory, message, share, |batch| batch.push_notice(gap)),
            None => self.push_notice(memory, gap),
        }
    }

    /// Adds to the newest batch, or with `may_start_batch` to a new one if that is full.
    #[inline(always)]
    pub fn append(
        &mut self,
        memory: &mut MailboxMemory,
        may_start_batch: bool,
        add: impl FnOnce(&mut Batch),
    ) {
        if may_start_batch && (self.filling.is_full() || self.filling.capacity() == 0) {
            self.start_batch(memory);
        }
        let before = self.filling.private_bytes();
        add(&mut self.filling);
        memory.private_bytes += self.filling.private_bytes() - before;
        self.arrivals += 1;
    }

    /// The quick way in for a message on a page.
    #[inline]
    pub fn lengthen_run(&mut self, memory: &mut MailboxMemory, key: RunKey, weight: usize) -> bool {
        let is_queued = self.filling.lengthen_run(key, weight);
        if is_queued {
            memory.private_bytes += EVENT_WEIGHT;
            self.arrivals += 1;
        }
        is_queued
    }

    fn start_batch(&mut self, memory: &mut MailboxMemory) {
        let filled = mem::replace(&mut self.filling, memory.spare());
        if !filled.is_empty() {
            self.filled_weight += filled.weight();
            self.filled.push_back(filled);
        }
    }

    pub fn push_notice(&mut self, memory: &mut MailboxMemory, notice: Event<&[u8]>) {
        if let Event::Gap { lost } = notice {
            self.lost += lost.unwrap_or(0);
            self.was_overrun |= lost.is_none();
            let earlier = self.latest.as_mut().filter(|_| self.filling.is_empty());
            if self.filling.widen_gap(lost) || earlier.is_some_and(|latest| latest.widen_gap(lost)) {
                return;
            }
        }
        let is_full = self.filling.is_full() && self.latest.is_none();
        self.append(memory, is_full, |batch| batch.push_notice(notice));
    }

    /// Swaps the oldest batch, which is empty when there is nothing to read, for `spent`.
    pub fn take(&mut self, memory: &mut MailboxMemory, spent: &mut Batch) {
        if let Some(oldest) = self.filled.pop_front() {
            self.filled_weight -= oldest.weight();
            memory.recycle(mem::replace(spent, oldest));
        } else if let Some(latest) = &mut self.latest
            && let (before, Some(oldest)) = (latest.private_bytes, latest.pop())
        {
            (*spent, self.filled_weight) = (oldest, latest.weight);
            self.lost += mem::take(&mut latest.lost);
            memory.private_bytes -= before - latest.private_bytes;
            return;
        } else if self.filling.is_empty() {
            memory.reclaim_if_large(spent);
            memory.reclaim_if_large(&mut self.filling);
        } else {
            mem::swap(&mut self.filling, spent);
        }
        memory.private_bytes -= spent.private_bytes();
    }

    /// After a read under pressure. Pacing ends well below where it began, so that it does not begin again at once.
    pub fn note_read(&mut self, units: u64, share: usize, now_ms: u64) {
        let has_caught_up = self.weight() <= pacing::threshold(self.limit.min(share)) / 2;
        self.pressure.take_if(|_| has_caught_up);
        self.pressure.iter_mut().for_each(|pressure| pressure.note_read(units, now_ms));
    }

    pub fn count_into(&self, backlog: &mut Backlog) {
        self.batches().for_each(|batch| batch.count_into(backlog, 0));
    }
}
