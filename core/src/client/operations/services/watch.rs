//! `watch_channels`: the counts of the channels that match a pattern, and each change of one.
//!
//! Nothing announces a death, so the bus is asked at intervals. An embedded bus is asked only whether any
//! subscription has changed. A process's watchers of one pattern take turns to ask, and share the answer.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;

use crate::{
    AsyncClient, Client, Result,
    client::{
        drivers::{Producer, Work},
        entry,
        operations::follow::may_pass,
    },
    sys::{Lock, PerProcess},
    wait::{self, Notifier},
};

const EMBEDDED_INTERVAL: Duration = Duration::from_millis(100);
const SERVER_INTERVAL: Duration = Duration::from_millis(250);

/// A channel, and how many subscribe to it now.
pub type ChannelCount = (Vec<u8>, u64);

/// Only the channels that have a subscriber.
type Counts = Arc<BTreeMap<Vec<u8>, u64>>;

/// What the watchers of one pattern on one bus share.
struct Survey {
    pattern: Vec<u8>,
    latest: Lock<Latest>,
    changed: Arc<Notifier>,
}

struct Latest {
    counts: Counts,
    /// The bus's version of its subscriptions, read before they were counted.
    version: Option<u64>,
    began: Instant,
    next_turn: Instant,
}

impl Survey {
    fn shared(client: &Client, pattern: &[u8]) -> Result<Arc<Self>> {
        type Surveys = HashMap<(usize, Vec<u8>), Weak<Survey>>;
        static SURVEYS: PerProcess<Lock<Surveys>> = PerProcess::new();

        // A survey's watchers keep its bus, so no other bus has that address.
        let key = (Arc::as_ptr(client.bus()?).addr(), pattern.to_vec());
        let mut surveys = SURVEYS.get_or_default().lock();
        // Only before the map would grow, so that adding stays cheap.
        if surveys.len() == surveys.capacity() {
            surveys.retain(|_, survey| survey.strong_count() > 0);
            let live = surveys.len();
            surveys.reserve(live);
        }
        let (place, now) = (surveys.entry(key).or_default(), Instant::now());
        let survey = place.upgrade().unwrap_or_else(|| {
            let latest = Latest { counts: Counts::default(), version: None, began: now, next_turn: now };
            Arc::new(Self { pattern: pattern.to_vec(), latest: Lock::new(latest), changed: Notifier::new() })
        });
        *place = Arc::downgrade(&survey);
        Ok(survey)
    }

    /// How long until the next turn, or `None` if it is the asker's now.
    fn claim_turn(&self, interval: Duration) -> Option<Duration> {
        let (mut latest, now) = (self.latest.lock(), Instant::now());
        let pause = (now < latest.next_turn).then(|| latest.next_turn - now);
        pause.or_else(|| {
            latest.next_turn = now + interval;
            None
        })
    }

    async fn count(&self, client: &AsyncClient) -> Result<()> {
        let (began, version) = (Instant::now(), client.0.bus()?.subscriptions_version()?);
        if version.is_some() && version == self.latest.lock().version {
            return Ok(());
        }
        let mut counts = BTreeMap::new();
        let channels = client.channels(Some(&self.pattern)).await?;
        if !channels.is_empty() {
            let command = [vec![b"PUBSUB".to_vec(), b"NUMSUB".to_vec()], channels.clone()].concat();
            let reply = entry::items(client.run(command.into()).await?)?;
            let numbers = reply.as_chunks().0.iter().map(|[_, count]| count.last_count());
            counts.extend(channels.into_iter().zip(numbers).filter(|(_, count)| *count > 0));
        }
        let mut latest = self.latest.lock();
        // Another watcher may have begun later and finished first.
        if began >= latest.began {
            (latest.version, latest.began) = (version, began);
            if *latest.counts != counts {
                latest.counts = Arc::new(counts);
                drop(latest);
                self.changed.notify();
            }
        }
        Ok(())
    }
}

pub(super) struct ChannelChanges {
    /// It is dropped before the client, which keeps the bus that it is known by.
    survey: Arc<Survey>,
    client: AsyncClient,
    /// The counts once the queue has been taken.
    told: Counts,
    queue: VecDeque<ChannelCount>,
}

impl ChannelChanges {
    pub fn new(client: &Client, pattern: &[u8]) -> Result<Self> {
        let survey = Survey::shared(client, pattern)?;
        Ok(Self { survey, client: client.clone().into(), told: Counts::default(), queue: VecDeque::new() })
    }

    fn queue_changes(&mut self) {
        let counts = self.survey.latest.lock().counts.clone();
        if !Arc::ptr_eq(&counts, &self.told) {
            let left = self.told.keys().filter(|name| !counts.contains_key(*name)).map(|name| (name, &0));
            let changed = counts.iter().filter(|(name, count)| self.told.get(*name) != Some(count));
            self.queue.extend(left.chain(changed).map(|(name, &count)| (name.clone(), count)));
            self.told = counts;
        }
    }

    async fn wait_for_change(&mut self) -> Result<()> {
        let interval = if self.client.is_embedded() { EMBEDDED_INTERVAL } else { SERVER_INTERVAL };
        loop {
            let pause = self.survey.claim_turn(interval);
            if pause.is_none() {
                // While a server is down, the last counts stand.
                self.survey
                    .count(&self.client)
                    .await
                    .or_else(|error| may_pass(&error).then_some(()).ok_or(error))?;
            }
            let changed = self.survey.changed.listen();
            self.queue_changes();
            if !self.queue.is_empty() {
                return Ok(());
            }
            // A count that took longer than the interval is followed by a pause too.
            wait::unless(changed, wait::sleep(pause.unwrap_or(interval))).await.transpose()?;
        }
    }
}

impl Producer<Result<ChannelCount>> for ChannelChanges {
    fn begin(&mut self) -> Work<'_> {
        Box::pin(async { self.survey.count(&self.client).await.map(|()| self.queue_changes()) })
    }

    fn fill(&mut self) -> Work<'_> {
        Box::pin(self.wait_for_change())
    }

    fn has_item(&self) -> bool {
        !self.queue.is_empty()
    }

    fn take(&mut self) -> Option<Result<ChannelCount>> {
        self.queue.pop_front().map(Ok)
    }

    fn end(&mut self) -> Work<'_> {
        Box::pin(async { Ok(()) })
    }
}
