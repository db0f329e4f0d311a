//! The socket that clients connect to.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
};

use super::Config;
use crate::{
    Error, ErrorKind, Result,
    address::{DEFAULT_PORT, Parts, server_address},
    sys::{Socket, SocketFile, SocketOwners, User},
};

pub(super) struct ListenSocket {
    pub socket: Socket,
    pub url: String,
    /// `None` for a Unix socket.
    address: Option<SocketAddr>,
    /// Present for a port with no password, if the system can say who connects.
    owners: Option<SocketOwners>,
    _file: Option<SocketFile>,
}

pub(super) struct AcceptedSocket {
    pub socket: Socket,
    /// The client's address and the listener's.
    pub addresses: [String; 2],
    /// Why the client is turned away, if it is.
    pub refusal: Option<Error>,
}

impl ListenSocket {
    pub fn open(config: &Config) -> Result<Self> {
        let Some(path) = &config.unix_socket else {
            let address = permitted_address(config)?;
            return Self::open_port(address, config)
                .map_err(|cause| Error::io(&format!("listen on {address}"), cause));
        };
        let mode = config.unix_socket_mode;
        if mode > 0o777 {
            let text =
                format!("the socket's mode must be at most 0o777, as 0o660 is, and it is {mode} ({mode:#o})");
            return Err(Error::new(ErrorKind::Argument, text));
        }
        let (socket, file) =
            Socket::listen_on_file(path, mode).map_err(|cause| Error::file("listen on", path, cause))?;
        let url = server_address(None, None, Some(path))?;
        Ok(Self { socket, url, address: None, owners: None, _file: Some(file) })
    }

    fn open_port(address: SocketAddr, config: &Config) -> io::Result<Self> {
        let socket = Socket::listen(address)?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        let owners = if config.password.is_none() { SocketOwners::new(address)? } else { None };
        Ok(Self { socket, url: format!("redis://{address}"), address: Some(address), owners, _file: None })
    }

    pub fn port(&self) -> Option<u16> {
        self.address.map(|address| address.port())
    }

    /// Whether a client of `url` would reach this very socket, and so pass commands round for ever.
    pub fn is_at(&self, url: &str) -> bool {
        let (Some(own), Some(parts)) = (self.address, Parts::of(url)) else { return url == self.url };
        let with_port =
            parts.authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((parts.authority, DEFAULT_PORT));
        let host = host.trim_matches(['[', ']']);
        let ip = if matches!(host, "localhost" | "") {
            Ok(Ipv4Addr::LOCALHOST.into())
        } else {
            host.parse::<IpAddr>()
        };
        !matches!(&*parts.scheme, "memory" | "local")
            && port == own.port()
            && ip.is_ok_and(|ip| ip == own.ip() || ip.is_loopback() && own.ip().is_unspecified())
    }

    pub fn accept(&self) -> io::Result<AcceptedSocket> {
        let (socket, peer) = self.socket.accept()?;
        let (Some(own), Some(peer)) = (self.address, peer) else {
            let addresses = [(); 2].map(|()| format!("{}:0", self.url.trim_start_matches("unix://")));
            return Ok(AcceptedSocket { socket, addresses, refusal: None });
        };
        let user = User::current();
        let is_admitted =
            |owners: &SocketOwners| owners.owner(peer, own).is_some_and(|peer| peer.can_act_as(user));
        let refusal = (!self.owners.iter().all(is_admitted)).then(|| {
            Error::response(format!(
                "DENIED this nearcast listener has no password, so it admits only {user}. To let others in, \
                 set a password: NEARCAST_PASSWORD for nearcast serve, or the password option of serve"
            ))
        });
        Ok(AcceptedSocket { socket, addresses: [peer.to_string(), own.to_string()], refusal })
    }
}

fn permitted_address(config: &Config) -> Result<SocketAddr> {
    let host = config.bind.trim().trim_start_matches('[').trim_end_matches(']');
    let refuse = |cause: &str| Error::new(ErrorKind::Argument, format!("cannot listen on {host:?}: {cause}"));
    let found = (host, config.port).to_socket_addrs().map_err(|cause| refuse(&cause.to_string()))?;
    // Clients try 127.0.0.1 by default, so IPv4 is preferred when a name such as `localhost` has both.
    let address = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| refuse("it has no address"))?;
    match address.ip().to_canonical().is_loopback() || config.password.is_some() {
        true => Ok(address),
        false => Err(refuse("other hosts could reach it, so it needs a password")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permit(bind: &str, password: Option<&str>) -> Result<String> {
        let config = Config { bind: bind.into(), password: password.map(Into::into), ..Config::default() };
        permitted_address(&config).map(|address| address.to_string())
    }

    #[test]
    fn only_loopback_goes_without_a_password() {
        for bind in ["0.0.0.0", "::", "192.0.2.1", "[2001:db8::1]", "::ffff:192.0.2.1"] {
            assert!(permit(bind, None).unwrap_err().message().ends_with("so it needs a password"), "{bind}");
            assert!(permit(bind, Some("secret")).is_ok(), "{bind}");
        }
        assert_eq!(permit(" 127.0.0.2 ", None).unwrap(), "127.0.0.2:6379");
        assert_eq!(permit("[::1]", None).unwrap(), "[::1]:6379");
        assert_eq!(permit("localhost", None).unwrap(), "127.0.0.1:6379");
    }
}
