//! The reads that are blocked on streams, as rows of the store, so that a write can serve them.
//!
//! A waiter has a place in one queue for each of its keys. Serving takes it out of those and leaves it an answer,
//! which its own process then collects. Waiters that get the same answer share one copy.

use super::{
    Keys,
    entry::{Digest, KeyId, digest},
    side_rows::WAITING,
    store::{RowId, damaged, pack, unpack},
};
use crate::{Result, broker::Signal, packed::Fields};

/// What follows [`WAITING`] in a row's id.
const STATE: u8 = 0;
const WAITER: u8 = 1;
const QUEUE: u8 = 2;
const ANSWER_USES: u8 = 3;
const ANSWER: u8 = 4;

/// How often a write looks for the waiters of processes that have died.
const CHECK_INTERVAL_MS: u64 = 1000;

/// A key's id, and the digest of a group's name or zeroes.
type QueueName = [u8; size_of::<KeyId>() + size_of::<Digest>()];

pub(crate) struct Waiter {
    /// Names it in the store.
    pub ticket: u64,
    pub signal: Signal,
    pub process: u64,
    /// When its time is up, by the wall clock.
    pub until_ms: u64,
    /// Its command, with ids in the place of `$`.
    pub words: Vec<Vec<u8>>,
    pub answer: Option<u64>,
    db: u8,
    place: u64,
    queues: Vec<QueueName>,
}

/// Goes through the waiters of one key: each queue in turn, from the one that has waited longest.
pub(crate) struct WaiterCursor {
    key_id: KeyId,
    queue: Digest,
    place: u64,
}

impl WaiterCursor {
    /// Passes over the rest of the last waiter's queue.
    pub fn skip_queue(&mut self) {
        self.place = u64::MAX;
    }

    /// Which of the waiter's keys this is.
    pub fn index_in(&self, waiter: &Waiter) -> usize {
        waiter.queues.iter().position(|queue| queue.starts_with(self.key_id.bytes())).unwrap_or(0)
    }
}

fn rows(part: u8) -> RowId {
    RowId::of(&WAITING).then(&[part])
}

fn row(part: u8, number: u64) -> RowId {
    rows(part).then(&number.to_be_bytes())
}

impl Waiter {
    fn read(ticket: u64, row: &[u8]) -> Result<Self> {
        let ([process, signal, until_ms, answer, db, place], row) = unpack(row)?;
        let mut parts = Fields(row).iter();
        let queues = parts.next().ok_or_else(damaged)?.as_chunks().0.to_vec();
        let (words, answer) = (parts.map(<[u8]>::to_vec).collect(), (answer != 0).then_some(answer));
        Ok(Self {
            ticket,
            signal: Signal(signal),
            process,
            until_ms,
            words,
            answer,
            db: db as u8,
            place,
            queues,
        })
    }

    fn write(&self) -> Vec<u8> {
        let numbers = [
            self.process,
            self.signal.0,
            self.until_ms,
            self.answer.unwrap_or(0),
            self.db.into(),
            self.place,
        ];
        let parts = [Fields::pack(&[self.queues.concat()]), Fields::pack(&self.words)];
        pack(&[], &numbers, &parts.concat())
    }

    fn queue_rows(&self) -> impl Iterator<Item = RowId> {
        self.queues.iter().map(|queue| rows(QUEUE).then(queue).then(&self.place.to_be_bytes()))
    }
}

