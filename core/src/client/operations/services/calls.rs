//! A caller's requests that are under way, and the one mailbox that all their answers come to.
//!
//! One waiting call is the *reader*. It sleeps on the mailbox, so a lone caller gets its reply with no
//! hop, and it wakes the calls whose answers it finds. When it leaves, the oldest of the rest takes over.

use std::{
    collections::BTreeMap,
    task::Waker,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};

use super::{
    roster::{Name, Roster},
    wire::{self, Verdict},
};
use crate::{Error, ErrorKind, Event, Result, Subscriber};

/// How often the responders of requests that are this old are checked for life.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A request that was given up still counts against its responder, which keeps others from one that is stuck.
const LONGEST_ABANDONED: Duration = Duration::from_secs(30);
const MOST_ABANDONED: usize = 1024;

/// `None` asks for another responder to be tried.
pub(super) type Outcome = Result<Option<Vec<u8>>>;

struct Sent {
    service: Name,
    responder: Name,
    at: Instant,
}

struct Call {
    sent: Sent,
    outcome: Option<Outcome>,
    waker: Option<Waker>,
}

pub(super) struct Calls {
    pub subscriber: Subscriber,
    rosters: HashMap<Name, Roster>,
    /// By number, and so by age.
    waiting: BTreeMap<u64, Call>,
    abandoned: BTreeMap<u64, Sent>,
    last_number: u64,
    pub reader: Option<u64>,
    pub next_check: Instant,
    /// Why answers may have been lost. No call starts after that.
    pub failure: Option<Error>,
    /// Messages that name no request.
    pub malformed: u64,
    /// To be woken once the lock is released.
    pub due: Vec<Waker>,
}

impl Calls {
    pub fn new(subscriber: Subscriber) -> Self {
        Self {
            subscriber,
            rosters: HashMap::default(),
            waiting: BTreeMap::new(),
            abandoned: BTreeMap::new(),
            last_number: 0,
            reader: None,
            next_check: Instant::now(),
            failure: None,
            malformed: 0,
            due: Vec::new(),
        }
    }

    pub fn roster(&mut self, service: &Name) -> &mut Roster {
        // Only before the map would grow, so that a new name stays cheap.
        if self.rosters.len() == self.rosters.capacity() && !self.rosters.contains_key(service) {
            let now = Instant::now();
            self.rosters.retain(|_, roster| roster.is_worth_keeping(now));
            self.rosters.reserve(self.rosters.len());
        }
        self.rosters.entry(service.clone()).or_default()
    }

    /// Gives the call's number, which is never used again.
    pub fn begin(&mut self, service: Name, responder: Name, now: Instant) -> u64 {
        while let Some((&number, sent)) = self.abandoned.first_key_value()
            && (self.abandoned.len() > MOST_ABANDONED || now >= sent.at + LONGEST_ABANDONED)
        {
            self.settle(number, Ok(None));
        }
        self.last_number += 1;
        let call = Call { sent: Sent { service, responder, at: now }, outcome: None, waker: None };
        self.waiting.insert(self.last_number, call);
        self.last_number
    }

    /// Takes the call's outcome. If there is none yet, `waker` is woken when there is.
    pub fn outcome(&mut self, number: u64, waker: Option<&Waker>) -> Option<Outcome> {
        let call = self.waiting.get_mut(&number)?;
        call.waker = waker.cloned();
        let outcome = call.outcome.take()?;
        self.waiting.remove(&number);
        self.stop_reading(number);
        Some(outcome)
    }

    pub fn abandon(&mut self, number: u64) {
        if let Some(Call { sent, outcome: None, .. }) = self.waiting.remove(&number) {
            self.abandoned.insert(number, sent);
        }
        self.stop_reading(number);
    }

    /// Sees to it that some other call reads. One that has its outcome has been woken, and will do this in turn.
    pub fn stop_reading(&mut self, number: u64) {
        self.reader.take_if(|reader| *reader == number);
        if self.reader.is_none() {
            let next = self.waiting.values().find(|call| call.outcome.is_some() || call.waker.is_some());
            self.due.extend(next.and_then(|call| call.waker.clone()));
        }
    }

