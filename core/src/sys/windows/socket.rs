//! Stream sockets: what is not the same on every system.

use std::{
    io::{self, IoSlice, Read, Write},
    net::Shutdown,
    ops::Deref,
    os::windows::io::AsRawSocket,
    path::Path,
    ptr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use socket2::{Domain, Type};
use windows_sys::Win32::Networking::WinSock::{
    IOC_IN, IOC_VENDOR, SOCKET, SOMAXCONN, TCP_INITIAL_RTO_PARAMETERS, WSAIoctl,
};

use super::{
    loopback::connected_pair,
    wait::{Source, Waitable},
};

/// The end of [`Socket::pair`] that the program gets.
pub(crate) use std::net::TcpStream as LocalStream;

/// It dereferences to socket2's, for the options that every system has.
pub(crate) struct Socket {
    socket: Arc<socket2::Socket>,
    /// The same one, as a build without socket2 can name it.
    source: Arc<dyn AsRawSocket + Send + Sync>,
    is_shut_down: AtomicBool,
}

/// There is never one here.
pub(crate) enum SocketFile {}

impl Socket {
    pub(in crate::sys) fn open(open: impl FnOnce() -> io::Result<socket2::Socket>) -> io::Result<Self> {
        let socket = Arc::new(open()?);
        Ok(Self { source: socket.clone(), socket, is_shut_down: AtomicBool::new(false) })
    }

    pub(in crate::sys) fn new(domain: Domain) -> io::Result<Self> {
        Self::open(|| socket2::Socket::new(domain, Type::STREAM, None))
    }

    /// Windows repeats a refused attempt to connect for two seconds. This ends the repeats after a lost
    /// packet too, so it is only for loopback. An older system lacks the setting, and is only slower.
    pub(in crate::sys) fn fail_at_first_refusal(&self) {
        // The values are from mstcpip.h.
        const SIO_TCP_INITIAL_RTO: u32 = IOC_IN | IOC_VENDOR | 17;
        const UNSPECIFIED_RTT: u16 = u16::MAX;
        const NO_SYN_RETRANSMISSIONS: u8 = u8::MAX - 1;
        let setting = TCP_INITIAL_RTO_PARAMETERS {
            Rtt: UNSPECIFIED_RTT,
            MaxSynRetransmissions: NO_SYN_RETRANSMISSIONS,
        };
        let (socket, size, mut returned) = (self.as_raw_socket() as SOCKET, size_of_val(&setting) as u32, 0);
        let (input, output) = ((&raw const setting).cast(), ptr::null_mut());
        // SAFETY: the socket is open, and the call is not overlapped, so `setting` and `returned` outlive it.
        unsafe {
            WSAIoctl(
                socket,
                SIO_TCP_INITIAL_RTO,
                input,
                size,
                output,
                0,
                &mut returned,
                ptr::null_mut(),
                None,
            )
        };
    }

    pub fn connect_to_file(_: &Path, _: Duration) -> io::Result<Self> {
        Err(no_unix_sockets())
    }

    pub fn listen_on_file(_: &Path, _mode: u32) -> io::Result<(Self, SocketFile)> {
        Err(no_unix_sockets())
    }

    pub(in crate::sys) fn begin_listening(self) -> io::Result<Self> {
        self.set_nonblocking(true)?;
        self.socket.listen(SOMAXCONN as i32).map(|()| self)
    }

    /// Two ends of a connection. Ours does not block.
    pub fn pair() -> io::Result<(LocalStream, Self)> {
        let (theirs, ours) = connected_pair()?;
        Ok((theirs, Self::open(|| ours.set_nonblocking(true).map(|()| ours.into()))?))
    }

    pub fn is_ours(&self) -> bool {
        true
    }

    /// Shutting both ways down also ends a wait for input.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.is_shut_down.fetch_or(how == Shutdown::Both, SeqCst);
        self.socket.shutdown(how)
    }

    /// Reads once, into the buffer's spare capacity.
    pub fn append_to(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let length = self.recv(buffer.spare_capacity_mut())?;
        // SAFETY: that many bytes of the spare capacity have been filled.
        unsafe { buffer.set_len(buffer.len() + length) };
        Ok(length)
    }
}

fn no_unix_sockets() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "nearcast has no Unix sockets on Windows; use a TCP port")
}

impl Deref for Socket {
    type Target = socket2::Socket;

    fn deref(&self) -> &socket2::Socket {
        &self.socket
    }
}

impl Waitable for Socket {
    fn source(&self) -> Source<'_> {
        Source::Socket(&self.source, &self.is_shut_down)
    }
}

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.socket).read(buffer)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(bytes)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.send_vectored(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
