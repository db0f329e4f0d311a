//! The event loop: one thread that serves every connection of a listener.

use std::{
    collections::{BTreeSet, VecDeque},
    io::{self, Write},
    mem,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use slab::Slab;

use super::{
    Config,
    connection::{ServedConnection, SpareBuffers},
    listen_socket::{AcceptedSocket, ListenSocket},
    session::{LoopContext, Session, SharedState},
};
use crate::{
    Client, Error, Options, Poller, Result, limits,
    sys::{Lock, Selector, SelectorEvents, Socket},
    wait::spin::{Awaited, SpinPolicy, spin_until},
};

/// Connections have the tokens from zero up.
const BUS: usize = usize::MAX;
const LISTEN_SOCKET: usize = usize::MAX - 1;
const CONTROL: usize = usize::MAX - 2;

/// The loop polls for input after writing to this many subscribers. Publishes that have come by then share a
/// write with the earlier ones, which matters because writes take most of the time.
const WRITES_BETWEEN_POLLS: usize = 16;
/// Past this much input, every subscriber is served before more is read.
const INPUT_PER_ROUND: usize = 32 << 10;
const ACCEPTS_PER_TURN: usize = 256;
/// How long to wait after running out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// How other threads reach the loop.
pub(super) struct ControlQueue {
    /// `None` once the loop has ended.
    messages: Lock<Option<Vec<ControlMessage>>>,
    waker: Waker,
}

pub(super) enum ControlMessage {
    Serve(Socket, Client),
    Stop,
}

impl ControlQueue {
    /// Gives the message back if the loop has ended.
    pub fn send(&self, message: ControlMessage) -> Result<(), ControlMessage> {
        let mut messages = self.messages.lock();
        let Some(messages) = &mut *messages else { return Err(message) };
        messages.push(message);
        self.waker.wake_by_ref();
        Ok(())
    }
}

#[derive(Default)]
struct TableEntry {
    /// `None` while it is being served, so that it can borrow the rest of the table.
    connection: Option<Box<ServedConnection>>,
    memory: usize,
    timer: Option<Instant>,
    is_active: bool,
    is_woken: bool,
}

struct ConnectionTable {
    entries: Slab<TableEntry>,
    shared: SharedState,
    /// Tokens whose socket is ready or whose timer is due.
    active: Vec<usize>,
}

impl ConnectionTable {
    fn activate(&mut self, token: usize) {
        let is_new = |entry: &mut TableEntry| !mem::replace(&mut entry.is_active, true);
        if token == LISTEN_SOCKET || self.entries.get_mut(token).is_some_and(is_new) {
            self.active.push(token);
        }
    }
}

impl LoopContext for ConnectionTable {
    fn shared(&mut self) -> &mut SharedState {
        &mut self.shared
    }

    fn others(&mut self) -> Box<dyn Iterator<Item = &mut Session> + '_> {
        let connections = self.entries.iter_mut().filter_map(|(_, entry)| entry.connection.as_mut());
        Box::new(connections.map(|connection| &mut connection.session))
    }
}

pub(super) struct EventLoop {
    selector: Selector,
    events: SelectorEvents,
    poller: Poller,
    pub control: Arc<ControlQueue>,
    /// Where clients connect, and the bus that they join.
    listening: Option<(ListenSocket, Client)>,
    table: ConnectionTable,
    spares: SpareBuffers,
    /// Tokens that the bus has woken.
    woken: VecDeque<usize>,
    timers: BTreeSet<(Instant, usize)>,
    input_this_round: usize,
    spin: Lock<SpinPolicy>,
    /// With no listening socket, the loop ends with its last session, whose socket is kept here. This field
    /// is dropped last, so the loop has no descriptor left once the client sees the socket closed.
    last_socket: Option<Socket>,
}

