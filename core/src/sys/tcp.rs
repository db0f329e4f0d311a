//! Connects and listens on TCP ports.

use std::{io, net::SocketAddr, time::Duration};

use socket2::{Domain, TcpKeepalive};

use super::os::Socket;

/// As in Redis: a client whose host has vanished is noticed, though nothing is sent to it.
const KEEPALIVE: Duration = Duration::from_secs(300);

impl Socket {
    pub fn connect(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = Self::new(Domain::for_address(address))?;
        socket.set_tcp_nodelay(true)?;
        if address.ip().to_canonical().is_loopback() {
            socket.fail_at_first_refusal();
        }
        socket.connect_timeout(&address.into(), timeout).map(|()| socket)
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
        // On Windows the option would let two listen on one port, and a restart does not need it.
        socket.set_reuse_address(cfg!(unix))?;
        socket.bind(&address.into())?;
        socket.begin_listening()
    }

    /// A client's socket, and its address if it came through a port.
    pub fn accept(&self) -> io::Result<(Self, Option<SocketAddr>)> {
        let mut peer = None;
        let socket = Self::open(|| {
            let (socket, address) = (**self).accept()?;
            peer = address.as_socket();
            if peer.is_some() {
                // On macOS these fail once the client has gone, which the first read then shows.
                let _ = socket.set_tcp_nodelay(true);
                let _ = socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
            }
            socket.set_nonblocking(true).map(|()| socket)
        })?;
        Ok((socket, peer))
    }
}
