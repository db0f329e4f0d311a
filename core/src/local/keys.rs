//! The keys of `local://`. The alarm is a word in the arena, and the helper thread of each member
//! that listens for key events is a timer.

use std::{
    cell::RefCell,
    num::NonZeroU64,
    sync::atomic::{
        AtomicU64,
        Ordering::{Relaxed, SeqCst},
    },
};

use super::{
    LocalBus,
    members::{member::Member, signature::Signature},
    publishing::{peer::Peer, sender::Sender},
    store::{state::TurnOutcome, turn::Turn, watch},
};
use crate::{
    Error, ErrorKind, Publication, Result, Step,
    broker::{Change, Signal},
    keyspace::{
        Contention, JournalEnd, KeyEventSink, KeyspaceOwner, LockedStore, Store, take_turn, wait_for_store,
    },
    limits::IDLE_INTERVAL,
    sys::{
        self,
        clock::{self, unix_ms},
    },
};

impl LocalBus {
    /// Counts a change's names in, or out. They must be in before the change is confirmed.
    pub(super) fn note_interest(&self, change: &Change, are_added: bool) {
        if self.keys.interest.count(change, are_added) {
            let member = self.member();
            self.keys.declare(&member);
            if self.keys.alarm(&member) != 0 {
                self.call_helper();
            }
        }
    }

    /// Runs `work` unless the store is busy, and again if the store is replaced under it.
    fn try_turn<T>(&self, mut work: impl FnMut(&mut Turn<'_>) -> Result<T>) -> Result<Option<T>> {
        let mut member = self.member();
        take_turn(&member.clone().log().memory.header().turns, || {
            let Some(mut store) = self.keys.store.try_lock() else { return Ok(None) };
            // Retries after a rejoin, so that a replaced store is not reported as busy.
            for _ in 0..4 {
                let now_ms = clock::coarse_ms();
                if store.file.is_none() || now_ms != store.checked_ms {
                    self.rejoin_if_replaced()?;
                    (member, store.checked_ms) = (self.member(), now_ms);
                }
                match store.try_turn(&member, &mut work)? {
                    TurnOutcome::Done(value) => return Ok(Some(value)),
                    TurnOutcome::Busy => break,
                    TurnOutcome::Gone => {}
                }
            }
            Ok(None)
        })
    }

    /// For a thread that may block.
    pub(super) fn wait_for_turn<T>(&self, mut work: impl FnMut(&mut Turn<'_>) -> Result<T>) -> Result<T> {
        wait_for_store(self, || self.try_turn(&mut work))
    }
}

impl KeyspaceOwner for LocalBus {
    fn contention(&self) -> &Contention {
        &self.keys.contention
    }

    fn is_durable(&self) -> bool {
        self.keys.is_durable.load(Relaxed)
    }

    fn visit(&self, durable: bool, visit: &mut dyn FnMut(&mut LockedStore<'_>) -> Result<()>) -> Result<()> {
        let served = RefCell::default();
        let mut work = |turn: &mut Turn<'_>| {
            let member = turn.file.shared().member.clone();
            if durable && turn.synced() == 0 {
                check_may_be_durable(&member)?;
                turn.make_durable()?;
                return turn.read(|_, state| Ok(Some(state.end)));
            }
            let sink = LocalEventSink { bus: self, member: &member, served: &served };
            let knows_store = &member.log().memory.header().keys.knows_store;
            if knows_store.load(SeqCst) == 0 {
                LockedStore::new(turn, &sink).pass_over_outbox()?;
                knows_store.store(1, SeqCst);
            }
            self.keys.is_durable.store(turn.is_durable(), Relaxed);
            visit(&mut LockedStore::new(turn, &sink))?;
            turn.journal_end().inspect(|&end| self.tend_journal(turn, end));
            Ok(None)
        };
        // The first sync makes the journal's file.
        while let Some(Some(end)) = self.try_turn(&mut work)? {
            self.sync_journal(end)?;
        }
        // A reader that woke before the store was free has gone back to sleep.
        served.take().into_iter().for_each(|signal| watch::signal(&self.member(), signal));
        Ok(())
    }

    fn sync(&self, end: JournalEnd) -> Result<()> {
        self.sync_journal(end).map(|()| self.rewrite_if_overdue())
    }

    fn obstacle(&self) -> Option<String> {
        let store = self.keys.store.try_lock()?;
        if store.is_being_set_up {
            return Some("another process, which may be paused, is setting it up".into());
        }
        let (file, _) = store.file.as_ref()?;
        let (cause, holder) = (file.obstacle.as_ref()?, file.shared.words.holder.load(Relaxed));
        let Signature { pid, program, .. } = Signature::read(&file.shared.member.folder, holder);
        let holder =
            pid.map_or("a process".into(), |pid| format!("process {pid} ({})", program.escape_ascii()));
        Some(format!("{holder} has it and stands still, and it cannot be taken over: {cause}"))
    }
}

fn check_may_be_durable(member: &Member) -> Result<()> {
    let cause = match &member.folder {
        folder if folder.is_in_memory() => "it is in memory",
        folder if sys::is_temporary(&folder.path) => "it is in the temporary folder, which the system cleans",
        _ => return Ok(()),
    };
    let path = member.folder.path.display();
    let text = format!("the bus in {path} cannot be durable, since {cause}; use local:///a/folder/on/disk");
    Err(Error::new(ErrorKind::Argument, text))
}

struct LocalEventSink<'a> {
    bus: &'a LocalBus,
    member: &'a Member,
    /// The blocked reads that this turn has woken.
    served: &'a RefCell<Vec<Signal>>,
}

impl LocalEventSink<'_> {
    fn for_each_timer(&self, mut visit: impl FnMut(&Member, &Peer, u64)) -> Result<()> {
        let (mut sender, now_ms) = (self.bus.sender.lock(), clock::coarse_ms());
        let Sender { member: me, peers, .. } = &mut *sender;
        peers.refresh(me)?;
        for peer in peers.all.iter_mut().flatten() {
            let since = me.log().member(peer.slot).hears_keys_since.load(SeqCst);
            if since != 0 && peer.is_alive(me, now_ms) != Ok(false) {
                visit(me, peer, since);
            }
        }
        Ok(())
    }
}

impl KeyEventSink for LocalEventSink<'_> {
    fn alarm(&self) -> &AtomicU64 {
        &self.member.log().memory.header().keys.alarm
    }

    fn wake_timers_by(&self, time_ms: u64) -> Result<()> {
        // Each reads the alarm at its next check anyway, which also makes up for a failure here.
        if time_ms <= unix_ms() + IDLE_INTERVAL.as_millis() as u64 {
            let _ = self.for_each_timer(|me, peer, _| peer.call_helper(me));
        }
        Ok(())
    }

    fn published(&self) -> &AtomicU64 {
        &self.member.log().memory.header().keys.published
    }

    fn listened_since(&self) -> Result<Option<u64>> {
        let mut oldest = None;
        self.for_each_timer(|_, _, since| oldest = Some(since.min(oldest.unwrap_or(since))))?;
        Ok(oldest)
    }

    fn announce(&self, number: u64, publication: Publication<'_>) -> Result<Step<u64>> {
        self.bus.publish(&publication, NonZeroU64::new(number))
    }

    fn start_sweeper(&self) {
        crate::keyspace::start_sweeper(self.bus.this.clone());
    }

    fn wake_readers(&self, signal: Signal) {
        watch::signal(self.member, signal);
        self.served.borrow_mut().extend(signal.slot().map(|_| signal));
    }
}
