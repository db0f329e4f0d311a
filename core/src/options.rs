//! A client's settings.

use std::{fmt, path::PathBuf, time::Duration};

/// Settings for [`Client::connect_with`](crate::Client::connect_with).
#[derive(Clone, Debug)]
pub struct Options {
    /// Unread bytes that each subscriber holds before messages are dropped and counted: 128 MiB.
    pub mailbox_limit: usize,
    /// Unread bytes that all of this process's subscribers on the bus hold together.
    /// `None` leaves it as it is, which at first is 1 GiB.
    pub memory_limit: Option<usize>,
    /// Whether publishers slow down for a reader that has fallen behind. When off, this client's
    /// publishes are not paced and its subscribers pace no one.
    pub pacing: bool,
    /// Has each subscriber keep only this many unread messages of each channel, the newest. It then
    /// slows no publisher, and what is replaced is no gap.
    pub keep_latest: Option<usize>,
    /// The database of key commands, unless the address names one. Channels ignore it.
    pub db: u32,
    /// Has every write to a key be on disk before it is acknowledged. It needs a `local://` folder on
    /// a disk, whose store is then durable for all who use it.
    pub durable: bool,
    /// Settings that apply to a Redis or Valkey server.
    pub server: ServerOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mailbox_limit: 128 << 20,
            memory_limit: None,
            pacing: true,
            keep_latest: None,
            db: 0,
            durable: false,
            server: ServerOptions::default(),
        }
    }
}

/// How to reach a server. The embedded addresses refuse credentials and TLS, and ignore the rest.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ServerOptions {
    /// The ACL user, unless the address names one.
    pub username: Option<String>,
    /// The password, unless the address has one.
    pub password: Option<String>,
    /// Turns TLS on, as `rediss://` does, and sets it up.
    pub tls: Option<Tls>,
    /// The name that `CLIENT LIST` shows.
    pub client_name: Option<String>,
    /// The longest wait for a connection. `None` is the default.
    pub connect_timeout: Option<Duration>,
    /// The longest wait for a command's reply. `None` waits as long as the link is alive.
    pub response_timeout: Option<Duration>,
    /// How often a quiet link is checked. `None` is the default.
    pub heartbeat: Option<Duration>,
    /// Roots to trust beside the system's, wherever those are used. It does not turn TLS on.
    pub extra_roots: Option<Pem>,
    /// How to reach the Sentinels of a `redis+sentinel://` address. The settings above are for the primary.
    pub sentinel: SentinelOptions,
}

/// Sentinels have users, passwords and TLS settings of their own.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SentinelOptions {
    /// The ACL user, unless the address names one.
    pub username: Option<String>,
    /// The password, unless the address has one.
    pub password: Option<String>,
    /// Turns TLS on. `rediss+sentinel://` does too, by default with the primary's settings.
    pub tls: Option<Tls>,
}

debug_as_name!(SentinelOptions);

impl ServerOptions {
    pub(crate) fn bears_on_security(&self) -> bool {
        self.username.is_some()
            || self.password.is_some()
            || self.tls.is_some()
            || self.sentinel != SentinelOptions::default()
    }
}

impl fmt::Debug for ServerOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ServerOptions")
            .field("username", &self.username)
            .field("tls", &self.tls.is_some())
            .field("client_name", &self.client_name)
            .finish_non_exhaustive()
    }
}

/// TLS settings. The default verifies the server against the system's roots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// Roots to trust in place of the system's.
    pub ca: Option<Pem>,
    /// The client's certificate chain.
    pub certificate: Option<Pem>,
    /// The client's private key. Without it, the key is looked for in `certificate`.
    pub key: Option<Pem>,
    /// Accepts any server certificate.
    pub insecure: bool,
    /// The name to send, and to look for in the server's certificate, in place of the address's host.
    pub server_name: Option<String>,
}

/// Where PEM text comes from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Pem {
    /// A file to read.
    File(PathBuf),
    /// The text itself.
    Text(Vec<u8>),
}

/// Leaves out the text, which may be a private key.
impl fmt::Debug for Pem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pem::File(path) => formatter.debug_tuple("File").field(path).finish(),
            Pem::Text(_) => formatter.debug_tuple("Text").finish_non_exhaustive(),
        }
    }
}
