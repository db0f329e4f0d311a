//! Decides which commands are sent again, and keeps those for each destination in order meanwhile.
//!
//! They all go to one node until it has answered them. Once one is redirected or refused for now, or the
//! topology changes, later ones queue up, and all are sent when none is left in flight.

use std::{collections::BTreeMap, mem, sync::Arc, task::Waker, time::Instant};

use foldhash::HashMap;

use super::{combining::Recipient, command::KeptCommand};
use crate::{
    Error, Reply, Result,
    redis::{
        answer::AnswerCell,
        net::{Network, Role, Token, is_replicas_refusal},
        node::{Destination, Node, NodeAddress, Redirect},
        topology::Mode,
    },
};

const MOST_SPARE_BUFFERS: usize = 4096;
const LARGEST_SPARE_BUFFER: usize = 1 << 10;

struct DestinationQueue {
    node: Node,
    /// The topology's version when `node` was chosen.
    version: Option<u64>,
    in_flight: usize,
    /// By serial number.
    waiting: BTreeMap<u64, KeptCommand>,
    not_before: Option<Instant>,
    /// While the server refuses, only the oldest command is sent, so that no other can run before it.
    is_refused: bool,
}

pub(super) struct CommandQueues {
    network: Arc<Network>,
    token: Token,
    /// Only destinations with an unanswered command have a queue.
    queues: HashMap<Destination, DestinationQueue>,
    last_serial: u64,
    waiting_count: usize,
    /// The size of the commands that are waiting or in flight.
    pub unanswered_bytes: usize,
    last_answer: Option<Arc<AnswerCell>>,
    /// The emptied buffers of small commands. Allocating one for each slows a pipeline measurably.
    pub spare_buffers: Vec<Vec<u8>>,
    /// Callers who have been answered, and are still to be woken.
    pub wakers: Vec<Waker>,
}

