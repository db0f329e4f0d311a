//! Reads a subscriber's stream.

mod handle;
mod idle;
mod ready;
mod stream;
mod subscriptions;

use std::{ops::Deref, task::Waker, time::Duration};

pub(crate) use self::ready::ReadyWait;
pub use self::{
    handle::SubscriberHandle,
    idle::{Idle, Wake},
    stream::EventStream,
};
use crate::{
    Backlog, Client, ErrorKind, Event, Result, Watch,
    broker::{Batch, Payload},
    bus::Pull,
    sys::{self, Deadline, Generation},
    wait::spin::ReadDelay,
};

/// One stream of [`Event`]s: messages, confirmations, pongs and gap reports, in order.
///
/// As an [`Iterator`] it blocks, and ends when it is closed. [`Subscriber::receive`] does the same
/// without copying. It dereferences to a [`SubscriberHandle`], which has `subscribe` and its kin.
/// Dropping it unsubscribes.
///
/// After a `fork`, the child's copy takes up the same subscriptions on first use, and reports a gap.
pub struct Subscriber {
    handle: SubscriberHandle,
    batch: Batch,
    next: usize,
    /// The process that took `batch`.
    generation: Generation,
    /// The mailbox's arrivals when it was last looked at.
    seen: u64,
    read_delay: ReadDelay,
    /// Whether the mailbox had another batch at the last look, so that the bus need not be asked for more.
    has_more: bool,
    keeps_latest: bool,
}

impl Client {
    /// Makes a subscriber with no subscriptions.
    pub fn subscriber(&self) -> Result<Subscriber> {
        let handle = SubscriberHandle::new(self.clone());
        let generation = handle.open()?.generation;
        Ok(Subscriber {
            handle,
            batch: Batch::default(),
            next: 0,
            generation,
            seen: 0,
            read_delay: ReadDelay::default(),
            has_more: false,
            keeps_latest: self.options().keep_latest.is_some(),
        })
    }
}

impl Subscriber {
    /// A handle for other threads to subscribe, interrupt or close with.
    pub fn handle(&self) -> SubscriberHandle {
        self.handle.clone()
    }

    /// The next event, if there is one now.
    #[inline(always)]
    pub fn try_receive(&mut self) -> Result<Option<Event<&[u8]>>> {
        let is_ready = self.is_ready()?;
        Ok(self.advance_if(is_ready))
    }

    /// Gives the next event, if there is one now, to `copy`.
    #[inline(always)]
    pub fn try_receive_with<R>(&mut self, copy: impl FnMut(Event<&[u8]>) -> R) -> Result<Option<R>> {
        Ok(self.try_receive()?.map(copy))
    }

    /// [`Subscriber::try_receive_with`] for an event loop. See [`Subscriber::poll_receive`].
    #[inline(always)]
    pub fn poll_receive_with<R>(
        &mut self,
        watch: &Watch,
        copy: impl FnMut(Event<&[u8]>) -> R,
    ) -> Result<Option<R>> {
        Ok(self.poll_receive(watch)?.map(copy))
    }

    /// The next event, or `None` once `timeout` has passed. `None` as the timeout waits for ever.
    #[inline(always)]
    pub fn receive(&mut self, timeout: Option<Duration>) -> Result<Option<Event<&[u8]>>> {
        let is_ready = self.is_ready()? || self.wait(timeout)?;
        Ok(self.advance_if(is_ready))
    }

    /// Like [`Subscriber::try_receive`], but after `None` the watch's [`Poller`](crate::Poller)
    /// reports its token once there may be an event.
    #[inline(always)]
    pub fn poll_receive(&mut self, watch: &Watch) -> Result<Option<Event<&[u8]>>> {
        let is_ready = self.is_ready_or_watch(watch)?;
        Ok(self.advance_if(is_ready))
    }

    #[inline(always)]
    pub(crate) fn is_ready_or_watch(&mut self, watch: &Watch) -> Result<bool> {
        Ok(self.is_ready_at_once()? || {
            watch.follow(&self.handle.open()?.bus)?;
            self.is_ready_or_wake(watch.waker(), false)?
        })
    }

    /// After a receive gave `None`: a way to wait for more that does not borrow the subscriber.
    /// Threads that share one behind a mutex wait on this with the mutex released.
    pub fn idle(&self) -> Idle {
        Idle::new(self.handle.clone(), self.seen)
    }

    /// What has been published to this subscriber and not yet read.
    pub fn backlog(&self) -> Result<Backlog> {
        let open = self.handle.open()?;
        if let Some(feed) = open.bus.feed() {
            feed.pull(Pull::Everything)?;
        }
        let mut backlog = Backlog::default();
        if self.generation.is_current() {
            self.batch.count_into(&mut backlog, self.next);
        }
        open.bus.broker().lock().count_backlog(open.mailbox, &mut backlog)?;
        Ok(backlog)
    }

    /// For a reader that has to stop reading: sets the mailbox's limit, and gives the bytes in the
    /// mailbox, or `None` once it has dropped a message. The watch is woken at the next arrival.
    pub(crate) fn watch_unread(&self, limit: usize, watch: &Watch) -> Result<Option<usize>> {
        let open = self.handle.open()?;
        watch.follow(&open.bus)?;
        open.bus.broker().lock().watch_unread(open.mailbox, limit, watch.waker())
    }

