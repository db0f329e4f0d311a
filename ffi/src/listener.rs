//! Serving a bus to Redis clients.

use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
    ptr,
};

use nearcast::Result;
#[cfg(feature = "full")]
use nearcast::listener::{self as core_listener, Config};

#[cfg(not(feature = "full"))]
use self::core_listener::Config;
use crate::{
    boundary::{create, free, given, path, text},
    client::Client,
    status::Status,
};

/// The small library has the same functions as the full one, so one header serves both.
/// cbindgen:ignore
#[cfg(not(feature = "full"))]
mod core_listener {
    use std::path::PathBuf;

    use nearcast::{Client, Error, ErrorKind, Result};

    #[derive(Default)]
    #[expect(dead_code, reason = "there is nothing to configure")]
    pub struct Config {
        pub bind: String,
        pub port: u16,
        pub unix_socket: Option<PathBuf>,
        pub password: Option<String>,
    }

    pub enum Listener {}

    impl Listener {
        pub fn start(_: &Client, _: Config) -> Result<Self> {
            Err(Error::new(
                ErrorKind::Argument,
                "this build of nearcast has no listener: it was made with SMALL=1",
            ))
        }

        pub fn address(&self) -> String {
            match *self {}
        }

        pub fn port(&self) -> Option<u16> {
            match *self {}
        }
    }
}

/// Serves a bus to Redis clients, on a thread of its own. Any thread may use it.
pub struct Listener {
    server: core_listener::Listener,
    address: CString,
}

impl Listener {
    fn start(client: Option<&Client>, config: Config) -> Result<Self> {
        let server = core_listener::Listener::start(&given(client, "client")?.0, config)?;
        Ok(Self { address: CString::new(server.address()).unwrap_or_default(), server })
    }
}

/// Lets Redis clients use `client`'s bus through a TCP port; 0 takes a free one.
///
/// `bind` is an address or host name, or NULL for 127.0.0.1. `password` may be NULL only on loopback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_serve(
    client: Option<&Client>,
    bind: *const c_char,
    port: u16,
    password: *const c_char,
    listener: Option<&mut MaybeUninit<Option<Box<Listener>>>>,
) -> Status {
    create(listener, "listener", || {
        // SAFETY: the header.
        let (bind, password) = unsafe { (text(bind, "bind")?, text(password, "password")?) };
        let default = Config::default();
        Listener::start(client, Config { bind: bind.unwrap_or(default.bind), port, password, ..default })
    })
}

/// Like nearcast_serve(), through a Unix socket that only this user can connect to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_serve_unix(
    client: Option<&Client>,
    socket_path: *const c_char,
    password: *const c_char,
    listener: Option<&mut MaybeUninit<Option<Box<Listener>>>>,
) -> Status {
    create(listener, "listener", || {
        // SAFETY: the header.
        let (socket_path, password) = unsafe { (path(socket_path), text(password, "password")?) };
        let unix_socket = Some(given(socket_path, "socket_path")?);
        Listener::start(client, Config { unix_socket, password, ..Config::default() })
    })
}

/// Where clients connect, as a redis:// or unix:// URL. It lives as long as the listener.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_listener_address(listener: Option<&Listener>) -> *const c_char {
    listener.map_or(ptr::null(), |listener| listener.address.as_ptr())
}

/// The TCP port, or 0 for a Unix socket.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_listener_port(listener: Option<&Listener>) -> u16 {
    listener.and_then(|listener| listener.server.port()).unwrap_or(0)
}

/// Closes the socket and every connection, and frees the listener.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_listener_free(listener: Option<Box<Listener>>) {
    free(listener);
}
