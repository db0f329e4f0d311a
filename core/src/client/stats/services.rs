//! The part of a report that describes services.

use std::collections::BTreeMap;

use crate::{
    Scope,
    client::services::wire,
    snapshot::{ProcessStatus, ServiceSummary, Snapshot},
};

/// Lists the services in place of the channels that carry them, whose names are random and many.
pub(super) fn summarize(snapshot: &mut Snapshot) {
    let mut services = BTreeMap::<_, ServiceSummary>::new();
    for topic in snapshot.topics_by_use().into_iter().filter(|topic| topic.scope == Scope::Shard) {
        if let Some(name) = wire::service_of(topic.name).filter(|_| topic.subscribers > 0) {
            let service = services.entry(name).or_default();
            service.responders += 1;
            service.pids.extend(topic.pids);
            service.rate = service.rate.into_iter().chain(topic.rate).reduce(|sum, rate| sum + rate);
        }
    }
    snapshot.services = services.into_iter().map(|(name, service)| (name.to_vec(), service)).collect();
    snapshot.topics.retain(|topic| topic.scope != Scope::Shard || !wire::is_for_services(&topic.name));
    // Such a publish is how a caller learns that a responder has left, so it is no loss.
    snapshot.unheard.retain(|unheard| !unheard.sharded || !wire::is_for_services(&unheard.name));
    for process in &mut snapshot.processes {
        if let ProcessStatus::Running(report) = &mut process.status {
            for reader in &mut report.backlogs.behind {
                if let Some(name) = wire::service_of(&reader.first_name) {
                    reader.first_name = [b"service ", name].concat();
                }
            }
            report.rates.channels.retain(|(sharded, name, _)| !sharded || !wire::is_for_services(name));
        }
    }
}
