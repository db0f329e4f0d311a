//! The subscriptions that one subscriber holds, and Redis's rules for counting them.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::{
    Scope,
    broker::{Change, MailboxId},
};

#[derive(Default)]
pub(crate) struct Subscriptions([IndexSet<Arc<[u8]>, RandomState>; 3]);

impl Subscriptions {
    pub fn names(&self, scope: Scope) -> Vec<Arc<[u8]>> {
        self.0[scope as usize].iter().cloned().collect()
    }

    /// What would make all of them, or end them all.
    pub fn as_changes(&self, mailbox: MailboxId, subscribing: bool) -> Vec<Change> {
        let changes = Scope::ALL.map(|scope| Change::new(mailbox, scope, subscribing, self.names(scope)));
        changes.into_iter().filter(|change| !change.names.is_empty()).collect()
    }

    /// The count that a confirmation in `scope` carries.
    pub fn count(&self, scope: Scope) -> u64 {
        let [channels, patterns, shards] = self.0.each_ref().map(|names| names.len() as u64);
        if scope == Scope::Shard { shards } else { channels + patterns }
    }

    /// Records a call and says what it changes. Unsubscribing from no names means from all.
    pub fn change(
        &mut self,
        mailbox: MailboxId,
        scope: Scope,
        subscribing: bool,
        mut asked: Vec<Arc<[u8]>>,
    ) -> Change {
        let mut change = Change::new(mailbox, scope, subscribing, Vec::new());
        if asked.is_empty() {
            asked = self.names(scope);
        }
        if asked.is_empty() {
            change.confirmations.push((None, self.count(scope)));
        }
        for name in asked {
            let held = &mut self.0[scope as usize];
            if if subscribing { held.insert(name.clone()) } else { held.swap_remove(&name) } {
                change.names.push(name.clone());
            }
            change.confirmations.push((Some(name), self.count(scope)));
        }
        change
    }

    /// Takes back the subscriptions of a change that the bus refused, unless a later one has made them again.
    pub fn forget(&mut self, change: &Change) {
        let held = &mut self.0[change.scope as usize];
        for name in &change.names {
            if held.get(name).is_some_and(|held| Arc::ptr_eq(held, name)) {
                held.swap_remove(name);
            }
        }
    }
}
