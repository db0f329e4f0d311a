//! `local://`: a bus for one user's processes on a host, in shared memory, with no daemon.
//!
//! Publishers append to one [`log`], naming the members whose subscription tables say that they
//! are recipients. Each member drains its own records into its broker. A large payload lies in a
//! block of the pool, which its record names.
//! `docs/protocol.md` explains the whole.
//!
//! Each part uses only those before it: [`shared`], [`log`], [`pool`], [`members`], [`store`], [`publishing`],
//! [`receiving`]. The files beside this one join them into a bus, which [`inspection`] looks into.
//!
//! Locks are taken in this order: keys, receiver, sender, broker.

#[cfg(feature = "keyspace")]
mod durable;
#[cfg(test)]
mod format_tests;
mod helper;
mod inspection;
#[cfg(feature = "keyspace")]
mod keys;
mod log;
mod members;
mod pool;
mod publish;
mod publishing;
mod receiving;
#[cfg(feature = "keyspace")]
mod rewrite;
mod shared;
mod state;
mod store;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::SeqCst},
    task::Waker,
};

pub(crate) use self::{inspection::directory, state::LocalBus};
use self::{members::folder, publishing::sender::Sender, receiving::receiver::Receiver};
use crate::{
    Options, Publication, Reply, Result, Scope, Step,
    broker::{Change, MailboxId, SharedBroker, Signal},
    bus::{Bell, Bus, Feed, Pull, Reusable},
    commands::{Call, Embedded},
    loan::SharedBuffer,
    snapshot::Snapshot,
    sys::{Doorbell, Thread},
};

impl LocalBus {
    /// The helper starts first and waits for the receiver's lock, so no receiver is without one.
    fn start_listening(&self) -> Result<Receiver> {
        let this = self.this.clone();
        self.broker.lock().end_bursts_late();
        *self.helper.lock() = Some(Thread::spawn("nearcast", move || helper::run(this))?);
        Receiver::start(self.member(), &self.broker).inspect(|receiver| self.install_bells(receiver))
    }
}

impl Bus for LocalBus {
    fn broker(&self) -> &SharedBroker {
        &self.broker
    }

    fn try_publish(&self, publication: &mut Publication<'_>) -> Result<Step<u64>> {
        self.publish(publication, None)
    }

    fn loan(&self, length: usize) -> Option<Box<dyn SharedBuffer>> {
        Some(Box::new(self.lend_block(length)?))
    }

    fn change(&self, change: &Change) -> Result<Step<()>> {
        let begins_subscriptions = change.subscribing && !change.names.is_empty();
        if begins_subscriptions {
            self.rejoin_if_replaced()?;
        }
        #[cfg(feature = "keyspace")]
        self.note_interest(change, change.subscribing);
        let changed = match &mut *self.receiver.lock() {
            Some(receiver) => receiver.change(&self.broker, change),
            none if begins_subscriptions => {
                self.start_listening().and_then(|receiver| none.insert(receiver).change(&self.broker, change))
            }
            None => {
                self.broker.lock().apply(change);
                Ok(())
            }
        };
        #[cfg(feature = "keyspace")]
        if changed.is_err() {
            self.note_interest(change, false);
        }
        changed.map(Step::Done)
    }

    fn execute(&self, call: &mut Call, options: &Options) -> Result<Step<Reply>> {
        call.attempt(self, options)
    }

    fn embedded(&self) -> Option<&dyn Embedded> {
        Some(self)
    }

    fn watch_key(&self, mailbox: MailboxId, signal: Signal, is_on: bool) -> Result<()> {
        let mut receiver = self.receiver.lock();
        let receiver = match &mut *receiver {
            Some(receiver) => receiver,
            none if is_on => none.insert(self.start_listening()?),
            None => return Ok(()),
        };
        if self.broker.lock().watch_key(mailbox, signal, is_on) {
            receiver.keys.count(&receiver.member, signal, is_on);
        }
        Ok(())
    }

