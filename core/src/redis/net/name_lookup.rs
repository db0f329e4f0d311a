//! Looks up a host name, for no longer than a deadline allows.

use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    sync::mpsc,
    time::Duration,
};

use crate::sys::Thread;

pub fn look_up(host: &str, port: u16, timeout: Duration) -> io::Result<Vec<SocketAddr>> {
    if let Ok(ip) = host.parse::<IpAddr>() {
        return Ok(vec![(ip, port).into()]);
    }
    let name = (host.to_owned(), port);
    within(timeout, move || name.to_socket_addrs().map(Iterator::collect))
}

/// The system's resolver takes no timeout, so it runs on a thread that is left to finish by itself.
fn within<T: Send + 'static>(
    timeout: Duration,
    resolve: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, outcome) = mpsc::sync_channel(1);
    Thread::spawn("nearcast-lookup", move || _ = sender.send(resolve())).map_err(io::Error::other)?;
    let is_late = |_| Err(io::Error::new(io::ErrorKind::TimedOut, "the name server did not answer in time"));
    outcome.recv_timeout(timeout).unwrap_or_else(is_late)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resolver_that_never_answers_is_given_up_on() {
        let (_answer, silence) = mpsc::channel::<()>();
        let error =
            within(Duration::from_millis(10), move || silence.recv().map_err(io::Error::other)).unwrap_err();
        assert_eq!(
            (error.kind(), &*error.to_string()),
            (io::ErrorKind::TimedOut, "the name server did not answer in time")
        );
    }
}
