//! Keeps each slot's commands in order while a cluster redirects some of them.
//!
//! A slot's commands all go to one node until it has answered them. Once one is redirected, later ones queue
//! behind it, and all are sent again when none is left in flight.

use std::{collections::BTreeMap, sync::Arc, task::Waker, time::Instant};

use foldhash::HashMap;

use super::Outgoing;
use crate::{
    Error, Reply, Result,
    redis::{
        answer::AnswerCell,
        net::{COMMANDS, Network, Retries},
        topology::{Node, Redirect, Slot},
    },
};

pub(super) struct RetryableCommand {
    pub answer: Arc<AnswerCell>,
    pub bytes: Vec<u8>,
    pub leading_replies: usize,
    /// The node that an `ASK` redirect named.
    pub ask_target: Option<Node>,
    slot: Option<Slot>,
    serial: u64,
    retries: Retries,
}

struct SlotQueue {
    node: Node,
    in_flight: usize,
    waiting: BTreeMap<u64, Box<RetryableCommand>>,
    not_before: Option<Instant>,
}

pub(super) struct SlotQueues {
    network: Arc<Network>,
    /// Only slots with an unanswered command have a queue. `None` is for commands with no slot.
    queues: HashMap<Option<Slot>, SlotQueue>,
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

    /// Returns the command and the node to send it to, unless it has to wait behind a retry.
    pub fn enqueue(
        &mut self,
        outgoing: Outgoing<'_>,
        answer: Arc<AnswerCell>,
    ) -> Option<(Node, Box<RetryableCommand>)> {
        self.last_serial += 1;
        let mut command = Box::new(RetryableCommand {
            answer,
            bytes: Vec::new(),
            leading_replies: outgoing.leading_replies(),
            ask_target: None,
            slot: outgoing.slot(),
            serial: self.last_serial,
            retries: Retries::default(),
        });
        outgoing.encode(&mut command.bytes);
        let queue = self.queue(command.slot);
        if queue.waiting.is_empty() {
            queue.in_flight += 1;
            return Some((queue.node.clone(), command));
        }
        self.hold(command, None);
        None
    }

    fn queue(&mut self, slot: Option<Slot>) -> &mut SlotQueue {
        self.queues.entry(slot).or_insert_with(|| {
            let node = self.network.topology.lock().route(slot);
            SlotQueue { node, in_flight: 0, waiting: BTreeMap::new(), not_before: None }
        })
    }

    fn hold(&mut self, command: Box<RetryableCommand>, not_before: Option<Instant>) {
        self.waiting_bytes += command.bytes.len();
        let queue = self.queue(command.slot);
        queue.not_before = queue.not_before.max(not_before);
        queue.waiting.insert(command.serial, command);
    }

    /// Gives the caller what `node` answered, unless that is to try elsewhere or later.
    pub fn complete(&mut self, node: &Node, mut command: Box<RetryableCommand>, outcome: Result<Reply>) {
        self.note_returned(&command);
        let redirect = outcome.as_ref().err().and_then(|error| Redirect::of(error, node));
        redirect.as_ref().inspect(|redirect| self.network.topology.lock().follow(redirect));
        (command.slot, command.ask_target) = match redirect {
            Some(Redirect::Moved(slot, _)) => (Some(slot), None),
            Some(Redirect::Ask(slot, node)) => (Some(slot), Some(node)),
            // A command with no slot is not retried, because it would hold up every publish.
            Some(Redirect::TryLater) if command.slot.is_some() => (command.slot, None),
            _ => return self.wakers.extend(command.answer.set_without_waking(outcome)),
        };
        self.retry(command, outcome);
    }

    /// Retries a command whose node could not be reached.
    pub fn retry_unsent(&mut self, mut command: Box<RetryableCommand>, error: Error) {
        self.note_returned(&command);
        command.ask_target = None;
        self.retry(command, Err(error));
    }

    fn note_returned(&mut self, command: &RetryableCommand) {
        if let Some(queue) = self.queues.get_mut(&command.slot) {
            queue.in_flight -= 1;
            if queue.in_flight == 0 && queue.waiting.is_empty() {
                self.queues.remove(&command.slot);
            }
        }
    }

    fn retry(&mut self, mut command: Box<RetryableCommand>, failure: Result<Reply>) {
        match command.retries.next(&self.network.settings) {
            None => self.wakers.extend(command.answer.set_without_waking(failure)),
            not_before => self.hold(command, not_before),
        }
    }

    /// Takes the commands that are due to be sent again, each slot's in order.
    pub fn release(&mut self) -> Vec<(Node, Box<RetryableCommand>)> {
        let mut released = Vec::new();
        if self.waiting_bytes == 0 {
            return released;
        }
        let now = Instant::now();
        for (&slot, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.in_flight == 0) {
            if let Some(time) = queue.not_before.filter(|&time| time > now) {
                self.network.reactor.schedule_at(COMMANDS, time);
                continue;
            }
            queue.node = self.network.topology.lock().route(slot);
            queue.in_flight = queue.waiting.len();
            for command in std::mem::take(&mut queue.waiting).into_values() {
                self.waiting_bytes -= command.bytes.len();
                released.push((command.ask_target.as_ref().unwrap_or(&queue.node).clone(), command));
            }
        }
        released
    }
}
