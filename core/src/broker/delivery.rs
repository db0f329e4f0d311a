//! Fans one message out to the mailboxes that subscribe to it.

use std::sync::Arc;

use foldhash::HashSet;

use super::{
    Broker, Change, MailboxId, Mailboxes,
    batch::{EVENT_WEIGHT, SharedMessage},
};
use crate::{Event, Message, Scope};

/// Up to this size, a copy for each mailbox is cheaper than a reference count.
const ALWAYS_COPIED: usize = 192;
/// Up to this size, the first mailbox gets a copy, which spares a lone subscriber an allocation.
const COPIED_ONCE: usize = 64 << 10;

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

    fn mailbox_for(&self, message: Message<&[u8]>, pattern: Option<&Arc<[u8]>>) -> Option<u32> {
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
    message: Message<&'a [u8]>,
    serial: u64,
    share: usize,
    shared: Option<Arc<SharedMessage>>,
    offers: u64,
}

impl Broker {
    /// Returns the number of deliveries, counting those that a full mailbox dropped.
    #[inline]
    pub fn deliver(&mut self, message: Message<&[u8]>, skip: Option<&Uncounted<'_>>) -> u64 {
        self.fan_out(message, None, skip)
    }

    /// Like [`Broker::deliver`], but takes over a large payload in place of copying it.
    pub fn deliver_owned(
        &mut self,
        sharded: bool,
        channel: &[u8],
        mut payload: Vec<u8>,
        skip: Option<&Uncounted<'_>>,
    ) -> u64 {
        let length = payload.len();
        payload.reserve_exact(channel.len());
        payload.extend_from_slice(channel);
        let shared = SharedMessage::new(payload, &self.mailboxes.store.shared_bytes);
        let message = Message { channel, data: &shared.bytes()[..length], pattern: None, sharded };
        self.fan_out(message, Some(shared.clone()), skip)
    }

    #[inline]
    fn fan_out(
        &mut self,
        message: Message<&[u8]>,
        shared: Option<Arc<SharedMessage>>,
        skip: Option<&Uncounted<'_>>,
    ) -> u64 {
        let mut delivery = self.mailboxes.begin(message, shared);
        self.router.route(message.sharded, message.channel, |pattern, audience| {
            let skipped = skip.and_then(|skip| skip.mailbox_for(message, pattern));
            audience.for_each(|index, _| {
                if Some(index) != skipped {
                    self.mailboxes.offer(index, &mut delivery, pattern);
                }
            });
        });
        delivery.offers
    }
}

impl Mailboxes {
    #[inline]
    fn begin<'a>(&mut self, message: Message<&'a [u8]>, shared: Option<Arc<SharedMessage>>) -> Delivery<'a> {
        self.last_serial += 1;
        Delivery { message, serial: self.last_serial, share: self.share(), shared, offers: 0 }
    }

    #[inline]
    fn offer(&mut self, index: u32, delivery: &mut Delivery<'_>, pattern: Option<&Arc<[u8]>>) {
        let Some(Some(mailbox)) = self.slots.get_mut(index as usize) else { return };
        let message = delivery.message;
        let size = message.channel.len() + message.data.len();
        let is_repeat = mailbox.last_offer.0 == delivery.serial;
        if !is_repeat {
            let weight = EVENT_WEIGHT + size;
            let admitted = mailbox.has_ample_room(weight, delivery.share) || {
                let admitted = mailbox.admits(weight, message.channel, delivery.share);
                self.gauge.raise(index, mailbox);
                admitted
            };
            mailbox.last_offer = (delivery.serial, admitted);
        }
        match pattern {
            _ if !mailbox.last_offer.1 => mailbox.push_notice(&mut self.store, Event::Gap { lost: Some(1) }),
            Some(pattern) if is_repeat => {
                mailbox.append(&mut self.store, false, |batch| batch.repeat_message(pattern));
            }
            _ => {
                let copied = if delivery.offers == 0 { COPIED_ONCE } else { ALWAYS_COPIED };
                if size > copied && delivery.shared.is_none() {
                    let bytes = [message.data, message.channel].concat();
                    delivery.shared = Some(SharedMessage::new(bytes, &self.store.shared_bytes));
                }
                let shared = delivery.shared.as_ref();
                mailbox.append(&mut self.store, true, |batch| batch.push_message(message, shared, pattern));
            }
        }
        delivery.offers += 1;
        self.waiters.wake(mailbox);
    }
}
