//! `memory://`: a bus within one process. Publishers deliver straight into the mailboxes.

#[cfg(feature = "keyspace")]
mod keys;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{
    Publication, Reply, Result, Step,
    broker::{
        Change, Hub, Router,
        pacing::{self, PaceClock},
    },
    bus::Bus,
    commands::{self, Embedded},
    sys::clock,
};

pub(crate) struct MemoryBus {
    hub: Hub,
    /// Used only under the hub's lock.
    pace_clock: AtomicU64,
    #[cfg(feature = "keyspace")]
    keys: keys::MemoryKeys,
}

impl MemoryBus {
    pub fn new() -> Arc<Self> {
        Arc::new_cyclic(|_this| Self {
            hub: Hub::default(),
            pace_clock: AtomicU64::new(0),
            #[cfg(feature = "keyspace")]
            keys: keys::MemoryKeys::new(_this.clone()),
        })
    }
}

impl Bus for MemoryBus {
    fn hub(&self) -> &Hub {
        &self.hub
    }

    fn try_publish(&self, publication: &mut Publication<'_>) -> Result<Step<u64>> {
        let mut broker = self.hub.lock();
        let pressure = broker.pressure();
        let may_be_paced = publication.paced && pressure.channels != 0;
        if may_be_paced && pressure.applies(clock::coarse_ms(), publication.channel) {
            let pace_clock = PaceClock(self.pace_clock.load(Relaxed));
            if pace_clock.must_wait() {
                return Ok(Step::Wait(pacing::PAUSE));
            }
            self.pace_clock.store(pace_clock.charged(pacing::units(publication.data.len())).0, Relaxed);
        }
        Ok(Step::Done(broker.deliver(&publication.message(), None)))
    }

    fn change(&self, change: &Change) -> Result<Step<()>> {
        #[cfg(feature = "keyspace")]
        self.note_interest(change)?;
        self.hub.lock().apply(change);
        Ok(Step::Done(()))
    }

    fn execute(&self, command: &[Vec<u8>], _db: u32) -> Result<Step<Reply>> {
        commands::execute(self, command)
    }

    #[cfg(feature = "keyspace")]
    fn keyspace(&self) -> Option<&dyn crate::keyspace::Host> {
        Some(self)
    }
}

impl Embedded for MemoryBus {
    fn census<R>(&self, read: impl FnOnce(&Router) -> R) -> Result<R> {
        Ok(read(self.hub.lock().router()))
    }
}