impl EventLoop {
    pub fn new(listening: Option<(ListenSocket, Client)>, config: Config) -> Result<Self> {
        let shared = match &listening {
            Some((socket, client)) => SharedState::new(config, client.options(), socket.port()),
            None => SharedState::new(config, &Options::default(), None),
        };
        let ((selector, events), poller) = (Selector::new()?, Poller::new()?);
        selector.add(&poller, BUS, false).map_err(start_error)?;
        if let Some((listen_socket, _)) = &listening {
            selector.add(&listen_socket.socket, LISTEN_SOCKET, false).map_err(start_error)?;
        }
        let waker = poller.watch(CONTROL as u64).waker().clone();
        Ok(Self {
            selector,
            events,
            poller,
            control: Arc::new(ControlQueue { messages: Lock::new(Some(Vec::new())), waker }),
            listening,
            table: ConnectionTable { entries: Slab::new(), shared, active: Vec::new() },
            spares: SpareBuffers::default(),
            woken: VecDeque::new(),
            timers: BTreeSet::new(),
            input_this_round: 0,
            spin: Lock::default(),
            last_socket: None,
        })
    }

    /// Returns when it is told to stop, or has no listening socket and no session left.
    pub fn run(mut self) {
        let (mut serving, mut tokens) = (Vec::new(), Vec::new());
        while self.last_socket.is_none() {
            let mut is_bus_ready = self.wait();
            mem::swap(&mut self.table.active, &mut serving);
            let are_many = serving.len() > 1;
            for token in serving.drain(..) {
                if token == LISTEN_SOCKET {
                    self.accept();
                } else if let Some(entry) = self.table.entries.get_mut(token) {
                    entry.is_active = false;
                    self.serve(token, are_many);
                }
            }
            is_bus_ready |= self.input_this_round >= INPUT_PER_ROUND;
            if is_bus_ready && !self.poll_bus(&mut tokens) {
                return;
            }
            self.serve_woken();
        }
    }

    /// Sleeps unless there is work, and records what is ready. Returns whether the bus is.
    fn wait(&mut self) -> bool {
        let timeout = match self.timers.first() {
            _ if !self.table.active.is_empty() || !self.woken.is_empty() => Some(Duration::ZERO),
            next => next.map(|(at, _)| at.saturating_duration_since(Instant::now())),
        };
        let mut is_bus_ready = false;
        let mut poll = |timeout| {
            let mut has_news = false;
            for event in self.events.wait(timeout) {
                let entry = self.table.entries.get_mut(event.token);
                if let Some(connection) = entry.and_then(|entry| entry.connection.as_mut()) {
                    connection.is_hung_up |= event.is_hung_up;
                    connection.is_readable |= event.is_readable || connection.is_hung_up;
                }
                (has_news, is_bus_ready) = (true, is_bus_ready || event.token == BUS);
                self.table.activate(event.token);
            }
            has_news
        };
        // A client that has just had a publish answered often sends the next at once.
        let awaited = Awaited::Message { arrivals: 0, readers: &|| 1 };
        if timeout == Some(Duration::ZERO)
            || spin_until(&self.spin, awaited, timeout, || Ok(poll(Some(Duration::ZERO)))) != Ok(true)
        {
            poll(timeout);
        }
        while let Some(&(at, token)) = self.timers.first().filter(|(at, _)| *at <= Instant::now()) {
            self.timers.remove(&(at, token));
            self.table.activate(token);
        }
        is_bus_ready
    }

    /// Returns false when told to stop.
    fn poll_bus(&mut self, tokens: &mut Vec<u64>) -> bool {
        // A failure of the bus also reaches its subscribers, whose sessions then end.
        let _ = self.poller.turn(tokens);
        self.selector.renew(&self.poller, BUS);
        for token in tokens.drain(..).map(|token| token as usize) {
            if token == CONTROL {
                let messages = self.control.messages.lock().as_mut().map(mem::take);
                for message in messages.into_iter().flatten() {
                    let ControlMessage::Serve(socket, client) = message else { return false };
                    let addresses = [(); 2].map(|()| "socketpair:0".to_owned());
                    self.add_connection(AcceptedSocket { socket, addresses, refusal: None }, client);
                }
            } else if let Some(entry) = self.table.entries.get_mut(token).filter(|entry| !entry.is_woken) {
                entry.is_woken = true;
                self.woken.push_back(token);
            }
        }
        true
    }

