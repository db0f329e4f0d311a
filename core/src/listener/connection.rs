//! Moves bytes between a socket and its session.

use std::{
    io::{self, IoSlice, Write},
    net::Shutdown,
    time::{Duration, Instant},
};

use super::{
    output_limits::{Lag, unobserved_read_time},
    session::{CommandReader, LoopContext, Session, SessionState, WaitReason},
};
use crate::{limits::LONGEST_WAIT, sys::Socket};

/// About how much one connection may read, and write, before others are served.
const READ_SIZE: usize = 64 << 10;
const WRITES_PER_TURN: usize = 4 << 20;
const SLICES_PER_WRITE: usize = 16;
/// Output up to this is part of a subscriber's normal work, and is not charged to the memory limit.
const FREE_OUTPUT: usize = 384 << 10;

/// The loop's buffers, which each connection borrows while it is served.
#[derive(Default)]
pub(super) struct SpareBuffers {
    input: Vec<u8>,
    output: Vec<u8>,
}

pub(super) struct ServeOutcome {
    pub should_close: bool,
    /// There is more to do, and no event will say so.
    pub has_more: bool,
    pub timer: Option<Instant>,
    pub bytes_read: usize,
}

pub(super) struct ServedConnection {
    pub socket: Socket,
    pub session: Session,
    input: CommandReader,
    last_wait: WaitReason,
    pub is_readable: bool,
    /// The end of input is on its way, and no later event will announce it.
    pub is_hung_up: bool,
    has_read_all: bool,
    /// Output is discarded from then on, but what the client sent before it left is still run.
    has_write_failed: bool,
    /// The bytes written so far, if it is a TCP socket.
    sent_over_tcp: Option<usize>,
    lag: Option<Lag>,
    lingers_until: Option<Instant>,
}

impl ServedConnection {
    pub fn new(socket: Socket, session: Session) -> Self {
        let is_tcp = socket.local_addr().is_ok_and(|address| address.as_socket().is_some());
        Self {
            sent_over_tcp: is_tcp.then_some(0),
            socket,
            session,
            input: CommandReader::default(),
            last_wait: WaitReason::default(),
            is_readable: false,
            is_hung_up: false,
            has_read_all: false,
            has_write_failed: false,
            lag: None,
            lingers_until: None,
        }
    }

    /// Drops the session first, so that a client that sees its socket closed knows that it has left the bus.
    pub fn into_socket(self) -> Socket {
        self.socket
    }

    /// The bytes that this client has made the listener hold.
    pub fn memory(&self) -> usize {
        self.input.memory() + self.session.memory() + self.session.output.memory().saturating_sub(FREE_OUTPUT)
    }

    /// The part of that which is in buffers, which are copied when they grow.
    pub fn buffered(&self) -> usize {
        self.memory().saturating_sub(self.session.output.pieces.memory())
    }

    /// One of many that has sent commands is written to in the next round, together with the others. A
    /// process that has several connections is then woken once, and waking it takes longer than a write.
    pub fn serve(
        &mut self,
        context: &mut dyn LoopContext,
        spares: &mut SpareBuffers,
        is_one_of_many: bool,
    ) -> ServeOutcome {
        self.input.buffer.borrow(&mut spares.input);
        self.session.output.buffer.borrow(&mut spares.output);
        let bytes_read = if self.wants_input() { self.read() } else { 0 };
        let may_write_later = is_one_of_many && bytes_read > 0 && self.session.unsent().next().is_none();
        let mut written = 0;
        let (is_blocked, has_more) = loop {
            self.end_if_abandoned();
            self.last_wait = self.session.run(&mut self.input, context);
            let writes_later = may_write_later
                && self.session.state == SessionState::Open
                && self.session.output.len() < READ_SIZE;
            let is_blocked = !writes_later && !self.write(&mut written);
            let has_more = !is_blocked && (self.last_wait.is_full || self.session.unsent().next().is_some());
            if !has_more || writes_later || written >= WRITES_PER_TURN {
                break (is_blocked, has_more);
            }
        };
        self.end_if_abandoned();
        if self.session.state != SessionState::Open {
            self.input.discard();
        }
        self.input.buffer.give_back(&mut spares.input);
        self.session.output.buffer.give_back(&mut spares.output);

        self.sent_over_tcp = self.sent_over_tcp.map(|sent| sent.saturating_add(written));
        let is_all_sent = self.session.unsent().next().is_none();
        let close_at =
            if is_blocked { self.lag_deadline(context, written) } else { self.linger(is_all_sent) };
        let is_finished = self.has_read_all && !self.last_wait.is_busy && is_all_sent;
        let should_close = self.session.state == SessionState::Dropped
            || is_finished
            || close_at.is_some_and(|deadline| deadline <= Instant::now());
        let timer =
            close_at.into_iter().chain(self.last_wait.pause.map(|pause| Instant::now() + pause)).min();
        ServeOutcome { should_close, has_more: has_more || self.wants_input(), timer, bytes_read }
    }

