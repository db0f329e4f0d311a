//! A connection while it still blocks: for signing in, and for asking about the servers.

use std::{
    io::{self, ErrorKind::*},
    time::Instant,
};

use super::{
    role::{self, Role},
    transport::Transport,
    wire::{self, FrameReader},
};
use crate::{
    Error, ErrorKind, Reply, Result,
    redis::{
        node::{Location, NodeAddress},
        settings::{Credentials, ServerSettings},
        tls,
    },
};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Commands,
    Subscriptions,
    /// Questions about the servers.
    Monitoring,
}

pub struct Session {
    pub(super) transport: Transport,
    input: FrameReader,
    pub location: Location,
    pub deadline: Instant,
    pub role: Role,
    pub is_cluster: bool,
    /// Why the user may not select the address's database. Channels work without it.
    pub database_refusal: Option<Error>,
}

impl Session {
    pub fn open(
        settings: &ServerSettings,
        location: &Location,
        purpose: Purpose,
        deadline: Instant,
    ) -> Result<Self> {
        let mut session = Self::sign_in(settings, &settings.credentials, location, deadline)?;
        session.greet(purpose)?;
        if let Some(name) = &settings.client_name {
            let _ = session.ask_optional(&["CLIENT", "SETNAME", name])?;
        }
        if settings.db != 0 && purpose == Purpose::Commands {
            match session.ask(&["SELECT", &settings.db.to_string()]) {
                Err(error) if is_withheld(&error) => session.database_refusal = Some(error),
                outcome => _ = outcome?,
            }
        }
        Ok(session)
    }

    /// Connects and authenticates, and sends no other command.
    pub fn sign_in(
        settings: &ServerSettings,
        credentials: &Credentials,
        location: &Location,
        deadline: Instant,
    ) -> Result<Self> {
        let transport = Transport::open(credentials.tls.as_ref(), location, settings.heartbeat, deadline)
            .map_err(|cause| {
                let is_only_server =
                    settings.sentinel.is_none() && settings.seeds == std::slice::from_ref(location);
                match cause.kind() {
                    ConnectionRefused | NotFound if is_only_server && location.is_on_this_host() => {
                        let hint = "leave the address out to use this host's own bus, which needs no server";
                        let text = format!("cannot connect to {location}: {cause}; {hint}");
                        Error::new(ErrorKind::Connection, text).caused_by(cause)
                    }
                    _ => connect_error(location, cause),
                }
            })?;
        let mut session = Self {
            transport,
            input: FrameReader::default(),
            location: location.clone(),
            deadline,
            role: Role::default(),
            is_cluster: false,
            database_refusal: None,
        };
        if credentials.username.is_some() || credentials.password.is_some() {
            session.authenticate(
                credentials.username.as_deref(),
                credentials.password.as_deref().unwrap_or_default(),
            )?;
        }
        Ok(session)
    }

    fn authenticate(&mut self, username: Option<&[u8]>, password: &[u8]) -> Result<()> {
        let command: Vec<_> = [Some(&b"AUTH"[..]), username, Some(password)].into_iter().flatten().collect();
        // Valkey does not tell a client that has not signed in which commands it lacks.
        let is_hidden = |error: &Error| error.message().starts_with("NOAUTH");
        let refusal = match self.ask(&command) {
            Err(error) if error.is_passing() => return Err(error),
            Err(error) if error.kind() == ErrorKind::Response || is_hidden(&error) => error,
            outcome => return outcome.map(drop),
        };
        // Redis quotes the arguments of a command that it does not know.
        let text = refusal.message().split(", with args").next().unwrap_or_default();
        let is_in = if text.contains("without any password configured") || text.contains("no password is set")
        {
            true
        } else if username.is_some() && text.contains("wrong number of arguments") {
            // Before version 6, and on some proxies, there are no users.
            return self.authenticate(None, password);
        } else {
            let user = username.unwrap_or(b"default");
            (is_withheld(&refusal) || is_hidden(&refusal))
                && self.ask_optional(&[&b"HELLO"[..], b"2", b"AUTH", user, password])?.is_ok()
        };
        if is_in { Ok(()) } else { Err(Error::new(ErrorKind::Authentication, text)) }
    }

