//! Wakes a thread that sleeps in [`wait`], or an event loop. A ring stays until it is cleared.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, IntoRawFd, OwnedFd},
    sync::Arc,
    task::Wake,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{Errno, ioctl_fionbio},
};

use super::{descriptor::Descriptor, monotonic::timespec};
use crate::{Error, Result};

/// What a thread can sleep on: a doorbell, a socket or a selector.
pub(crate) use std::os::fd::AsFd as Waitable;

/// What a program's own event loop watches.
pub type RawHandle = std::os::fd::RawFd;

/// A signal ends any sleep, so an interpreter need not wake up to look for Ctrl-C.
pub const LONGEST_SLEEP_BEFORE_SIGNALS: Option<Duration> = None;

/// The handle stays the source's.
pub fn raw_handle(source: &dyn Waitable) -> RawHandle {
    source.as_fd().as_raw_fd()
}

/// The handle becomes the caller's.
pub fn into_raw_handle(stream: impl IntoRawFd) -> RawHandle {
    stream.into_raw_fd()
}

/// Makes a type [`Waitable`] through one of its fields.
macro_rules! waitable {
    ($type:ty, |$value:ident| $source:expr) => {
        impl std::os::fd::AsFd for $type {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                let $value = self;
                $source.as_fd()
            }
        }
    };
}
pub(crate) use waitable;

/// Sleeps until one of `sources` is ready or the time is up. `None` means that a signal handler ran.
pub fn wait<const N: usize>(sources: [&dyn Waitable; N], timeout: Option<Duration>) -> Option<[bool; N]> {
    let mut polled = sources.map(|source| PollFd::from_borrowed_fd(source.as_fd(), PollFlags::IN));
    poll(&mut polled, timespec(timeout).as_ref()).ok()?;
    Some(polled.map(|source| !source.revents().is_empty()))
}

/// A pipe within one process, or a FIFO in a [`Folder`](super::Folder).
pub(crate) struct Doorbell {
    reader: Descriptor<File>,
    /// A FIFO's one descriptor does both.
    writer: Option<Descriptor<File>>,
}

impl Doorbell {
    pub fn new() -> Result<Self> {
        let ends = Descriptor::open_all(|| {
            let (reader, writer) = io::pipe()?;
            ioctl_fionbio(&reader, true).and(ioctl_fionbio(&writer, true))?;
            Ok([OwnedFd::from(reader), writer.into()].map(File::from))
        });
        let [reader, writer] = ends.map_err(|cause| Error::io("create a pipe", cause))?;
        Ok(Self { reader, writer: Some(writer) })
    }

    pub(super) fn named(fifo: Descriptor<File>) -> Self {
        Self { reader: fifo, writer: None }
    }

    /// False once the program has closed it.
    pub fn is_ours(&self) -> bool {
        self.reader.is_ours() && self.writer.as_ref().is_none_or(Descriptor::is_ours)
    }

    /// Returns whether it rang.
    pub fn ring(&self) -> bool {
        Self::write(self.writer.as_ref().unwrap_or(&self.reader), 0)
    }

    /// A full pipe is ringing already.
    pub(super) fn write(pipe: &File, bits: u8) -> bool {
        matches!(rustix::io::write(pipe, &[bits]), Ok(_) | Err(Errno::AGAIN))
    }

    /// Returns the bits that it was rung with, all together.
    pub fn clear(&self) -> u8 {
        let (mut bytes, mut bits) = ([0; 256], 0);
        while let Ok(length) = rustix::io::read(&self.reader, &mut bytes) {
            bits = bytes[..length].iter().fold(bits, |bits, byte| bits | byte);
            if length < bytes.len() {
                break;
            }
        }
        bits
    }
}

waitable!(Doorbell, |doorbell| doorbell.reader);

impl Wake for Doorbell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
