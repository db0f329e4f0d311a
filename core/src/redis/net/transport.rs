//! A server's socket, with or without TLS on it.

use std::{
    io::{self, Read, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use rustls::ClientConnection;

use super::name_lookup::look_up;
use crate::{
    redis::{node::NodeAddress, tls::TlsConnector},
    sys::Socket,
};

pub(super) struct Transport {
    /// Shared with a caller that sleeps on it.
    pub socket: Arc<Socket>,
    tls: Option<Box<ClientConnection>>,
}

pub(super) trait ReadWrite: Read + Write {}

impl<T: Read + Write> ReadWrite for T {}

impl Transport {
    /// Its socket blocks at first.
    pub fn open(
        tls: Option<&TlsConnector>,
        node: &NodeAddress,
        heartbeat: Duration,
        deadline: Instant,
    ) -> io::Result<Self> {
        let socket = Arc::new(connect(node, deadline)?);
        node.host().inspect(|_| socket.probe_when_quiet(heartbeat));
        let tls = tls.zip(node.host()).map(|(tls, host)| tls.begin(host).map(Box::new)).transpose()?;
        Ok(Self { socket, tls })
    }

    /// Whether TLS holds decrypted bytes, of which the socket gives no sign.
    #[inline]
    pub fn has_buffered_input(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.wants_read())
    }

    #[inline]
    pub fn with_stream<R>(&mut self, work: impl FnOnce(&mut dyn ReadWrite) -> R) -> R {
        match &mut self.tls {
            Some(tls) => work(&mut rustls::Stream::new(&mut **tls, &mut &*self.socket)),
            None => work(&mut &*self.socket),
        }
    }

    /// Makes blocking reads and writes give up at `deadline`.
    pub fn limit_to(&self, deadline: Instant) -> io::Result<()> {
        // Threads that block may outlive the last client, after which the program may close any descriptor.
        if !self.socket.is_ours() {
            return Err(io::Error::other("the program has closed the socket"));
        }
        let timeout = Some(time_left(deadline)?);
        self.socket.set_read_timeout(timeout).and(self.socket.set_write_timeout(timeout))
    }
}

/// The result is at least a millisecond, because a socket takes a zero timeout to mean none.
fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
    Ok(left.max(Duration::from_millis(1)))
}

/// Connects to the first of the location's addresses that answers.
fn connect(location: &NodeAddress, deadline: Instant) -> io::Result<Socket> {
    let addresses: Vec<_> = match location {
        NodeAddress::Unix(path) => return Socket::connect_to_file(path, time_left(deadline)?),
        NodeAddress::Tcp(host, port) => look_up(host, *port, time_left(deadline)?)?,
    };
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for (tried, &address) in addresses.iter().enumerate() {
        // An address that is silent must leave time for the rest.
        let share = time_left(deadline)? / (addresses.len() - tried) as u32;
        outcome = outcome.or_else(|_| Socket::connect(address, share));
    }
    outcome
}
