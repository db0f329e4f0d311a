//! The subscriptions that one subscriber wants, and where each stands. Does no I/O.

mod copies;

use std::{
    collections::hash_map::Entry::Vacant,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};

use super::key_events::may_hear_key_events;
use crate::{
    Error, ErrorKind, Scope,
    redis::{
        answer::AnswerCell,
        net::{Network, is_withheld},
        node::{Destination, Location, Node, Slot},
        tls,
    },
};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Names one subscription.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SubscriptionKey {
    pub scope: Scope,
    pub name: Arc<[u8]>,
    /// Set in a copy of a subscription, which hears the key events of this primary of a cluster.
    copy_on: Option<Location>,
}

impl SubscriptionKey {
    pub fn new(scope: Scope, name: Arc<[u8]>) -> Self {
        Self { scope, name, copy_on: None }
    }

    fn copy_on(&self, primary: &Location) -> Self {
        Self { copy_on: Some(primary.clone()), ..self.clone() }
    }
}

/// A command for a node. Each has one name, so that it has one reply, and a name that is refused
/// takes no other with it.
pub enum NodeCommand {
    /// The number tells this attempt's reply from the reply to an earlier one.
    Subscribe(SubscriptionKey, u64),
    Unsubscribe(SubscriptionKey),
    Ping(Arc<AnswerCell>),
}

impl NodeCommand {
    /// The command's name, which its reply repeats, and its argument.
    pub fn words(&self) -> (&'static str, Option<Arc<[u8]>>) {
        match self {
            NodeCommand::Subscribe(key, _) => (key.scope.subscribe_word(), Some(key.name.clone())),
            NodeCommand::Unsubscribe(key) => (key.scope.unsubscribe_word(), Some(key.name.clone())),
            NodeCommand::Ping(_) => ("ping", None),
        }
    }
}

pub enum Progress {
    /// No node has it, so it has to be requested.
    Unsent,
    Requested(Node, u64),
    Active(Node),
    /// It is asked again after a passing error, until this time.
    Unsubscribing(Node, Instant),
    /// A subscription that was confirmed is retried instead.
    Refused(Error),
}

impl Progress {
    fn node(&self) -> Option<&Node> {
        match self {
            Progress::Requested(node, _) | Progress::Active(node) | Progress::Unsubscribing(node, _) => {
                Some(node)
            }
            Progress::Unsent | Progress::Refused(_) => None,
        }
    }
}

pub struct SubscriptionState {
    pub progress: Progress,
    /// Whether the subscriber has been told that it holds it.
    pub is_confirmed: bool,
    /// Whether messages are being lost because no node has it.
    is_losing: bool,
    /// Whether the reader has been told that a server will not have it back.
    is_denied: bool,
}

/// By scope, and then by name.
type States = [HashMap<Arc<[u8]>, SubscriptionState>; 3];

pub struct Subscriptions {
    network: Arc<Network>,
    states: States,
    copies: HashMap<Location, States>,
    /// The subscriptions that need copies in a cluster.
    key_event_subscriptions: HashSet<SubscriptionKey>,
    /// The topology's version when the copies were made. `None` if subscriptions have changed since.
    copied_at: Option<u64>,
    /// The subscriptions that have failed since the last retry.
    to_retry: Vec<SubscriptionKey>,
    last_attempt: u64,
    pub commands: Vec<(Node, NodeCommand)>,
    /// The latest reason for which a subscription is not in place.
    pub last_error: Option<Error>,
    /// Set when a loss has ended, until the subscriber has been told.
    pub has_unreported_gap: bool,
    /// Why a subscription cannot come back, until the subscriber has been told.
    pub unreported_denial: Option<Error>,
    losing_count: usize,
    pause: Duration,
    pub retry_at: Option<Instant>,
    /// Nothing is subscribed to again while a replaced node may still pass on what it gave this subscriber.
    pub is_departing: bool,
    /// When a loss that is still going on is reported.
    overdue_at: Option<Instant>,
}

impl Subscriptions {
    pub fn new(network: Arc<Network>) -> Self {
        Self {
            network,
            states: Default::default(),
            copies: HashMap::default(),
            key_event_subscriptions: HashSet::default(),
            copied_at: None,
            unreported_denial: None,
            to_retry: Vec::new(),
            last_attempt: 0,
            commands: Vec::new(),
            last_error: None,
            has_unreported_gap: false,
            losing_count: 0,
            pause: FIRST_PAUSE,
            retry_at: None,
            is_departing: false,
            overdue_at: None,
        }
    }

    #[inline]
    pub fn get(&self, scope: Scope, name: &[u8]) -> Option<(&Arc<[u8]>, &SubscriptionState)> {
        self.states[scope as usize].get_key_value(name)
    }

