//! A worker's client, which notes each call in the journal before and after.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use nearcast::{Client, Options, Publication, Reply, Result, Step, SubscriberHandle};

use super::reader::Reader;
use crate::journal::{self, CHANNELS, EVERY_CHANNEL, Journal, Kind, PATTERN, channel_name};

pub struct Member {
    pub options: Options,
    folder: PathBuf,
    number: u32,
    journal: Arc<Journal>,
    publisher: Option<Arc<Publisher>>,
    subscriber: Option<(SubscriberHandle, Arc<Reader>)>,
    topics: BTreeSet<u32>,
    stream: Option<JoinHandle<()>>,
}

struct Publisher {
    client: Client,
    number: u32,
    journal: Arc<Journal>,
    serial: AtomicU32,
    is_streaming: AtomicBool,
    uses_loans: AtomicBool,
}

impl Publisher {
    fn new(client: Client, number: u32, journal: Arc<Journal>) -> Self {
        Self {
            client,
            number,
            journal,
            serial: AtomicU32::new(0),
            is_streaming: AtomicBool::new(false),
            uses_loans: AtomicBool::new(false),
        }
    }

    /// Adds to `waited` the pauses that the bus asks for. Unlike the time taken, load does not inflate them.
    fn publish(&self, channel: u32, bytes: usize, waited: &mut Duration) -> Result<u64> {
        let id = journal::message_id(self.number, self.serial.fetch_add(1, SeqCst) + 1);
        let (name, payload) = (channel_name(channel), journal::payload(id, bytes));
        let mut loan = self.uses_loans.load(SeqCst).then(|| self.client.loan(payload.len())).transpose()?;
        loan.iter_mut().for_each(|loan| loan.copy_from_slice(&payload));
        let mut publication = match &loan {
            Some(loan) => Publication::loaned(name.as_bytes(), loan, false),
            None => Publication::new(name.as_bytes(), &payload, false),
        };
        self.journal.note(Kind::Publishing, channel, id);
        loop {
            match self.client.try_publish(&mut publication)? {
                Step::Done(count) => {
                    self.journal.note(Kind::Published, channel, count);
                    return Ok(count);
                }
                Step::Wait(pause) => {
                    *waited += pause;
                    thread::sleep(pause);
                }
                Step::Later(_) => unreachable!("there is no server"),
            }
        }
    }

    fn publish_at_random(&self, random: &mut fastrand::Rng) {
        let bytes = match random.u32(..20) {
            0..2 => random.usize(64 << 10..400 << 10),
            2..8 => random.usize(..64 << 10),
            _ => random.usize(..200),
        };
        self.uses_loans.store(random.bool(), SeqCst);
        self.publish(random.u32(..CHANNELS), bytes, &mut Duration::default()).unwrap();
    }
}

impl Member {
    pub fn new(folder: PathBuf, number: u32) -> Self {
        Self {
            options: Options::default(),
            journal: Arc::new(Journal::open(&folder, number)),
            folder,
            number,
            publisher: None,
            subscriber: None,
            topics: BTreeSet::new(),
            stream: None,
        }
    }

    pub fn join(&mut self) -> Result<()> {
        self.publisher().map(drop)
    }

    fn publisher(&mut self) -> Result<Arc<Publisher>> {
        if self.publisher.is_none() {
            let client = Client::connect_with("", self.options.clone())?;
            self.publisher = Some(Arc::new(Publisher::new(client, self.number, self.journal.clone())));
        }
        Ok(self.publisher.clone().unwrap())
    }

    fn subscriber(&mut self) -> Result<(SubscriberHandle, Arc<Reader>)> {
        if self.subscriber.is_none() {
            let subscriber = self.publisher()?.client.subscriber()?;
            self.subscriber = Some((subscriber.handle(), Reader::new(subscriber, self.journal.clone())));
        }
        Ok(self.subscriber.clone().unwrap())
    }

    pub fn reader(&mut self) -> Arc<Reader> {
        self.subscriber().unwrap().1
    }

    /// Returns the last count, and the time for which the bus asked it to wait.
    pub fn publish(&mut self, channel: u32, messages: u32, bytes: usize) -> Result<(u64, Duration)> {
        let (publisher, mut waited) = (self.publisher()?, Duration::ZERO);
        let count = (0..messages).try_fold(0, |_, _| publisher.publish(channel, bytes, &mut waited))?;
        Ok((count, waited))
    }

