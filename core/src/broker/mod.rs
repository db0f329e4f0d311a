//! Routes messages into bounded mailboxes. Knows nothing of I/O.
//!
//! A full mailbox drops messages and says how many, at the place in its stream where they would
//! have been; its subscriber stays subscribed. Before that, from an eighth full, it asks publishers to
//! slow down for as long as that saves messages (see [`pacing`] and [`pressure`]).
//!
//! One lock covers the router and every mailbox. That gives all subscribers one order, and
//! readers take it once for a whole [`Batch`].

mod backlog_report;
mod batch;
mod change;
mod delivery;
mod demand;
mod key_waiters;
mod latest;
mod mailbox;
mod memory;
mod paced;
pub(crate) mod pacing;
mod page;
mod pressure;
mod router;
mod shared;
#[cfg(test)]
mod tests;
mod wait_record;
mod waiters;

use std::{collections::BTreeSet, sync::Arc, task::Waker, time::Duration};

pub use batch::Payload;
pub(crate) use batch::{Batch, EVENT_WEIGHT};
pub(crate) use change::Change;
pub(crate) use delivery::{Large, Uncounted};
pub(crate) use demand::Demand;
pub(crate) use key_waiters::Signal;
pub(crate) use mailbox::MailboxId;
pub(crate) use paced::PacingReport;
pub(crate) use router::Router;
pub(crate) use shared::SharedBroker;
pub(crate) use wait_record::WaitRecord;

use self::{
    latest::Latest,
    mailbox::Mailbox,
    memory::MailboxMemory,
    paced::PacedMailboxes,
    pacing::{OwnPublish, Pace},
    waiters::Waiters,
};
use crate::{Backlog, Error, Event, Result, Scope, sys::clock};

#[derive(Default)]
pub(crate) struct Broker {
    router: Router,
    mailboxes: Mailboxes,
    /// A key's signal, and the index and serial of a mailbox that waits for it.
    key_waiters: BTreeSet<(u64, u32, u64)>,
}

#[derive(Default)]
struct Mailboxes {
    slots: Vec<Option<Mailbox>>,
    vacant: Vec<u32>,
    /// Numbers both mailboxes and messages.
    last_serial: u64,
    reads: u64,
    has_had_unpaced: bool,
    memory: MailboxMemory,
    paced: PacedMailboxes,
    waiters: Waiters,
}

impl Mailboxes {
    fn count(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    #[inline]
    fn share(&self) -> usize {
        self.memory.share(self.count())
    }
}

#[inline]
fn find(slots: &mut [Option<Mailbox>], id: MailboxId) -> Result<&mut Mailbox> {
    let mailbox = slots.get_mut(id.index as usize).and_then(Option::as_mut);
    mailbox.filter(|mailbox| mailbox.serial == id.serial).ok_or_else(Error::closed)
}

/// Differs between any two threads that are alive.
#[inline]
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Broker {
    pub fn router(&self) -> &Router {
        &self.router
    }

    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.mailboxes.memory.set_limit(bytes);
    }

    pub fn memory_limit(&self) -> usize {
        self.mailboxes.memory.limit
    }

    pub fn open(&mut self, limit: usize, paces: bool) -> MailboxId {
        let all = &mut self.mailboxes;
        all.last_serial += 1;
        all.has_had_unpaced |= !paces;
        let index = all.vacant.pop().unwrap_or_else(|| {
            all.slots.push(None);
            all.slots.len() as u32 - 1
        });
        all.slots[index as usize] = Some(Mailbox::new(all.last_serial, limit, paces));
        MailboxId { index, serial: all.last_serial }
    }

    /// Has a new mailbox keep only the newest `depth` messages of each channel. It then paces no one.
    pub fn keep_latest(&mut self, id: MailboxId, depth: usize) {
        if let Ok(mailbox) = find(&mut self.mailboxes.slots, id) {
            (mailbox.latest, mailbox.paces) = (Some(Box::new(Latest::new(depth))), false);
            self.mailboxes.has_had_unpaced = true;
        }
    }

    /// Frees a mailbox whose subscriptions have been removed, and wakes its waiters.
    pub fn close(&mut self, id: MailboxId) {
        let all = &mut self.mailboxes;
        let Ok(mailbox) = find(&mut all.slots, id) else { return };
        all.waiters.wake(mailbox);
        all.memory.private_bytes -= mailbox.batches().map(Batch::private_bytes).sum::<usize>();
        all.slots[id.index as usize] = None;
        all.vacant.push(id.index);
        all.paced.set(id.index, None, clock::coarse_ms());
        if all.count() == 0 {
            all.memory.free_spares();
        }
    }

    /// Changes the routes and confirms the change.
    pub fn apply(&mut self, change: &Change) {
        for name in &change.names {
            if change.subscribing {
                self.router.add(change.scope, name, change.mailbox.index, 1);
            } else {
                self.router.subtract(change.scope, name, change.mailbox.index, 1);
            }
        }
        self.mailboxes.paced.apply(change);
        if change.subscribing {
            self.wake_subscription_waiters();
        }
        change.events().for_each(|event| self.notify(change.mailbox, event));
    }

