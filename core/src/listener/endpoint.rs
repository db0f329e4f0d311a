//! The socket that clients connect to.

use std::{
    fs::{self, Permissions},
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::{
            fs::{FileTypeExt, PermissionsExt},
            net::UnixStream,
        },
    },
    path::{self, Path, PathBuf},
    time::Duration,
};

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use socket2::{Domain, SockAddr, SockRef, Socket, TcpKeepalive, Type};
use url::Url;

use super::Config;
use crate::{Error, ErrorKind, Result, sys::fork::PrivateFd};

/// The system lowers this to its own maximum.
const BACKLOG: i32 = 16_384;
/// As in Redis: a subscriber whose host vanished is noticed, though nothing is sent to it.
const KEEPALIVE: Duration = Duration::from_secs(300);
const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#');

pub(super) struct Endpoint {
    socket: PrivateFd,
    place: Place,
}

enum Place {
    Tcp(SocketAddr),
    File(PathBuf),
}

impl Endpoint {
    pub fn open(config: &Config) -> Result<Self> {
        match &config.unix_socket {
            Some(path) => Self::open_file(path).map_err(|cause| Error::file("listen on", path, cause)),
            None => {
                let address = permitted_address(config)?;
                Self::open_port(address).map_err(|cause| Error::io(&format!("listen on {address}"), cause))
            }
        }
    }

    fn open_port(address: SocketAddr) -> io::Result<Self> {
        let descriptor = new_socket(Domain::for_address(address))?;
        let socket = SockRef::from(&descriptor);
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        let place = Place::Tcp(socket.local_addr()?.as_socket().unwrap_or(address));
        Ok(Self { socket: descriptor, place })
    }

    fn open_file(path: &Path) -> io::Result<Self> {
        let socket = new_socket(Domain::UNIX)?;
        let place = Place::File(path::absolute(path)?);
        if is_abandoned_socket(path) {
            fs::remove_file(path)?;
        }
        SockRef::from(&socket).bind(&SockAddr::unix(path)?)?;
        let endpoint = Self { socket, place };
        // No one can connect before `listen`.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        SockRef::from(&endpoint.socket).listen(BACKLOG)?;
        Ok(endpoint)
    }

    pub fn url(&self) -> String {
        match &self.place {
            Place::Tcp(address) => format!("redis://{address}"),
            Place::File(path) => {
                format!("unix://{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATH))
            }
        }
    }

    /// Whether a client of `url` would reach this very socket, and so pass commands round for ever.
    pub fn is_at(&self, url: &str) -> bool {
        let (Place::Tcp(own), Ok(parsed)) = (&self.place, Url::parse(url)) else { return url == self.url() };
        let host = parsed.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let ip = if host == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { host.parse::<IpAddr>() };
        !matches!(parsed.scheme(), "memory" | "local")
            && parsed.port().unwrap_or(6379) == own.port()
            && ip.is_ok_and(|ip| ip == own.ip() || ip.is_loopback() && own.ip().is_unspecified())
    }

    pub fn port(&self) -> Option<u16> {
        if let Place::Tcp(address) = self.place { Some(address.port()) } else { None }
    }

    /// A client's socket, with its address and the listener's.
    pub fn accept(&self) -> io::Result<(PrivateFd, [String; 2])> {
        let mut peer = None;
        let descriptor = PrivateFd::open(|| {
            let (socket, address) = SockRef::from(&self.socket).accept()?;
            peer = address.as_socket();
            io::Result::Ok(socket.into())
        })?;
        let socket = SockRef::from(&descriptor);
        socket.set_nonblocking(true)?;
        let route = match (&self.place, peer) {
            (Place::Tcp(own), Some(peer)) => {
                socket.set_tcp_nodelay(true)?;
                socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                [peer.to_string(), own.to_string()]
            }
            _ => [(); 2].map(|()| format!("{}:0", self.url().trim_start_matches("unix://"))),
        };
        Ok((descriptor, route))
    }
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if let Place::File(path) = &self.place {
            let _ = fs::remove_file(path);
        }
    }
}

fn permitted_address(config: &Config) -> Result<SocketAddr> {
    let host = config.bind.trim().trim_start_matches('[').trim_end_matches(']');
    let refuse = |cause: &str| Error::new(ErrorKind::Argument, format!("cannot listen on {host:?}: {cause}"));
    let found = (host, config.port).to_socket_addrs().map_err(|cause| refuse(&cause.to_string()))?;
    // Clients try 127.0.0.1 by default, so `localhost` had better be that.
    let address = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| refuse("it has no address"))?;
    match address.ip().to_canonical().is_loopback() || config.password.is_some() {
        true => Ok(address),
        false => Err(refuse("other hosts could reach it, so it needs a password")),
    }
}

fn new_socket(domain: Domain) -> io::Result<PrivateFd> {
    let descriptor = PrivateFd::open(|| Socket::new(domain, Type::STREAM, None).map(Into::into))?;
    SockRef::from(&descriptor).set_nonblocking(true)?;
    Ok(descriptor)
}

/// What a listener that was killed leaves behind.
fn is_abandoned_socket(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|status| status.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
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
