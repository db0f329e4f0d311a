//! Tells the background thread whose turn it is. An owner of links is named by one token, and
//! works out for itself what there is to do.

use std::{
    collections::BTreeSet,
    io,
    os::fd::{AsFd, AsRawFd},
    time::Instant,
};

use foldhash::HashMap;
use mio::{Events, Interest, Poll, Registry, Token, Waker, unix::SourceFd};

use crate::{Error, Result, sys::Lock};

const WAKER: Token = Token(usize::MAX);

pub struct Reactor {
    registry: Registry,
    waker: Waker,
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
    pub fn new() -> Result<(Self, Sleeper)> {
        let make = || -> io::Result<_> {
            let poll = Poll::new()?;
            let (registry, waker) = (poll.registry().try_clone()?, Waker::new(poll.registry(), WAKER)?);
            let sleeper = Sleeper { poll, events: Events::with_capacity(256), due: Vec::new() };
            Ok((Self { registry, waker, agenda: Lock::default() }, sleeper))
        };
        make().map_err(|cause| Error::io("create a poller", cause))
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
            let _ = self.waker.wake();
        }
    }
}

/// The background thread's end of a [`Reactor`].
pub struct Sleeper {
    poll: Poll,
    events: Events,
    due: Vec<Token>,
}

impl Sleeper {
    /// Sleeps until some tokens are due, sockets before appointments.
    pub fn wait(&mut self, reactor: &Reactor) -> &[Token] {
        let mut agenda = reactor.agenda.lock();
        let timeout = agenda.by_time.first().map(|(time, _)| time.saturating_duration_since(Instant::now()));
        agenda.is_asleep = timeout.is_none_or(|timeout| !timeout.is_zero());
        drop(agenda);
        // It fails only when interrupted, as by a debugger, and then there are no events.
        let _ = self.poll.poll(&mut self.events, timeout);
        self.due.clear();
        self.due.extend(self.events.iter().map(|event| event.token()).filter(|&token| token != WAKER));

        let now = Instant::now();
        let mut agenda = reactor.agenda.lock();
        agenda.is_asleep = false;
        while let Some(&(_, token)) = agenda.by_time.first().filter(|(time, _)| *time <= now) {
            agenda.by_time.pop_first();
            agenda.by_token.remove(&token);
            self.due.push(token);
        }
        self.due.dedup();
        &self.due
    }
}
