//! One client's replies and events, in the order in which one connection to Redis would give them.
//!
//! The reply to a subscription change goes where its last confirmation is in the subscriber's stream,
//! and a subscriber's ping where its pong is. Any other goes right after the reply before it.

use std::{collections::VecDeque, time::Duration};

use super::{Queue, Request};
use crate::{
    Client, Event, Publication, Reply, Result, Subscriber,
    client::drivers::{Task, Watch},
    commands::{Command, Kind, may_block},
    wait::Notifier,
};

/// It never blocks. `T` tags each request for its caller.
pub struct Connection<T> {
    queue: Queue<(T, ReplyPlace)>,
    finished: VecDeque<(T, ReplyPlace, Result<Reply>)>,
    subscriber: Option<Subscriber>,
    /// The count of a confirmation, or zero for a pong, that has been read and that no reply has claimed.
    unclaimed: Option<u64>,
}

/// Where a reply goes in the stream.
enum ReplyPlace {
    Next,
    /// After this many confirmations. With none named, after the one that has the reply's count.
    AfterConfirmations(usize),
    /// At the next pong. Until the ping is answered, this holds the reply.
    AtPong(Option<Box<Result<Reply>>>),
    /// No one is to get it.
    Nowhere,
}

impl<T> Connection<T> {
    /// One with no requests and no subscriber.
    pub fn new(client: Client) -> Self {
        Self { queue: Queue::new(client), finished: VecDeque::new(), subscriber: None, unclaimed: None }
    }

    /// The client that its requests go to.
    pub fn client(&self) -> &Client {
        &self.queue.client
    }

    /// Later requests go to `client`. The subscriber stays.
    pub(crate) fn switch_to(&mut self, client: Client) {
        self.queue.client = client;
    }

    /// It is made by the first command that needs one.
    #[inline]
    pub fn subscriber(&self) -> Option<&Subscriber> {
        self.subscriber.as_ref()
    }

    pub(crate) fn close_subscriber(&mut self) {
        (self.subscriber, self.unclaimed) = (None, None);
    }

    /// How many requests have no reply yet.
    #[inline]
    pub fn unanswered(&self) -> usize {
        self.queue.len()
    }

    /// Whether a command that blocks is under way.
    pub fn is_blocked(&self) -> bool {
        self.queue.is_blocked()
    }

    /// How many replies have come and have not been taken.
    #[inline]
    pub fn replies(&self) -> usize {
        self.finished.len()
    }

    /// Gives the number of deliveries if it can at once. `None` means that it will come as a reply.
    #[inline]
    pub fn publish(&mut self, publication: Publication<'_>, tag: impl Fn() -> T) -> Option<Result<u64>> {
        let outcome = self.queue.publish(publication, || (tag(), ReplyPlace::Next))?;
        if self.finished.is_empty() {
            return Some(outcome);
        }
        self.keep(outcome, tag());
        None
    }

    /// Keeps what [`Connection::publish`] has just given, as a reply.
    #[inline]
    pub fn keep(&mut self, deliveries: Result<u64>, tag: T) {
        self.finished.push_back((tag, ReplyPlace::Next, deliveries.map(Reply::count)));
    }

    /// Adds a request that has nothing to do with this connection's subscriber.
    #[inline]
    pub fn push(&mut self, request: Request, tag: T) {
        self.queue.push(request, (tag, ReplyPlace::Next));
    }

    /// Adds any command, those that need a subscriber included.
    pub fn send(&mut self, mut words: Vec<Vec<u8>>, tag: T) -> Result<()> {
        let command = words.first().and_then(|name| Command::named(name));
        let is_subscribed = || self.subscriber.as_ref().is_some_and(|subscriber| subscriber.is_subscribed());
        let names = words.get(1..).unwrap_or_default();
        let request = match command.map_or(Kind::Plain, |command| command.kind) {
            Kind::Ping if names.len() <= 1 && is_subscribed() => {
                let pong = words.drain(1..).next().map_or(Reply::Status("PONG".to_owned()), Reply::Bulk);
                return self.reply_after_messages(Ok(pong), tag);
            }
            // A server's refusal comes after the messages that it has sent already.
            Kind::Subscribe(_)
                if is_subscribed()
                    && let Err(refusal) = Command::check(command, &words, |_| true) =>
            {
                return self.reply_after_messages(Err(refusal), tag);
            }
            Kind::Subscribe(scope) => Request::subscribe(self.open_subscriber()?, scope, names),
            Kind::Unsubscribe(scope) => Request::unsubscribe(self.open_subscriber()?, scope, names),
            _ => {
                self.push(Request::from(words), tag);
                return Ok(());
            }
        };
        self.queue.push(request, (tag, ReplyPlace::AfterConfirmations(names.len())));
        Ok(())
    }

    /// [`Connection::send`] for a connection that many callers share. A command that may block becomes a task.
    pub fn send_shared(&mut self, words: Vec<Vec<u8>>, tag: T) -> Result<Option<Task<Reply>>> {
        if may_block(&words) {
            Ok(Some(self.run_beside(words.into(), tag)))
        } else {
            self.send(words, tag).map(|()| None)
        }
    }

