//! A run of events, packed so that neither queueing nor reading one allocates.

use std::{mem, sync::Arc};

use super::{
    pacing,
    page::{Page, PagePlace},
};
use crate::{Backlog, Event, Message, Scope, sys::copy};

/// What one event counts against a limit, beyond its bytes.
pub(crate) const EVENT_WEIGHT: usize = 32;

// A reader shows that it is alive by taking a batch, so one must not keep it busy for long.
const MAX_EVENTS: usize = 256;
const MAX_WEIGHT: usize = 128 << 10;

/// In place of a message's place on a page, when a back end lent its payload.
const LENT: u8 = u8::MAX;

/// Bytes that a back end lends for as long as this is kept.
pub type Payload = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Message,
    Subscribed,
    Unsubscribed,
    UnsubscribedFromNothing,
    Pong,
    Gap,
    UnknownGap,
}

#[derive(Clone, Copy)]
struct PackedEvent {
    tag: Tag,
    scope: Scope,
    /// Its place on its page, if it is on one.
    on_page: Option<u8>,
    /// An index into `pages`, or an offset into `bytes`. The data comes first, then the name.
    at: u32,
    /// Unused on a page, where the data is all that is not the name. If it is lent, an index into `lent`.
    data_len: u32,
    name_len: u32,
    /// A count, or for a pattern's message an index into `patterns`.
    number: u64,
}

impl PackedEvent {
    /// The message that is `step` places further on this one's page.
    #[inline(always)]
    fn followed_at(self, step: usize) -> Self {
        Self { on_page: self.on_page.map(|index| index + step as u8), ..self }
    }
}

#[derive(Default)]
pub(crate) struct Batch {
    entries: Vec<PackedEvent>,
    bytes: Vec<u8>,
    pages: Vec<Arc<Page>>,
    lent: Vec<Payload>,
    patterns: Vec<Arc<[u8]>>,
    weight: usize,
    /// How many messages follow the last entry's on its page, and have no entries yet. In a wide
    /// fan-out, counting is all that most deliveries do.
    run: usize,
    /// The delivery that would lengthen the run.
    run_key: RunKey,
}

/// Names a place on a page, and the subscription that it came by. The batch keeps both alive.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct RunKey {
    place: u64,
    subscription: usize,
}

impl RunKey {
    #[inline]
    pub fn new(shared: &PagePlace, sharded: bool, pattern: Option<&Arc<[u8]>>) -> Self {
        Self {
            place: (Arc::as_ptr(&shared.page).addr() as u64) << 8 | u64::from(shared.index),
            subscription: pattern.map_or(usize::from(sharded), |pattern| pattern.as_ptr().addr()),
        }
    }

    #[inline]
    fn next(self) -> Self {
        Self { place: self.place + 1, ..self }
    }
}

