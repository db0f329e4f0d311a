//! What one member of a group holds, which its intake, its jobs and its keeper share.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};

use super::{
    group::{Group, is_group_gone},
    options::LONGEST_TIME,
    removal,
};
use crate::{
    Error, ErrorKind, Pending, Reply, Result,
    client::operations::follow::{Words, may_pass},
    packed::PackedEntry,
    stream_id::StreamId,
    sys::{Generation, Lock},
    wait::{self, Notifier},
};

/// How long work that is cheaper in batches is put off, and how long entries that were read ahead are held.
pub(super) const SOON: Duration = Duration::from_millis(20);
/// How long a read goes on with no one waiting for it, so that a loop with a timeout keeps its place and connection.
pub(super) const UNATTENDED: Duration = Duration::from_millis(100);

pub(crate) struct Worker {
    pub(super) group: Group,
    pub(super) state: Lock<State>,
    /// It wakes the keeper.
    pub(super) has_work: Arc<Notifier>,
    /// The keeper has finished a round.
    pub(super) has_worked: Arc<Notifier>,
    /// The keeper has given entries back, or has ended the intake's read.
    pub(super) has_returned: Arc<Notifier>,
    pub(super) generation: Generation,
}

/// An entry that this worker has been given, and which attempt at it that is.
#[derive(Clone)]
pub(super) struct Attempt {
    pub entry: PackedEntry,
    pub number: u64,
}

#[derive(Default)]
pub(super) struct State {
    /// Read, but not yet given to the application.
    pub ready: VecDeque<Attempt>,
    pub running: HashSet<StreamId>,
    /// Done, though the store may not know yet.
    pub acknowledged: BTreeSet<StreamId>,
    /// To be given back, each with its pause.
    pub failed: HashMap<StreamId, (Attempt, Duration)>,
    /// Acknowledged in the store, and not yet removed.
    pub finished: BTreeSet<StreamId>,
    /// The intake's `XREADGROUP BLOCK`, between its polls. It is here so that the keeper can end it.
    pub blocked_read: Option<Pending<Reply>>,
    /// Strays are entries that are pending under this worker's name and that it does not hold, as after a lost reply.
    /// While this is set, the intake takes nothing, so the keeper can tell them from new entries and give them back.
    pub may_have_strays: bool,
    /// How often reads have been abandoned. The entries of a read that began at a lower count are strays.
    pub abandoned: u64,
    /// Whether the last read left entries in the stream.
    pub has_backlog: bool,
    pub waiters: usize,
    pub is_closed: bool,
    pub has_left: bool,
    /// An error of the keeper's that will not pass, for the application.
    pub failure: Option<Error>,
    /// When the store could last not be reached. No one could renew a lease then.
    pub last_outage: Option<Instant>,
    /// Since when a closed worker has waited to acknowledge its last jobs.
    pub unacknowledged_since: Option<Instant>,
    pub schedule: Schedule,
}

/// When the keeper has something to do. It works in rounds, each of which does all that is due.
#[derive(Default)]
pub(super) struct Schedule {
    pub round_at: Option<Instant>,
    pub renew_at: Option<Instant>,
    /// When the application has been away too long, and what has been read goes back.
    pub abandon_at: Option<Instant>,
    /// When entries that were given back should have been taken again.
    pub announce_at: BTreeSet<Instant>,
    /// When the keeper will wake by itself.
    pub wakes_at: Option<Instant>,
    pub rounds_begun: u64,
    pub rounds_ended: u64,
}

impl Schedule {
    pub fn next(&self) -> Option<Instant> {
        [self.round_at, self.renew_at, self.abandon_at, self.announce_at.first().copied()]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn round_within(&mut self, time: Duration) {
        bring_forward(&mut self.round_at, time);
    }

    pub fn is_in_round(&self) -> bool {
        self.rounds_begun > self.rounds_ended
    }
}

pub(super) fn bring_forward(deadline: &mut Option<Instant>, within: Duration) {
    let latest = Instant::now() + within;
    *deadline = Some(deadline.map_or(latest, |earlier| earlier.min(latest)));
}

impl State {
    pub fn holds(&self, id: StreamId) -> bool {
        self.running.contains(&id) || self.acknowledged.contains(&id) || self.failed.contains_key(&id)
    }

