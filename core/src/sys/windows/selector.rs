//! Watches many sources at once, and can itself be waited for.
//!
//! A completion port, which the selector crates use here, cannot be waited for beside an event.

use std::{
    io, mem,
    os::windows::io::{AsHandle, AsRawSocket},
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use windows_sys::Win32::Networking::WinSock::{
    FD_ACCEPT, FD_CLOSE, FD_READ, FD_WRITE, SOCKET, WSAEVENT, WSAEnumNetworkEvents, WSAEventSelect,
    WSANETWORKEVENTS,
};

use super::{
    event::Event,
    outcome::check,
    pool_wait::PoolWait,
    wait::{RawHandle, Source, Waitable, raw_handle, wait, waitable},
};
use crate::{
    Error, Result,
    sys::{lock::Lock, status::Readiness},
};

/// It is ready while a source is that [`SelectorEvents::wait`] has not reported.
pub(crate) struct Selector(Arc<Sources>);

/// Says which of a [`Selector`]'s sources have become ready. Each change is reported once.
pub(crate) struct SelectorEvents(Arc<Sources>);

struct Sources {
    watched: Lock<HashMap<RawHandle, Watched>>,
    ready: Arc<ReadyList>,
}

struct Watched {
    token: usize,
    wait: PoolWait,
    /// Weak, so that a socket is closed when its owner drops it.
    socket: Option<Weak<dyn AsRawSocket + Send + Sync>>,
}

/// The event is set while the list has a source.
struct ReadyList {
    sources: Lock<Vec<RawHandle>>,
    event: Event,
}

impl Selector {
    pub fn new() -> Result<(Self, SelectorEvents)> {
        let event = Event::new().map_err(|cause| Error::io("create a poller", cause))?;
        let ready = Arc::new(ReadyList { sources: Lock::default(), event });
        let sources = Arc::new(Sources { watched: Lock::default(), ready });
        Ok((Self(sources.clone()), SelectorEvents(sources)))
    }

    pub fn is_ours(&self) -> bool {
        true
    }

    /// With `writes`, room to write is reported too.
    pub fn add(&self, source: &dyn Waitable, token: usize, writes: bool) -> io::Result<()> {
        let (key, ready) = (raw_handle(source), self.0.ready.clone());
        let report = move |_| {
            let mut sources = ready.sources.lock();
            sources.push(key);
            ready.event.set();
            false
        };
        let watched = match source.source() {
            Source::Event(event) => Watched { token, wait: PoolWait::new(event, report)?, socket: None },
            Source::Socket(socket, _) => {
                let wait = PoolWait::new(Event::new()?.as_handle(), report)?;
                let kinds = FD_READ | FD_ACCEPT | FD_CLOSE | if writes { FD_WRITE } else { 0 };
                select(key, wait.event() as WSAEVENT, kinds)?;
                Watched { token, wait, socket: Some(Arc::downgrade(socket)) }
            }
        };
        self.0.watched.lock().entry(key).insert_entry(watched).get().wait.arm();
        Ok(())
    }

    /// Has a source that is still readable reported again.
    pub fn renew(&self, source: &dyn Waitable, _token: usize) {
        self.0.watched.lock().get(&raw_handle(source)).inspect(|watched| watched.wait.arm());
    }

    pub fn remove(&self, source: &dyn Waitable) -> io::Result<()> {
        let key = raw_handle(source);
        let watched = self.0.watched.lock().remove(&key).ok_or(io::ErrorKind::NotFound)?;
        watched.socket.as_ref().map_or(Ok(()), |_| select(key, 0, 0))
    }
}

/// Has `event` set when one of `kinds` happens to the socket, or already holds.
fn select(socket: SOCKET, event: WSAEVENT, kinds: u32) -> io::Result<()> {
    // SAFETY: a wrong handle is an error.
    check((unsafe { WSAEventSelect(socket, event, kinds as i32) } == 0).into())
}

waitable!(Selector, |selector| selector.0.ready.event);

impl SelectorEvents {
    pub fn is_ours(&self) -> bool {
        true
    }

    pub fn wait(&mut self, timeout: Option<Duration>) -> impl Iterator<Item = Readiness> {
        let Sources { watched, ready } = &*self.0;
        if timeout != Some(Duration::ZERO) {
            wait([&ready.event], timeout);
        }
        let mut sources = ready.sources.lock();
        let keys = mem::take(&mut *sources);
        if !keys.is_empty() {
            ready.event.reset();
        }
        drop(sources);
        keys.into_iter().filter_map(|key| watched.lock().get(&key)?.take_readiness())
    }
}

impl Watched {
    fn take_readiness(&self) -> Option<Readiness> {
        let Some(socket) = &self.socket else {
            return Some(Readiness { token: self.token, is_readable: true, is_hung_up: false });
        };
        let (socket, mut happened) = (socket.upgrade()?, WSANETWORKEVENTS::default());
        let (socket, event) = (socket.as_raw_socket() as SOCKET, self.wait.event() as WSAEVENT);
        // SAFETY: both handles are open. It resets the event and the socket's record in one step.
        let has_failed = unsafe { WSAEnumNetworkEvents(socket, event, &mut happened) } != 0;
        if !has_failed {
            self.wait.arm();
        }
        let kinds = happened.lNetworkEvents as u32;
        let is_hung_up = has_failed || kinds & FD_CLOSE != 0;
        Some(Readiness {
            token: self.token,
            is_readable: is_hung_up || kinds & (FD_READ | FD_ACCEPT) != 0,
            is_hung_up,
        })
    }
}
