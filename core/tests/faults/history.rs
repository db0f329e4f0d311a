//! The one checker: holds the journals of all processes on a bus to the promises.
//!
//! Calls take time, so a message is *owed* to a subscription that was in force throughout its
//! publish, and merely *allowed* to reach one that may have been in force at some moment of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::journal::{EVERY_CHANNEL, Entry, Kind, UNKNOWN};

const NEVER: u64 = u64::MAX;
/// A killed subscriber may be counted for this long.
const LINGERING: u64 = 100_000_000;

/// Each process's entries, by its number.
pub type Journals = BTreeMap<u32, Vec<Entry>>;

#[derive(Debug, Default)]
pub struct Summary {
    pub published: usize,
    /// By process.
    pub received: HashMap<u32, usize>,
    pub gaps: HashMap<u32, Vec<u64>>,
}

#[derive(Debug)]
struct Publish {
    id: u64,
    channel: u32,
    began: u64,
    /// If it never returned, when its publisher was dead.
    ended: u64,
    count: Option<u64>,
    /// The bounds that the subscribers' journals put on `count`.
    least: u64,
    most: u64,
}

/// The four moments of a subscription.
#[derive(Clone, Copy)]
struct Window {
    topic: u32,
    asked: u64,
    granted: u64,
    leaving: u64,
    left: u64,
}

impl Window {
    fn allows(&self, publish: &Publish) -> bool {
        (self.topic == publish.channel || self.topic == EVERY_CHANNEL)
            && self.asked <= publish.ended
            && publish.began <= self.left
    }

    fn is_owed(&self, publish: &Publish) -> bool {
        let is_within = self.granted < publish.began && publish.ended < self.leaving;
        publish.count.is_some() && self.allows(publish) && is_within
    }
}

/// Every publish on the bus, in the order in which they began.
struct Publishes {
    all: Vec<Publish>,
    by_id: HashMap<u64, usize>,
    /// Those that a pause or a kill drew out.
    lengthy: Vec<usize>,
}

impl Publishes {
    const LENGTHY: u64 = 100_000_000;

    fn gather(journals: &Journals) -> Self {
        let mut all: Vec<Publish> = journals.values().flat_map(|entries| publishes_of(entries)).collect();
        all.sort_by_key(|publish| publish.began);
        let by_id = all.iter().enumerate().map(|(at, publish)| (publish.id, at)).collect();
        let lengthy = (0..all.len()).filter(|&at| all[at].ended - all[at].began >= Self::LENGTHY).collect();
        Self { all, by_id, lengthy }
    }

    /// All that overlap the window, and a few more.
    fn near(&self, window: &Window) -> Vec<usize> {
        let began_by = |time: u64| self.all.partition_point(|publish| publish.began <= time);
        let first = began_by(window.asked.saturating_sub(Self::LENGTHY));
        let is_under_way = |&at: &usize| self.all[at].ended >= window.asked;
        let earlier = self.lengthy.iter().copied().take_while(|&at| at < first).filter(is_under_way);
        earlier.chain(first..began_by(window.left)).collect()
    }
}

macro_rules! ensure {
    ($holds:expr, $($complaint:tt)+) => {
        if !$holds {
            return Err(format!($($complaint)+));
        }
    };
}

pub fn check(journals: &Journals) -> Result<Summary, String> {
    let mut publishes = Publishes::gather(journals);
    let mut summary = Summary { published: publishes.all.len(), ..Summary::default() };
    let mut successors = vec![Vec::new(); publishes.all.len()];
    for (&process, entries) in journals {
        let blame = |complaint| format!("process {process}: {complaint}");
        let stream = Stream::read(entries, &publishes).map_err(blame)?;
        stream.check_against(&windows_of(entries), &mut publishes).map_err(blame)?;
        for pair in stream.messages.windows(2) {
            successors[pair[0]].push(pair[1]);
        }
        summary.received.insert(process, stream.receipts.len());
        summary.gaps.insert(process, stream.gaps.iter().map(|&(_, lost)| lost).collect());
    }
    for publish in &publishes.all {
        let is_right = publish.count.is_none_or(|count| (publish.least..=publish.most).contains(&count));
        ensure!(is_right, "wrong count: {publish:x?}");
    }
    ensure!(is_acyclic(&successors), "no one order explains what the subscribers saw");
    Ok(summary)
}

fn publishes_of(entries: &[Entry]) -> Vec<Publish> {
    let mut publishes: Vec<Publish> = Vec::new();
    for &Entry { kind, topic: channel, number, time } in entries {
        match (kind, publishes.last_mut()) {
            (Kind::Publishing, _) => {
                let (id, began) = (number, time);
                publishes.push(Publish { id, channel, began, ended: NEVER, count: None, least: 0, most: 0 });
            }
            (Kind::Published, Some(last)) => (last.ended, last.count) = (time, Some(number)),
            (Kind::Dead, Some(last)) => last.ended = last.ended.min(time),
            _ => {}
        }
    }
    publishes
}