    /// Has `waker` woken at the next subscribe, unless it has been dropped by then.
    pub fn wake_on_subscribe(&mut self, waker: &Arc<Waker>) {
        self.mailboxes.waiters.add_for_subscriptions(waker);
    }

    pub fn wake_subscription_waiters(&mut self) {
        self.mailboxes.waiters.wake_for_subscriptions();
    }

    /// Queues a confirmation, a pong or a gap. These are never dropped.
    pub fn notify(&mut self, id: MailboxId, notice: Event<&[u8]>) {
        let all = &mut self.mailboxes;
        if let Ok(mailbox) = find(&mut all.slots, id) {
            mailbox.push_notice(&mut all.memory, notice);
            all.waiters.wake(mailbox);
        }
    }

    /// Gives the reader `error` once, after what is in the mailbox now. The mailbox stays open.
    pub fn fail(&mut self, id: MailboxId, error: Error) {
        if let Ok(mailbox) = find(&mut self.mailboxes.slots, id) {
            mailbox.failure = Some((error, mailbox.batches().filter(|batch| !batch.is_empty()).count()));
            self.wake_waiters(id);
        }
    }

    /// Tells every subscriber that has a subscription that it may have missed messages.
    pub fn report_unknown_gap(&mut self) {
        let all = &mut self.mailboxes;
        for (_, audience) in Scope::ALL.into_iter().flat_map(|scope| self.router.topics(scope)) {
            for (index, _) in audience.iter() {
                if let Some(mailbox) = &mut all.slots[index as usize] {
                    mailbox.push_notice(&mut all.memory, Event::Gap { lost: None });
                    all.waiters.wake(mailbox);
                }
            }
        }
    }

    /// Swaps the empty `batch` for the mailbox's oldest. Returns its arrivals so far.
    #[inline]
    pub fn take(&mut self, id: MailboxId, batch: &mut Batch) -> Result<u64> {
        let all = &mut self.mailboxes;
        let mailboxes = all.count();
        let mailbox = find(&mut all.slots, id)?;
        if let Some((error, ahead)) = mailbox.failure.take() {
            if ahead == 0 || mailbox.is_empty() {
                return Err(error);
            }
            mailbox.failure = Some((error, ahead - 1));
        }
        mailbox.take(&mut all.memory, batch);
        all.reads += u64::from(!batch.is_empty());
        let mut units = batch.len() as u64;
        if mailbox.pressure.is_some() {
            let now_ms = clock::coarse_ms();
            units = batch.pacing_units();
            all.memory.check_memory();
            mailbox.note_read(units, all.memory.share(mailboxes), now_ms);
            all.paced.set(id.index, mailbox.paces_until(now_ms), now_ms);
        }
        if batch.ends_in_a_message() {
            mailbox.reader = (this_thread(), units);
        }
        Ok(mailbox.arrivals)
    }

    /// For a bus that calls [`Broker::end_burst`] now and then, and so can wait until bursts have stopped.
    pub fn end_bursts_late(&mut self) {
        self.mailboxes.memory.waits_for_quiet = true;
    }

    /// Frees spare buffers once a burst has been read, and says whether the heap is worth trimming.
    #[inline]
    pub fn end_burst(&mut self) -> bool {
        self.mailboxes.memory.end_burst()
    }

    pub fn check_open(&mut self, id: MailboxId) -> Result<()> {
        find(&mut self.mailboxes.slots, id).map(drop)
    }

    /// Whether a read would find something, if only that the mailbox is closed.
    pub fn is_readable(&mut self, id: MailboxId) -> bool {
        !find(&mut self.mailboxes.slots, id).is_ok_and(|mailbox| mailbox.is_empty())
    }

    /// Whether anything has happened to the mailbox since its arrivals were `seen`.
    pub fn has_news(&mut self, id: MailboxId, seen: u64) -> bool {
        !find(&mut self.mailboxes.slots, id).is_ok_and(|mailbox| mailbox.arrivals == seen)
    }

    /// Has `waker` woken at the next news. Returns false, and does not, if there is news already.
    pub fn add_waker(&mut self, id: MailboxId, seen: u64, waker: &Waker, passive: bool) -> bool {
        let all = &mut self.mailboxes;
        let quiet = find(&mut all.slots, id).ok().filter(|mailbox| mailbox.arrivals == seen);
        quiet.map(|mailbox| all.waiters.add(mailbox, waker, passive)).is_some()
    }

    pub fn remove_waker(&mut self, id: MailboxId, waker: &Waker) {
        if let Ok(mailbox) = find(&mut self.mailboxes.slots, id) {
            self.mailboxes.waiters.remove(mailbox, waker);
        }
    }

    /// Wakes the mailbox's waiters with nothing to read.
    pub fn wake_waiters(&mut self, id: MailboxId) {
        if let Ok(mailbox) = find(&mut self.mailboxes.slots, id) {
            mailbox.arrivals += 1;
            self.mailboxes.waiters.wake(mailbox);
        }
    }