impl CommandQueues {
    pub fn new(network: &Arc<Network>, token: Token) -> Self {
        let (network, queues, wakers) = (network.clone(), HashMap::default(), Vec::new());
        Self {
            network,
            token,
            queues,
            last_serial: 0,
            waiting_count: 0,
            unanswered_bytes: 0,
            last_answer: None,
            spare_buffers: Vec::new(),
            wakers,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    #[inline]
    pub fn any_waiting(&self) -> bool {
        self.waiting_count > 0
    }

    /// While no one has collected the last answer, requests count as a burst.
    pub fn is_last_answer_collected(&self) -> bool {
        self.last_answer.as_ref().is_none_or(|answer| answer.is_collected())
    }

    /// Returns the command and the node to send it to, unless it has to wait. `version` is the topology's.
    #[inline]
    pub fn enqueue(&mut self, mut command: KeptCommand, version: u64) -> Option<(Node, KeptCommand)> {
        self.last_serial += 1;
        command.serial = self.last_serial;
        self.unanswered_bytes += command.bytes.len();
        let queue = self.queue(&command.destination);
        if queue.waiting.is_empty() && !queue.is_refused && queue.version >= Some(version) {
            queue.in_flight += 1;
            return Some((queue.node.clone(), command));
        }
        self.hold(command, None);
        None
    }

    #[inline]
    fn queue(&mut self, destination: &Destination) -> &mut DestinationQueue {
        self.queues.entry(destination.clone()).or_insert_with(|| {
            let topology = self.network.topology.lock();
            let (node, version) = (topology.route(destination), Some(topology.version));
            DestinationQueue {
                node,
                version,
                in_flight: 0,
                waiting: BTreeMap::new(),
                not_before: None,
                is_refused: false,
            }
        })
    }

    fn hold(&mut self, mut command: KeptCommand, not_before: Option<Instant>) {
        // Time spent behind others counts, or each in turn would wait for the whole limit.
        command.retries.begin();
        self.waiting_count += 1;
        let queue = self.queue(&command.destination);
        queue.not_before = queue.not_before.max(not_before);
        queue.waiting.insert(command.serial, command);
    }

    /// Gives the caller the reply of the server at `from`, unless that says to try elsewhere or later.
    #[inline]
    pub fn on_reply(
        &mut self,
        from: &NodeAddress,
        role: &Role,
        mut command: KeptCommand,
        reply: Result<Reply>,
    ) {
        let redirect = reply.as_ref().err().and_then(|error| Redirect::of(error, from));
        redirect.as_ref().inspect(|redirect| self.network.follow(redirect));
        let (slot, ask_target) = match redirect {
            Some(Redirect::Moved(slot, _)) => (slot, None),
            Some(Redirect::Ask(slot, node)) => (slot, Some(node)),
            _ if self.is_worth_waiting(role, &mut command, &reply) => {
                self.queue(&command.destination).is_refused = true;
                let destination = command.destination.clone();
                (command.refusal, command.ask_target) = (reply.clone().err(), None);
                self.retry(command, reply);
                return self.note_returned(&destination);
            }
            _ => return self.finish(command, reply),
        };
        self.note_returned(&command.destination);
        (command.destination, command.ask_target, command.refusal) =
            (Destination::Slot(slot), ask_target, None);
        self.retry(command, reply);
    }

    /// Whether the reply shows that the command had no effect, for a reason that should soon pass.
    #[inline]
    fn is_worth_waiting(&self, role: &Role, command: &mut KeptCommand, reply: &Result<Reply>) -> bool {
        match reply {
            // Outside a cluster, a replica passes no message on, so no one has heard this one.
            Ok(Reply::Integer(0)) if command.is_publish && role.is_replica => {
                self.expects_a_primary(role, command)
            }
            Err(error) if command.was_refused_for_now(error) => {
                !is_replicas_refusal(error) || self.expects_a_primary(role, command)
            }
            _ => false,
        }
    }

    /// For a command that has reached a replica. The answer is no if the user has addressed one on purpose.
    fn expects_a_primary(&self, role: &Role, command: &mut KeptCommand) -> bool {
        let topology = self.network.topology.lock();
        let is_recent = |time: Instant| time.elapsed() < self.network.settings.connect_timeout;
        match topology.mode {
            Mode::Cluster => !command.is_publish && matches!(command.destination, Destination::ShardWith(_)),
            Mode::Sentinel => true,
            // A server that cannot be asked its role seems newly demoted on each connection, so that counts once.
            Mode::Single | Mode::Unknown => {
                role.is_demoted && !mem::replace(&mut command.has_met_a_demotion, true)
                    || topology.single.demoted_at.is_some_and(is_recent)
            }
        }
    }

    /// Gives the caller the outcome of a command that was in flight, and that may have run.
    #[inline]
    pub fn finish(&mut self, command: KeptCommand, outcome: Result<Reply>) {
        if self.any_waiting() {
            self.fail_overtaken(&command);
        }
        self.note_returned(&command.destination);
        self.deliver(command, outcome);
    }

    /// Refused commands that are older than `command` get their errors, since they must not run after it.
    fn fail_overtaken(&mut self, command: &KeptCommand) {
        let queue = self.queue(&command.destination);
        queue.is_refused = false;
        let overtaken: Vec<_> =
            queue.waiting.extract_if(..command.serial, |_, older| older.refusal.is_some()).collect();
        self.waiting_count -= overtaken.len();
        for (_, mut older) in overtaken {
            if let Some(refusal) = older.refusal.take() {
                self.deliver(older, Err(refusal));
            }
        }
    }

    #[inline]
    fn deliver(&mut self, mut command: KeptCommand, outcome: Result<Reply>) {
        self.unanswered_bytes -= command.bytes.len();
        self.wakers.extend(command.recipient.deliver(outcome));
        if let Recipient::Caller(answer) = command.recipient {
            self.last_answer = Some(answer);
        }
        if command.bytes.capacity() <= LARGEST_SPARE_BUFFER && self.spare_buffers.len() < MOST_SPARE_BUFFERS {
            command.bytes.clear();
            self.spare_buffers.push(command.bytes);
        }
    }

    /// Retries a command whose node could not be reached, if another can take that node's place.
    pub fn retry_unsent(&mut self, mut command: KeptCommand, error: Error) {
        self.note_returned(&command.destination);
        command.ask_target = None;
        match command.destination {
            Destination::Replica(_) => self.deliver(command, Err(error)),
            _ => self.retry(command, Err(error)),
        }
    }

    /// Makes new commands for `destination` wait until [`CommandQueues::note_returned`].
    pub fn block(&mut self, destination: &Destination) {
        let queue = self.queue(destination);
        (queue.in_flight, queue.version) = (queue.in_flight + 1, None);
    }

    #[inline]
    pub fn note_returned(&mut self, destination: &Destination) {
        if let Some(queue) = self.queues.get_mut(destination) {
            queue.in_flight -= 1;
            if queue.in_flight == 0 && queue.waiting.is_empty() {
                self.queues.remove(destination);
            }
        }
    }

    fn retry(&mut self, mut command: KeptCommand, failure: Result<Reply>) {
        match command.retries.next(self.network.retry_limit()) {
            None => self.deliver(command, failure),
            not_before => self.hold(command, not_before),
        }
    }

    /// Takes the commands that are due to be sent, in the order in which they were given.
    pub fn release(&mut self) -> Vec<(Node, KeptCommand)> {
        let mut released = Vec::new();
        if !self.any_waiting() {
            return released;
        }
        let now = Instant::now();
        for (destination, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.in_flight == 0) {
            if let Some(time) = queue.not_before.filter(|&time| time > now) {
                self.network.reactor.schedule_at(self.token, time);
                continue;
            }
            let topology = self.network.topology.lock();
            (queue.node, queue.version) = (topology.route(destination), Some(topology.version));
            drop(topology);
            while let Some((_, command)) = queue.waiting.pop_first() {
                queue.in_flight += 1;
                let node = command.ask_target.clone().map_or_else(|| queue.node.clone(), Node::At);
                released.push((node, command));
                if queue.is_refused {
                    break;
                }
            }
        }
        self.waiting_count -= released.len();
        released.sort_by_key(|(_, command)| command.serial);
        released
    }
}