    pub fn held(&self) -> HashSet<StreamId> {
        let ready = self.ready.iter().map(|attempt| &attempt.entry.id);
        ready.chain(&self.running).chain(&self.acknowledged).chain(self.failed.keys()).copied().collect()
    }

    /// Gives up the reads that are under way. The keeper will give back whatever they took.
    pub fn abandon_reads(&mut self) {
        (self.blocked_read, self.may_have_strays, self.abandoned) = (None, true, self.abandoned + 1);
        self.schedule.round_within(Duration::ZERO);
    }

    /// Also gives up what has been read and not handed out.
    pub fn abandon_all(&mut self) {
        self.ready.clear();
        self.schedule.abandon_at = None;
        self.abandon_reads();
    }
}

impl Worker {
    pub(super) fn new(group: Group) -> Arc<Self> {
        let [has_work, has_worked, has_returned] = [(); 3].map(|()| Notifier::new());
        let (state, generation) = (Lock::default(), Generation::now());
        Arc::new(Self { group, state, has_work, has_worked, has_returned, generation })
    }

    /// Changes the state, and wakes the keeper if that gives it work before it would wake anyway.
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        let schedule = &mut state.schedule;
        if schedule.next().is_some_and(|next| schedule.wakes_at.is_none_or(|planned| next < planned)) {
            schedule.wakes_at = schedule.next();
            drop(state);
            self.has_work.notify();
        }
        outcome
    }

    pub(super) fn take(&self) -> Option<Attempt> {
        let mut state = self.state.lock();
        let attempt = state.ready.pop_front()?;
        state.running.insert(attempt.entry.id);
        if state.ready.is_empty() {
            state.schedule.abandon_at = None;
        }
        Some(attempt)
    }

    /// The store learns of it with the intake's next command, or from the keeper.
    pub(super) fn mark_done(&self, id: StreamId) {
        self.change(|state| {
            state.running.remove(&id);
            state.acknowledged.insert(id);
            if state.is_closed || state.waiters > 0 || state.ready.len() == 1 {
                state.schedule.round_within(SOON);
            }
        });
    }

    /// The keeper gives it back soon. Closing, which often follows, does so at once.
    pub(super) fn mark_failed(&self, attempt: Attempt, pause: Option<Duration>) {
        let pause = pause.unwrap_or_else(|| self.group.policy.pause_after(attempt.number));
        self.change(|state| {
            state.running.remove(&attempt.entry.id);
            state.failed.insert(attempt.entry.id, (attempt, pause.min(LONGEST_TIME)));
            state.schedule.round_within(SOON);
        });
    }

    /// Runs commands after acknowledging what has been marked as done.
    pub(super) async fn run<const N: usize>(&self, commands: [Words; N]) -> Result<[Reply; N]> {
        let ids = Vec::from_iter(self.state.lock().acknowledged.iter().copied());
        let acknowledge = (!ids.is_empty()).then(|| self.group.ack_command(&ids));
        let mut replies = self.group.run(acknowledge.into_iter().chain(commands).collect()).await?;
        if !ids.is_empty() {
            replies.remove(0);
            let mut state = self.state.lock();
            if state.acknowledged.iter().eq(&ids) {
                state.acknowledged.clear();
            } else {
                ids.iter().for_each(|id| _ = state.acknowledged.remove(id));
            }
            if self.group.policy.removes {
                state.finished.extend(ids);
            }
        }
        Ok(replies.try_into().expect("each command has a reply"))
    }

