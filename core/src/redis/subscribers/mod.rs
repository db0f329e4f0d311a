//! Subscribers, each with connections of its own.
//!
//! [`subscriptions`] holds the state of each subscription. Subscribing, following a slot and reconnecting are the
//! same step there: request every subscription that no node has. [`operations`] turns that progress into
//! confirmations, and [`subscriber`] joins both to the connections.

mod departure;
mod key_events;
mod operations;
mod subscriber;
mod subscriptions;

use std::sync::Arc;

use foldhash::HashMap;

pub(super) use self::operations::OperationKind;
use self::subscriber::ServerSubscriber;
use super::net::{Network, Token, subscriber_token};
use crate::{
    Result,
    broker::{MailboxId, SharedBroker},
};

#[derive(Default)]
pub(super) struct Subscribers {
    tokens: HashMap<MailboxId, Token>,
    by_token: HashMap<Token, ServerSubscriber>,
    opened: usize,
}

impl Subscribers {
    /// Finds or creates the mailbox's subscriber, and schedules it to be advanced.
    pub fn subscriber(
        &mut self,
        network: &Arc<Network>,
        broker: &SharedBroker,
        mailbox: MailboxId,
    ) -> Result<&mut ServerSubscriber> {
        broker.lock().check_open(mailbox)?;
        let token = *self.tokens.entry(mailbox).or_insert_with(|| {
            self.opened += 1;
            subscriber_token(self.opened)
        });
        network.reactor.schedule_now(token);
        Ok(self.by_token.entry(token).or_insert_with(|| ServerSubscriber::new(network, mailbox, token)))
    }

    pub fn close(&mut self, mailbox: MailboxId) {
        self.tokens.remove(&mailbox).and_then(|token| self.by_token.remove(&token));
    }

    pub fn advance(&mut self, broker: &SharedBroker, token: Token) {
        if let Some(subscriber) = self.by_token.get_mut(&token) {
            subscriber.advance(broker);
        }
    }

    pub fn reroute(&mut self) {
        self.by_token.values_mut().for_each(ServerSubscriber::reroute);
    }

    pub fn tick(&mut self, broker: &SharedBroker) {
        self.by_token.values_mut().for_each(|subscriber| subscriber.tick(broker));
    }
}
