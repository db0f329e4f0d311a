//! Tells whose turn it is. An owner of links is named by one token, and works out for itself what
//! there is to do. Any thread may ask which sockets are ready; appointments are the background thread's.

use std::{
    collections::BTreeSet,
    io,
    os::fd::{AsFd, AsRawFd},
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use mio::{Events, Interest, Poll, Registry, Token, unix::SourceFd};

use crate::{
    Error, Result,
    bus::Bell,
    sys::{
        Lock,
        fork::PrivateFd,
        pipe::{self, Pipe},
    },
};

pub struct Reactor {
    /// Rings until someone asks which sockets are [`Reactor::ready`].
    pub bell: Arc<Bell>,
    registry: Registry,
    sockets: Lock<(Poll, Events)>,
    /// Wakes the background thread.
    alarm: Pipe,
    agenda: Lock<Agenda>,
}

/// Each token's earliest appointment. An owner asks again for any later one when its turn comes.
#[derive(Default)]
struct Agenda {
    by_token: HashMap<Token, Instant>,
    by_time: BTreeSet<(Instant, Token)>,
    is_asleep: bool,
}

impl Reactor {
    pub fn new() -> Result<Self> {
        let make = || -> io::Result<_> {
            let poll = Poll::new()?;
            let bell = PrivateFd::open(|| poll.registry().as_fd().try_clone_to_owned())?;
            Ok((bell, poll.registry().try_clone()?, poll))
        };
        let (bell, registry, poll) = make().map_err(|cause| Error::io("create a poller", cause))?;
        Ok(Self {
            bell: Arc::new(Bell::new(bell)?),
            registry,
            sockets: Lock::new((poll, Events::with_capacity(256))),
            alarm: Pipe::new()?,
            agenda: Lock::default(),
        })
    }

    /// Edge-triggered: the owner reads and writes until it would block, or asks for another turn.
    pub fn watch(&self, socket: impl AsFd, token: Token) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.registry.register(&mut SourceFd(&socket.as_fd().as_raw_fd()), token, interest)
    }

    pub fn unwatch(&self, socket: impl AsFd) -> io::Result<()> {
        self.registry.deregister(&mut SourceFd(&socket.as_fd().as_raw_fd()))
    }

    pub fn attend(&self, token: Token) {
        self.attend_at(token, Instant::now());
    }

    pub fn attend_at(&self, token: Token, time: Instant) {
        let mut agenda = self.agenda.lock();
        match agenda.by_token.get(&token).copied() {
            Some(booked) if booked <= time => return,
            Some(booked) => _ = agenda.by_time.remove(&(booked, token)),
            None => {}
        }
        agenda.by_token.insert(token, time);
        agenda.by_time.insert((time, token));
        if agenda.by_time.first() == Some(&(time, token)) && std::mem::take(&mut agenda.is_asleep) {
            drop(agenda);
            self.rouse();
        }
    }

    pub fn rouse(&self) {
        self.alarm.signal();
    }

    /// The owners of the sockets that have become ready. The caller must give each its turn.
    pub fn ready(&self) -> Vec<Token> {
        let (poll, events) = &mut *self.sockets.lock();
        // It fails only when interrupted, and then there are no events.
        let _ = poll.poll(events, Some(Duration::ZERO));
        events.iter().map(|event| event.token()).collect()
    }

    /// Sleeps until some tokens are due, sockets before appointments. With `time_off`, it leaves the
    /// sockets to others, and sleeps no longer than that.
    pub fn wait(&self, time_off: Option<Duration>) -> Vec<Token> {
        let mut agenda = self.agenda.lock();
        let next = agenda.by_time.first().map(|(time, _)| time.saturating_duration_since(Instant::now()));
        let timeout = next.into_iter().chain(time_off).min();
        agenda.is_asleep = timeout.is_none_or(|timeout| !timeout.is_zero());
        drop(agenda);
        let woken = match time_off {
            Some(_) => pipe::wait_readable([self.alarm.as_fd()], timeout).map(|[alarm]| [alarm, false]),
            None => pipe::wait_readable([self.alarm.as_fd(), self.bell.as_fd()], timeout),
        };
        let [was_roused, has_rung] = woken.unwrap_or_default();
        if was_roused {
            pipe::empty(&self.alarm);
        }
        let mut due = if has_rung { self.ready() } else { Vec::new() };

        let now = Instant::now();
        let mut agenda = self.agenda.lock();
        agenda.is_asleep = false;
        while let Some(&(_, token)) = agenda.by_time.first().filter(|(time, _)| *time <= now) {
            agenda.by_time.pop_first();
            agenda.by_token.remove(&token);
            due.push(token);
        }
        due.dedup();
        due
    }
}
