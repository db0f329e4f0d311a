//! The standard streams and the signals of a command that is run from a shell.

use std::{
    io::{self, BufWriter, Read, Write},
    mem::MaybeUninit,
    os::fd::BorrowedFd,
    ptr, thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    stdio,
    termios::tcgetwinsize,
};

use super::doorbell::Waitable;

/// The terminal's rows and columns.
pub(crate) fn size() -> Option<[usize; 2]> {
    let size = tcgetwinsize(stdio::stdout()).ok()?;
    Some([size.ws_row, size.ws_col].map(usize::from)).filter(|size| !size.contains(&0))
}

/// Sleeps until `source` is ready, or fails as soon as no one reads standard output any more.
pub(crate) fn wait_while_output_is_read(source: &dyn Waitable) -> io::Result<()> {
    let mut watched = [(source.as_fd(), PollFlags::IN), (stdio::stdout(), PollFlags::empty())]
        .map(|(descriptor, events)| PollFd::from_borrowed_fd(descriptor, events));
    let is_unread = poll(&mut watched, None).is_ok() && !watched[1].revents().is_empty();
    if is_unread { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
}

/// A standard stream that blocks even if the calling program made it non-blocking, as Node does.
pub(crate) struct StandardStream(BorrowedFd<'static>);

impl StandardStream {
    pub fn input() -> Self {
        Self(stdio::stdin())
    }

    pub fn output() -> BufWriter<Self> {
        BufWriter::with_capacity(64 << 10, Self(stdio::stdout()))
    }

    fn retry(&self, ready: PollFlags, mut call: impl FnMut() -> Result<usize, Errno>) -> io::Result<usize> {
        loop {
            match call() {
                Err(Errno::AGAIN | Errno::INTR) => {
                    let mut polled = [PollFd::new(&self.0, ready)];
                    // Apple's `poll` cannot wait for a terminal.
                    if poll(&mut polled, None).is_ok() && polled[0].revents().contains(PollFlags::NVAL) {
                        thread::sleep(Duration::from_millis(10));
                    }
                }
                Err(Errno::BADF) => return Err(io::Error::new(io::ErrorKind::BrokenPipe, "it is closed")),
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Read for StandardStream {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::IN, || rustix::io::read(self.0, &mut *bytes))
    }
}

impl Write for StandardStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::OUT, || rustix::io::write(self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets Ctrl-C end the process, since an interpreter's handler only sets a flag that nothing reads
/// while the command runs. Also makes output past `ulimit -f` an error.
pub(crate) struct CommandSignals([(libc::c_int, libc::sigaction); 2]);

impl CommandSignals {
    pub fn take() -> Self {
        Self([(libc::SIGINT, libc::SIG_DFL), (libc::SIGXFSZ, libc::SIG_IGN)].map(|(signal, action)| {
            let mut previous = MaybeUninit::uninit();
            // SAFETY: `sigaction` initialises `previous`, and neither action runs any code.
            unsafe {
                libc::sigaction(signal, ptr::null(), previous.as_mut_ptr());
                let previous = previous.assume_init();
                // A shell has its background jobs ignore Ctrl-C.
                if previous.sa_sigaction != libc::SIG_IGN {
                    libc::signal(signal, action);
                }
                (signal, previous)
            }
        }))
    }
}

impl Drop for CommandSignals {
    fn drop(&mut self) {
        for (signal, previous) in &self.0 {
            // SAFETY: this is the action that the program had before.
            unsafe { libc::sigaction(*signal, previous, ptr::null_mut()) };
        }
    }
}