fn windows_of(entries: &[Entry]) -> Vec<Window> {
    let mut windows: Vec<Window> = Vec::new();
    for &Entry { kind, topic, time, .. } in entries {
        match (kind, windows.iter_mut().rfind(|window| window.topic == topic)) {
            (Kind::Subscribing, _) => {
                windows.push(Window { topic, asked: time, granted: NEVER, leaving: NEVER, left: NEVER });
            }
            (Kind::Subscribed, Some(last)) => last.granted = time,
            (Kind::Unsubscribing, Some(last)) => last.leaving = time,
            (Kind::Unsubscribed, Some(last)) => last.left = time,
            (Kind::Dying, _) => windows.iter_mut().for_each(|open| open.leaving = open.leaving.min(time)),
            (Kind::Dead, _) => {
                windows.iter_mut().for_each(|open| open.left = open.left.min(time + LINGERING))
            }
            _ => {}
        }
    }
    windows
}

/// What one subscriber read. Messages are indexes into all the publishes.
#[derive(Default)]
struct Stream {
    /// A message that came by two subscriptions is here once.
    messages: Vec<usize>,
    /// Each message with the topic that it came by.
    receipts: HashSet<(usize, u32)>,
    /// How many messages came before each gap, and its size.
    gaps: Vec<(usize, u64)>,
    /// For each message, the latest start among those up to it, and the earliest end from it on.
    latest_start: Vec<u64>,
    earliest_end: Vec<u64>,
    /// Whatever was published before this has been read.
    drained: u64,
}

impl Stream {
    fn read(entries: &[Entry], Publishes { all: publishes, by_id, .. }: &Publishes) -> Result<Self, String> {
        let (mut stream, mut draining) = (Self::default(), 0);
        for &Entry { kind, topic, number, time } in entries {
            match kind {
                Kind::Torn => return Err("a torn message".into()),
                Kind::Gap => stream.gaps.push((stream.messages.len(), number)),
                Kind::Draining => draining = time,
                Kind::Drained => stream.drained = draining,
                Kind::Received => {
                    let at = *by_id.get(&number).ok_or_else(|| format!("no one published {number:x}"))?;
                    stream.receive(at, topic, &publishes[at])?;
                }
                _ => {}
            }
        }
        stream.earliest_end = stream.messages.iter().map(|&at| publishes[at].ended).collect();
        for at in (1..stream.messages.len()).rev() {
            stream.earliest_end[at - 1] = stream.earliest_end[at - 1].min(stream.earliest_end[at]);
        }
        Ok(stream)
    }

    fn receive(&mut self, at: usize, topic: u32, publish: &Publish) -> Result<(), String> {
        ensure!(self.receipts.insert((at, topic)), "a repeat of {publish:x?}");
        if self.messages.last() != Some(&at) {
            let latest_start = self.latest_start.last().map_or(0, |&latest| latest).max(publish.began);
            ensure!(publish.ended >= latest_start, "a later message overtook {publish:x?}");
            self.messages.push(at);
            self.latest_start.push(latest_start);
        }
        Ok(())
    }

    /// Whether a gap stands where the message would have, or the reader never got that far.
    fn excuses(&self, publish: &Publish) -> bool {
        let after = self.earliest_end.partition_point(|&ended| ended < publish.began);
        let before = self.latest_start.partition_point(|&began| began <= publish.ended);
        let next_gap = self.gaps.get(self.gaps.partition_point(|&(place, _)| place < after));
        next_gap.is_some_and(|&(place, _)| place <= before)
            || (before == self.messages.len() && publish.ended >= self.drained)
    }

    fn check_against(&self, windows: &[Window], publishes: &mut Publishes) -> Result<(), String> {
        let (mut accounted, mut surely_lost, mut maybe_lost) = (HashSet::new(), 0, 0);
        for window in windows {
            for at in publishes.near(window) {
                let publish = &mut publishes.all[at];
                if !window.allows(publish) || !accounted.insert((at, window.topic)) {
                    continue;
                }
                let is_owed = window.is_owed(publish);
                if self.receipts.contains(&(at, window.topic)) {
                    publish.least += 1;
                    publish.most += 1;
                } else if self.excuses(publish) {
                    publish.least += u64::from(is_owed);
                    publish.most += 1;
                    surely_lost += u64::from(is_owed && publish.ended < self.drained);
                    maybe_lost += 1;
                } else {
                    ensure!(!is_owed, "silently lost, on topic {}: {publish:x?}", window.topic);
                }
            }
        }
        if let Some(&(at, topic)) = self.receipts.difference(&accounted).next() {
            return Err(format!("not subscribed to topic {topic} for {:x?}", publishes.all[at]));
        }
        if self.gaps.iter().all(|&(_, lost)| lost != UNKNOWN) {
            let reported: u64 = self.gaps.iter().map(|&(_, lost)| lost).sum();
            let is_exact = (surely_lost..=maybe_lost).contains(&reported);
            ensure!(is_exact, "gaps add up to {reported}, of {surely_lost} to {maybe_lost} lost");
        }
        Ok(())
    }
}

fn is_acyclic(successors: &[Vec<usize>]) -> bool {
    let mut predecessors = vec![0; successors.len()];
    successors.iter().flatten().for_each(|&next| predecessors[next] += 1);
    let mut ready: Vec<usize> = (0..successors.len()).filter(|&at| predecessors[at] == 0).collect();
    let mut ordered = 0;
    while let Some(at) = ready.pop() {
        ordered += 1;
        for &next in &successors[at] {
            predecessors[next] -= 1;
            if predecessors[next] == 0 {
                ready.push(next);
            }
        }
    }
    ordered == successors.len()
}
