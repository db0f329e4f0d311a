//! Maps a channel to those who subscribe to it: mailboxes in a broker, or processes on a host bus.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, map::Slice};

use crate::{Scope, patterns::PatternIndex};

/// The receivers of one channel or pattern, each with its number of subscriptions.
pub(crate) enum Audience {
    /// The usual case, with no allocation. The number is zero only while it is being made.
    One(u32, u32),
    Many(Box<IndexMap<u32, u32, RandomState>>),
}

impl Audience {
    fn add(&mut self, receiver: u32, subscriptions: u32) {
        match self {
            Audience::One(only, held) if *only == receiver => *held = held.saturating_add(subscriptions),
            Audience::One(only, held) => {
                let both = [(*only, *held), (receiver, subscriptions)];
                *self = Audience::Many(Box::new(both.into_iter().collect()));
            }
            Audience::Many(all) => {
                let held = all.entry(receiver).or_default();
                *held = held.saturating_add(subscriptions);
            }
        }
    }

    /// Returns how many subscriptions the receiver has left.
    fn subtract(&mut self, receiver: u32, subscriptions: u32) -> u32 {
        let held = match self {
            Audience::One(only, held) => Some(held).filter(|_| *only == receiver),
            Audience::Many(all) => all.get_mut(&receiver),
        };
        let left = held.map_or(0, |held| {
            *held = held.saturating_sub(subscriptions);
            *held
        });
        if let (0, Audience::Many(all)) = (left, self) {
            all.swap_remove(&receiver);
        }
        left
    }

    fn is_empty(&self) -> bool {
        match self {
            Audience::One(_, held) => *held == 0,
            Audience::Many(all) => all.is_empty(),
        }
    }

    /// Each receiver, with its number of subscriptions.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u32, u32)> {
        let (one, many) = match self {
            Audience::One(only, held) => (Some((*only, *held)), Slice::new()),
            Audience::Many(all) => (None, all.as_slice()),
        };
        many.iter().map(|(&receiver, &held)| (receiver, held)).chain(one)
    }

    pub fn subscriptions(&self) -> u64 {
        self.iter().map(|(_, held)| u64::from(held)).sum()
    }
}

#[derive(Default)]
pub(crate) struct Router {
    /// Channels, then shard channels.
    exact: [IndexMap<Arc<[u8]>, Audience, RandomState>; 2],
    /// Where the last channel was found. Messages come in runs, and a look there spares the hashing.
    last_found: usize,
    patterns: PatternIndex<Audience>,
}

fn table(scope: Scope) -> usize {
    usize::from(scope == Scope::Shard)
}

impl Router {
    pub fn add(&mut self, scope: Scope, name: &Arc<[u8]>, receiver: u32, subscriptions: u32) {
        let first = || Audience::One(receiver, 0);
        let audience = match scope {
            Scope::Pattern => self.patterns.get_or_insert_with(name.clone(), first),
            _ => self.exact[table(scope)].entry(name.clone()).or_insert_with(first),
        };
        audience.add(receiver, subscriptions);
    }

    pub fn audience(&mut self, scope: Scope, name: &[u8]) -> Option<&mut Audience> {
        match scope {
            Scope::Pattern => self.patterns.get_mut(name),
            _ => self.exact[table(scope)].get_mut(name),
        }
    }

    /// Returns how many subscriptions to `name` the receiver has left.
    pub fn subtract(&mut self, scope: Scope, name: &[u8], receiver: u32, subscriptions: u32) -> u32 {
        let Some(audience) = self.audience(scope, name) else { return 0 };
        let left = audience.subtract(receiver, subscriptions);
        if audience.is_empty() {
            let exact = &mut self.exact[table(scope)];
            match scope {
                Scope::Pattern => self.patterns.remove(name),
                _ => exact.swap_remove(name),
            };
            if exact.len() < exact.capacity() / 8 {
                exact.shrink_to(exact.len() * 2);
            }
        }
        left
    }

    /// Visits the channel's own audience, then that of each matching pattern, as Redis orders them.
    #[inline(always)]
    pub fn route(
        &mut self,
        sharded: bool,
        channel: &[u8],
        mut visit: impl FnMut(Option<&Arc<[u8]>>, &Audience),
    ) {
        let exact = &self.exact[usize::from(sharded)];
        let same = exact.get_index(self.last_found).filter(|(name, _)| ***name == *channel);
        let found = same.map(|(_, audience)| audience).or_else(|| {
            let (index, _, audience) = exact.get_full(channel)?;
            self.last_found = index;
            Some(audience)
        });
        if let Some(audience) = found {
            visit(None, audience);
        }
        if !sharded && !self.patterns.is_empty() {
            self.patterns.for_each_match(channel, |pattern, audience| visit(Some(pattern), audience));
        }
    }

    /// Subscriptions to exactly this channel or shard channel.
    pub fn subscribers(&self, scope: Scope, channel: &[u8]) -> u64 {
        self.exact[table(scope)].get(channel).map_or(0, Audience::subscriptions)
    }

    /// Every name of one scope that has a subscriber.
    pub fn topics(&self, scope: Scope) -> Box<dyn Iterator<Item = (&Arc<[u8]>, &Audience)> + '_> {
        match scope {
            Scope::Pattern => Box::new(self.patterns.iter()),
            _ => Box::new(self.exact[table(scope)].iter()),
        }
    }
}
