//! One descriptor that is readable for as long as any of several sources is.

use std::{io, os::fd::OwnedFd};

use super::{
    descriptor::Descriptor,
    doorbell::{Waitable, waitable},
    fingerprint::mark,
};
use crate::{Error, Result};

pub(crate) struct WaitSet(Descriptor<OwnedFd>);

impl WaitSet {
    pub fn new() -> Result<Self> {
        let opened = Descriptor::open(|| queue::new().inspect(|queue| mark(queue.as_fd())));
        opened.map(Self).map_err(|cause| Error::io("create a poller", cause))
    }

    pub fn add(&self, source: &dyn Waitable) -> io::Result<()> {
        queue::set_watched(&self.0, source.as_fd(), true)
    }

    pub fn remove(&self, source: &dyn Waitable) {
        let _ = queue::set_watched(&self.0, source.as_fd(), false);
    }

    /// Call after emptying sources, or the set may stay ready on their account.
    #[inline]
    pub fn refresh(&self) {
        #[cfg(target_vendor = "apple")]
        queue::refresh(&self.0);
    }
}

waitable!(WaitSet, |set| set.0);

/// Whoever polls an epoll descriptor has it check its sources again.
#[cfg(target_os = "linux")]
mod queue {
    use std::{
        io,
        os::fd::{BorrowedFd, OwnedFd},
    };

    use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

    pub fn new() -> io::Result<OwnedFd> {
        Ok(epoll::create(CreateFlags::CLOEXEC)?)
    }

    pub fn set_watched(queue: &OwnedFd, source: BorrowedFd<'_>, is_watched: bool) -> io::Result<()> {
        Ok(match is_watched {
            true => epoll::add(queue, source, EventData::new_u64(0), EventFlags::IN),
            false => epoll::delete(queue, source),
        }?)
    }
}

/// A kqueue is readable while it lists an event, and drops a stale one only when its events are read.
#[cfg(target_vendor = "apple")]
mod queue {
    use std::{
        io,
        mem::MaybeUninit,
        os::fd::{AsRawFd, BorrowedFd, OwnedFd},
        ptr,
        time::Duration,
    };

    use rustix::{
        event::kqueue::{Event, EventFilter, EventFlags, kevent, kqueue},
        io::{FdFlags, fcntl_setfd},
    };

    pub fn new() -> io::Result<OwnedFd> {
        let queue = kqueue()?;
        Ok(fcntl_setfd(&queue, FdFlags::CLOEXEC).map(|()| queue)?)
    }

    /// Without `EV_CLEAR`, so that a source stays listed until it is empty.
    pub fn set_watched(queue: &OwnedFd, source: BorrowedFd<'_>, is_watched: bool) -> io::Result<()> {
        let action = if is_watched { EventFlags::ADD } else { EventFlags::DELETE };
        let change = Event::new(EventFilter::Read(source.as_raw_fd()), action, ptr::null_mut());
        let mut no_events: [Event; 0] = [];
        // SAFETY: the kernel forgets a source that is closed.
        Ok(unsafe { kevent(queue, &[change], &mut no_events, None) }.map(drop)?)
    }

    /// It stops at the first source that is still ready, and then the set is rightly ready too.
    pub fn refresh(queue: &OwnedFd) {
        let mut room = [MaybeUninit::<Event>::uninit()];
        // SAFETY: it changes nothing, and the event is not used.
        let _ = unsafe { kevent(queue, &[], &mut room, Some(Duration::ZERO)) };
    }
}
