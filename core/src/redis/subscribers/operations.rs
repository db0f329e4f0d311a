//! One subscriber's subscribes, unsubscribes and pings, finished and confirmed in order.
//!
//! Operations of one kind are pipelined. One of another kind starts when they are done, so a name is never
//! being subscribed and unsubscribed at once.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use super::subscriptions::{Progress, SubscriptionKey, Subscriptions};
use crate::{
    Error, Event, Reply, Result,
    broker::{Broker, Change, MailboxId},
    redis::answer::AnswerCell,
};

pub enum OperationKind {
    Change(Change),
    Ping(Vec<u8>),
}

impl OperationKind {
    /// `None` for a ping.
    fn is_subscribing(&self) -> Option<bool> {
        if let OperationKind::Change(change) = self { Some(change.subscribing) } else { None }
    }
}

struct Operation {
    kind: OperationKind,
    answer: Arc<AnswerCell>,
    keys: Vec<SubscriptionKey>,
    /// The index in `keys` at which the last check found one that was not ready.
    cursor: usize,
    /// Replies to the pings that mark the operation's position in each connection's stream.
    pongs: Vec<Arc<AnswerCell>>,
    deadline: Instant,
}

pub struct Operations {
    mailbox: MailboxId,
    started: VecDeque<Operation>,
    waiting: VecDeque<(OperationKind, Arc<AnswerCell>)>,
}

impl Operations {
    pub fn new(mailbox: MailboxId) -> Self {
        Self { mailbox, started: VecDeque::new(), waiting: VecDeque::new() }
    }

    pub fn push(&mut self, kind: OperationKind) -> Arc<AnswerCell> {
        let answer = AnswerCell::new();
        self.waiting.push_back((kind, answer.clone()));
        answer
    }

    #[inline]
    pub fn any_started(&self) -> bool {
        !self.started.is_empty()
    }

    pub fn can_start(&self) -> bool {
        let may_follow = |next: &OperationKind| {
            self.started.back().is_none_or(|last| last.kind.is_subscribing() == next.is_subscribing())
        };
        self.waiting.front().is_some_and(|(next, _)| may_follow(next))
    }

    /// `ping` pings every connection. Its flag says whether to open one if there is none.
    pub(super) fn start(
        &mut self,
        subscriptions: &mut Subscriptions,
        timeout: Duration,
        mut ping: impl FnMut(&mut Subscriptions, bool) -> Vec<Arc<AnswerCell>>,
    ) {
        while self.can_start()
            && let Some((kind, answer)) = self.waiting.pop_front()
        {
            subscriptions.retry_now();
            let (mut requested, mut is_sent) = (Vec::new(), false);
            if let OperationKind::Change(change) = &kind {
                for name in change.confirmations.iter().filter_map(|(name, _)| name.clone()) {
                    let key = SubscriptionKey::new(change.scope, name);
                    is_sent |= if change.subscribing {
                        subscriptions.subscribe(&key)
                    } else {
                        subscriptions.unsubscribe(&key)
                    };
                    requested.push(key);
                }
            }
            let pongs = if is_sent {
                Vec::new()
            } else {
                ping(subscriptions, matches!(kind, OperationKind::Ping(_)))
            };
            let deadline = Instant::now() + timeout;
            self.started.push_back(Operation { kind, answer, keys: requested, cursor: 0, pongs, deadline });
        }
    }

    /// Confirms or fails the operations that have finished.
    pub(super) fn finish(&mut self, subscriptions: &mut Subscriptions, broker: &mut Broker) {
        subscriptions.spread_key_events();
        while let Some(outcome) =
            self.started.front_mut().and_then(|operation| operation.outcome(subscriptions))
            && let Some(operation) = self.started.pop_front()
        {
            self.report_gap(subscriptions, broker);
            match (&outcome, &operation.kind) {
                (Err(_), OperationKind::Ping(_)) => {}
                (Err(_), OperationKind::Change(change)) => {
                    operation.keys.iter().for_each(|key| subscriptions.withdraw(key));
                    change.take_back();
                }
                (Ok(()), OperationKind::Ping(data)) => broker.notify(self.mailbox, Event::Pong(data)),
                (Ok(()), OperationKind::Change(change)) => {
                    operation.keys.iter().for_each(|key| subscriptions.confirm(key));
                    change.events().for_each(|event| broker.notify(self.mailbox, event));
                }
            }
            operation.answer.set(outcome.map(|()| Reply::Nil));
        }
    }

    #[inline]
    pub(super) fn report_gap(&self, subscriptions: &mut Subscriptions, broker: &mut Broker) {
        if std::mem::take(&mut subscriptions.has_unreported_gap) {
            broker.notify(self.mailbox, Event::Gap { lost: None });
        }
    }
}

impl Operation {
    /// `None` while it is unfinished.
    fn outcome(&mut self, subscriptions: &Subscriptions) -> Option<Result<()>> {
        if self.pongs.iter().any(|pong| pong.is_awaited()) {
            return None;
        }
        let Some(is_subscribing) = self.kind.is_subscribing() else {
            let mut outcomes = self.pongs.iter().filter_map(|pong| pong.take());
            return Some(outcomes.try_for_each(|outcome| outcome.map(drop)));
        };
        // Keys before the cursor are checked again, because one that was ready may have failed since.
        for index in (self.cursor..self.keys.len()).chain(0..self.cursor) {
            let key @ SubscriptionKey { scope, name, .. } = &self.keys[index];
            let last_error = || Some(Err(subscriptions.last_error.clone().unwrap_or_else(Error::closed)));
            match (is_subscribing, subscriptions.get(*scope, name).map(|(_, state)| &state.progress)) {
                (false, None) => continue,
                (true, Some(Progress::Active(_))) => match subscriptions.outcome_of_copies(key) {
                    Some(Ok(())) => continue,
                    Some(refusal) => return Some(refusal),
                    None => self.cursor = index,
                },
                (true, Some(Progress::Refused(error))) => return Some(Err(error.clone())),
                // An earlier operation on the same name has failed.
                (true, None) => return last_error(),
                (true, Some(Progress::Unsent)) if self.deadline <= Instant::now() => return last_error(),
                _ => self.cursor = index,
            }
            return None;
        }
        Some(Ok(()))
    }
}

impl Drop for Operations {
    fn drop(&mut self) {
        let started = self.started.iter().map(|operation| &operation.answer);
        started
            .chain(self.waiting.iter().map(|(_, answer)| answer))
            .for_each(|answer| answer.set(Err(Error::closed())));
    }
}
