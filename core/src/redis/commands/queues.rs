//! Keeps the commands for each destination in order while some of them are sent again.
//!
//! They all go to one node until it has answered them. Once one is redirected, or the topology changes, later
//! ones queue up, and all are sent when none is left in flight.

use std::{collections::BTreeMap, mem, sync::Arc, task::Waker, time::Instant};

use foldhash::HashMap;

use super::{Outgoing, combining::Recipient};
use crate::{
    Error, Reply, Result,
    redis::{
        net::{COMMANDS, Network, Retries},
        node::{Destination, Location, Node, NodeAddress, Redirect},
        topology::Mode,
    },
};

pub(super) struct RetryableCommand {
    pub recipient: Recipient,
    pub bytes: Vec<u8>,
    pub leading_replies: usize,
    pub needs_database: bool,
    pub destination: Destination,
    /// The node that an `ASK` redirect named.
    pub ask_target: Option<Location>,
    pub is_publish: bool,
    has_met_a_demotion: bool,
    serial: u64,
    retries: Retries,
}

impl RetryableCommand {
    pub fn new(recipient: Recipient, bytes: Vec<u8>, destination: Destination) -> Box<Self> {
        Box::new(Self {
            recipient,
            bytes,
            leading_replies: 0,
            needs_database: false,
            destination,
            ask_target: None,
            is_publish: false,
            has_met_a_demotion: false,
            serial: 0,
            retries: Retries::default(),
        })
    }

    pub fn of(outgoing: Outgoing<'_>, recipient: Recipient) -> Box<Self> {
        let mut command = Self::new(recipient, Vec::new(), Destination::Home);
        outgoing.encode(&mut command.bytes);
        command.leading_replies = outgoing.leading_replies();
        command.needs_database = outgoing.needs_database();
        command.is_publish = matches!(outgoing, Outgoing::Publish(_));
        command
    }
}

struct SlotQueue {
    node: Node,
    /// The topology's, when `node` was chosen.
    version: Option<u64>,
    in_flight: usize,
    waiting: BTreeMap<u64, Box<RetryableCommand>>,
    not_before: Option<Instant>,
}

pub(super) struct SlotQueues {
    network: Arc<Network>,
    /// Only destinations with an unanswered command have a queue.
    queues: HashMap<Destination, SlotQueue>,
    last_serial: u64,
    pub waiting_bytes: usize,
    /// Callers who have been answered, and are still to be woken.
    pub wakers: Vec<Waker>,
}

