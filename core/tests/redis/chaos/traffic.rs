//! Numbered messages on one channel, and the check of what became of them.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use nearcast::{Event, Scope, SubscriberHandle};

use crate::{connect, fixture::*, servers::eventually};

pub struct Traffic {
    pub scope: Scope,
    pub channel: &'static str,
    state: Arc<Mutex<State>>,
    subscriber: SubscriberHandle,
    threads: [JoinHandle<()>; 2],
}

#[derive(Default)]
struct State {
    history: History,
    longest_silence: Duration,
    /// How many had been published when the last fault was over.
    before_fault: usize,
    is_stopped: bool,
}

#[derive(Default)]
pub struct History {
    /// Each message's count, or `None` if its publish failed.
    published: Vec<Option<u64>>,
    /// `None` is a gap report.
    heard: Vec<Option<usize>>,
    unanswered_in_a_freeze: Vec<usize>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    heard: usize,
    lost: usize,
    gaps: usize,
    failed: usize,
    late_from_a_thawed_node: usize,
    again_from_a_thawed_node: usize,
}

impl Traffic {
    /// The two ends have connections and a topology of their own, as two processes would.
    pub fn start(address: &str, scope: Scope, channel: &'static str) -> Self {
        let [publisher, reader] =
            ["out", "in"].map(|end| connect(&format!("{address}&client_name={channel}-{end}")));
        let (subscriber, state) = (listen(&reader, scope, &[channel]), Arc::<Mutex<State>>::default());
        let (handle, publishing, reading) = (subscriber.handle(), state.clone(), state.clone());
        let publish = move || {
            for number in (0..).take_while(|_| !publishing.lock().unwrap().is_stopped) {
                let data = numbered(number, 8);
                let count = if scope == Scope::Shard {
                    publisher.spublish(channel, data)
                } else {
                    publisher.publish(channel, data)
                };
                publishing.lock().unwrap().history.published.push(count.ok());
                thread::sleep(Duration::from_millis(5));
            }
        };
        let read = move || {
            let mut last = Instant::now();
            for event in subscriber {
                let (event, mut state) = (event.unwrap(), reading.lock().unwrap());
                let number = (!matches!(event, Event::Gap { .. })).then(|| number_of(event) as usize);
                if number.is_some() {
                    state.longest_silence =
                        state.longest_silence.max(std::mem::replace(&mut last, Instant::now()).elapsed());
                }
                state.history.heard.push(number);
            }
        };
        Self {
            scope,
            channel,
            state,
            subscriber: handle,
            threads: [thread::spawn(publish), thread::spawn(read)],
        }
    }

    /// A count of one shows that the publisher is on the subscriber's node.
    pub fn wait_until_counted_and_heard(&self) {
        let from = self.state.lock().unwrap().history.published.len() + 1;
        eventually("a new message has been counted and heard", || {
            let History { published, heard, .. } = &self.state.lock().unwrap().history;
            heard
                .iter()
                .rev()
                .take(10)
                .flatten()
                .any(|&number| number >= from && published.get(number) == Some(&Some(1)))
        });
    }

    /// Returns the longest silence since the fault before.
    pub fn end_fault(&self, has_frozen_a_cluster_node: bool) -> Duration {
        let State { history, longest_silence, before_fault, .. } = &mut *self.state.lock().unwrap();
        let mut since = std::mem::replace(before_fault, history.published.len())..history.published.len();
        let first_failure = since.find(|&number| history.published[number].is_none());
        history.unanswered_in_a_freeze.extend(first_failure.filter(|_| has_frozen_a_cluster_node));
        std::mem::take(longest_silence)
    }

    pub fn stop(self) -> History {
        self.state.lock().unwrap().is_stopped = true;
        self.subscriber.close();
        self.threads.into_iter().for_each(|thread| thread.join().unwrap());
        std::mem::take(&mut self.state.lock().unwrap().history)
    }
}

impl History {
    /// A frozen node of a cluster keeps the publish that it has not answered, and may not have passed on the
    /// one before. It sends both to the other nodes when it thaws, and no client can tell them from new ones.
    fn was_in_a_frozen_node(&self, number: usize) -> bool {
        self.unanswered_in_a_freeze.contains(&number) || self.unanswered_in_a_freeze.contains(&(number + 1))
    }

    pub fn check(&self) -> Result<Summary, String> {
        let has_failed = |number: usize| self.published[number].is_none();
        let failed = (0..self.published.len()).filter(|&number| has_failed(number)).count();
        let mut summary = Summary { failed, ..Summary::default() };
        let (mut seen, mut strays, mut expected, mut is_after_gap) =
            (BTreeSet::new(), BTreeSet::new(), 0, false);
        for &heard in &self.heard {
            let Some(number) = heard else {
                (summary.gaps, is_after_gap) = (summary.gaps + 1, true);
                continue;
            };
            let is_new = seen.insert(number);
            if number < expected {
                match (self.was_in_a_frozen_node(number) && strays.insert(number), is_new) {
                    (true, true) => summary.late_from_a_thawed_node += 1,
                    (true, false) => summary.again_from_a_thawed_node += 1,
                    (false, true) => return Err(format!("{number} came after {}", expected - 1)),
                    (false, false) => return Err(format!("{number} came again after {}", expected - 1)),
                }
                continue;
            }
            let lost = (expected..number).filter(|&number| !has_failed(number)).count();
            if lost > 0 && !is_after_gap {
                return Err(format!("{lost} before {number} are missing, with no gap"));
            }
            (summary.heard, summary.lost) = (summary.heard + 1, summary.lost + lost);
            (expected, is_after_gap) = (number + 1, false);
        }
        Ok(summary)
    }
}

#[test]
fn the_check_finds_each_fault() {
    let check = |heard: &[i32], unanswered_in_a_freeze: &[usize]| {
        let heard = heard.iter().map(|&number| number.try_into().ok()).collect();
        let published = vec![Some(1), Some(1), None, Some(1)];
        History { published, heard, unanswered_in_a_freeze: unanswered_in_a_freeze.into() }.check()
    };
    assert_eq!(check(&[0, 1, 1], &[]), Err("1 came again after 1".into()));
    assert_eq!(check(&[0, -1, 3, 1], &[]), Err("1 came after 3".into()));
    assert_eq!(check(&[0, 1, 3, 2], &[]), Err("2 came after 3".into()));
    assert_eq!(check(&[-1, 0, 3], &[]), Err("1 before 3 are missing, with no gap".into()));
    assert_eq!(check(&[0, 1, 3, 0], &[2]), Err("0 came again after 3".into()));
    assert_eq!(check(&[0, 1, 3, 2, 2], &[2]), Err("2 came again after 3".into()));
    let strays = Summary {
        heard: 3,
        failed: 1,
        late_from_a_thawed_node: 1,
        again_from_a_thawed_node: 1,
        ..Summary::default()
    };
    assert_eq!(check(&[0, 1, 3, 1, 2], &[2]), Ok(strays));
}
