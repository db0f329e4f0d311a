//! The background thread, and all that it shares with callers.

use std::{
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use super::{
    commands::{BlockingCalls, Commands, SharedCommands},
    net::{COMMANDS, Network, PollSchedule, SHORTEST_TICK, TICK, TOPOLOGY, Token, is_blocking_token},
    settings::ServerSettings,
    subscribers::Subscribers,
};
use crate::{
    Result,
    broker::SharedBroker,
    sys::{Lock, Thread},
};

pub(super) struct Engine {
    pub network: Arc<Network>,
    pub broker: Arc<SharedBroker>,
    pub commands: Arc<SharedCommands>,
    pub blocking: Arc<BlockingCalls>,
    pub subscribers: Lock<Subscribers>,
    state: Mutex<EngineState>,
    state_changed: Condvar,
    /// The background thread holds this while it uses any descriptor, other than to sleep on it.
    work_lock: Lock<()>,
}

/// When it is suspended or ended, the thread works only until every command has its answer.
#[derive(Clone, Copy, PartialEq)]
enum EngineState {
    InUse,
    Suspended,
    Ended,
}

pub(super) struct EngineThread {
    pub engine: Arc<Engine>,
    thread: Lock<Option<Thread>>,
}

impl EngineThread {
    pub fn start(settings: Arc<ServerSettings>, broker: Arc<SharedBroker>) -> Result<Self> {
        let network = Arc::new(Network::new(settings)?);
        let engine = Arc::new(Engine {
            commands: Arc::new(SharedCommands::new(&network)),
            blocking: Arc::new(BlockingCalls::new(&network)),
            network,
            broker,
            subscribers: Lock::default(),
            state: Mutex::new(EngineState::InUse),
            state_changed: Condvar::new(),
            work_lock: Lock::default(),
        });
        let shared = engine.clone();
        let thread = Thread::spawn("nearcast-redis", move || shared.run())?;
        Ok(Self { engine, thread: Lock::new(Some(thread)) })
    }

    pub fn suspend(&self) {
        self.engine.set_state(EngineState::Suspended);
        self.engine.network.monitor.set_paused(true);
        if !self.thread.lock().as_ref().is_some_and(Thread::is_current) {
            drop(self.engine.work_lock.lock());
        }
    }

    pub fn resume(&self) -> bool {
        self.engine.network.monitor.set_paused(false);
        self.engine.set_state(EngineState::InUse)
    }

    pub fn stop(&self) {
        self.engine.set_state(EngineState::Ended);
        self.engine.network.reactor.wake();
        self.thread.lock().take().filter(|_| self.engine.is_idle()).into_iter().for_each(Thread::join);
    }
}

/// Another thread may have started an engine at the same moment, and then this one is never used.
impl Drop for EngineThread {
    fn drop(&mut self) {
        if self.thread.lock().is_some() {
            self.stop();
        }
    }
}

impl Engine {
    /// Reads the sockets that are ready, on a caller's thread. Returns whether there were any.
    pub fn pull(&self) -> bool {
        self.network.polling.note_pull();
        let ready = self.network.reactor.ready();
        ready.iter().for_each(|&token| self.advance(token));
        !ready.is_empty()
    }

    pub fn has_its_descriptors(&self) -> bool {
        self.network.reactor.has_its_descriptors()
            && self.commands.with(|commands| commands.has_its_descriptors())
            && self.blocking.has_its_descriptors()
    }

    fn is_idle(&self) -> bool {
        self.commands.with(|commands| commands.is_idle()) && self.blocking.is_idle()
    }

    fn state(&self) -> MutexGuard<'_, EngineState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns false if the engine has ended.
    fn set_state(&self, new: EngineState) -> bool {
        let mut state = self.state();
        let has_ended = *state == EngineState::Ended;
        *state = if has_ended { EngineState::Ended } else { new };
        self.state_changed.notify_one();
        !has_ended
    }

    fn run(&self) {
        let Network { reactor, polling, .. } = &*self.network;
        let is_in_use = || *self.state() == EngineState::InUse;
        let may_work = || is_in_use() || !self.is_idle() && self.has_its_descriptors();
        self.schedule_tick();
        let (mut schedule, mut woken) = (PollSchedule::new(), [false; 2]);
        loop {
            let work_lock = self.work_lock.lock();
            if may_work() {
                reactor.due(std::mem::take(&mut woken)).into_iter().for_each(|token| self.advance(token));
            }
            drop(work_lock);
            if may_work() {
                let is_needed = || self.broker.lock().has_passive_waiters();
                woken = reactor.sleep(schedule.pause_length(Instant::now(), polling, is_needed));
            } else if !self.wait_for_a_client() {
                return self.network.monitor.end();
            }
        }
    }

    /// The wait lasts one heartbeat at most, because a connection that has missed one may be dead.
    fn wait_for_a_client(&self) -> bool {
        let is_suspended = |state: &mut EngineState| *state == EngineState::Suspended;
        let limit = self.network.settings.heartbeat;
        let waited = self.state_changed.wait_timeout_while(self.state(), limit, is_suspended);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if *state == EngineState::Suspended {
            *state = EngineState::Ended;
        }
        *state == EngineState::InUse
    }

    fn advance(&self, token: Token) {
        match token {
            COMMANDS => self.commands.with(Commands::advance),
            TICK => {
                self.blocking.tick(&self.commands);
                self.commands.with(Commands::tick);
                self.subscribers.lock().tick(&self.broker);
                self.schedule_tick();
            }
            TOPOLOGY => {
                self.commands.with(Commands::reroute);
                self.blocking.reroute();
                self.subscribers.lock().reroute();
            }
            _ if is_blocking_token(token) => self.blocking.advance(token),
            _ => self.subscribers.lock_fairly().advance(&self.broker, token),
        }
    }

    /// All connections share one timer, so that an idle process wakes no more often for having many.
    fn schedule_tick(&self) {
        let tick = (self.network.settings.heartbeat / 2).max(SHORTEST_TICK);
        self.network.reactor.schedule_at(TICK, Instant::now() + tick);
    }
}
