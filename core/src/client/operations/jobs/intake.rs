//! Takes entries for a worker while its application waits: first those that are due, and then new ones.

use std::{
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use super::{
    due::DueEntries,
    group::{Group, RETURNED, default_name, is_group_gone, pending_entries},
    job::Job,
    keeper,
    options::Policy,
    worker::{Attempt, SOON, Worker, bring_forward},
};
use crate::{
    Error, ErrorKind, Followed, Pending, Reply, Request, Result, Scope, Subscriber,
    client::{
        drivers::{Producer, Work},
        entry::{only_stream, packed_entries},
        operations::follow::{Extent, Position, Reader, Retries, is_full, may_pass, words},
    },
    packed::PackedEntry,
    stream_id::StreamId,
    sys::Deadline,
    wait::{self, Listener},
};

/// Entries are read ahead only after this many in a row were waiting and were handled quickly, and only this far.
const QUICK_RUN: u32 = 64;
const READ_AHEAD: Duration = Duration::from_millis(2);

pub(crate) struct Intake {
    worker: Arc<Worker>,
    /// It follows the group's place in the stream, and holds the gaps that it finds.
    reader: Reader,
    is_named: bool,
    has_keeper: bool,
    due: DueEntries,
    has_returned: Listener,
    /// It hears other workers give entries back. The inner `None` means that the server does not allow that.
    notices: Option<Option<Subscriber>>,
    blocked_since: Instant,
    /// By how much the server's count of the entries that the group has read is too low.
    uncounted: u64,
    wanted: usize,
    quick_reads: u32,
    /// When the last new entries came, and how many.
    last_read: (Instant, usize),
}

/// The moment at which a command that takes entries was sent.
#[derive(Clone, Copy)]
struct Sent {
    time: Instant,
    abandoned: u64,
}

impl Intake {
    pub fn new(reader: Reader, name: Vec<u8>, consumer: Option<Vec<u8>>, policy: Policy) -> Result<Self> {
        if consumer.as_deref() == Some(RETURNED) {
            let refusal =
                "the consumer 'nearcast-returned' holds the jobs that wait for a retry; choose another name";
            return Err(Error::new(ErrorKind::Argument, refusal));
        }
        let (stream, is_named) = (reader.wait.stream.clone(), consumer.is_some());
        let consumer = consumer.map_or_else(|| default_name(&policy), Ok)?;
        let (client, key, lacks_acked) = (stream.client, stream.key, false.into());
        let worker = Worker::new(Group { client, key, name, consumer, policy, lacks_acked });
        Ok(Self {
            reader,
            is_named,
            has_keeper: false,
            due: DueEntries::new(),
            has_returned: worker.has_returned.listen(),
            notices: None,
            blocked_since: Instant::now(),
            uncounted: 0,
            wanted: 1,
            quick_reads: 0,
            last_read: (Instant::now(), 0),
            worker,
        })
    }

    pub fn worker(&self) -> Arc<Worker> {
        self.worker.clone()
    }

    /// Returns whether it had to make the group.
    async fn join(&mut self) -> Result<bool> {
        let (group, Position { id, count }) = (&self.worker.group, self.reader.position);
        let count = count.map_or("-1".to_owned(), |count| count.to_string());
        let create =
            words!["XGROUP", "CREATE", group.key, group.name, id.text(), "MKSTREAM", "ENTRIESREAD", count];
        match group.run_though_full(&group.key, create).await {
            Err(error) if error.message().starts_with("BUSYGROUP") => Ok(false),
            // A full store that runs no scripts refuses the command before it looks whether the group exists.
            Err(error) if is_full(&error) => {
                let groups = group.run_one(group.groups_command()).await;
                groups.and_then(|groups| group.find_in(groups)).map(|_| false).or(Err(error))
            }
            made => made.map(|_| true),
        }
    }

    async fn start(&mut self) -> Result<()> {
        let has_lost = self.reader.locate().await?;
        let group = &self.worker.group;
        // What other groups had finished before this one was made is no loss to it.
        if group.policy.is_for_jobs()
            && matches!(group.run_one(group.groups_command()).await, Ok(Reply::Array(groups)) if !groups.is_empty())
        {
            self.reader.position.pass_trimmed(&self.reader.known);
        }
        if self.join().await? && has_lost {
            self.reader.report_gap(None);
        }
        if self.is_named {
            // The worker that had this name has ended, so its leases have too.
            let group = &self.worker.group;
            let left = group.own_entries().await?;
            group
                .run(
                    left.iter()
                        .map(|entry| group.give_back_command(entry, Duration::ZERO, entry.attempts))
                        .collect(),
                )
                .await?;
        }
        keeper::start(&self.worker).map(|()| self.has_keeper = true)
    }

    /// The group has been destroyed, with its pending entries and perhaps with its stream.
    async fn rejoin(&mut self) -> Result<()> {
        self.worker.state.lock().acknowledged.clear();
        self.due.found.clear();
        self.uncounted = 0;
        let stream = self.reader.wait.stream.describe().await?;
        self.reader.note_break(stream);
        self.join().await.map(|_| self.reader.report_gap(None))
    }

    async fn step(&mut self) -> Result<()> {
        self.adjust_reading_ahead();
        let (needs_keeper, is_blocked, abandoned) = {
            let mut state = self.worker.state.lock();
            state.failure.take().map_or(Ok(()), Err)?;
            (state.may_have_strays || !state.failed.is_empty(), state.blocked_read.is_some(), state.abandoned)
        };
        let sent = Sent { time: Instant::now(), abandoned };
        if Pin::new(&mut self.has_returned).poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            self.due.look_now();
        }
        if needs_keeper {
            self.worker.await_round().await?;
            // The keeper tries again by itself while the store is away.
            let has_failed = self.worker.state.lock().last_outage.is_some_and(|time| time >= sent.time);
            if has_failed { wait::sleep(SOON).await } else { Ok(()) }
        } else if let Some((id, least_idle)) = self.due.found.pop_first() {
            self.claim(id, least_idle, sent).await
        } else if self.due.until_next_look(is_blocked).is_zero() {
            // Redis ends no blocked read when its group is moved back.
            if self.due.look(&self.worker).await? && is_blocked {
                self.worker.change(|state| state.abandon_reads());
            }
            Ok(())
        } else if is_blocked {
            self.wait_while_blocked(abandoned).await
        } else {
            self.read_new(sent).await
        }
    }

    async fn claim(&mut self, id: StreamId, least_idle: Duration, sent: Sent) -> Result<()> {
        let (worker, id_text) = (self.worker(), id.text());
        let group = &worker.group;
        let look = words!["XPENDING", group.key, group.name, id_text, id_text, "1"];
        let [before, claimed] =
            worker.run([look, group.claim_command(id, &group.consumer, least_idle, vec![])]).await?;
        let before = pending_entries(before)?.pop();
        match packed_entries(claimed)?.pop() {
            Some(entry) => {
                self.accept(vec![entry], before.map_or(1, |before| before.attempts + 1), sent).await?
            }
            // Redis claims no entry that has been deleted, and takes it off the list.
            None if before.is_some_and(|before| before.idle >= least_idle) => self.reader.report_gap(Some(1)),
            None => {}
        }
        // A worker that has an item waits no longer, and must not be served another.
        if self.has_item() && worker.state.lock().blocked_read.is_some() {
            worker.change(|state| state.abandon_reads());
        }
        Ok(())
    }

    /// Reads entries that no worker has had. If there are none, it blocks.
    async fn read_new(&mut self, sent: Sent) -> Result<()> {
        let worker = self.worker();
        let (group, count) = (&worker.group, words!["COUNT", self.wanted.to_string()]);
        // In this order, what other workers read and remove between the commands is not taken for a gap.
        let describe = self.reader.wait.stream.description_command();
        let [stream, groups, entries] =
            worker.run([describe, group.groups_command(), group.read_command(count, b">")]).await?;
        let (stream, own) = (Extent::read(Ok(stream))?, group.find_in(groups)?);
        let entries = packed_entries(only_stream(entries)?)?;
        if self.reader.note_break(stream) {
            self.uncounted = 0;
            self.reader.report_gap(None);
        }
        let count = own.number("entries-read").map(|count| count + self.uncounted);
        self.reader.position = Position { id: own.id("last-delivered-id"), count };
        self.last_read = (Instant::now(), entries.len());
        let Some(last) = entries.last() else {
            self.quick_reads /= 2;
            return if self.has_item() { Ok(()) } else { self.block(sent).await };
        };
        worker.state.lock().has_backlog = !stream.ends_by(last.id);
        // The worker that reads past a gap reports it, and no other.
        self.reader.pass(&entries, &stream);
        if !self.reader.ready.is_empty() {
            // Older servers leave trimmed entries out of a group's count for good, which would look like more gaps.
            let [groups] = worker.run([group.groups_command()]).await?;
            let counts = self.reader.position.count.zip(group.find_in(groups)?.number("entries-read"));
            self.uncounted = counts.map_or(0, |(true_count, counted)| true_count.saturating_sub(counted));
        }
        self.accept(entries, 1, sent).await
    }

    async fn block(&mut self, sent: Sent) -> Result<()> {
        let group = &self.worker.group;
        if self.notices.is_none() {
            let subscriber = group.client.0.keeping_latest(1)?.subscriber()?;
            self.notices = match group
                .client
                .run(Request::subscribe(&subscriber, Scope::Shard, [group.channel()]))
                .await
            {
                Ok(_) => Some(Some(subscriber)),
                Err(error) if may_pass(&error) => return Err(error),
                Err(_) => Some(None),
            };
        }
        let (client, read) =
            (group.client.clone(), group.read_command(words!["COUNT", "1", "BLOCK", "0"], b">"));
        self.blocked_since = sent.time;
        let mut state = self.worker.state.lock();
        state.has_backlog = false;
        if state.abandoned == sent.abandoned {
            state.blocked_read = Some(Pending::new(async move { client.run(read.into()).await }));
        }
        Ok(())
    }

    /// Waits for the blocked read's reply, or for a reason to look for due entries. The read stays under way through a look.
    async fn wait_while_blocked(&mut self, abandoned: u64) -> Result<()> {
        let Self { worker, notices, has_returned, due, .. } = self;
        let reply = poll_fn(|context| {
            let Some(mut read) = worker.state.lock().blocked_read.take() else {
                return Poll::Ready(Ok(Reply::Nil));
            };
            let polled = Pin::new(&mut read).poll(context);
            worker.change(|state| match polled {
                Poll::Pending if state.abandoned == abandoned => state.blocked_read = Some(read),
                Poll::Pending => {
                    drop(read);
                    state.abandon_reads();
                }
                Poll::Ready(_) => {}
            });
            polled
        });
        let news = wait::unless(has_returned, hear(notices));
        let news = async { _ = news.await };
        let deadline = Deadline::after(Some(due.until_next_look(true)));
        let Some(reply) = wait::unless(news, wait::until(deadline, reply)).await.transpose()?.flatten()
        else {
            self.due.look_now();
            return Ok(());
        };
        let entries = packed_entries(only_stream(reply)?)?;
        let Some(last) = entries.last() else { return Ok(()) };
        self.reader.position = Position { id: last.id, count: None };
        self.accept(entries, 1, Sent { time: self.blocked_since, abandoned }).await
    }

    /// Makes entries ready, unless their reply lay unread for so long that another worker may be running them.
    async fn accept(&mut self, entries: Vec<PackedEntry>, number: u64, sent: Sent) -> Result<()> {
        let (policy, mut age) = (self.worker.group.policy, sent.time.elapsed());
        if age > policy.lease / 2 {
            let (asked, own) = (Instant::now(), self.worker.group.own_entries().await?);
            let idle = own.iter().find(|own| own.id == entries[0].id).map(|own| own.idle);
            age = idle.map_or(policy.lease, |idle| idle + asked.elapsed());
        }
        let renewal = policy.period() / 4;
        self.worker.change(|state| {
            if state.abandoned != sent.abandoned || age > policy.lease - policy.lease / 4 {
                return state.abandon_reads();
            }
            bring_forward(&mut state.schedule.renew_at, renewal.saturating_sub(age).max(SOON.min(renewal)));
            bring_forward(&mut state.schedule.abandon_at, if entries.len() > 1 { SOON } else { renewal });
            for attempt in entries.into_iter().map(|entry| Attempt { entry, number }) {
                // Its last attempt ended in a crash, or the dead letters refused it.
                if policy.allows(number) {
                    state.ready.push_back(attempt);
                } else {
                    state.failed.insert(attempt.entry.id, (attempt, Duration::ZERO));
                }
            }
        });
        Ok(())
    }

    /// Jobs that take time are taken one by one, so that none waits behind another.
    fn adjust_reading_ahead(&mut self) {
        let entries = mem::take(&mut self.last_read.1);
        // A crash costs each entry that was read ahead an attempt, which must not be its only one.
        if entries > 0 && self.worker.group.policy.allows(2) {
            let spent = self.last_read.0.elapsed().as_nanos().max(1);
            let affordable = (READ_AHEAD.as_nanos() * entries as u128 / spent) as usize;
            self.quick_reads = if affordable >= 2 { self.quick_reads.saturating_add(1) } else { 0 };
            let most = affordable.min(2 * entries).min(self.reader.fitting);
            self.wanted = if self.quick_reads < QUICK_RUN { 1 } else { most };
        }
    }
}