    /// A blocked read would otherwise wait for ever, and then take an entry that no one gets.
    fn end_if_abandoned(&mut self) {
        if (self.is_hung_up || self.has_read_all) && self.last_wait.is_busy && self.session.is_blocked() {
            self.session.end(SessionState::Dropped);
        }
    }

    /// While a command waits for the bus, input stays in the socket, which gives backpressure. But a client
    /// with unread output may be blocked writing a pipeline, and will read only once that is taken, so only
    /// the memory limit bounds its input.
    fn wants_input(&self) -> bool {
        let WaitReason { is_busy, is_full, .. } = self.last_wait;
        self.is_readable && (!is_busy || is_full)
    }

    fn read(&mut self) -> usize {
        let bytes = self.input.buffer.end();
        bytes.reserve(READ_SIZE);
        let spare = bytes.capacity() - bytes.len();
        match self.socket.append_to(bytes) {
            Ok(length @ 1..) => {
                self.is_readable = length == spare || self.is_hung_up;
                return length;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.is_readable = false,
            Ok(0) | Err(_) => (self.is_readable, self.has_read_all) = (false, true),
        }
        0
    }

    /// Writes until nothing is left or the turn is over. Returns false if the socket is full first.
    fn write(&mut self, written: &mut usize) -> bool {
        while *written < WRITES_PER_TURN {
            let (mut slices, mut count) = ([IoSlice::new(&[]); SLICES_PER_WRITE], 0);
            for (slice, bytes) in slices.iter_mut().zip(self.session.unsent()) {
                (*slice, count) = (IoSlice::new(bytes), count + 1);
            }
            let sent = match &slices[..count] {
                [] => return true,
                all if self.has_write_failed => Ok(all.iter().map(|slice| slice.len()).sum()),
                [only] => (&self.socket).write(only),
                all => (&self.socket).write_vectored(all),
            };
            match sent {
                Ok(length) => {
                    self.session.note_sent(length);
                    *written += length;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Err(error) => self.has_write_failed = error.kind() != io::ErrorKind::Interrupted,
            }
        }
        true
    }

    /// When to disconnect a client whose socket is full.
    fn lag_deadline(&mut self, context: &mut dyn LoopContext, written: usize) -> Option<Instant> {
        let now = Instant::now();
        let limit = context.shared().limits.of(self.session.class());
        let Some(backlog) = self.session.backlog().filter(|_| self.session.is_authenticated) else {
            return Some(now);
        };
        let grace_until = now + self.sent_over_tcp.map_or(Duration::ZERO, unobserved_read_time);
        let lag = self.lag.get_or_insert(Lag::new(grace_until));
        if written > 0 {
            lag.grace_until = grace_until;
        }
        // The connection is served again whenever a message arrives, so this needs no timer.
        if now <= lag.grace_until {
            self.session.renew_pacing(lag.grace_until - now);
        }
        lag.deadline(limit, backlog, written, now)
    }

    /// When to disconnect a client whose socket has room.
    fn linger(&mut self, is_all_sent: bool) -> Option<Instant> {
        self.lag = None;
        (self.session.state == SessionState::Ending && is_all_sent).then(|| {
            *self.lingers_until.get_or_insert_with(|| {
                let _ = self.socket.shutdown(Shutdown::Write);
                // Closing a socket with input on its way destroys the last reply, so the client gets time.
                Instant::now() + LONGEST_WAIT
            })
        })
    }
}
