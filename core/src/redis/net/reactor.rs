//! Reports which tokens have a ready socket or a timer that is due. One token names an owner of connections,
//! which works out for itself what to do. Any thread may ask which sockets are ready, but only the background
//! thread runs the timers.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use crate::{
    Result,
    bus::Bell,
    sys::{self, Doorbell, Lock, Selector, SelectorEvents},
};

pub type Token = usize;

pub const COMMANDS: Token = 0;
pub const TICK: Token = 1;
pub const TOPOLOGY: Token = 2;
/// From here on, subscribers have the even tokens and blocking calls the odd ones.
const FIRST_NUMBERED: Token = 4;

pub fn subscriber_token(number: usize) -> Token {
    FIRST_NUMBERED + 2 * number
}

pub fn blocking_token(number: usize) -> Token {
    subscriber_token(number) + 1
}

pub fn is_blocking_token(token: Token) -> bool {
    token >= FIRST_NUMBERED && token % 2 == 1
}

pub struct Reactor {
    /// Rings until someone asks which sockets are [`Reactor::ready`].
    pub bell: Arc<Bell>,
    pub selector: Arc<Selector>,
    events: Lock<SelectorEvents>,
    /// Wakes the background thread.
    doorbell: Doorbell,
    timers: Lock<Timers>,
}

/// Each token's earliest timer. When it fires, the owner sets any later one again.
#[derive(Default)]
struct Timers {
    by_token: HashMap<Token, Instant>,
    by_time: BTreeSet<(Instant, Token)>,
    is_asleep: bool,
}

impl Reactor {
    pub fn new() -> Result<Self> {
        let (selector, events) = Selector::new()?;
        let (selector, events) = (Arc::new(selector), Lock::new(events));
        let bell = Arc::new(Bell::new(selector.clone())?);
        Ok(Self { bell, selector, events, doorbell: Doorbell::new()?, timers: Lock::default() })
    }

    pub fn has_its_descriptors(&self) -> bool {
        self.selector.is_ours()
            && self.events.lock().is_ours()
            && self.doorbell.is_ours()
            && self.bell.wake_up.is_ours()
    }

    pub fn schedule_now(&self, token: Token) {
        self.schedule_at(token, Instant::now());
    }

    /// For a thread that may outlive the last client, after which the program may close any descriptor.
    pub fn schedule_if_ours(&self, token: Token) {
        if self.doorbell.is_ours() {
            self.schedule_now(token);
        }
    }

    pub fn schedule_at(&self, token: Token, time: Instant) {
        let mut timers = self.timers.lock();
        match timers.by_token.get(&token).copied() {
            Some(scheduled) if scheduled <= time => return,
            Some(scheduled) => _ = timers.by_time.remove(&(scheduled, token)),
            None => {}
        }
        timers.by_token.insert(token, time);
        timers.by_time.insert((time, token));
        if timers.by_time.first() == Some(&(time, token)) && std::mem::take(&mut timers.is_asleep) {
            drop(timers);
            self.wake();
        }
    }

    pub fn wake(&self) {
        self.doorbell.ring();
    }

    /// The owners of the sockets that have become ready. The caller must advance each of them.
    pub fn ready(&self) -> Vec<Token> {
        self.events.lock().wait(Some(Duration::ZERO)).map(|event| event.token).collect()
    }

    /// Sleeps until something may be due, and says whether the doorbell and the sockets are ready. With
    /// `pause`, it leaves the sockets to other threads, and sleeps no longer than that.
    pub fn sleep(&self, pause: Option<Duration>) -> [bool; 2] {
        let mut timers = self.timers.lock();
        let next = timers.by_time.first().map(|(time, _)| time.saturating_duration_since(Instant::now()));
        let timeout = next.into_iter().chain(pause).min();
        timers.is_asleep = timeout.is_none_or(|timeout| !timeout.is_zero());
        drop(timers);
        let woken = match pause {
            Some(_) => sys::wait([&self.doorbell], timeout).map(|[doorbell]| [doorbell, false]),
            None => sys::wait([&self.doorbell, &self.selector], timeout),
        };
        woken.unwrap_or_default()
    }

    /// Takes the result of [`Reactor::sleep`], and returns the tokens that are due, sockets before timers.
    pub fn due(&self, [was_woken, has_ready_sockets]: [bool; 2]) -> Vec<Token> {
        if was_woken {
            self.doorbell.clear();
        }
        let mut due = if has_ready_sockets { self.ready() } else { Vec::new() };

        let now = Instant::now();
        let mut timers = self.timers.lock();
        timers.is_asleep = false;
        while let Some(&(_, token)) = timers.by_time.first().filter(|(time, _)| *time <= now) {
            timers.by_time.pop_first();
            timers.by_token.remove(&token);
            due.push(token);
        }
        due.dedup();
        due
    }
}