    /// Acknowledges what has been marked as done, and removes what no group needs.
    pub(super) async fn acknowledge_and_remove(&self) -> Result<()> {
        let mut finished = BTreeSet::new();
        if self.group.policy.removes {
            let state = self.state.lock();
            finished = &state.finished | &state.acknowledged;
        }
        if finished.is_empty() {
            return self.run([]).await.map(drop);
        }
        let [groups] = self.run([self.group.groups_command()]).await?;
        let left = removal::remove(&self.group, finished.clone(), groups).await?;
        self.state.lock().finished.retain(|id| Some(*id) == left || !finished.contains(id));
        Ok(())
    }

    /// For a job that has been marked as done. While more are waiting, the keeper removes them in batches.
    pub(super) async fn acknowledge(&self) -> Result<()> {
        let (is_closed, is_batched) = {
            let state = self.state.lock();
            (state.is_closed, state.has_backlog || !state.ready.is_empty())
        };
        if is_closed {
            return self.await_acknowledged().await;
        }
        let outcome =
            if is_batched { self.run([]).await.map(drop) } else { self.acknowledge_and_remove().await };
        if outcome.is_err() || is_batched && self.group.policy.removes {
            self.change(|state| state.schedule.round_within(SOON));
        }
        // The keeper goes on trying through a server's restart or failover.
        outcome.or_else(|error| if may_pass(&error) || is_group_gone(&error) { Ok(()) } else { Err(error) })
    }

    /// For a closed worker, whose process may be about to exit. It waits through an outage, for one period at most.
    pub async fn await_acknowledged(&self) -> Result<()> {
        while self.generation.is_current() {
            let began = Instant::now();
            self.await_round().await?;
            let (count, waited) = {
                let mut state = self.state.lock();
                if state.acknowledged.is_empty() || state.last_outage < Some(began) {
                    state.unacknowledged_since = None;
                    break;
                }
                (state.acknowledged.len(), state.unacknowledged_since.get_or_insert(began).elapsed())
            };
            if waited >= self.group.policy.period() {
                let key = self.group.key.escape_ascii();
                let text = format!(
                    "the server cannot be reached, so {count} finished job(s) of '{key}' may run again"
                );
                return Err(Error::new(ErrorKind::Connection, text));
            }
            wait::sleep(self.group.policy.period() / 16).await?;
        }
        Ok(())
    }

    /// Has the keeper do a whole round now, and waits for that. It fails only with an error that will not pass.
    pub(super) async fn await_round(&self) -> Result<()> {
        let mut has_worked = self.has_worked.listen();
        let round = self.change(|state| {
            state.schedule.round_within(Duration::ZERO);
            state.schedule.rounds_begun + 1
        });
        let has_ended = |state: &State| state.has_left || state.schedule.rounds_ended >= round;
        while self.generation.is_current() && !has_ended(&self.state.lock()) {
            (&mut has_worked).await;
        }
        self.generation.is_current().then(|| self.state.lock().failure.take()).flatten().map_or(Ok(()), Err)
    }

    /// Counts the application as waiting for an entry while `wait` runs.
    pub async fn attend<T>(&self, wait: impl Future<Output = Result<T>>) -> Result<T> {
        struct Waiter<'a>(&'a Worker, bool);
        impl Drop for Waiter<'_> {
            fn drop(&mut self) {
                let Self(worker, has_succeeded) = self;
                if worker.generation.is_current() {
                    worker.change(|state| {
                        state.waiters -= 1;
                        if state.waiters == 0 && !*has_succeeded {
                            bring_forward(&mut state.schedule.abandon_at, UNATTENDED);
                        }
                    });
                }
            }
        }
        if self.generation.is_current() {
            let mut state = self.state.lock();
            state.waiters += 1;
            if state.ready.is_empty() {
                state.schedule.abandon_at = None;
            }
        }
        let mut waiter = Waiter(self, false);
        let outcome = wait.await;
        waiter.1 = outcome.is_ok();
        outcome
    }

    /// Whether the intake has found nothing to take, or cannot find out.
    pub fn is_idle(&self) -> bool {
        !self.generation.is_current() || self.state.lock().blocked_read.is_some()
    }
}
