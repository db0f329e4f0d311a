//! The terminal and the standard streams.

use std::{
    fmt::{self, Write as _},
    io::{self, BufWriter, Read, Write},
    mem::MaybeUninit,
    os::fd::BorrowedFd,
    ptr,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    stdio,
};

/// Bytes as text that no terminal acts on. UTF-8 shows as itself.
pub(super) struct Escaped<'a>(pub &'a [u8]);

impl<'a> Escaped<'a> {
    pub fn text(text: &'a str) -> Self {
        Self(text.as_bytes())
    }
}

/// Control characters, line separators, and the marks that reorder text.
pub(super) fn is_unprintable(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match is_unprintable(letter) {
                    true => letter.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii().fmt(formatter)?,
                    false => formatter.write_char(letter)?,
                }
            }
            chunk.invalid().escape_ascii().fmt(formatter)?;
        }
        Ok(())
    }
}

/// A standard stream that blocks even if the calling program made it non-blocking, as Node does.
pub(super) struct Standard(BorrowedFd<'static>);

impl Standard {
    pub fn input() -> Self {
        Self(stdio::stdin())
    }

    pub fn output() -> BufWriter<Self> {
        BufWriter::with_capacity(64 << 10, Self(stdio::stdout()))
    }

    fn patiently(
        &self,
        ready: PollFlags,
        mut call: impl FnMut() -> Result<usize, Errno>,
    ) -> io::Result<usize> {
        loop {
            match call() {
                Err(Errno::AGAIN | Errno::INTR) => _ = poll(&mut [PollFd::new(&self.0, ready)], None),
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Read for Standard {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.patiently(PollFlags::IN, || rustix::io::read(self.0, &mut *bytes))
    }
}

impl Write for Standard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(PollFlags::OUT, || rustix::io::write(self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets Ctrl-C end the process. An interpreter's handler only sets a flag, which nothing reads
/// while the command runs. A bus outlives any member's sudden death, so none needs tidying.
pub(super) struct FatalSignals(libc::sigaction);

impl FatalSignals {
    pub fn take() -> Self {
        let mut previous = MaybeUninit::uninit();
        // SAFETY: `sigaction` initialises `previous`, and the default action runs no code.
        unsafe {
            libc::sigaction(libc::SIGINT, ptr::null(), previous.as_mut_ptr());
            let previous = previous.assume_init();
            // A shell has its background jobs ignore Ctrl-C.
            if previous.sa_sigaction != libc::SIG_IGN {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
            }
            Self(previous)
        }
    }
}

impl Drop for FatalSignals {
    fn drop(&mut self) {
        // SAFETY: this is the action that the program had before.
        unsafe { libc::sigaction(libc::SIGINT, &self.0, ptr::null_mut()) };
    }
}
