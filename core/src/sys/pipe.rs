//! Pipes and FIFOs used as wake-up signals.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
    task::Wake,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, ioctl_fionbio},
};

use super::{clock::timespec, fork::PrivateFd};
use crate::{Error, Result};

/// Makes the pipe readable. A full pipe already is.
pub(crate) fn signal(pipe: impl AsFd) -> bool {
    matches!(rustix::io::write(pipe, &[0]), Ok(_) | Err(Errno::AGAIN))
}

pub(crate) fn empty(pipe: impl AsFd) {
    let mut bytes = [0; 256];
    while rustix::io::read(&pipe, &mut bytes) == Ok(bytes.len()) {}
}

/// Sleeps until a pipe is readable or the time is up. `None` means that a signal handler ran.
pub(crate) fn wait_readable<const N: usize>(
    pipes: [BorrowedFd<'_>; N],
    timeout: Option<Duration>,
) -> Option<[bool; N]> {
    let mut polled = pipes.map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::IN));
    poll(&mut polled, timespec(timeout).as_ref()).ok()?;
    Some(polled.map(|pipe| !pipe.revents().is_empty()))
}

/// A non-blocking pipe within one process.
pub(crate) struct Pipe {
    reader: PrivateFd,
    writer: PrivateFd,
}

impl Pipe {
    pub fn new() -> Result<Self> {
        let keep = |end: OwnedFd| PrivateFd::open(|| ioctl_fionbio(&end, true).map(|()| end));
        let make = || -> io::Result<Self> {
            let (reader, writer) = io::pipe()?;
            Ok(Self { reader: keep(reader.into())?, writer: keep(writer.into())? })
        };
        make().map_err(|cause| Error::io("create a pipe", cause))
    }

    pub fn signal(&self) {
        signal(&self.writer);
    }
}

impl AsFd for Pipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Wake for Pipe {
    fn wake(self: Arc<Self>) {
        self.signal();
    }
}
