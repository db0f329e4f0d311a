//! How commands and timers wait for the store.

use std::{
    hint, mem, thread,
    time::{Duration, Instant},
};

use super::{Keys, KeyspaceOwner, LockedStore, is_refusal, locked_store::Committed, turns};
use crate::{
    Error, ErrorKind, Options, Reply, Result, Step,
    limits::DATABASES,
    snapshot::StoreMemory,
    sys::clock::{coarse_ms, unix_ms},
};

/// How long a command waits for a store that cannot be taken over.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// And for one whose holder is at work, as when it loads a large journal.
const LONGEST_WAIT_FOR_WORK: Duration = Duration::from_secs(60);
/// A command takes a few microseconds, which is far less than the shortest sleep.
const SPIN: Duration = Duration::from_micros(20);
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
/// Short, as a command has to renew its claim to the next turn.
const COMMAND_PAUSE: Duration = Duration::from_millis(1);
const TIMER_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Runs `work` if the store is free. Otherwise says for how long it has not been.
fn try_with_store<T>(
    owner: &dyn KeyspaceOwner,
    durable: bool,
    spin: Duration,
    mut work: impl FnMut(&mut LockedStore<'_>) -> Result<T>,
) -> Result<Result<T, Duration>> {
    let mut done = None;
    loop {
        owner.visit(durable, &mut |store| work(store).map(|value| done = Some(value)))?;
        let busy = owner.contention().note_attempt(done.is_some());
        if done.is_some() || busy >= spin {
            return Ok(done.ok_or(busy));
        }
        hint::spin_loop();
    }
}

fn database(options: &Options) -> Result<u8> {
    let db = u8::try_from(options.db).ok().filter(|&db| db < DATABASES);
    db.ok_or_else(|| Error::response("ERR DB index is out of range"))
}

fn back_off(waited: Duration, longest: Duration) -> Duration {
    // A holder that takes longer than this is not about to finish.
    let is_about_to_get_it = turns::is_next() && waited < 50 * COMMAND_PAUSE;
    if is_about_to_get_it { SHORTEST_PAUSE } else { (waited / 8).clamp(SHORTEST_PAUSE, longest) }
}

/// Blocks until `attempt` has had the store.
pub(crate) fn wait_for_store<T>(
    owner: &dyn KeyspaceOwner,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        match (attempt()?, began.elapsed()) {
            (Some(value), _) => return Ok(value),
            (None, waited) if waited < SPIN => hint::spin_loop(),
            (None, waited) if may_wait_on(owner, waited) => thread::sleep(back_off(waited, COMMAND_PAUSE)),
            _ => return Err(timed_out(owner)),
        }
    }
}

/// It blocks for a moment, and gives `None` if the store stays busy.
#[cfg_attr(not(feature = "stats"), expect(dead_code))]
pub(crate) fn store_memory(owner: &dyn KeyspaceOwner) -> Option<StoreMemory> {
    let attempt = || try_with_store(owner, false, SPIN, |store| store.memory()).ok();
    (0..100)
        .map_while(|_| attempt())
        .find_map(|memory| memory.inspect_err(|_| thread::sleep(COMMAND_PAUSE)).ok())
}

/// A key command on its way. It runs once, and answers when its events have been published.
pub(crate) struct KeyCall {
    /// Its timeout counts from here, so that those of the commands in a queue do not add up.
    called_ms: u64,
    /// For how long its next attempt keeps trying a busy store.
    spin: Duration,
    outcome: Option<Committed<Reply>>,
    /// Of the messages that it has published itself, by their numbers in the outbox.
    deliveries: Vec<(u64, u64)>,
}

/// What [`KeyCall::run_many`] gives for each command.
pub(crate) struct CommittedReply(Committed<Reply>);

impl Default for KeyCall {
    fn default() -> Self {
        Self { called_ms: coarse_ms(), spin: SPIN, outcome: None, deliveries: Vec::new() }
    }
}

impl KeyCall {
    /// For a read that a write has woken. If the store is busy, the reader has probably taken the writer's core.
    pub fn after_signal() -> Self {
        Self { spin: Duration::ZERO, ..Self::default() }
    }

