//! A worker's own thread, which needs neither the application's lock nor its event loop.
//!
//! Only its rounds renew or give back this worker's entries, one round at a time, so the two never cross.
//! It sleeps for as long as the worker holds nothing.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    group::{dead_letters_of, is_group_gone},
    worker::{Attempt, SOON, UNATTENDED, Worker, bring_forward},
};
use crate::{
    Error, Result,
    client::operations::follow::{is_full, may_pass, words},
    sys::{Deadline, Thread},
    wait,
};

/// A closed worker that holds no running job stops trying to reach the store after this long.
const LONGEST_LEAVING: Duration = Duration::from_secs(60);

pub(super) fn start(worker: &Arc<Worker>) -> Result<()> {
    let worker = worker.clone();
    Thread::spawn("nearcast-lease", move || while wait::block_on(keep(&worker)).is_err() {}).map(drop)
}

async fn keep(worker: &Worker) -> Result<()> {
    let (mut has_work, mut last_success) = (worker.has_work.listen(), Instant::now());
    loop {
        let pause = {
            let mut state = worker.state.lock();
            if state.has_left {
                return Ok(());
            }
            let schedule = &mut state.schedule;
            schedule.wakes_at = schedule.next().filter(|_| !schedule.is_in_round());
            schedule.wakes_at.map(|time| time.saturating_duration_since(Instant::now()))
        };
        if pause != Some(Duration::ZERO) {
            let woken = async {
                (&mut has_work).await;
                Ok(())
            };
            wait::until(Deadline::after(pause), woken).await?;
        } else if let Some(round) = Round::begin(worker) {
            if round.run().await || !is_leaving(worker) {
                last_success = Instant::now();
            } else if last_success.elapsed() > LONGEST_LEAVING {
                worker.state.lock().has_left = true;
                worker.has_worked.notify();
            }
        }
    }
}

fn is_leaving(worker: &Worker) -> bool {
    let state = worker.state.lock();
    state.is_closed && state.running.is_empty()
}

/// Takes no more entries. Jobs that are running keep their leases, and the worker leaves its group after the last.
pub(super) async fn close(worker: &Worker) -> Result<()> {
    let own_round = {
        let mut state = worker.state.lock();
        state.is_closed = true;
        state.abandon_all();
        state.running.is_empty()
    };
    // With no lease to hold up, the caller does the round itself, since its process may be about to exit.
    match own_round.then(|| Round::begin(worker)).flatten() {
        Some(round) => {
            round.run().await;
            worker.state.lock().failure.take().map_or(Ok(()), Err)
        }
        None => worker.await_round().await,
    }
}

/// The right to do a round.
struct Round<'a>(&'a Worker);

impl<'a> Round<'a> {
    fn begin(worker: &'a Worker) -> Option<Self> {
        let schedule = &mut worker.state.lock().schedule;
        (!schedule.is_in_round()).then(|| {
            schedule.rounds_begun += 1;
            Self(worker)
        })
    }

    /// Returns whether it succeeded. If not, its work is left for the next.
    async fn run(self) -> bool {
        let Err(error) = self.work().await else { return true };
        let (period, mut state) = (self.0.group.policy.period(), self.0.state.lock());
        if is_group_gone(&error) {
            // The intake reports that as a gap.
            state.acknowledged.clear();
            state.finished.clear();
            state.failed.clear();
            (state.may_have_strays, state.has_left) = (false, state.is_closed && state.running.is_empty());
            self.0.has_returned.notify();
            return true;
        }
        state.schedule.round_within(period / 16);
        if may_pass(&error) {
            state.last_outage = Some(Instant::now());
        } else {
            state.failure = Some(error);
        }
        false
    }

    async fn work(&self) -> Result<()> {
        let Self(worker) = self;
        let (group, now) = (&worker.group, Instant::now());
        let (needs_entries, announces, is_leaving) = {
            let mut state = worker.state.lock();
            if state.schedule.abandon_at.is_some_and(|time| time <= now) {
                state.abandon_all();
            }
            let holds_any = !(state.running.is_empty() && state.ready.is_empty());
            let (is_waiting, is_closed) = (state.waiters > 0 && !state.is_closed, state.is_closed);
            let schedule = &mut state.schedule;
            schedule.round_at = None;
            let renews = schedule.renew_at.take_if(|time| *time <= now).is_some() && holds_any;
            if renews {
                bring_forward(&mut schedule.renew_at, group.policy.period() / 4);
            }
            let were_due = schedule.announce_at.extract_if(..=now, |_| true).count();
            // After an outage, leases are renewed as soon as the store is back.
            let had_outage = state.last_outage.is_some_and(|time| now < time + group.policy.period() / 4);
            (
                renews || had_outage || state.may_have_strays || !state.failed.is_empty(),
                were_due > 0 && !is_waiting,
                is_closed && state.running.is_empty(),
            )
        };
        if needs_entries {
            self.tend_entries().await?;
        }
        worker.acknowledge_and_remove().await?;
        if announces || is_leaving && !worker.state.lock().schedule.announce_at.is_empty() {
            group.announce().await;
        }
        if is_leaving {
            group.remove_consumer(&group.consumer).await?;
            group.remove_gone(&group.consumers().await?).await?;
            worker.state.lock().has_left = true;
        }
        Ok(())
    }

