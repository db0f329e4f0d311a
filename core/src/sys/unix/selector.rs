//! Watches many sources at once, and can itself be waited for.

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
    time::Duration,
};

use mio::{Events, Interest, Poll, Registry, Token, unix::SourceFd};

use super::{
    descriptor::Descriptor,
    doorbell::{Waitable, waitable},
    fingerprint::mark,
};
use crate::{Error, Result, sys::status::Readiness};

/// It is ready while a source is that [`SelectorEvents::wait`] has not reported.
pub(crate) struct Selector(Descriptor<Registry>);

/// Says which of a [`Selector`]'s sources have become ready. Each change is reported once.
pub(crate) struct SelectorEvents {
    poll: Descriptor<Poll>,
    events: Events,
}

impl Selector {
    pub fn new() -> Result<(Self, SelectorEvents)> {
        let make = || {
            let poll = Descriptor::open(|| Poll::new().inspect(|poll| mark(poll.registry().as_fd())))?;
            let registry = Descriptor::open(|| poll.registry().try_clone())?;
            io::Result::Ok((Self(registry), SelectorEvents { poll, events: Events::with_capacity(1024) }))
        };
        make().map_err(|cause| Error::io("create a poller", cause))
    }

    /// False once the program has closed it.
    pub fn is_ours(&self) -> bool {
        self.0.is_ours()
    }

    /// With `writes`, room to write is reported too.
    pub fn add(&self, source: &dyn Waitable, token: usize, writes: bool) -> io::Result<()> {
        let interest = if writes { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        self.0.register(&mut SourceFd(&source.as_fd().as_raw_fd()), Token(token), interest)
    }

    /// Has a source that is still readable reported again.
    pub fn renew(&self, source: &dyn Waitable, token: usize) {
        let _ =
            self.0.reregister(&mut SourceFd(&source.as_fd().as_raw_fd()), Token(token), Interest::READABLE);
    }

    pub fn remove(&self, source: &dyn Waitable) -> io::Result<()> {
        self.0.deregister(&mut SourceFd(&source.as_fd().as_raw_fd()))
    }
}

waitable!(Selector, |selector| selector.0);

impl SelectorEvents {
    pub fn is_ours(&self) -> bool {
        self.poll.is_ours()
    }

    pub fn wait(&mut self, timeout: Option<Duration>) -> impl Iterator<Item = Readiness> {
        // It fails only when it is interrupted, and then there are no events.
        let _ = self.poll.poll(&mut self.events, timeout);
        self.events.iter().map(|event| {
            let is_hung_up = event.is_read_closed() || event.is_error();
            Readiness { token: event.token().0, is_readable: event.is_readable() || is_hung_up, is_hung_up }
        })
    }
}
