//! Serves a bus to Redis clients, in RESP2 and RESP3.
//!
//! ```
//! use nearcast::{
//!     Client,
//!     listener::{Config, Listener},
//! };
//!
//! let client = Client::connect("memory://")?;
//! let listener = Listener::start(&client, Config { port: 0, ..Config::default() })?;
//! println!("redis-cli -u {}", listener.address());
//! # Ok::<(), nearcast::Error>(())
//! ```
//!
//! A client that keeps reading loses nothing. One that has lost a message is disconnected, since
//! the protocol has no way to tell it.

mod buffer;
mod connection;
mod endpoint;
mod output;
mod output_limits;
mod parser;
mod server;
mod session;

use std::{
    fmt, io,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    time::Instant,
};

use self::{
    endpoint::Endpoint,
    output_limits::OutputLimits,
    server::{Control, Order, Server},
    session::Settings,
};
use crate::{
    Client, Error, ErrorKind, Options, Result,
    sys::{
        self, Lock,
        fork::{PerProcess, PrivateFd},
    },
};

/// Where a [`Listener`] listens, and what it allows.
#[derive(Clone)]
pub struct Config {
    /// The address or host name: `127.0.0.1`. Any but loopback needs a password.
    pub bind: String,
    /// The TCP port: 6379. Zero takes a free one.
    pub port: u16,
    /// A Unix socket to listen on in place of a port. Only this user can connect to it.
    pub unix_socket: Option<PathBuf>,
    /// What clients must give to `AUTH` or `HELLO`.
    pub password: Option<String>,
    /// The most connections at once: 16,384.
    pub max_clients: usize,
    /// The bytes of unfinished commands and unread replies that all clients may hold together:
    /// 256 MiB. Past it, the client that holds most is disconnected.
    pub memory_limit: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: "127.0.0.1".to_owned(),
            port: 6379,
            unix_socket: None,
            password: None,
            max_clients: 16_384,
            memory_limit: 256 << 20,
        }
    }
}

impl Config {
    fn into_settings(self, options: &Options, port: Option<u16>) -> Settings {
        Settings {
            password: self.password,
            limits: OutputLimits::new(options.mailbox_limit),
            port: port.unwrap_or(0),
            max_clients: self.max_clients,
            memory_limit: self.memory_limit,
            started: Instant::now(),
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

/// Serves a bus on a thread of its own. Dropping it closes its socket and every connection.
///
/// A forked child keeps none of its sockets, and dropping it there does nothing.
pub struct Listener {
    address: String,
    port: Option<u16>,
    _running: PerProcess<Running>,
}

struct Running {
    control: Arc<Control>,
    /// Disconnects once the loop has closed its sockets.
    stopped: Mutex<mpsc::Receiver<()>>,
}

impl Listener {
    /// Starts to serve `client`'s bus. Clients can connect as soon as this returns.
    pub fn start(client: &Client, config: Config) -> Result<Self> {
        if config.password.as_deref() == Some("") {
            return Err(Error::new(ErrorKind::Argument, "the listener's password is empty"));
        }
        let endpoint = Endpoint::open(&config)?;
        let (address, port) = (endpoint.url(), endpoint.port());
        if endpoint.is_at(&client.address()) {
            return Err(Error::new(
                ErrorKind::Argument,
                format!("cannot serve {address} at that same address"),
            ));
        }
        let server =
            Server::new(Some((endpoint, client.clone())), config.into_settings(client.options(), port))?;
        let running = PerProcess::new();
        running.get_or_make(|_| Running::start(server))?;
        Ok(Self { address, port, _running: running })
    }

    /// Where clients connect, as a `redis://` or `unix://` URL with no password.
    pub fn address(&self) -> String {
        self.address.clone()
    }

    /// The TCP port, unless it listens on a Unix socket.
    pub fn port(&self) -> Option<u16> {
        self.port
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Listener({})", self.address)
    }
}

impl Running {
    fn start(server: Server) -> Result<Self> {
        let control = server.control();
        let (running, stopped) = mpsc::channel();
        sys::spawn_background("nearcast-resp", move || {
            server.run();
            drop(running);
        })?;
        Ok(Self { control, stopped: Mutex::new(stopped) })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.control.send(Order::Stop);
        let _ = self.stopped.get_mut().map(|stopped| stopped.recv());
    }
}

/// Opens a RESP session on `client`'s bus with no port: the stream behaves as a connection to Redis.
///
/// One thread serves all such sessions of a process. A forked child opens its own.
pub fn connect(client: &Client) -> Result<UnixStream> {
    static PORTLESS: PerProcess<Lock<Option<Running>>> = PerProcess::new();
    let mut portless = PORTLESS.get_or_make(|_| Ok::<_, Error>(Lock::default()))?.lock();
    let running = match &mut *portless {
        Some(running) => running,
        none => {
            // The clients are this process itself, which needs no guarding against.
            let config = Config { max_clients: usize::MAX, memory_limit: usize::MAX, ..Config::default() };
            none.insert(Running::start(Server::new(None, config.into_settings(&Options::default(), None))?)?)
        }
    };
    let (theirs, ours) = socket_pair().map_err(|cause| Error::io("create a socket pair", cause))?;
    running.control.send(Order::Serve(ours, client.clone()));
    Ok(theirs)
}

fn socket_pair() -> io::Result<(UnixStream, PrivateFd)> {
    let mut theirs = None;
    let ours = PrivateFd::open(|| {
        let (one, other) = UnixStream::pair()?;
        theirs = Some(one);
        other.set_nonblocking(true).map(|()| other.into())
    })?;
    Ok((theirs.expect("set along with the other end"), ours))
}
