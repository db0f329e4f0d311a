//! `memory://`: a bus within one process. Publishers deliver straight into the mailboxes.

#[cfg(feature = "keyspace")]
mod keys;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    task::Waker,
};

use crate::{
    Options, Publication, Reply, Result, Scope, Step,
    broker::{
        Change, SharedBroker, WaitRecord,
        pacing::{self, OwnPublish, RateBuckets},
    },
    bus::Bus,
    commands::{Call, Embedded},
    snapshot::{Process, ProcessStatus, READERS_LISTED, Report, Snapshot, Topic, own_program},
};

/// The id of the bus's one process in a snapshot.
const PROCESS_ID: u64 = 0;

pub(crate) struct MemoryBus {
    broker: SharedBroker,
    buckets: RateBuckets,
    waits: WaitRecord,
    changes: AtomicU64,
    #[cfg(feature = "keyspace")]
    keys: Arc<keys::MemoryKeys>,
}

impl MemoryBus {
    pub fn new() -> Arc<Self> {
        Arc::new_cyclic(|_this: &Weak<Self>| Self {
            broker: SharedBroker::default(),
            buckets: RateBuckets::default(),
            waits: WaitRecord::default(),
            changes: AtomicU64::new(0),
            #[cfg(feature = "keyspace")]
            keys: keys::MemoryKeys::new(_this.clone()),
        })
    }
}

impl Bus for MemoryBus {
    fn broker(&self) -> &SharedBroker {
        &self.broker
    }

    fn try_publish(&self, publication: &mut Publication<'_>) -> Result<Step<u64>> {
        let mut broker = self.broker.lock();
        if publication.paced {
            let own = OwnPublish {
                payload: publication.data.len(),
                caller_may_block: publication.caller_may_block,
            };
            let pace = broker.pace(publication.sharded, publication.channel, Some(own));
            if !pace.is_none() {
                let excused = if pace.own == 0 { 0 } else { self.buckets.answering(pace.awaited) };
                if let in_debt @ 1.. = self.buckets.in_debt(pace.awaited & !excused) {
                    self.waits.note(PROCESS_ID, in_debt, pacing::PAUSE);
                    return Ok(Step::Wait(pacing::PAUSE));
                }
                self.buckets.charge(pace, publication.data.len());
            }
        }
        Ok(Step::Done(broker.deliver(&publication.message(), None)))
    }

    fn change(&self, change: &Change) -> Result<Step<()>> {
        #[cfg(feature = "keyspace")]
        self.keys.note_interest(change)?;
        self.broker.lock().apply(change);
        self.changes.fetch_add(1, SeqCst);
        Ok(Step::Done(()))
    }

    fn execute(&self, call: &mut Call, options: &Options) -> Result<Step<Reply>> {
        call.attempt(self, options)
    }

    fn embedded(&self) -> Option<&dyn Embedded> {
        Some(self)
    }

    fn subscriptions_version(&self) -> Result<Option<u64>> {
        Ok(Some(self.changes.load(SeqCst)))
    }

    fn snapshot(&self) -> Option<Result<Snapshot>> {
        let (broker, pid) = (self.broker.lock(), std::process::id());
        let topics = Scope::ALL.into_iter().flat_map(|scope| {
            let topics = broker.router().topics(scope);
            topics.map(move |(name, audience)| Topic {
                scope,
                name: name.to_vec(),
                subscribers: audience.subscriptions(),
                pids: vec![pid],
            })
        });
        let status =
            ProcessStatus::Running(Report { backlogs: broker.backlogs(READERS_LISTED), ..Report::default() });
        let (pid, program) = (Some(pid), own_program().into());
        let process = Process {
            id: PROCESS_ID,
            pid,
            program,
            version: Some(crate::VERSION.into()),
            is_this_one: true,
            published: None,
            unheard: None,
            waits: self.waits.read(),
            status,
        };
        Some(Ok(Snapshot { processes: vec![process], topics: topics.collect(), ..Snapshot::default() }))
    }

    fn wake_on_subscribe(&self, _channel: &[u8], waker: &Arc<Waker>) -> bool {
        self.broker.lock().wake_on_subscribe(waker);
        true
    }
}

impl Embedded for MemoryBus {
    fn subscribers(&self, scope: Scope, names: &[Vec<u8>]) -> Result<Vec<u64>> {
        let broker = self.broker.lock();
        Ok(names.iter().map(|name| broker.router().subscribers(scope, name)).collect())
    }

    fn topics(&self, scope: Scope) -> Result<BTreeMap<Vec<u8>, u64>> {
        let broker = self.broker.lock();
        Ok(broker
            .router()
            .topics(scope)
            .map(|(name, audience)| (name.to_vec(), audience.subscriptions()))
            .collect())
    }

    fn deliveries(&self, sharded: bool, channel: &[u8]) -> Result<u64> {
        Ok(self.broker.lock().deliveries(sharded, channel))
    }

    fn has_store(&self) -> bool {
        #[cfg(feature = "keyspace")]
        if !self.keys.is_untouched() {
            return true;
        }
        false
    }

    #[cfg(feature = "keyspace")]
    fn keyspace(&self) -> &dyn crate::keyspace::KeyspaceOwner {
        &*self.keys
    }
}
