//! The subscribing members as a publisher sees them, and the route that it used last.
//!
//! Channels are looked up in each member's own table. Only patterns are copied, since they need an index.

use std::{collections::BTreeMap, io, sync::atomic::Ordering::Relaxed};

use foldhash::HashMap;

use super::peer::Peer;
use crate::{
    Result, Scope,
    broker::Router,
    local::{
        log::Damaged,
        members::{
            folder::MemberFile,
            member::Member,
            subscription_table::{HashedName, SubscriptionTable},
        },
        shared::record::{self, Addressee},
    },
    sys::failpoint,
};

/// With this many peers or fewer, looking in each one's table is as quick as remembering.
const FEW_PEERS: usize = 4;
const MAX_REMEMBERED_BYTES: usize = 2 << 20;
/// What a remembered channel takes, beyond its name and its subscribers.
const REMEMBERED_OVERHEAD: usize = 96;

/// Member slots in order, each with its number of subscriptions.
type SubscribedSlots = Box<[(u32, u32)]>;

#[derive(Default)]
pub(crate) struct Peers {
    /// By member slot.
    pub all: Vec<Option<Peer>>,
    /// The slots that have a peer.
    slots: Vec<usize>,
    pub patterns: Router,
    /// The epoch at which all this was read.
    epoch: Option<u64>,
    /// The subscribers of the channels, and of the shard channels, that were used in this epoch.
    remembered: [HashMap<Box<[u8]>, SubscribedSlots>; 2],
    remembered_bytes: usize,
    pub route: Route,
}

/// Where messages for one channel go.
#[derive(Default)]
pub(crate) struct Route {
    is_valid: bool,
    sharded: bool,
    /// The epoch at which the recipients were counted.
    pub epoch: u64,
    pub deliveries: u64,
    /// The tick in which it was last noted as having no recipient.
    pub unheard_ms: u64,
    /// The recipients' member slots, in order.
    pub slots: Vec<usize>,
    /// From [`record::envelope`]. It ends with the channel.
    pub envelope: Vec<u8>,
    channel_start: usize,
}

impl Peers {
    /// Brings the peers up to date.
    #[inline]
    pub fn refresh(&mut self, me: &Member) -> Result<()> {
        let epoch = me.log().epoch();
        if self.epoch != Some(epoch) {
            self.reload(me)?;
            (self.epoch, self.route.epoch) = (Some(epoch), epoch);
        }
        Ok(())
    }

    /// Has the next refresh look at every slot: whoever freed one may have died before the epoch rose.
    pub fn invalidate(&mut self) {
        self.epoch = None;
    }

    fn reload(&mut self, me: &Member) -> Result<()> {
        self.route.is_valid = false;
        self.forget_channels();
        self.slots.clear();
        self.all.resize_with(me.log().slots().end.max(self.all.len()), || None);
        for slot in 0..self.all.len() {
            let is_empty = |version| version == me.log().member(slot).empty_version.load(Relaxed);
            let listener = me.log().listener(slot).filter(|&(_, version)| !is_empty(version));
            if self.all[slot].as_ref().map(|peer| peer.id) != listener.map(|(id, _)| id) {
                self.forget(slot);
            }
            if let Some((id, version)) = listener {
                self.catch_up(me, slot, id, version)?;
            }
            self.slots.extend(self.all[slot].as_ref().map(|_| slot));
        }
        Ok(())
    }

    fn catch_up(&mut self, me: &Member, slot: usize, id: u64, version: u64) -> Result<()> {
        match &self.all[slot] {
            Some(peer) if peer.version >= version => return Ok(()),
            Some(peer) if peer.table.has(version) => {}
            _ => {
                self.forget(slot);
                self.all[slot] = open_table(me, slot, id)?.map(|table| Peer::new(slot, id, table));
            }
        }
        let Some(peer) = &mut self.all[slot] else { return Ok(()) };
        // The file may have been replaced since the version was read.
        let version = version.max(peer.table.first_version);
        let changes = peer.table.patterns(peer.version, version).ok().filter(|_| peer.table.has(version));
        for entry in changes.ok_or_else(|| me.report_damage())?.iter().rev() {
            self.patterns.subtract(Scope::Pattern, entry.name, slot as u32, u32::MAX);
            if entry.subscriptions() > 0 {
                self.patterns.add(Scope::Pattern, &entry.name.into(), slot as u32, entry.subscriptions());
            }
        }
        peer.version = version;
        Ok(())
    }

    fn forget(&mut self, slot: usize) {
        let Some(peer) = self.all[slot].take() else { return };
        for entry in peer.table.patterns(peer.table.base, peer.version).unwrap_or_default() {
            self.patterns.subtract(Scope::Pattern, entry.name, slot as u32, u32::MAX);
        }
    }

    fn forget_channels(&mut self) {
        if std::mem::take(&mut self.remembered_bytes) > 0 {
            self.remembered = Default::default();
        }
    }

    /// Sets [`Peers::route`] for a channel.
    #[inline]
    pub fn find_route(&mut self, sharded: bool, channel: &[u8]) -> Result<(), Damaged> {
        let route = &self.route;
        let is_same =
            route.is_valid && route.sharded == sharded && route.envelope[route.channel_start..] == *channel;
        if is_same { Ok(()) } else { self.build_route(sharded, channel) }
    }

