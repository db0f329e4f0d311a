//! Keeps a cluster's layout up to date, and chooses the home node.

use std::time::{Duration, Instant};

use indexmap::IndexSet;

use super::{
    Network,
    cluster_view::{self, ClusterView},
    session::{Purpose, Session, is_from_server},
    timing::{ANSWER_TIME, MOST_HEARTBEATS_PER_REVIEW, REVIEW_PERIOD},
};
use crate::{ErrorKind, Result, redis::node::Location};

/// The most nodes to ask while each says that the cluster is failing.
const MOST_NODES_ASKED: usize = 3;

#[derive(Default)]
pub struct ClusterWatch {
    /// The node that answered last.
    kept: Option<(Location, Session)>,
    /// The home primary, and since when it has not answered.
    silence: Option<(Location, Instant)>,
    unanswered_reviews: u32,
}

struct NodeReport {
    node: Location,
    view: ClusterView,
    is_failing: bool,
    session: Session,
}

impl ClusterWatch {
    /// Returns when to review again.
    pub fn review(&mut self, network: &Network) -> Duration {
        let (settings, topology) = (&network.settings, network.topology.lock());
        // A name in the address may outlive every node that is known.
        let candidates: IndexSet<_> = topology.candidates().chain(&settings.seeds).cloned().collect();
        let has_layout = topology.home_primary().is_some();
        drop(topology);
        // Nodes get longer and longer while none at all answers.
        let patience = (ANSWER_TIME * (1 << self.unanswered_reviews.min(4))).min(settings.connect_timeout);
        let (primary, usual_pause, mut is_down) = (&candidates[0], settings.heartbeat / 2, false);
        let mut answers = Vec::new();
        for candidate in &candidates {
            match self.ask(network, candidate, Instant::now() + patience) {
                Ok(answer) if !answer.view.layout.shards.is_empty() => answers.push(answer),
                failure if candidate == primary => is_down = self.is_down(network, primary, failure),
                _ => {}
            }
            if answers.len() == MOST_NODES_ASKED || answers.last().is_some_and(|answer| !answer.is_failing) {
                break;
            }
        }
        let has_answered = answers.first().is_some_and(|answer| answer.node == *primary);
        self.silence.take_if(|_| has_answered);
        // A node that is cut off does not know that it has been replaced.
        let Some(NodeReport { node, view, session, .. }) =
            answers.into_iter().min_by_key(|answer| answer.is_failing)
        else {
            self.unanswered_reviews = self.unanswered_reviews.saturating_add(1);
            // With no layout to be had, each review costs a connection and only finds that out again.
            let longest =
                if has_layout { usual_pause } else { settings.heartbeat * MOST_HEARTBEATS_PER_REVIEW };
            return longest.min(REVIEW_PERIOD / 2 * self.unanswered_reviews);
        };
        (self.unanswered_reviews, self.kept) = (0, Some((node.clone(), session)));
        let mut topology = network.topology.lock();
        topology.note_home_slot(view.own_slot);
        topology.set_layout(view.layout);
        let current = topology.home_primary().unwrap_or(&node).clone();
        if has_answered || current != *primary {
            topology.move_home(&current);
        } else if is_down {
            // Any node carries plain channels, so they need not wait for the failover.
            topology.move_home(view.announced.as_ref().unwrap_or(&node));
        }
        if has_answered { usual_pause } else { usual_pause.min(REVIEW_PERIOD / 2) }
    }

    /// A node that is only slow keeps its place as long as a connection to it would be kept.
    fn is_down(&mut self, network: &Network, primary: &Location, failure: Result<NodeReport>) -> bool {
        match failure {
            Err(error) if error.kind() == ErrorKind::Timeout => {
                self.silence.take_if(|(silent, _)| silent != primary);
                let (_, since) = self.silence.get_or_insert_with(|| (primary.clone(), Instant::now()));
                since.elapsed() >= 2 * network.settings.heartbeat
            }
            Err(error) => !is_from_server(&error),
            Ok(_) => true,
        }
    }

    fn ask(&mut self, network: &Network, node: &Location, deadline: Instant) -> Result<NodeReport> {
        let ask = |mut session: Session| {
            session.deadline = deadline;
            let view = cluster_view::ask(network, &mut session)?;
            let is_failing = view.layout.refusal.is_none() && cluster_view::is_failing(&mut session)?;
            Ok(NodeReport { node: node.clone(), view, is_failing, session })
        };
        let is_broken = |outcome: &Result<NodeReport>| {
            outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Connection)
        };
        match self.kept.take_if(|(location, _)| location == node).map(|(_, session)| ask(session)) {
            // Otherwise the server may have closed only this connection.
            Some(outcome) if !is_broken(&outcome) => outcome,
            _ => cluster_view::open(network, node, Purpose::Monitoring, deadline).and_then(ask),
        }
    }
}
