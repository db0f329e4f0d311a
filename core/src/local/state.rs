//! What one process keeps for a host bus, and how it moves to a new arena.

use std::sync::{Arc, Weak, atomic::AtomicBool};

use super::{members::member::Member, publishing::sender::Sender, receiving::receiver::Receiver};
use crate::{
    Result,
    address::Place,
    broker::SharedBroker,
    bus::{Bell, Pull},
    sys::{Doorbell, Lock, Thread, test_setting},
};

/// From this size on, reading payloads in place saves more than their blocks cost.
const SMALLEST_IN_BLOCK: u64 = 16 << 10;

pub(crate) struct LocalBus {
    pub(super) place: Place,
    pub(super) broker: SharedBroker,
    /// The sender's, for those who must not wait for a publish.
    member: Lock<Arc<Member>>,
    pub(super) sender: Lock<Sender>,
    pub(super) smallest_in_block: usize,
    /// Present from the first subscription on.
    pub(super) receiver: Lock<Option<Receiver>>,
    /// The receiver's bell and its helper's, for those who must not wait for a drain.
    pub(super) bells: Lock<Option<(Arc<Bell>, Arc<Doorbell>)>>,
    /// Whether the helper listens to the bell, or has been asked to.
    pub(super) helper_listens: AtomicBool,
    #[cfg(feature = "keyspace")]
    pub(super) keys: super::store::state::LocalKeys,
    pub(super) helper: Lock<Option<Thread>>,
    /// Tells the helper to end.
    pub(super) is_leaving: AtomicBool,
    pub(super) this: Weak<LocalBus>,
}

impl LocalBus {
    pub fn join(place: &Place) -> Result<Arc<Self>> {
        let member = Arc::new(Member::join(place)?);
        Ok(Arc::new_cyclic(|this| Self {
            place: place.clone(),
            broker: SharedBroker::default(),
            member: Lock::new(member.clone()),
            sender: Lock::new(Sender::new(member)),
            smallest_in_block: test_setting("NEARCAST_TEST_SMALLEST_IN_BLOCK").unwrap_or(SMALLEST_IN_BLOCK)
                as usize,
            receiver: Lock::default(),
            bells: Lock::default(),
            helper_listens: AtomicBool::new(false),
            #[cfg(feature = "keyspace")]
            keys: super::store::state::LocalKeys::default(),
            helper: Lock::default(),
            is_leaving: AtomicBool::new(false),
            this: this.clone(),
        }))
    }

    pub(super) fn member(&self) -> Arc<Member> {
        self.member.lock().clone()
    }

    /// Rejoins if the bus's files were deleted or replaced.
    pub(super) fn rejoin_if_replaced(&self) -> Result<()> {
        let old = self.member();
        if old.has_current_arena() {
            return Ok(());
        }
        let mut receiver = self.receiver.lock();
        let mut sender = self.sender.lock();
        if !Arc::ptr_eq(&sender.member, &old) {
            return Ok(());
        }
        let member = Arc::new(Member::join(&self.place)?);
        #[cfg(feature = "keyspace")]
        self.keys.declare(&member);
        if let Some(receiver) = &mut *receiver {
            let new = Receiver::start(member.clone(), &self.broker)?;
            let _ = receiver.pull(&self.broker, Pull::Everything);
            self.install_bells(&new);
            // This also wakes those who sleep on the old bell.
            self.broker.lock().report_unknown_gap();
            self.broker.lock().wake_subscription_waiters();
            self.broker.lock().wake_for_all_keys();
            *receiver = new;
        }
        *self.member.lock() = member.clone();
        *sender = Sender::new(member);
        Ok(())
    }

    /// Before the first subscription there is nothing to read. After damage, the bus is rejoined.
    #[inline]
    pub(super) fn with_receiver<T: Default>(
        &self,
        read: impl FnOnce(&mut Receiver) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.receiver.lock().as_mut().map_or_else(|| Ok(T::default()), read);
        outcome.inspect_err(|_| _ = self.rejoin_if_replaced())
    }

    pub(super) fn install_bells(&self, receiver: &Receiver) {
        let old = self.bells.lock().replace((receiver.bell.clone(), receiver.helper_bell.clone()));
        if let Some((_, helper_bell)) = old {
            helper_bell.ring();
        }
    }

    pub(super) fn call_helper(&self) {
        if let Some((_, helper_bell)) = &*self.bells.lock() {
            helper_bell.ring();
        }
    }
}