    fn build_route(&mut self, sharded: bool, channel: &[u8]) -> Result<(), Damaged> {
        if self.remembered_bytes > MAX_REMEMBERED_BYTES {
            self.forget_channels();
        }
        let Self { all, slots, route, .. } = self;
        route.slots.clear();
        (route.is_valid, route.deliveries, route.unheard_ms) = (false, 0, 0);
        let mut add = |(slot, subscriptions): (u32, u32)| {
            route.slots.push(slot as usize);
            route.deliveries += u64::from(subscriptions);
        };
        let remembered = &mut self.remembered[usize::from(sharded)];
        if slots.len() <= FEW_PEERS {
            look_up(all, slots, HashedName::of_channel(sharded, channel), &mut add)?;
        } else if let Some(subscribers) = remembered.get(channel) {
            subscribers.iter().copied().for_each(&mut add);
        } else {
            let mut subscribers = Vec::new();
            look_up(all, slots, HashedName::of_channel(sharded, channel), |found| subscribers.push(found))?;
            subscribers.iter().copied().for_each(&mut add);
            self.remembered_bytes += REMEMBERED_OVERHEAD + channel.len() + size_of_val(&subscribers[..]);
            remembered.insert(channel.into(), subscribers.into());
        }
        self.patterns.route(sharded, channel, |_, audience| audience.iter().for_each(&mut add));
        if route.slots.len() > 1 {
            route.slots.sort_unstable();
            route.slots.dedup();
        }
        let named = |&slot: &usize| Addressee::new(slot, all[slot].as_ref().map_or(0, |peer| peer.version));
        record::envelope(&mut route.envelope, route.slots.iter().map(named), channel);
        route.channel_start = route.envelope.len() - channel.len();
        (route.is_valid, route.sharded) = (true, sharded);
        Ok(())
    }

    /// Visits the route's recipients until `visit` gives something.
    #[inline]
    pub fn find_recipient<T>(&mut self, mut visit: impl FnMut(&mut Peer) -> Option<T>) -> Option<T> {
        self.route.slots.iter().find_map(|&slot| visit(self.all[slot].as_mut()?))
    }

    /// Also shows `visit` the patterns, for [`Peer::demand`] and [`Peer::buckets`].
    #[inline(always)]
    pub fn for_each_recipient(&mut self, mut visit: impl FnMut(&mut Peer, &mut Router)) {
        for &slot in &self.route.slots {
            self.all[slot].iter_mut().for_each(|peer| visit(peer, &mut self.patterns));
        }
    }

    /// The subscriptions of live members to each of `names`. Only those who have one are probed.
    pub fn subscribers(&mut self, me: &Member, scope: Scope, names: &[Vec<u8>]) -> Result<Vec<u64>> {
        self.invalidate();
        self.refresh(me)?;
        let topics: Vec<_> = names.iter().map(|name| HashedName::new(scope, name)).collect();
        let mut totals = vec![0; names.len()];
        for peer in self.all.iter().flatten() {
            let mut is_alive = None;
            for (&topic, total) in topics.iter().zip(&mut totals) {
                let count =
                    peer.table.subscriptions(topic, peer.version).map_err(|Damaged| me.report_damage())?;
                if count > 0 && is_alive.is_none() {
                    is_alive = Some(me.probe(peer.slot, peer.id)?);
                }
                *total += if is_alive == Some(true) { u64::from(count) } else { 0 };
            }
        }
        Ok(totals)
    }

    /// Every name that a live member subscribes to, with its number of subscriptions.
    pub fn topics(&mut self, me: &Member, scope: Scope) -> Result<BTreeMap<Vec<u8>, u64>> {
        let mut totals = BTreeMap::new();
        self.for_each_topic(me, scope, |name, count, _| *totals.entry(name.to_vec()).or_default() += count)?;
        Ok(totals)
    }

    /// Shows `visit` each name of each live member, with its subscriptions and that member's id.
    pub fn for_each_topic(
        &mut self,
        me: &Member,
        scope: Scope,
        mut visit: impl FnMut(&[u8], u64, u64),
    ) -> Result<()> {
        me.probe_all()?;
        self.invalidate();
        self.refresh(me)?;
        for peer in self.all.iter().flatten() {
            let topics = peer.table.topics(scope, peer.version).map_err(|Damaged| me.report_damage())?;
            topics.into_iter().for_each(|(name, count)| visit(name, count.into(), peer.id));
        }
        Ok(())
    }
}

#[inline]
fn look_up(
    all: &[Option<Peer>],
    slots: &[usize],
    topic: HashedName<'_>,
    mut found: impl FnMut((u32, u32)),
) -> Result<(), Damaged> {
    for peer in slots.iter().flat_map(|&slot| &all[slot]) {
        match peer.table.subscriptions(topic, peer.version)? {
            0 => {}
            subscriptions => found((peer.slot as u32, subscriptions)),
        }
    }
    Ok(())
}

/// `None` if the member has gone.
fn open_table(me: &Member, slot: usize, id: u64) -> Result<Option<SubscriptionTable>> {
    let name = MemberFile::Subscriptions.of(id);
    let opened = me.folder.with_file(&name, |file| {
        failpoint("subscriptions.opened");
        SubscriptionTable::open(file)
    });
    opened.map(Some).or_else(|cause| match cause.kind() {
        _ if me.is_gone(slot, id) => Ok(None),
        io::ErrorKind::NotFound => {
            me.note_missing_file(slot, id);
            Ok(None)
        }
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => Err(me.report_damage()),
        _ => Err(me.folder.error("read", &name, cause)),
    })
}
