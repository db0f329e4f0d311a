//! The broker behind its lock. Waiters are woken after it is released, so none wakes into it.

use std::{
    mem,
    ops::{Deref, DerefMut},
    task::Waker,
};

use parking_lot::MutexGuard;

use super::{Broker, mailbox::Mailbox};
use crate::sys::Lock;

#[derive(Default)]
pub(crate) struct Hub(Lock<Broker>);

impl Hub {
    #[inline]
    pub fn lock(&self) -> HubGuard<'_> {
        HubGuard(Some(self.0.lock()))
    }

    /// For loops, which would starve readers by locking again at once.
    pub fn lock_in_turn(&self) -> HubGuard<'_> {
        HubGuard(Some(self.0.lock_in_turn()))
    }

    pub fn try_lock(&self) -> Option<HubGuard<'_>> {
        self.0.try_lock().map(|guard| HubGuard(Some(guard)))
    }
}

/// Holds the lock until it is dropped.
pub(crate) struct HubGuard<'a>(Option<MutexGuard<'a, Broker>>);

impl Deref for HubGuard<'_> {
    type Target = Broker;

    #[inline]
    fn deref(&self) -> &Broker {
        self.0.as_ref().expect("held until dropped")
    }
}

impl DerefMut for HubGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Broker {
        self.0.as_mut().expect("held until dropped")
    }
}

impl HubGuard<'_> {
    #[inline(never)]
    fn unlock_and_wake(&mut self) {
        let due = mem::take(&mut self.mailboxes.waiters.due);
        self.0 = None;
        due.into_iter().for_each(Waker::wake);
    }
}

impl Drop for HubGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.mailboxes.waiters.due.is_empty() {
            self.unlock_and_wake();
        }
    }
}

#[derive(Default)]
pub(super) struct Waiters {
    due: Vec<Waker>,
    /// How many mailboxes have a waiter that does not bring its own messages in.
    pub unattended: usize,
}

impl Waiters {
    pub fn add(&mut self, mailbox: &mut Mailbox, waker: &Waker, unattended: bool) {
        if !mailbox.wakers.iter().any(|known| known.will_wake(waker)) {
            mailbox.wakers.push(waker.clone());
        }
        if unattended && !mem::replace(&mut mailbox.is_unattended, true) {
            self.unattended += 1;
        }
    }

    pub fn remove(&mut self, mailbox: &mut Mailbox, waker: &Waker) {
        mailbox.wakers.retain(|known| !known.will_wake(waker));
        if mailbox.wakers.is_empty() {
            self.unattended -= usize::from(mem::take(&mut mailbox.is_unattended));
        }
    }

    #[inline]
    pub fn wake(&mut self, mailbox: &mut Mailbox) {
        if !mailbox.wakers.is_empty() {
            self.due.append(&mut mailbox.wakers);
            self.unattended -= usize::from(mem::take(&mut mailbox.is_unattended));
        }
    }
}
