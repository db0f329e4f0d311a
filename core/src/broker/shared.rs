//! The broker behind its lock. Waiters are woken after it is released, so none wakes into it.

use std::{
    mem,
    ops::{Deref, DerefMut},
    task::Waker,
};

use parking_lot::MutexGuard;

use super::Broker;
use crate::sys::Lock;

#[derive(Default)]
pub(crate) struct SharedBroker(Lock<Broker>);

impl SharedBroker {
    #[inline]
    pub fn lock(&self) -> BrokerGuard<'_> {
        BrokerGuard(Some(self.0.lock()))
    }

    /// For loops, which would starve readers by locking again at once.
    pub fn lock_fairly(&self) -> BrokerGuard<'_> {
        BrokerGuard(Some(self.0.lock_fairly()))
    }

    pub fn try_lock(&self) -> Option<BrokerGuard<'_>> {
        self.0.try_lock().map(|guard| BrokerGuard(Some(guard)))
    }
}

/// Holds the lock until it is dropped.
pub(crate) struct BrokerGuard<'a>(Option<MutexGuard<'a, Broker>>);

impl Deref for BrokerGuard<'_> {
    type Target = Broker;

    #[inline]
    fn deref(&self) -> &Broker {
        self.0.as_ref().expect("held until dropped")
    }
}

impl DerefMut for BrokerGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Broker {
        self.0.as_mut().expect("held until dropped")
    }
}

impl BrokerGuard<'_> {
    #[inline(never)]
    fn unlock_and_wake(&mut self) {
        let due = mem::take(&mut self.mailboxes.waiters.due);
        self.0 = None;
        due.into_iter().for_each(Waker::wake);
    }
}

impl Drop for BrokerGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.mailboxes.waiters.due.is_empty() {
            self.unlock_and_wake();
        }
    }
}