    fn state(&mut self, key: &SubscriptionKey) -> Option<&mut SubscriptionState> {
        self.states_for(key)?.get_mut(&key.name)
    }

    fn states_for(&mut self, key: &SubscriptionKey) -> Option<&mut HashMap<Arc<[u8]>, SubscriptionState>> {
        let states = match &key.copy_on {
            Some(primary) => self.copies.get_mut(primary)?,
            None => &mut self.states,
        };
        Some(&mut states[key.scope as usize])
    }

    /// The subscriptions, or the copies on one primary.
    fn list<'a>(
        states: &'a States,
        copy_on: Option<&'a Location>,
    ) -> impl Iterator<Item = (SubscriptionKey, &'a SubscriptionState)> {
        Scope::ALL.into_iter().zip(states).flat_map(move |(scope, states)| {
            states.iter().map(move |(name, state)| {
                (SubscriptionKey { scope, name: name.clone(), copy_on: copy_on.cloned() }, state)
            })
        })
    }

    fn all_copies(&self) -> impl Iterator<Item = (SubscriptionKey, &SubscriptionState)> {
        self.copies.iter().flat_map(|(primary, states)| Self::list(states, Some(primary)))
    }

    /// Returns whether a node has to be asked.
    pub fn subscribe(&mut self, key: &SubscriptionKey) -> bool {
        let Some(Vacant(entry)) = self.states_for(key).map(|states| states.entry(key.name.clone())) else {
            return false;
        };
        entry.insert(SubscriptionState {
            progress: Progress::Unsent,
            is_confirmed: false,
            is_losing: false,
            is_denied: false,
        });
        if key.copy_on.is_none() && may_hear_key_events(key.scope, &key.name) {
            self.key_event_subscriptions.insert(key.clone());
            self.copied_at = None;
        }
        self.request(key);
        true
    }

    /// Requests a subscription that was confirmed to the parent process.
    pub fn inherit(&mut self, key: &SubscriptionKey) {
        self.subscribe(key);
        self.confirm(key);
    }

    pub fn confirm(&mut self, key: &SubscriptionKey) {
        if let Some(state) = self.state(key) {
            state.is_confirmed = true;
            if !matches!(state.progress, Progress::Active(_)) {
                self.begin_loss(key);
            }
        }
        if key.copy_on.is_none() {
            let copies: Vec<_> = self.copies.keys().map(|primary| key.copy_on(primary)).collect();
            copies.iter().for_each(|copy| self.confirm(copy));
        }
        if self.losing_count == 0 {
            self.pause = FIRST_PAUSE;
        }
    }

    fn request(&mut self, key: &SubscriptionKey) {
        let mut topology = self.network.topology.lock();
        topology.note_channel(&key.name);
        let node = match (&key.copy_on, key.scope) {
            (Some(primary), _) => Node::At(primary.clone()),
            (None, Scope::Shard) => topology.route(&Destination::Slot(Slot::for_key(&key.name))),
            (None, _) => Node::Home,
        };
        drop(topology);
        self.last_attempt += 1;
        let attempt = self.last_attempt;
        let command = match self.state(key).map(|state| &mut state.progress) {
            Some(progress @ Progress::Unsent) => {
                *progress = Progress::Requested(node.clone(), attempt);
                (node, NodeCommand::Subscribe(key.clone(), attempt))
            }
            Some(Progress::Unsubscribing(holder, _)) => {
                (holder.clone(), NodeCommand::Unsubscribe(key.clone()))
            }
            _ => return,
        };
        self.commands.push(command);
    }

    /// The subscription ends when the node replies. Returns whether a node has to be told.
    pub fn unsubscribe(&mut self, key: &SubscriptionKey) -> bool {
        let deadline = Instant::now() + self.network.settings.connect_timeout;
        let Some(state) =
            self.state(key).filter(|state| !matches!(state.progress, Progress::Unsubscribing(..)))
        else {
            return false;
        };
        let Some(node) = state.progress.node().cloned() else {
            self.remove(key);
            return false;
        };
        state.progress = Progress::Unsubscribing(node.clone(), deadline);
        self.commands.push((node, NodeCommand::Unsubscribe(key.clone())));
        true
    }

    /// Drops at once a subscription that has not been confirmed.
    pub fn withdraw(&mut self, key: &SubscriptionKey) {
        if self.state(key).is_some_and(|state| !state.is_confirmed) {
            self.unsubscribe(key);
            self.remove(key);
        }
    }

    fn remove(&mut self, key: &SubscriptionKey) {
        if self.key_event_subscriptions.remove(key) {
            self.copied_at = None;
        }
        if self
            .states_for(key)
            .and_then(|states| states.remove(&key.name))
            .is_some_and(|state| state.is_losing)
        {
            self.end_loss();
        }
    }

    /// An error comes with whether to try again.
    pub fn on_subscribe_reply(
        &mut self,
        key: &SubscriptionKey,
        attempt: u64,
        outcome: Result<(), (bool, Error)>,
    ) {
        let Some(state) = self.state(key) else { return };
        let Progress::Requested(node, requested) = &state.progress else { return };
        match outcome {
            _ if *requested != attempt => {}
            Err((may_retry, error)) => self.mark_failed(key, error, may_retry),
            Ok(()) => {
                (state.progress, state.is_denied) = (Progress::Active(node.clone()), false);
                if mem::take(&mut state.is_losing) {
                    self.end_loss();
                }
            }
        }
    }

    pub fn on_unsubscribe_reply(&mut self, key: &SubscriptionKey) {
        if self.state(key).is_some_and(|state| matches!(state.progress, Progress::Unsubscribing(..))) {
            self.remove(key);
        }
    }

    /// The node has refused for now. Returns false if it will not be asked again, so the connection has to go.
    pub fn retry_unsubscribe(&mut self, key: &SubscriptionKey) -> bool {
        let progress = self.state(key).map(|state| &state.progress);
        let has_time =
            matches!(progress, Some(Progress::Unsubscribing(_, deadline)) if Instant::now() < *deadline);
        self.to_retry.extend(has_time.then(|| key.clone()));
        has_time
    }

    /// A node has dropped a shard channel, because its slot has moved.
    pub fn on_slot_moved(&mut self, name: &[u8], from: &Node) {
        if let Some((name, SubscriptionState { progress: Progress::Active(node), .. })) =
            self.get(Scope::Shard, name)
            && node == from
        {
            let key = SubscriptionKey::new(Scope::Shard, name.clone());
            self.mark_failed(&key, Error::response("TRYAGAIN the channel's slot is moving"), true);
        }
    }

    pub fn on_disconnect(&mut self, node: &Node, error: &Error, may_retry: bool) {
        self.commands.retain(|(to, _)| to != node);
        let all = Self::list(&self.states, None).chain(self.all_copies());
        let on_node: Vec<_> =
            all.filter(|(_, state)| state.progress.node() == Some(node)).map(|(key, _)| key).collect();
        on_node.iter().for_each(|key| self.mark_failed(key, error.clone(), may_retry));
    }

    fn mark_failed(&mut self, key: &SubscriptionKey, error: Error, may_retry: bool) {
        self.begin_loss(key);
        let Some(state) = self.state(key) else { return };
        if matches!(state.progress, Progress::Unsubscribing(..)) {
            self.remove(key);
        } else if state.is_confirmed || may_retry {
            state.progress = Progress::Unsent;
            let is_denial =
                error.kind() == ErrorKind::Authentication || is_withheld(&error) || tls::is_refusal(&error);
            if is_denial && !mem::replace(&mut state.is_denied, true) {
                self.unreported_denial.get_or_insert_with(|| error.clone());
            }
            self.to_retry.push(key.clone());
        } else {
            state.progress = Progress::Refused(error.clone());
        }
        self.last_error = Some(error);
    }

    fn begin_loss(&mut self, key: &SubscriptionKey) {
        let Some(state) = self.state(key) else { return };
        if state.is_confirmed && !mem::replace(&mut state.is_losing, true) {
            self.losing_count += 1;
            if self.losing_count == 1 {
                self.overdue_at = Some(Instant::now() + self.network.settings.connect_timeout);
            }
        }
    }

    fn end_loss(&mut self) {
        self.has_unreported_gap = true;
        self.losing_count -= 1;
        if self.losing_count == 0 {
            (self.pause, self.overdue_at) = (FIRST_PAUSE, None);
        }
    }

    pub fn retry_now(&mut self) {
        if !self.is_departing {
            self.retry_at = None;
            mem::take(&mut self.to_retry).iter().for_each(|key| self.request(key));
        }
    }

    /// Retries and reports losses if their time has come. Returns the next such time.
    pub fn run_timers(&mut self) -> Option<Instant> {
        if self.to_retry.is_empty() && self.overdue_at.is_none() {
            return None;
        }
        let now = Instant::now();
        self.has_unreported_gap |= self.overdue_at.take_if(|time| *time <= now).is_some();
        if self.retry_at.is_some_and(|time| time <= now) {
            self.retry_now();
        } else if self.retry_at.is_none() && !self.to_retry.is_empty() {
            // The random part keeps a server's clients from all coming back at once.
            let random = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
            self.retry_at = Some(now + self.pause.mul_f64(1.0 + random / 2.0));
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        }
        self.retry_at.into_iter().chain(self.overdue_at).min()
    }
}
