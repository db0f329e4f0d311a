//! The one background thread of a subscribing process. It sees to it that the log never waits
//! for application code, listens to the bell for waiters that cannot, fires expiries, and
//! checks on the bus.

use std::{
    sync::{Arc, Weak, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use super::{
    LocalBus,
    inspection::report_writer::{self, LONGEST_DRAIN},
};
use crate::{
    broker::pacing::PAUSE,
    bus::{Bell, Feed},
    limits::IDLE_INTERVAL,
    sys::{self, Doorbell, test_setting},
};

struct Helper {
    next_check: Instant,
    /// Set while the member is behind.
    last_progress: Option<ReadProgress>,
    #[cfg(feature = "keyspace")]
    timer: crate::keyspace::ExpiryTimer,
}

/// How far the application had got, and when.
#[derive(Clone, Copy)]
struct ReadProgress {
    at: Instant,
    reads: u64,
    segments: u64,
}

/// What to sleep on. It does not keep the bus alive.
struct SleepPlan {
    helper_bell: Arc<Doorbell>,
    bell: Option<Arc<Bell>>,
    timeout: Duration,
}

pub(super) fn run(bus: Weak<LocalBus>) {
    let mut helper = Helper {
        next_check: next_check(),
        last_progress: None,
        #[cfg(feature = "keyspace")]
        timer: Default::default(),
    };
    let mut was_called = false;
    let in_use = || bus.upgrade().filter(|bus| !bus.is_leaving.load(SeqCst));
    while let Some(plan) = in_use().and_then(|bus| helper.work(&bus, was_called)) {
        let (call, timeout) = (&plan.helper_bell, Some(plan.timeout));
        was_called = match &plan.bell {
            Some(bell) => sys::wait([call, &bell.source], timeout).is_some_and(|[called, _]| called),
            None => sys::wait([call], timeout).is_some_and(|[called]| called),
        };
        if let Some(bus) = in_use().filter(|_| was_called) {
            report_writer::answer_call(call, &bus);
        }
    }
}

impl Helper {
    /// `None` if the member never began to listen.
    fn work(&mut self, bus: &LocalBus, was_called: bool) -> Option<SleepPlan> {
        if Instant::now() >= self.next_check {
            self.check(bus);
        }
        match self.last_progress {
            Some(earlier) if earlier.at.elapsed() >= PAUSE => {
                self.last_progress = self.drain_backlog(bus, Some(earlier))
            }
            // Readers get a moment first: it is cheaper for them to drain the log themselves.
            None if was_called => self.last_progress = read_progress(bus),
            _ => {}
        }
        #[cfg(feature = "keyspace")]
        self.timer.work(bus, bus.keys.alarm(&bus.member()));
        let helper_listens = must_listen(bus);
        if helper_listens {
            let _ = bus.reset_bell();
        }
        let mut receiver = bus.receiver.lock_fairly();
        let receiver = receiver.as_mut()?;
        receiver.release_lost_blocks(&bus.broker);
        receiver.keys.wake_signalled(&receiver.member, &bus.broker);
        receiver.watch.wake_if_changed(&receiver.member, &bus.broker);
        let timeout = match self.last_progress {
            Some(earlier) => PAUSE.saturating_sub(earlier.at.elapsed()),
            None => {
                // No second look is needed: a publisher that waits calls again at each attempt.
                receiver.member.log().member(receiver.member.slot).helper_bell.arm(|| {});
                self.next_check.saturating_duration_since(Instant::now())
            }
        };
        // Read once the bell is armed, so that an earlier alarm is either seen here or rung in.
        #[cfg(feature = "keyspace")]
        let timeout =
            self.timer.rest(bus.keys.alarm(&receiver.member)).map_or(timeout, |rest| rest.min(timeout));
        Some(SleepPlan {
            helper_bell: receiver.helper_bell.clone(),
            bell: helper_listens.then(|| receiver.bell.clone()),
            timeout,
        })
    }

    /// Covers what no bell announces: deleted files, and a publisher killed before it rang.
    fn check(&mut self, bus: &LocalBus) {
        // If the bus cannot be rejoined now, the next check tries again.
        let _ = bus.rejoin_if_replaced();
        if let Some(receiver) = &mut *bus.receiver.lock_fairly() {
            receiver.tidy(&bus.broker);
        }
        if bus.broker.lock_fairly().end_burst() {
            sys::trim_heap();
        }
        if self.last_progress.is_none() {
            self.last_progress = self.drain_backlog(bus, None);
        }
        self.next_check = next_check();
    }

    /// Drains what the application has left since `earlier`. `None` once nothing more is needed.
    fn drain_backlog(&mut self, bus: &LocalBus, earlier: Option<ReadProgress>) -> Option<ReadProgress> {
        let began = Instant::now();
        while began.elapsed() < LONGEST_DRAIN {
            let reads = bus.broker.lock_fairly().reads();
            let mut receiver = bus.receiver.lock_fairly();
            let receiver = receiver.as_mut()?;
            // While readers are at work, the log only has to move by a segment between looks.
            if earlier
                .is_some_and(|earlier| earlier.reads != reads && earlier.segments != receiver.segments_read())
            {
                let segments = receiver.segments_read();
                return receiver.is_behind().then(|| ReadProgress { at: Instant::now(), reads, segments });
            }
            if receiver.drain.must_pause() {
                break;
            }
            receiver.pull_paced(&bus.broker).ok().filter(|is_caught_up| !is_caught_up)?;
        }
        read_progress(bus)
    }
}

/// Tests put the check off, since it would hide a lost wake-up.
fn next_check() -> Instant {
    Instant::now() + test_setting("NEARCAST_TEST_CHECK_SECONDS").map_or(IDLE_INTERVAL, Duration::from_secs)
}

fn read_progress(bus: &LocalBus) -> Option<ReadProgress> {
    let segments = bus.receiver.lock_fairly().as_ref()?.segments_read();
    Some(ReadProgress { at: Instant::now(), reads: bus.broker.lock_fairly().reads(), segments })
}

/// The flag changes under the lock that waiters register under, so a later one calls the helper.
fn must_listen(bus: &LocalBus) -> bool {
    let broker = bus.broker.lock_fairly();
    let is_wanted = broker.has_passive_waiters();
    bus.helper_listens.store(is_wanted, SeqCst);
    is_wanted
}
