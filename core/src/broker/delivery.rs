//! Fans one message out to the mailboxes that subscribe to it.

use std::sync::Arc;

use foldhash::HashSet;

use super::{
    Batch, Broker, Change, MailboxId, Mailboxes,
    batch::{EVENT_WEIGHT, Payload, RunKey},
    page::PagePlace,
};
use crate::{
    Message, Scope,
    sys::{clock, copy},
};

/// The first mailboxes get copies, which spares a few subscribers an allocation: up to this many
/// of them, and up to these bytes for the first and for each of the others.
const MAX_COPIES: u64 = 4;
const FIRST_COPY: usize = 64 << 10;
const LATER_COPY: usize = 256;

/// Subscriptions that a message must skip, because its publisher did not count them.
pub(crate) struct Uncounted<'a> {
    mailbox: MailboxId,
    scope: Scope,
    names: HashSet<&'a [u8]>,
}

impl<'a> Uncounted<'a> {
    pub fn new(change: &'a Change) -> Self {
        let names = change.names.iter().map(|name| &**name).collect();
        Self { mailbox: change.mailbox, scope: change.scope, names }
    }

    fn mailbox_for(&self, message: &Message<&[u8]>, pattern: Option<&Arc<[u8]>>) -> Option<u32> {
        let (scope, name) = match pattern {
            Some(pattern) => (Scope::Pattern, &**pattern),
            None if message.sharded => (Scope::Shard, message.channel),
            None => (Scope::Channel, message.channel),
        };
        (scope == self.scope && self.names.contains(name)).then_some(self.mailbox.index)
    }
}

/// One message on its way to mailboxes.
struct Delivery<'a> {
    message: &'a Message<&'a [u8]>,
    /// The bytes of its channel and payload.
    size: usize,
    serial: u64,
    share: usize,
    shared: Option<PagePlace>,
    offers: u64,
    large: Option<&'a Large<'a>>,
}

/// What goes with a payload that came in a block.
pub(crate) struct Large<'a> {
    /// The message's data, if mailboxes may keep it where it is.
    pub payload: Option<&'a Payload>,
    /// Gives the bytes of the large messages that are committed behind this one, which pacing cannot delay.
    pub right_behind: &'a dyn Fn() -> usize,
}

impl Broker {
    /// Returns the number of deliveries, counting those that a full mailbox dropped.
    #[inline]
    pub fn deliver(&mut self, message: &Message<&[u8]>, skip: Option<&Uncounted<'_>>) -> u64 {
        let delivery = self.mailboxes.begin(message);
        self.fan_out(delivery, skip)
    }

    /// Like [`Broker::deliver`], for a payload that lies in a block.
    pub fn deliver_large(
        &mut self,
        message: &Message<&[u8]>,
        large: &Large<'_>,
        skip: Option<&Uncounted<'_>>,
    ) {
        let delivery = Delivery { large: Some(large), ..self.mailboxes.begin(message) };
        self.fan_out(delivery, skip);
    }

    /// What [`Broker::deliver`] would return.
    pub fn deliveries(&mut self, sharded: bool, channel: &[u8]) -> u64 {
        let mut deliveries = 0;
        self.router.route(sharded, channel, |_, audience| deliveries += audience.subscriptions());
        deliveries
    }

    /// Counts a message as lost for each subscription that it would have reached.
    #[cold]
    pub fn report_loss(&mut self, message: &Message<&[u8]>, skip: Option<&Uncounted<'_>>) {
        let (share, all) = (self.mailboxes.share(), &mut self.mailboxes);
        self.router.route(message.sharded, message.channel, |pattern, audience| {
            let skipped = skip.and_then(|skip| skip.mailbox_for(message, pattern));
            for (index, _) in audience.iter().filter(|(index, _)| Some(*index) != skipped) {
                let Some(Some(mailbox)) = all.slots.get_mut(index as usize) else { continue };
                mailbox.push_loss(&mut all.memory, &matched_by(message, pattern), share);
                all.waiters.wake(mailbox);
            }
        });
    }

    /// Queues a message that a server has routed. Returns false, and does not, if the mailbox is
    /// full while its reader keeps reading: offer the message again later.
    #[inline]
    pub fn deliver_to(
        &mut self,
        id: MailboxId,
        message: &Message<&[u8]>,
        pattern: Option<&Arc<[u8]>>,
    ) -> bool {
        let all = &mut self.mailboxes;
        let mut delivery = all.begin(message);
        match super::find(&mut all.slots, id) {
            Ok(mailbox) if mailbox.is_full_but_read(delivery.share) => return false,
            Ok(_) => all.offer(id.index, &mut delivery, pattern),
            Err(_) => {}
        }
        true
    }