    /// Call it again, with the same command, after [`Step::Wait`]. With `writes`, it blocks until a durable
    /// store is on disk.
    pub fn attempt(
        &mut self,
        owner: &dyn KeyspaceOwner,
        options: &Options,
        writes: bool,
        command: impl Fn(&mut Keys<'_>) -> Result<Reply>,
    ) -> Result<Step<Reply>> {
        let Self { called_ms, spin, outcome, deliveries } = self;
        if let Some(ready) = outcome.take_if(|outcome| outcome.last_event.is_none()) {
            return ready.result.map(Step::Done);
        }
        let (db, mut unsynced) = (database(options)?, None);
        let progress = try_with_store(owner, options.durable, mem::replace(spin, SPIN), |store| {
            let is_first_attempt = outcome.is_none();
            if is_first_attempt {
                *outcome = Some(store.run(db, writes, &command)?);
                unsynced = store.journal_end().filter(|_| writes);
            }
            let pause =
                store.settle(options.pacing, &mut |number, count| deliveries.push((number, count)))?;
            let last_event = outcome.as_ref().and_then(|outcome| outcome.last_event);
            if pause.is_some() && is_first_attempt && last_event.is_some() {
                store.hand_over()?;
            }
            Ok(pause.filter(|_| last_event.is_some_and(|event| !store.has_published(event))))
        });
        if let (Some(Err(error)), Some(outcome)) = (unsynced.map(|end| owner.sync(end)), outcome.as_mut()) {
            outcome.result = Err(error);
        }
        let failure = match progress {
            Ok(Ok(Some(pause))) => return Ok(Step::Wait(pause)),
            Ok(Err(busy))
                if may_wait_on(owner, busy.min(Duration::from_millis(coarse_ms() - *called_ms))) =>
            {
                return Ok(Step::Wait(back_off(busy, COMMAND_PAUSE)));
            }
            finished => finished.err(),
        };
        // Once it has run, its reply stands. Any events left are the next turn's to publish.
        match outcome.take() {
            Some(outcome) => outcome.result.map(Step::Done),
            None => Err(failure.unwrap_or_else(|| timed_out(owner))),
        }
    }

    pub fn has_run(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn deliveries_of(&self, number: u64) -> Option<u64> {
        self.deliveries
            .binary_search_by_key(&number, |&(number, _)| number)
            .ok()
            .map(|index| self.deliveries[index].1)
    }

    /// Runs up to `count` commands in one transaction, until their replies are large. It gives no outcomes if the store is busy or fails.
    pub fn run_many(
        owner: &dyn KeyspaceOwner,
        options: &Options,
        writes: bool,
        count: usize,
        command: impl Fn(&mut Keys<'_>, usize) -> Result<Reply>,
    ) -> Vec<CommittedReply> {
        let (mut outcomes, mut unsynced) = (Vec::new(), None);
        let run_all = |keys: &mut Keys<'_>| {
            let mut replies = Vec::with_capacity(count);
            for index in 0..count {
                match command(keys, index) {
                    Err(fault) if !is_refusal(&fault) => return Err(fault),
                    reply => replies.push(reply),
                }
                keys.end_command();
                if keys.budget.is_worth_handing_over() {
                    break;
                }
            }
            Ok(replies)
        };
        let _ = try_with_store(owner, options.durable, SPIN, |store| {
            let Committed { result, last_event, .. } = store.run(database(options)?, writes, run_all)?;
            unsynced = store.journal_end().filter(|_| writes);
            // They have run even if the timers could not be told, so that is each one's reply.
            let replies = result.unwrap_or_else(|error| vec![Err(error); count]);
            let is_settled = store.settle(options.pacing, &mut |_, _| {}) == Ok(None);
            let last_event = last_event.filter(|_| !is_settled);
            outcomes
                .extend(replies.into_iter().map(|result| CommittedReply(Committed { result, last_event })));
            if is_settled { Ok(()) } else { store.hand_over() }
        });
        if let Some(Err(error)) = unsynced.map(|end| owner.sync(end)) {
            outcomes.iter_mut().for_each(|outcome| outcome.0.result = Err(error.clone()));
        }
        outcomes
    }

    pub fn set_outcome(&mut self, outcome: CommittedReply) {
        self.outcome = Some(outcome.0);
    }
}

fn may_wait_on(owner: &dyn KeyspaceOwner, waited: Duration) -> bool {
    waited < LONGEST_WAIT || waited < LONGEST_WAIT_FOR_WORK && owner.obstacle().is_none()
}

fn timed_out(owner: &dyn KeyspaceOwner) -> Error {
    let cause = owner.obstacle().unwrap_or_else(|| "another process or thread is still using it".into());
    Error::new(ErrorKind::Timeout, format!("timed out waiting for the key store: {cause}"))
}

/// Fires expiries, and publishes what others left, for a background thread.
#[derive(Default)]
pub(crate) struct ExpiryTimer {
    not_before: Option<Instant>,
}

impl ExpiryTimer {
    /// How long until [`ExpiryTimer::work`] has something to do. `alarm` is zero for never.
    pub fn rest(&self, alarm: u64) -> Option<Duration> {
        let pause =
            self.not_before.map_or(Duration::ZERO, |time| time.saturating_duration_since(Instant::now()));
        (alarm != 0).then(|| Duration::from_millis(alarm.saturating_sub(unix_ms())).max(pause))
    }

    /// Takes one short turn, if the alarm is due.
    pub fn work(&mut self, owner: &dyn KeyspaceOwner, alarm: u64) {
        if alarm == 0 || alarm > unix_ms() {
            *self = Self::default();
        } else if self.rest(alarm) == Some(Duration::ZERO) {
            let work = |store: &mut LockedStore<'_>| {
                store.run(0, true, |_| Ok(())).and_then(|_| store.settle(true, &mut |_, _| {}))
            };
            let pause = match try_with_store(owner, false, SPIN, work) {
                Ok(Ok(pause)) => pause,
                Ok(Err(waited)) => Some(back_off(waited, TIMER_PAUSE)),
                Err(_) => Some(PAUSE_AFTER_FAILURE),
            };
            self.not_before = pause.map(|pause| Instant::now() + pause);
        }
    }
}