impl SlotQueues {
    pub fn new(network: &Arc<Network>) -> Self {
        let (network, queues) = (network.clone(), HashMap::default());
        Self { network, queues, last_serial: 0, waiting_bytes: 0, wakers: Vec::new() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Returns the command and the node to send it to, unless it has to wait. `version` is the topology's.
    pub fn enqueue(
        &mut self,
        mut command: Box<RetryableCommand>,
        version: u64,
    ) -> Option<(Node, Box<RetryableCommand>)> {
        self.last_serial += 1;
        command.serial = self.last_serial;
        let queue = self.queue(&command.destination);
        if queue.waiting.is_empty() && queue.version >= Some(version) {
            queue.in_flight += 1;
            return Some((queue.node.clone(), command));
        }
        self.hold(command, None);
        None
    }

    fn queue(&mut self, destination: &Destination) -> &mut SlotQueue {
        self.queues.entry(destination.clone()).or_insert_with(|| {
            let topology = self.network.topology.lock();
            let (node, version) = (topology.route(destination), Some(topology.version));
            SlotQueue { node, version, in_flight: 0, waiting: BTreeMap::new(), not_before: None }
        })
    }

    fn hold(&mut self, command: Box<RetryableCommand>, not_before: Option<Instant>) {
        self.waiting_bytes += command.bytes.len();
        let queue = self.queue(&command.destination);
        queue.not_before = queue.not_before.max(not_before);
        queue.waiting.insert(command.serial, command);
    }

    /// Gives the caller what `from` answered, unless that is to try elsewhere or later.
    pub fn complete(
        &mut self,
        from: &NodeAddress,
        mut command: Box<RetryableCommand>,
        outcome: Result<Reply>,
    ) {
        self.note_returned(&command.destination);
        let redirect = outcome.as_ref().err().and_then(|error| Redirect::of(error, from));
        redirect.as_ref().inspect(|redirect| self.network.follow(redirect));
        (command.destination, command.ask_target) = match redirect {
            Some(Redirect::Moved(slot, _)) => (Destination::Slot(slot), None),
            Some(Redirect::Ask(slot, node)) => (Destination::Slot(slot), Some(node)),
            // A command with no slot is not retried, because it would hold up every publish.
            Some(Redirect::TryLater)
                if let Destination::Slot(_) | Destination::ShardWith(_) = command.destination =>
            {
                (command.destination.clone(), None)
            }
            _ => return self.wakers.extend(command.recipient.deliver(outcome)),
        };
        self.retry(command, outcome);
    }

    /// Like [`SlotQueues::complete`], for a server that has become a replica. What it refused is sent
    /// again, and so is a publish that it gave to no one: outside a cluster, a replica passes none on.
    pub fn complete_on_demoted(
        &mut self,
        from: &NodeAddress,
        mut command: Box<RetryableCommand>,
        outcome: Result<Reply>,
        was_refused: bool,
    ) {
        let had_no_effect = was_refused || command.is_publish && outcome == Ok(Reply::Integer(0));
        let is_cluster = self.network.topology.lock().mode == Mode::Cluster;
        if had_no_effect && !is_cluster && !mem::replace(&mut command.has_met_a_demotion, true) {
            self.note_returned(&command.destination);
            self.retry(command, outcome);
        } else {
            self.complete(from, command, outcome);
        }
    }

    /// Retries a command whose node could not be reached, if another can take that node's place.
    pub fn retry_unsent(&mut self, mut command: Box<RetryableCommand>, error: Error) {
        self.note_returned(&command.destination);
        command.ask_target = None;
        match command.destination {
            Destination::Replica(_) => self.wakers.extend(command.recipient.deliver(Err(error))),
            _ => self.retry(command, Err(error)),
        }
    }

    /// Makes new commands for `destination` wait until [`SlotQueues::note_returned`].
    pub fn block(&mut self, destination: &Destination) {
        let queue = self.queue(destination);
        (queue.in_flight, queue.version) = (queue.in_flight + 1, None);
    }

    pub fn note_returned(&mut self, destination: &Destination) {
        if let Some(queue) = self.queues.get_mut(destination) {
            queue.in_flight -= 1;
            if queue.in_flight == 0 && queue.waiting.is_empty() {
                self.queues.remove(destination);
            }
        }
    }

    fn retry(&mut self, mut command: Box<RetryableCommand>, failure: Result<Reply>) {
        match command.retries.next(&self.network.settings) {
            None => self.wakers.extend(command.recipient.deliver(failure)),
            not_before => self.hold(command, not_before),
        }
    }

    /// Takes the commands that are due to be sent, in the order in which they were given.
    pub fn release(&mut self) -> Vec<(Node, Box<RetryableCommand>)> {
        let mut released = Vec::new();
        if self.waiting_bytes == 0 {
            return released;
        }
        let now = Instant::now();
        for (destination, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.in_flight == 0) {
            if let Some(time) = queue.not_before.filter(|&time| time > now) {
                self.network.reactor.schedule_at(COMMANDS, time);
                continue;
            }
            let topology = self.network.topology.lock();
            (queue.node, queue.version) = (topology.route(destination), Some(topology.version));
            drop(topology);
            queue.in_flight = queue.waiting.len();
            for command in mem::take(&mut queue.waiting).into_values() {
                self.waiting_bytes -= command.bytes.len();
                released
                    .push((command.ask_target.clone().map_or_else(|| queue.node.clone(), Node::At), command));
            }
        }
        released.sort_by_key(|(_, command)| command.serial);
        released
    }
}
