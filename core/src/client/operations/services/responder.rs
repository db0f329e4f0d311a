//! `requests`: takes a service's requests from a channel of its own.
//!
//! After a gap it cannot know whose requests it lost. So it moves to a new channel, and leaves the old one
//! once it has answered what did come. The callers that still wait then see that their responder has gone.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::{
    body::Body,
    caller,
    incoming::{Inbox, Replier, RequestData, ServiceRequest},
    roster::Name,
    wire::{self, Verdict},
};
use crate::{
    AsyncClient, Client, Error, ErrorKind, Event, Request, Result, Scope, Subscriber,
    client::{
        drivers::{Producer, Work},
        operations::follow::may_pass,
    },
    wait,
};

/// Between attempts to listen again while a server is down.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// An error among them tells of requests that were lost or malformed, and ends nothing.
type Queue = VecDeque<Result<ServiceRequest>>;

pub(super) struct Requests {
    client: AsyncClient,
    service: Name,
    queue: Queue,
    current: Option<Channel>,
    /// One that had a gap, and still takes requests.
    former: Option<Channel>,
}

struct Channel {
    name: Vec<u8>,
    subscriber: Subscriber,
    inbox: Arc<Inbox>,
}

impl Channel {
    /// Queues the events that are at hand, and says whether one was a gap.
    fn read(&mut self, service: &[u8], queue: &mut Queue) -> Result<bool> {
        let problem = |text: &str| {
            Err(Error::new(
                ErrorKind::Responder,
                format!("a responder of '{}' {text}", service.escape_ascii()),
            ))
        };
        let mut had_gap = false;
        for _ in 0..self.subscriber.buffered() {
            match self.subscriber.receive_shared(None)? {
                Some((Event::Message(message), payload)) => queue.push_back(match wire::open_request(message.data) {
                    Some((length, address)) => Ok(ServiceRequest {
                        data: RequestData::new(&message.data[..length], payload),
                        replier: Replier::new(&self.inbox, address),
                    }),
                    None => problem(
                        "skipped a malformed message, whose last line was not 'request CALLER NUMBER' or 'dispatch'",
                    ),
                }),
                Some((Event::Gap { lost }, _)) => {
                    had_gap = true;
                    queue.push_back(match lost {
                        Some(lost) => problem(&format!("lost {lost} of its requests, because its mailbox overflowed")),
                        None => problem("may have lost requests, because its link to the bus broke"),
                    });
                }
                _ => {}
            }
        }
        Ok(had_gap)
    }
}

impl Requests {
    pub fn new(client: &Client, service: &[u8]) -> Self {
        let client = client.adjusted(|options| options.keep_latest = None).into();
        Self { client, service: service.into(), queue: Queue::new(), current: None, former: None }
    }

    async fn listen(&mut self) -> Result<()> {
        let channel = match &mut self.current {
            Some(channel) => channel,
            none => none.insert(Channel {
                name: wire::responder_channel(&self.service, &wire::new_id()?),
                subscriber: self.client.0.subscriber()?,
                inbox: Inbox::new(self.client.clone()),
            }),
        };
        self.client.run(Request::subscribe(&channel.subscriber, Scope::Shard, [&channel.name])).await?;
        // With no caller, `top` would show the announcement as unheard. A caller that comes later lists anyway.
        if self.client.shard_numsub(wire::ANNOUNCEMENTS).await != Ok(0) {
            self.client.spublish(wire::ANNOUNCEMENTS, &self.service).await?;
        }
        Ok(())
    }

    /// Queues all that the former channel got. It stays in place meanwhile, in case this is dropped.
    async fn retire_former(&mut self) {
        let Some(channel) = &mut self.former else { return };
        let closing =
            Request::subscribe(&channel.subscriber, Scope::Shard, [wire::closing_channel(&channel.name)]);
        for change in [closing, Request::unsubscribe(&channel.subscriber, Scope::Shard, [&channel.name])] {
            // If the server is down, callers take this responder for dead, which is all that these prevent.
            let _ = self.client.run(change).await;
        }
        while channel.subscriber.is_ready_at_once() == Ok(true) {
            let _ = channel.read(&self.service, &mut self.queue);
        }
        if let Some(Channel { subscriber, inbox, .. }) = self.former.take() {
            *inbox.closing.lock() = Some(subscriber);
        }
    }

    async fn receive(&mut self) -> Result<()> {
        loop {
            if self.former.is_some() {
                while let Err(error) = self.listen().await {
                    may_pass(&error).then_some(()).ok_or(error)?;
                    wait::sleep(RETRY_PAUSE).await?;
                }
                self.retire_former().await;
            }
            let Some(channel) = self.current.as_mut().filter(|_| self.queue.is_empty()) else {
                return Ok(());
            };
            channel.subscriber.ready().await?;
            if channel.read(&self.service, &mut self.queue)? {
                self.former = self.current.take();
            }
        }
    }

    /// The requests that were never taken go to the other responders.
    async fn close(&mut self) -> Result<()> {
        self.retire_former().await;
        self.former = self.current.take();
        self.retire_former().await;
        // The caller that forwarding makes must end here, and not with the last request that is still being handled.
        let (forwarder, mut has_others) = (self.client.0.detached(), true);
        while let Some(item) = self.queue.pop_front() {
            let Ok(request) = item else { continue };
            if !request.replier.is_dispatched {
                let _ = request.replier.answer(Verdict::Retry, Body::default())?.await;
            } else if has_others {
                let body = Body::new(request.data())?;
                has_others = caller::dispatch(&forwarder, self.service.clone(), body).await.is_ok();
            }
        }
        Ok(())
    }
}

impl Producer<Result<ServiceRequest>> for Requests {
    fn begin(&mut self) -> Work<'_> {
        Box::pin(self.listen())
    }

    fn fill(&mut self) -> Work<'_> {
        Box::pin(self.receive())
    }

    fn has_item(&self) -> bool {
        !self.queue.is_empty()
    }

    fn take(&mut self) -> Option<Result<ServiceRequest>> {
        self.queue.pop_front()
    }

    fn end(&mut self) -> Work<'_> {
        Box::pin(self.close())
    }
}