impl Batch {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len() + self.run
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.len() >= MAX_EVENTS || self.weight >= MAX_WEIGHT
    }

    /// What the batch counts against its mailbox's limit.
    #[inline]
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The memory in use that no other batch shares.
    #[inline]
    pub(super) fn private_bytes(&self) -> usize {
        self.len() * EVENT_WEIGHT + self.bytes.len()
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.entries.capacity() * EVENT_WEIGHT + self.bytes.capacity()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.bytes.clear();
        self.pages.clear();
        self.lent.clear();
        self.patterns.clear();
        (self.weight, self.run, self.run_key) = (0, 0, RunKey::default());
    }

    /// Queues a message by counting it, if it comes right after the last one and there is room.
    #[inline]
    pub(super) fn lengthen_run(&mut self, key: RunKey, weight: usize) -> bool {
        let follows = self.run_key == key && !self.is_full();
        if follows {
            self.run_key.place += 1;
            self.run += 1;
            self.weight += weight;
        }
        follows
    }

    /// Gives the run its entries. Comes before any other addition.
    #[inline]
    fn end_run(&mut self) {
        if self.run > 0 {
            self.spell_out_run();
        }
        self.run_key = RunKey::default();
    }

    #[inline(never)]
    fn spell_out_run(&mut self) {
        let last = self.entries[self.entries.len() - 1];
        self.entries.extend((1..mem::take(&mut self.run) + 1).map(|step| last.followed_at(step)));
    }

    #[inline(always)]
    fn entry(&self, index: usize) -> PackedEvent {
        let nearest = index.min(self.entries.len() - 1);
        self.entries[nearest].followed_at(index - nearest)
    }

    #[inline(always)]
    pub(super) fn push_message(
        &mut self,
        message: &Message<&[u8]>,
        shared: Option<&PagePlace>,
        pattern: Option<&Arc<[u8]>>,
    ) {
        let Message { channel, data, sharded, .. } = *message;
        self.end_run();
        let at = match shared {
            Some(shared @ PagePlace { page, .. }) => {
                self.run_key = RunKey::new(shared, sharded, pattern).next();
                if !self.pages.last().is_some_and(|last| Arc::ptr_eq(last, page)) {
                    self.pages.push(page.clone());
                }
                self.pages.len() - 1
            }
            None => self.copy_in(data, channel),
        };
        let (scope, number) = match pattern {
            Some(pattern) => (Scope::Pattern, self.pattern_index(pattern)),
            None if sharded => (Scope::Shard, 0),
            None => (Scope::Channel, 0),
        };
        self.entries.push(PackedEvent {
            tag: Tag::Message,
            scope,
            on_page: shared.map(|shared| shared.index),
            at: at as u32,
            data_len: data.len() as u32,
            name_len: channel.len() as u32,
            number,
        });
        self.weight += EVENT_WEIGHT + channel.len() + data.len();
    }

    /// Like [`Batch::push_message`], for a message whose data is that of `payload`.
    pub(super) fn push_lent(
        &mut self,
        message: &Message<&[u8]>,
        payload: &Payload,
        pattern: Option<&Arc<[u8]>>,
    ) {
        self.push_message(&Message { data: &[], ..*message }, None, pattern);
        if let Some(entry) = self.entries.last_mut() {
            (entry.on_page, entry.data_len) = (Some(LENT), self.lent.len() as u32);
        }
        self.lent.push(payload.clone());
        self.weight += message.data.len();
    }

    /// Queues the last message again for another pattern, without copying it.
    pub(super) fn repeat_message(&mut self, pattern: &Arc<[u8]>) {
        self.end_run();
        let number = self.pattern_index(pattern);
        if let Some(&last) = self.entries.last() {
            self.entries.push(PackedEvent { scope: Scope::Pattern, number, ..last });
            self.weight += EVENT_WEIGHT;
        }
    }

    /// Queues a confirmation, a pong or a gap.
    pub(super) fn push_notice(&mut self, notice: Event<&[u8]>) {
        let none: &[u8] = &[];
        let (tag, scope, name, number) = match notice {
            Event::Subscribed { scope, name, count } => (Tag::Subscribed, scope, name, count),
            Event::Unsubscribed { scope, name: Some(name), count } => (Tag::Unsubscribed, scope, name, count),
            Event::Unsubscribed { scope, name: None, count } => {
                (Tag::UnsubscribedFromNothing, scope, none, count)
            }
            Event::Pong(data) => (Tag::Pong, Scope::Channel, data, 0),
            Event::Gap { lost: Some(lost) } => (Tag::Gap, Scope::Channel, none, lost),
            Event::Gap { lost: None } => (Tag::UnknownGap, Scope::Channel, none, 0),
            Event::Message(_) => unreachable!("messages are subject to the mailbox's limit"),
        };
        self.end_run();
        let at = self.copy_in(none, name) as u32;
        let name_len = name.len() as u32;
        self.entries.push(PackedEvent { tag, scope, on_page: None, at, data_len: 0, name_len, number });
        self.weight += EVENT_WEIGHT + name.len();
    }

    /// Adds a loss to the last event, if that is a gap of the same sort.
    #[inline]
    pub(super) fn widen_gap(&mut self, lost: Option<u64>) -> bool {
        match (self.entries.last_mut(), lost) {
            (Some(PackedEvent { tag: Tag::Gap, number, .. }), Some(lost)) => {
                *number += lost;
                true
            }
            (last, None) => last.is_some_and(|last| last.tag == Tag::UnknownGap),
            _ => false,
        }
    }

    #[inline]
    fn copy_in(&mut self, data: &[u8], name: &[u8]) -> usize {
        // Readers may take a payload as an array of numbers.
        let at = self.bytes.len().next_multiple_of(8);
        self.bytes.extend_from_slice(&[0; 8]);
        self.bytes.truncate(at);
        copy::append(&mut self.bytes, data);
        self.bytes.extend_from_slice(name);
        at
    }

    #[inline]
    fn pattern_index(&mut self, pattern: &Arc<[u8]>) -> u64 {
        let recent = self.patterns.iter().rev().take(8).position(|kept| Arc::ptr_eq(kept, pattern));
        if recent.is_none() {
            self.patterns.push(pattern.clone());
        }
        (self.patterns.len() - 1 - recent.unwrap_or(0)) as u64
    }

    // Inlined so that the event is taken apart in registers: copying one costs more than making it.
    #[inline(always)]
    pub fn event<'a>(&'a self, index: usize) -> Event<&'a [u8]> {
        let PackedEvent { tag, scope, on_page, at, data_len, name_len, number } = self.entry(index);
        let split = |bytes: &'a [u8]| bytes.split_at(bytes.len() - name_len as usize);
        let (data, name) = match on_page {
            None => split(&self.bytes[at as usize..][..(data_len + name_len) as usize]),
            Some(LENT) => {
                ((*self.lent[data_len as usize]).as_ref(), &self.bytes[at as usize..][..name_len as usize])
            }
            Some(index) => split(self.pages[at as usize].message(index)),
        };
        match tag {
            Tag::Message => Event::Message(Message {
                channel: name,
                data,
                pattern: (scope == Scope::Pattern).then(|| &*self.patterns[number as usize]),
                sharded: scope == Scope::Shard,
            }),
            Tag::Subscribed => Event::Subscribed { scope, name, count: number },
            Tag::Unsubscribed => Event::Unsubscribed { scope, name: Some(name), count: number },
            Tag::UnsubscribedFromNothing => Event::Unsubscribed { scope, name: None, count: number },
            Tag::Pong => Event::Pong(name),
            Tag::Gap => Event::Gap { lost: Some(number) },
            Tag::UnknownGap => Event::Gap { lost: None },
        }
    }

    /// The event's payload, if a back end lent it.
    #[inline]
    pub fn payload(&self, index: usize) -> Option<&Payload> {
        let PackedEvent { on_page, data_len, .. } = self.entry(index);
        (on_page == Some(LENT)).then(|| &self.lent[data_len as usize])
    }

    /// Adds the messages from index `from` on.
    pub fn count_into(&self, backlog: &mut Backlog, from: usize) {
        for index in from..self.len() {
            if let Event::Message(message) = self.event(index) {
                backlog.messages += 1;
                backlog.bytes += message.data.len() as u64;
            }
        }
    }

    /// What reading it counts for against the promised pace.
    pub(super) fn pacing_units(&self) -> u64 {
        let units = |index| match self.event(index) {
            Event::Message(message) => pacing::units(message.data.len()),
            _ => 1,
        };
        (0..self.len()).map(units).sum()
    }

    #[inline]
    pub(super) fn ends_in_a_message(&self) -> bool {
        self.entries.last().is_some_and(|last| last.tag == Tag::Message)
    }

    /// A batch of only the confirmations and pongs from index `from` on.
    pub fn without_messages(&self, from: usize) -> Batch {
        let mut kept = Batch::default();
        self.answers(from).for_each(|answer| kept.push_notice(answer));
        kept
    }

    /// The confirmations and pongs from index `from` on.
    pub(super) fn answers(&self, from: usize) -> impl Iterator<Item = Event<&[u8]>> {
        (from..self.entries.len())
            .map(|index| self.event(index))
            .filter(|event| !matches!(event, Event::Message(_) | Event::Gap { .. }))
    }
}
