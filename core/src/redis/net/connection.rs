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
    transport::Transport,
    wire::{self, Frame, FrameReader},
};
use crate::{Error, ErrorKind, Result, redis::topology::Node, sys::Socket};

/// A tick is half a heartbeat.
pub const PING_AFTER_TICKS: u32 = 2;
pub const DEAD_AFTER_TICKS: u32 = 4;
/// After this many reads, other connections get a turn.
const READS_PER_TURN: usize = 4;

enum ConnectionState {
    Connecting(mpsc::Receiver<Result<Transport>>),
    Connected(Transport),
}

/// `T` is what the owner remembers about a request.
pub struct ServerConnection<T> {
    pub node: Node,
    /// In the order of their replies. `None` is one whose reply no one needs, such as a heartbeat.
    pub awaited: VecDeque<Option<T>>,
    pub network: Arc<Network>,
    token: Token,
    state: ConnectionState,
    input: FrameReader,
    /// Requests are appended here, for [`ServerConnection::flush`] to send.
    pub output: Vec<u8>,
    written: usize,
    is_write_blocked: bool,
    is_watched: bool,
    quiet_ticks: u32,
    /// The longest that the server may send nothing while a reply is due.
    pub reply_limit: Option<Duration>,
    /// When the next reply is overdue, if there is a limit.
    reply_deadline: Option<Instant>,
}

impl<T> ServerConnection<T> {
    pub fn open(network: &Arc<Network>, node: &Node, token: Token) -> Self {
        Self {
            node: node.clone(),
            awaited: VecDeque::new(),
            network: network.clone(),
            token,
            state: ConnectionState::Connecting(connect::start(network, node, token)),
            input: FrameReader::default(),
            output: Vec::new(),
            written: 0,
            is_write_blocked: false,
            is_watched: false,
            quiet_ticks: 0,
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

    /// Notes a request that has been put in the output.
    #[inline]
    pub fn expect_reply(&mut self, request: Option<T>) {
        self.awaited.push_back(request);
        if self.awaited.len() == 1 {
            self.restart_reply_clock();
        }
    }

    fn restart_reply_clock(&mut self) {
        let limit = self.reply_limit.filter(|_| self.socket().is_some());
        self.reply_deadline = limit.map(|limit| Instant::now() + limit);
        self.reply_deadline.inspect(|&deadline| self.network.reactor.schedule_at(self.token, deadline));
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

    /// Passes a connection that is not watched to another owner.
    pub fn watch_as(&mut self, token: Token) -> Result<()> {
        self.token = token;
        self.watch(true)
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
        self.socket().is_none() && is_unreachable && self.network.topology.lock().is_cluster()
    }

    /// Writes all that the socket takes.
    pub fn flush(&mut self) -> Result<()> {
        if let ConnectionState::Connecting(attempt) = &self.state
            && let Ok(transport) = attempt.try_recv()
        {
            self.state = ConnectionState::Connected(transport?);
            self.restart_reply_clock();
            self.watch(true)?;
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
        mut handle: impl FnMut(Frame<'_>, &mut VecDeque<Option<T>>) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        loop {
            match self.input.frame() {
                Ok(None) => return Ok(ControlFlow::Continue(())),
                Ok(Some(frame)) if handle(frame, &mut self.awaited)?.is_continue() => self.input.consume(),
                Ok(Some(_)) => break,
                Err(cause) => return Err(self.lost_error(cause)),
            }
        }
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
            } else if reads == READS_PER_TURN {
                self.network.reactor.schedule_now(self.token);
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
                return Err(Error::new(ErrorKind::Timeout, format!("{} did not reply in time", self.node)));
            }
            Some(deadline) => self.network.reactor.schedule_at(self.token, deadline),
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
        if self.quiet_ticks >= PING_AFTER_TICKS && self.awaited.is_empty() {
            self.push(&["PING"], None);
            self.flush()?;
        }
        Ok(())
    }

    fn would_block(&self, outcome: io::Result<()>) -> Result<bool> {
        match outcome {
            Ok(()) => Ok(false),
            Err(cause) if cause.kind() == WouldBlock => Ok(true),
            Err(cause) if cause.kind() == UnexpectedEof => Err(self.lost_error("the server closed it")),
            Err(cause) => Err(self.lost_error(&cause).caused_by(cause)),
        }
    }

    pub fn silence_error(&self) -> Error {
        self.lost_error("it has gone silent")
    }

    pub fn lost_error(&self, cause: impl Display) -> Error {
        Error::new(ErrorKind::Connection, format!("lost the connection to {}: {cause}", self.node))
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