/// Waits for any event. A confirmation or a gap also means that a notice may have been missed.
async fn hear(notices: &mut Option<Option<Subscriber>>) {
    let Some(Some(subscriber)) = notices else { return std::future::pending().await };
    let outcome = {
        let mut ready = pin!(subscriber.ready());
        // The driver reads the bus for the blocked read already, so this needs no thread to read it as well.
        poll_fn(|context| {
            wait::poll_for_loop(context.waker(), || true, |context| ready.as_mut().poll(context)).0
        })
        .await
    };
    while subscriber.buffered() > 0 {
        subscriber.advance();
    }
    if outcome.is_err() {
        *notices = None;
    }
}

impl Producer<Followed<Job>> for Intake {
    fn begin(&mut self) -> Work<'_> {
        Box::pin(async {
            let mut retries = Retries::at_start();
            while let Err(error) = self.start().await {
                retries.wait_out(error).await?;
            }
            Ok(())
        })
    }

    fn fill(&mut self) -> Work<'_> {
        Box::pin(async {
            let mut retries = Retries::later();
            while !self.has_item() {
                let outcome = match self.step().await {
                    Err(error) if is_group_gone(&error) => {
                        self.worker.change(|state| state.abandon_reads());
                        self.rejoin().await
                    }
                    outcome => outcome,
                };
                let Err(error) = outcome else {
                    retries = Retries::later();
                    continue;
                };
                // A reply that was lost may have had entries.
                self.worker.change(|state| {
                    state.last_outage = Some(Instant::now());
                    state.abandon_reads();
                });
                retries.wait_out(error).await?;
            }
            Ok(())
        })
    }

    fn has_item(&self) -> bool {
        !self.reader.ready.is_empty() || !self.worker.state.lock().ready.is_empty()
    }

    fn take(&mut self) -> Option<Followed<Job>> {
        match self.reader.ready.pop_front() {
            Some(gap) => Some(gap.map(Job::without_group)),
            None => self.worker.take().map(|attempt| Followed::Entry(Job::new(attempt, Some(self.worker())))),
        }
    }

    fn end(&mut self) -> Work<'_> {
        self.notices = None;
        if !self.has_keeper {
            self.worker.state.lock().has_left = true;
        }
        Box::pin(async { if self.has_keeper { keeper::close(&self.worker).await } else { Ok(()) } })
    }
}
