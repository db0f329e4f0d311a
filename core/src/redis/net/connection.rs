//! One connection to a server, and the requests on it that await a reply.
//!
//! It never reconnects. When a method fails, the owner drops it, and fails or retries the requests.

use std::{
    collections::VecDeque,
    fmt::Display,
    io::{self, ErrorKind::*},
    net::Shutdown,
    ops::ControlFlow,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use super::{
    Network, Token, connect,
    role::Role,
    session::{Purpose, Session},
    timing::{DEAD_AFTER_TICKS, PING_AFTER_TICKS},
    transport::Transport,
    wire::{self, Frame, FrameReader},
};
use crate::{
    Error, ErrorKind, Result,
    redis::node::{Location, Node},
    sys::Socket,
};

/// A request of this size is written from where it is, which saves a copy.
const LARGE_REQUEST: usize = 32 << 10;
/// After this many reads, other connections get a turn.
const READS_PER_TURN: usize = 4;

enum ConnectionState {
    Connecting(mpsc::Receiver<Result<Session>>),
    Connected(Transport),
}

/// `T` is what the owner remembers about a request.
pub struct ServerConnection<T> {
    pub node: Node,
    /// Where that node is, or until it has been reached, where it was.
    pub location: Location,
    pub role: Role,
    pub is_cluster: bool,
    /// The topology's version when the connection was begun, and when its server was last found to be a replica.
    version: u64,
    replica_version: u64,
    /// Whether to fail, rather than to send anything, if the user may not select the address's database.
    pub needs_database: bool,
    pub lacks_database: bool,
    /// In the order of their replies. `None` is one whose reply no one needs, such as a heartbeat.
    pub awaited: VecDeque<Option<T>>,
    pub network: Arc<Network>,
    token: Token,
    state: ConnectionState,
    pub input: FrameReader,
    /// Requests are appended here, for [`ServerConnection::flush`] to send.
    output: Vec<u8>,
    written: usize,
    is_write_blocked: bool,
    is_watched: bool,
    /// The ticks since the server last showed that it is alive.
    pub quiet_ticks: u32,
    ticks_since_heartbeat: u32,
    /// The longest that the server may send nothing while a reply is due.
    pub reply_limit: Option<Duration>,
    /// When the next reply is overdue, if there is a limit.
    reply_deadline: Option<Instant>,
}

impl<T> ServerConnection<T> {
    pub fn open(network: &Arc<Network>, node: &Node, purpose: Purpose, token: Token) -> Self {
        let topology = network.topology.lock();
        let location = if let Node::At(location) = node { location } else { &topology.home }.clone();
        let version = topology.version;
        drop(topology);
        Self {
            node: node.clone(),
            location,
            role: Role::default(),
            is_cluster: false,
            version,
            replica_version: version,
            needs_database: false,
            lacks_database: false,
            awaited: VecDeque::new(),
            network: network.clone(),
            token,
            state: ConnectionState::Connecting(connect::start(network, node, purpose, token)),
            input: FrameReader::default(),
            output: Vec::new(),
            written: 0,
            is_write_blocked: false,
            is_watched: false,
            quiet_ticks: 0,
            ticks_since_heartbeat: 0,
            reply_limit: network.settings.response_timeout,
            reply_deadline: None,
        }
    }

    /// `None` while connecting, when nothing can have been sent.
    pub fn socket(&self) -> Option<&Arc<Socket>> {
        match &self.state {
            ConnectionState::Connecting(_) => None,
            ConnectionState::Connected(transport) => Some(&transport.socket),
        }
    }

    #[inline]
    pub fn unsent(&self) -> usize {
        self.output.len() - self.written
    }

    #[inline]
    pub fn is_writable(&self) -> bool {
        self.socket().is_some() && !self.is_write_blocked
    }

    /// Queues a command whose reply is one frame.
    pub fn push(&mut self, command: &[impl AsRef<[u8]>], request: Option<T>) {
        wire::encode(&mut self.output, command);
        self.expect_reply(request);
    }

    /// Queues a request that is already encoded.
    #[inline]
    pub fn append(&mut self, mut bytes: &[u8]) {
        if bytes.len() >= LARGE_REQUEST
            && self.output.is_empty()
            && let ConnectionState::Connected(transport) = &mut self.state
        {
            // The next flush meets any error again.
            bytes = &bytes[transport.with_stream(|stream| stream.write(bytes)).unwrap_or(0)..];
        }
        self.output.extend_from_slice(bytes);
    }

    /// Notes a request that has been put in the output.
    #[inline]
    pub fn expect_reply(&mut self, request: Option<T>) {
        self.awaited.push_back(request);
        if self.awaited.len() == 1 {
            self.restart_reply_clock();
        }
    }

    pub fn restart_reply_clock(&mut self) {
        let limit = self.reply_limit.filter(|_| self.socket().is_some());
        self.reply_deadline = limit.map(|limit| Instant::now() + limit);
        self.reply_deadline.inspect(|&deadline| self.schedule_at(deadline));
    }

    /// Sets whether the reactor reports the socket. It reports each change once, so the owner
    /// reads and writes until that would block, or asks for another turn.
    #[inline]
    pub fn watch(&mut self, wanted: bool) -> Result<()> {
        let (selector, is_change) = (&self.network.reactor.selector, self.is_watched != wanted);
        let Some(socket) = self.socket().filter(|_| is_change) else { return Ok(()) };
        let changed =
            if wanted { selector.add(&**socket, self.token, true) } else { selector.remove(&**socket) };
        changed.map(|()| self.is_watched = wanted).map_err(|cause| self.lost_error(cause))
    }

    /// Has the reactor give the owner another turn.
    pub fn schedule_now(&self) {
        self.network.reactor.schedule_now(self.token);
    }

    pub fn schedule_at(&self, time: Instant) {
        self.network.reactor.schedule_at(self.token, time);
    }

    /// Anything to read on an idle connection means that the server has hung up. Checking before a
    /// write lets the request use a new connection instead of failing.
    #[inline]
    pub fn has_hung_up(&mut self) -> bool {
        self.awaited.is_empty() && self.read() != Ok(false)
    }

    /// Whether nothing was sent, and another node may take this one's place.
    pub fn may_retry_after(&self, error: &Error) -> bool {
        let is_unreachable = matches!(error.kind(), ErrorKind::Connection | ErrorKind::Timeout);
        self.socket().is_none() && is_unreachable && self.network.topology.lock().can_fail_over()
    }

    /// Whether another server has taken this one's place.
    pub fn is_replaced(&self) -> bool {
        let topology = self.network.topology.lock();
        topology.was_replaced(&self.node, self.version)
            || self.role.is_replica && topology.single.primary_found_at > self.replica_version
    }

    /// Queues the question whether the server is still a primary, if the last answer is old.
    #[inline]
    pub fn renew_role(&mut self) {
        if self.role.is_stale() {
            self.ask_for_role();
        }
    }

    pub fn ask_for_role(&mut self) {
        if let Some(query) = self.role.ask() {
            self.ticks_since_heartbeat = 0;
            self.push(query, None);
        }
    }

    #[inline]
    pub fn report_role(&mut self) {
        if std::mem::take(&mut self.role.has_news) {
            self.replica_version = self.network.topology.lock().version;
            self.network.note_replica(&self.location, self.version, self.role.is_demoted);
        }
    }

    #[inline]
    pub fn has_buffered_input(&self) -> bool {
        matches!(&self.state, ConnectionState::Connected(transport) if transport.has_buffered_input())
    }

    fn begin(&mut self, session: Session) -> Result<()> {
        self.lacks_database = session.database_refusal.is_some();
        if let Some(refusal) = session.database_refusal.filter(|_| self.needs_database) {
            return Err(refusal);
        }
        (self.location, self.role, self.is_cluster) = (session.location, session.role, session.is_cluster);
        // A cluster's replicas are connected to on purpose.
        self.role.has_news = self.role.is_replica && !session.is_cluster;
        self.report_role();
        self.state = ConnectionState::Connected(session.transport);
        self.restart_reply_clock();
        self.watch(true)
    }

    /// Writes all that the socket takes.
    pub fn flush(&mut self) -> Result<()> {
        if let ConnectionState::Connecting(attempt) = &self.state
            && let Ok(session) = attempt.try_recv()
        {
            self.begin(session?)?;
        }
        let ConnectionState::Connected(transport) = &mut self.state else { return Ok(()) };
        let before = self.written;
        let outcome = transport.with_stream(|stream| {
            while self.written < self.output.len() {
                self.written += stream.write(&self.output[self.written..])?;
            }
            stream.flush()
        });
        // Only the server can have made room in a socket that was full.
        if self.is_write_blocked && self.written > before {
            self.note_activity();
        }
        if self.written >= self.unsent() {
            self.output.drain(..std::mem::take(&mut self.written));
        }
        self.is_write_blocked = self.would_block(outcome)?;
        if self.is_write_blocked { self.watch(true) } else { Ok(()) }
    }

    /// Passes each whole frame to `handle`, along with the requests that await replies. If `handle` breaks,
    /// the frame stays for next time, and the delay does not count against the server's timeouts.
    #[inline]
    pub fn each_frame(
        &mut self,
        mut handle: impl FnMut(Frame<'_>, &mut VecDeque<Option<T>>, &mut Role) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        loop {
            match self.input.frame() {
                Ok(None) => {
                    self.report_role();
                    return Ok(ControlFlow::Continue(()));
                }
                Ok(Some(frame))
                    if matches!(self.awaited.front(), Some(None))
                        && self.role.query.is_some()
                        && frame.is_collection() =>
                {
                    frame.reply().iter().for_each(|reply| self.role.note_reply(reply));
                    self.awaited.pop_front();
                    self.input.consume();
                }
                Ok(Some(frame)) if handle(frame, &mut self.awaited, &mut self.role)?.is_continue() => {
                    self.input.consume()
                }
                Ok(Some(_)) => break,
                Err(cause) => return Err(self.lost_error(cause)),
            }
        }
        self.report_role();
        self.note_activity();
        Ok(ControlFlow::Break(()))
    }

    /// Calls `handle_frames`, and again after each read, until it breaks or nothing more has come.
    pub fn receive(
        &mut self,
        mut handle_frames: impl FnMut(&mut Self) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        for reads in 0.. {
            if handle_frames(self)?.is_break() {
                break;
            } else if reads >= READS_PER_TURN && !self.has_buffered_input() {
                self.schedule_now();
                break;
            } else if !self.read()? {
                return self.check_reply_clock();
            }
        }
        Ok(())
    }

    /// Returns whether any bytes came.
    pub fn read(&mut self) -> Result<bool> {
        let ConnectionState::Connected(transport) = &mut self.state else { return Ok(false) };
        let outcome = transport.with_stream(|stream| self.input.fill(stream));
        let has_read = !self.would_block(outcome)?;
        if has_read {
            self.note_activity();
        }
        Ok(has_read)
    }

    fn note_activity(&mut self) {
        self.quiet_ticks = 0;
        if !self.awaited.is_empty() {
            self.restart_reply_clock();
        }
    }

    pub fn check_reply_clock(&self) -> Result<()> {
        match self.reply_deadline.filter(|_| !self.awaited.is_empty()) {
            Some(deadline) if deadline <= Instant::now() => {
                return Err(Error::new(
                    ErrorKind::Timeout,
                    format!("{} did not reply in time", self.location),
                ));
            }
            Some(deadline) => self.schedule_at(deadline),
            None => {}
        }
        Ok(())
    }

    /// Pings a quiet server, and gives up on a silent one. Ticks are counted rather than time, so
    /// that a process that was paused does not blame the server.
    pub fn tick(&mut self) -> Result<()> {
        self.quiet_ticks += u32::from(self.socket().is_some());
        if self.quiet_ticks >= DEAD_AFTER_TICKS {
            return Err(self.silence_error());
        }
        // This frees the memory that a burst allocated.
        self.input.shrink();
        if self.awaited.is_empty() {
            self.awaited.shrink_to_fit();
            self.output.shrink_to_fit();
        }
        self.ticks_since_heartbeat = self.ticks_since_heartbeat.saturating_add(1);
        // Asking for the role serves as a ping, and is due on a busy connection too.
        match self.role.query {
            _ if !self.awaited.is_empty() => return Ok(()),
            Some(_) if self.ticks_since_heartbeat >= PING_AFTER_TICKS => self.ask_for_role(),
            None if self.quiet_ticks >= PING_AFTER_TICKS => self.push(&["PING"], None),
            _ => return Ok(()),
        }
        self.flush()
    }

    fn would_block(&self, outcome: io::Result<()>) -> Result<bool> {
        match outcome {
            Ok(()) => Ok(false),
            Err(cause) if cause.kind() == WouldBlock => Ok(true),
            Err(cause) if cause.kind() == UnexpectedEof => Err(self.lost_error("the server closed it")),
            Err(cause) => Err(self.lost_error(&cause).caused_by(cause)),
        }
    }

    pub fn replaced_error(&self) -> Error {
        self.lost_error("it is no longer the primary")
    }

    pub fn silence_error(&self) -> Error {
        self.lost_error("it has gone silent")
    }

    pub fn lost_error(&self, cause: impl Display) -> Error {
        Error::new(ErrorKind::Connection, format!("lost the connection to {}: {cause}", self.location))
    }
}

impl<T> Drop for ServerConnection<T> {
    fn drop(&mut self) {
        if self.socket().is_some_and(|socket| socket.is_ours()) {
            let _ = self.watch(false);
            // A thread that is blocked on the socket keeps it open, so the shutdown wakes that thread.
            self.socket().inspect(|socket| _ = socket.shutdown(Shutdown::Both));
        }
    }
}
