//! Finds the subscribers that are furthest behind, for `nearcast top`.

use std::cmp::Reverse;

use super::Broker;
use crate::{
    Scope,
    snapshot::{BacklogReport, SlowReader},
    sys::clock,
};

impl Broker {
    /// Counting a backlog takes time under the lock, so only the `listed` worst are described.
    pub fn backlogs(&self, listed: usize) -> BacklogReport {
        let slots = (0u32..).zip(&self.mailboxes.slots);
        let mut mailboxes: Vec<_> = slots.filter_map(|(index, slot)| Some((index, slot.as_ref()?))).collect();
        // A wait on a stream has a mailbox too.
        let subscribers = mailboxes.len().saturating_sub(self.key_waiters.len()) as u64;
        let lost = mailboxes.iter().map(|(_, mailbox)| mailbox.lost).sum();
        let replaced =
            mailboxes.iter().flat_map(|(_, mailbox)| &mailbox.latest).map(|latest| latest.replaced).sum();
        mailboxes.retain(|(_, mailbox)| !mailbox.is_empty() || mailbox.lost > 0 || mailbox.was_overrun);
        mailboxes.sort_unstable_by_key(|(_, mailbox)| Reverse((mailbox.weight(), mailbox.lost)));
        mailboxes.truncate(listed);

        let mut behind = Vec::new();
        for &(index, mailbox) in &mailboxes {
            let mut reader = SlowReader {
                bucket: self.mailboxes.paced.bucket_of(index, clock::coarse_ms()),
                lost: mailbox.lost,
                was_overrun: mailbox.was_overrun,
                ..SlowReader::default()
            };
            mailbox.count_into(&mut reader.backlog);
            behind.push(reader);
        }
        let scopes = Scope::ALL.into_iter().filter(|_| !mailboxes.is_empty());
        for (name, audience) in scopes.flat_map(|scope| self.router.topics(scope)) {
            for (receiver, _) in audience.iter() {
                if let Some(place) = mailboxes.iter().position(|&(index, _)| index == receiver) {
                    let reader = &mut behind[place];
                    reader.subscriptions += 1;
                    if reader.subscriptions == 1 || **name < *reader.first_name {
                        reader.first_name = name.to_vec();
                    }
                }
            }
        }
        behind.retain(|reader| reader.backlog.messages > 0 || reader.lost > 0 || reader.was_overrun);
        BacklogReport { subscribers, lost, replaced, behind }
    }
}
