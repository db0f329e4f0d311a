//! Tells any number of waiting futures that something has happened.

use std::{
    collections::BTreeMap,
    mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

use crate::sys::{Lock, PerProcess};

pub(crate) struct Notifier {
    notices: AtomicU64,
    listeners: AtomicU64,
    wakers: PerProcess<Lock<BTreeMap<u64, Waker>>>,
}

/// It is ready once for the notices that have come since it was made or was last ready.
pub(crate) struct Listener {
    notifier: Arc<Notifier>,
    number: u64,
    seen: u64,
}

impl Notifier {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { notices: AtomicU64::new(0), listeners: AtomicU64::new(0), wakers: PerProcess::new() })
    }

    pub fn listen(self: &Arc<Self>) -> Listener {
        let (number, seen) = (self.listeners.fetch_add(1, SeqCst), self.notices.load(SeqCst));
        Listener { notifier: self.clone(), number, seen }
    }

    pub fn notify(&self) {
        self.notices.fetch_add(1, SeqCst);
        let wakers = mem::take(&mut *self.wakers.get_or_default().lock());
        wakers.into_values().for_each(Waker::wake);
    }
}

impl Wake for Notifier {
    fn wake(self: Arc<Self>) {
        self.notify();
    }
}

impl Listener {
    /// Notifies every listener but this one.
    pub fn notify_others(&self) {
        self.forget_waker();
        self.notifier.notify();
    }

    fn forget_waker(&self) -> Option<Waker> {
        self.notifier.wakers.get()?.lock().remove(&self.number)
    }
}

impl Future for Listener {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        // The waker goes in first, so that a notice is either counted below or wakes it.
        let _earlier =
            self.notifier.wakers.get_or_default().lock().insert(self.number, context.waker().clone());
        let notices = self.notifier.notices.load(SeqCst);
        if mem::replace(&mut self.seen, notices) == notices { Poll::Pending } else { Poll::Ready(()) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.forget_waker();
    }
}