    pub fn count_backlog(&mut self, id: MailboxId, backlog: &mut Backlog) -> Result<()> {
        find(&mut self.mailboxes.slots, id).map(|mailbox| mailbox.count_into(backlog))
    }

    /// Sets the limit, and has `waker` woken at the next arrival. Gives the weight, unless there was a loss.
    pub fn watch_unread(&mut self, id: MailboxId, limit: usize, waker: &Waker) -> Result<Option<usize>> {
        let mailbox = find(&mut self.mailboxes.slots, id)?;
        mailbox.limit = limit;
        self.mailboxes.waiters.add(mailbox, waker, false);
        Ok((mailbox.lost == 0).then(|| mailbox.weight()))
    }

    /// Keeps publishers paced as a read would, for a reader that may read for `hidden` with no sign of it.
    pub fn renew_pacing(&mut self, id: MailboxId, hidden: Duration) {
        let (all, now_ms) = (&mut self.mailboxes, clock::coarse_ms());
        if let Ok(mailbox) = find(&mut all.slots, id)
            && let Some(pressure) = &mut mailbox.pressure
        {
            pressure.note_hidden_reading(hidden.as_millis() as u64, now_ms);
            all.paced.set(id.index, mailbox.paces_until(now_ms), now_ms);
        }
    }

    /// The mailbox's unread confirmations and pongs.
    pub fn answers(&mut self, id: MailboxId) -> impl Iterator<Item = Event<&[u8]>> {
        let mailbox = find(&mut self.mailboxes.slots, id).ok().map(|mailbox| &*mailbox);
        mailbox.into_iter().flat_map(Mailbox::batches).flat_map(|batch| batch.answers(0))
    }

    /// The bytes that a mailbox can take at once after pacing starts: that of `only`, or the least of
    /// all. `None` if none of them paces.
    pub fn headroom(&self, only: Option<MailboxId>) -> Option<usize> {
        let least = self.chosen(only).filter(|mailbox| mailbox.paces).map(|mailbox| mailbox.limit).min();
        least.map(|limit| limit.min(self.mailboxes.memory.limit / 2) / 2)
    }

    /// How much of its messages may be kept for this process while it is paused.
    pub fn largest_limit(&self, only: Option<MailboxId>) -> usize {
        self.chosen(only).map(|mailbox| mailbox.limit).max().unwrap_or(0).min(self.mailboxes.memory.limit)
    }

    /// Whether `only`, or any mailbox, keeps only the newest messages.
    pub fn keeps_latest(&self, only: Option<MailboxId>) -> bool {
        self.chosen(only).any(|mailbox| mailbox.latest.is_some())
    }

    fn chosen(&self, only: Option<MailboxId>) -> impl Iterator<Item = &Mailbox> {
        let slots = &self.mailboxes.slots;
        only.map_or(&slots[..], |id| slots.get(id.index as usize..=id.index as usize).unwrap_or(&[]))
            .iter()
            .flatten()
    }

    pub fn has_passive_waiters(&self) -> bool {
        self.mailboxes.waiters.passive > 0
    }

    /// How many batches have been read from all mailboxes.
    pub fn reads(&self) -> u64 {
        self.mailboxes.reads
    }

    /// The buckets of the paced mailboxes that a message would reach.
    #[inline]
    pub fn pace(&mut self, sharded: bool, channel: &[u8], own: Option<OwnPublish>) -> Pace {
        if self.mailboxes.paced.until_ms == 0 {
            Pace::default()
        } else {
            self.find_pace(sharded, channel, own)
        }
    }

    #[inline(never)]
    fn find_pace(&mut self, sharded: bool, channel: &[u8], own: Option<OwnPublish>) -> Pace {
        let (all, now_ms, mut pace) = (&mut self.mailboxes, clock::coarse_ms(), Pace::default());
        if now_ms >= all.paced.until_ms {
            all.paced.refresh(0, now_ms);
            return pace;
        }
        self.router.route(sharded, channel, |_, audience| {
            for (index, _) in audience.iter() {
                let mailbox = all.slots[index as usize].as_mut();
                let Some(mailbox) = mailbox.filter(|mailbox| mailbox.pressure.is_some()) else { continue };
                let (bucket, (reader, allowance)) = (all.paced.bucket_of(index, now_ms), &mut mailbox.reader);
                // An event loop reads on while a publish waits, but not the task that answers what it has read.
                match own.filter(|own| *reader == this_thread() && (own.caller_may_block || *allowance > 0)) {
                    Some(own) => {
                        *allowance = allowance.saturating_sub(pacing::units(own.payload));
                        pace.own |= bucket;
                    }
                    None => pace.awaited |= bucket,
                }
            }
        });
        pace
    }

    /// Replaces the earlier report, and brings this one up to date.
    pub fn report_pacing_to(&mut self, report: impl PacingReport + 'static) {
        self.mailboxes.paced.report_to(Box::new(report));
    }
}
