//! Lets an event loop wait for any number of subscribers and queues on one descriptor.

use std::{
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Wake, Waker},
    time::Duration,
};

use crate::{
    Client, Error, ErrorKind, Result,
    bus::{Bell, Bus, Pull},
    sys::{self, Doorbell, Generation, Lock, WaitSet},
    wait::{
        self,
        spin::{self, LoopSpin},
    },
};

/// One for each event loop.
///
/// Watch its descriptor for reading, level-triggered, or on Windows wait for its handle. When that is readable, call
/// [`Poller::turn`], and for each token go back to the subscriber or queue whose [`Watch`] has it.
/// A token is reported once; polling its owner until there is nothing left asks for the next report.
///
/// A forked child needs a new poller.
#[derive(Clone)]
pub struct Poller(Arc<PollerState>);

struct PollerState {
    sources: WaitSet,
    pipe: Doorbell,
    generation: Generation,
    due: Lock<Due>,
    watched: Lock<Vec<WatchedBus>>,
}

#[derive(Default)]
struct Due {
    wakers: Vec<Arc<TokenWaker>>,
    /// A turn collects what it wakes itself, with no need for the pipe.
    is_turning: bool,
    pipe_is_readable: bool,
    spin: LoopSpin,
}

/// A bus whose bell is among the sources.
struct WatchedBus {
    bus: Weak<dyn Bus>,
    bell: Option<Arc<Bell>>,
}

impl Poller {
    /// Makes a poller with nothing to watch.
    pub fn new() -> Result<Self> {
        let (sources, pipe) = (WaitSet::new()?, Doorbell::new()?);
        watch_source(&sources, &pipe)?;
        let generation = Generation::now();
        Ok(Self(Arc::new(PollerState {
            sources,
            pipe,
            generation,
            due: Lock::default(),
            watched: Lock::default(),
        })))
    }

    /// A watch that makes this poller report `token`.
    pub fn watch(&self, token: u64) -> Watch {
        let waker = TokenWaker { poller: Arc::downgrade(&self.0), token, is_due: AtomicBool::new(false) };
        Watch { poller: self.clone(), waker: Waker::from(Arc::new(waker)) }
    }

    /// Whether this process is a forked child of the one that made the poller, which it cannot use.
    pub fn is_inherited(&self) -> bool {
        !self.0.generation.is_current()
    }

    /// Does a bounded amount of work and appends the tokens that are due, even if it also fails.
    pub fn turn(&self, tokens: &mut Vec<u64>) -> Result<()> {
        self.take_turn(false, tokens)
    }

    /// Like [`Poller::turn`], but during a quick exchange of messages the descriptor stays readable
    /// for some microseconds, so that the loop is still awake when the answer comes.
    #[doc(hidden)]
    pub fn turn_eagerly(&self, tokens: &mut Vec<u64>) -> Result<()> {
        self.take_turn(true, tokens)
    }

    fn take_turn(&self, may_spin: bool, tokens: &mut Vec<u64>) -> Result<()> {
        self.check_own()?;
        let mut due = self.0.due.lock();
        due.is_turning = true;
        let spinning_since = if may_spin && due.wakers.is_empty() { due.spin.begin_turn() } else { None };
        drop(due);
        let is_spinning = spinning_since.is_some_and(|began_us| spin::keep_spinning(began_us, None));
        let pulled = self.pull(is_spinning);
        let mut due = self.0.due.lock();
        due.is_turning = false;
        let has_news = !due.wakers.is_empty();
        let stays_awake = may_spin && due.spin.end_turn(has_news, is_spinning);
        match (mem::replace(&mut due.pipe_is_readable, stays_awake), stays_awake) {
            (true, false) => _ = self.0.pipe.clear(),
            (false, true) => _ = self.0.pipe.ring(),
            _ => {}
        }
        self.0.sources.refresh();
        for waker in due.wakers.drain(..) {
            waker.is_due.store(false, SeqCst);
            tokens.push(waker.token);
        }
        pulled
    }