    fn wake_on_subscribe(&self, channel: &[u8], waker: &Arc<Waker>) -> bool {
        let mut receiver = self.receiver.lock();
        if receiver.is_none() {
            *receiver = self.start_listening().ok();
        }
        let Some(receiver) = &mut *receiver else { return false };
        receiver.watch.add(&receiver.member, channel);
        self.broker.lock().wake_on_subscribe(waker);
        true
    }

    fn subscriptions_version(&self) -> Result<Option<u64>> {
        self.rejoin_if_replaced()?;
        let (me, mut live_ids) = (self.member(), 0);
        for (slot, id) in me.occupants().filter(|&(slot, _)| me.log().is_listening(slot)) {
            live_ids ^= if me.probe(slot, id)? { id } else { 0 };
        }
        // The ids tell one arena from the next, and show a death whose finder died before it raised the epoch.
        Ok(Some(live_ids.wrapping_add(me.log().epoch())))
    }

    fn snapshot(&self) -> Option<Result<Snapshot>> {
        Some(inspection::snapshot::take(self))
    }

    fn feed(&self) -> Option<&dyn Feed> {
        Some(self)
    }
}

impl Embedded for LocalBus {
    fn subscribers(&self, scope: Scope, names: &[Vec<u8>]) -> Result<Vec<u64>> {
        self.rejoin_if_replaced()?;
        let Sender { member, peers, .. } = &mut *self.sender.lock();
        peers.subscribers(member, scope, names)
    }

    fn topics(&self, scope: Scope) -> Result<BTreeMap<Vec<u8>, u64>> {
        self.rejoin_if_replaced()?;
        let Sender { member, peers, .. } = &mut *self.sender.lock();
        peers.topics(member, scope)
    }

    fn deliveries(&self, sharded: bool, channel: &[u8]) -> Result<u64> {
        self.sender.lock().deliveries(sharded, channel)
    }

    fn own_place(&self) -> (u64, usize) {
        let me = self.member();
        (me.id, me.slot)
    }

    /// It probes each time, since a member that was killed a moment ago must not be given an entry.
    fn is_alive(&self, id: u64) -> bool {
        let me = self.member();
        me.occupants().any(|(slot, occupant)| occupant == id && !me.is_gone(slot, id))
    }

    fn has_store(&self) -> bool {
        self.member().folder.names().any(|name| name.ends_with(folder::STORE_EXTENSION))
    }

    #[cfg(feature = "keyspace")]
    fn keyspace(&self) -> &dyn crate::keyspace::KeyspaceOwner {
        self
    }
}

impl Feed for LocalBus {
    fn pull(&self, how_much: Pull) -> Result<bool> {
        self.with_receiver(|receiver| receiver.pull(&self.broker, how_much))
    }

    fn fan_out(&self) -> u64 {
        self.with_receiver(|receiver| Ok(receiver.drain.fan_out as u64)).unwrap_or(1)
    }

    fn bell(&self) -> Option<Arc<Bell>> {
        self.bells.lock().as_ref().map(|(bell, _)| bell.clone())
    }

    fn reset_bell(&self) -> Result<()> {
        self.with_receiver(|receiver| receiver.reset_bell(&self.broker))
    }

    fn pull_in_background(&self) {
        if !self.helper_listens.swap(true, SeqCst) {
            self.call_helper();
        }
    }
}

impl Reusable for LocalBus {
    /// A member that has subscribed needs its helper for as long as it stays, so it leaves.
    fn suspend(&self) -> bool {
        let has_subscribed = self.bells.lock().is_some();
        self.is_leaving.store(has_subscribed, SeqCst);
        !has_subscribed
    }

    fn has_its_descriptors(&self) -> bool {
        #[cfg(feature = "keyspace")]
        if !self.keys.has_its_descriptors() {
            return false;
        }
        let sender = self.sender.lock();
        let mut peers_bells = sender.peers.all.iter().flatten().filter_map(|peer| peer.bell.as_ref());
        sender.member.has_its_descriptors()
            && peers_bells.all(Doorbell::is_ours)
            && self.bells.lock().as_ref().is_none_or(|(_, helper_bell)| helper_bell.is_ours())
    }

    fn stop(&self) {
        self.call_helper();
        self.helper.lock().take().into_iter().for_each(Thread::join);
    }
}
