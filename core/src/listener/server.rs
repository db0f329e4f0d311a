//! The event loop: one thread that serves every connection of a listener.

use std::{
    collections::{BTreeSet, VecDeque},
    io, mem,
    os::fd::{AsFd, AsRawFd},
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use mio::{Events, Interest, Poll, Token, unix::SourceFd};
use slab::Slab;
use socket2::SockRef;

use super::{
    connection::{Connection, Spares},
    endpoint::Endpoint,
    session::{Host, Session, Settings},
};
use crate::{
    Client, Error, Poller, Result,
    sys::{Lock, fork::PrivateFd},
};

/// Connections have the tokens from zero up.
const BUS: usize = usize::MAX;
const ENDPOINT: usize = usize::MAX - 1;
const CONTROL: usize = usize::MAX - 2;

/// Between this many subscribers' writes the loop looks for input. Publishes that have come by
/// then travel in the same write as the earlier ones, which is where the time goes.
const WRITES_BETWEEN_LOOKS: usize = 16;
/// Past this much input, every subscriber is served before more is read.
const INPUT_PER_ROUND: usize = 32 << 10;
const ACCEPTS_PER_TURN: usize = 256;
/// How long to wait after running out of descriptors.
const ACCEPT_AGAIN: Duration = Duration::from_millis(100);

/// How other threads reach the loop.
pub(super) struct Control {
    orders: Lock<Vec<Order>>,
    waker: Waker,
}

pub(super) enum Order {
    Serve(PrivateFd, Client),
    Stop,
}

impl Control {
    pub fn send(&self, order: Order) {
        self.orders.lock().push(order);
        self.waker.wake_by_ref();
    }
}

#[derive(Default)]
struct Seat {
    /// Away during its own turn.
    connection: Option<Box<Connection>>,
    memory: usize,
    alarm: Option<Instant>,
    is_active: bool,
    is_woken: bool,
}

struct Room {
    seats: Slab<Seat>,
    settings: Settings,
}

impl Host for Room {
    fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }

    fn others(&mut self) -> Box<dyn Iterator<Item = &mut Session> + '_> {
        Box::new(self.seats.iter_mut().filter_map(|(_, seat)| Some(&mut seat.connection.as_mut()?.session)))
    }
}

pub(super) struct Server {
    poll: Poll,
    poller: Poller,
    control: Arc<Control>,
    /// Where clients connect, and the bus that they join.
    door: Option<(Endpoint, Client)>,
    room: Room,
    spares: Spares,
    /// Tokens whose socket or alarm wants them served, and tokens that the bus has woken.
    active: Vec<usize>,
    woken: VecDeque<usize>,
    alarms: BTreeSet<(Instant, usize)>,
    input_this_round: usize,
    memory: usize,
    last_id: u64,
}

impl Server {
    pub fn new(door: Option<(Endpoint, Client)>, settings: Settings) -> Result<Self> {
        let (poll, poller) = (Poll::new().map_err(failed)?, Poller::new()?);
        register(&poll, &poller, BUS, Interest::READABLE).map_err(failed)?;
        if let Some((endpoint, _)) = &door {
            register(&poll, endpoint, ENDPOINT, Interest::READABLE).map_err(failed)?;
        }
        let waker = poller.watch(CONTROL as u64).waker().clone();
        Ok(Self {
            poll,
            poller,
            control: Arc::new(Control { orders: Lock::default(), waker }),
            door,
            room: Room { seats: Slab::new(), settings },
            spares: Spares::default(),
            active: Vec::new(),
            woken: VecDeque::new(),
            alarms: BTreeSet::new(),
            input_this_round: 0,
            memory: 0,
            last_id: 0,
        })
    }

    pub fn control(&self) -> Arc<Control> {
        self.control.clone()
    }

    /// Returns when it is told to stop.
    pub fn run(mut self) {
        let (mut events, mut serving, mut tokens) = (Events::with_capacity(1024), Vec::new(), Vec::new());
        loop {
            let mut has_news = self.wait(&mut events);
            mem::swap(&mut self.active, &mut serving);
            for token in serving.drain(..) {
                if token == ENDPOINT {
                    self.accept();
                } else if let Some(seat) = self.room.seats.get_mut(token) {
                    seat.is_active = false;
                    self.serve(token);
                }
            }
            has_news |= self.input_this_round >= INPUT_PER_ROUND;
            if has_news && !self.hear_bus(&mut tokens) {
                return;
            }
            self.serve_woken();
        }
    }

    /// Sleeps unless there is work, and notes what has come up. True if the bus has news.
    fn wait(&mut self, events: &mut Events) -> bool {
        let timeout = match self.alarms.first() {
            _ if !self.active.is_empty() || !self.woken.is_empty() => Some(Duration::ZERO),
            next => next.map(|(at, _)| at.saturating_duration_since(Instant::now())),
        };
        // It can only be interrupted, as by a debugger, and then there are no events.
        let _ = self.poll.poll(events, timeout);
        let mut has_news = false;
        for event in events.iter() {
            let Token(token) = event.token();
            if let Some(connection) = self.room.seats.get_mut(token).and_then(|seat| seat.connection.as_mut())
            {
                connection.is_hung_up |= event.is_read_closed() || event.is_error();
                connection.is_readable |= event.is_readable() || connection.is_hung_up;
            }
            has_news |= token == BUS;
            self.activate(token);
        }
        while let Some(&(at, token)) = self.alarms.first().filter(|(at, _)| *at <= Instant::now()) {
            self.alarms.remove(&(at, token));
            self.activate(token);
        }
        has_news
    }