    fn check_own(&self) -> Result<()> {
        match self.is_inherited() {
            true => {
                Err(Error::new(ErrorKind::Argument, "a poller cannot be used after a fork; make a new one"))
            }
            false => Ok(()),
        }
    }

    /// While messages keep coming the bell is left ringing: that brings the loop back for the next
    /// batch, and spares publishers a system call each.
    fn pull(&self, will_turn_again: bool) -> Result<()> {
        let mut outcome = Ok(());
        self.0.watched.lock().retain_mut(|watched| {
            let bus = watched.bus.upgrade();
            let feed = bus.as_deref().and_then(Bus::feed);
            let mut pulled = self.track(watched, feed.and_then(|feed| feed.bell()));
            if let (Some(feed), Ok(())) = (feed, &pulled) {
                pulled = match feed.pull(Pull::OneBatch) {
                    Ok(has_pulled) if has_pulled || will_turn_again => Ok(()),
                    idle => feed.reset_bell().and(idle.map(drop)),
                };
            }
            outcome = mem::replace(&mut outcome, Ok(())).and(pulled);
            feed.is_some()
        });
        outcome
    }

    /// A bus gets its bell at the first subscription, and a new one when it is rejoined.
    fn track(&self, watched: &mut WatchedBus, bell: Option<Arc<Bell>>) -> Result<()> {
        if watched.bell.as_ref().map(Arc::as_ptr) != bell.as_ref().map(Arc::as_ptr) {
            if let Some(old) = watched.bell.take() {
                self.0.sources.remove(&old.source);
            }
            bell.iter().try_for_each(|bell| watch_source(&self.0.sources, &bell.source))?;
            watched.bell = bell;
        }
        Ok(())
    }
}

sys::waitable!(Poller, |poller| poller.0.sources);

fn watch_source(sources: &WaitSet, source: &dyn sys::Waitable) -> Result<()> {
    sources.add(source).map_err(|cause| Error::io("watch a pipe", cause))
}

/// Ties one subscriber or queue to a [`Poller`].
pub struct Watch {
    poller: Poller,
    waker: Waker,
}

impl Watch {
    /// Waking this, from any thread, has the token reported at the next turn. Do so to come back
    /// to a subscriber that was not read to its end.
    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    pub(crate) fn follow(&self, bus: &Arc<dyn Bus>) -> Result<()> {
        self.poller.check_own()?;
        let Some(feed) = bus.feed() else { return Ok(()) };
        let mut all = self.poller.0.watched.lock();
        let known = all.iter().position(|watched| std::ptr::addr_eq(watched.bus.as_ptr(), Arc::as_ptr(bus)));
        let index = known.unwrap_or_else(|| {
            all.push(WatchedBus { bus: Arc::downgrade(bus), bell: None });
            all.len() - 1
        });
        self.poller.track(&mut all[index], feed.bell())
    }
}

/// Polls for an event loop, whose poller then listens to `client`'s bus. It also gives the longest time to sleep.
pub(crate) fn poll_watched<R>(
    watch: Option<&Watch>,
    client: &Client,
    poll: impl FnOnce(&mut Context<'_>) -> R,
) -> (R, Option<Duration>) {
    let listens = || watch.is_some_and(|watch| client.bus().and_then(|bus| watch.follow(bus)).is_ok());
    wait::poll_for_loop(watch.map_or(Waker::noop(), Watch::waker), listens, poll)
}

struct TokenWaker {
    poller: Weak<PollerState>,
    token: u64,
    is_due: AtomicBool,
}

impl Wake for TokenWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_due.load(SeqCst) || self.is_due.swap(true, SeqCst) {
            return;
        }
        let Some(poller) = self.poller.upgrade().filter(|poller| poller.generation.is_current()) else {
            return;
        };
        let mut due = poller.due.lock();
        due.wakers.push(self.clone());
        if !due.is_turning && !mem::replace(&mut due.pipe_is_readable, true) {
            poller.pipe.ring();
        }
    }
}

debug_as_name!(Poller);

debug_as_name!(Watch);
