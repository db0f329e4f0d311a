//! `memory://`: a bus within one process. Publishers deliver straight into the mailboxes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

#[derive(Default)]
pub(crate) struct MemoryBus {
    hub: Hub,
    /// Used only under the hub's lock.
    pace_clock: AtomicU64,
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
        Ok(Step::Done(broker.deliver(publication.message(), None)))
    }

    fn change(&self, change: &Change) -> Result<Step<()>> {
        self.hub.lock().apply(change);
        Ok(Step::Done(()))
    }

    fn execute(&self, command: &[Vec<u8>], db: u32) -> Result<Step<Reply>> {
        commands::execute(self, command, db)
    }
}

impl Embedded for MemoryBus {
    fn census<R>(&self, read: impl FnOnce(&Router) -> R) -> Result<R> {
        Ok(read(self.hub.lock().router()))
    }
}
