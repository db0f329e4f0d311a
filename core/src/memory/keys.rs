//! The keys of `memory://`, and the thread that fires their expiries while there are any to fire.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    task::Waker,
    time::Duration,
};

use crate::{
    Publication, Result, Step,
    broker::{Change, Signal},
    bus::Bus,
    keyspace::{
        Contention, ExpiryTimer, HeapStore, KeyEventInterest, KeyEventSink, KeyspaceOwner, LockedStore,
        TurnWords, start_sweeper, take_turn,
    },
    sys::{Lock, Parker, Thread, clock::unix_ms},
};

/// Bounds the harm of a wall clock that jumps, and the life of a thread with nothing to do.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub(super) struct MemoryKeys {
    bus: Weak<dyn Bus>,
    this: Weak<Self>,
    store: Lock<HeapStore>,
    turns: TurnWords,
    contention: Contention,
    alarm: AtomicU64,
    published: AtomicU64,
    interest: KeyEventInterest,
    /// The thread, if it runs, and the time by which it will read the alarm unprompted.
    timer: Lock<Option<(Waker, u64)>>,
}

impl MemoryKeys {
    pub fn new(bus: Weak<dyn Bus>) -> Arc<Self> {
        let (store, turns, contention, alarm, published, interest, timer) = Default::default();
        Arc::new_cyclic(|this| Self {
            bus,
            this: this.clone(),
            store,
            turns,
            contention,
            alarm,
            published,
            interest,
            timer,
        })
    }

    /// Call before the change is made.
    pub(super) fn note_interest(&self, change: &Change) -> Result<()> {
        if self.interest.count(change, change.subscribing) && change.subscribing && self.watched_alarm() != 0
        {
            self.wake_timers_by(0).inspect_err(|_| _ = self.interest.count(change, false))?;
        }
        Ok(())
    }

    /// Whether no key and no setting has been stored.
    pub fn is_untouched(&self) -> bool {
        self.store.try_lock().is_some_and(|store| store.is_empty())
    }

    fn watched_alarm(&self) -> u64 {
        self.interest.since().map_or(0, |_| self.alarm.load(SeqCst))
    }
}

impl KeyspaceOwner for MemoryKeys {
    fn contention(&self) -> &Contention {
        &self.contention
    }

    fn visit(&self, _durable: bool, visit: &mut dyn FnMut(&mut LockedStore<'_>) -> Result<()>) -> Result<()> {
        let mut attempt =
            || self.store.try_lock().map(|mut store| visit(&mut LockedStore::new(&mut *store, self)));
        take_turn(&self.turns, || attempt().transpose()).map(drop)
    }
}

impl KeyEventSink for MemoryKeys {
    fn alarm(&self) -> &AtomicU64 {
        &self.alarm
    }

    fn wake_timers_by(&self, time_ms: u64) -> Result<()> {
        match &mut *self.timer.lock() {
            Some((waker, wakes_at)) if time_ms < *wakes_at => waker.wake_by_ref(),
            none @ None if self.interest.since().is_some() => {
                let (keys, parker) = (self.this.clone(), Parker::new()?);
                let waker = parker.waker();
                Thread::spawn("nearcast-keys", move || fire_expiries(&keys, &parker))?;
                *none = Some((waker, 0));
            }
            _ => {}
        }
        Ok(())
    }

    fn published(&self) -> &AtomicU64 {
        &self.published
    }

    fn listened_since(&self) -> Result<Option<u64>> {
        Ok(self.interest.since())
    }

    fn announce(&self, _number: u64, mut publication: Publication<'_>) -> Result<Step<u64>> {
        self.bus.upgrade().map_or(Ok(Step::Done(0)), |bus| bus.try_publish(&mut publication))
    }

    fn start_sweeper(&self) {
        start_sweeper(self.this.clone());
    }

    fn wake_readers(&self, signal: Signal) {
        self.bus.upgrade().inspect(|bus| bus.broker().lock().wake_for_key(signal));
    }
}

fn fire_expiries(keys: &Weak<MemoryKeys>, parker: &Parker) {
    let (mut timer, mut was_idle) = (ExpiryTimer::default(), false);
    while let Some(keys) = keys.upgrade() {
        timer.work(&*keys, keys.watched_alarm());
        // Under the lock, so that whoever moves the alarm after this look sees how long the sleep is.
        let mut running = keys.timer.lock();
        let rest = timer.rest(keys.watched_alarm());
        if rest.is_none() && was_idle {
            *running = None;
            return;
        }
        was_idle = rest.is_none();
        let sleep = rest.map_or(LONGEST_SLEEP, |rest| rest.min(LONGEST_SLEEP));
        *running = Some((parker.waker(), unix_ms() + sleep.as_millis() as u64));
        drop(running);
        parker.park(Some(sleep));
    }
}