impl Keys<'_> {
    /// The last place given and the time of the next check. `None` if no one has waited lately.
    fn waiting_state(&mut self) -> Result<Option<[u64; 2]>> {
        let row = if self.has_no_waiters { None } else { self.table.get(&rows(STATE))? };
        let state = row.map(|row| unpack(row).map(|(state, _)| state)).transpose()?;
        self.has_no_waiters = state.is_none();
        Ok(state)
    }

    /// Puts a read at the end of the queue of each of `names`.
    pub fn add_waiter(
        &mut self,
        [ticket, process, until_ms]: [u64; 3],
        signal: Signal,
        words: Vec<Vec<u8>>,
        names: &[Vec<u8>],
        group: Option<&[u8]>,
    ) -> Result<()> {
        let [last_place, check_ms] = self.waiting_state()?.unwrap_or([0, self.now_ms + CHECK_INTERVAL_MS]);
        let (db, place, group) = (self.db, last_place + 1, group.map(digest).unwrap_or_default());
        self.table.put(&rows(STATE), &pack(&[], &[place, check_ms], &[]))?;
        self.has_no_waiters = false;
        let queue = |name: &Vec<u8>| [KeyId::new(db, name).bytes(), &group].concat().try_into().ok();
        let queues = names.iter().filter_map(queue).collect();
        let waiter = Waiter { ticket, signal, process, until_ms, words, answer: None, db, place, queues };
        waiter.queue_rows().try_for_each(|id| self.table.put(&id, &ticket.to_be_bytes()))?;
        self.table.put(&row(WAITER, ticket), &waiter.write())
    }

    pub fn waiter(&self, ticket: u64) -> Result<Option<Waiter>> {
        self.table.get(&row(WAITER, ticket))?.map(|row| Waiter::read(ticket, row)).transpose()
    }

    /// Gives its answer, if it has been served.
    pub fn remove_waiter(&mut self, waiter: &Waiter) -> Result<Option<Vec<u8>>> {
        self.table.delete(&row(WAITER, waiter.ticket))?;
        let Some(number) = waiter.answer else {
            return waiter.queue_rows().try_for_each(|id| self.table.delete(&id)).map(|()| None);
        };
        let answer = self.table.get(&row(ANSWER, number))?.ok_or_else(damaged)?.to_vec();
        self.count_answer_use(number, -1).map(|()| Some(answer))
    }

    /// Stores an answer for `waiter` and any others, and returns its number.
    pub fn add_answer(&mut self, waiter: &Waiter, answer: &[u8]) -> Result<u64> {
        self.table.put(&row(ANSWER, waiter.ticket), answer).map(|()| waiter.ticket)
    }

    pub fn answer_waiter(&mut self, waiter: &mut Waiter, answer: u64) -> Result<()> {
        waiter.queue_rows().try_for_each(|id| self.table.delete(&id))?;
        waiter.answer = Some(answer);
        self.table.put(&row(WAITER, waiter.ticket), &waiter.write())?;
        self.count_answer_use(answer, 1)
    }

    fn count_answer_use(&mut self, number: u64, change: i64) -> Result<()> {
        let id = row(ANSWER_USES, number);
        let ([uses], _) = self.table.get(&id)?.map_or(Ok(([0], &[][..])), unpack)?;
        match uses.saturating_add_signed(change) {
            0 => [id, row(ANSWER, number)].iter().try_for_each(|id| self.table.delete(id)),
            uses => self.table.put(&id, &uses.to_be_bytes()),
        }
    }

    /// A stream that has grown, or has lost a group or its life, since its waiters were last served.
    #[inline]
    pub fn next_ready_key(&mut self) -> Result<Option<WaiterCursor>> {
        if !self.ready.is_empty() && self.waiting_state()?.is_none() {
            self.ready.clear();
        }
        Ok(self.ready.pop_front().map(|key_id| WaiterCursor { key_id, queue: Digest::default(), place: 0 }))
    }

    pub fn next_waiter(&self, cursor: &mut WaiterCursor) -> Result<Option<Waiter>> {
        let of_key = rows(QUEUE).then(cursor.key_id.bytes());
        let from = of_key.then(&cursor.queue).then(&cursor.place.saturating_add(1).to_be_bytes());
        let Some((id, ticket)) = self.table.first_under(&of_key, &from)? else { return Ok(None) };
        let (queue, place) = id[of_key.len()..].split_first_chunk().ok_or_else(damaged)?;
        (cursor.queue, [cursor.place]) = (*queue, unpack(place)?.0);
        self.waiter(unpack::<1>(ticket)?.0[0])?.ok_or_else(damaged).map(Some)
    }

    pub(super) fn mark_awaited_keys_ready(&mut self) -> Result<()> {
        let (queues, mut key_ids) = (rows(QUEUE), Vec::new());
        self.table.scan(&queues, &mut |(id, _)| {
            let key_id = id.strip_prefix(&*queues).and_then(|rest| rest.get(..size_of::<KeyId>()));
            key_id.map(|key_id| key_ids.push(KeyId::read(key_id))).is_some()
        })?;
        key_ids.into_iter().try_for_each(|key_id| key_id.map(|key_id| self.mark_ready(key_id)))
    }

    /// Wakes the group members that wait on a stream that has gone, or will expire sooner. No command may
    /// follow to serve them, so each looks for itself.
    pub(super) fn wake_members(&mut self, key_id: KeyId) -> Result<()> {
        let mut cursor = WaiterCursor { key_id, queue: Digest::default(), place: u64::MAX };
        while let Some(waiter) = self.next_waiter(&mut cursor)? {
            self.signal(waiter.signal);
        }
        Ok(())
    }

    /// Runs `work` in the waiter's database, and apart from the reply of the command that serves it.
    pub fn as_waiter<T>(&mut self, waiter: &Waiter, work: impl FnOnce(&mut Self) -> T) -> T {
        let own = (std::mem::replace(&mut self.db, waiter.db), std::mem::take(&mut self.budget));
        let outcome = work(self);
        (self.db, self.budget) = own;
        outcome
    }

    /// The ticket and process of every waiter, but only once in [`CHECK_INTERVAL_MS`].
    #[inline]
    pub fn waiters_to_check(&mut self) -> Result<Vec<[u64; 2]>> {
        let (mut all, now_ms) = (Vec::new(), self.now_ms);
        let is_due = |&[_, check_ms]: &[u64; 2]| !(now_ms..=now_ms + CHECK_INTERVAL_MS).contains(&check_ms);
        let Some([last_place, _]) = self.waiting_state()?.filter(is_due) else { return Ok(all) };
        let waiters = rows(WAITER);
        self.table.scan(&waiters, &mut |(id, row)| {
            let numbers = id.strip_prefix(&*waiters).and_then(|id| unpack(id).ok().zip(unpack(row).ok()));
            numbers.map(|(([ticket], _), ([process], _))| all.push([ticket, process])).is_some()
        })?;
        match all.is_empty() {
            true => self.table.delete(&rows(STATE))?,
            false => {
                self.table.put(&rows(STATE), &pack(&[], &[last_place, now_ms + CHECK_INTERVAL_MS], &[]))?
            }
        }
        Ok(all)
    }
}
