//! What a worker is asked for, and the times that follow from it.

use std::time::Duration;

use crate::{Error, ErrorKind, FollowOptions, Result};

pub(super) const DEFAULT_LEASE: Duration = Duration::from_secs(10);
/// A shorter lease could not be renewed in time.
const SHORTEST_LEASE: Duration = Duration::from_millis(100);
/// A longer lease or pause is cut to this.
pub(super) const LONGEST_TIME: Duration = Duration::from_secs(365 * 86_400);
const DEFAULT_ATTEMPTS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The options of [`Client::jobs`](crate::Client::jobs).
#[derive(Clone, Debug, Default)]
pub struct JobOptions {
    /// Each job goes to one worker of this group, which starts at the first entry if it is new. `None` is `workers`.
    pub group: Option<Vec<u8>>,
    /// This worker's name, which no other live worker may have. It first gets what was left pending under it.
    pub consumer: Option<Vec<u8>>,
    /// How long after this worker dies or freezes its jobs go to another: at least 100 ms. `None` is ten seconds.
    pub claim_after: Option<Duration>,
    /// After this many attempts, a job moves to the stream `NAME:dead`. `None` is ten.
    pub max_attempts: Option<u32>,
    /// Leaves finished jobs in the stream. Otherwise an entry that every group has acknowledged is removed.
    pub keep: bool,
}

/// How `jobs` and `follow` differ.
#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub(super) lease: Duration,
    /// `None` has no dead letters.
    max_attempts: Option<u64>,
    pub(super) removes: bool,
}

impl JobOptions {
    /// The group to follow, and how to treat its entries.
    pub(crate) fn split(self) -> Result<(FollowOptions, Policy)> {
        let Self { group, consumer, claim_after, max_attempts, keep } = self;
        if max_attempts == Some(0) {
            return Err(Error::new(ErrorKind::Argument, "the most attempts at a job must be at least 1"));
        }
        if let Some(lease) = claim_after.filter(|&lease| lease < SHORTEST_LEASE) {
            let refusal =
                format!("the time to claim after must be at least {SHORTEST_LEASE:?}, not {lease:?}");
            return Err(Error::new(ErrorKind::Argument, refusal));
        }
        let max_attempts = Some(max_attempts.unwrap_or(DEFAULT_ATTEMPTS).into());
        let policy = Policy { max_attempts, removes: !keep, ..Policy::of_follower(claim_after)? };
        let group = group.or_else(|| Some("workers".into()));
        Ok((FollowOptions { after: Some("0".into()), group, consumer, claim_after }, policy))
    }
}

impl Policy {
    pub fn of_follower(claim_after: Option<Duration>) -> Result<Self> {
        if claim_after == Some(Duration::ZERO) {
            return Err(Error::new(ErrorKind::Argument, "the time to claim after must be above zero"));
        }
        let lease = claim_after.unwrap_or(DEFAULT_LEASE).clamp(SHORTEST_LEASE, LONGEST_TIME);
        Ok(Self { lease, max_attempts: None, removes: false })
    }

    /// An idle worker looks for jobs that are due this often, and a busy one renews four times as often.
    pub(super) fn period(&self) -> Duration {
        self.lease.min(DEFAULT_LEASE)
    }

    pub(super) fn is_for_jobs(&self) -> bool {
        self.max_attempts.is_some()
    }

    pub(super) fn allows(&self, attempt: u64) -> bool {
        self.max_attempts.is_none_or(|most| attempt <= most)
    }

    /// The pause after an attempt has failed. A follower's loop may only have ended, so its first has none.
    pub(super) fn pause_after(&self, attempt: u64) -> Duration {
        let doublings = attempt.checked_sub(if self.is_for_jobs() { 1 } else { 2 });
        doublings.map_or(Duration::ZERO, |count| (FIRST_PAUSE * (1 << count.min(16))).min(LONGEST_PAUSE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_from_a_second_to_a_minute() {
        let pauses =
            |policy: Policy| [1, 2, 3, 6, 7, 8, 500].map(|attempt| policy.pause_after(attempt).as_secs());
        assert_eq!(pauses(JobOptions::default().split().unwrap().1), [1, 2, 4, 32, 60, 60, 60]);
        assert_eq!(pauses(Policy::of_follower(None).unwrap()), [0, 1, 2, 16, 32, 60, 60]);
    }
}
