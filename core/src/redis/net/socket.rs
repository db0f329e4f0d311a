//! A socket that raises no SIGPIPE, and that a forked child does not keep.

use std::{
    io::{self, Read, Write},
    net::ToSocketAddrs,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
    time::{Duration, Instant},
};

use socket2::{SockAddr, SockRef, Type};

use crate::{redis::topology::Location, sys::fork::PrivateFd};

#[derive(Clone)]
pub struct Socket(Arc<PrivateFd>);

impl Socket {
    /// A blocking socket, on the first of the location's addresses that answers.
    pub fn connect(location: &Location, deadline: Instant) -> io::Result<Self> {
        let addresses: Vec<SockAddr> = match location {
            Location::Tcp(host, port) => (&**host, *port).to_socket_addrs()?.map(SockAddr::from).collect(),
            Location::Unix(path) => vec![SockAddr::unix(path)?],
        };
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for (tried, address) in addresses.iter().enumerate() {
            // An address that is silent must leave time for the rest.
            let share = time_left(deadline)? / (addresses.len() - tried) as u32;
            outcome = outcome.or_else(|_| Self::connect_to(address, share));
        }
        outcome
    }

    fn connect_to(address: &SockAddr, timeout: Duration) -> io::Result<Self> {
        let open = || socket2::Socket::new(address.domain(), Type::STREAM, None).map(OwnedFd::from);
        let socket = Self(Arc::new(PrivateFd::open(open)?));
        if address.is_unix() {
            // Without blocking, a full backlog would be an error. This bounds the wait instead.
            socket.options().set_write_timeout(Some(timeout))?;
            socket.options().connect(address)?;
        } else {
            socket.options().set_tcp_nodelay(true)?;
            socket.options().connect_timeout(address, timeout)?;
        }
        Ok(socket)
    }

    /// Makes blocking reads and writes give up at `deadline`.
    pub fn limit_to(&self, deadline: Instant) -> io::Result<()> {
        let timeout = Some(time_left(deadline)?);
        self.options().set_read_timeout(timeout).and(self.options().set_write_timeout(timeout))
    }

    pub fn options(&self) -> SockRef<'_> {
        SockRef::from(self)
    }
}

/// Never close to zero, which as a socket's timeout means none.
fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
    Ok(left.max(Duration::from_millis(1)))
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| rustix::io::read(&*self, &mut *buffer))?)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.options().send_with_flags(bytes, libc::MSG_NOSIGNAL)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A socket, with or without TLS on it.
pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}
