//! Asks the kernel which user is at the other end of a TCP connection within this host.
//!
//! The messages are those of Linux's sock_diag(7). No other system answers.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use socket2::{Domain, Protocol, Socket, Type};

use super::{
    descriptor::{Descriptor, is_out_of_descriptors},
    place::User,
};

const NETLINK: i32 = 16;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const REQUEST: u16 = 1;
const REQUEST_BYTES: u32 = 72;
const LISTENING: u8 = 10;
/// The timer of a connection of which only the addresses are left.
const TIME_WAIT: u8 = 3;

pub(crate) struct SocketOwners(Descriptor<Socket>);

impl SocketOwners {
    /// `None` if the system cannot even find the socket that listens at `address`.
    pub fn new(address: SocketAddr) -> io::Result<Option<Self>> {
        let open =
            || Socket::new(Domain::from(NETLINK), Type::DGRAM, Some(Protocol::from(NETLINK_SOCK_DIAG)));
        let owners = match cfg!(target_os = "linux").then(|| Descriptor::open(open)) {
            // A lack of descriptors is temporary, and must not turn the check off.
            Some(Err(cause)) if is_out_of_descriptors(&cause) => return Err(cause),
            opened => opened.and_then(Result::ok).map(Self),
        };
        Ok(owners.filter(|owners| owners.ask(address, SocketAddr::new(address.ip(), 0)).is_some()))
    }

    /// The owner of the socket at `peer` that is connected to `own`. `None` once it is gone.
    pub fn owner(&self, peer: SocketAddr, own: SocketAddr) -> Option<User> {
        let reply = self.ask(peer, own)?;
        let word = |index: usize| u32::from_ne_bytes(reply.as_chunks().0[index]);
        let (state, timer, user, is_open) = (reply[17], reply[18], word(20), word(21) != 0);
        // With no such connection, the kernel answers with any socket that listens on that port.
        let is_named =
            state != LISTENING && timer != TIME_WAIT && (is_open || user != 0 || names_closed_sockets());
        is_named.then_some(User(user))
    }

    fn ask(&self, source: SocketAddr, destination: SocketAddr) -> Option<[u8; 88]> {
        let family = if source.ip().to_canonical().is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let padded = |address: SocketAddr| match address.ip().to_canonical() {
            IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(ip) => ip.octets(),
        };
        let (any_state, no_interface, no_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
        let request: [&[u8]; _] = [
            &REQUEST_BYTES.to_ne_bytes(),
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &REQUEST.to_ne_bytes(),
            &[0; 8],
            &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
            &any_state,
            &source.port().to_be_bytes(),
            &destination.port().to_be_bytes(),
            &padded(source),
            &padded(destination),
            &no_interface,
            &no_cookie,
        ];
        let mut reply = [0; 88];
        self.0.send(&request.concat()).ok()?;
        let length = rustix::io::read(&self.0, &mut reply).ok()?;
        (length == reply.len() && reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()).then_some(reply)
    }
}

/// Before Linux 6.17, any socket that its program has closed shows as root's.
fn names_closed_sockets() -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    release.split(['.', '-']).take(2).map(|part| part.parse().unwrap_or(0)).ge([6u32, 17])
}
