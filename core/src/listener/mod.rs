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
mod command_lists;
mod config;
mod connection;
mod event_loop;
mod listen_socket;
mod output;
mod output_limits;
mod parser;
mod piece_queue;
mod session;
mod shape;

use std::{fmt, sync::Arc};

#[doc(hidden)]
pub use self::command_lists::{direct_commands, stateful_commands};
pub use self::config::Config;
use self::{
    event_loop::{ControlMessage, ControlQueue, EventLoop},
    listen_socket::ListenSocket,
};
use crate::{
    Client, Error, ErrorKind, Result,
    sys::{LocalStream, Lock, PerProcess, Socket, Thread},
};

/// Serves a bus on a thread of its own. Dropping it closes its socket and every connection.
///
/// A forked child keeps none of its sockets, and dropping it there does nothing.
pub struct Listener {
    address: String,
    port: Option<u16>,
    _thread: PerProcess<ListenerThread>,
}

struct ListenerThread {
    control: Arc<ControlQueue>,
    thread: Option<Thread>,
}

impl Listener {
    /// Starts to serve `client`'s bus. Clients can connect as soon as this returns.
    pub fn start(client: &Client, config: Config) -> Result<Self> {
        if config.password.as_deref() == Some("") {
            return Err(Error::new(ErrorKind::Argument, "the listener's password is empty"));
        }
        let listen_socket = ListenSocket::open(&config)?;
        let (address, port) = (listen_socket.url.clone(), listen_socket.port());
        if listen_socket.is_at(&client.address()) {
            let text = format!("cannot serve {address} at that same address");
            return Err(Error::new(ErrorKind::Argument, text));
        }
        let event_loop = EventLoop::new(Some((listen_socket, client.clone())), config)?;
        let thread = PerProcess::new();
        thread.get_or_make(|_| ListenerThread::start(event_loop))?;
        Ok(Self { address, port, _thread: thread })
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

impl ListenerThread {
    fn start(event_loop: EventLoop) -> Result<Self> {
        let control = event_loop.control.clone();
        Ok(Self { control, thread: Some(Thread::spawn("nearcast-resp", move || event_loop.run())?) })
    }
}

impl Drop for ListenerThread {
    fn drop(&mut self) {
        let _ = self.control.send(ControlMessage::Stop);
        self.thread.take().into_iter().for_each(Thread::join);
    }
}

/// Opens a RESP session on `client`'s bus with no port: the stream behaves as a connection to Redis.
///
/// One thread serves all such sessions of a process, and ends with the last one. To wait for that,
/// shut the stream down for writing and read it to its end. A forked child opens its own sessions.
pub fn connect(client: &Client) -> Result<LocalStream> {
    static PORTLESS: PerProcess<Lock<Option<ListenerThread>>> = PerProcess::new();
    let (theirs, ours) = Socket::pair().map_err(|cause| Error::io("create a socket pair", cause))?;
    let mut message = ControlMessage::Serve(ours, client.clone());
    let mut portless = PORTLESS.get_or_default().lock();
    loop {
        if let Some(thread) = &*portless {
            let Err(refused) = thread.control.send(message) else { return Ok(theirs) };
            message = refused;
        }
        // The only client is this process itself, so there are no limits.
        let config = Config { max_clients: usize::MAX, memory_limit: usize::MAX, ..Config::default() };
        *portless = Some(ListenerThread::start(EventLoop::new(None, config)?)?);
    }
}
