//! Stream sockets that raise no SIGPIPE: on a TCP port, or on a file.

use std::{
    fs::{self, Permissions},
    io::{self, IoSlice, Read, Write},
    net::SocketAddr,
    ops::Deref,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{self, Path, PathBuf},
    time::Duration,
};

use rustix::{buffer::spare_capacity, io::retry_on_intr};
use socket2::{Domain, SockAddr, TcpKeepalive, Type};

use super::{descriptor::Descriptor, doorbell::waitable};

/// The end of [`Socket::pair`] that the program gets.
pub(crate) use std::os::unix::net::UnixStream as LocalStream;

/// The system lowers this to its own maximum.
const BACKLOG: i32 = 16_384;
/// As in Redis: a client whose host has vanished is noticed, though nothing is sent to it.
const KEEPALIVE: Duration = Duration::from_secs(300);

/// It dereferences to socket2's, for the options that every system has.
pub(crate) struct Socket(Descriptor<socket2::Socket>);

impl Socket {
    fn new(domain: Domain) -> io::Result<Self> {
        Descriptor::open(|| socket2::Socket::new(domain, Type::STREAM, None)).map(Self)
    }

    pub fn connect(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = Self::new(Domain::for_address(address))?;
        socket.set_tcp_nodelay(true)?;
        socket.connect_timeout(&address.into(), timeout).map(|()| socket)
    }

    pub fn connect_to_file(path: &Path, timeout: Duration) -> io::Result<Self> {
        let socket = Self::new(Domain::UNIX)?;
        // Without blocking, a full backlog would be an error. This bounds the wait instead.
        socket.set_write_timeout(Some(timeout))?;
        socket.0.connect(&SockAddr::unix(path)?).map(|()| socket)
    }

    /// Has the system give up on a TCP link that is dead for about twice `time`, though nothing is sent on it.
    pub fn probe_when_quiet(&self, time: Duration) {
        let bounded = |time: Duration| time.clamp(Duration::from_secs(1), KEEPALIVE);
        let probes = TcpKeepalive::new().with_time(bounded(time)).with_interval(bounded(time / 3));
        // Some sandboxes lack the option, and the link works without it.
        let _ = self.set_tcp_keepalive(&probes.with_retries(3));
    }

    /// This socket and those that it accepts do not block.
    pub fn listen(address: SocketAddr) -> io::Result<Self> {
        let socket = Self::new(Domain::for_address(address))?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.begin_listening()
    }

    /// Only this user can connect. A socket that a killed listener left behind is replaced.
    pub fn listen_on_file(path: &Path) -> io::Result<(Self, SocketFile)> {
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
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok((socket.begin_listening()?, file))
    }

    fn begin_listening(self) -> io::Result<Self> {
        self.set_nonblocking(true)?;
        self.0.listen(BACKLOG).map(|()| self)
    }

    /// A client's socket, and its address if it came through a port.
    pub fn accept(&self) -> io::Result<(Self, Option<SocketAddr>)> {
        let mut peer = None;
        let socket = Descriptor::open(|| {
            let (socket, address) = self.0.accept()?;
            peer = address.as_socket();
            if peer.is_some() {
                socket.set_tcp_nodelay(true)?;
                socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
            }
            socket.set_nonblocking(true).map(|()| socket)
        })?;
        Ok((Self(socket), peer))
    }

    /// Two ends of a connection. Ours does not block.
    pub fn pair() -> io::Result<(LocalStream, Self)> {
        let mut theirs = None;
        let ours = Descriptor::open(|| {
            let (one, other) = LocalStream::pair()?;
            theirs = Some(one);
            other.set_nonblocking(true).map(|()| other.into())
        })?;
        Ok((theirs.expect("set along with the other end"), Self(ours)))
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
