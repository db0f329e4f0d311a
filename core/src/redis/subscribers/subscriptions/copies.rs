//! Copies of a subscription on a cluster's other primaries, which bring their key events.

use foldhash::HashSet;

use super::{Progress, SubscriptionKey, Subscriptions};
use crate::{Result, Scope, redis::node::Location};

impl Subscriptions {
    pub fn has_copy(&self, primary: &Location, scope: Scope, name: &[u8]) -> bool {
        self.copies.get(primary).is_some_and(|states| states[scope as usize].contains_key(name))
    }

    /// Makes sure that each subscription that hears key events has a copy on every primary but the home node.
    #[inline]
    pub fn spread_key_events(&mut self) {
        if self.key_event_subscriptions.is_empty() && self.copies.is_empty() {
            return;
        }
        let topology = self.network.topology.lock();
        if self.copied_at.replace(topology.version) == Some(topology.version) {
            return;
        }
        let others = topology.cluster.layout.primaries().filter(|&primary| *primary != topology.home);
        let copies = |primary| self.key_event_subscriptions.iter().map(move |key| key.copy_on(primary));
        let wanted: HashSet<_> = others.flat_map(copies).collect();
        drop(topology);
        for unwanted in
            self.all_copies().map(|(copy, _)| copy).filter(|copy| !wanted.contains(copy)).collect::<Vec<_>>()
        {
            self.unsubscribe(&unwanted);
            self.remove(&unwanted);
        }
        self.copies.retain(|_, states| states.iter().any(|states| !states.is_empty()));
        for copy in wanted {
            copy.copy_on.iter().for_each(|primary| _ = self.copies.entry(primary.clone()).or_default());
            let is_confirmed = self.get(copy.scope, &copy.name).is_some_and(|(_, state)| state.is_confirmed);
            if self.subscribe(&copy) && is_confirmed {
                self.confirm(&copy);
            }
        }
    }

    /// `None` while a primary's answer is to come. One that cannot be reached is tried again, and shows as a gap.
    pub fn outcome_of_copies(&self, key: &SubscriptionKey) -> Option<Result<()>> {
        for state in self.copies.values().filter_map(|states| states[key.scope as usize].get(&key.name)) {
            match &state.progress {
                Progress::Requested(..) if !state.is_confirmed => return None,
                Progress::Refused(error) => return Some(Err(error.clone())),
                _ => {}
            }
        }
        Some(Ok(()))
    }
}
