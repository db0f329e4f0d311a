//! Windows has no `socketpair`.

use std::{
    io,
    net::{Ipv4Addr, TcpListener, TcpStream},
};

/// Two ends of a connection, through a port that is open only until they are joined.
pub(crate) fn connected_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let one = TcpStream::connect(listener.local_addr()?)?;
    loop {
        // Another program may have been quicker to connect.
        let (other, peer) = listener.accept()?;
        if peer == one.local_addr()? {
            return one.set_nodelay(true).and(other.set_nodelay(true)).map(|()| (one, other));
        }
    }
}