    #[inline(always)]
    fn fan_out(&mut self, mut delivery: Delivery<'_>, skip: Option<&Uncounted<'_>>) -> u64 {
        let message = delivery.message;
        self.router.route(
            message.sharded,
            message.channel,
            #[inline(always)]
            |pattern, audience| {
                let skipped = skip.and_then(|skip| skip.mailbox_for(message, pattern));
                for (index, _) in audience.iter() {
                    if Some(index) != skipped && !self.mailboxes.offer_quickly(index, &mut delivery, pattern)
                    {
                        self.mailboxes.offer(index, &mut delivery, pattern);
                    }
                }
            },
        );
        delivery.offers
    }
}

impl Mailboxes {
    #[inline]
    fn begin<'a>(&mut self, message: &'a Message<&'a [u8]>) -> Delivery<'a> {
        self.last_serial += 1;
        let size = message.channel.len() + message.data.len();
        Delivery {
            message,
            size,
            serial: self.last_serial,
            share: self.share(),
            shared: None,
            offers: 0,
            large: None,
        }
    }

    /// The usual delivery: to a mailbox that has ample room, and no one to wake.
    #[inline(always)]
    fn offer_quickly(
        &mut self,
        index: u32,
        delivery: &mut Delivery<'_>,
        pattern: Option<&Arc<[u8]>>,
    ) -> bool {
        let Some(Some(mailbox)) = self.slots.get_mut(index as usize) else { return false };
        let Delivery { message, size, .. } = *delivery;
        let weight = EVENT_WEIGHT + size;
        if !mailbox.wakers.is_empty() || !mailbox.has_ample_room(weight, delivery.share) {
            return false;
        }
        let is_queued = match &delivery.shared {
            Some(shared) => {
                mailbox.lengthen_run(&mut self.memory, RunKey::new(shared, message.sharded, pattern), weight)
            }
            // With `keep_latest` there is never a run to lengthen, so only this way needs the check.
            None if delivery.offers == 0
                && is_worth_a_copy(size, 0)
                && delivery.large.is_none()
                && mailbox.latest.is_none() =>
            {
                mailbox.append(&mut self.memory, true, |batch| batch.push_message(message, None, pattern));
                true
            }
            None => false,
        };
        if is_queued {
            mailbox.last_offer = (delivery.serial, true);
            delivery.offers += 1;
        }
        is_queued
    }

    #[inline(never)]
    fn offer(&mut self, index: u32, delivery: &mut Delivery<'_>, pattern: Option<&Arc<[u8]>>) {
        let Some(Some(mailbox)) = self.slots.get_mut(index as usize) else { return };
        let Delivery { message, size, .. } = *delivery;
        let keeps_latest = mailbox.latest.is_some();
        let lent = delivery.large.and_then(|large| large.payload);
        let is_repeat = mailbox.last_offer.0 == delivery.serial && !keeps_latest;
        if !is_repeat {
            let weight = EVENT_WEIGHT + size;
            let admitted = if keeps_latest || mailbox.has_ample_room(weight, delivery.share) {
                true
            } else {
                let now_ms = clock::coarse_ms();
                let (admitted, changes_pacing) = mailbox.admits(
                    weight.saturating_add(delivery.large.map_or(0, |large| (large.right_behind)())),
                    delivery.share,
                    now_ms,
                );
                if changes_pacing {
                    self.paced.set(index, mailbox.paces_until(now_ms), now_ms);
                }
                admitted
            };
            let needs_page =
                delivery.shared.is_none() && lent.is_none() && !is_worth_a_copy(size, delivery.offers);
            if admitted
                && needs_page
                && let Some(mut bytes) = self.memory.pages.buffer(size)
            {
                copy::append(&mut bytes, message.data);
                bytes.extend_from_slice(message.channel);
                delivery.shared = Some(self.memory.pages.add(bytes, message.data.len()));
            }
            mailbox.last_offer = (delivery.serial, admitted && (!needs_page || delivery.shared.is_some()));
        }
        match pattern {
            _ if !mailbox.last_offer.1 => {
                mailbox.push_loss(&mut self.memory, &matched_by(message, pattern), delivery.share)
            }
            Some(pattern) if is_repeat => {
                mailbox.append(&mut self.memory, false, |batch| batch.repeat_message(pattern));
            }
            _ => {
                let shared = delivery.shared.as_ref();
                let add = |batch: &mut Batch| match lent {
                    Some(payload) => batch.push_lent(message, payload, pattern),
                    None => batch.push_message(message, shared, pattern),
                };
                match keeps_latest {
                    true => mailbox.push_latest(
                        &mut self.memory,
                        &matched_by(message, pattern),
                        delivery.share,
                        add,
                    ),
                    false => mailbox.append(&mut self.memory, true, add),
                }
            }
        }
        delivery.offers += 1;
        self.waiters.wake(mailbox);
    }
}

fn matched_by<'a>(message: &Message<&'a [u8]>, pattern: Option<&'a Arc<[u8]>>) -> Message<&'a [u8]> {
    Message { pattern: pattern.map(|pattern| &**pattern), ..*message }
}

#[inline]
fn is_worth_a_copy(size: usize, copies: u64) -> bool {
    copies < MAX_COPIES && size <= if copies == 0 { FIRST_COPY } else { LATER_COPY }
}