    /// A task that runs `request` after the earlier ones, and holds up no later one. `tag` is not reported.
    pub fn run_beside(&mut self, request: Request, tag: T) -> Task<Reply> {
        let turn = (!self.queue.is_empty()).then(|| {
            let notifier = Notifier::new();
            let turn = notifier.listen();
            let mark = Request::operation(move |_| async move {
                notifier.notify();
                Ok(Reply::Nil)
            });
            self.queue.push(mark, (tag, ReplyPlace::Nowhere));
            turn
        });
        let client = self.client().clone();
        Task::new(client.clone(), async move {
            if let Some(turn) = turn {
                turn.await;
            }
            request.finish(&client).await
        })
    }

    /// Has `reply` come after every message that has been published so far.
    pub(crate) fn reply_after_messages(&mut self, reply: Result<Reply>, tag: T) -> Result<()> {
        let ping = Request::ping(self.open_subscriber()?, b"");
        self.queue.push(ping, (tag, ReplyPlace::AtPong(Some(Box::new(reply)))));
        Ok(())
    }

    fn open_subscriber(&mut self) -> Result<&Subscriber> {
        let subscriber = self.subscriber.take().map_or_else(|| self.client().subscriber(), Ok)?;
        Ok(self.subscriber.insert(subscriber))
    }

    /// Starts what can start. Call it again when the watch is due, or after the time that it returns.
    pub fn advance(&mut self, watch: &Watch) -> Option<Duration> {
        self.queue.advance_watched(watch, |tag, reply| finish(&mut self.finished, tag, reply))
    }

    /// [`Connection::advance`] for a caller that has only added a request. See [`Queue::advance_if_due`].
    pub fn start(&mut self, watch: &Watch) -> Option<Duration> {
        self.queue.advance_if_due(watch, false, |tag, reply| finish(&mut self.finished, tag, reply))
    }

    /// What is left of the time that [`Connection::advance`] last returned.
    #[inline]
    pub fn pause(&self) -> Option<Duration> {
        self.queue.pause()
    }

    /// Whether the last request gains by waiting for more: it can share a transaction of an embedded store with
    /// them. A caller that has more to send need not advance while this holds.
    pub fn is_gathering(&self) -> bool {
        self.queue.is_gathering()
    }

    /// The next reply, if the stream has been read up to its place. Take these before each [`Connection::receive`].
    #[inline]
    pub fn next_reply(&mut self) -> Option<(T, Result<Reply>)> {
        let is_due = match self.finished.front_mut()? {
            (_, ReplyPlace::Next | ReplyPlace::Nowhere, _) => true,
            (_, ReplyPlace::AtPong(_), _) => self.unclaimed.take().is_some(),
            (_, ReplyPlace::AfterConfirmations(0), reply) => {
                Ok(Reply::count(self.unclaimed.take()?)) == *reply
            }
            (_, ReplyPlace::AfterConfirmations(left), _) => {
                self.unclaimed.take()?;
                *left -= 1;
                *left == 0
            }
        };
        self.finished.pop_front_if(|_| is_due).map(|(tag, _, reply)| (tag, reply))
    }

    /// Whether the last event was a confirmation or a pong that no reply has claimed yet.
    #[inline]
    pub fn is_at_a_reply(&self) -> bool {
        self.unclaimed.is_some()
    }

    /// Gives the next event to `copy`, unless there is none or a reply has to come first. The watch is
    /// due when that may have changed.
    #[inline(always)]
    pub fn receive<R>(
        &mut self,
        watch: &Watch,
        mut copy: impl FnMut(Event<&[u8]>) -> R,
    ) -> Result<Option<R>> {
        if self.unclaimed.is_some() && !(self.queue.is_empty() && self.finished.is_empty()) {
            return Ok(None);
        }
        self.unclaimed = None;
        let unclaimed = &mut self.unclaimed;
        let copied = match &mut self.subscriber {
            Some(subscriber) => match subscriber.is_ready_or_watch(watch)? {
                true => Some(copy(note_reply(subscriber.advance(), unclaimed))),
                false => None,
            },
            None => None,
        };
        // At the stream's end, a reply has nothing more to wait for.
        if let (None, Some((_, place, _))) = (&copied, self.finished.front_mut()) {
            *place = ReplyPlace::Next;
        }
        Ok(copied)
    }
}

#[inline(always)]
fn note_reply<'a>(event: Event<&'a [u8]>, unclaimed: &mut Option<u64>) -> Event<&'a [u8]> {
    match event {
        Event::Subscribed { count, .. } | Event::Unsubscribed { count, .. } => *unclaimed = Some(count),
        Event::Pong(_) => *unclaimed = Some(0),
        Event::Message(_) | Event::Gap { .. } => {}
    }
    event
}

#[inline]
fn finish<T>(
    finished: &mut VecDeque<(T, ReplyPlace, Result<Reply>)>,
    (tag, place): (T, ReplyPlace),
    reply: Result<Reply>,
) {
    finished.push_back(match (place, reply) {
        (ReplyPlace::Nowhere, _) => return,
        (ReplyPlace::AtPong(Some(own)), Ok(_)) => (tag, ReplyPlace::AtPong(None), *own),
        (place, Ok(reply)) => (tag, place, Ok(reply)),
        (_, failure) => (tag, ReplyPlace::Next, failure),
    });
}

debug_as_name!(Connection<T>);