    /// Each round is one message of `own` bytes on channel 1, and two of `other` on channel 0.
    /// Returns the time for which the bus asked it to wait.
    pub fn interleave(&mut self, rounds: u32, own: usize, other: usize) -> Result<Duration> {
        let (publisher, mut waited) = (self.publisher()?, Duration::ZERO);
        for (channel, bytes) in (0..rounds).flat_map(|_| [(1, own), (0, other), (0, other)]) {
            // Only waits for channel 1 count: channel 0 has a reader of its own to wait for.
            let mut uncounted = Duration::ZERO;
            publisher.publish(channel, bytes, if channel == 1 { &mut waited } else { &mut uncounted })?;
        }
        Ok(waited)
    }

    pub fn use_loans(&mut self) -> Result<()> {
        self.publisher().map(|publisher| publisher.uses_loans.store(true, SeqCst))
    }

    pub fn hold_loan(&mut self, bytes: usize) -> Result<()> {
        self.publisher()?.client.loan(bytes).map(std::mem::forget)
    }

    pub fn wait_for(&mut self, channel: u32, subscribers: u64, timeout: Option<Duration>) -> Result<u64> {
        self.publisher()?.client.wait_for_subscribers(channel_name(channel), subscribers, timeout)
    }

    /// To channels of its own, to which no one publishes.
    pub fn subscribe_to_many(&mut self, channels: u32) -> Result<()> {
        let number = self.number;
        self.subscriber()?.0.subscribe((0..channels).map(|channel| format!("worker:{number}:{channel}")))
    }

    pub fn execute<'a>(&mut self, command: impl Iterator<Item = &'a str>) -> Result<Reply> {
        self.publisher()?.client.execute(command)
    }

    pub fn numsub(&mut self, channel: u32) -> Result<u64> {
        self.publisher()?.client.numsub(channel_name(channel))
    }

    /// Does nothing if the topic is already as asked.
    pub fn change(&mut self, topic: u32, subscribing: bool) -> Result<()> {
        if self.topics.contains(&topic) == subscribing {
            return Ok(());
        }
        let (subscriber, _) = self.subscriber()?;
        self.journal.note(if subscribing { Kind::Subscribing } else { Kind::Unsubscribing }, topic, 0);
        match (subscribing, topic) {
            (true, EVERY_CHANNEL) => subscriber.psubscribe([PATTERN])?,
            (true, _) => subscriber.subscribe([channel_name(topic)])?,
            (false, EVERY_CHANNEL) => subscriber.punsubscribe([PATTERN])?,
            (false, _) => subscriber.unsubscribe([channel_name(topic)])?,
        }
        self.journal.note(if subscribing { Kind::Subscribed } else { Kind::Unsubscribed }, topic, 0);
        _ = if subscribing { self.topics.insert(topic) } else { self.topics.remove(&topic) };
        Ok(())
    }

    /// Leaves enough dead entries for the file to be rewritten.
    pub fn bloat_subscription_file(&mut self) -> Result<()> {
        let (subscriber, name) = (self.subscriber()?.0, vec![b'x'; 20 << 10]);
        subscriber.subscribe([&name])?;
        subscriber.unsubscribe([&name])
    }

    /// Publishes bursts at random from another thread, until hushed.
    pub fn stream(&mut self, seed: u64) {
        let (publisher, mut random) = (self.publisher().unwrap(), fastrand::Rng::with_seed(seed));
        publisher.is_streaming.store(true, SeqCst);
        self.stream = Some(thread::spawn(move || {
            while publisher.is_streaming.load(SeqCst) {
                (0..random.u32(..16)).for_each(|_| publisher.publish_at_random(&mut random));
                thread::sleep(Duration::from_millis(random.u64(..100)));
            }
        }));
    }

    pub fn hush(&mut self) {
        self.publisher().unwrap().is_streaming.store(false, SeqCst);
        self.stream.take().unwrap().join().unwrap();
    }

    /// Forks a child that publishes and reads with what it inherited, as process `number`, and exits.
    #[cfg(target_os = "linux")]
    pub fn fork(&mut self, number: u32) {
        use super::system;
        let (client, reader) = (self.publisher().unwrap().client.clone(), self.reader());
        let mut inbox = reader.lock();
        let child = system::fork(|| {
            let journal = Arc::new(Journal::open(&self.folder, number));
            let note_all = |kind| self.topics.iter().for_each(|&topic| journal.note(kind, topic, 0));
            inbox.journal = journal.clone();
            note_all(Kind::Subscribing);
            inbox.drain();
            note_all(Kind::Subscribed);
            let publisher = Publisher::new(client, number, journal.clone());
            let mut random = fastrand::Rng::with_seed(number.into());
            (0..4).for_each(|_| publisher.publish_at_random(&mut random));
            inbox.drain();
            note_all(Kind::Unsubscribing);
            inbox.check_views();
            inbox.subscriber.close();
            note_all(Kind::Unsubscribed);
        });
        drop(inbox);
        system::expect_success(child);
    }
}
