//! One descriptor that is readable while any of several others is.

use std::os::fd::{AsFd, BorrowedFd};

use super::fork::PrivateFd;
use crate::{Error, Result};

pub(crate) struct Selector(PrivateFd);

impl Selector {
    pub fn new() -> Result<Self> {
        PrivateFd::open(imp::create).map(Self).map_err(|cause| Error::io("create a poller", cause))
    }

    pub fn add(&self, source: impl AsFd) -> Result<()> {
        imp::set(self.as_fd(), source.as_fd(), true).map_err(|cause| Error::io("watch a pipe", cause))
    }

    pub fn remove(&self, source: impl AsFd) {
        let _ = imp::set(self.as_fd(), source.as_fd(), false);
    }
}

impl AsFd for Selector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(target_os = "linux")]
mod imp {
    use std::os::fd::{BorrowedFd, OwnedFd};

    use rustix::{event::epoll, io::Result};

    pub fn create() -> Result<OwnedFd> {
        epoll::create(epoll::CreateFlags::CLOEXEC)
    }

    pub fn set(selector: BorrowedFd<'_>, source: BorrowedFd<'_>, watched: bool) -> Result<()> {
        if watched {
            epoll::add(selector, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
        } else {
            epoll::delete(selector, source)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

    use rustix::{
        event::kqueue::{Event, EventFilter, EventFlags, kevent, kqueue},
        io::Result,
    };

    pub fn create() -> Result<OwnedFd> {
        kqueue()
    }

    pub fn set(selector: BorrowedFd<'_>, source: BorrowedFd<'_>, watched: bool) -> Result<()> {
        let flags = if watched { EventFlags::ADD } else { EventFlags::DELETE };
        let change = Event::new(EventFilter::Read(source.as_raw_fd()), flags, std::ptr::null_mut());
        let no_events: &mut [Event] = &mut [];
        // SAFETY: the kernel drops the filter when `source` is closed, and no event is ever read.
        unsafe { kevent(selector, &[change], no_events, None) }.map(drop)
    }
}