    /// Only a call's first outcome counts, so an answer that comes late or twice does nothing.
    pub fn settle(&mut self, number: u64, outcome: Outcome) {
        let abandoned = self.abandoned.remove(&number);
        let sent = match self.waiting.get_mut(&number).filter(|call| call.outcome.is_none()) {
            Some(call) => {
                call.outcome = Some(outcome);
                self.due.extend(call.waker.take());
                Some(&call.sent)
            }
            None => abandoned.as_ref(),
        };
        if let Some(sent) = sent
            && let Some(roster) = self.rosters.get_mut(&sent.service)
        {
            roster.note_answer(&sent.responder);
        }
    }

    /// Hands out all that is in the mailbox.
    pub fn read(&mut self) {
        let mut failure = None;
        while self.subscriber.is_ready_at_once().map_err(|error| failure = Some(error)) == Ok(true) {
            match self.subscriber.advance() {
                Event::Message(message) if message.channel == wire::ANNOUNCEMENTS => {
                    self.rosters.get_mut(message.data).map(Roster::mark_stale);
                }
                Event::Message(message) => match wire::open_answer(message.data) {
                    Some((number, verdict, data)) => {
                        let outcome = outcome_of(verdict, data);
                        self.settle(number, outcome);
                    }
                    None => self.malformed += 1,
                },
                Event::Gap { lost } => {
                    let cause = if lost.is_some() { "mailbox overflowed" } else { "link to the bus broke" };
                    let text = format!("the reply may have been lost, because the caller's {cause}");
                    failure = Some(Error::new(ErrorKind::Connection, text));
                }
                _ => {}
            }
        }
        failure.into_iter().for_each(|error| self.fail(error));
    }

    /// Fails every call that has no outcome.
    pub fn fail(&mut self, error: Error) {
        self.settle_all(|_| Some(error.clone()));
        self.failure = Some(error);
    }

    /// If a check is due, the responders that have kept a call waiting for a while.
    pub fn responders_to_check(&mut self, now: Instant) -> Option<HashSet<Name>> {
        (now >= self.next_check).then(|| self.next_check = now + CHECK_INTERVAL)?;
        let old = self.waiting.values().take_while(|call| now >= call.sent.at + CHECK_INTERVAL);
        let responders: HashSet<_> =
            old.filter(|call| call.outcome.is_none()).map(|call| call.sent.responder.clone()).collect();
        (!responders.is_empty()).then_some(responders)
    }

    /// Fails the calls that wait for responders that have gone.
    pub fn bury(&mut self, responders: &HashSet<Name>) {
        self.settle_all(|sent| {
            responders.contains(&sent.responder).then(|| {
                let service = sent.service.escape_ascii();
                let text = format!("the responder of '{service}' died or lost the request before it replied");
                Error::new(ErrorKind::Responder, text)
            })
        });
        for responder in responders {
            if let Some(roster) = wire::service_of(responder).and_then(|name| self.rosters.get_mut(name)) {
                roster.remove(responder);
            }
        }
    }

    fn settle_all(&mut self, error_for: impl Fn(&Sent) -> Option<Error>) {
        let failed = self.waiting.iter().filter_map(|(&number, call)| Some((number, error_for(&call.sent)?)));
        failed.collect::<Vec<_>>().into_iter().for_each(|(number, error)| self.settle(number, Err(error)));
    }
}

fn outcome_of(verdict: Option<Verdict>, data: &[u8]) -> Outcome {
    let text = match verdict {
        Some(Verdict::Reply) => return crate::limits::copy(data).map(Some),
        Some(Verdict::Retry) => return Ok(None),
        Some(Verdict::Error) if data.is_empty() => "the responder failed the request".into(),
        Some(Verdict::Error) => String::from_utf8_lossy(data),
        None => {
            "the responder's answer is malformed: its last line must start with reply, error or retry".into()
        }
    };
    Err(Error::new(ErrorKind::Responder, text))
}
