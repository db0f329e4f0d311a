//! One service's responders as a caller knows them, in the order in which they get requests.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use foldhash::{HashMap, HashSet};

use crate::limits::LONGEST_WAIT;

pub(super) type Name = Arc<[u8]>;

/// The least is next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    unanswered: usize,
    last_turn: u64,
}

#[derive(Default)]
pub(super) struct Roster {
    ranks: HashMap<Name, Rank>,
    order: BTreeMap<Rank, Name>,
    turns: u64,
    /// `None` once a responder has announced itself.
    listed_at: Option<Instant>,
}

impl Roster {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// A list grows old, since another client's responder may not announce itself.
    fn is_fresh(&self, now: Instant) -> bool {
        !self.is_empty() && self.listed_at.is_some_and(|listed_at| now < listed_at + LONGEST_WAIT)
    }

    pub fn is_worth_keeping(&self, now: Instant) -> bool {
        self.is_fresh(now) || self.order.last_key_value().is_some_and(|(rank, _)| rank.unanswered > 0)
    }

    pub fn mark_stale(&mut self) {
        self.listed_at = None;
    }

    /// Whether the asker must list the responders. Meanwhile others use those that are known, if there are any.
    pub fn claim_listing(&mut self, now: Instant) -> bool {
        let is_due = !self.is_fresh(now);
        if is_due {
            self.listed_at = Some(now);
        }
        is_due
    }

    /// Listings may finish out of order, so they only add. A set's random order spreads callers' first requests.
    pub fn add(&mut self, responders: HashSet<Name>) {
        for responder in responders {
            if !self.ranks.contains_key(&responder) {
                self.take_turn(responder, 0);
            }
        }
    }

    pub fn remove(&mut self, responder: &[u8]) {
        self.ranks.remove(responder).map(|rank| self.order.remove(&rank));
    }

    /// After `expects_answer`, call [`Roster::note_answer`].
    pub fn pick(&mut self, expects_answer: bool) -> Option<Name> {
        let (rank, responder) = self.order.pop_first()?;
        self.take_turn(responder.clone(), rank.unanswered + usize::from(expects_answer));
        Some(responder)
    }

    fn take_turn(&mut self, responder: Name, unanswered: usize) {
        self.turns += 1;
        let rank = Rank { unanswered, last_turn: self.turns };
        self.ranks.insert(responder.clone(), rank);
        self.order.insert(rank, responder);
    }

    pub fn note_answer(&mut self, responder: &[u8]) {
        if let Some(rank) = self.ranks.get_mut(responder)
            && let Some(responder) = self.order.remove(rank)
        {
            rank.unanswered = rank.unanswered.saturating_sub(1);
            self.order.insert(*rank, responder);
        }
    }
}