    /// Learns the server's mode and role. `HELLO` needs no permission, where `INFO`, `ROLE` and `CLUSTER` do.
    fn greet(&mut self, purpose: Purpose) -> Result<()> {
        const RESP3: &[&str] = &["HELLO", "3"];
        const RESP2: &[&str] = &["HELLO", "2"];
        let is_subscriber = purpose == Purpose::Subscriptions;
        for query in [RESP3, RESP2, &["ROLE"]].into_iter().skip(usize::from(!is_subscriber)) {
            let Ok(reply @ Reply::Array(items)) = &self.ask_optional(query)? else { continue };
            self.role = Role::new(query, reply).unwrap_or_default();
            // Only RESP3 lets a connection with subscriptions ask again.
            self.role.query.take_if(|_| is_subscriber && query != RESP3);
            if let Some(mode) = role::field(items, "mode") {
                self.is_cluster = *mode == Reply::Bulk("cluster".into());
                return Ok(());
            }
            break;
        }
        self.is_cluster = matches!(self.ask_optional(&["CLUSTER", "SLOTS"])?, Ok(Reply::Array(_)));
        Ok(())
    }

    /// The inner error is the server's lasting refusal of this one command.
    pub fn ask_optional(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Result<Reply>> {
        match self.ask(command) {
            // The text for `HELLO` speaks of options that the user never gave.
            Err(error) if error.message().starts_with("NOAUTH") => {
                Err(Error::new(error.kind(), "NOAUTH Authentication required."))
            }
            Err(error) if error.kind() != ErrorKind::Response || error.is_passing() => Err(error),
            outcome => Ok(outcome),
        }
    }

    pub fn ask(&mut self, command: &[impl AsRef<[u8]>]) -> Result<Reply> {
        let mut bytes = Vec::new();
        wire::encode(&mut bytes, command);
        self.send(&bytes)?;
        self.next_reply()?
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let transport = &mut self.transport;
        let sent = transport.limit_to(self.deadline).and_then(|()| {
            transport.with_stream(|stream| stream.write_all(bytes).and_then(|()| stream.flush()))
        });
        sent.map_err(|cause| connect_error(&self.location, cause))
    }

    /// The inner error is the server's.
    pub fn next_reply(&mut self) -> Result<Result<Reply>> {
        // A server that turns a connection away says why, whatever it was asked.
        let is_turned_away = |text: &str| text.starts_with("DENIED") || text.starts_with(NO_ROOM);
        match self.receive().map_err(|cause| connect_error(&self.location, cause))? {
            Err(error) if is_turned_away(error.message()) => {
                Err(connect_error(&self.location, io::Error::other(error)))
            }
            reply => Ok(reply),
        }
    }

    fn receive(&mut self) -> io::Result<Result<Reply>> {
        loop {
            if let Some(frame) = self.input.frame()? {
                let reply = frame.reply();
                self.input.consume();
                return Ok(reply);
            }
            self.transport.limit_to(self.deadline)?;
            self.transport.with_stream(|stream| self.input.fill(stream))?;
        }
    }

    pub fn stop_blocking(self) -> Result<Self> {
        self.transport.socket.set_nonblocking(true).map_err(|cause| connect_error(&self.location, cause))?;
        Ok(self)
    }
}

const NO_ROOM: &str = "ERR max number of clients";

/// Whether the error shows that the server is there and answers.
pub fn is_from_server(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Response | ErrorKind::Authentication)
        || error.message().contains(NO_ROOM)
}

/// Whether the server lacks a command, or denies it or its channel to this user.
pub fn is_withheld(error: &Error) -> bool {
    ["NOPERM", "ERR unknown command"].iter().any(|start| error.message().starts_with(start))
}

fn connect_error(node: &NodeAddress, cause: io::Error) -> Error {
    let (kind, text) = match cause.kind() {
        TimedOut if cause.to_string().contains("name server") => (ErrorKind::Timeout, cause.to_string()),
        TimedOut | WouldBlock => (ErrorKind::Timeout, "it did not answer in time".to_owned()),
        UnexpectedEof => (ErrorKind::Connection, "it closed the connection".to_owned()),
        _ => (ErrorKind::Connection, tls::describe(&cause)),
    };
    Error::new(kind, format!("cannot connect to {node}: {text}")).caused_by(cause)
}