    fn activate(&mut self, token: usize) {
        let is_new = |seat: &mut Seat| !mem::replace(&mut seat.is_active, true);
        if token == ENDPOINT || self.room.seats.get_mut(token).is_some_and(is_new) {
            self.active.push(token);
        }
    }

    /// Returns false when told to stop.
    fn hear_bus(&mut self, tokens: &mut Vec<u64>) -> bool {
        // A failure of the bus also reaches its subscribers, whose sessions then end.
        let _ = self.poller.turn(tokens);
        // mio reports only changes, and this has it look again at a poller that is still readable.
        let descriptor = self.poller.as_fd().as_raw_fd();
        let _ = self.poll.registry().reregister(&mut SourceFd(&descriptor), Token(BUS), Interest::READABLE);
        for token in tokens.drain(..).map(|token| token as usize) {
            if token == CONTROL {
                let orders = mem::take(&mut *self.control.orders.lock());
                for order in orders {
                    let Order::Serve(socket, client) = order else { return false };
                    self.seat(socket, [(); 2].map(|()| "socketpair:0".to_owned()), client);
                }
            } else if self
                .room
                .seats
                .get_mut(token)
                .is_some_and(|seat| !mem::replace(&mut seat.is_woken, true))
            {
                self.woken.push_back(token);
            }
        }
        true
    }

    fn serve_woken(&mut self) {
        let count = if self.input_this_round < INPUT_PER_ROUND { WRITES_BETWEEN_LOOKS } else { usize::MAX };
        for _ in 0..count {
            let Some(token) = self.woken.pop_front() else { break };
            if let Some(seat) = self.room.seats.get_mut(token) {
                seat.is_woken = false;
                self.serve(token);
            }
        }
        if self.woken.is_empty() {
            self.input_this_round = 0;
        }
    }

    fn serve(&mut self, token: usize) {
        let Some(mut connection) = self.room.seats[token].connection.take() else { return };
        let turn = connection.take_turn(&mut self.room, &mut self.spares);
        let seat = &mut self.room.seats[token];
        self.input_this_round += turn.bytes_read;
        self.memory -= mem::replace(&mut seat.memory, connection.memory());
        self.memory += seat.memory;
        seat.connection = Some(connection);
        if turn.next != seat.alarm {
            mem::replace(&mut seat.alarm, turn.next).map(|old| self.alarms.remove(&(old, token)));
            self.alarms.extend(turn.next.map(|at| (at, token)));
        }
        if turn.is_over {
            self.close(token);
        } else if turn.has_more {
            self.activate(token);
        }
        while self.memory > self.room.settings.memory_limit {
            let Some((heaviest, _)) = self.room.seats.iter().max_by_key(|(_, seat)| seat.memory) else {
                break;
            };
            self.close(heaviest);
        }
    }

    fn close(&mut self, token: usize) {
        let seat = self.room.seats.remove(token);
        self.memory -= seat.memory;
        seat.alarm.map(|at| self.alarms.remove(&(at, token)));
        if let Some(connection) = seat.connection {
            let _ = self.poll.registry().deregister(&mut SourceFd(&connection.socket.as_fd().as_raw_fd()));
        }
    }

    fn accept(&mut self) {
        for _ in 0..ACCEPTS_PER_TURN {
            let Some((endpoint, client)) = &self.door else { return };
            match endpoint.accept() {
                Ok((socket, route)) => self.seat(socket, route, client.clone()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(_) => {
                    self.alarms.retain(|&(_, token)| token != ENDPOINT);
                    self.alarms.insert((Instant::now() + ACCEPT_AGAIN, ENDPOINT));
                    return;
                }
            }
        }
        self.activate(ENDPOINT);
    }

    fn seat(&mut self, socket: PrivateFd, route: [String; 2], client: Client) {
        if self.room.seats.len() >= self.room.settings.max_clients && !self.dismiss_stranger() {
            let refusal = b"-ERR max number of clients reached\r\n";
            let _ = SockRef::from(&socket).send_with_flags(refusal, libc::MSG_NOSIGNAL);
            return;
        }
        let vacancy = self.room.seats.vacant_entry();
        let token = vacancy.key();
        if register(&self.poll, &socket, token, Interest::READABLE | Interest::WRITABLE).is_ok() {
            self.last_id += 1;
            let watch = self.poller.watch(token as u64);
            let session = Session::new(self.last_id, route, client, watch, &self.room.settings);
            vacancy.insert(Seat {
                connection: Some(Box::new(Connection::new(socket, session))),
                ..Seat::default()
            });
        }
    }

    /// Closes the oldest connection that has not authenticated, so that those cannot fill the room.
    fn dismiss_stranger(&mut self) -> bool {
        let sessions = self
            .room
            .seats
            .iter()
            .filter_map(|(token, seat)| Some((token, &seat.connection.as_ref()?.session)));
        let oldest = sessions
            .filter(|(_, session)| !session.is_authenticated())
            .min_by_key(|(_, session)| session.id());
        oldest.map(|(token, _)| token).map(|token| self.close(token)).is_some()
    }
}

fn register(poll: &Poll, source: impl AsFd, token: usize, interest: Interest) -> io::Result<()> {
    poll.registry().register(&mut SourceFd(&source.as_fd().as_raw_fd()), Token(token), interest)
}

fn failed(cause: io::Error) -> Error {
    Error::io("start the listener's event loop", cause)
}
