//! What a process's subscribers ask of those who publish to them.

use super::{Broker, router::Audience};
use crate::Scope;

/// In rising order: of several subscribers, the most demanding decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Demand {
    /// Only this many of each channel's newest messages, and no pacing.
    Latest(usize),
    /// Every message, but no pacing.
    Unpaced,
    Paced,
}

impl Broker {
    /// False for as long as every subscription's demand has been [`Demand::Paced`].
    pub fn has_had_unpaced_mailbox(&self) -> bool {
        self.mailboxes.has_had_unpaced
    }

    pub fn demand(&mut self, scope: Scope, name: &[u8]) -> Demand {
        self.router.audience(scope, name).map_or(Demand::Paced, |audience| self.mailboxes.demand(audience))
    }

    /// Every subscribed name, with its number of subscriptions and their demand.
    pub fn subscriptions(&self) -> impl Iterator<Item = (Scope, &[u8], u64, Demand)> {
        Scope::ALL.into_iter().flat_map(move |scope| {
            self.router.topics(scope).map(move |(name, audience)| {
                (scope, &**name, audience.subscriptions(), self.mailboxes.demand(audience))
            })
        })
    }
}

impl super::Mailboxes {
    fn demand(&self, audience: &Audience) -> Demand {
        let mut most = Demand::Latest(1);
        for mailbox in audience.iter().filter_map(|(index, _)| self.slots[index as usize].as_ref()) {
            if mailbox.paces {
                return Demand::Paced;
            }
            most = most
                .max(mailbox.latest.as_ref().map_or(Demand::Unpaced, |latest| Demand::Latest(latest.depth)));
        }
        most
    }
}