    /// Renews or gives back each entry that is still this worker's. One that another has taken is left to that one.
    async fn tend_entries(&self) -> Result<()> {
        let Self(worker) = self;
        let group = &worker.group;
        let (held, failed, returns_strays, abandoned) = {
            let state = worker.state.lock();
            (state.held(), state.failed.clone(), state.may_have_strays, state.abandoned)
        };
        let (mut commands, mut pauses, mut dead) = (Vec::new(), Vec::new(), Vec::new());
        for entry in group.own_entries().await? {
            let (pause, attempts) = match failed.get(&entry.id) {
                Some((attempt, _)) if !group.policy.allows(attempt.number + 1) => {
                    dead.push((entry, attempt));
                    continue;
                }
                Some((_, pause)) => (*pause, entry.attempts),
                None if held.contains(&entry.id) => {
                    // The claim is guarded by the idle time, which must be clearly more than a new holder's.
                    commands.extend(
                        (entry.idle >= group.policy.period() / 8).then(|| group.renew_command(&entry)),
                    );
                    continue;
                }
                None if returns_strays => (Duration::ZERO, entry.attempts.saturating_sub(1)),
                None => {
                    // The intake's read has taken it, and the application's event loop may be stuck.
                    if entry.idle > UNATTENDED && !worker.state.lock().held().contains(&entry.id) {
                        worker.change(|state| state.abandon_reads());
                    }
                    continue;
                }
            };
            commands.push(group.give_back_command(&entry, pause, attempts));
            pauses.push(pause);
        }
        group.run(commands).await?;
        for (entry, attempt) in dead {
            if !self.move_to_dead_letters(attempt).await? {
                let pause = group.policy.pause_after(attempt.number);
                group.run_one(group.give_back_command(&entry, pause, entry.attempts)).await?;
                pauses.push(pause);
            }
        }
        let mut state = worker.state.lock();
        state.failed.retain(|id, _| !failed.contains_key(id));
        state.may_have_strays &= !returns_strays || state.abandoned != abandoned;
        // If this worker is waiting when one is due, it takes that itself, and the others sleep on.
        let now = Instant::now();
        state.schedule.announce_at.extend(pauses.iter().map(|&pause| now + pause + SOON));
        if returns_strays || !pauses.is_empty() {
            worker.has_returned.notify();
        }
        Ok(())
    }

    /// Returns false if the dead letters' stream refused it.
    async fn move_to_dead_letters(&self, Attempt { entry, .. }: &Attempt) -> Result<bool> {
        let Self(worker) = self;
        let fields = entry.fields().flat_map(<[_; 2]>::from).map(<[u8]>::to_vec);
        let (group, dead) = (&worker.group, dead_letters_of(&worker.group.key));
        let add = words!["XADD", dead, "*"].into_iter().chain(fields).collect();
        // A job that is then removed takes no more room than before.
        let outcome = if group.policy.removes {
            group.run_though_full(&dead, add).await
        } else {
            group.run_one(add).await
        };
        let mut state = worker.state.lock();
        match outcome {
            Ok(_) => {
                state.failed.remove(&entry.id);
                state.acknowledged.insert(entry.id);
                return Ok(true);
            }
            Err(error) if may_pass(&error) => return Err(error),
            Err(error) if is_full(&error) => {}
            Err(error) => {
                let text =
                    format!("{}, so a dead job cannot move to '{}'", error.message(), dead.escape_ascii());
                state.failure = Some(Error::new(error.kind(), text));
            }
        }
        Ok(false)
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        let Self(worker) = self;
        if worker.generation.is_current() {
            worker.state.lock().schedule.rounds_ended += 1;
            worker.has_worked.notify();
            worker.has_work.notify();
        }
    }
}
