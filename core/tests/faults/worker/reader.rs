//! A worker's subscriber, which notes all that it reads in the journal.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Condvar, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use nearcast::{Event, Subscriber, bindings::Payload};

use crate::journal::{self, EVERY_CHANNEL, Journal, Kind, UNKNOWN};

/// What a reader may spend on each message of up to 4 KiB, and still be promised all of them.
const PROMISED_PACE: Duration = Duration::from_micros(100);
const NAP: Duration = Duration::from_millis(1);

pub struct Reader {
    inbox: Mutex<Inbox>,
    has_read: Condvar,
    worst_lag_us: AtomicU64,
}

pub struct Inbox {
    pub subscriber: Subscriber,
    pub journal: Arc<Journal>,
    /// The last id from each publisher.
    latest: HashMap<u64, u64>,
    gaps: u32,
    /// The newest payloads that lay in shared memory, with their ids.
    views: VecDeque<(u64, Payload)>,
    most_views: usize,
}

fn assert_is_unchanged((id, view): &(u64, Payload)) {
    assert_eq!(journal::verify((**view).as_ref()), Some(*id), "a view has changed");
}

impl Inbox {
    /// Returns the size of the event's payload, or `None` if there is no event.
    fn read_one(&mut self) -> Option<usize> {
        let (event, shared) = self.subscriber.receive_shared(None).unwrap()?;
        match event {
            Event::Message(message) => {
                let channel = u32::from(message.channel.last().unwrap() - b'0');
                let topic = if message.pattern.is_some() { EVERY_CHANNEL } else { channel };
                match journal::verify(message.data) {
                    Some(id) => {
                        self.journal.note(Kind::Received, topic, id);
                        self.latest.insert(id >> 32, id);
                        self.views.extend(shared.map(|payload| (id, payload.clone())));
                    }
                    None => self.journal.note(Kind::Torn, topic, 0),
                }
                let bytes = message.data.len();
                self.keep_views(self.most_views);
                return Some(bytes);
            }
            Event::Gap { lost } => {
                self.journal.note(Kind::Gap, 0, lost.unwrap_or(UNKNOWN));
                self.gaps += 1;
            }
            _ => {}
        }
        Some(0)
    }

    /// Checks each view again as it lets go of it.
    pub fn keep_views(&mut self, most: usize) {
        self.most_views = most;
        self.views.drain(..self.views.len().saturating_sub(most)).for_each(|view| assert_is_unchanged(&view));
    }

    /// Returns how many there are.
    pub fn check_views(&self) -> usize {
        self.views.iter().for_each(assert_is_unchanged);
        self.views.len()
    }

    /// Reads all that there is: each message's serial number, and a zero for each gap.
    pub fn read_serials(&mut self) -> String {
        let mut serials = String::new();
        while let Some(event) = self.subscriber.try_receive().unwrap() {
            match event {
                Event::Message(message) => {
                    serials += &format!("{} ", journal::verify(message.data).unwrap() as u32);
                }
                Event::Gap { .. } => serials += "0 ",
                _ => {}
            }
        }
        serials
    }

    pub fn drain(&mut self) {
        self.journal.note(Kind::Draining, 0, 0);
        while self.read_one().is_some() {}
        self.journal.note(Kind::Drained, 0, 0);
    }
}

impl Reader {
    pub fn new(subscriber: Subscriber, journal: Arc<Journal>) -> Arc<Self> {
        let inbox = Mutex::new(Inbox {
            subscriber,
            journal,
            latest: HashMap::new(),
            gaps: 0,
            views: VecDeque::new(),
            most_views: 0,
        });
        Arc::new(Self { inbox, has_read: Condvar::new(), worst_lag_us: AtomicU64::new(0) })
    }

    pub fn lock(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap()
    }

    pub fn drain(&self) {
        self.lock().drain();
    }

    /// Reads on another thread, which sleeps with no timeout: only the bell can wake it.
    pub fn listen(self: Arc<Self>) {
        thread::spawn(move || {
            loop {
                let mut inbox = self.lock();
                while inbox.read_one().is_some() {}
                let idle = inbox.subscriber.idle();
                drop(inbox);
                self.has_read.notify_all();
                idle.wait(None).unwrap();
            }
        });
    }

    /// Reads at most `rate` messages a second, and measures how far the machine makes it fall behind the
    /// promised pace. The time inside a read is left out, since a stall there may be the library's fault.
    pub fn listen_at(self: Arc<Self>, rate: u32) {
        self.clone().watch_the_clock();
        thread::spawn(move || {
            let (mut lag, mut last, mut due) = (Duration::ZERO, Instant::now(), Instant::now());
            loop {
                lag += last.elapsed();
                self.note_lag(lag);
                let bytes = self.lock().read_one();
                let now = Instant::now();
                last = now;
                let Some(bytes) = bytes else {
                    self.has_read.notify_all();
                    lag = Duration::ZERO;
                    thread::sleep(NAP);
                    continue;
                };
                lag = lag.saturating_sub(PROMISED_PACE * bytes.div_ceil(4096) as u32);
                due = due.max(now - 2 * NAP) + Duration::from_secs(1) / rate;
                if due > now + NAP {
                    thread::sleep(due - now);
                }
            }
        });
    }

    /// Measures how long the machine keeps the worker's threads from running, on one that never calls the library.
    pub fn watch_the_clock(self: Arc<Self>) {
        thread::spawn(move || {
            let mut last = Instant::now();
            loop {
                thread::sleep(5 * NAP);
                self.note_lag(std::mem::replace(&mut last, Instant::now()).elapsed());
            }
        });
    }

    /// Has the listening thread's next read last this long.
    pub fn hold_up_reads(&self, time: Duration) {
        let _inbox = self.lock();
        thread::sleep(time);
    }

    fn note_lag(&self, lag: Duration) {
        self.worst_lag_us.fetch_max(lag.as_micros() as u64, SeqCst);
    }

    pub fn lag(&self) -> Duration {
        Duration::from_micros(self.worst_lag_us.load(SeqCst))
    }

    /// Waits for the listening thread, and does nothing that would help it.
    pub fn await_message(&self, id: u64) {
        drop(self.has_read.wait_while(self.lock(), |inbox| inbox.latest.get(&(id >> 32)) < Some(&id)));
    }

    pub fn await_gap(&self) {
        drop(self.has_read.wait_while(self.lock(), |inbox| inbox.gaps == 0));
    }
}
