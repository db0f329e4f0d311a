//! Orders the requests of many tasks that share a client, as a pool of connections would.

use std::{mem, time::Duration};

use super::{Queue, Request};
use crate::{
    Client, Publication, Reply, Result,
    client::drivers::{Task, Watch},
};

/// Batches of requests take effect in the order in which they come, with two exceptions. On an embedded
/// bus, key commands and the others do not wait for each other, since a paused process can hold the store
/// for seconds. And a batch that may block runs by itself.
pub struct Dispatcher {
    keys: Batches,
    others: Batches,
    last_ticket: u64,
}

struct Batches {
    /// The last request of each batch has its ticket.
    queue: Queue<Option<u64>>,
    replies: Vec<Result<Reply>>,
}

impl Dispatcher {
    /// One with no requests.
    pub fn new(client: &Client) -> Self {
        let batches = || Batches { queue: Queue::new(client.clone()), replies: Vec::new() };
        Self { keys: batches(), others: batches(), last_ticket: 0 }
    }

    /// It names the batch that was queued last, in [`Dispatcher::advance`].
    pub fn last_ticket(&self) -> u64 {
        self.last_ticket
    }

    /// Gives the number of deliveries if it can at once. `None` means that it was queued as a batch.
    #[inline]
    pub fn publish(&mut self, publication: Publication<'_>) -> Option<Result<u64>> {
        self.others.queue.publish(publication, || {
            self.last_ticket += 1;
            Some(self.last_ticket)
        })
    }

    /// Queues a batch, or else gives a task that the caller must run itself.
    pub fn submit(&mut self, mut requests: Vec<Request>) -> Option<Task<Vec<Result<Reply>>>> {
        Request::refuse_with_multi(&mut requests);
        let client = &self.others.queue.client;
        if requests.is_empty() || requests.iter().any(Request::may_block) {
            return Some(client.pipeline_task(requests));
        }
        let uses_store = client.is_embedded() && requests.iter().any(Request::uses_keys);
        let (queue, count) =
            (if uses_store { &mut self.keys.queue } else { &mut self.others.queue }, requests.len());
        self.last_ticket += 1;
        for (request, number) in requests.into_iter().zip(1..) {
            queue.push(request, (number == count).then_some(self.last_ticket));
        }
        None
    }

    /// Starts what can start, and reports each batch that has finished. Call it again when the watch is due, or
    /// after the time that it returns. For `is_due`, see [`Queue::advance_if_due`].
    pub fn advance(
        &mut self,
        watch: &Watch,
        is_due: bool,
        mut report: impl FnMut(u64, Vec<Result<Reply>>),
    ) -> Option<Duration> {
        let advance = |Batches { queue, replies }: &mut Batches| {
            queue.advance_if_due(watch, is_due, |ticket, reply| {
                replies.push(reply);
                ticket.into_iter().for_each(|ticket| report(ticket, mem::take(replies)));
            })
        };
        [&mut self.others, &mut self.keys]
            .into_iter()
            .filter(|batches| !batches.queue.is_empty())
            .filter_map(advance)
            .min()
    }
}

debug_as_name!(Dispatcher);