    /// Counts as a read for pacing. Whoever is fed from this subscriber may read for `hidden` with no sign of it.
    pub(crate) fn renew_pacing(&self, hidden: Duration) {
        if let Ok(open) = self.handle.open() {
            open.bus.broker().lock().renew_pacing(open.mailbox, hidden);
        }
    }

    /// The event that the last receive gave, if it gave one.
    pub(crate) fn last_received(&self) -> Option<Event<&[u8]>> {
        self.next.checked_sub(1).map(|index| self.batch.event(index))
    }

    /// Like [`Subscriber::try_receive`], or with a watch like [`Subscriber::poll_receive`]. A payload
    /// that lies in shared memory comes with the means to keep it there.
    #[doc(hidden)]
    #[inline(always)]
    #[expect(clippy::type_complexity, reason = "it is a pair")]
    pub fn receive_shared(
        &mut self,
        watch: Option<&Watch>,
    ) -> Result<Option<(Event<&[u8]>, Option<&Payload>)>> {
        let is_ready = match watch {
            Some(watch) => self.is_ready_or_watch(watch)?,
            None => self.is_ready()?,
        };
        self.next += usize::from(is_ready);
        Ok(is_ready.then(|| (self.batch.event(self.next - 1), self.batch.payload(self.next - 1))))
    }

    /// How many events can be received before the subscriber next looks at the bus.
    #[inline]
    pub fn buffered(&self) -> usize {
        if self.generation.is_current() { self.batch.len() - self.next } else { 0 }
    }

    /// Whether the next receive will give an event at once.
    #[inline]
    pub fn is_ready(&mut self) -> Result<bool> {
        if self.buffered() > 0 { Ok(true) } else { self.refill_batched() }
    }

    /// For event loops, which must not spin.
    #[inline]
    pub(crate) fn is_ready_at_once(&mut self) -> Result<bool> {
        if self.buffered() > 0 { Ok(true) } else { self.refill() }
    }

    #[inline(always)]
    pub(crate) fn advance_if(&mut self, is_ready: bool) -> Option<Event<&[u8]>> {
        if is_ready { Some(self.advance()) } else { None }
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) -> Event<&[u8]> {
        self.next += 1;
        self.batch.event(self.next - 1)
    }

    fn refill_batched(&mut self) -> Result<bool> {
        self.read_delay.let_messages_gather();
        let is_ready = self.refill()?;
        if is_ready {
            self.read_delay.note_read(self.batch.len(), self.batch.weight());
        }
        Ok(is_ready)
    }

    fn refill(&mut self) -> Result<bool> {
        let open = self.handle.open()?;
        if self.generation != open.generation {
            self.generation = open.generation;
            // The parent reads the messages of an inherited batch.
            self.batch = self.batch.without_messages(self.next);
            self.next = 0;
            if !self.batch.is_empty() {
                return Ok(true);
            }
        }
        self.batch.clear();
        self.next = 0;
        if let Some(feed) = open.bus.feed().filter(|_| !self.has_more || self.keeps_latest) {
            feed.pull(if self.keeps_latest { Pull::Everything } else { Pull::For(open.mailbox) })?;
        }
        let mut broker = open.bus.broker().lock();
        self.seen = broker.take(open.mailbox, &mut self.batch)?;
        self.has_more = broker.is_readable(open.mailbox);
        if self.batch.is_empty() {
            if broker.end_burst() {
                drop(broker);
                sys::trim_heap();
            }
            return Ok(false);
        }
        Ok(true)
    }

    fn wait(&mut self, timeout: Option<Duration>) -> Result<bool> {
        if timeout == Some(Duration::ZERO) {
            return Ok(false);
        }
        let deadline = Deadline::after(timeout);
        loop {
            self.handle.check_interrupt()?;
            let wake = self.idle().wait(deadline.remaining())?;
            let is_ready = self.refill_batched()?;
            if is_ready || wake == Wake::TimedOut {
                return Ok(is_ready);
            }
        }
    }

    /// With nothing ready: leaves `waker` to be woken, unless something has come meanwhile.
    pub(crate) fn is_ready_or_wake(&mut self, waker: &Waker, passive: bool) -> Result<bool> {
        loop {
            let open = self.handle.open()?;
            if open.bus.broker().lock().add_waker(open.mailbox, self.seen, waker, passive) {
                if let Some(feed) = open.bus.feed().filter(|_| passive) {
                    feed.pull_in_background();
                }
                return Ok(false);
            }
            if self.refill()? {
                return Ok(true);
            }
        }
    }
}

impl Deref for Subscriber {
    type Target = SubscriberHandle;

    fn deref(&self) -> &SubscriberHandle {
        &self.handle
    }
}

impl Iterator for Subscriber {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        owned(self.receive(None))
    }
}

/// An item for an iterator or a stream, which end when the subscriber is closed.
pub(crate) fn owned(received: Result<Option<Event<&[u8]>>>) -> Option<Result<Event>> {
    match received {
        Err(error) if error.kind() == ErrorKind::Closed => None,
        received => received.map(|event| event.map(Event::into_owned)).transpose(),
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.handle.close();
    }
}

debug_as_name!(Subscriber);
