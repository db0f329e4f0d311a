//! Stream sockets that raise no SIGPIPE: what is not the same on every system.

use std::{
    fs,
    io::{self, IoSlice, Read, Write},
    ops::Deref,
    os::{fd::AsFd, unix::fs::FileTypeExt},
    path::{self, Path, PathBuf},
    time::Duration,
};

use rustix::{buffer::spare_capacity, io::retry_on_intr};
use socket2::{Domain, SockAddr, Type};

use super::{descriptor::Descriptor, doorbell::waitable, fingerprint::mark, sharing::set_socket_mode};

/// The end of [`Socket::pair`] that the program gets.
pub(crate) use std::os::unix::net::UnixStream as LocalStream;

/// The system lowers this to its own maximum.
const BACKLOG: i32 = 16_384;

/// It dereferences to socket2's, for the options that every system has.
pub(crate) struct Socket(Descriptor<socket2::Socket>);

impl Socket {
    pub(in crate::sys) fn open(open: impl FnOnce() -> io::Result<socket2::Socket>) -> io::Result<Self> {
        Descriptor::open(|| open().inspect(|socket| mark(socket.as_fd()))).map(Self)
    }

    pub(in crate::sys) fn new(domain: Domain) -> io::Result<Self> {
        Self::open(|| socket2::Socket::new(domain, Type::STREAM, None))
    }

    /// Connecting does so by itself here.
    pub(in crate::sys) fn fail_at_first_refusal(&self) {}

    pub fn connect_to_file(path: &Path, timeout: Duration) -> io::Result<Self> {
        let socket = Self::new(Domain::UNIX)?;
        // On Linux a full backlog makes it wait, which this bounds. macOS refuses at once.
        socket.set_write_timeout(Some(timeout))?;
        socket.0.connect(&SockAddr::unix(path)?).map(|()| socket)
    }

    /// Those to whom `mode` gives write access can connect. A socket that a killed listener left behind is replaced.
    pub fn listen_on_file(path: &Path, mode: u32) -> io::Result<(Self, SocketFile)> {
        let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if fs::symlink_metadata(path).is_ok_and(|status| status.file_type().is_socket())
            && Self::connect_to_file(path, Duration::from_secs(1)).is_err_and(is_refused)
        {
            fs::remove_file(path)?;
        }
        let socket = Self::new(Domain::UNIX)?;
        socket.bind(&SockAddr::unix(path)?)?;
        // No one can connect before it listens.
        let file = SocketFile(path::absolute(path)?);
        set_socket_mode(&file.0, mode)?;
        Ok((socket.begin_listening()?, file))
    }

    pub(in crate::sys) fn begin_listening(self) -> io::Result<Self> {
        self.set_nonblocking(true)?;
        self.0.listen(BACKLOG).map(|()| self)
    }

    /// Two ends of a connection. Ours does not block.
    pub fn pair() -> io::Result<(LocalStream, Self)> {
        let mut theirs = None;
        let ours = Self::open(|| {
            let (one, other) = LocalStream::pair()?;
            theirs = Some(one);
            other.set_nonblocking(true).map(|()| other.into())
        })?;
        Ok((theirs.expect("set along with the other end"), ours))
    }

    /// False once the program has closed it.
    pub fn is_ours(&self) -> bool {
        self.0.is_ours()
    }

    /// Reads once, into the buffer's spare capacity.
    pub fn append_to(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::io::read(self, spare_capacity(buffer)))?)
    }
}

/// The file of a socket that listens. Dropping this deletes it.
pub(crate) struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Deref for Socket {
    type Target = socket2::Socket;

    fn deref(&self) -> &socket2::Socket {
        &self.0
    }
}

waitable!(Socket, |socket| socket.0);

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(retry_on_intr(|| rustix::io::read(*self, &mut *buffer))?)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send_with_flags(bytes, libc::MSG_NOSIGNAL)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send_vectored_with_flags(pieces, libc::MSG_NOSIGNAL)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
