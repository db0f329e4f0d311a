//! The descriptors that the library keeps.
//!
//! It is never 0, 1 or 2, where a program's output would land in it. A forked child does not keep
//! it. If the program has closed it, whatever has its number now is left alone.

use std::{
    io,
    mem::ManuallyDrop,
    ops::{Deref, DerefMut},
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use rustix::{
    fs::{self, Mode, OFlags},
    io::Errno,
    stdio,
};

use super::{
    fingerprint::Fingerprint,
    fork::{Generation, gate},
};

/// `T` owns one descriptor, and is dropped only if that is still ours.
pub(super) struct Descriptor<T: AsRawFd = OwnedFd> {
    owner: ManuallyDrop<T>,
    /// `None` for one that is closed again at once.
    listing: Option<(Generation, Fingerprint)>,
}

impl<T: AsRawFd> Descriptor<T> {
    pub fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        Self::open_all(|| Ok([open()?])).map(|[only]| only)
    }

    /// Runs `open` with forks held off, so that no child gets a descriptor unlisted.
    pub fn open_all<const N: usize>(open: impl FnOnce() -> io::Result<[T; N]>) -> io::Result<[Self; N]> {
        let generation = Generation::now();
        let (mut listed, _fillers) = (gate(), fill_standard_numbers()?);
        Ok(open()?.map(|owner| {
            let mut opened = Self { owner: ManuallyDrop::new(owner), listing: None };
            let fingerprint = Fingerprint::take(opened.as_fd());
            listed.insert(opened.as_raw_fd(), fingerprint);
            opened.listing = Some((generation, fingerprint));
            opened
        }))
    }

    /// For a descriptor that is closed again before the program runs on.
    pub fn open_briefly(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        above_standard(open).map(|owner| Self { owner: ManuallyDrop::new(owner), listing: None })
    }

    /// False once the program has closed it, and in a forked child.
    pub fn is_ours(&self) -> bool {
        self.listing.is_none_or(|(generation, fingerprint)| {
            let number = self.as_raw_fd();
            generation.is_current()
                && gate().get(&number) == Some(&fingerprint)
                && fingerprint.matches(number)
        })
    }

    pub fn check_ours(&self) -> io::Result<()> {
        if self.is_ours() { Ok(()) } else { Err(io::Error::other("the program has closed its descriptor")) }
    }
}

impl<T: AsRawFd> Deref for Descriptor<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.owner
    }
}

impl<T: AsRawFd> DerefMut for Descriptor<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.owner
    }
}

impl<T: AsRawFd> AsFd for Descriptor<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: `owner` keeps it open.
        unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) }
    }
}

impl<T: AsRawFd> Drop for Descriptor<T> {
    fn drop(&mut self) {
        let (number, mut listed) = (self.as_raw_fd(), None);
        let is_ours = self.listing.is_none_or(|(generation, fingerprint)| {
            let listed = listed.insert(gate());
            let is_listed = generation.is_current() && listed.get(&number) == Some(&fingerprint);
            is_listed && listed.remove(&number).is_some() && fingerprint.matches(number)
        });
        if is_ours {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.owner) };
        }
    }
}

/// Runs `open` so that what it opens is not numbered 0, 1 or 2.
pub(super) fn above_standard<T>(open: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let (_one_at_a_time, _fillers) = (gate(), fill_standard_numbers()?);
    open()
}

/// Takes those of 0, 1 and 2 that are free, with descriptors that refuse writes as closed ones do.
/// Moving a descriptor up after it is opened would leave a moment for another thread's log line.
fn fill_standard_numbers() -> io::Result<Vec<OwnedFd>> {
    let closed = are_closed([stdio::stdin(), stdio::stdout(), stdio::stderr()])?;
    let free = closed.into_iter().filter(|&is_closed| is_closed);
    free.map(|_| Ok(fs::open("/", OFlags::CLOEXEC, Mode::empty())?)).collect()
}

fn are_closed(descriptors: [BorrowedFd<'_>; 3]) -> io::Result<[bool; 3]> {
    cfg_select! {
        target_os = "linux" => {
            use rustix::event::{PollFd, PollFlags, poll};
            let mut polled = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::empty()));
            rustix::io::retry_on_intr(|| poll(&mut polled, Some(&Default::default()))).map_err(|_| Errno::MFILE)?;
            Ok(polled.map(|descriptor| descriptor.revents().contains(PollFlags::NVAL)))
        }
        // Apple's `poll` passes over a descriptor of which nothing is asked, and calls a terminal invalid.
        _ => Ok(descriptors.map(|descriptor| rustix::io::fcntl_getfd(descriptor).is_err())),
    }
}

pub(super) fn is_out_of_descriptors(cause: &io::Error) -> bool {
    matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE))
}
