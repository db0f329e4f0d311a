//! A listener's options.

use std::{fmt, path::PathBuf};

use crate::address::DEFAULT_PORT;

/// Where a [`Listener`](super::Listener) listens, and what it allows.
#[derive(Clone)]
pub struct Config {
    /// The address or host name: `127.0.0.1`. Any but loopback needs a password.
    pub bind: String,
    /// The TCP port: 6379. Zero takes a free one.
    pub port: u16,
    /// A Unix socket to listen on in place of a port.
    pub unix_socket: Option<PathBuf>,
    /// The mode of its file, which says who can connect: `0o600`, for only this user.
    pub unix_socket_mode: u32,
    /// What clients must give to `AUTH` or `HELLO`. With none, only this user and root are admitted.
    pub password: Option<String>,
    /// The most connections at once: 16,384.
    pub max_clients: usize,
    /// The bytes of unfinished commands and unread replies that all clients may hold together:
    /// 256 MiB. Past it, the client that holds most is disconnected. A reply that would pass it is an error.
    pub memory_limit: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: "127.0.0.1".to_owned(),
            port: DEFAULT_PORT,
            unix_socket: None,
            unix_socket_mode: 0o600,
            password: None,
            max_clients: 16_384,
            memory_limit: 256 << 20,
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Config")
            .field("bind", &self.bind)
            .field("port", &self.port)
            .field("unix_socket", &self.unix_socket)
            .finish_non_exhaustive()
    }
}