    fn serve_woken(&mut self) {
        let count = if self.input_this_round < INPUT_PER_ROUND { WRITES_BETWEEN_POLLS } else { usize::MAX };
        for _ in 0..count {
            let Some(token) = self.woken.pop_front() else { break };
            if let Some(entry) = self.table.entries.get_mut(token) {
                entry.is_woken = false;
                self.serve(token, false);
            }
        }
        if self.woken.is_empty() {
            self.input_this_round = 0;
        }
    }

    fn serve(&mut self, token: usize, is_one_of_many: bool) {
        let Some(mut connection) = self.table.entries[token].connection.take() else { return };
        let outcome = connection.serve(&mut self.table, &mut self.spares, is_one_of_many);
        let entry = &mut self.table.entries[token];
        self.input_this_round += outcome.bytes_read;
        self.table.shared.memory -= mem::replace(&mut entry.memory, connection.memory());
        self.table.shared.memory += entry.memory;
        let is_out_of_memory = limits::check_memory(connection.buffered()).is_err();
        entry.connection = Some(connection);
        if outcome.timer != entry.timer {
            mem::replace(&mut entry.timer, outcome.timer).map(|old| self.timers.remove(&(old, token)));
            self.timers.extend(outcome.timer.map(|at| (at, token)));
        }
        if outcome.should_close || is_out_of_memory {
            self.close(token);
        } else if outcome.has_more {
            self.table.activate(token);
        }
        while self.table.shared.memory > self.table.shared.config.memory_limit {
            let Some((largest, _)) = self.table.entries.iter().max_by_key(|(_, entry)| entry.memory) else {
                break;
            };
            self.close(largest);
        }
    }

    fn close(&mut self, token: usize) {
        let entry = self.table.entries.remove(token);
        self.table.shared.memory -= entry.memory;
        entry.timer.map(|at| self.timers.remove(&(at, token)));
        if let Some(connection) = entry.connection {
            let _ = self.selector.remove(&connection.socket);
            let is_last = self.listening.is_none() && self.table.entries.is_empty();
            let socket = connection.into_socket();
            if is_last && self.control.messages.lock().take_if(|messages| messages.is_empty()).is_some() {
                self.last_socket = Some(socket);
            }
        }
    }

    fn accept(&mut self) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Some((listen_socket, client)) = &self.listening else { return };
            match listen_socket.accept() {
                Ok(accepted) => self.add_connection(accepted, client.clone()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(_) => {
                    self.timers.retain(|&(_, token)| token != LISTEN_SOCKET);
                    self.timers.insert((Instant::now() + ACCEPT_RETRY, LISTEN_SOCKET));
                    return;
                }
            }
        }
        self.table.activate(LISTEN_SOCKET);
    }

    fn add_connection(&mut self, accepted: AcceptedSocket, client: Client) {
        let AcceptedSocket { socket, addresses, refusal } = accepted;
        if self.table.entries.len() >= self.table.shared.config.max_clients && !self.evict_unauthenticated() {
            self.table.shared.totals.rejected += 1;
            let _ = (&socket).write(b"-ERR max number of clients reached\r\n");
            return;
        }
        let (vacancy, shared) = (self.table.entries.vacant_entry(), &mut self.table.shared);
        let token = vacancy.key();
        if self.selector.add(&socket, token, true).is_ok() {
            shared.totals.connections += 1;
            let watch = self.poller.watch(token as u64);
            let mut session = Session::new(shared.totals.connections, addresses, client, watch, shared);
            if let Some(refusal) = refusal {
                shared.totals.rejected += 1;
                session.refuse(&refusal);
            }
            let connection = Some(Box::new(ServedConnection::new(socket, session)));
            vacancy.insert(TableEntry { connection, ..TableEntry::default() });
        }
    }

    /// Closes the oldest connection that has not authenticated, so that those cannot use up `max_clients`.
    fn evict_unauthenticated(&mut self) -> bool {
        let candidates = self.table.entries.iter().filter_map(|(token, entry)| {
            let session = &entry.connection.as_ref()?.session;
            (!session.is_authenticated).then(|| (session.id(), token))
        });
        candidates.min().map(|(_, token)| self.close(token)).is_some()
    }
}

fn start_error(cause: io::Error) -> Error {
    Error::io("start the listener's event loop", cause)
}
